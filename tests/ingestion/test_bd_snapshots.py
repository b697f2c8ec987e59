import csv
import gzip
import io

import pytest

from rfb_assets.errors import RfbError, TransientError
from rfb_assets.ingestion import bd_snapshots
from rfb_assets.sources.base_dos_dados import find_changed_bd_tables
from rfb_assets.storage.manifest import Manifest
from tests.conftest import FIRST_MONTH as MONTH
from tests.support.ingest import get_check_result, ingest_bd, read_rows
from tests.support.pipeline import REFERENCE
from tests.support.servers import run_bd_server


def edit_table(environment, table, change):
    path = environment.bd / f"{table}.csv.gz"
    path.write_bytes(gzip.compress(change(gzip.decompress(path.read_bytes()).decode()).encode()))


def build_gdp_edit(consistent_count, inconsistent_count):
    rows = [
        f"2021,{index + 1},1000000000,900000000,{100000000 + (200000 if index < inconsistent_count else 50000)}"
        for index in range(consistent_count + inconsistent_count)
    ]
    return lambda _: "\n".join(["ano,id_municipio,pib,va,impostos_liquidos", *rows])


def test_api_snapshot_is_reused_until_forced(environment):
    with run_bd_server(environment.bd) as url:
        settings = environment.load_settings(bd_origem=url)
        directory = ingest_bd(environment, MONTH, settings=settings)["municipio"].directory
        edit_table(environment, "municipio", lambda text: text.replace("Fundão", "Fundinho"))
        assert ingest_bd(environment, MONTH, settings=settings)["municipio"].is_reused
        assert ("Fundão",) in read_rows(directory, "nome")
        ingest_bd(environment, MONTH, settings=settings, force=True)
    assert ("Fundinho",) in read_rows(directory, "nome") and ("Fundão",) not in read_rows(directory, "nome")


def test_api_and_directory_produce_the_same_rows(environment):
    from_directory = ingest_bd(environment, MONTH)
    with run_bd_server(environment.bd) as url:
        from_api = ingest_bd(
            environment,
            MONTH.add_months(1),
            settings=environment.load_settings(bd_origem=url, ibge_origem=str(environment.bd)),
        )
    columns = "* exclude (_ingerido_em, _mes_referencia)"
    for name, result in from_api.items():
        assert get_check_result(result, "own_snapshot").status == "pass"
        assert read_rows(result.directory, columns) == read_rows(from_directory[name].directory, columns)


@pytest.mark.parametrize(
    ("table", "change", "expected_message"),
    [
        ("municipio", lambda text: text.replace("centroide", "centro"), "lacks the columns centroide"),
        ("municipio", lambda text: text + text.splitlines()[1] + "\n", "repeated id_municipio"),
        ("populacao", lambda text: text.splitlines()[0] + "\n", "has no rows"),
        ("populacao", lambda text: "\n".join(text.splitlines()[:5]), "has 4 rows"),
        ("cnae_2", lambda _: "<html>\n<p>a,b,c</p>", "lacks the columns subclasse"),
        ("pib", build_gdp_edit(consistent_count=980, inconsistent_count=20), "20 of 1,000 rows whose GDP"),
    ],
)
def test_invalid_table_falls_back_to_the_nearest_valid_snapshot(environment, table, change, expected_message):
    ingest_bd(environment, MONTH.add_months(-9), table)
    valid_result = ingest_bd(environment, MONTH, table)[table]
    edit_table(environment, table, change)
    fallback_result = ingest_bd(environment, MONTH.add_months(1), table)[table]
    check = get_check_result(fallback_result, "own_snapshot")
    assert check.status == "warn" and expected_message in check.message and MONTH in check.message
    assert fallback_result.passed and read_rows(fallback_result.directory) == read_rows(valid_result.directory)


def test_few_inconsistent_gdp_rows_only_warn(environment):
    edit_table(environment, "pib", build_gdp_edit(consistent_count=997, inconsistent_count=3))
    check = get_check_result(ingest_bd(environment, MONTH, "pib")["pib"], "gdp_adds_up")
    assert (check.status, check.failure_count, len(check.sample)) == ("warn", 3, 3)


def test_missing_table_without_a_fallback_is_reported_and_other_tables_are_stored(environment):
    (environment.bd / "pib.csv.gz").unlink()
    with pytest.raises(RfbError, match="pib") as exc_info:
        ingest_bd(environment, MONTH)
    assert not isinstance(exc_info.value, TransientError)
    assert len(Manifest.read(environment.data_paths, MONTH).bd) == 7


def test_multi_megabyte_polygon_is_parsed(environment):
    header = "nome_regiao_metropolitana,tipo,id_municipio,geometria\n"
    edit_table(environment, "regiao_metropolitana_2017", lambda _: f'{header}A,RM,1,"{"1 2," * 2_000_000}"\n')
    assert ingest_bd(environment, MONTH, "regiao_metropolitana_2017")["regiao_metropolitana_2017"].row_count == 1


def build_population_edit(*values):
    rows = [f"2024;{3200000 + index};{value}" for index, value in enumerate(values)]
    return lambda _: "\n".join(["ano;id_municipio;populacao", *rows])


