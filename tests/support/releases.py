"""Publish releases without dbt. Each release has a few one-row tables that contain the name of their build."""

import tempfile
import uuid
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from rfb_assets.dbt_runner.project import compute_configuration_hash
from rfb_assets.month import Month
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import (
    TRANSFORM_VERSION,
    Catalog,
    FeedPartition,
    Overrides,
    ReleaseMetadata,
    VersionFiles,
)
from rfb_assets.storage.documents import get_utc_now
from rfb_assets.storage.manifest import Manifest
from rfb_assets.storage.releases import add_feed_partition, publish_release

TABLES = ("bh_empresas", "dim_cnae", "estabelecimentos/fatia_00", "estabelecimentos/fatia_01", "fct_resumo_mensal")


def publish_test_release(
    data_paths, month, build="", *, is_complete=True, force=False, backfill=(), source_digest=None, extra_tables=()
):
    build_name, manifest = f"{month}{build}", Manifest.read(data_paths, Month(month))
    tables = [*TABLES, *extra_tables]
    data_paths.create()
    with tempfile.TemporaryDirectory(dir=data_paths.root.parent) as directory:
        files = {f"{table}.parquet": Path(directory) / f"{index}.parquet" for index, table in enumerate(tables)}
        for path in files.values():
            pq.write_table(pa.table({"build": [build_name]}), path)
        metadata = ReleaseMetadata(
            id=f"{month}.{uuid.uuid4().hex[:12]}",
            month=month,
            extract_date=date(2026, 1, 1),
            reference_date=date(2026, 1, 1),
            build_key=build_name,
            source_digest=source_digest or (manifest.rfb_digest if manifest.listing_fingerprint else build_name),
            configuration_hash=compute_configuration_hash(Settings.load()),
            is_complete=is_complete,
            overrides=Overrides(force=force),
            row_counts={"bh_empresas": 1},
            run_id=build_name,
            pipeline_version="0",
            released_at=get_utc_now(),
        )
        return publish_release(data_paths, metadata, files, manifest.listing_fingerprint or build_name, backfill)


def add_feeds(data_paths):
    """Add each missing change feed whose two registries exist locally."""
    catalog = Catalog.read(data_paths)
    for month, after in catalog.months.items():
        before = catalog.months.get(month.add_months(-1))
        if (
            before
            and not catalog.get_feed_partition(month)
            and all(
                path.exists() for path in before.get_registry_paths(data_paths) + after.get_registry_paths(data_paths)
            )
        ):
            versions = VersionFiles(
                revision=1, row_count=1, registry_version=TRANSFORM_VERSION, carried_before="", carried_after=""
            )
            feed = FeedPartition(
                before_release_id=before.id,
                after_release_id=after.id,
                row_count=1,
                transform_version=TRANSFORM_VERSION,
                versions=versions,
            )
            for path in feed.get_checksums_by_path(data_paths):
                path.parent.mkdir(exist_ok=True)
                pq.write_table(pa.table({"build": [after.build_key]}), path)
            checksum = data_paths.checksum_cache.require_checksum(path)
            versions = versions.model_copy(update={"checksum": checksum, "streets_checksum": checksum})
            add_feed_partition(data_paths, feed.model_copy(update={"versions": versions}))


def overwrite_in_place(path):
    """Flip one bit of `path` without changing its size, as a program that ignores the read-only mode could."""
    content = bytearray(path.read_bytes())
    content[len(content) // 4] ^= 1
    path.chmod(0o644)
    path.write_bytes(content)


def read_page_types(path):
    """Return the data page types of the Parquet file `path`, and the encodings of its boolean columns."""
    content, row_group = path.read_bytes(), pq.read_metadata(path).row_group(0)
    columns = [row_group.column(index) for index in range(row_group.num_columns)]
    # A page header starts with a Thrift field tag, then the zigzag-encoded page type.
    page_types = {{0: "DATA_PAGE", 6: "DATA_PAGE_V2"}[content[column.data_page_offset + 1]] for column in columns}
    # Every column lists RLE for its definition levels, so a boolean column's values are run-length encoded only if it
    # lists no other encoding.
    return page_types, {min(column.encodings) for column in columns if column.physical_type == "BOOLEAN"}


def read_build_names(directory, pattern):
    return {value for path in directory.glob(pattern) for value in pq.ParquetFile(path).read()["build"].to_pylist()}


def read_current_build_names(data_paths):
    return read_build_names(data_paths.gold, "[bd][hi]*.parquet") | read_build_names(
        data_paths.gold, "estabelecimentos/*.parquet"
    )


def read_history(data_paths, table="fct_resumo_mensal"):
    return sorted(read_build_names(data_paths.gold, f"{table}/*/*.parquet"))
