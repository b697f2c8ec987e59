import pytest

from tests.transform import small_month
from tests.transform.harness import build_and_release_month, create_environment, ingest_month, open_build, open_gold
from tests.transform.small_month import BD, COMPANIES, EXTRACT_DATE, LOOKUPS, MONTH, OVERRIDES, WITHOUT_A_KEY
from tests.transform.source_writer import write_month


@pytest.fixture(scope="session")
def small_environment(build_once):
    """Return the shared environment with the month of `small_month.py` released. Tests must modify only a copy."""

    def build_small_month(directory):
        environment = create_environment(directory)
        write_month(environment, EXTRACT_DATE, COMPANIES | WITHOUT_A_KEY, LOOKUPS, BD)
        ingest_month(environment, MONTH)
        build_and_release_month(open_build(environment, MONTH, OVERRIDES))

    return create_environment(build_once("small month", build_small_month))


@pytest.fixture(scope="session")
def gold(small_environment):
    with open_gold(small_environment.data_paths) as connection:
        yield connection


@pytest.fixture(scope="session")
def row_fetcher(gold):
    return lambda sql: gold.sql(sql).fetchall()


@pytest.fixture(scope="session")
def establishment_reader(row_fetcher):
    """Return a function that reads columns of an establishment, given its company's `label` and its `order` number."""

    def fetch_columns(columns, label, order=1, table="estabelecimentos"):
        (row,) = row_fetcher(
            f"select {columns} from {table} where cnpj_completo = '{small_month.get_cnpj(label, order)}'"
        )
        return row if len(row) > 1 else row[0]

    return fetch_columns
