import csv
import json
import math
from collections import Counter
from datetime import date, datetime

import openpyxl
import pytest
from python_calamine import CalamineWorkbook

from rfb_assets.queries.output_files import xlsx
from tests.queries.conftest import (
    FUNDAO,
    NUMERIC_CNPJ,
    normalize_text,
    parse_csv_rows,
    read_parquet_rows,
    strip_punctuation,
)


def parse_secondary_cnaes(row):
    return [code.strip().zfill(7) for code in (row["cnaes_secundarios"] or "").split(",") if code]


FILTER_CASES = {
    "": lambda row: True,
    "--cnae 47.81-4/00": lambda row: row["cnae_principal"] == "4781400",
    "--cnae 56,01": lambda row: row["cnae_principal"][:2] in ("56", "01"),
    "--cnae 47 --cnae 01 --secundarios": lambda row: any(
        code[:2] in ("47", "01") for code in [row["cnae_principal"], *parse_secondary_cnaes(row)]
    ),
    "--cnae Padarias": lambda row: row["cnae_principal"] in ("1091102", "4721102"),
    "--cnae 8888888": lambda row: row["cnae_principal"] == "8888888",
    "--uf es,SP --situacao Ativa --no-mei": lambda row: (
        row["uf"] in ("ES", "SP") and row["sk_situacao_cadastral"] == 2 and not row["opcao_mei"]
    ),
    "--municipio sao-paulo --municipio 3202207": lambda row: row["municipio_rfb"] in ("7107", "5643"),
    "--bairro céntro --situacao 8,inapta": lambda row: (
        normalize_text(row["bairro"]) == "CENTRO" and row["sk_situacao_cadastral"] in (4, 8)
    ),
    "--porte micro --mei": lambda row: row["sk_porte"] == 1 and row["opcao_mei"],
    "--aberta-desde 2015-03-10 --aberta-ate 2020-12-31": lambda row: (
        date(2015, 3, 10) <= (row["dat_inicio_atividade"] or date.min) <= date(2020, 12, 31)
    ),
    "--baixada-desde 2015-03-10 --baixada-ate 2024-12-31": lambda row: (
        row["sk_situacao_cadastral"] == 8
        and date(2015, 3, 10) <= (row["dat_situacao"] or date.min) <= date(2024, 12, 31)
    ),
    "--capital-min 1.000,50 --capital-max 50000 --natureza 206-2 --no-simples --matriz": lambda row: (
        1000.5 <= (row["capital_social"] or 0) <= 50000
        and (row["natureza_juridica"], row["opcao_simples"], row["eh_matriz"]) == ("2062", False, True)
    ),
    "--cep 29 --natureza 2": lambda row: (row["cep"] or "")[:2] == "29" and row["sk_natureza_juridica"] // 1000 == 2,
    "--situacao-especial recuperação": lambda row: row["situacao_especial"] == "RECUPERACAO JUDICIAL",
    "--nome ltda --nome comércio": lambda row: all(
        word in normalize_text(f"{row['razao_social']} {row['nome_fantasia']}") for word in ("LTDA", "COMERCIO")
    ),
}


@pytest.mark.parametrize("arguments", FILTER_CASES)
def test_the_changes_of_a_matching_establishment_are_listed(cli, arguments):
    matching = {row["cnpj_completo"] for row in cli.read_table("estabelecimentos") if FILTER_CASES[arguments](row)}
    changed = {row["cnpj_completo"] for row in cli.read_table("fct_mudancas")}
    actual = {
        strip_punctuation(row["cnpj_completo"]) for row in parse_csv_rows(cli("changes", *arguments.split()).stdout)
    }
    assert matching & changed <= actual <= changed


@pytest.mark.parametrize("arguments", FILTER_CASES)
def test_an_export_contains_exactly_the_matching_establishments(any_cli, tmp_path, arguments):
    expected = [row["cnpj_completo"] for row in any_cli.read_table("estabelecimentos") if FILTER_CASES[arguments](row)]
    any_cli("export", *arguments.split(), "--out", tmp_path / "out.parquet")
    assert expected
    assert sorted(row["cnpj_completo"] for row in read_parquet_rows(tmp_path / "out.parquet")) == sorted(expected)


def test_csv_is_formatted_for_brazilian_excel(cli, tmp_path):
    cli("export", "--nome", "armarinho modelo", "--out", tmp_path / "d'água.CSV")
    content = (tmp_path / "d'água.CSV").read_bytes()
    assert content.startswith(b"\xef\xbb\xbfcnpj_completo;")
    rows = {row["cnpj_completo"]: row for row in parse_csv_rows(content.decode("utf-8-sig"))}
    expected = {
        "capital_social": "120000000000,00",
        "cep": "01001-000",
        "cnae_principal": "47.81-4-00",
        "municipio": "São Paulo",
        "eh_matriz": "S",
        "dat_inicio_atividade": "2015-03-10",
    }
    assert expected.items() <= rows["00.000.000/0001-91"].items()
    assert any(row["complemento"] == "BLOCO A\nSALA 3" for row in rows.values())


