"""The `sancoes` table, which is stored beside the releases because CGU's lists change daily.

The state of each list is in the Parquet file's metadata, so that one atomic write replaces the rows and the state.
"""

from datetime import date, datetime, timedelta, timezone
from pathlib import Path

import duckdb
from pydantic import Field

from rfb_assets.errors import RfbError
from rfb_assets.storage.documents import StoredDocument, StoredModel
from rfb_assets.storage.duckdb_sql import build_parquet_scan
from rfb_assets.storage.paths import DataPaths

SANCTIONS = "sancoes"
SANCTION_LISTS = ("CEIS", "CNEP")
SANCTION_COLUMNS = {
    **dict.fromkeys(("cadastro", "codigo", "cnpj_raiz", "cnpj_completo", "tipo", "abrangencia"), "varchar"),
    **dict.fromkeys(("orgao", "uf_orgao", "esfera_orgao", "processo"), "varchar"),
    "valor_multa": "decimal(18, 2)",
    **dict.fromkeys(("dat_inicio", "dat_fim", "dat_lista"), "date"),
    "detectada_em": "timestamp",
}
MANIFEST_KEY = "listas"
MAX_LIST_AGE = timedelta(days=8)
BRASILIA_TIME = timezone(timedelta(hours=-3))


def get_brasilia_date() -> date:
    return datetime.now(BRASILIA_TIME).date()


def get_sanctions_path(data_paths: DataPaths) -> Path:
    return data_paths.history / f"{SANCTIONS}.parquet"


class SanctionListState(StoredModel):
    list_date: date | None = Field(default=None, alias="data")  # None if the list has never been loaded
    row_count: int = Field(default=0, alias="linhas")
    has_failed: bool = Field(default=False, alias="falhou")  # True if the last refresh kept the previous rows

    def is_stale(self, today: date) -> bool:
        return self.list_date is not None and today - self.list_date > MAX_LIST_AGE

    def get_unknown_reason(self, today: date) -> str | None:
        """Return why a company's absence from this list proves nothing on `today`, or None if the list is current."""
        if not self.list_date:
            return "has not been loaded"
        if self.has_failed:
            return f"could not be refreshed since {self.list_date}"
        return f"is stale, dated {self.list_date}" if self.is_stale(today) else None


class SanctionsManifest(StoredDocument):
    lists: dict[str, SanctionListState] = Field(
        default_factory=lambda: {name: SanctionListState() for name in SANCTION_LISTS}, alias="listas"
    )

    def describe_unknown_lists(self, today: date) -> str | None:
        """Return a sentence that names each list that is not current on `today`, or None if all are current."""
        reasons = [
            f"{name} {reason}" for name, state in self.lists.items() if (reason := state.get_unknown_reason(today))
        ]
        return f"Sanctions are unknown: {'; '.join(reasons)}." if reasons else None


def load_sanctions_table(connection: duckdb.DuckDBPyConnection, path: Path | None, table: str) -> SanctionsManifest:
    """Create `table` from the Parquet file `path`, and return its manifest. A missing or corrupt file has no lists."""
    connection.execute(f"create table {table} ({', '.join(map(' '.join, SANCTION_COLUMNS.items()))})")
    if not (path and path.exists()):
        return SanctionsManifest()
    try:
        # The manifest is read first, so that it is never newer than the rows if the file is replaced in between.
        query = "select value from parquet_kv_metadata(?) where decode(key) = ?"
        [(content,)] = connection.execute(query, [str(path), MANIFEST_KEY]).fetchall()
        manifest = SanctionsManifest.parse(content, path)
        connection.execute(f"insert into {table} by name from {build_parquet_scan(path)}")
    except duckdb.Error, RfbError, ValueError:
        return SanctionsManifest()
    return manifest
