"""Publish gold to PostgreSQL.

Each table is a partitioned table with one partition. A new partition is loaded and indexed while readers use the old
one, and the two are then swapped. The parent table is kept, and with it the users' views and grants.
"""

import io
import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import duckdb
import psycopg
import pyarrow.csv
import tenacity
from psycopg.conninfo import conninfo_to_dict

from rfb_assets.errors import RfbError
from rfb_assets.settings import Settings
from rfb_assets.storage.duckdb_sql import connect_duckdb, quote_identifier, quote_literal

log = logging.getLogger(__name__)

BATCH_ROW_COUNT = 100_000
# Types that are not listed here have the same name in DuckDB and PostgreSQL.
POSTGRES_TYPES = {
    "VARCHAR": "text",
    "DOUBLE": "double precision",
    "FLOAT": "real",
    "TINYINT": "smallint",
    "HUGEINT": "numeric",
}
# Each of these indexes is created on every table that has all of the index's columns.
INDEX_COLUMNS = (("cnpj_completo",), ("cnpj_raiz",), ("sk_municipio", "sk_cnae"), ("sk_cnae",))
# Blocking dbt tests enforce these primary keys. PostgreSQL requires a key to include the partition column, which is the
# first column.
PRIMARY_KEYS = {
    "bh_empresas": ("cnpj_completo", "cnpj_raiz"),
    "bridge_estabelecimento_cnae_secundario": ("cnpj_completo", "codigo_cnae_secundario"),
    "bridge_municipio_vizinho": ("sk_municipio", "sk_municipio_vizinho"),
    "codigos_rfb": ("lista", "codigo"),
    "dim_cnae": ("sk_cnae",),
    "dim_data": ("sk_data",),
    "dim_municipio": ("sk_municipio",),
    "dim_natureza_juridica": ("sk_natureza_juridica",),
    "dim_porte": ("sk_porte",),
    "dim_situacao_cadastral": ("sk_situacao_cadastral",),
    "estabelecimentos": ("cnpj_completo",),
    "fct_estabelecimentos": ("cnpj_completo",),
}
# The lock timeout is below PostgreSQL's deadlock_timeout of 1 s, so that the publisher backs off and no reader's query
# is cancelled.
LOCK_TIMEOUT = "500ms"
SWAP_TIMEOUT_S = 1800


@dataclass(frozen=True)
class StagedPartition:
    """A loaded partition that is not attached to its table yet."""

    name: str
    first_column: str
    primary_key: tuple[str, ...]  # empty if the table has no primary key
    indexes: list[str]
    row_count: int


