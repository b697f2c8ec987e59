"""Write raw rows and rejected records to Parquet."""

from collections import defaultdict
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rfb_assets.ingestion.buckets import compute_buckets
from rfb_assets.ingestion.csv_fields import FieldBuffer
from rfb_assets.ingestion.csv_records import RejectedRecord
from rfb_assets.month import Month
from rfb_assets.source_schemas import RfbEntity

# Maps each bucket to its rows. A lookup table is not bucketed, and has the single key None.
type BucketedRows = dict[int | None, pa.Table]
type Provenance = dict[str, pa.Scalar]

BUCKET_COLUMN = "_fatia"
EXTRACT_DATE_COLUMN = "_data_referencia"
DICTIONARY_STRING = pa.dictionary(pa.int32(), pa.string())
# DuckDB scans a row group on one thread, and evaluates expressions once per entry of a small dictionary.
MAX_ROW_GROUP_SIZE = 122_880
# These columns have too many distinct values for a dictionary. DELTA_LENGTH_BYTE_ARRAY is slower than PLAIN, so it is
# used only where it saves the most space.
ENCODINGS = {
    **dict.fromkeys(("cnpj_raiz", "razao_social", "cep", "tel1", "tel2", "fax"), "DELTA_LENGTH_BYTE_ARRAY"),
    **dict.fromkeys(("nome_socio", "documento_socio"), "DELTA_LENGTH_BYTE_ARRAY"),
    **dict.fromkeys(("nome_fantasia", "cnaes_secundarios", "email"), "PLAIN"),
    **dict.fromkeys(("logradouro", "compl_logradouro", "bairro"), "PLAIN"),
}


def build_provenance(file_name: str, month: Month, ingested_at: datetime) -> Provenance:
    return {
        "_arquivo_origem": pa.scalar(file_name, DICTIONARY_STRING),
        "_mes_referencia": pa.scalar(str(month), DICTIONARY_STRING),
        "_ingerido_em": pa.scalar(ingested_at, pa.timestamp("us")),
    }


def build_rfb_provenance(file_name: str, month: Month, ingested_at: datetime, extract_date: date | None) -> Provenance:
    return build_provenance(file_name, month, ingested_at) | {EXTRACT_DATE_COLUMN: pa.scalar(extract_date, pa.date32())}


def split_into_buckets(fields: FieldBuffer, entity: RfbEntity) -> BucketedRows:
    if not entity.is_large:
        return {None: pa.table(fields.to_columns(), entity.columns)}
    buckets = compute_buckets(fields)
    rows = pa.table(fields.to_columns(np.argsort(buckets, kind="stable")), entity.columns)
    row_counts = np.bincount(buckets)
    spans = zip((row_counts.cumsum() - row_counts).tolist(), row_counts.tolist(), strict=True)
    return {bucket: rows.slice(start, count) for bucket, (start, count) in enumerate(spans) if count}


def write_rows(blocks: list[BucketedRows], entity: RfbEntity, provenance: Provenance, path: Path) -> int:
    """Write `blocks` to `path`, with one bucket per row group, and return the row count in the file's footer."""
    tables_by_bucket = defaultdict(list)
    for block in blocks:
        for bucket, rows in block.items():
            tables_by_bucket[bucket].append(rows)
    rows_by_bucket = {bucket: pa.concat_tables(tables) for bucket, tables in tables_by_bucket.items()}
    schema = _build_schema(entity, provenance)
    max_row_count = max(map(len, rows_by_bucket.values()), default=0)
    provenance_columns = [pa.repeat(value, max_row_count) for value in provenance.values()]
    with pq.ParquetWriter(
        path,
        schema,
        compression="zstd",
        compression_level=1,
        use_dictionary=[field.name for field in schema if field.type == DICTIONARY_STRING]
        + [name for name in entity.columns if name not in ENCODINGS],
        column_encoding=ENCODINGS,
        write_statistics=[BUCKET_COLUMN, "_ingerido_em"],
        write_batch_size=MAX_ROW_GROUP_SIZE,
        max_rows_per_page=MAX_ROW_GROUP_SIZE,
        store_schema=False,
    ) as writer:
        for bucket, rows in sorted(rows_by_bucket.items()):
            bucket_column = [] if bucket is None else [np.full(len(rows), bucket, np.int8)]
            extra_columns = [*bucket_column, *(column[: len(rows)] for column in provenance_columns)]
            writer.write_table(pa.table([*rows.columns, *extra_columns], schema=schema), MAX_ROW_GROUP_SIZE)
    return int(pq.read_metadata(path).num_rows)


def _build_schema(entity: RfbEntity, provenance: Provenance) -> pa.Schema:
    """Return the schema of all of `entity`'s files. It must not depend on their values, or they cannot be concatenated.

    Required columns are faster to write, but any source field can be empty and a zip can lack its extract date.
    """
    return pa.schema(
        [
            *(pa.field(name, pa.string()) for name in entity.columns),
            *([pa.field(BUCKET_COLUMN, pa.int8(), nullable=False)] if entity.is_large else []),
            *(pa.field(name, value.type, nullable=name == EXTRACT_DATE_COLUMN) for name, value in provenance.items()),
        ]
    )


def describe_reject(reject: RejectedRecord, entity: RfbEntity) -> str:
    """Return the value of the stored `motivo` column for `reject`."""
    if reject.field_count is None:
        return "a stray or missing quote"
    return f"{reject.field_count} fields where {len(entity.columns)} are expected"


def write_rejects(rejects: list[RejectedRecord], entity: RfbEntity, provenance: Provenance, path: Path) -> None:
    rows = [
        {"posicao": reject.position, "texto": reject.text, "motivo": describe_reject(reject, entity)}
        for reject in rejects
    ]
    write_table(pa.Table.from_pylist(rows), provenance, path)


def write_table(rows: pa.Table, provenance: Provenance, path: Path) -> None:
    for name, value in provenance.items():
        rows = rows.append_column(name, pa.repeat(value, rows.num_rows))
    pq.write_table(rows, path, compression="zstd", store_schema=False)
