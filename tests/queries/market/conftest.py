import csv
import io
import tarfile
from contextlib import contextmanager

import pytest

from rfb_assets.queries.definitions import QUERIES
from rfb_assets.queries.engine import QueryEngine
from rfb_assets.source_schemas import RFB_ENTITIES
from rfb_assets.synthetic import generate_demo
from tests.conftest import FIRST_MONTH, open_environment
from tests.queries.market.oracle import ReleaseOracle
from tests.support.pipeline import CHECKOUT, rewrite_zip, run_rfb

CLOTHING_CNAE, LOCKSMITH_CNAE = "4781400", "9529102"
VITORIA, ITARANA, ARACRUZ, LINHARES = "5705", "5657", "5611", "5663"
MARKUP_TEXT = "<script>alert(1)</script> | [a](b) *x* =1+1"


def inject_edge_cases(row):
    """Return `row` with its edge case, if it has one.

    Clothes shops in Vitória and locksmiths in Itarana are closed. Clothes shops in Aracruz get placeholder names and
    future start dates, and those in Linhares get markup in their text fields.
    """
    key = row["municipio"], row["cnae_principal"]
    if key in ((VITORIA, CLOTHING_CNAE), (ITARANA, LOCKSMITH_CNAE)) and row["situacao"] == "02":
        row |= {"situacao": "08", "mot_situacao": "01", "dat_situacao": "20260601"}
    if key == (ARACRUZ, CLOTHING_CNAE):
        row["nome_fantasia"] = "******" if row["cnpj_dv"] < "50" else "-"
        if row["situacao"] == "02" and row["cnpj_dv"] > "79":
            row |= {"dat_inicio_atividade": "20261101", "dat_situacao": "20261101"}
    if key == (LINHARES, CLOTHING_CNAE) and row["situacao"] == "02":
        row |= {"nome_fantasia": MARKUP_TEXT, "bairro": MARKUP_TEXT}
    return row


def inject_edge_cases_into_csv(data):
    columns, dialect = RFB_ENTITIES["estabelecimentos"].columns, {"delimiter": ";", "quoting": csv.QUOTE_ALL}
    rows = csv.DictReader(io.StringIO(data.decode("latin-1"), newline=""), columns, **dialect)
    csv.DictWriter(buffer := io.StringIO(), columns, lineterminator="\n", **dialect).writerows(
        map(inject_edge_cases, rows)
    )
    return buffer.getvalue().encode("latin-1")


@pytest.fixture(scope="session")
def demo_environment(build_once):
    """Return an environment with one released month of the demo data for Espírito Santo."""

    def build_environment(directory):
        generate_demo(directory / "fonte", first_month=FIRST_MONTH, establishments=25_000)
        environment = open_environment(directory, [])
        for shard in (environment.rfb / FIRST_MONTH).glob("Estabelecimentos*.zip"):
            rewrite_zip(shard, inject_edge_cases_into_csv)
        run_rfb(environment.env, "run", "--month", FIRST_MONTH)

    return open_environment(build_once("state", build_environment), [])


@pytest.fixture(scope="session")
def oracle(demo_environment):
    return ReleaseOracle(demo_environment.data_paths)


@contextmanager
def open_query_runner(environment):
    """Yield a function that executes a query by name. Its attribute `engine` is the QueryEngine."""

    def execute_query(name, **values):
        with engine.open_session() as session:
            return QUERIES[name].execute(session, QUERIES[name].request.parse(**values))

    engine = execute_query.engine = QueryEngine(environment.load_settings())
    yield execute_query
    engine.close()


@pytest.fixture(scope="session")
def query_runner(demo_environment):
    with open_query_runner(demo_environment) as execute_query:
        yield execute_query


@pytest.fixture(scope="session")
def sample_query_runner(released_sample):
    with open_query_runner(released_sample) as execute_query:
        yield execute_query


@pytest.fixture
def v1_environment(tmp_path):
    with tarfile.open(CHECKOUT / "tests" / "storage" / "format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return open_environment(tmp_path, [])
