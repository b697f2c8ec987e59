from concurrent.futures import ThreadPoolExecutor
from datetime import date

import duckdb
import pytest

from rfb_assets.history.feed_writer import FeedUpdateResult, update_history
from rfb_assets.storage.catalog import Catalog, ReleaseMetadata
from rfb_assets.storage.migrations import MIGRATIONS
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.releases import publish_release
from tests.queries.conftest import (
    NUMERIC_CNPJ,
    CommandRunner,
    build_replacements,
    parse_csv_rows,
    read_parquet_rows,
    rewrite_registry,
    strip_punctuation,
)
from tests.support.pipeline import PipelineEnvironment
from tests.support.releases import overwrite_in_place


def to_sorted_pairs(rows):
    return sorted((strip_punctuation(row["cnpj_completo"]), row["tipo"]) for row in rows)


class ReleaseReplayer:
    """A helper that releases the months of `released` again, into an empty data directory."""

    def __init__(self, released, directory):
        self.source, self.environment = (
            released,
            PipelineEnvironment(DataPaths(directory), released.rfb, released.bd, released.months),
        )
        self.data_paths = self.environment.data_paths
        self.first_month, self.second_month = (month.month for month in released.months)

    def publish_month(self, month, copy_of=None, replacements=None, rejected_key=None):
        source_release = Catalog.read(self.source.data_paths).months[copy_of or month]
        files = {
            name: source_release.get_directory(self.source.data_paths) / name
            for name in source_release.file_names
            if name.endswith(".parquet")
        }
        files["fct_resumo_mensal.parquet"] = source_release.get_summary_path(self.source.data_paths)
        if rejected_key:
            files["registros_rejeitados.parquet"] = path = self.data_paths.root.parent / f"rejected {month}.parquet"
            columns = "entidade, cnpj_raiz, cnpj_ordem::varchar as cnpj_ordem"
            query = f"select {columns} from (values (?, ?, ?)) as rejected(entidade, cnpj_raiz, cnpj_ordem)"
            duckdb.sql(query, params=rejected_key).write_parquet(str(path))
        key = f"{len(Catalog.read(self.data_paths).releases):012}"
        fields = {"id": f"{month}.{key}", "mes_referencia": month, "chave": key, "zips": key}
        metadata = ReleaseMetadata(
            **{name: getattr(source_release, name) for name in ReleaseMetadata.model_fields} | fields
        )
        release = publish_release(self.data_paths, metadata, files, source_release.listing_fingerprint)
        if replacements:
            rewrite_registry(self.data_paths, release, replacements)
        return release

    def update_feed(self, month):
        return update_history(self.data_paths, self.environment.load_settings())[month]

    def read_feed(self):
        return read_parquet_rows(
            self.data_paths.gold / "fct_mudancas" / f"mes_referencia={self.second_month}" / "dados.parquet"
        )


@pytest.fixture
def replayer(released, tmp_path):
    return ReleaseReplayer(released, tmp_path / "dados")


@pytest.fixture
def generated_changes(released):
    return to_sorted_pairs(released.months[1].changes.to_pylist())


def test_the_feed_is_exactly_what_the_generator_changed(cli, generated_changes):
    # The generator produces only these change types.
    assert {change_type for _, change_type in generated_changes} - {"situacao_matriz"} == set(
        MIGRATIONS[1].change_types
    )
    assert to_sorted_pairs(cli.read_table("fct_mudancas")) == generated_changes
    assert to_sorted_pairs(parse_csv_rows(cli("changes").stdout)) == generated_changes


def test_the_feed_is_the_same_when_months_arrive_in_reverse_order(replayer, cli, generated_changes):
    replayer.publish_month(replayer.second_month)
    result = replayer.update_feed(replayer.second_month)
    assert result.row_count is None and f"{replayer.first_month} has no complete release" in result.reason
    assert not (replayer.data_paths.gold / "fct_mudancas").exists()

    replayer.publish_month(replayer.first_month)
    assert replayer.update_feed(replayer.second_month) == FeedUpdateResult(
        replayer.second_month, len(generated_changes)
    )
    assert replayer.read_feed() == cli.read_table("fct_mudancas")


