import json
import random

import pyarrow.parquet as pq
import pytest

from rfb_assets.errors import RfbError, TransientError
from rfb_assets.storage.attempts import RunAttempt
from rfb_assets.storage.audit_trail import read_latest_results
from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.files import list_files, remove_path
from rfb_assets.storage.gold_mirror import refresh_mirror
from rfb_assets.storage.manifest import Manifest
from rfb_assets.storage.releases import roll_back_catalog
from rfb_assets.storage.retention import prune_data_directory
from tests.s3.machines import (
    AUGUST,
    JULY,
    JUNE,
    MAY,
    SEPTEMBER,
    add_feed,
    publish_month,
    read_contents,
    read_labels,
    write_attempt,
    write_audit_trail,
    write_raw,
    write_table,
)
from tests.support.locks import lock_month_in_thread

CATALOG_KEY = "_releases/catalogo.json"


def test_pull_from_empty_bucket_creates_no_catalog(machine_factory):
    data_paths = machine_factory().pull_month(SEPTEMBER).data_paths

    assert Catalog.read(data_paths).current is None
    assert not data_paths.catalog.exists()


def test_pull_state_downloads_no_table_and_repeat_reads_only_catalog(machine_factory, bucket_client):
    machine_a, machine_b = machine_factory("a"), machine_factory("b")
    publish_month(machine_a.data_paths, AUGUST)
    write_raw(machine_a.data_paths, SEPTEMBER)
    write_attempt(machine_a.data_paths, SEPTEMBER, "gate")
    machine_a.push()

    machine_b.pull_state()

    assert Catalog.read(machine_b.data_paths).current.month == AUGUST
    assert read_contents(machine_b.data_paths.manifests) == read_contents(machine_a.data_paths.manifests)
    assert RunAttempt.read(machine_b.data_paths, SEPTEMBER).state == "gate"
    assert read_labels(machine_b.data_paths.root) == []
    bucket_client.server.reset()
    machine_b.pull_state()
    assert bucket_client.server.get_requested_keys("GET", "HEAD") == [CATALOG_KEY]


def test_pull_state_keeps_newer_and_locked_manifests(machine_factory):
    machine_a, machine_b = machine_factory("a"), machine_factory("b")
    write_raw(machine_b.data_paths, AUGUST)
    write_raw(machine_a.data_paths, AUGUST, 2)
    write_raw(machine_a.data_paths, SEPTEMBER)
    write_raw(machine_b.data_paths, SEPTEMBER, 2)
    machine_a.push()
    original_contents = read_contents(machine_b.data_paths.manifests)

    with lock_month_in_thread(machine_b.data_paths, AUGUST):
        machine_b.pull_state()
    assert read_contents(machine_b.data_paths.manifests) == original_contents

    machine_b.pull_state()
    assert read_contents(machine_b.data_paths.manifests) == original_contents | {
        "2026-08.json": machine_a.data_paths.get_manifest_path(AUGUST).read_bytes()
    }


def test_pull_state_with_newer_release_does_not_break_local_run(machine_factory, bucket_client):
    machine_a, machine_b = machine_factory("a"), machine_factory("b")
    machine_a.publish_and_push_month(JULY)
    machine_b.publish_and_push_month(SEPTEMBER)

    refresh_mirror(machine_a.pull_state().data_paths)
    machine_a.publish_and_push_month(AUGUST)

    assert read_labels(machine_a.data_paths.gold / "dim_cnae.parquet") == ["2026-07 v1"]
    assert read_labels(machine_a.pull_gold().data_paths.gold) == bucket_client.read_labels("gold/")
    assert bucket_client.read_labels("gold/fct_resumo_mensal/") == ["2026-07 v1", "2026-08 v1", "2026-09 v1"]