def build_census_edit(area="287", literacy="0.93"):
    header = "id_municipio;domicilios;populacao;area;taxa_alfabetizacao;idade_mediana;razao_sexo;indice_envelhecimento"
    return lambda _: f"{header}\n3202207;6900;18014;{area};{literacy};36;99;60\n"


@pytest.mark.parametrize(
    ("table", "change", "expected_message"),
    [
        ("populacao", build_population_edit(520653, "18.898"), "'18.898' in populacao"),
        ("populacao", build_population_edit(520653, "18,000"), "'18.000' in populacao"),
        ("populacao", build_population_edit("1.234.567"), "'1.234.567' in populacao"),
        ("populacao", build_population_edit(520653, 19), "19 in populacao, expected 100 to 50,000,000"),
        ("populacao", build_population_edit("", ""), "no value in populacao"),
        ("censo_2022_municipio", build_census_edit(area="1.287"), "a thousands and a decimal separator"),
        ("censo_2022_municipio", build_census_edit(literacy="93"), "93 in taxa_alfabetizacao"),
        (
            "pib",
            lambda _: "ano,id_municipio,pib,va,impostos_liquidos\n" + "2021,1,9000,8000,1000\n" * 1000,
            "thousands",
        ),
    ],
)
def test_implausible_values_are_not_stored(environment, table, change, expected_message):
    edit_table(environment, table, change)
    with pytest.raises(RfbError, match=expected_message):
        ingest_bd(environment, MONTH, table)
    assert not environment.data_paths.get_bd_partition(table, MONTH).exists()


def test_implausible_snapshot_stored_by_an_earlier_version_is_rejected(environment, monkeypatch):
    edit_table(environment, "populacao", build_population_edit("18.898"))
    with monkeypatch.context() as patch:
        patch.setattr(bd_snapshots, "find_validation_error", lambda *_: None)
        ingest_bd(environment, MONTH, "populacao")
    with pytest.raises(RfbError, match=r"18\.898"):
        ingest_bd(environment, MONTH, "populacao")


def test_changed_file_is_reingested_and_an_invalid_file_is_read_only_once(environment):
    def ingest_changed_table():
        assert find_changed_bd_tables(environment.load_settings(), Manifest.read(environment.data_paths, MONTH)) == [
            "populacao"
        ]
        result = ingest_bd(environment, MONTH, "populacao")["populacao"]
        assert find_changed_bd_tables(environment.load_settings(), Manifest.read(environment.data_paths, MONTH)) == []
        return get_check_result(result, "own_snapshot").status, read_rows(result.directory, "populacao")

    edit_table(environment, "populacao", build_population_edit(18000))
    ingest_bd(environment, MONTH)
    edit_table(environment, "populacao", build_population_edit("18.898"))
    assert ingest_changed_table() == ("warn", [("18000",)])
    edit_table(environment, "populacao", build_population_edit(18898))
    assert ingest_changed_table() == ("pass", [("18898",)])


def format_csv(separator, rows):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


CSV_VARIANTS = {
    "semicolons and decimal commas": lambda rows: format_csv(
        ";", [[value.replace(".", ",") for value in row] for row in rows]
    ),
    "tabs": lambda rows: format_csv("\t", rows),
    "uppercase header": lambda rows: format_csv(",", [[f" {name.upper()}" for name in rows[0]], *rows[1:]]),
    "BOM and title": lambda rows: "\ufeffCenso, 2022\r\n\r\n" + format_csv(";", rows),
    "empty rows and columns": lambda rows: format_csv(",", [[*row, "", ""] for row in [*rows, [""] * len(rows[0])]]),
    "a line of spaces": lambda rows: format_csv(",", [*rows[:2], ["  "], *rows[2:]]),
    "codes as floats": lambda rows: format_csv(",", [rows[0], *([f"{row[0]}.0", *row[1:]] for row in rows[1:])]),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_spreadsheet_csv_variants_produce_the_same_rows(environment, variant):
    table, columns = "censo_2022_municipio", "* exclude (_ingerido_em, _mes_referencia)"
    expected_result = ingest_bd(environment, MONTH, table)[table]
    edit_table(environment, table, lambda text: CSV_VARIANTS[variant](list(csv.reader(io.StringIO(text)))))
    actual_result = ingest_bd(environment, MONTH.add_months(1), table)[table]
    assert get_check_result(actual_result, "own_snapshot").status == "pass"
    assert read_rows(actual_result.directory, columns) == read_rows(expected_result.directory, columns)


def test_non_utf8_table_error_names_the_file(environment):
    path = environment.bd / "municipio.csv.gz"
    path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes()).decode().encode("cp1252")))
    with pytest.raises(RfbError, match=r"municipio\.csv\.gz cannot be read as .* UTF-8"):
        ingest_bd(environment, MONTH, "municipio")


@pytest.mark.skipif(not REFERENCE.exists(), reason="the real tables are not available")
def test_real_tables_are_plausible(environment):
    results = ingest_bd(environment, MONTH, settings=environment.load_settings(bd_origem=str(REFERENCE / "bd")))
    assert (results["municipio"].row_count, results["populacao"].row_count, results["pib"].row_count) == (
        5571,
        191_099,
        111_400,
    )