def test_xlsx_has_typed_cells_and_names_its_month(cli, tmp_path):
    cli("export", "--nome", "armarinho modelo", "--out", tmp_path / "out.xlsx")
    workbook = openpyxl.load_workbook(tmp_path / "out.xlsx")
    header, *values = workbook["dados"].values
    rows = {row[0]: dict(zip(header, row, strict=True)) for row in values}
    row = rows["00000000000191"]
    assert (row["cep"], row["capital_social"], row["eh_matriz"]) == ("01001000", 120000000000, True)
    assert row["dat_inicio_atividade"] == datetime.fromisoformat("2015-03-10")
    assert "1800-01-01" in [row["dat_inicio_atividade"] for row in rows.values()]
    assert cli.environment.months[-1].month in workbook["fonte"]["A1"].value


@pytest.mark.parametrize("name", ["=1+1", "{=1+1}", "<r><t>x</t></r>"])
def test_a_name_stays_text_in_a_spreadsheet(cli_factory, tmp_path, name):
    cli = cli_factory(name)
    cli("lookup", "191", "--out", tmp_path / "out.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "out.xlsx")["dados"]["G2"]
    assert (cell.value, cell.data_type) == (name, "s")
    cli("lookup", "191", "--out", tmp_path / "out.csv")
    [row] = parse_csv_rows((tmp_path / "out.csv").read_text(encoding="utf-8-sig"))
    assert row["razao_social"] == (f"'{name}" if name[0] == "=" else name)


def test_any_value_of_a_query_is_written_to_a_sheet_unchanged(cli, tmp_path):
    texts = [" A & <B> ", "linha\nnova", "_x0041_", "a\x1bb", 'diz "oi", é', "12345678901234567890", "[1, 2]", "nan"]
    strings = ", ".join(f"'{text}'" for text in texts[:5])
    query = f"select null::int, {strings}, 12345678901234567890, [1, 2], 'nan'::double, -1.5e-7, date '2026-02-28'"
    cli("sql", query, "--out", tmp_path / "out.xlsx")
    workbook = CalamineWorkbook.from_path(tmp_path / "out.xlsx")
    _, row = workbook.get_sheet_by_name("dados", load_merged_cells=False).to_python()
    assert row == ["", *texts, -1.5e-7, date(2026, 2, 28)]


def test_jsonl_and_plain_csv_have_unformatted_values(cli_factory, tmp_path):
    cli = cli_factory('=A "B", C')
    cli("lookup", NUMERIC_CNPJ, "--out", tmp_path / "out.jsonl")
    [row] = map(json.loads, (tmp_path / "out.jsonl").read_text(encoding="utf-8").splitlines())
    names = ("cnpj_completo", "razao_social", "cep", "capital_social", "eh_matriz", "dat_situacao", "pais")
    assert [row[name] for name in names] == [NUMERIC_CNPJ, '=A "B", C', "01001000", 12e10, True, "2015-03-10", None]
    [row] = csv.DictReader(cli("lookup", NUMERIC_CNPJ, "--plain").stdout.splitlines())
    assert [row[name] for name in names] == [
        NUMERIC_CNPJ,
        '=A "B", C',
        "01001000",
        "120000000000.00",
        "true",
        "2015-03-10",
        "",
    ]


def compute_distance_km(a, b):
    latitude_a, latitude_b = math.radians(a["latitude_sede"]), math.radians(b["latitude_sede"])
    longitude_difference = math.radians(a["longitude_sede"] - b["longitude_sede"])
    return 6371 * math.acos(
        min(
            1,
            math.sin(latitude_a) * math.sin(latitude_b)
            + math.cos(latitude_a) * math.cos(latitude_b) * math.cos(longitude_difference),
        )
    )


def test_radius_opening_date_and_exclusion_list_combine(any_cli, tmp_path):
    municipalities = {row["sk_municipio"]: row for row in any_cli.read_table("dim_municipio") if row["latitude_sede"]}
    nearby_keys = {
        key
        for key, municipality in municipalities.items()
        if compute_distance_km(municipality, municipalities[3205309]) <= 30
    }
    leads = [
        row
        for row in any_cli.read_table("estabelecimentos")
        if row["sk_municipio"] in nearby_keys and (row["dat_inicio_atividade"] or date.min).year >= 2024
    ]
    by_cnpj, by_root = leads[0]["cnpj_completo"], leads[-1]["cnpj_raiz"]
    (tmp_path / "clientes.csv").write_text(f"nome;cnpj\nA;{by_cnpj}\nB;{by_root}\n")
    filters = ["--perto-de", "vitoria/es", "--raio", "30", "--aberta-desde", "2024-01-01"]
    any_cli("export", *filters, "--exceto", tmp_path / "clientes.csv", "--out", tmp_path / "out.parquet")
    streets = {row["cnpj_completo"]: row["logradouro"] for row in read_parquet_rows(tmp_path / "out.parquet")}
    expected_rows = [row for row in leads if row["cnpj_completo"] != by_cnpj and row["cnpj_raiz"] != by_root]
    assert streets == {row["cnpj_completo"]: row["logradouro"] for row in expected_rows}
    assert len({row["sk_municipio"] for row in expected_rows}) > 2 and any(streets.values())


def test_too_many_rows_for_a_sheet_leave_the_old_file(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(xlsx, "MAX_ROW_COUNT", 10)
    (tmp_path / "out.xlsx").write_text("old")
    assert "use .csv or .parquet" in cli.get_error_message("export", "--out", tmp_path / "out.xlsx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--municipio fundam", "Did you mean Fundão/ES"),
        ("--municipio fundao --uf SP", "is not in SP. Did you mean Fundão/ES?"),
        ("--municipio fundao --bairro centor", "Did you mean CENTRO"),
        ("--uf ZZ", "not a state"),
        ("--porte grande", "MICRO, PEQUENA or DEMAIS"),
        ("--cnae coisas", "rfb cnae"),
        ("--cnae 0000", "No CNAE starts with 0000"),
        ("--secundarios", "requires cnae"),
        ("--aberta-desde 2021-01-01 --aberta-ate 2020-01-01", "later than"),
        ("--baixada-desde 2021-01-01 --baixada-ate 2020-01-01", "later than baixada_ate"),
        ("--nome=", "--nome: The value is blank"),
    ],
)
def test_an_invalid_filter_is_rejected(cli, tmp_path, arguments, message):
    assert message in cli.get_error_message("export", *arguments.split(), "--out", tmp_path / "out.csv")
    assert not list(tmp_path.iterdir())


