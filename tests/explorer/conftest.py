import io
from collections import Counter
from contextlib import contextmanager

import duckdb
import openpyxl
import pytest
from bs4 import BeautifulSoup
from starlette.testclient import TestClient

from rfb_assets.explorer.app import create_explorer_app
from rfb_assets.queries.engine import QueryEngine
from tests.queries.market.conftest import CLOTHING_CNAE, demo_environment, oracle, v1_environment  # noqa: F401
from tests.support.pipeline import list_gold_tables

VITORIA, LINHARES, ITARANA = 3205309, 3203205, 3202900


class ExplorerClient(TestClient):
    def get_page(self, url, expected_status=200):
        response = self.get(url)
        assert response.status_code == expected_status, response.text
        return BeautifulSoup(response.text, "html.parser")


@contextmanager
def open_explorer_client(environment):
    """Yield a client of the explorer on `environment`, without the server's authentication and concurrency limits."""

    async def execute_query(function, *, quick=False):
        with engine.open_session() as session:
            return function(session)

    engine = QueryEngine(environment.load_settings())
    with ExplorerClient(create_explorer_app(execute_query, 10**6)) as client:
        yield client
    engine.close()


@pytest.fixture(scope="module")
def client(demo_environment):  # noqa: F811
    with open_explorer_client(demo_environment) as client:
        yield client


def read_gold_rows(environment, table, condition="true"):
    with duckdb.connect() as connection:
        relation = connection.read_parquet(list(map(str, list_gold_tables(environment.data_paths)[table]))).filter(
            condition
        )
        return [dict(zip(relation.columns, row, strict=True)) for row in relation.fetchall()]


@pytest.fixture(scope="session")
def clothing_stores(demo_environment):  # noqa: F811
    """Return the active clothing stores, read directly from the registry's Parquet files."""
    return read_gold_rows(
        demo_environment, "estabelecimentos", f"cnae_principal = '{CLOTHING_CNAE}' and sk_situacao_cadastral = 2"
    )


@pytest.fixture(scope="session")
def active_count_by_municipality(clothing_stores):
    return Counter(store["sk_municipio"] for store in clothing_stores)


def get_element_text(element):
    return " ".join(element.get_text().split())


def read_sheet_rows(content):
    header, *rows = openpyxl.load_workbook(io.BytesIO(content)).worksheets[0].values
    return [dict(zip(header, row, strict=True)) for row in rows]
