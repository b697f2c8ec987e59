"""Inject a crash or a full disk before each file system change that a release or a rollback makes."""

import itertools
import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor

import pytest

from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.gold_mirror import refresh_mirror
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.releases import roll_back_catalog
from tests.support.crash import run_with_fault
from tests.support.releases import publish_test_release, read_build_names, read_current_build_names, read_history

USER_FILE_NAMES = ("notes.txt", "estabelecimentos/notes.txt")
ACTIONS = {
    "release": (
        lambda data_paths: publish_test_release(data_paths, "2026-07"),
        "2026-07",
        ["2026-05", "2026-06", "2026-07"],
    ),
    "rollback": (roll_back_catalog, "2026-05", ["2026-05"]),
}


def inject_fault_at_every_change(directory, fault_type, action_name):
    action, expected_month, expected_history = ACTIONS[action_name]
    initial_paths, data_paths = DataPaths(directory / "initial"), DataPaths(directory / "dados")
    publish_test_release(initial_paths, "2026-05")
    publish_test_release(initial_paths, "2026-06")
    for name in USER_FILE_NAMES:
        (initial_paths.gold / name).write_text("user data")
    observed_states = set()
    for change_index in itertools.count():
        shutil.rmtree(data_paths.root, ignore_errors=True)
        shutil.copytree(initial_paths.root, data_paths.root)
        if run_with_fault(fault_type, change_index, lambda: action(data_paths)):
            break
        current = GoldSnapshot.read(data_paths).release
        assert current.is_intact(data_paths)
        assert read_build_names(current.get_directory(data_paths), "**/*.parquet") == {current.build_key}
        assert len(read_current_build_names(data_paths)) <= 1, "gold/ mixes two builds"
        is_complete = (data_paths.gold / "_versao.json").exists()
        assert len(list(data_paths.gold.glob("estabelecimentos/*.parquet"))) in ((2,) if is_complete else (0, 2))
        observed_states.add((current.build_key, is_complete))
        refresh_mirror(data_paths)
        assert read_current_build_names(data_paths) == {current.build_key}
        if current.build_key != expected_month:
            action(data_paths)
        assert (read_current_build_names(data_paths), read_history(data_paths)) == ({expected_month}, expected_history)
        assert [(data_paths.gold / name).read_text() for name in USER_FILE_NAMES] == ["user data", "user data"]
    return observed_states


@pytest.mark.parametrize(
    ("fault_type", "action_name"), [("kill", "release"), ("full", "release"), ("kill", "rollback")]
)
def test_current_release_is_complete_after_any_fault(tmp_path, fault_type, action_name):
    # Spawn the process, because forking is unsafe after other tests have started threads.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        observed_states = pool.submit(inject_fault_at_every_change, tmp_path, fault_type, action_name).result()
    expected_month = ACTIONS[action_name][1]
    # The last expected state occurs during the release swap.
    assert observed_states == {
        ("2026-06", True),
        (expected_month, True),
        (expected_month, False),
    }
