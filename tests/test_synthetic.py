"""Test the generator's output with `zipfile`, `csv` and an independent implementation of each count."""

import csv
import gzip
import io
import re
import zipfile
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest

from rfb_assets import system_resources
from rfb_assets.errors import RfbError
from rfb_assets.month import Month
from rfb_assets.source_schemas import BD_TABLES, RFB_ENTITIES
from rfb_assets.synthetic import generate_months, generator
from rfb_assets.synthetic.lookups import load_lookups
from rfb_assets.synthetic.population import Population
from rfb_assets.synthetic.render import RecordRenderer

MONTH = Month("2026-09")
REFERENCE = Path(__file__).parents[2] / "shared" / "reference"
CPF_PATTERN = re.compile(r"(?<!\d)\d{11}(?!\d)|\d{3}\.\d{3}\.\d{3}-\d{2}")
COMPANY_TYPES = {"razao_social", "natureza_juridica", "porte", "capital_social", "simples", "mei"}
CHANGE_TYPES = COMPANY_TYPES | {"abertura", "baixa", "situacao", "municipio", "endereco", "cnae_principal", "removido"}


def list_zips(directory, entity, month=MONTH):
    """Return the zips of `entity` in CNPJ root order: shards 1 to 9, then shard 0."""
    paths = sorted((directory / "rfb" / month).glob(f"{entity.capitalize()}*.zip"))
    return paths[1:] + paths[:1]


def read_zip_member(path):
    with zipfile.ZipFile(path) as archive:
        (member,) = archive.namelist()
        return archive.read(member)


def parse_zip(path, entity):
    records = csv.reader(io.StringIO(read_zip_member(path).decode("latin-1"), newline=""), delimiter=";", strict=True)
    return [dict(zip(RFB_ENTITIES[entity].columns, record, strict=True)) for record in records]


def read_entity(directory, entity, month=MONTH):
    return [row for path in list_zips(directory, entity, month) for row in parse_zip(path, entity)]


