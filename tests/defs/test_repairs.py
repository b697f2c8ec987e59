"""Test that the real commands detect and repair overwritten release files."""

import pytest

from rfb_assets.storage.gold import GoldSnapshot
from tests.support.pipeline import compute_gold_digest, query_gold, run_rfb
from tests.support.releases import overwrite_in_place


@pytest.mark.journey
def test_corrupt_files_fail_status_and_lookup_and_are_repaired_by_rfb_run(released, tmp_path):
    environment = released.copy(tmp_path)
    [(cnpj,)] = query_gold(environment.data_paths, "select min(cnpj_completo) from estabelecimentos")
    gold = GoldSnapshot.read(environment.data_paths)
    overwrite_in_place(gold.get_table_paths("bh_empresas")[0])
    overwrite_in_place(gold.get_feed_path(released.months[-1].month))
    for command in (["status", "--check"], ["lookup", cnpj]):
        process = run_rfb(environment.env, *command, check=False)
        assert (
            process.returncode == 1 and "bh_empresas.parquet of 2026-07 was changed after its release" in process.output
        )
    assert "2026-07: has corrupt files" in run_rfb(environment.env, "run").stdout
    assert (
        compute_gold_digest(environment.data_paths) == compute_gold_digest(released.data_paths)
        and GoldSnapshot.read(environment.data_paths).find_corrupt_files() == []
    )
