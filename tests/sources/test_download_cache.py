"""Test that a checkpoint never lists a byte that is not on disk."""

import errno
import os
import random
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from rfb_assets.errors import TransientError
from rfb_assets.sources import SourceFile
from rfb_assets.sources.download_cache import CachedZip

SIZE = 200
# The content has no zero byte, so a hole in a sparse file cannot match it.
CONTENT_BY_ETAG = {etag: bytes(random.Random(etag).choices(range(1, 256), k=SIZE)) for etag in ("old", "new")}


def resume_cached_zip(cache_directory, etag):
    cached_zip = CachedZip(SourceFile("Cnaes.zip", SIZE, etag, datetime.now(UTC)), cache_directory, checkpoint_bytes=40)
    cached_zip.load_checkpoint()
    return cached_zip


def write_missing_spans(cache_directory, etag):
    cached_zip = resume_cached_zip(cache_directory, etag)
    for start, end in cached_zip.find_missing_spans():
        cached_zip.write(start, CONTENT_BY_ETAG[etag][start:end])
    return cached_zip.finalize().read_bytes()


@pytest.mark.parametrize("seed", range(3))
def test_resume_after_a_crash_between_any_two_file_operations_yields_correct_content(
    tmp_path, cache_directory, monkeypatch, seed
):
    rng, snapshots = random.Random(seed), []

    def wrap_with_snapshot(operation):
        def call_after_snapshot(*args, **kwargs):
            snapshots.append(shutil.copytree(cache_directory, tmp_path / f"crash{len(snapshots)}"))
            return operation(*args, **kwargs)

        return call_after_snapshot

    with monkeypatch.context() as patch:
        for name in ("unlink", "replace", "touch", "write_text"):
            patch.setattr(Path, name, wrap_with_snapshot(getattr(Path, name)))
        for etag, content in CONTENT_BY_ETAG.items():
            cached_zip, new_byte_count = resume_cached_zip(cache_directory, etag), 0
            for start in rng.sample(range(0, SIZE, 25), SIZE // 25):
                new_byte_count += cached_zip.write(start, content[start : start + rng.randint(25, 40)])
            assert new_byte_count == SIZE
            cached_zip.finalize()
    assert len(snapshots) > 20
    for snapshot in snapshots:
        etag = rng.choice(list(CONTENT_BY_ETAG))
        assert write_missing_spans(snapshot, etag) == CONTENT_BY_ETAG[etag]


@pytest.mark.parametrize(
    ("name", "leftover"),
    [
        ("Cnaes.zip.part", None),
        ("Cnaes.zip.part", b"short"),
        ("Cnaes.zip.part", b"long" * SIZE),
        ("Cnaes.zip.progress", None),
        ("Cnaes.zip.progress", b""),
        ("Cnaes.zip.progress", b"[]"),
        ("Cnaes.zip", b"x" * SIZE),
    ],
    ids=lambda value: str(value)[:20],
)
def test_corrupt_cache_restarts_the_download(cache_directory, name, leftover):
    cached_zip = resume_cached_zip(cache_directory, "old")
    cached_zip.write(0, CONTENT_BY_ETAG["old"][:100])
    cached_zip.close()
    if leftover is None:
        (cache_directory / name).unlink()
    else:
        (cache_directory / name).write_bytes(leftover)
    assert resume_cached_zip(cache_directory, "old").find_missing_spans() == [(0, SIZE)]
    assert write_missing_spans(cache_directory, "old") == CONTENT_BY_ETAG["old"]


def test_bytes_are_not_checkpointed_after_fsync_fails(cache_directory, monkeypatch):
    def raise_disk_full_error(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    cached_zip = resume_cached_zip(cache_directory, "old")
    cached_zip.write(0, CONTENT_BY_ETAG["old"][:50])
    with monkeypatch.context() as patch, pytest.raises(TransientError, match="No space left"):
        patch.setattr(os, "fsync", raise_disk_full_error)
        cached_zip.write(50, CONTENT_BY_ETAG["old"][50:100])
    cached_zip.close()
    assert resume_cached_zip(cache_directory, "old").find_missing_spans() == [(50, SIZE)]
