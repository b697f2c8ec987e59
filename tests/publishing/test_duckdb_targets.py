import traceback

import duckdb
import pytest

from rfb_assets.errors import RfbError
from rfb_assets.publishing import duckdb_targets
from rfb_assets.publishing.publisher import publish_tables
from rfb_assets.settings import Settings
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.releases import roll_back_catalog
from tests.s3.machines import AUGUST, SEPTEMBER, TABLES, mark_releases_outdated, publish_month, write_table

TOKEN = "a-secret-token"


def build_settings(token=None, database=None):
    return Settings(_env_file=None, motherduck_token=token, motherduck_banco=database)


@pytest.fixture
def data_paths(tmp_path):
    publish_month(data_paths := DataPaths(tmp_path / "d'água"), AUGUST)
    return data_paths


@pytest.fixture
def database_path(tmp_path):
    return tmp_path / "nova pasta" / "cnpj.duckdb"


def publish_to_file(data_paths, database_path, *tables):
    return publish_tables(GoldSnapshot.read(data_paths), build_settings(), to=database_path, tables=tables)


def execute_sql(database_path, sql):
    with duckdb.connect(database_path) as connection:
        return connection.execute(sql).fetchall()


def test_unconfigured_publishes_nothing(data_paths):
    assert publish_tables(GoldSnapshot.read(data_paths), build_settings()) is None


def test_publish_replaces_every_table_and_records_release(data_paths, database_path):
    publish_to_file(data_paths, database_path)
    release_id = publish_month(data_paths, SEPTEMBER).id

    assert publish_to_file(data_paths, database_path) == {"dim_cnae": 1, "estabelecimentos": 1, "fct_resumo_mensal": 2}

    assert execute_sql(database_path, "from estabelecimentos") == [("2026-09 v1",)]
    assert execute_sql(database_path, "select tabela, linhas, id from _versao order by 1") == [
        ("dim_cnae", 1, release_id),
        ("estabelecimentos", 1, release_id),
        ("fct_resumo_mensal", 2, release_id),
    ]


def test_publishing_selected_tables_leaves_others_unchanged(data_paths, database_path):
    publish_to_file(data_paths, database_path)
    publish_month(data_paths, SEPTEMBER)

    assert publish_to_file(data_paths, database_path, "dim_cnae") == {"dim_cnae": 1}

    assert execute_sql(database_path, "from dim_cnae, estabelecimentos") == [("2026-09 v1", "2026-08 v1")]
    assert execute_sql(database_path, "select tabela from _versao where mes_referencia = '2026-09'") == [("dim_cnae",)]


def test_unknown_table_error_lists_available_tables(data_paths, database_path):
    with pytest.raises(RfbError, match=r"no table named socios\. It has dim_cnae, estabelecimentos, fct_resumo_mensal"):
        publish_to_file(data_paths, database_path, "dim_cnae", "socios")
    assert not database_path.exists()


def test_a_failure_on_a_later_table_changes_nothing(data_paths, database_path):
    publish_to_file(data_paths, database_path)
    publish_month(data_paths, SEPTEMBER)
    execute_sql(database_path, "drop table fct_resumo_mensal; create view fct_resumo_mensal as select 1")

    with pytest.raises(RfbError, match="2026-09 was not published"):
        publish_to_file(data_paths, database_path)

    assert execute_sql(database_path, "from dim_cnae, estabelecimentos") == [("2026-08 v1", "2026-08 v1")]
    assert execute_sql(database_path, "select distinct mes_referencia from _versao") == [("2026-08",)]


def test_corrupt_table_is_not_published(data_paths, database_path):
    write_table(publish_month(data_paths, SEPTEMBER).get_summary_path(data_paths), "overwritten")

    with pytest.raises(RfbError, match="changed after its release"):
        publish_to_file(data_paths, database_path)
    assert not database_path.exists()


def test_publish_after_rollback_drops_obsolete_table_and_keeps_user_table(data_paths, database_path):
    publish_month(data_paths, SEPTEMBER, tables=(*TABLES, "mart_novo.parquet"))
    publish_to_file(data_paths, database_path)
    execute_sql(database_path, "create table clientes as select 1")

    roll_back_catalog(data_paths)
    publish_to_file(data_paths, database_path)

    published_tables = [("dim_cnae",), ("estabelecimentos",), ("fct_resumo_mensal",)]
    assert execute_sql(database_path, "show tables") == [("_versao",), ("clientes",), *published_tables]
    assert execute_sql(database_path, "select tabela from _versao order by 1") == published_tables


def test_non_database_file_is_not_modified(data_paths, tmp_path):
    (text_path := tmp_path / "notas.db").write_text("user data")

    with pytest.raises(RfbError, match="was not published"):
        publish_to_file(data_paths, text_path)
    assert text_path.read_text() == "user data"


def test_warehouse_is_rejected_as_target(data_paths):
    with pytest.raises(RfbError, match="Publish to another file"):
        publish_to_file(data_paths, data_paths.warehouse)


def test_motherduck_requires_both_token_and_database(data_paths, monkeypatch):
    monkeypatch.setattr(duckdb_targets, "connect_duckdb", lambda *_, **__: pytest.fail("connect_duckdb was called."))

    assert publish_tables(GoldSnapshot.read(data_paths), build_settings(token=TOKEN)) is None
    with pytest.raises(RfbError, match="needs MOTHERDUCK_TOKEN"):
        Settings.load(motherduck_banco="cnpj")


def test_token_is_passed_in_config_and_redacted_from_errors(data_paths, monkeypatch):
    def raise_expired_token_error(database, motherduck_token, **_):
        assert database == "md:"
        raise duckdb.IOException(f"The token {motherduck_token} has expired")

    monkeypatch.setattr(duckdb_targets, "connect_duckdb", raise_expired_token_error)

    with pytest.raises(RfbError, match="has expired") as caught:
        publish_tables(GoldSnapshot.read(data_paths), build_settings(TOKEN, "cnpj"))

    assert TOKEN not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__suppress_context__ and "`motherduck` extra" in str(caught.value)


@pytest.mark.parametrize("to", ["x.sqlite", "mysql://ana:s3cret@localhost/x.db", "md:cnpj", "host=localhost", "a.csv"])
def test_unsupported_target_is_rejected_and_creates_no_file(data_paths, tmp_path, monkeypatch, to):
    (empty_directory := tmp_path / "empty").mkdir()
    monkeypatch.chdir(empty_directory)
    with pytest.raises(RfbError, match=r"DuckDB file.*PostgreSQL") as caught:
        publish_to_file(data_paths, to)
    assert not list(empty_directory.iterdir()) and "s3cret" not in str(caught.value)


def test_a_published_file_is_in_a_format_that_duckdb_1_4_reads(data_paths, database_path):
    publish_to_file(data_paths, database_path)
    # The file header stores the storage version, which is 67 for DuckDB 1.4.
    assert int.from_bytes(database_path.read_bytes()[12:20], "little") <= 67


def test_user_table_with_conflicting_name_is_not_modified(data_paths, tmp_path):
    execute_sql(database_path := tmp_path / "user.duckdb", "create table Estabelecimentos as select 'user data'")
    with pytest.raises(RfbError, match="already has estabelecimentos"):
        publish_to_file(data_paths, database_path)
    assert execute_sql(database_path, "from estabelecimentos") == [("user data",)]


def test_outdated_release_is_not_published(data_paths, database_path):
    mark_releases_outdated(data_paths)
    with pytest.raises(RfbError, match="personal data"):
        publish_to_file(data_paths, database_path)
    assert not database_path.exists()