def read_bd_table(directory, table):
    with gzip.open(directory / "bd" / f"{table}.csv.gz", "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_all_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def get_cnpj(row):
    return row["cnpj_raiz"] + row["cnpj_ordem"] + row["cnpj_dv"]


def has_valid_check_digits(cnpj):
    def compute_digit(weights):
        remainder = sum((ord(char) - 48) * int(weight) for char, weight in zip(cnpj, weights, strict=False)) % 11
        return "0" if remainder < 2 else str(11 - remainder)

    return cnpj[12:] == compute_digit("543298765432") + compute_digit("6543298765432")


def parse_date(text):
    return date.fromisoformat(text) if len(text) == 8 and int(text) else None


def compute_fraction(rows, predicate):
    return sum(bool(predicate(row)) for row in rows) / len(rows)


def count_duplicates(keys):
    return sum(count > 1 for count in Counter(keys).values())


def count_invalid_rows(directory, month, extract_date):
    establishments, companies, simples = (
        read_entity(directory, name, month) for name in ("estabelecimentos", "empresas", "simples")
    )
    codes = {
        name: {row["codigo"] for row in read_entity(directory, name, month)}
        for name, entity in RFB_ENTITIES.items()
        if not entity.is_large
    }
    roots = {row["cnpj_raiz"] for row in companies}
    bd_cnaes = {row["subclasse"] for row in read_bd_table(directory, "cnae_2")}
    head_offices = {get_cnpj(row) for row in establishments if row["ind_matriz_filial"] == "1"}
    starts = [(row, start) for row in establishments if (start := parse_date(row["dat_inicio_atividade"]))]
    dates = [row[column] for row in establishments for column in ("dat_situacao", "dat_inicio_atividade")]
    values = [value for row in establishments + companies for value in row.values()]
    return +Counter(
        duplicate_root=count_duplicates(row["cnpj_raiz"] for row in companies),
        duplicate_cnpj=count_duplicates(map(get_cnpj, establishments)),
        duplicate_simples=count_duplicates(row["cnpj_raiz"] for row in simples),
        two_head_offices=count_duplicates(head_office[:8] for head_office in head_offices),
        without_company=sum(row["cnpj_raiz"] not in roots for row in establishments),
        mei_outside_simples=sum((row["opcao_simples"], row["opcao_mei"]) == ("N", "S") for row in simples),
        unknown_nature=sum(row["natureza_jur"] not in codes["naturezas"] for row in companies),
        unknown_qualification=sum(row["qualificacao_resp"] not in codes["qualificacoes"] for row in companies),
        unknown_reason=sum(row["mot_situacao"] not in codes["motivos"] for row in establishments),
        unknown_country=sum(row["pais"] not in {"", *codes["paises"]} for row in establishments),
        unknown_municipality=sum(row["municipio"] not in codes["municipios"] for row in establishments),
        cnae_not_in_bd=sum(row["cnae_principal"] not in bd_cnaes for row in establishments),
        abroad=sum((row["uf"], row["municipio"]) == ("EX", "9707") for row in establishments),
        municipality_linked_by_seed=sum(row["municipio"] == "1182" for row in establishments),
        blank_size=sum(row["porte"] == "" != row["razao_social"] for row in companies),
        size_outside_domain=sum(row["porte"] not in ("", "00", "01", "03", "05") for row in companies),
        status_outside_domain=sum(row["situacao"] not in ("01", "02", "03", "04", "08") for row in establishments),
        wrong_check_digits=sum(not has_valid_check_digits(get_cnpj(row)) for row in establishments),
        status_before_start=sum((parse_date(row["dat_situacao"]) or start) < start for row, start in starts),
        start_before_1900=sum(start.year < 1900 for _, start in starts),
        age_out_of_range=sum(
            row["situacao"] == "02" and not 0 <= round((extract_date - start).days / 365.25, 1) <= 200
            for row, start in starts
        ),
        date_after_extract=sum((parse_date(text) or extract_date) > extract_date + timedelta(1) for text in dates),
        malformed_date=sum(len(text) not in (0, 1, 8) for text in dates),
        short_cep=sum(len(row["cep"]) == 7 for row in establishments),
        malformed_cep=sum(len(row["cep"]) not in (0, 7, 8) for row in establishments),
        nul_byte=sum(value.count("\0") for value in values),
        c1_byte=len(re.findall("[\x80-\x9f]", "".join(values))),
        control_bytes=sum("\x1a" in value for value in values),
        line_feed=sum("\n" in value for value in values),
        backslash=sum("\\" in value for value in values),
    )


def read_compared_attributes(directory, month):
    """Return the attributes that the change feed compares, by CNPJ."""
    companies, simples = (
        {row["cnpj_raiz"]: row for row in read_entity(directory, name, month)} for name in ("empresas", "simples")
    )
    versions_by_cnpj = {}
    for row in read_entity(directory, "estabelecimentos", month):
        company, options = companies.get(row["cnpj_raiz"], {}), simples.get(row["cnpj_raiz"], {})
        nature = company.get("natureza_jur", "")
        is_masked = nature == "2135" or nature.startswith("4")
        street = () if is_masked else ("tip_logradouro", "logradouro", "num_logradouro", "compl_logradouro")
        versions_by_cnpj.setdefault(get_cnpj(row), []).append(
            {
                "situacao": row["situacao"],
                "municipio": row["municipio"],
                "endereco": [row[column] for column in (*street, "bairro", "cep")],
                "cnae_principal": row["cnae_principal"],
                "razao_social": CPF_PATTERN.sub("*", company.get("razao_social", "")),
                "natureza_juridica": nature,
                "porte": company.get("porte"),
                "capital_social": company.get("capital_soc"),
                "simples": options.get("opcao_simples") == "S",
                "mei": options.get("opcao_mei") == "S",
            }
        )
    return {cnpj: versions[0] for cnpj, versions in versions_by_cnpj.items()}


def compute_changes(before, after):
    changes = [(cnpj, "abertura") for cnpj in after.keys() - before.keys()]
    changes += [(cnpj, "removido") for cnpj in before.keys() - after.keys()]
    head_offices = {cnpj[:8]: cnpj for cnpj in after if cnpj[8:12] == "0001"}
    for cnpj in before.keys() & after.keys():
        changed = {name for name, value in after[cnpj].items() if value != before[cnpj][name]}
        head_office = cnpj[8:12] != "0001" and head_offices.get(cnpj[:8])
        if head_office in before and before[head_office]["situacao"] != after[head_office]["situacao"]:
            changed.add("situacao_matriz")
        if "municipio" in changed:
            changed.discard("endereco")
        is_closed = after[cnpj]["situacao"] == "08"
        changes += [(cnpj, "baixa" if name == "situacao" and is_closed else name) for name in changed]
    return sorted(changes)


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    generate_months(directory, first_month=MONTH, establishments=20_000)
    return directory


def test_month_has_the_real_files_and_member_names(source_directory):
    members = {path.name: zipfile.ZipFile(path).namelist() for path in (source_directory / "rfb" / MONTH).iterdir()}
    assert len(members) == 27
    assert members["Estabelecimentos0.zip"] == ["K3241.K03200Y0.D60912.ESTABELE"]
    assert members["Empresas9.zip"] == ["K3241.K03200Y9.D60912.EMPRECSV"]
    assert members["Simples.zip"] == ["F.K03200$W.SIMPLES.CSV.D60912"]
    assert members["Cnaes.zip"] == ["F.K03200$Z.D60912.CNAECSV"]


def test_every_field_is_quoted_and_lines_end_in_lf(source_directory):
    for entity in RFB_ENTITIES:
        for path in list_zips(source_directory, entity):
            rewritten = io.StringIO()
            writer = csv.writer(rewritten, delimiter=";", quoting=csv.QUOTE_ALL, lineterminator="\n")
            writer.writerows(row.values() for row in parse_zip(path, entity))
            assert rewritten.getvalue().encode("latin-1") == read_zip_member(path)


def test_bytes_depend_on_the_seed_but_not_on_cores_or_later_months(tmp_path, monkeypatch):
    generate_months(tmp_path / "seed_1", first_month=MONTH, establishments=500, seed=1)
    generate_months(tmp_path / "seed_2", first_month=MONTH, establishments=500, seed=2)
    monkeypatch.setattr(system_resources, "get_cpu_count", lambda: 7)
    generate_months(tmp_path / "longer", first_month=MONTH, establishments=500, seed=1, months=2)
    assert read_all_files(tmp_path / "seed_1").items() < read_all_files(tmp_path / "longer").items()
    assert read_entity(tmp_path / "seed_1", "empresas") != read_entity(tmp_path / "seed_2", "empresas")


def test_chunk_size_and_zip64_do_not_change_the_records(tmp_path, monkeypatch):
    generate_months(tmp_path / "default", first_month=MONTH, establishments=1000)
    monkeypatch.setattr(generator, "CHUNK_ROWS", 17)
    monkeypatch.setattr(generator, "ZIP64_ROWS", 0)
    generate_months(tmp_path / "chunked", first_month=MONTH, establishments=1000)
    assert zipfile.ZipFile(list_zips(tmp_path / "chunked", "simples")[0]).infolist()[0].extract_version == 45
    for entity in ("empresas", "estabelecimentos", "simples"):
        chunked_rows, default_rows = (
            [list(row.values()) for row in read_entity(tmp_path / name, entity)] for name in ("chunked", "default")
        )
        assert sorted(chunked_rows) == sorted(default_rows)


@pytest.mark.parametrize(("row_count", "seed"), [(200, 0), (300, 1), (301, 2), (5000, 3)])
@pytest.mark.parametrize("dirt", [True, False])
def test_row_counts_and_invalid_row_counts_are_exact(tmp_path, row_count, seed, dirt):
    months = generate_months(
        tmp_path, first_month=Month("2026-12"), months=3, establishments=row_count, seed=seed, dirt=dirt
    )
    assert months[0].row_counts["estabelecimentos"] == row_count
    for generated in months:
        assert generated.row_counts == {
            entity: len(read_entity(tmp_path, entity, generated.month)) for entity in RFB_ENTITIES
        }
        assert generated.invalid_row_counts == count_invalid_rows(tmp_path, generated.month, generated.extract_date)
    valid_categories = {"abroad", "cnae_not_in_bd", "blank_size", "municipality_linked_by_seed"}
    if dirt:
        assert len(months[0].invalid_row_counts) == 30, "expected every category of count_invalid_rows"
    else:
        assert set(months[0].invalid_row_counts) == valid_categories


def test_duplicated_establishments_are_in_different_shards(source_directory):
    shards = [
        [get_cnpj(row) for row in parse_zip(path, "estabelecimentos")]
        for path in list_zips(source_directory, "estabelecimentos")
    ]
    assert count_duplicates(cnpj for shard in shards for cnpj in shard) == 2
    assert not any(map(count_duplicates, shards))


@pytest.mark.parametrize(("row_count", "seed", "months"), [(200, 0, 3), (300, 1, 14), (300, 2, 2), (6000, 3, 3)])
def test_reported_changes_equal_the_differences_between_months(tmp_path, row_count, seed, months):
    first, *later = generate_months(tmp_path, first_month=MONTH, months=months, establishments=row_count, seed=seed)
    assert first.changes.num_rows == 0
    for generated in later:
        reported_changes = sorted((row["cnpj_completo"], row["tipo"]) for row in generated.changes.to_pylist())
        assert reported_changes == compute_changes(
            read_compared_attributes(tmp_path, generated.month.add_months(-1)),
            read_compared_attributes(tmp_path, generated.month),
        )
        assert {change for _, change in reported_changes} - {"situacao_matriz"} == CHANGE_TYPES
        assert sum(change == "capital_social" for _, change in reported_changes) > 1, (
            "expected the change to apply to a branch too"
        )


def test_rows_outside_the_changes_stay_identical(tmp_path):
    _, second = generate_months(tmp_path, first_month=MONTH, months=2, establishments=3000)
    changed = {cnpj[:8] for cnpj in second.changes["cnpj_completo"].to_pylist()}
    for entity in ("empresas", "estabelecimentos", "simples"):
        before, after = (
            {tuple(row.values()) for row in read_entity(tmp_path, entity, month)} for month in (MONTH, second.month)
        )
        assert {row[0] for row in before ^ after} <= changed
    assert second.row_counts["estabelecimentos"] == pytest.approx(3000 * 1.006, abs=2)


def test_companies_are_sorted_across_shards_and_establishments_are_not(source_directory):
    roots = [row["cnpj_raiz"] for row in read_entity(source_directory, "empresas")]
    assert roots == sorted(roots)
    assert {root[0] for root in roots} == set("01234567R")
    largest = [
        row["cnpj_raiz"] for row in parse_zip(list_zips(source_directory, "estabelecimentos")[-1], "estabelecimentos")
    ]
    assert largest != sorted(largest)
    assert len(largest) / 20_000 == pytest.approx(0.42, abs=0.005)


def test_distributions_match_a_real_month(source_directory):
    establishments, companies = (
        read_entity(source_directory, "estabelecimentos"),
        read_entity(source_directory, "empresas"),
    )
    actual_and_expected = [
        (len(companies) / len(establishments), 0.955),
        (len(read_entity(source_directory, "simples")) / len(establishments), 0.69),
        (compute_fraction(establishments, lambda row: row["situacao"] == "08"), 0.47),
        (compute_fraction(establishments, lambda row: row["situacao"] == "02"), 0.385),
        (compute_fraction(establishments, lambda row: row["cnaes_secundarios"]), 0.47),
        (compute_fraction(establishments, lambda row: row["nome_fantasia"]), 0.36),
        (compute_fraction(establishments, lambda row: row["compl_logradouro"]), 0.41),
        (compute_fraction(establishments, lambda row: row["tel1"]), 0.85),
        (compute_fraction(establishments, lambda row: row["email"]), 0.71),
        (compute_fraction(companies, lambda row: row["natureza_jur"] == "2135"), 0.66),
        (compute_fraction(companies, lambda row: row["porte"] == "01"), 0.74),
        (compute_fraction(companies, lambda row: CPF_PATTERN.search(row["razao_social"])), 0.17),
    ]
    actual, expected = zip(*actual_and_expected, strict=True)
    assert actual == pytest.approx(expected, abs=0.015)
    assert compute_fraction(establishments, lambda row: ";" in "".join(row.values())) == pytest.approx(0.05, rel=0.2)
    assert compute_fraction(establishments, lambda row: not "".join(row.values()).isascii()) == pytest.approx(
        0.012, rel=0.3
    )


def test_demo_has_a_paint_market_around_fundao(source_directory):
    active = [row for row in read_entity(source_directory, "estabelecimentos") if row["situacao"] == "02"]
    shops = [row for row in active if row["cnae_principal"] == "4741500"]
    local = [row for row in shops if row["municipio"] == "5643"]
    assert len(local) >= 12
    assert count_duplicates(row["bairro"] for row in local) >= 2
    assert "5649" in {row["municipio"] for row in active} - {row["municipio"] for row in shops}
    assert {"2071100", "4679601", "4679699"} <= {row["cnae_principal"] for row in active if row["municipio"] == "5699"}


def test_built_in_bd_tables_have_the_real_columns_and_irregularities(source_directory):
    tables = {name: read_bd_table(source_directory, name) for name in BD_TABLES}
    for name, table in BD_TABLES.items():
        assert set(table.columns) <= set(tables[name][0])
    codes = {row["id_municipio"]: row["id_municipio_rf"] for row in tables["municipio"]}
    assert (codes["5101837"], codes["3205010"]) == ("", "766")
    assert count_duplicates(row["nome"] for row in tables["municipio"]) == 1
    assert any("\n" in row["descricao_grupo"] for row in tables["cnae_2"])
    assert sum(row["id_municipio"] == "" for row in tables["populacao"]) == 1
    assert all(int(row["pib"]) == int(row["va"]) + int(row["impostos_liquidos"]) for row in tables["pib"])
    pairs = [
        (row["id_municipio_1"], row["id_municipio_2"]) for row in tables["vizinhanca_municipio"] if row["ano"] == "2020"
    ]
    assert count_duplicates(pairs)
    assert ("3202207", "3202504") in pairs
    assert any(first_id == second_id for first_id, second_id in pairs)
    assert any((second_id, first_id) not in pairs for first_id, second_id in pairs)


@pytest.mark.skipif(not REFERENCE.is_dir(), reason="needs the real lookup tables")
def test_row_sizes_match_real_data_with_real_lookups(tmp_path):
    (generated,) = generate_months(tmp_path, first_month=MONTH, establishments=60_000, lookups=REFERENCE)
    assert generated.invalid_row_counts == count_invalid_rows(tmp_path, MONTH, generated.extract_date)
    for entity, uncompressed_row_bytes in {"estabelecimentos": 230, "empresas": 73, "simples": 63}.items():
        assert sum(len(read_zip_member(path)) for path in list_zips(tmp_path, entity)) / generated.row_counts[
            entity
        ] == pytest.approx(uncompressed_row_bytes, rel=0.02)
    # A small month differs from a real month by a few bytes per row, because its CNPJ roots are sparse and it has fewer
    # distinct streets.
    for entity, compressed_row_bytes in {"estabelecimentos": 72, "empresas": 19, "simples": 6}.items():
        assert (
            compressed_row_bytes - 4
            < sum(path.stat().st_size for path in list_zips(tmp_path, entity)) / generated.row_counts[entity]
            < compressed_row_bytes + 4
        )
    establishments = read_entity(tmp_path, "estabelecimentos")
    assert compute_fraction(establishments, lambda row: row["municipio"] == "7107") == pytest.approx(0.09, abs=0.01)
    lists = [row["cnaes_secundarios"].split(",") for row in establishments if row["cnaes_secundarios"]]
    assert sum(map(len, lists)) / len(lists) == pytest.approx(3.6, abs=0.3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"establishments": 10}, "200 to"),
        ({"establishments": 10**9}, "80,000,000"),
        ({"establishments": 300, "months": 0}, "1 to 48 months"),
        ({"establishments": 300, "lookups": Path("nowhere")}, "CNAECSV is missing"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_file_is_written(tmp_path, arguments, message):
    with pytest.raises(RfbError, match=message):
        generate_months(tmp_path, first_month=MONTH, **arguments)
    assert not read_all_files(tmp_path)


def test_names_of_a_large_month_have_common_words_and_a_heavy_tail():
    population = Population(0, load_lookups(None), [date(2026, 9, 12)], 3_000_000, reserved_count=1)
    lines = RecordRenderer(population).render_companies(population.get_companies(np.arange(200_000)))
    counts = Counter(re.findall(rb"[A-Z]+", b"".join(lines.to_pylist())))
    assert min(counts[b"SILVA"], counts[b"COMERCIO"]) > 10_000
    assert len(counts) > 60_000
    assert sum(count == 1 for count in counts.values()) > len(counts) / 2
