"""Write one month's Parquet file of a history table."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import duckdb

from rfb_assets.storage.files import atomic_write

PARTITION_KEY = "mes_referencia"
ROW_GROUP_SIZE = 500_000


def write_history(
    connection: duckdb.DuckDBPyConnection, query: str, path: Path, row_group_size: int = ROW_GROUP_SIZE
) -> None:
    """Write the rows of `query` to `path`, with the month as a column as well as in the directory name.

    Some tools see only one of the two. pandas and pyarrow see both, and require the column to be dictionary-encoded.
    """
    import pyarrow as pa

    batches = connection.sql(query).to_arrow_reader(row_group_size)
    partition_key_type = pa.dictionary(pa.int32(), pa.string())
    schema = pa.schema(
        field.with_type(partition_key_type) if field.name == PARTITION_KEY else field for field in batches.schema
    )
    _write_batches((batch.cast(schema) for batch in batches), schema, path)


def rewrite_history(source: Path, target: Path) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetFile(source) as file:
        table = file.read()
    _write_batches(table.to_batches(ROW_GROUP_SIZE), table.schema, target)


def _write_batches(batches: Iterable[Any], schema: Any, path: Path) -> None:
    import pyarrow.parquet as pq

    # Power BI's gateway rejects version 2 data pages and their run-length encoded booleans.
    options = {"data_page_version": "1.0", "compression": "zstd", "store_decimal_as_integer": True}
    with atomic_write(path) as temporary_path, pq.ParquetWriter(temporary_path, schema, **options) as writer:
        for batch in batches:
            writer.write_batch(batch)
