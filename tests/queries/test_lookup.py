from collections import Counter
from datetime import date

import openpyxl
import pytest

import rfb_assets
from rfb_assets.source_schemas import RFB_ENTITIES
from rfb_assets.storage.catalog import Catalog
from tests.queries.conftest import (
    NUMERIC_CNPJ,
    CommandRunner,
    capture_error,
    parse_csv_rows,
    read_parquet_rows,
    rewrite_registry,
    strip_punctuation,
)

UNKNOWN_CNPJ = "99999999000191"


def test_every_cnpj_in_raw_is_found_with_the_flat_tables_labels(any_cli, tmp_path):
    data_paths = any_cli.environment.data_paths
    raw = read_parquet_rows(
        *data_paths.get_rfb_partition("estabelecimentos", Catalog.read(data_paths).current.month).glob("*.parquet")
    )
    cnpjs = list(dict.fromkeys(row["cnpj_raiz"] + row["cnpj_ordem"] + row["cnpj_dv"] for row in raw))
    (tmp_path / "in.txt").write_text("\n".join(cnpjs))
    any_cli("lookup", "--file", tmp_path / "in.txt", "--out", tmp_path / "out.parquet")
    rows = read_parquet_rows(tmp_path / "out.parquet")

    assert [row["entrada"] for row in rows] == cnpjs
    invalid_count = (
        any_cli.environment.months[-1].invalid_row_counts["wrong_check_digits"] if any_cli.environment.months else 0
    )
    assert Counter(row["resultado"] for row in rows) == Counter(
        encontrado=len(cnpjs) - invalid_count, invalido=invalid_count
    )
    rows_by_cnpj = {row["entrada"]: row for row in rows if row["resultado"] == "encontrado"}
    flat_rows = [row for row in any_cli.read_table("bh_empresas") if row["cnpj_completo"] in rows_by_cnpj]
    assert len(flat_rows) > 0.9 * len(cnpjs)
    for expected in flat_rows:
        row = rows_by_cnpj[expected["cnpj_completo"]]
        assert (row["cnpj_completo"], row["cnae_principal"]) == (expected["cnpj_completo"], expected["cnae_principal"])
        is_placeholder = not any(map(str.isalnum, expected["nome"]))
        assert row["nome"].upper() == (row["razao_social"] if is_placeholder else expected["nome"]).upper()
        assert row["municipio"].upper() == expected["municipio"]
        assert row["desc_natureza_juridica"].upper() == expected["natureza_juridica"]
        assert (row["situacao"] == "ATIVA") == (expected["situacao"] == "ATIVA")


def test_each_entry_gets_its_rows_in_the_lists_order(cli, tmp_path):
    entries = ["r5.523.1b3", UNKNOWN_CNPJ, "1,23E+13", "R55231B3000700", "191", "191"]
    (tmp_path / "in.txt").write_text("\n".join(entries))
    result = cli("lookup", "--file", tmp_path / "in.txt")
    assert [
        (row["linha"], row["resultado"], strip_punctuation(row["cnpj_completo"])[:12])
        for row in parse_csv_rows(result.stdout)
    ] == [
        ("1", "encontrado", "R55231B30001"),
        ("1", "encontrado", "R55231B30007"),
        ("2", "nao_encontrado", ""),
        ("3", "corrompido", ""),
        ("4", "invalido", ""),
        ("5", "encontrado", "000000000001"),
        ("6", "encontrado", "000000000001"),
    ]
    assert "3 encontrado, 1 corrompido, 1 invalido, 1 nao_encontrado" in result.stderr


def test_a_number_that_matches_a_root_and_a_cnpj_is_ambiguous(released, tmp_path):
    environment = released.copy(tmp_path)
    rewrite_registry(
        environment.data_paths,
        Catalog.read(environment.data_paths).current,
        "if(cnpj_completo = '00000000E08G12', '00000191', cnpj_raiz) as cnpj_raiz",
    )
    assert CommandRunner(environment)("lookup", "191", exit_code=1).stdout.startswith("191: ambiguo")


def test_one_lookup_prints_the_establishment_and_its_month(cli):
    result = cli("lookup", "12.abc.345/01de-35")
    month = cli.environment.months[-1]
    assert "12ABC34501DE35" in result.stdout and "ARMARINHO MODELO LTDA" in result.stdout
    assert f"{month.month}, extracted on {month.extract_date}" in result.stderr


def test_no_match_exits_with_status_1(cli):
    assert "nao_encontrado" in cli("lookup", UNKNOWN_CNPJ, exit_code=1).stdout
    assert "invalido" in cli("lookup", "x'; --", exit_code=1).stdout


