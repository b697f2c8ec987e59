import itertools
import json
import shutil
import subprocess
import sys

import duckdb
import pytest

from rfb_assets.errors import BlockingCheckError, RfbError
from rfb_assets.month import Month
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.gold_mirror import refresh_mirror
from rfb_assets.storage.history_files import write_history
from rfb_assets.storage.maintenance import repair_data_directory
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.releases import roll_back_catalog
from rfb_assets.storage.retention import prune_data_directory
from tests.support.pipeline import CHECKOUT, read_gold_version
from tests.support.releases import (
    add_feeds,
    publish_test_release,
    read_current_build_names,
    read_history,
    read_page_types,
)

MAY = Month("2026-05")


def query_warehouse(data_paths, table):
    with duckdb.connect(data_paths.warehouse, read_only=True) as connection:
        return connection.sql(f"select distinct * from {table} order by 1").fetchall()


def test_gold_is_plain_files_with_a_version_and_a_warehouse(data_paths):
    publish_test_release(data_paths, "2026-05")
    publish_test_release(data_paths, "2026-06")
    assert read_current_build_names(data_paths) == {"2026-06"}
    assert read_gold_version(data_paths)["mes_referencia"] == "2026-06"
    assert not any(path.is_symlink() for path in [data_paths.gold, *data_paths.gold.rglob("*")])
    assert query_warehouse(data_paths, "estabelecimentos") == [("2026-06",)]
    assert query_warehouse(data_paths, "fct_resumo_mensal") == [("2026-05",), ("2026-06",)]


@pytest.mark.parametrize("order", list(itertools.permutations(["2026-04", "2026-05", "2026-06"])))
def test_backfill_leaves_newer_gold_untouched(data_paths, order):
    for release_count, month in enumerate(order, 1):
        publish_test_release(data_paths, month)
        assert read_current_build_names(data_paths) == {max(order[:release_count])}
    assert read_history(data_paths) == sorted(order)


def test_the_same_build_is_released_once(data_paths):
    assert (
        publish_test_release(data_paths, "2026-05").id
        == publish_test_release(data_paths, "2026-05").id
        != publish_test_release(data_paths, "2026-05", force=True).id
    )


def test_a_republished_month_replaces_its_history_and_hides_feeds_made_from_the_old_files(data_paths):
    publish_test_release(data_paths, "2026-05")
    publish_test_release(data_paths, "2026-06")
    add_feeds(data_paths)
    refresh_mirror(data_paths)
    assert read_history(data_paths, "fct_mudancas") == ["2026-06"]
    publish_test_release(data_paths, "2026-05", "b")
    assert (read_history(data_paths), read_history(data_paths, "fct_mudancas")) == (["2026-05b", "2026-06"], [])


def test_an_incomplete_month_writes_no_history_and_never_replaces_a_complete_one(data_paths):
    publish_test_release(data_paths, "2026-05", "-partial", is_complete=False)
    assert (read_current_build_names(data_paths), read_history(data_paths)) == ({"2026-05-partial"}, [])
    publish_test_release(data_paths, "2026-05")
    for month in ("2026-05", "2026-06"):
        with pytest.raises(BlockingCheckError, match="never replaces"):
            publish_test_release(data_paths, month, "-partial", is_complete=False)
    assert read_current_build_names(data_paths) == {"2026-05"}


def test_rolled_back_build_is_released_again_only_with_force(data_paths):
    publish_test_release(data_paths, "2026-05")
    publish_test_release(data_paths, "2026-06")
    add_feeds(data_paths)
    publish_test_release(data_paths, "2026-06", "b")
    roll_back_catalog(data_paths)
    assert (read_current_build_names(data_paths), read_history(data_paths, "fct_mudancas")) == (
        {"2026-06"},
        ["2026-06"],
    )
    roll_back_catalog(data_paths)
    assert (
        read_current_build_names(data_paths),
        read_history(data_paths),
        read_history(data_paths, "fct_mudancas"),
    ) == ({"2026-05"}, ["2026-05"], [])
    with pytest.raises(RfbError, match="nothing to roll back to"):
        roll_back_catalog(data_paths)
    with pytest.raises(BlockingCheckError, match="rolled back"):
        publish_test_release(data_paths, "2026-06")
    publish_test_release(data_paths, "2026-06", force=True)
    assert read_current_build_names(data_paths) == {"2026-06"}


