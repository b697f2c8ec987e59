"""Execute a user's SQL in a sandbox database that can read only gold's files."""

import re
from dataclasses import replace
from pathlib import Path

import duckdb

from rfb_assets.history.feed_reader import select_feed_rows
from rfb_assets.history.versions import Reconstruction
from rfb_assets.queries.engine import CODES_TABLE, ReleaseDatabase
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.requests import SqlRequest
from rfb_assets.queries.result import LazyTable, QueryResult
from rfb_assets.queries.session import QuerySession
from rfb_assets.storage.catalog import FEED, REGISTRY, SUMMARY
from rfb_assets.storage.duckdb_sql import quote_identifier, quote_literal
from rfb_assets.storage.migrations import find_outdated_feeds, migrate_table


class SandboxDatabase(ReleaseDatabase):
    def create_tables(self) -> None:
        """Create no tables: the required tables depend on the query, so `restrict_access` creates them."""

    def restrict_access(self, identifiers: set[str]) -> None:
        """Create the gold tables among `identifiers`, then disable access to other files and to the network."""
        gold, allowed_paths = self.gold, []
        is_introspective = bool(
            identifiers & {"show", "information_schema", "duckdb_columns", "duckdb_views", "duckdb_tables"}
        )
        for table in (table for table in self.table_names if table in identifiers or is_introspective):
            limit = "" if table in identifiers else "limit 0"
            if table == REGISTRY and self.reconstruction:
                allowed_paths += self._create_past_registry(self.reconstruction, limit)
            elif source := self._select_migrated_table(table):
                # These files contain data that the current privacy rules mask, so the query reads a migrated copy.
                self.connection.execute(f"create table {quote_identifier(table)} as from {source} {limit}")
            else:
                self.connection.execute(f"create view {quote_identifier(table)} as from {self.get_relation(table)}")
                allowed_paths += gold.get_table_paths(table)
        self.connection.execute(f"""
            set global allowed_paths = [{", ".join(map(quote_literal, allowed_paths))}]::varchar[];
            set global enable_external_access = false;
            set global autoload_known_extensions = false""")

    @property
    def table_names(self) -> list[str]:
        """The tables that a query may read. For a past month, those of the current month alone are excluded."""
        month_tables = set(self.release.row_counts) - {REGISTRY, SUMMARY, CODES_TABLE, "rotulos_mudancas"}
        return [
            table
            for table in self.gold.tables
            if not (self.reconstruction and table in month_tables and not table.startswith("dim_"))
        ]

    def _create_past_registry(self, reconstruction: Reconstruction, limit: str) -> list[Path]:
        """Create the registry of `reconstruction`, and return the files that it reads. `limit` restricts any copy."""
        # The streets are copied, because their files include those that are hidden now.
        chain = replace(reconstruction.chain, hides_streets=False, street_table="visible_streets")
        registry = replace(reconstruction, chain=chain).select_registry(self.get_relation(REGISTRY))
        self.connection.execute(
            f"create table visible_streets as from {reconstruction.chain.select_visible_streets()} {limit}"
        )
        if self.release.is_outdated or any(step.feed.is_outdated for step in chain.steps):
            self.connection.execute(f"create table {REGISTRY} as from {registry} {limit}")
            return []
        self.connection.execute(f"create view {REGISTRY} as from {registry}")
        version_paths = (step.feed.get_versions_path(self.gold.data_paths) for step in chain.steps)
        return [*self.gold.get_table_paths(REGISTRY), *version_paths]

    def _select_migrated_table(self, table: str) -> str | None:
        """Return the migrated relation of `table`, or None if its files need no migration."""
        catalog = self.gold.catalog
        if table == FEED and find_outdated_feeds(catalog):
            return select_feed_rows(self.gold, catalog.months, self.get_relation(REGISTRY))
        return (
            self.get_relation(table)
            if migrate_table(self.gold.data_paths, self.release, table, table) != table
            else None
        )


def execute_user_sql(session: QuerySession, request: SqlRequest) -> QueryResult:
    database = session.database
    sandbox = SandboxDatabase(database.gold, database.settings, database.memory_limit, database.threads)
    sandbox.reconstruction = database.reconstruction
    try:
        statement = _extract_select_statement(sandbox.connection, request.query)
        sandbox_session = session.open_sibling(sandbox)
        session.deadline.connections.append(sandbox.connection)
        sandbox.restrict_access(identifiers := set(re.findall(r"\w+", statement.lower())))
        sandbox_session.execute("set lock_configuration = true")
        # The result is materialized, so that SQL errors are raised here and the user's SQL is never spliced.
        rows = sandbox_session.connection.sql(statement).__arrow_c_stream__()
        session.connection.register("streamed", session.connection.from_arrow(rows))
        table = session.create_table("result", "from streamed")
    except duckdb.InterruptException, duckdb.OutOfMemoryException:
        raise
    except duckdb.PermissionException as error:
        raise AnswerError(Code.INVALID, "Invalid query: file and URL access is disabled.", "query") from error
    except duckdb.Error as error:
        if missing_table := re.search(r"Table with name (\S+) does not exist", str(error)):
            owner = f"The past month {session.release.month}" if sandbox.reconstruction else "Gold"
            message = f"There is no table {missing_table[1]}. {owner} has {', '.join(sorted(sandbox.table_names))}."
            raise AnswerError(Code.UNKNOWN, message, "query") from error
        raise AnswerError(Code.INVALID, " ".join(str(error).partition("\nLINE ")[0].split()), "query") from error
    notes = []
    if {SUMMARY, "sum"} <= identifiers:
        from rfb_assets.queries.stock_sums import get_stock_notes  # sqlglot is slow to import.

        notes = get_stock_notes(statement)
    return QueryResult(LazyTable(session, f"from {table}"), notes)


def _extract_select_statement(connection: duckdb.DuckDBPyConnection, text: str) -> str:
    statements = connection.extract_statements(text)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        actual_types = ", ".join(statement.type.name for statement in statements) or "none"
        message = f"query must be one read-only statement (SELECT, FROM, DESCRIBE or SHOW), got {actual_types}."
        raise AnswerError(Code.INVALID, message, "query")
    return statements[0].query
