"""Simulate machines with small data directories. Each table has one row, labelled with its month and revision."""

import hashlib
import uuid

import pyarrow as pa
import pyarrow.parquet as pq

from rfb_assets.data_store import open_data_store
from rfb_assets.month import Month
from rfb_assets.s3.push import push_data_directory
from rfb_assets.settings import Settings
from rfb_assets.storage.attempts import RunAttempt
from rfb_assets.storage.audit_trail import AuditTrail, CheckResult
from rfb_assets.storage.catalog import Catalog, FeedPartition, Overrides, ReleaseMetadata
from rfb_assets.storage.documents import get_utc_now
from rfb_assets.storage.files import list_files, remove_path
from rfb_assets.storage.gold_mirror import refresh_mirror
from rfb_assets.storage.locks import lock_catalog
from rfb_assets.storage.manifest import BdSnapshot, ConvertedFile, EntityManifest, Manifest
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.releases import publish_release

MAY, JUNE, JULY, AUGUST, SEPTEMBER = Month("2026-05").list_months_through(Month("2026-09"))
TABLES = ("dim_cnae.parquet", "estabelecimentos/uf=ES/dados.parquet")


def write_table(path, label, row_count=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    pq.write_table(pa.table({"marca": [label] * row_count}), path)
    return path


def read_labels(directory):
    return [
        pq.ParquetFile(path).read()["marca"][0].as_py() for path in list_files(directory) if path.suffix == ".parquet"
    ]


def read_contents(directory):
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in list_files(directory)}


def write_raw(data_paths, month, revision=1, label=None):
    """Write one RFB entity with a rejected line, and one BD table. The same `revision` gives the same file names."""
    label = label or f"{month} v{revision}"
    sha256 = hashlib.sha256(f"{month} {revision}".encode()).hexdigest()
    part = f"Empresas0.{sha256[:12]}.parquet"
    for directory in (data_paths.get_rfb_partition("empresas", month), data_paths.get_bd_partition("pib", month)):
        remove_path(directory)
        write_table(directory / part, label)
    write_table(data_paths.get_rejects_directory("empresas", month) / part, label)
    file_fields = {"tamanho": 1, "sha256": sha256, "linhas": 1, "partes": [part], "ingerido_em": get_utc_now()}
    counts = {"lidas": 2, "rejeitadas": 1, "nuls_removidos": 0}
    converted = ConvertedFile(
        state="convertido", fingerprint=sha256, extract_date=month.first_day, **counts, **file_fields
    )
    manifest = Manifest.read(data_paths, month)
    manifest.entities["empresas"] = EntityManifest(
        listing_fingerprint=sha256, missing_zips=[], files={"Empresas0.zip": converted}
    )
    manifest.bd["pib"] = BdSnapshot(**file_fields)
    manifest.write(data_paths)
    return manifest


def publish_month(data_paths, month, revision=1, **options):
    return publish_labeled_release(
        data_paths, write_raw(data_paths, month, revision), f"{month} v{revision}", **options
    )


def publish_labeled_release(data_paths, manifest, label, *, tables=TABLES, is_complete=True, backfill=(), files=None):
    month = manifest.month
    built_files = {
        name: write_table(data_paths.get_build_directory(month) / name, label)
        for name in (*tables, "fct_resumo_mensal.parquet")
    }
    metadata = ReleaseMetadata(
        id=f"{month}.{uuid.uuid4().hex[:12]}",
        month=month,
        extract_date=month.first_day,
        reference_date=month.first_day,
        build_key=label,
        source_digest=manifest.rfb_digest,
        configuration_hash="configuration",
        is_complete=is_complete,
        overrides=Overrides(),
        row_counts={},
        run_id="run",
        pipeline_version="0",
        released_at=get_utc_now(),
    )
    return publish_release(data_paths, metadata, built_files | (files or {}), label, backfill)


def mark_releases_outdated(data_paths):
    catalog = Catalog.read(data_paths)
    catalog.releases[:] = [release.model_copy(update={"transform_version": 1}) for release in catalog.releases]
    catalog.write(data_paths)


def add_feed(data_paths, month):
    """Add a change feed for `month`. As in production, both months' registries must exist locally."""
    with lock_catalog(data_paths):
        catalog = Catalog.read(data_paths)
        before, after = catalog.months[month.add_months(-1)], catalog.months[month]
        assert all(
            path.exists() for path in (*before.get_registry_paths(data_paths), *after.get_registry_paths(data_paths))
        )
        catalog.feed_partitions.append(
            feed := FeedPartition(before_release_id=before.id, after_release_id=after.id, row_count=1)
        )
        write_table(feed.get_path(data_paths), f"{month} feed")
        catalog.write(data_paths)
        refresh_mirror(data_paths)


def write_audit_trail(data_paths, month, run_id, check_count=1):
    results = [CheckResult("raw/rfb/empresas", f"check {index}", "pass", True) for index in range(check_count)]
    AuditTrail(data_paths, month, run_id, check_results=results).save()
    refresh_mirror(data_paths)


def write_attempt(data_paths, month, state):
    RunAttempt(month=month, run_id="run", started_at=get_utc_now(), state=state).write(data_paths)


class SimulatedMachine:
    def __init__(self, directory, bucket_client, **settings):
        self.data_paths, self.url = DataPaths(directory), bucket_client.url
        self.settings = Settings(
            _env_file=None,
            raiz_dados=bucket_client.url,
            raiz_dados_local=directory,
            **bucket_client.credential_settings | settings,
        )

    def push(self):
        return push_data_directory(self.data_paths, self.settings, self.url)

    def publish_and_push_month(self, month, revision=1, **options):
        release = publish_month(self.data_paths, month, revision, **options)
        self.push()
        return release

    def pull_state(self):
        open_data_store(self.settings).pull_state()
        return self

    def pull_audit_trail(self):
        open_data_store(self.settings).pull_audit_trail()
        return self

    def pull_gold(self, **options):
        open_data_store(self.settings).pull_gold(**options)
        return self

    def pull_adjacent_months(self, month):
        open_data_store(self.settings).pull_adjacent_months(month)
        return self

    def pull_month(self, month):
        open_data_store(self.settings).pull_month(month)
        return self
