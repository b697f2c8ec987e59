import math
import threading
from collections import Counter

import duckdb
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rfb_assets.errors import RfbError
from rfb_assets.publishing import postgres
from rfb_assets.publishing.publisher import publish_tables
from rfb_assets.settings import Settings
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.releases import roll_back_catalog
from tests.s3.machines import AUGUST, SEPTEMBER, TABLES, publish_month
from tests.support.pipeline import list_gold_tables, query_gold, run_rfb
from tests.support.postgres import find_free_port, run_postgres_server

SELECT_LABELS_SQL = "select a.marca, b.marca from estabelecimentos a, dim_cnae b"


@pytest.fixture(scope="module")
def server_url():
    with run_postgres_server(find_free_port(), "cnpj", "s3cret") as url:
        yield url


@pytest.fixture
def url(server_url):
    execute_sql(server_url, "drop publication if exists p; drop schema public cascade; create schema public")
    return server_url


@pytest.fixture
def data_paths(tmp_path, url):
    publish_month(data_paths := DataPaths(tmp_path / "d'água"), AUGUST)
    publish_to_postgres(data_paths, url)
    return data_paths


def publish_to_postgres(data_paths, url):
    return publish_tables(GoldSnapshot.read(data_paths), Settings(), to=url)


def execute_sql(url, sql):
    with psycopg.connect(url) as connection:
        cursor = connection.execute(sql)
        return cursor.description and cursor.fetchall()


def test_every_gold_row_is_published_and_lookups_use_index(released, url):
    assert "s3cret" not in run_rfb(released.env, "publish", "--to", url).output
    for table in list_gold_tables(released.data_paths):
        assert Counter(execute_sql(url, f"select * from {table}")) == Counter(
            query_gold(released.data_paths, f"from {table}")
        ), table
    for condition in ("cnpj_completo = '1'", "cnpj_raiz = '1'", "sk_municipio = 1 and sk_cnae = 1"):
        assert "Index" in str(execute_sql(url, f"explain select * from estabelecimentos where {condition}"))


def test_special_values_round_trip(data_paths, url, tmp_path):
    rows = [("", math.inf), (None, None), ('\\.\n"a";b,\\', 0.1), ("\\.", 1e-300)]
    with duckdb.connect() as connection:
        connection.execute("create table t (texto text, numero double)").executemany(
            "insert into t values (?, ?)", rows
        )
        connection.table("t").write_parquet(str(path := tmp_path / "t.parquet"))
    publish_month(data_paths, SEPTEMBER, files={"dim_cnae.parquet": path})
    publish_to_postgres(data_paths, url)
    assert execute_sql(url, "select * from dim_cnae") == rows


def test_user_views_and_grants_persist_across_publish_and_rollback(data_paths, url):
    execute_sql(url, f"create view user_view (a, b) as {SELECT_LABELS_SQL}; grant select on dim_cnae to pg_monitor")
    publish_month(data_paths, SEPTEMBER, tables=(*TABLES, "mart_novo.parquet"))
    publish_to_postgres(data_paths, url)
    assert execute_sql(url, "select * from user_view") == [("2026-09 v1", "2026-09 v1")]

    roll_back_catalog(data_paths)
    publish_to_postgres(data_paths, url)
    assert execute_sql(url, "select * from user_view") == [("2026-08 v1", "2026-08 v1")]
    assert execute_sql(url, "select has_table_privilege('pg_monitor', 'dim_cnae', 'select')") == [(True,)]
    assert execute_sql(url, "select count(*) from pg_tables where schemaname = 'public'") == [(1 + 2 * 3,)]


def test_readers_never_fail_and_never_see_two_months(data_paths, url):
    results, stop_event = [], threading.Event()

    def read_until_stopped():
        with psycopg.connect(url, autocommit=True) as connection:
            while not stop_event.is_set():
                results.append(tuple(connection.execute(SELECT_LABELS_SQL).fetchall()))
        results.append("finished")

    (reader := threading.Thread(target=read_until_stopped)).start()
    try:
        for revision in (1, 2, 3):
            publish_month(data_paths, SEPTEMBER, revision)
            publish_to_postgres(data_paths, url)
    finally:
        stop_event.set()
        reader.join()
    assert results.pop() == "finished" and len(set(results)) > 1
    assert all(len(rows) == 1 and rows[0][0] == rows[0][1] for rows in results)