@pytest.mark.parametrize("rebuild_count", [1, 4])
def test_rebuilds_keep_previous_month_and_month_rollback_reverts_all_builds(data_paths, rebuild_count):
    publish_test_release(data_paths, "2026-11")
    for index in range(rebuild_count + 1):
        publish_test_release(data_paths, "2026-12", f"-{index}", source_digest="december")
        prune_data_directory(data_paths, Settings.load(rfb_meses_retidos=1))
    with pytest.raises(RfbError, match="Gold holds 2026-12, not 2026-11"):
        roll_back_catalog(data_paths, Month("2026-11"))
    roll_back_catalog(data_paths, Month("2026-12"))
    assert (read_current_build_names(data_paths), read_history(data_paths)) == ({"2026-11"}, ["2026-11"])
    with pytest.raises(BlockingCheckError, match="--force"):
        publish_test_release(data_paths, "2026-12", "-0", source_digest="december")


def test_rollback_to_pruned_build_suggests_month_option(data_paths):
    for month, build in (("2026-11", ""), ("2026-12", "a"), ("2026-12", "b"), ("2026-12", "c")):
        publish_test_release(data_paths, month, build)
    prune_data_directory(data_paths, Settings.load())
    roll_back_catalog(data_paths)
    with pytest.raises(RfbError, match="rfb rollback --month 2026-12"):
        roll_back_catalog(data_paths)


def test_rolled_back_source_files_require_force_under_any_settings(data_paths):
    publish_test_release(data_paths, "2026-05")
    publish_test_release(data_paths, "2026-06", source_digest="bad")
    roll_back_catalog(data_paths)
    with pytest.raises(BlockingCheckError, match="--force"):
        publish_test_release(data_paths, "2026-06", "-other settings", source_digest="bad")
    publish_test_release(data_paths, "2026-06", "-republished", source_digest="good")
    assert read_current_build_names(data_paths) == {"2026-06-republished"}


def test_rollback_of_settings_does_not_block_active_source_files(data_paths):
    publish_test_release(data_paths, "2026-06", source_digest="good")
    publish_test_release(data_paths, "2026-06", "-bad settings", source_digest="good")
    roll_back_catalog(data_paths)
    with pytest.raises(BlockingCheckError, match="--force"):
        publish_test_release(data_paths, "2026-06", "-bad settings", source_digest="good")
    publish_test_release(data_paths, "2026-06", "-better settings", source_digest="good")
    assert read_current_build_names(data_paths) == {"2026-06-better settings"}


def test_a_catalog_restored_from_an_older_backup_loses_no_release_and_no_rollback(data_paths):
    publish_test_release(data_paths, "2026-04")
    publish_test_release(data_paths, "2026-05", "-bad")
    backup = data_paths.catalog.read_bytes()
    roll_back_catalog(data_paths)
    june = publish_test_release(data_paths, "2026-06")
    data_paths.catalog.write_bytes(backup)
    repair_data_directory(data_paths)
    prune_data_directory(data_paths, Settings.load())
    assert (read_current_build_names(data_paths), read_history(data_paths)) == ({"2026-06"}, ["2026-04", "2026-06"])
    assert june.is_intact(data_paths) and june.id in data_paths.catalog.read_text()


def test_restoring_both_catalog_copies_mixes_and_deletes_nothing(data_paths):
    publish_test_release(data_paths, "2026-05")
    backup = data_paths.catalog.read_bytes()
    june = publish_test_release(data_paths, "2026-06", extra_tables=["bh_novo"])
    for path in (data_paths.catalog, data_paths.catalog_backup):
        path.write_bytes(backup)
    repair_data_directory(data_paths)
    prune_data_directory(data_paths, Settings.load())
    assert (read_current_build_names(data_paths), read_history(data_paths)) == ({"2026-05"}, ["2026-05"])
    assert june.is_intact(data_paths) and june.has_summary(data_paths)
    publish_test_release(data_paths, "2026-06")
    prune_data_directory(data_paths, Settings.load())
    assert not june.get_directory(data_paths).exists()