def test_a_name_shared_by_municipalities_needs_a_state(released_sample, cli, tmp_path):
    cli.environment = released_sample
    assert "Bom Jesus/PB, Bom Jesus/PI" in cli.get_error_message(
        "export", "--municipio", "bom jesus", "--out", tmp_path / "a.csv"
    )
    assert "Wrote" in cli("export", "--municipio", "bom jesus/pi", "--out", tmp_path / "a.csv").stderr


def test_an_unwritable_output_is_rejected(cli, tmp_path):
    (tmp_path / "file").touch()
    assert ".csv, .xlsx, .parquet" in cli.get_error_message("export", "--out", tmp_path / "out.pdf")
    assert "Cannot write" in cli.get_error_message("export", "--out", tmp_path / "file" / "out.csv")
    assert "own tables" in cli.get_error_message("export", "--star", "--out", cli.environment.data_paths.gold)


def test_the_star_equals_gold_restricted_by_the_filters(any_cli, tmp_path):
    def count_rows(table):
        return Counter(tuple(row.items()) for row in table)

    (tmp_path / "painel.pbix").write_text("user file")
    any_cli("export", "--star", "--municipio", "são paulo", "--cnae", "4", "--out", tmp_path)

    def matches_filters(row):
        return row["sk_municipio"] == 3550308 and row["sk_cnae"] // 10**6 == 4

    facts = [row for row in any_cli.read_table("fct_estabelecimentos") if matches_filters(row)]
    cnpjs = {row["cnpj_completo"] for row in facts}
    bridge = "bridge_estabelecimento_cnae_secundario"
    expected = {
        "fct_estabelecimentos": facts,
        bridge: [row for row in any_cli.read_table(bridge) if row["cnpj_completo"] in cnpjs],
        "fct_resumo_mensal": list(filter(matches_filters, any_cli.read_table("fct_resumo_mensal"))),
        "dim_porte": any_cli.read_table("dim_porte"),
    }
    for table, expected_rows in expected.items():
        assert expected_rows and count_rows(read_parquet_rows(tmp_path / f"{table}.parquet")) == count_rows(
            expected_rows
        ), table
    assert (tmp_path / "painel.pbix").read_text() == "user file"


def test_a_star_omits_the_summary_if_it_cannot_evaluate_a_filter(cli, tmp_path):
    cli("export", "--star", "--municipio", FUNDAO, "--out", tmp_path)
    assert (tmp_path / "fct_resumo_mensal.parquet").exists()
    result = cli("export", "--star", "--bairro", "centro", "--out", tmp_path)
    assert not (tmp_path / "fct_resumo_mensal.parquet").exists()
    assert "fct_resumo_mensal is left out" in result.stderr
