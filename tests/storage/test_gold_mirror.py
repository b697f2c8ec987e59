"""Test gold/ as a symlink, a mount point, or a directory that another program has open."""

import errno
import os
from pathlib import Path

import pytest

from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.gold_mirror import is_mirror_current, refresh_mirror
from rfb_assets.storage.releases import roll_back_catalog
from tests.support.pipeline import read_gold_version
from tests.support.releases import publish_test_release, read_build_names, read_current_build_names, read_history


def inject_os_error(monkeypatch, method, error_number, should_fail):
    """Make `Path.<method>` raise `error_number` if `should_fail(path, target)`, to simulate mounts or Windows."""
    original_method = getattr(Path, method)

    def call_tool_or_fail(path, target):
        if should_fail(path, Path(target)):
            raise OSError(error_number, os.strerror(error_number), str(path))
        return original_method(path, target)

    monkeypatch.setattr(Path, method, call_tool_or_fail)


def test_symlinked_gold_is_kept_and_its_target_is_updated(data_paths, tmp_path):
    data_paths.create()
    (tmp_path / "bi").mkdir()
    data_paths.gold.symlink_to(tmp_path / "bi", target_is_directory=True)
    for month in ("2026-05", "2026-06"):
        publish_test_release(data_paths, month)
        assert data_paths.gold.is_symlink() and read_build_names(tmp_path / "bi", "bh_empresas.parquet") == {month}
    roll_back_catalog(data_paths)
    assert data_paths.gold.is_symlink() and read_build_names(tmp_path / "bi", "**/*.parquet") == {"2026-05"}


def test_mounted_gold_with_rounded_mtimes_is_copied_once(data_paths, monkeypatch):
    def crosses_mount_point(source, target):
        return data_paths.gold in (source, target) or source.is_relative_to(data_paths.gold) != target.is_relative_to(
            data_paths.gold
        )

    for method in ("rename", "replace", "hardlink_to"):
        inject_os_error(monkeypatch, method, errno.EXDEV, crosses_mount_point)
    for month, build in (("2026-05", ""), ("2026-06", "b")):
        publish_test_release(data_paths, month, build)
        for path in data_paths.gold.rglob("*.*"):
            os.utime(path, (0, path.stat().st_mtime // 2 * 2))
        assert read_current_build_names(data_paths) == {month + build}
        assert is_mirror_current(GoldSnapshot.read(data_paths))
    assert read_history(data_paths) == ["2026-05", "2026-06b"]


def test_open_table_leaves_previous_mirror_complete_and_queries_work(data_paths, caplog):
    publish_test_release(data_paths, "2026-05")
    with pytest.MonkeyPatch.context() as patch:
        inject_os_error(patch, "rename", errno.EACCES, lambda path, _: path == data_paths.gold / "dim_cnae.parquet")
        publish_test_release(data_paths, "2026-06")
        assert "could not be updated" in caplog.text and "dim_cnae" in refresh_mirror(data_paths)
        assert read_build_names(data_paths.gold, "**/*.parquet") == {"2026-05"}
        assert read_gold_version(data_paths)["mes_referencia"] == "2026-05"
        assert len(list(data_paths.gold.glob("*.parquet"))) == 2
        assert GoldSnapshot.acquire(data_paths).release.month == "2026-06"
    assert refresh_mirror(data_paths) is None and read_current_build_names(data_paths) == {"2026-06"}


def test_symlink_to_unmounted_share_is_reported_and_kept(data_paths, tmp_path):
    data_paths.create()
    data_paths.gold.symlink_to(tmp_path / "share", target_is_directory=True)
    publish_test_release(data_paths, "2026-05")
    assert "mounted" in refresh_mirror(data_paths) and data_paths.gold.is_symlink()
    (tmp_path / "share").mkdir()
    assert refresh_mirror(data_paths) is None and read_current_build_names(data_paths) == {"2026-05"}