@pytest.mark.parametrize("republished", [0, 1])
def test_the_feed_is_recomputed_when_either_month_is_republished(replayer, generated_changes, republished):
    months = [replayer.first_month, replayer.second_month]
    for month in months:
        replayer.publish_month(month)
    replayer.update_feed(replayer.second_month)
    assert to_sorted_pairs(replayer.read_feed()) == generated_changes

    replayer.publish_month(months[republished], copy_of=months[1 - republished])
    assert "not computed" in CommandRunner(replayer.environment).get_error_message("changes")
    assert replayer.update_feed(replayer.second_month) == FeedUpdateResult(replayer.second_month, 0)
    assert replayer.read_feed() == []


def test_two_workers_compute_a_feed_once(replayer, generated_changes):
    replayer.publish_month(replayer.first_month)
    replayer.publish_month(replayer.second_month)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(replayer.update_feed, [replayer.second_month] * 2))
    assert [item.row_count for item in results] == [len(generated_changes)] * 2
    assert len(Catalog.read(replayer.data_paths).feed_partitions) == 1


def test_a_pruned_registry_gives_no_false_openings(replayer):
    replayer.publish_month(replayer.second_month)
    replayer.publish_month(replayer.first_month).get_registry_paths(replayer.data_paths)[0].unlink()
    result = replayer.update_feed(replayer.second_month)
    assert result.row_count is None and "Retention" in result.reason


NO_STREET = dict.fromkeys(("tipo_logradouro", "logradouro", "numero", "complemento"), "null")
MASKED_ADDRESS = {"natureza_juridica": "'2135'", "sk_natureza_juridica": "2135"} | NO_STREET
NO_COMPANY = {"motivo_fora_bh": "'empresa'", "sk_natureza_juridica": "-1", "sk_porte": "-1"} | dict.fromkeys(
    ("razao_social", "natureza_juridica", "capital_social", "qualificacao_responsavel", *NO_STREET), "null"
)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({}, MASKED_ADDRESS, {"natureza_juridica": ("2062", "2135")}),
        (MASKED_ADDRESS, {}, {"natureza_juridica": ("2135", "2062")}),
        (
            {},
            MASKED_ADDRESS | {"cep": "'01002000'"},
            {"natureza_juridica": ("2062", "2135"), "endereco": ("CENTRO, 01001000", "CENTRO, 01002000")},
        ),
        (
            {},
            {"numero": "null", "sk_porte": "-1", "opcao_simples": "true", "capital_social": "1.5"},
            {
                "endereco": ("RUA DAS PALMEIRAS, 10, CENTRO, 01001000", "RUA DAS PALMEIRAS, CENTRO, 01001000"),
                "porte": ("01", None),
                "simples": ("N", "S"),
                "capital_social": ("120000000000.00", "1.50"),
            },
        ),
        ({}, {"municipio_rfb": "'5643'", "cep": "'29185000'"}, {"municipio": ("7107", "5643")}),
        ({"sk_situacao_cadastral": "8"}, {}, {"situacao": ("08", "02")}),
        (
            {},
            {"sk_situacao_cadastral": "8", "motivo_situacao": "'01'", "nome_fantasia": "'X'"},
            {"baixa": ("02", "08"), "nome_fantasia": (None, "X")},
        ),
        (
            {"cnaes_secundarios": "'4741500'"},
            {"cnaes_secundarios": "'4741500,0111301'", "motivo_situacao": "'63'", "situacao_especial": "'FALIDO'"},
            {
                "cnaes_secundarios": ("4741500", "4741500,0111301"),
                "motivo_situacao": ("00", "63"),
                "situacao_especial": (None, "FALIDO"),
            },
        ),
        ({"cnaes_secundarios": "'111301,4741500'"}, {"cnaes_secundarios": "'4741500,0111301'"}, {}),
        ({}, {"opcao_mei": "true"} | NO_STREET, {"mei": ("N", "S")}),
        ({}, NO_COMPANY, {}),
        (NO_COMPANY, {}, {}),
    ],
)
def test_a_change_has_its_old_and_new_values_and_no_hidden_street(replayer, before, after, expected):
    for month, values in {replayer.first_month: before, replayer.second_month: after}.items():
        replayer.publish_month(
            month, copy_of=replayer.second_month, replacements=build_replacements(NUMERIC_CNPJ, **values)
        )
    replayer.update_feed(replayer.second_month)
    assert {row["tipo"]: (row["valor_anterior"], row["valor_novo"]) for row in replayer.read_feed()} == expected


