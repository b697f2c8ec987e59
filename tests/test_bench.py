import json
import os
import shlex
import sys
from pathlib import Path

import duckdb
import pytest

from bench.__main__ import main
from bench.dataset import BenchmarkDataset, prepare_dataset
from bench.measure import Measurement, measure_command, measure_disk_usage
from bench.report import RUN, BenchmarkReport
from bench.suite import BenchmarkSuite

MB = 2**20
SKIP_PIPELINE = ["--skip", "ingest", "--skip", "run"]


def build_python_command(code, *arguments):
    return [sys.executable, "-c", code, *arguments]


def make_measurement(wall_s, exit_code=0):
    return Measurement([], exit_code, wall_s, 0, 0, 0, "")


def test_hard_links_count_once(tmp_path):
    (tmp_path / "a").write_bytes(os.urandom(MB))
    (tmp_path / "b").hardlink_to(tmp_path / "a")
    (tmp_path / "c").write_bytes(os.urandom(MB))
    assert measure_disk_usage([tmp_path, tmp_path]) == pytest.approx(2 * MB, rel=0.05)


def test_memory_and_cpu_cover_the_whole_process_tree(tmp_path):
    child = (
        "import sys, time\ndata = b'x' * 100 * 2**20\nwhile time.process_time() < 0.3: pass\nprint(flush=True); input()"
    )
    parent = f"""
import subprocess, sys, time
children = [subprocess.Popen({build_python_command(child)!r}, stdin=-1, stdout=-1) for _ in range(3)]
for child in children: child.stdout.readline()
time.sleep(1)
for child in children: child.communicate(b"\\n")
"""
    run = measure_command(build_python_command(parent), [tmp_path])
    assert run.exit_code == 0
    assert 300 * MB < run.peak_memory_bytes < 450 * MB
    assert run.cpu_s >= 0.9


def test_peak_disk_includes_files_deleted_before_the_end(tmp_path):
    code = "import os, time; open('spill', 'wb').write(os.urandom(8 * 2**20)); time.sleep(2); os.remove('spill')"
    assert measure_command(build_python_command(code), [tmp_path], cwd=tmp_path).peak_disk_bytes >= 8 * MB
    assert not any(tmp_path.iterdir())


def test_ratios_are_relative_to_the_pipeline_and_exclude_failures(tmp_path):
    report = BenchmarkReport(tmp_path / "results.json", {})
    for name, run in {
        RUN: make_measurement(10),
        "slow": make_measurement(35),
        "broken": make_measurement(1, exit_code=2),
    }.items():
        report.add_run(name, run, tmp_path)
    saved = json.loads(report.path.read_text())["runs"]
    assert saved["slow"]["wall_over"] == {"rfb ingest": None, "rfb run": 3.5}
    assert saved["broken"]["wall_over"]["rfb run"] is None


def test_stage_times_are_summed_by_layer(tmp_path):
    lineage = tmp_path / "gold" / "linhagem" / "mes_referencia=2026-09"
    lineage.mkdir(parents=True)
    rows = "('a', 'raw', 1.5), ('b', 'raw', 2.0), ('c', 'gold', 4.0), ('d', 'staging', null)"
    duckdb.sql(f"from (values {rows}) t(ativo, camada, segundos)").write_parquet(str(lineage / "run.parquet"))
    report = BenchmarkReport(tmp_path / "results.json", {})
    report.add_stages(tmp_path, "2026-09", RUN)
    stages = json.loads(report.path.read_text())["stages"][RUN]
    assert stages["layers"] == {"gold": 4.0, "raw": 3.5, "staging": 0}
    assert list(stages["assets"]) == ["c", "b", "a", "d"]


def test_a_dataset_is_reused_only_for_the_same_options(tmp_path):
    options = {"size": 300, "month_count": 1, "invalid_rows": False, "lookups": None}
    first = prepare_dataset(tmp_path, seed=1, **options)
    (first.directory / "mark").touch()
    assert (prepare_dataset(tmp_path, seed=1, **options).directory / "mark").exists()
    assert not (prepare_dataset(tmp_path, seed=2, **options).directory / "mark").exists()


def test_external_commands_get_the_month_and_a_temporary_directory(tmp_path, capsys):
    work_directory = tmp_path / "d'água e pão"
    code = "import os, sys; print(len(os.listdir(sys.argv[1])), len(os.listdir(sys.argv[2])), sys.argv[3])"
    counting_command = "counts=" + shlex.join(build_python_command(code, "{rfb}/{month}", "{bd}", "{work}"))
    failing_command = "fails=" + shlex.join(build_python_command("raise SystemExit('expected failure')"))

    assert (
        main(
            [
                "--size",
                "300",
                "--work",
                str(work_directory),
                *SKIP_PIPELINE,
                "--against",
                failing_command,
                "--against",
                counting_command,
            ]
        )
        == 1
    )

    runs = json.loads((work_directory / "results.json").read_text())["runs"]
    zip_count, table_count, directory = runs["counts"]["output_tail"].strip().split(" ", 2)
    assert (zip_count, table_count) == ("27", "8")
    assert Path(directory).parent == work_directory
    assert not Path(directory).exists()
    assert runs["counts"]["peak_disk_bytes"] >= sum(path.stat().st_size for path in work_directory.rglob("*.zip"))
    printed = capsys.readouterr().out
    assert "expected failure" in printed
    assert "fails (FAILED)" in printed


@pytest.mark.parametrize("against", ["no command", "a=", "a=no-such-program", "rfb run=true"])
def test_an_invalid_command_is_rejected_before_generating_data(tmp_path, against):
    with pytest.raises(SystemExit, match="2"):
        main(["--size", "300", "--work", str(tmp_path), *SKIP_PIPELINE, "--against", against])
    assert not any(tmp_path.iterdir())


def test_pipeline_runs_do_not_inherit_the_users_sources_or_destinations(tmp_path, monkeypatch):
    for name in ("MOTHERDUCK_TOKEN", "RFB_DESTINO_S3", "RAIZ_DADOS", "rfb_origem", "DAGSTER_HOME"):
        monkeypatch.setenv(name, "the user's")
    monkeypatch.setenv("DUCKDB_MEMORY_LIMIT", "5GB")
    env = BenchmarkSuite(
        tmp_path, BenchmarkDataset(tmp_path, {}), BenchmarkReport(tmp_path / "results.json", {})
    ).build_environment(tmp_path)
    assert "the user's" not in env.values()
    assert (env["DUCKDB_MEMORY_LIMIT"], env["RFB_ORIGEM"]) == ("5GB", str(tmp_path / "rfb"))