def test_pull_gold_reproduces_gold_and_downloads_it_once(machine_factory, bucket_client):
    machine_a, machine_b = machine_factory("a"), machine_factory("b")
    publish_month(machine_a.data_paths, AUGUST)
    publish_month(machine_a.data_paths, SEPTEMBER)
    add_feed(machine_a.data_paths, SEPTEMBER)
    write_audit_trail(machine_a.data_paths, SEPTEMBER, "r1")
    machine_a.push()

    machine_b.pull_gold()

    assert read_contents(machine_b.data_paths.gold) == read_contents(machine_a.data_paths.gold)
    assert machine_b.data_paths.warehouse.exists()
    bucket_client.server.reset()
    machine_b.pull_gold()
    assert bucket_client.server.get_requested_keys("GET", "HEAD") == [CATALOG_KEY]
    assert machine_b.push().uploaded_count == 0


def test_run_summary_includes_runs_of_every_machine(machine_factory, bucket_client):
    machine_a, machine_b = machine_factory("a"), machine_factory("b")
    for machine, month in ((machine_a, AUGUST), (machine_b, SEPTEMBER)):
        write_audit_trail(machine.data_paths, month, f"run {month}")
        machine.publish_and_push_month(month)

    machine_a.pull_gold().push()
    machine_b.push()

    runs = pq.read_table(machine_a.data_paths.gold / "dq_resumo_execucao.parquet")["invocation_id"].to_pylist()
    assert runs == ["run 2026-08", "run 2026-09"]
    assert bucket_client.read_contents("gold/") == read_contents(machine_a.data_paths.gold)


def test_pull_keeps_newer_local_audit_file(machine_factory):
    machine_a = machine_factory()
    write_audit_trail(machine_a.data_paths, SEPTEMBER, "r1", check_count=1)
    machine_a.publish_and_push_month(SEPTEMBER)
    write_audit_trail(machine_a.data_paths, SEPTEMBER, "r1", check_count=3)

    [history_path] = list_files(machine_a.pull_gold().data_paths.gold / "dq_historico_testes")

    assert pq.read_metadata(history_path).num_rows == 3


def test_pull_month_downloads_only_its_raw_and_adjacent_registries(machine_factory):
    machine_a, machine_b = machine_factory("a", rfb_meses_retidos=5), machine_factory("b")
    releases = [publish_month(machine_a.data_paths, month) for month in MAY.list_months_through(SEPTEMBER)]
    machine_a.push()

    machine_b.pull_month(JUNE)

    assert read_labels(machine_b.data_paths.raw) == ["2026-06 v1"] * 3
    assert [len(read_labels(release.get_directory(machine_b.data_paths))) for release in releases] == [1, 1, 1, 0, 2]


def test_pull_adjacent_months_downloads_rejects_for_change_feed(machine_factory):
    machine_a, machine_b = machine_factory("a"), machine_factory("b")
    publish_month(machine_a.data_paths, AUGUST)
    manifest = Manifest.read(machine_a.data_paths, AUGUST)
    manifest.blocked_entities["estabelecimentos"] = manifest.entities["empresas"]
    manifest.write(machine_a.data_paths)
    write_table(
        machine_a.data_paths.get_rejects_directory("estabelecimentos", AUGUST) / "Estabelecimentos0.parquet", "rejected"
    )
    machine_a.push()

    machine_b.pull_adjacent_months(SEPTEMBER)

    assert read_labels(machine_b.data_paths.get_rejects_directory("estabelecimentos", AUGUST)) == ["rejected"]


def test_pull_month_downloads_nearest_complete_snapshot(machine_factory, bucket_client):
    machine_a = machine_factory()
    write_raw(machine_a.data_paths, JUNE)
    write_raw(machine_a.data_paths, JULY)
    write_raw(machine_a.data_paths, AUGUST)
    machine_a.push()
    bucket_client.delete_object(*bucket_client.list_keys("raw/bd/pib/mes_referencia=2026-08/"))

    assert read_labels(machine_factory("b").pull_month(SEPTEMBER).data_paths.raw) == ["2026-07 v1"]


