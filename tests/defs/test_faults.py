"""Test `rfb run` with a SIGKILL or a disk-full error injected at each stage."""

import os
import signal
import subprocess
import sys

import dagster as dg
import pytest

from rfb_assets.storage.gold import GoldSnapshot
from tests.conftest import FIRST_MONTH as JUNE
from tests.support.pipeline import BIN, CHECKOUT, compute_gold_digest, read_gold_version, run_rfb
from tests.support.servers import run_webdav_server

JULY = JUNE.add_months(1)

# Each case has the fault type, the Python audit event and path pattern that trigger the fault, and the month expected
# in gold afterwards.
FAULT_POINTS = [
    ("kill", "os.rename", r"_baixados.*Estabelecimentos3\.zip\.part", JUNE),
    ("full", "os.rename", r"Empresas4\.zip/convertido", JUNE),
    ("kill", "os.rename", r"\.simples\.novo", JUNE),
    ("kill", "os.rename", r"\.pib\.novo", JUNE),
    ("kill", "os.scandir", r"_builds.*/estabelecimentos'", JUNE),
    ("kill", "os.rename", r"catalogo\.json", JUNE),
    ("kill", "os.rename", r"gold/\.novo", JULY),
    ("kill", "os.rename", r"_historico/fct_mudancas", JULY),
]


@pytest.mark.journey
def test_run_with_a_fault_at_every_stage_produces_the_same_gold(released, june, tmp_path):
    environment = june.copy(tmp_path)
    expected_digests = {JUNE: compute_gold_digest(june.data_paths), JULY: compute_gold_digest(released.data_paths)}
    with run_webdav_server(released.rfb) as share:
        env = environment.env | {"RFB_ORIGEM": share}
        for fault_type, event, pattern, expected_month in FAULT_POINTS:
            command = [sys.executable, "-m", "tests.support.crash", fault_type, event, pattern, "run", "--month", JULY]
            process = subprocess.run(
                command, env=os.environ | env | {"PYTHONPATH": str(CHECKOUT)}, cwd=BIN, capture_output=True, text=True
            )
            if fault_type == "kill":
                assert process.returncode == -signal.SIGKILL, (pattern, process.stderr)
            else:
                assert (
                    process.returncode == 1 and "disk is full" in process.stderr and "Traceback" not in process.stderr
                )
            release = GoldSnapshot.read(environment.data_paths).release
            assert release.month == expected_month and release.is_intact(environment.data_paths), pattern
            if (environment.data_paths.gold / "_versao.json").exists():
                assert read_gold_version(environment.data_paths)["mes_referencia"] == expected_month
                assert (
                    compute_gold_digest(environment.data_paths)["bh_empresas"]
                    == expected_digests[expected_month]["bh_empresas"]
                )
        run_rfb(env, "run", "--month", JULY)
    assert compute_gold_digest(environment.data_paths) == expected_digests[JULY]
    temporary_files = [
        *environment.data_paths.get_download_directory(JULY).glob("*"),
        *environment.data_paths.get_staging_directory(JULY).glob("*"),
        *environment.data_paths.root.rglob("*.tmp"),
    ]
    assert temporary_files == [] and len(list(environment.data_paths.releases.glob("[2.]*"))) == 2
    with dg.DagsterInstance.from_config(str(environment.data_paths.dagster_home)) as instance:
        assert not instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED]))