def test_the_warehouse_is_in_the_format_that_old_clients_read(data_paths):
    publish_test_release(data_paths, "2026-05")
    # This storage version is the file format of DuckDB 0.9 to 1.1.
    assert data_paths.warehouse.read_bytes()[8:20] == b"DUCK" + (64).to_bytes(8, "little")


def test_history_omits_encodings_unsupported_by_power_bi_gateway(tmp_path):
    with duckdb.connect() as connection:
        write_history(connection, "select range % 2 = 0 as opcao_mei from range(100)", tmp_path / "h.parquet")
    assert read_page_types(tmp_path / "h.parquet") == ({"DATA_PAGE"}, {"PLAIN"})


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has ACLs instead of modes")
def test_existing_personal_data_directories_become_owner_only(data_paths):
    private_directories = [data_paths.raw, data_paths.builds, data_paths.dagster_home]
    for directory in private_directories:
        directory.mkdir(parents=True)
        directory.chmod(0o755)
    repair_data_directory(data_paths)
    assert [directory.stat().st_mode & 0o777 for directory in private_directories] == [0o700] * 3
    assert all(
        path.is_relative_to(data_paths.raw)
        for path in (
            data_paths.get_download_directory(MAY),
            data_paths.get_rejects_directory("a", MAY),
            data_paths.get_staging_directory(MAY),
        )
    )


def test_user_files_in_gold_are_kept_and_deleted_tables_are_restored(data_paths):
    publish_test_release(data_paths, "2026-05")
    (data_paths.gold / "painel.pbix").write_text("user data")
    publish_test_release(data_paths, "2026-06")
    assert (data_paths.gold / "painel.pbix").read_text() == "user data"
    shutil.rmtree(data_paths.gold)
    data_paths.warehouse.unlink()
    refresh_mirror(data_paths)
    assert query_warehouse(data_paths, "bh_empresas") == [("2026-06",)]


def test_missing_history_does_not_block_mirror_and_same_build_restores_tables(data_paths):
    may = publish_test_release(data_paths, "2026-05")
    may.get_summary_path(data_paths).unlink()
    june = publish_test_release(data_paths, "2026-06")
    assert (read_current_build_names(data_paths), read_history(data_paths)) == ({"2026-06"}, ["2026-05", "2026-06"])
    shutil.rmtree(june.get_directory(data_paths))
    assert (
        publish_test_release(data_paths, "2026-06").is_intact(data_paths)
        and roll_back_catalog(data_paths)[1].id == may.id
    )


def test_a_moved_data_directory_gets_a_warehouse_that_reads_its_own_gold(data_paths, tmp_path):
    publish_test_release(data_paths, "2026-05")
    moved_paths = DataPaths(data_paths.root.rename(tmp_path / "moved"))
    refresh_mirror(moved_paths)
    assert query_warehouse(moved_paths, "bh_empresas") == [("2026-05",)]


@pytest.mark.parametrize(("text", "message"), [("{", "corrupt"), (json.dumps({"formato": 99}), "newer rfb-assets")])
def test_unreadable_catalog_blocks_release_and_is_not_modified(data_paths, text, message):
    publish_test_release(data_paths, "2026-05")
    data_paths.catalog.write_text(text)
    with pytest.raises(RfbError, match=message):
        publish_test_release(data_paths, "2026-06")
    assert data_paths.catalog.read_text() == text and read_current_build_names(data_paths) == {"2026-05"}


def test_concurrent_releases_from_two_processes_all_succeed(data_paths):
    code = (
        "import sys, pathlib; from tests.support import releases; from rfb_assets.storage.paths import DataPaths\n"
        "for month in sys.argv[2:]: releases.publish_test_release(DataPaths(pathlib.Path(sys.argv[1])), month)"
    )
    months = [f"2025-{index:02}" for index in range(1, 11)]
    workers = [
        subprocess.Popen([sys.executable, "-c", code, data_paths.root, *months[worker_index::2]], cwd=CHECKOUT)
        for worker_index in (0, 1)
    ]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert list(Catalog.read(data_paths).months) == read_history(data_paths) == months
    assert read_current_build_names(data_paths) == {"2025-10"}
