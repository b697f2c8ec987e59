"""Gold equals the output of the reference implementation, a DuckDB script that shares no code with the project."""

import subprocess
import sys

import pytest

from rfb_assets.month import Month
from rfb_assets.storage.macros import read_shared_macros
from rfb_assets.synthetic import generate_months
from tests.support.pipeline import REFERENCE, query_gold
from tests.transform.harness import (
    BucketedMonthBuild,
    build_and_release_month,
    create_environment,
    ingest_month,
    open_build,
    open_gold,
)

REFERENCE_SCRIPT = REFERENCE.parent / "yardstick" / "yardstick.py"
TABLES = [
    *("agg_empresas", "bh_empresas", "bridge_estabelecimento_cnae_secundario", "fct_estabelecimentos"),
    *("fct_resumo_mensal", "mart_concorrencia_area_mercado", "mart_concorrencia_municipio"),
    *("mart_dinamica_mercado", "mart_fornecedores_proximos", "mart_sobrevivencia_coorte"),
]
SUPPLIERS = "mart_fornecedores_proximos"
MONTH = Month("2026-05")
# The reference implementation leaves the labels of key -1 NULL.
UNKNOWN_LABELS = {
    "desc_cnae_principal": ("sk_cnae", "NÃO INFORMADO"),
    "municipio": ("sk_municipio", "NÃO INFORMADO"),
    "uf": ("sk_municipio", "NI"),
}

pytestmark = pytest.mark.skipif(not REFERENCE_SCRIPT.exists(), reason="the reference implementation is not available")


@pytest.fixture(scope="module")
def generated_environment(build_once):
    """Return a month with no invalid rows and the real lookup tables, built one bucket at a time."""

    def build_generated_month(directory):
        environment = create_environment(directory)
        generate_months(
            environment.source, first_month=MONTH, establishments=20_000, seed=3, dirt=False, lookups=REFERENCE
        )
        ingest_month(environment, MONTH)
        build_and_release_month(open_build(environment, MONTH, build_class=BucketedMonthBuild))

    return create_environment(build_once("real lookups", build_generated_month))


@pytest.fixture(scope="module", params=["released_sample", "generated_environment"])
def reference_comparison(request, build_once):
    """Return a connection to gold, the reference implementation's output directory, and the fixture name."""
    environment = request.getfixturevalue(request.param)

    def run_reference_script(directory):
        subprocess.run(
            [sys.executable, REFERENCE_SCRIPT, environment.rfb, environment.bd, MONTH, directory, "convert", "models"],
            check=True,
        )

    with open_gold(environment.data_paths) as connection:
        yield connection, build_once(f"yardstick of {request.param}", run_reference_script) / "gold", request.param


def test_every_reference_table_is_compared(reference_comparison):
    assert sorted(file.stem for file in reference_comparison[1].iterdir()) == TABLES


@pytest.mark.parametrize("table", TABLES)
def test_gold_equals_the_reference_on_all_its_columns(reference_comparison, table):
    connection, directory, month = reference_comparison
    expected = connection.read_parquet(str(directory / f"{table}.parquet"))
    actual = connection.table(table)
    # The reference implementation uses centroids, so compare only the municipalities in both results.
    if table == SUPPLIERS:
        actual, expected = (
            actual.join(expected, "sk_municipio", "semi"),
            expected.join(actual, "sk_municipio", "semi").select("* exclude (distancia_km)"),
        )
    # The low-order bits of a floating-point sum depend on the order of summation.
    values = {
        name: f"round({name}, 8)" if data_type == "DOUBLE" else name
        for name, data_type in zip(expected.columns, map(str, expected.types), strict=True)
    }
    expected_values = values | {
        # One BD description has a no-break space, which ingestion converts to an ASCII space.
        name: f"replace({name}, chr(160), ' ')"
        for name in values.keys() & {"desc_cnae_principal"}
    }
    expected_values |= {
        name: f"if({key} = -1, '{label}', {expected_values[name]})"
        for name, (key, label) in UNKNOWN_LABELS.items()
        if {name, key} <= values.keys()
    }
    actual, expected = (
        actual.select(", ".join(values.values())),
        expected.select(", ".join(expected_values.values())),
    )

    assert len(actual) == len(expected)
    assert len(actual) > 0 or (table, month) == (SUPPLIERS, "released_sample")
    assert connection.sql("from actual except all from expected limit 5").fetchall() == []


@pytest.mark.parametrize(
    ("relation", "row_count"),
    [
        ("fct_estabelecimentos", 12_000),
        ("fct_estabelecimentos where eh_ativa", 8632),
        ("fct_estabelecimentos where sk_cnae = -1", 126),
        ("fct_estabelecimentos where sk_municipio = -1", 17),
        ("bh_empresas", 11_857),
        ("bh_empresas where situacao = 'ATIVA'", 8620),
        ("bh_empresas where contains(nome, '***')", 4120),
        # The 4,120 rows above include one name that consists of asterisks in the source data.
        ("bh_empresas where contains(nome, '***.***.***-**')", 4119),
        ("bridge_estabelecimento_cnae_secundario", 20_870),
        ("mart_fornecedores_proximos", 0),
    ],
)
def test_real_sample_has_the_known_row_counts(released_sample, relation, row_count):
    assert query_gold(released_sample.data_paths, f"select count(*) from {relation}") == [(row_count,)]


@pytest.mark.parametrize(
    ("origin", "destination", "expected_km"),
    [("Vitória", "Vila Velha", 4), ("Vitória", "Fundão", 44), ("Manaus", "Iranduba", 25)],
)
def test_distances_are_measured_between_real_seats(released_sample, origin, destination, expected_km):
    """`expected_km` is the distance between IBGE's seats, which are 1 to 2 km from the GeoNames seats."""
    with open_gold(released_sample.data_paths) as connection:
        connection.execute(read_shared_macros())
        result = connection.execute(
            """select distance_km(a.latitude_sede, a.longitude_sede, b.latitude_sede, b.longitude_sede)
            from dim_municipio as a join dim_municipio as b using (sigla_uf)
            where a.nome_municipio = ? and b.nome_municipio = ?""",
            [origin, destination],
        )
        assert result.fetchall() == [(pytest.approx(expected_km, abs=3),)]


def test_real_sample_without_an_income_file_has_null_incomes_and_a_seat_for_every_municipality(released_sample):
    counts = "count(*), count(renda_media_responsavel_2022), count(latitude_sede + longitude_sede)"
    assert query_gold(released_sample.data_paths, f"select {counts} from dim_municipio where sk_municipio > 0") == [
        (5571, 0, 5571)
    ]


def test_real_municipality_that_geonames_lacks_uses_its_centroid(released_sample):
    uses_centroid = "latitude_sede = latitude and longitude_sede = longitude"
    rows = query_gold(
        released_sample.data_paths, f"select nome_municipio, sigla_uf from dim_municipio where {uses_centroid}"
    )
    assert ("Mesquita", "RJ") in rows and len(rows) <= 20