@pytest.mark.parametrize("month", ["first", "second"])
@pytest.mark.parametrize("rejected_order", ["0001", None, "0002"])
def test_an_active_establishment_with_an_unreadable_record_has_no_change(replayer, month, rejected_order):
    other_cnpj = "00000000999900"
    invalid_record = {
        "replacements": build_replacements(NUMERIC_CNPJ, cnpj_completo=f"'{other_cnpj}'"),
        "rejected_key": ("estabelecimentos", "00000000", rejected_order),
    }
    for item in (replayer.first_month, replayer.second_month):
        is_invalid = item == getattr(replayer, f"{month}_month")
        replayer.publish_month(item, replayer.second_month, **(invalid_record if is_invalid else {}))
    replayer.update_feed(replayer.second_month)
    change_types = [row["tipo"] for row in replayer.read_feed() if row["cnpj_completo"] != other_cnpj]
    assert change_types == ([{"first": "abertura", "second": "removido"}[month]] if rejected_order == "0002" else [])


def test_a_closure_is_listed_though_the_record_before_it_could_not_be_read(replayer):
    replayer.publish_month(
        replayer.first_month,
        replayer.second_month,
        build_replacements(NUMERIC_CNPJ, cnpj_completo="'00000000999900'"),
        ("estabelecimentos", "00000000", "0001"),
    )
    closed = build_replacements(NUMERIC_CNPJ, sk_situacao_cadastral="8", dat_situacao="date '2026-06-03'")
    replayer.publish_month(replayer.second_month, replacements=closed)
    replayer.update_feed(replayer.second_month)
    [row] = [row for row in replayer.read_feed() if strip_punctuation(row["cnpj_completo"]) == NUMERIC_CNPJ]
    assert (row["tipo"], row["valor_anterior"], row["dat_evento"]) == ("baixa", None, date(2026, 6, 3))


def test_a_rejected_simples_record_is_not_a_change_of_option(replayer):
    replayer.publish_month(
        replayer.first_month, replayer.second_month, build_replacements(NUMERIC_CNPJ, opcao_simples="true")
    )
    unknown_options = build_replacements(NUMERIC_CNPJ, opcao_simples="null", opcao_mei="null", **NO_STREET)
    replayer.publish_month(replayer.second_month, None, unknown_options, ("simples", "00000000", None))
    assert replayer.update_feed(replayer.second_month) == FeedUpdateResult(replayer.second_month, 0)


def test_a_corrupt_feed_is_recomputed(replayer, generated_changes):
    replayer.publish_month(replayer.first_month)
    replayer.publish_month(replayer.second_month)
    replayer.update_feed(replayer.second_month)
    overwrite_in_place(
        Catalog.read(replayer.data_paths).get_feed_partition(replayer.second_month).get_path(replayer.data_paths)
    )
    assert "rfb run" in CommandRunner(replayer.environment).get_error_message("changes")
    replayer.update_feed(replayer.second_month)
    assert to_sorted_pairs(replayer.read_feed()) == generated_changes


def test_a_watchlist_keeps_its_columns_and_shows_suppliers_that_stopped_being_active(replayer, tmp_path):
    replayer.publish_month(replayer.first_month, copy_of=replayer.second_month)
    special_status = {"situacao_especial": "'RECUPERACAO JUDICIAL'", "dat_situacao_especial": "date '2026-06-30'"}
    replacements = build_replacements(
        NUMERIC_CNPJ, sk_situacao_cadastral="4", dat_situacao="date '2026-07-02'", **special_status
    )
    replayer.publish_month(replayer.second_month, replacements=replacements)
    replayer.update_feed(replayer.second_month)
    (tmp_path / "w.csv").write_text(f"contrato;cnpj\nC-1;{NUMERIC_CNPJ}\nC-2;12ABC34501DE35\n")
    cli = CommandRunner(replayer.environment)
    for status in ("ativa", "inapta"):
        rows = parse_csv_rows(cli("changes", "--file", tmp_path / "w.csv", "--situacao", status).stdout)
        assert [(row["contrato"], row["tipo"], row["valor_novo"], row["dat_evento"]) for row in rows] == [
            ("C-1", "situacao", "INAPTA", "2026-07-02"),
            ("C-1", "situacao_especial", "RECUPERACAO JUDICIAL", "2026-06-30"),
        ]
    assert rows[0]["logradouro"] == "RUA DAS PALMEIRAS"
    assert not parse_csv_rows(cli("changes", "--file", tmp_path / "w.csv", "--situacao", "baixada").stdout)