@dataclass(frozen=True)
class PostgresTransaction:
    connection: psycopg.Connection
    reader: duckdb.DuckDBPyConnection

    def execute(self, sql: str) -> list[Any]:
        cursor = self.connection.execute(sql)
        return cursor.fetchall() if cursor.description else []

    def replace_tables(self, sources: dict[str, str], obsolete_tables: list[str]) -> dict[str, int]:
        partitions = {table: self._load_partition(table, source) for table, source in sources.items()}
        # The primary key is added only now, because adding it takes a lock that is held until the commit.
        version_table_has_key = self._has_primary_key("_versao")
        self._lock_tables([*obsolete_tables, *partitions, *([] if version_table_has_key else ["_versao"])])
        if not version_table_has_key:
            self._set_replica_identity("_versao", ("tabela",))
        for table in obsolete_tables:
            self.execute(f"drop table if exists {quote_identifier(table)}")
        for table, partition in partitions.items():
            self._swap_partition(quote_identifier(table), partition)
        return {table: partition.row_count for table, partition in partitions.items()}

    def _lock_tables(self, tables: list[str]) -> None:
        """Lock all of `tables` atomically. After a lock timeout, the next attempt locks the timed-out table first."""
        lock_order = [
            name
            for name in map(quote_identifier, tables)
            if self.execute(f"select to_regclass({quote_literal(name)})")[0][0]
        ]
        self.execute(f"set local lock_timeout = '{LOCK_TIMEOUT}'")
        for attempt in tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(psycopg.errors.LockNotAvailable),
            wait=tenacity.wait_random_exponential(0.2, 10),
            stop=tenacity.stop_after_delay(SWAP_TIMEOUT_S),
            before_sleep=lambda _: log.info("Waiting for other queries to release their table locks."),
            reraise=True,
        ):
            with attempt, self.connection.transaction():
                for table in list(lock_order):
                    try:
                        self.execute(f"lock table {table}")
                    except psycopg.errors.LockNotAvailable:
                        lock_order.insert(0, lock_order.pop(lock_order.index(table)))
                        raise

    def _load_partition(self, table: str, source: str) -> StagedPartition:
        name, relation = quote_identifier(f"_{table[:50]}_{uuid.uuid4().hex[:8]}"), self.reader.sql(f"from {source}")
        types = (POSTGRES_TYPES.get(str(duckdb_type), str(duckdb_type)) for duckdb_type in relation.types)
        columns = [quote_identifier(column) for column in relation.columns]
        self.execute(f"create table {name} ({', '.join(map(' '.join, zip(columns, types, strict=True)))})")
        cursor = self.connection.cursor()
        # Rows loaded by COPY FREEZE are visible to a reader whose snapshot predates the partition swap.
        with cursor.copy(f"copy {name} from stdin (format csv, freeze)") as copy:
            for batch in relation.to_arrow_reader(BATCH_ROW_COUNT):
                csv_buffer = io.BytesIO()
                pyarrow.csv.write_csv(batch, csv_buffer, pyarrow.csv.WriteOptions(include_header=False))
                copy.write(csv_buffer.getbuffer())
        primary_key = _get_primary_key(table, relation.columns)
        self._set_replica_identity(name, primary_key)
        indexes = [
            ", ".join(index_columns)
            for index_columns in INDEX_COLUMNS
            if set(index_columns) <= set(relation.columns) and index_columns != primary_key[: len(index_columns)]
        ]
        for index in indexes:
            self.execute(f"create index on {name} ({index})")
        self.execute(f"analyze {name}")
        log.info("Loaded %s, %s rows.", table, f"{cursor.rowcount:,}")
        return StagedPartition(name, columns[0], primary_key, indexes, cursor.rowcount)

    def _swap_partition(self, table: str, partition: StagedPartition) -> None:
        old_partitions = self.execute(
            f"select inhrelid::regclass from pg_inherits where inhparent = to_regclass({quote_literal(table)})"
        )
        if old_partitions and self._get_columns(table) == self._get_columns(partition.name):
            self.execute(f"drop table {', '.join(name for (name,) in old_partitions)}")
        else:
            self.execute(f"drop table if exists {table}")
            self.execute(f"create table {table} (like {partition.name}) partition by list ({partition.first_column})")
            for index in partition.indexes:
                self.execute(f"create index on {table} ({index})")
        if not self._has_primary_key(table):
            self._drop_redundant_index(table, partition.primary_key)
            self._set_replica_identity(table, partition.primary_key)
        self.execute(f"alter table {table} attach partition {partition.name} default")

    def _set_replica_identity(self, table: str, primary_key: tuple[str, ...]) -> None:
        """Add `primary_key` to `table`, or else REPLICA IDENTITY FULL. A publication requires either for DELETE."""
        action = f"add primary key ({', '.join(primary_key)})" if primary_key else "replica identity full"
        self.execute(f"alter table {table} {action}")

    def _has_primary_key(self, table: str) -> bool:
        return bool(
            self.execute(f"select 1 from pg_index where indrelid = {quote_literal(table)}::regclass and indisprimary")
        )

    def _drop_redundant_index(self, table: str, primary_key: tuple[str, ...]) -> None:
        """Drop `table`'s index on `primary_key[0]`, which ATTACH PARTITION would rebuild while blocking readers."""
        if not primary_key:
            return
        index_pattern = quote_literal(f"% USING btree ({primary_key[0]})")
        for (index,) in self.execute(
            f"select indexrelid::regclass from pg_index where indrelid = {quote_literal(table)}::regclass "
            f"and not indisunique and pg_get_indexdef(indexrelid) like {index_pattern}"
        ):
            self.execute(f"drop index {index}")

    def _get_columns(self, table: str) -> list[Any]:
        return self.execute(
            "select attname, atttypid, atttypmod from pg_attribute "
            f"where attrelid = {quote_literal(table)}::regclass and attnum > 0 and not attisdropped order by attnum"
        )


@dataclass(frozen=True, repr=False)
class PostgresTarget:
    url: str
    settings: Settings

    @property
    def name(self) -> str:
        try:
            parts = conninfo_to_dict(self.url)
        except psycopg.Error:
            # The original message may contain the password.
            raise RfbError("--to is not a valid PostgreSQL URL. Percent-encode punctuation in a password.") from None
        return f"PostgreSQL's {parts.get('dbname', 'default database')}"

    @contextmanager
    def open_transaction(self, error_prefix: str) -> Iterator[PostgresTransaction]:
        try:
            with (
                psycopg.connect(self.url, connect_timeout=20, client_encoding="utf8") as connection,
                connect_duckdb(memory_limit=f"{int(self.settings.duckdb_memory_limit)}B") as reader,
            ):
                # A role's statement_timeout is meant for queries, and one COPY of the registry takes minutes.
                connection.execute("set statement_timeout = 0")
                # Serialize concurrent publishers.
                connection.execute("select pg_advisory_xact_lock(hashtext('rfb publish'))")
                yield PostgresTransaction(connection, reader)
                connection.commit()
                _analyze_tables(connection)
        except (psycopg.Error, duckdb.Error, OSError) as error:
            raise RfbError(f"{error_prefix} {' '.join(str(error).split())}") from None


def _get_primary_key(table: str, columns: list[str]) -> tuple[str, ...]:
    """Return the primary key of `table`, or an empty tuple if it has no key or the key does not match `columns`."""
    key = PRIMARY_KEYS.get(table, ())
    return key if columns[0] in key and set(key) <= set(columns) else ()


def _analyze_tables(connection: psycopg.Connection) -> None:
    """Run ANALYZE on each parent table. Joins are planned from its statistics, which autovacuum never gathers."""
    try:
        for (table,) in connection.execute("select tabela from _versao where to_regclass(tabela) is not null"):
            connection.execute(f"analyze {quote_identifier(table)}")
    except psycopg.Error as error:
        log.warning("The tables are published, but joins may be slow until you run ANALYZE: %s", error)
