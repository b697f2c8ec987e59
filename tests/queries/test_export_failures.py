"""Test an export that runs out of disk space or memory, or whose release is rolled back and pruned mid-run."""

import errno
import gc
import os
import subprocess
import sys

import pytest

from rfb_assets.queries.output_files import writers
from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.releases import roll_back_catalog
from rfb_assets.storage.retention import prune_data_directory
from tests.queries.conftest import CommandRunner, read_parquet_rows
from tests.support.pipeline import BIN


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on a file's size")
@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_failed_write_gives_a_one_line_error_and_keeps_the_old_file(released, tmp_path, name):
    (tmp_path / name).write_text("old")
    command = ["sh", "-c", 'ulimit -f 100; exec "$@"', "sh", BIN / "rfb", "export", "--out", name]
    process = subprocess.run(command, env=os.environ | released.env, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 1 and "Traceback" not in process.stderr
    assert process.stderr.splitlines()[-1].startswith(f"Error: Cannot write {name}: {os.strerror(errno.EFBIG)}.")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_running_out_of_memory_gives_a_one_line_error_and_no_file(cli, tmp_path, monkeypatch):
    write_table = writers.write_table

    def write_with_low_memory(table, *arguments, **options):
        table.session.execute("set memory_limit = '8MB'")
        return write_table(table, *arguments, **options)

    monkeypatch.setattr(writers, "write_table", write_with_low_memory)
    message = cli.get_error_message("export", "--out", tmp_path / "out.parquet")
    assert message.startswith("Out of memory") and "\n" not in message
    assert not list(tmp_path.iterdir())


def test_an_export_finishes_despite_a_concurrent_rollback_and_prune(released, tmp_path, monkeypatch):
    environment, write_table = released.copy(tmp_path), writers.write_table
    rolled_back_release = Catalog.read(environment.data_paths).current
    expected = sorted(row["cnpj_completo"] for row in CommandRunner(released).read_table("estabelecimentos"))

    def write_after_rollback(*arguments, **options):
        roll_back_catalog(environment.data_paths)
        prune_data_directory(environment.data_paths, environment.load_settings())
        return write_table(*arguments, **options)

    monkeypatch.setattr(writers, "write_table", write_after_rollback)
    CommandRunner(environment)("export", "--out", tmp_path / "out.parquet")
    assert sorted(row["cnpj_completo"] for row in read_parquet_rows(tmp_path / "out.parquet")) == expected
    gc.collect()
    prune_data_directory(environment.data_paths, environment.load_settings())
    assert not rolled_back_release.has_registry(environment.data_paths)