def test_an_opening_is_dated_by_its_start(cli):
    start_dates = {row["cnpj_completo"]: row["dat_inicio_atividade"] for row in cli.read_table("estabelecimentos")}
    event_dates = {
        row["cnpj_completo"]: row["dat_evento"] for row in cli.read_table("fct_mudancas") if row["tipo"] == "abertura"
    }
    assert event_dates.items() <= start_dates.items() and min(event_dates.values()) > date(2026, 6, 1)


def test_a_move_shows_in_both_municipalities_with_their_names(cli):
    municipalities = {
        row["sk_municipio"]: f"{row['nome_municipio']}/{row['sigla_uf']}" for row in cli.read_table("dim_municipio")
    }
    move = next(row for row in cli.read_table("fct_mudancas") if row["tipo"] == "municipio")
    names = [municipalities[move["sk_municipio_anterior"]], municipalities[move["sk_municipio_novo"]]]
    for municipality in names:
        rows = parse_csv_rows(cli("changes", "--tipo", "municipio", "--municipio", municipality).stdout)
        assert [move["cnpj_completo"], *names] in [
            [strip_punctuation(row["cnpj_completo"]), row["valor_anterior"], row["valor_novo"]] for row in rows
        ]


def test_changes_accepts_the_export_filters(cli, generated_changes):
    matching_cnpjs = {
        row["cnpj_completo"]
        for row in cli.read_table("estabelecimentos")
        if row["uf"] == "ES" and row["sk_porte"] == 1 and row["cnae_principal"].startswith("4")
    }
    expected = [
        (cnpj, change_type)
        for cnpj, change_type in generated_changes
        if cnpj in matching_cnpjs and change_type in ("abertura", "baixa")
    ]
    result = cli("changes", "--uf", "es", "--porte", "micro", "--cnae", "4", "--tipo", "abertura,BAIXA")
    assert expected and to_sorted_pairs(parse_csv_rows(result.stdout)) == expected


def test_a_watchlist_matches_roots_and_removed_cnpjs_and_reports_invalid_entries(cli, generated_changes, tmp_path):
    cnpj_by_type = {change_type: cnpj for cnpj, change_type in generated_changes}
    root, removed = cnpj_by_type["capital_social"][:8], cnpj_by_type["removido"]
    (tmp_path / "in.txt").write_text(f"{root}\n{removed}\n1,23E+13\n")
    result = cli("changes", "--file", tmp_path / "in.txt")
    assert to_sorted_pairs(parse_csv_rows(result.stdout)) == [
        pair for pair in generated_changes if pair[0][:8] == root or pair[0] == removed
    ]
    assert "Line 3: 1,23E+13: corrompido" in result.stderr


def test_a_month_without_a_previous_month_is_not_computed(cli, generated_changes):
    first, second = (month.month for month in cli.environment.months)
    assert f"The changes of {first} are not computed" in cli.get_error_message("changes", "--to", first)
    result = cli("changes", "--from", first)
    assert f"The changes of {first} are not computed" in result.stderr
    assert to_sorted_pairs(parse_csv_rows(result.stdout)) == generated_changes
    assert "later than" in cli.get_error_message("changes", "--from", second, "--to", first)
    assert "--tipo: 'fechamento' is not one of abertura" in cli.get_error_message("changes", "--tipo", "fechamento")


def test_the_real_sample_alone_has_no_feed(released_sample):
    assert "not computed" in CommandRunner(released_sample).get_error_message("changes")