def test_lock_timeout_changes_nothing(data_paths, url, monkeypatch):
    monkeypatch.setattr(postgres, "SWAP_TIMEOUT_S", 0)
    publish_month(data_paths, SEPTEMBER)
    with psycopg.connect(url) as blocking_reader, pytest.raises(RfbError, match=r"2026-09 was not published.*lock"):
        blocking_reader.execute("select * from estabelecimentos")
        publish_to_postgres(data_paths, url)
    assert execute_sql(url, SELECT_LABELS_SQL) == [("2026-08 v1", "2026-08 v1")]
    assert execute_sql(url, "select distinct mes_referencia from _versao") == [("2026-08",)]


@pytest.mark.parametrize("password", ["wr0ng", "wr0ng%zz"])
def test_error_omits_wrong_password(data_paths, url, password):
    with pytest.raises(RfbError, match="password") as caught:
        publish_to_postgres(data_paths, url.replace("s3cret", password))
    assert "wr0ng" not in str(caught.value)


def test_parent_tables_have_statistics(data_paths, url):
    assert execute_sql(url, "select attname from pg_stats where tablename = 'dim_cnae' and inherited") == [("marca",)]


def test_user_table_with_conflicting_name_is_not_modified(data_paths, url):
    execute_sql(
        url, "drop table if exists dim_cnae; drop table if exists _versao; create table dim_cnae as select 'user data'"
    )
    with pytest.raises(RfbError, match="already has dim_cnae"):
        publish_to_postgres(data_paths, url)
    assert execute_sql(url, "select * from dim_cnae") == [("user data",)]


def get_primary_key(url, table):
    rows = execute_sql(url, f"select pg_get_constraintdef(oid) from pg_constraint where conrelid = '{table}'::regclass")
    return [definition for (definition,) in rows if definition.startswith("PRIMARY KEY")]


def test_a_database_with_a_publication_accepts_publishes_and_deletes(released, url):
    execute_sql(url, "create publication p for all tables")
    for _ in range(2):
        row_counts = publish_to_postgres(released.data_paths, url)

    assert get_primary_key(url, "_versao") == ["PRIMARY KEY (tabela)"]
    assert get_primary_key(url, "estabelecimentos") == ["PRIMARY KEY (cnpj_completo)"]
    assert all(get_primary_key(url, table) for table in postgres.PRIMARY_KEYS)
    for table, row_count in row_counts.items():
        deleted = execute_sql(url, f"with deleted as (delete from {table} returning 1) select count(*) from deleted")
        assert deleted == [(row_count,)]


def test_tables_published_without_keys_get_them_and_keep_their_views_and_custom_indexes(url, tmp_path):
    execute_sql(
        url,
        """
        create table _versao (
            tabela text, linhas bigint, id text, mes_referencia text, data_referencia date, publicado_em timestamp
        );
        insert into _versao (tabela, mes_referencia) values ('estabelecimentos', '2026-07');
        create table estabelecimentos (cnpj_completo text, nome text) partition by list (cnpj_completo);
        create index on estabelecimentos (cnpj_completo);
        create table _estabelecimentos_0123abcd partition of estabelecimentos default;
        insert into estabelecimentos values ('1', 'old');

        create index custom_index on estabelecimentos (nome, cnpj_completo);
        create view custom_view as select nome from estabelecimentos;
        create publication p for all tables""",
    )
    pq.write_table(pa.table({"cnpj_completo": ["1"], "nome": ["new"]}), path := tmp_path / "registry.parquet")
    publish_month(data_paths := DataPaths(tmp_path / "dados"), AUGUST, files={TABLES[1]: path})

    publish_to_postgres(data_paths, url)

    assert execute_sql(url, "select * from custom_view") == [("new",)]
    assert execute_sql(url, "select distinct mes_referencia from _versao") == [("2026-08",)]
    assert get_primary_key(url, "_versao") == ["PRIMARY KEY (tabela)"]
    indexes = execute_sql(url, "select indexname from pg_indexes where tablename = 'estabelecimentos' order by 1")
    assert indexes == [("custom_index",), ("estabelecimentos_pkey",)]
    assert execute_sql(url, r"select count(*) from pg_indexes where tablename like '\_estabelecimentos%'") == [(2,)]
