"""Test rollback, queries and pruning on a real file system with no free space."""

import os
import subprocess

import pytest

from tests.conftest import FIRST_MONTH as JUNE
from tests.support.pipeline import BIN, query_gold

# The mount is private to the script's namespace, and disappears with it.
SCRIPT = """
mount -t tmpfs -o size=200m tmpfs "$DISK" && cp -a "$SOURCE" "$RAIZ_DADOS" && mkdir "$TMPDIR" || exit
run_rfb() { echo "<<<"; "$RFB" "$@" 2>&1; echo "exit $?"; }
fill_disk() { cat /dev/zero >> "$DISK/filler" 2> /dev/null; truncate -s "-$1" "$DISK/filler"; }
"$RFB" status > /dev/null
rm -r "$RAIZ_DADOS/_builds" "$RAIZ_DADOS/relatorios"  # so that the rollback frees no space
fill_disk 0; run_rfb rollback
fill_disk "$FREE_BYTES"; run_rfb rollback
fill_disk 0; run_rfb count
fill_disk 0; run_rfb prune
rm "$DISK/filler"; run_rfb status; cat "$RAIZ_DADOS/gold/_versao.json"
"""


@pytest.mark.journey
def test_full_disk_rollback_reports_its_outcome_and_queries_and_prune_succeed(released, june, tmp_path):
    namespace = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run(["sh", "-c", f"{' '.join(namespace)} true"], capture_output=True).returncode:
        pytest.skip("this system has no private mount namespaces")
    environment = released.env | {
        "DISK": str(tmp_path),
        "SOURCE": str(released.data_paths.root),
        "RAIZ_DADOS": str(tmp_path / "dados"),
        "TMPDIR": str(tmp_path / "tmp"),
        "RFB": str(BIN / "rfb"),
        "RFB_MESES_RETIDOS": "1",
        # The free space fits the catalog write that commits the rollback, but not Dagster's database.
        "FREE_BYTES": str(released.data_paths.catalog.stat().st_size + 8192),
    }
    process = subprocess.run(
        [*namespace, "sh", "-c", SCRIPT], env=os.environ | environment, capture_output=True, text=True
    )
    assert "Traceback" not in process.stdout, process.stdout
    _, rejected_output, rollback, count, prune, status = process.stdout.split("<<<")
    assert "The disk is full" in rejected_output and "Withdrew" not in rejected_output and "exit 1" in rejected_output
    assert "Withdrew 2026-07" in rollback and "run again" not in rollback and "exit 0" in rollback, rollback
    assert "Dagster's database was not updated" in rollback
    [(row_count,)] = query_gold(june.data_paths, "select count(*) from estabelecimentos")
    assert f"registry of {JUNE}" in count and str(row_count) in count and "exit 0" in count, count
    assert "Removed" in prune and "exit 0" in prune, prune
    assert f"Gold:      {JUNE}" in status and f'"mes_referencia": "{JUNE}"' in status
