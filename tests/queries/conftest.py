import csv
import io
import unicodedata
from dataclasses import dataclass
from functools import cache

import duckdb
import pytest
from typer.testing import CliRunner

import rfb_assets
from rfb_assets.cli.queries import app
from rfb_assets.errors import RfbError
from rfb_assets.registry import AnswerError
from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.documents import get_utc_now
from rfb_assets.storage.files import remove_path
from rfb_assets.storage.gold_mirror import refresh_mirror
from tests.support.pipeline import list_gold_tables

FUNDAO = 3202207
NUMERIC_CNPJ = "00000000000191"


@dataclass
class CommandRunner:
    """A runner of `rfb` commands against one data directory."""

    environment: object

    def __call__(self, *arguments, exit_code=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), env=self.environment.env, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    def get_error_message(self, *arguments):
        with pytest.raises(RfbError) as raised:
            self(*arguments)
        return str(raised.value)

    def read_table(self, name):
        """Return the rows of the gold table `name` as dicts, from which a test computes its expected result."""
        return _read_cached_rows(tuple(list_gold_tables(self.environment.data_paths)[name]))


@cache
def _read_cached_rows(files):
    return read_parquet_rows(*files)


def read_parquet_rows(*files):
    with duckdb.connect() as connection:
        table = connection.read_parquet(list(map(str, files)), hive_partitioning=False)
        return [dict(zip(table.columns, row, strict=True)) for row in table.fetchall()]


def parse_csv_rows(text):
    return list(csv.DictReader(io.StringIO(text, newline=""), delimiter=";"))


def normalize_text(text):
    return unicodedata.normalize("NFKD", text or "").encode("ascii", "ignore").decode().upper()


def capture_error(function, *arguments, **keywords):
    with pytest.raises(AnswerError) as raised:
        function(*arguments, **keywords)
    return raised.value


def build_replacements(cnpj, **values):
    """Return a `replace` list that sets the columns of the establishment `cnpj` to the SQL expressions `values`."""
    return ", ".join(f"if(cnpj_completo = '{cnpj}', {value}, {name}) as {name}" for name, value in values.items())


def strip_punctuation(code):
    return "".join(filter(str.isalnum, code))


def rewrite_registry(data_paths, release, replacements):
    """Apply `replacements` to the registry of `release`, in a copied data directory, and update its checksums."""
    with duckdb.connect() as connection:
        for path in release.get_registry_paths(data_paths):
            temporary_path = path.with_suffix(".new")
            connection.read_parquet(str(path)).project(f"* replace ({replacements})").write_parquet(str(temporary_path))
            temporary_path.replace(path)
    remove_path(release.get_derived_directory(data_paths))
    catalog = Catalog.read(data_paths)
    catalog_release = next(candidate for candidate in catalog.releases if candidate.id == release.id)
    catalog_release.checksums |= {
        f"estabelecimentos/{path.name}": data_paths.checksum_cache.require_checksum(path)
        for path in release.get_registry_paths(data_paths)
    }
    catalog_release.updated_at = get_utc_now()
    catalog.write(data_paths)


@pytest.fixture
def cli(released):
    return CommandRunner(released)


@pytest.fixture(params=["released", "released_sample"])
def any_cli(request):
    """Return a CommandRunner, parametrized over the synthetic data and the real sample."""
    return CommandRunner(request.getfixturevalue(request.param))


@pytest.fixture(scope="session")
def registry(released):
    return rfb_assets.open(released.data_paths.root)


@pytest.fixture(scope="session")
def sample_registry(released_sample):
    return rfb_assets.open(released_sample.data_paths.root)


@pytest.fixture
def cli_factory(released, tmp_path):
    """Return a function that creates a runner on a copy of `released` in which every name and bairro is `text`."""

    def create_runner_with_names(text):
        environment = released.copy(tmp_path / "copy")
        value = duckdb.ConstantExpression(text)
        columns = ", ".join(f"{value} as {name}" for name in ("razao_social", "nome_fantasia", "bairro"))
        rewrite_registry(environment.data_paths, Catalog.read(environment.data_paths).current, columns)
        refresh_mirror(environment.data_paths)
        return CommandRunner(environment)

    return create_runner_with_names