def test_the_list_is_never_overwritten(cli, tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("191")
    assert "is the list being read" in cli.get_error_message(
        "lookup", "--file", path, "--out", tmp_path / "." / "in.csv"
    )
    assert path.read_text() == "191"


def test_a_terminal_gets_no_control_characters(cli_factory):
    assert "A [2JB" in cli_factory("A\x1b[2JB")("lookup", "191").stdout


def test_the_record_has_each_of_rfbs_fields_but_the_contacts(registry):
    """Compare the record with RFB's layout, so that a new source field fails until the record includes it."""
    source_fields = {
        "cnpj_completo": "cnpj_raiz cnpj_ordem cnpj_dv",
        "logradouro": "tip_logradouro logradouro",
        "natureza_juridica": "natureza_jur",
        "qualificacao_responsavel": "qualificacao_resp",
        "capital_social": "capital_soc",
        "ente_federativo_responsavel": "ente_fed_resp",
        "eh_matriz": "ind_matriz_filial",
        "motivo_situacao": "mot_situacao",
        "numero": "num_logradouro",
        "complemento": "compl_logradouro",
        "situacao_especial": "sit_especial",
        "dat_situacao_especial": "dat_sit_especial",
    }
    covered = {
        field for name in registry.lookup(NUMERIC_CNPJ).columns for field in source_fields.get(name, name).split()
    }
    layout = {name for entity in RFB_ENTITIES.values() if entity.is_large for name in entity.columns}
    assert layout - covered == {"ddd1", "tel1", "ddd2", "tel2", "ddd_fax", "fax", "email"}


def test_the_record_shows_judicial_recovery_and_labels_its_codes(registry):
    expected = {
        "situacao": "ATIVA",
        "situacao_especial": "RECUPERACAO JUDICIAL",
        "dat_situacao_especial": date(2023, 6, 15),
        "desc_motivo_situacao": "SEM MOTIVO",
        "desc_qualificacao_responsavel": "Sócio-Administrador",
    }
    assert expected.items() <= registry.lookup("R55231B3")[0].items()
    assert "ESTADOS UNIDOS" in registry.export(uf="EX")["desc_pais"]


def test_a_real_establishment_shows_its_judicial_recovery(sample_registry):
    assert [(row["situacao"], row["situacao_especial"]) for row in sample_registry.lookup("97367535")] == [
        ("ATIVA", "RECUPERACAO JUDICIAL")
    ]


def test_a_placeholder_trade_name_falls_back_to_the_legal_name(released, tmp_path):
    environment = released.copy(tmp_path)
    placeholder_names = "if(eh_matriz, '******', '-') as nome_fantasia"
    rewrite_registry(environment.data_paths, Catalog.read(environment.data_paths).current, placeholder_names)
    rows = rfb_assets.open(environment.data_paths.root).lookup("00000000")
    assert [(row["nome"], row["nome_fantasia"]) for row in rows] == [("ARMARINHO MODELO LTDA", None)] * 2


def test_an_establishment_that_starts_after_the_reference_date_has_no_age(released, tmp_path):
    environment = released.copy(tmp_path)
    future = "date '2026-11-01' as dat_inicio_atividade, -0.3::double as idade_anos"
    rewrite_registry(environment.data_paths, Catalog.read(environment.data_paths).current, future)
    assert set(rfb_assets.open(environment.data_paths.root).export()["idade_anos"]) == {None}


def test_a_list_keeps_its_own_columns_and_sheets(cli, tmp_path):
    workbook = openpyxl.Workbook()
    for name, row in {"Norte": ["Loja", NUMERIC_CNPJ, 10.5, "n"], "Sul": ["Outra", UNKNOWN_CNPJ, 7, "s"]}.items():
        sheet = workbook.create_sheet(name)
        sheet.append(["Fornecedor", "CNPJ", "Valor", "UF"])
        sheet.append(row)
    workbook.save(tmp_path / "in.xlsx")
    cli("lookup", "--file", tmp_path / "in.xlsx", "--out", tmp_path / "out.parquet")
    names = ("planilha", "linha", "Fornecedor", "Valor", "UF_lista", "resultado", "uf")
    assert [[row[name] for name in names] for row in read_parquet_rows(tmp_path / "out.parquet")] == [
        ["Norte", 2, "Loja", 10.5, "n", "encontrado", "SP"],
        ["Sul", 2, "Outra", 7, "s", "nao_encontrado", None],
    ]


def test_a_list_can_be_looked_up_in_a_past_month(released, registry):
    first, second = released.months
    changed = {row["tipo"]: row["cnpj_completo"] for row in second.changes.to_pylist()}
    cnpjs = [changed["abertura"], changed["removido"], changed["baixa"]]
    past_table, current_table = registry.lookup(cnpjs, month=first.month), registry.lookup(cnpjs)
    assert (past_table.month, past_table["resultado"][:2]) == (first.month, ["nao_encontrado", "encontrado"])
    assert (current_table.month, current_table["resultado"][:2]) == (second.month, ["encontrado", "removido"])
    assert past_table[2]["situacao"] != current_table[2]["situacao"] == "BAIXADA"
    error = capture_error(registry.lookup, cnpjs, month="2025-01")
    assert (error.field, error.suggestions) == ("month", (first.month, second.month))


def test_the_error_for_a_pruned_month_without_versions_refers_to_the_feed(released, tmp_path):
    environment, first = released.copy(tmp_path), released.months[0].month
    catalog = Catalog.read(environment.data_paths)
    catalog.months[first].get_registry_paths(environment.data_paths)[0].unlink()
    catalog.feed_partitions = [feed.model_copy(update={"versions": None}) for feed in catalog.feed_partitions]
    catalog.write(environment.data_paths)
    assert "`rfb changes`" in CommandRunner(environment).get_error_message("lookup", NUMERIC_CNPJ, "--month", first)


def test_a_note_counts_the_inactive_entries(cli):
    inactive_rows = [
        row for row in cli.read_table("estabelecimentos") if not row["eh_ativa"] and not row["situacao_especial"]
    ]
    result = cli("lookup", NUMERIC_CNPJ, *(row["cnpj_completo"] for row in inactive_rows[:2]))
    assert "Found, but not active: 2. Found, and in a special status: 0." in result.stderr


@pytest.mark.parametrize(
    ("cell", "value", "style", "cause"),
    [
        ("Z1048576", "x", "@", "Delete any cells far from the list"),
        ("A2", 11222333000181, "[h]:mm", "formatted as a time"),
    ],
)
def test_the_error_for_an_unreadable_workbook_names_the_cause(cli, tmp_path, cell, value, style, cause):
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active[cell] = NUMERIC_CNPJ, value
    workbook.active[cell].number_format = style
    workbook.save(tmp_path / "list.xlsx")
    assert cause in cli.get_error_message("lookup", "--file", tmp_path / "list.xlsx")
