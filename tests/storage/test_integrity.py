"""Corruption of a release is detected, and retention does not delete a release that a reader has locked."""

import os
import shutil
import subprocess
import sys

import pytest

from rfb_assets.errors import RfbError
from rfb_assets.settings import Settings
from rfb_assets.storage import checksums
from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.maintenance import repair_data_directory
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.releases import roll_back_catalog
from rfb_assets.storage.retention import prune_data_directory
from tests.support.pipeline import CHECKOUT
from tests.support.releases import (
    add_feeds,
    overwrite_in_place,
    publish_test_release,
    read_build_names,
    read_current_build_names,
)


@pytest.fixture(autouse=True)
def two_releases(data_paths):
    publish_test_release(data_paths, "2026-05")
    publish_test_release(data_paths, "2026-06")
    add_feeds(data_paths)
    repair_data_directory(data_paths)


def test_every_released_file_is_read_only(data_paths):
    files = list(data_paths.gold.rglob("*.*"))
    assert len(files) == 9 and [path for path in files if path.stat().st_mode & 0o222] == []


@pytest.mark.parametrize("name", ["bh_empresas.parquet", "estabelecimentos/fatia_01.parquet"])
def test_overwritten_table_is_rejected_and_same_build_repairs_it(data_paths, name):
    with GoldSnapshot.acquire(data_paths) as snapshot:
        overwrite_in_place(data_paths.gold / name)
        for read_gold in (lambda: GoldSnapshot.acquire(data_paths), snapshot.require_intact):
            with pytest.raises(RfbError, match=f"{name} of 2026-06 was changed after its release.*rfb run"):
                read_gold()
    publish_test_release(data_paths, "2026-06")
    assert GoldSnapshot.acquire(data_paths).find_corrupt_files() == []
    assert read_current_build_names(data_paths) == {"2026-06"}
    assert Catalog.read(data_paths).rollback_target.month == "2026-05"


@pytest.mark.parametrize("table", ["fct_mudancas", "fct_resumo_mensal"])
def test_corrupt_history_fails_only_its_readers(data_paths, table):
    overwrite_in_place(data_paths.gold / table / "mes_referencia=2026-06" / "dados.parquet")
    with GoldSnapshot.acquire(data_paths) as gold:
        assert gold.get_table_paths("bh_empresas")
        with pytest.raises(RfbError, match=f"{table}.* was changed"):
            gold.get_table_paths(table)


def test_replaced_mirror_file_is_restored(data_paths):
    (data_paths.root / "user_file").write_text("user data")
    (data_paths.gold / "dim_cnae.parquet").chmod(0o644)
    (data_paths.root / "user_file").replace(data_paths.gold / "dim_cnae.parquet")
    repair_data_directory(data_paths)
    assert GoldSnapshot.acquire(data_paths).find_corrupt_files() == []
    assert read_build_names(data_paths.gold, "dim_cnae.parquet") == {"2026-06"}


def test_rollback_to_corrupt_release_is_rejected(data_paths):
    overwrite_in_place(Catalog.read(data_paths).rollback_target.get_directory(data_paths) / "dim_cnae.parquet")
    with pytest.raises(RfbError, match="corrupt"):
        roll_back_catalog(data_paths)


def test_copy_with_different_mtimes_is_intact_and_hashed_once(data_paths, tmp_path, monkeypatch):
    copied_paths = DataPaths(shutil.copytree(data_paths.root, tmp_path / "copy", copy_function=shutil.copy))
    for path in copied_paths.root.rglob("*.parquet"):
        os.utime(path, (1e9, 1e9))
    repair_data_directory(copied_paths)
    copied_paths = DataPaths(copied_paths.root)  # A new DataPaths has an empty in-memory cache, as in a new process.
    monkeypatch.setattr(checksums, "_compute_crc32", lambda path: pytest.fail(f"{path} was read again"))
    assert GoldSnapshot.acquire(copied_paths).find_corrupt_files() == []


def test_acquiring_snapshot_writes_nothing(data_paths):
    data_paths.checksums.unlink()
    data_paths = DataPaths(data_paths.root)
    original_mtimes = {path: path.stat().st_mtime_ns for path in data_paths.root.rglob("*")}
    GoldSnapshot.acquire(data_paths).close()
    assert {path: path.stat().st_mtime_ns for path in data_paths.root.rglob("*")} == original_mtimes


def test_locked_release_persists_through_rollback_and_prune(data_paths):
    with GoldSnapshot.acquire(data_paths) as gold:
        (index_directory := gold.release.get_derived_directory(data_paths)).mkdir(parents=True)
        assert gold.is_current()
        roll_back_catalog(data_paths)
        prune_data_directory(data_paths, Settings.load())
        assert not gold.is_current() and gold.release.is_intact(data_paths) and index_directory.exists()
    prune_data_directory(data_paths, Settings.load())
    assert not gold.release.get_directory(data_paths).exists() and not index_directory.exists()


def test_only_current_release_keeps_derived_directory(data_paths):
    may, june = Catalog.read(data_paths).releases
    for release in (may, june):
        release.get_derived_directory(data_paths).mkdir(parents=True)
    prune_data_directory(data_paths, Settings.load())
    assert list(data_paths.derived.iterdir()) == [june.get_derived_directory(data_paths)] and may.is_intact(data_paths)


def test_earlier_release_can_be_locked_until_pruned(data_paths):
    may = Catalog.read(data_paths).rollback_target
    with GoldSnapshot.read(data_paths).acquire_release(may) as earlier_snapshot:
        publish_test_release(data_paths, "2026-07")
        prune_data_directory(data_paths, Settings.load())
        assert read_build_names(earlier_snapshot.get_table_paths("bh_empresas")[0].parent, "*.parquet") == {"2026-05"}
    prune_data_directory(data_paths, Settings.load())
    with pytest.raises(RfbError, match="2026-05 were pruned"):
        GoldSnapshot.read(data_paths).acquire_release(may)


def test_killed_reader_releases_its_lock(data_paths):
    code = (
        "import sys, pathlib; from rfb_assets.storage import gold, paths\n"
        "snapshot = gold.GoldSnapshot.acquire(paths.DataPaths(pathlib.Path(sys.argv[1]))); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, data_paths.root], cwd=CHECKOUT, **pipes) as reader:
        reader.stdout.readline()
        june, _ = roll_back_catalog(data_paths)
        prune_data_directory(data_paths, Settings.load())
        assert june.is_intact(data_paths)
        reader.kill()
    prune_data_directory(data_paths, Settings.load())
    assert not june.get_directory(data_paths).exists()