def test_pull_month_replaces_local_raw_of_republished_month(machine_factory):
    machine_a, machine_b = machine_factory("a"), machine_factory("b")
    machine_a.publish_and_push_month(SEPTEMBER)
    machine_b.pull_month(SEPTEMBER).publish_and_push_month(SEPTEMBER, revision=2)

    machine_a.pull_month(SEPTEMBER)

    assert read_labels(machine_a.data_paths.raw / "rfb") == ["2026-09 v2"]
    assert read_labels(machine_a.data_paths.gold) == ["2026-09 v2"] * 3


def test_raw_with_unexpected_row_count_is_discarded(machine_factory):
    machine_a = machine_factory()
    write_raw(machine_a.data_paths, SEPTEMBER)
    write_table(*list_files(machine_a.data_paths.raw / "rfb"), "two conversions", row_count=2)
    machine_a.push()

    machine_b = machine_factory("b").pull_month(SEPTEMBER)

    assert (read_labels(machine_b.data_paths.raw / "rfb"), read_labels(machine_b.data_paths.raw / "bd")) == (
        [],
        ["2026-09 v1"],
    )


@pytest.mark.parametrize("seed", range(2))
def test_interleaved_runs_on_separate_machines_produce_every_feed(machine_factory, bucket_client, seed):
    months = JUNE.list_months_through(SEPTEMBER)

    def iter_run_steps(machine, month):
        yield machine.pull_month(month)
        yield publish_month(machine.data_paths, month, backfill=months)
        yield machine.push()
        yield machine.pull_adjacent_months(month)
        catalog = Catalog.read(machine.data_paths)
        for feed_month in (month, month.add_months(1)):
            if {feed_month.add_months(-1), feed_month} <= catalog.months.keys() and not catalog.get_feed_partition(
                feed_month
            ):
                yield add_feed(machine.data_paths, feed_month)
        yield machine.push()
        yield prune_data_directory(machine.data_paths, machine.settings)

    rng, runs = (
        random.Random(seed),
        [iter_run_steps(machine_factory(month, rfb_meses_retidos=1), month) for month in months],
    )
    while runs:
        if next(selected_run := rng.choice(runs), "done") == "done":
            runs.remove(selected_run)

    assert bucket_client.read_labels("gold/fct_mudancas/") == ["2026-07 feed", "2026-08 feed", "2026-09 feed"]
    assert bucket_client.read_labels("gold/fct_resumo_mensal/") == [f"{month} v1" for month in months]
    assert read_contents(machine_factory("reader").pull_gold().data_paths.gold) == bucket_client.read_contents("gold/")


def test_rollback_of_republished_month_from_empty_directory_restores_feed(machine_factory):
    machine_a, machine_b = machine_factory("a"), machine_factory("b")
    publish_month(machine_a.data_paths, AUGUST)
    publish_month(machine_a.data_paths, SEPTEMBER)
    add_feed(machine_a.data_paths, SEPTEMBER)
    machine_a.publish_and_push_month(SEPTEMBER, revision=2)

    roll_back_catalog(machine_b.pull_gold(with_rollback_target=True).data_paths)

    assert read_labels(machine_b.data_paths.gold) == [
        "2026-09 v1",
        "2026-09 v1",
        "2026-09 feed",
        "2026-08 v1",
        "2026-09 v1",
    ]


def test_rollback_of_every_build_of_month_from_empty_directory(machine_factory):
    machine_a, machine_b = machine_factory("a"), machine_factory("b")
    machine_a.publish_and_push_month(AUGUST)
    for edition in (1, 2, 3):
        machine_a.publish_and_push_month(SEPTEMBER, edition)

    roll_back_catalog(machine_b.pull_gold(with_rollback_target=True).data_paths, SEPTEMBER)

    assert set(read_labels(machine_b.data_paths.gold)) == {"2026-08 v1"}


