"""Publish small files to a test WebDAV share, and download them with minimal retry backoff."""

import random
from dataclasses import replace
from pathlib import Path

from rfb_assets.month import Month
from rfb_assets.settings import Settings
from rfb_assets.sources import DownloadPolicy, open_rfb_source

REPOSITORY_ROOT = Path(__file__).parents[2]
MONTH = Month("2026-09")
KIB = 1024
LOOKUP_NAMES = ["Cnaes", "Motivos", "Municipios", "Naturezas", "Paises", "Qualificacoes"]
SHARD_NAMES = [f"{entity}{shard}" for entity in ("Empresas", "Estabelecimentos") for shard in range(10)]
ALL_ZIP_NAMES = [f"{name}.zip" for name in [*SHARD_NAMES, "Simples", *LOOKUP_NAMES]]
LARGE_ZIP = "Estabelecimentos0.zip"
SMALL_RANGE_POLICY = DownloadPolicy(
    initial_backoff_s=0.0005,
    max_backoff_s=0.002,
    range_bytes=64 * KIB,
    min_range_bytes=16 * KIB,
    checkpoint_bytes=32 * KIB,
)


def publish_files(share_directory, sizes, month=MONTH, seed=0):
    """Atomically write random files with the given `sizes` to `month`, and return their contents by name."""
    directory = share_directory / month
    directory.mkdir(parents=True, exist_ok=True)
    contents = {name: random.Random(f"{seed}{name}").randbytes(size) for name, size in sizes.items()}
    for name, content in contents.items():
        (share_directory / "upload").write_bytes(content)
        (share_directory / "upload").replace(directory / name)
    return contents


def open_source(origin, policy=None, **settings):
    settings = Settings(_env_file=None, rfb_origem=str(origin), **settings)
    return open_rfb_source(settings, replace(SMALL_RANGE_POLICY, **policy or {}))


def download_month(source, cache_directory, on_bytes=lambda count: None, files=None):
    files = files or source.list_files(MONTH).files
    return {file.name: path.read_bytes() for file, path in source.fetch_files(MONTH, files, cache_directory, on_bytes)}


def list_requested_ranges(fault_config):
    """Return the inclusive byte range of each download request that `fault_config` logged."""
    return [
        tuple(map(int, request.headers["range"].removeprefix("bytes=").split("-")))
        for request in fault_config.downloads
    ]