def test_pull_audit_trail_downloads_no_table(machine_factory):
    machine_a, machine_b = machine_factory("a"), machine_factory("b")
    write_audit_trail(machine_a.data_paths, AUGUST, "run", check_count=2)
    machine_a.publish_and_push_month(AUGUST)

    machine_b.pull_state().pull_audit_trail()

    assert [
        result.name for result in read_latest_results(machine_b.data_paths, Catalog.read(machine_b.data_paths), AUGUST)
    ] == ["check 0", "check 1"]
    assert not list(machine_b.data_paths.releases.rglob("*.parquet"))


def test_download_with_checksum_mismatch_is_discarded(machine_factory, bucket_client):
    machine_a, machine_b = machine_factory("a"), machine_factory("b")
    machine_a.publish_and_push_month(AUGUST)
    machine_b.pull_gold()
    key = f"_releases/{machine_a.publish_and_push_month(SEPTEMBER).id}/dim_cnae.parquet"
    bucket_client.put_object(key, bucket_client.get_object(key)[::-1], Metadata=bucket_client.get_metadata(key))

    with pytest.raises(TransientError, match="does not match its sha256"):
        machine_b.pull_gold()

    assert not list((machine_b.data_paths.root / key).parent.glob("*dim_cnae*"))
    assert read_labels(machine_b.data_paths.gold) == ["2026-08 v1"] * 3


def test_pull_restores_corrupt_local_table(machine_factory):
    machine_a = machine_factory()
    machine_a.publish_and_push_month(SEPTEMBER)
    (machine_a.data_paths.gold / "dim_cnae.parquet").write_bytes(b"overwritten by a spreadsheet")

    assert read_labels(machine_a.pull_gold().data_paths.gold) == ["2026-09 v1"] * 3


def test_table_missing_from_bucket_is_reported_and_can_be_rebuilt(machine_factory, bucket_client):
    bucket_client.delete_object(
        f"_releases/{machine_factory('a').publish_and_push_month(SEPTEMBER).id}/dim_cnae.parquet"
    )
    machine_b = machine_factory("b")

    with pytest.raises(RfbError, match=r"dim_cnae\.parquet is missing.*--month 2026-09"):
        machine_b.pull_gold()

    machine_b.pull_month(SEPTEMBER).publish_and_push_month(SEPTEMBER)
    assert bucket_client.read_release_labels() == ["2026-09 v1"] * 2


@pytest.mark.parametrize("unsafe_path", ["../../../../../fora", "{tmp}/fora", "..\\fora"])
@pytest.mark.parametrize(
    ("document", "file_stem"), [(CATALOG_KEY, "dim_cnae"), ("raw/_manifestos/2026-09.json", "Empresas0")]
)
def test_path_traversal_in_document_is_rejected_and_not_stored(
    machine_factory, bucket_client, tmp_path, document, file_stem, unsafe_path
):
    machine_factory("a").publish_and_push_month(SEPTEMBER)
    escaped_path = json.dumps(unsafe_path.format(tmp=tmp_path))[1:-1]
    bucket_client.put_object(
        document, bucket_client.get_object(document).replace(file_stem.encode(), escaped_path.encode())
    )
    machine_b = machine_factory("b")

    with pytest.raises(RfbError, match="invalid path in a data directory"):
        machine_b.pull_month(SEPTEMBER)
    assert not (machine_b.data_paths.root / document).exists()


def test_unrecognized_keys_are_ignored(machine_factory, bucket_client):
    machine_a = machine_factory()
    machine_a.publish_and_push_month(SEPTEMBER)
    remove_path(machine_a.data_paths.root)
    rejects_prefix = "raw/_rejeitos/empresas/mes_referencia=2026-09"
    for key in (
        "_historico/linhagem/../x.parquet",
        "raw/_manifestos/notas.json",
        f"{rejects_prefix}/",
        f"{rejects_prefix}/.DS_Store",
    ):
        bucket_client.put_object(key, b"x")

    machine_a.pull_month(SEPTEMBER).push()

    assert b"x" not in read_contents(machine_a.data_paths.root).values()
    assert read_labels(machine_a.data_paths.raw) == ["2026-09 v1"] * 3
