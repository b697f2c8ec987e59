import hashlib
import random
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from werkzeug.serving import make_server
from werkzeug.wrappers import Response

from rfb_assets.errors import BlockingCheckError, RfbError, TransientError
from rfb_assets.s3 import bucket, clients, retention, transfers
from rfb_assets.s3.push import SyncResult, push_data_directory
from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.documents import get_utc_now
from rfb_assets.storage.files import remove_path
from rfb_assets.storage.locks import lock_month
from rfb_assets.storage.releases import roll_back_catalog
from rfb_assets.storage.retention import prune_data_directory
from tests.s3.machines import (
    AUGUST,
    JULY,
    JUNE,
    MAY,
    SEPTEMBER,
    TABLES,
    add_feed,
    publish_month,
    read_contents,
    write_attempt,
    write_audit_trail,
    write_raw,
    write_table,
)
from tests.support.locks import lock_month_in_thread
from tests.support.releases import add_feeds

CATALOG_KEY = "_releases/catalogo.json"
WRITE_METHODS = ("PUT", "COPY", "POST", "DELETE")
ACCESS_DENIED = (403, "AccessDenied")


def get_raw_prefix(month):
    return f"raw/rfb/empresas/mes_referencia={month}/"


def test_push_uploads_raw_and_gold(machine_factory, bucket_client):
    machine_a = machine_factory()
    publish_month(machine_a.data_paths, AUGUST)
    publish_month(machine_a.data_paths, SEPTEMBER)
    add_feed(machine_a.data_paths, SEPTEMBER)
    write_audit_trail(machine_a.data_paths, SEPTEMBER, "r1")
    write_attempt(machine_a.data_paths, SEPTEMBER, "passed")
    raw_contents = read_contents(machine_a.data_paths.raw)
    write_table(machine_a.data_paths.get_download_directory(SEPTEMBER) / "Empresas0.zip", "a download")

    result = machine_a.push()

    assert bucket_client.read_contents("gold/") == read_contents(machine_a.data_paths.gold)
    assert bucket_client.read_contents("raw/") == raw_contents
    assert bucket_client.read_json("_estado/tentativas/2026-09.json")["estado"] == "passed"
    uploaded_contents = [
        content for key, content in bucket_client.read_contents().items() if not key.startswith("gold/")
    ]
    assert result == SyncResult(len(uploaded_contents), 0, sum(map(len, uploaded_contents)), SEPTEMBER)
    table_key = "gold/dim_cnae.parquet"
    assert (
        bucket_client.get_metadata(table_key)["sha256"]
        == hashlib.sha256(bucket_client.get_object(table_key)).hexdigest()
    )


def test_second_push_writes_and_hashes_nothing(machine_factory, bucket_client, monkeypatch):
    machine_a = machine_factory()
    publish_month(machine_a.data_paths, SEPTEMBER)
    first_result = machine_a.push()
    bucket_client.server.reset()
    monkeypatch.setattr(transfers, "compute_sha256", lambda path: pytest.fail(f"{path} was hashed again"))

    assert machine_a.push() == SyncResult(0, first_result.uploaded_count, 0, SEPTEMBER)
    assert bucket_client.server.get_requested_keys(*WRITE_METHODS) == []


def test_push_without_etag_cache_compares_hashes_and_uploads_nothing(machine_factory, bucket_client):
    machine_a = machine_factory()
    machine_a.publish_and_push_month(SEPTEMBER)
    remove_path(machine_a.data_paths.root / "_estado" / "s3")
    bucket_client.server.reset()

    assert machine_a.push().uploaded_count == 0
    assert bucket_client.server.get_requested_keys(*WRITE_METHODS) == []


def test_push_repairs_deleted_and_overwritten_objects(machine_factory, bucket_client):
    machine_a = machine_factory()
    release = machine_a.publish_and_push_month(SEPTEMBER)
    original_contents = bucket_client.read_contents()
    bucket_client.delete_object(*bucket_client.list_keys(get_raw_prefix(SEPTEMBER)))
    for key in (f"_releases/{release.id}/dim_cnae.parquet", "gold/dim_cnae.parquet"):
        bucket_client.put_object(key, bytes(len(original_contents[key])))

    assert machine_a.push().uploaded_count == 2
    assert bucket_client.read_contents() == original_contents


def test_corrupt_local_table_does_not_replace_released_object(machine_factory, bucket_client):
    machine_a = machine_factory()
    machine_a.publish_and_push_month(SEPTEMBER)
    (machine_a.data_paths.gold / "dim_cnae.parquet").write_bytes(b"overwritten by a spreadsheet")

    assert machine_a.push().uploaded_count == 0
    assert bucket_client.read_release_labels() == ["2026-09 v1"] * 2


def test_files_are_uploaded_before_documents_and_version_file_is_last(machine_factory, bucket_client):
    machine_factory().publish_and_push_month(SEPTEMBER)

    uploads, copies = bucket_client.server.get_requested_keys("PUT"), bucket_client.server.get_requested_keys("COPY")
    assert uploads[3] == "raw/_manifestos/2026-09.json"
    assert uploads[-1] == CATALOG_KEY
    assert bucket_client.server.get_requested_keys(*WRITE_METHODS) == uploads + copies
    assert {key.split("/")[0] for key in copies} == {"gold"}
    assert copies[-1] == "gold/_versao.json"


@pytest.mark.parametrize(
    ("method", "failing_key"),
    [
        *(("PUT", key) for key in ("_manifestos/2026-09.json", "/dim_cnae.parquet", CATALOG_KEY)),
        *(("PUT", key) for key in ("gold/dim_cnae.parquet", "gold/_versao.json")),
        ("DELETE", "/dim_cnae.parquet"),
    ],
)
def test_interrupted_push_leaves_complete_release_and_next_push_finishes(
    machine_factory, bucket_client, method, failing_key
):
    machine_a = machine_factory()
    publish_month(machine_a.data_paths, JULY)
    machine_a.publish_and_push_month(AUGUST)
    publish_month(machine_a.data_paths, SEPTEMBER)
    bucket_client.server.add_hook(method, failing_key, lambda: ACCESS_DENIED)

    with pytest.raises(RfbError, match="AccessDenied"):
        machine_a.push()

    assert bucket_client.read_release_labels() == ["2026-09 v1" if method == "DELETE" else "2026-08 v1"] * 2
    machine_a.push()
    assert bucket_client.read_release_labels() == ["2026-09 v1"] * 2
    assert bucket_client.read_contents("gold/") == read_contents(machine_a.data_paths.gold)


def test_stale_machine_overwrites_no_newer_object(machine_factory, bucket_client):
    stale_machine, current_machine = machine_factory("stale"), machine_factory("fresh")
    publish_month(stale_machine.data_paths, AUGUST)
    write_audit_trail(stale_machine.data_paths, AUGUST, "r1")
    write_attempt(stale_machine.data_paths, AUGUST, "fault")
    stale_machine.push()
    current_machine.pull_month(AUGUST)
    publish_month(current_machine.data_paths, AUGUST, revision=2)
    write_audit_trail(current_machine.data_paths, AUGUST, "r1", 2)
    write_attempt(current_machine.data_paths, AUGUST, "passed")
    current_machine.publish_and_push_month(SEPTEMBER)
    bucket_client.server.reset()

    assert stale_machine.push().month == SEPTEMBER
    assert bucket_client.server.get_requested_keys(*WRITE_METHODS) == []
    assert bucket_client.read_labels(get_raw_prefix(AUGUST)) == ["2026-08 v2"]


def test_reconversion_is_uploaded_and_not_reverted_by_stale_machine(machine_factory, bucket_client):
    machine_a, machine_b = machine_factory("a"), machine_factory("b")
    machine_a.publish_and_push_month(SEPTEMBER)
    write_raw(machine_b.pull_month(SEPTEMBER).data_paths, SEPTEMBER, label="2026-09 v9")
    machine_b.push()

    machine_a.pull_state().push()

    assert bucket_client.read_labels(get_raw_prefix(SEPTEMBER)) == ["2026-09 v9"]


def test_rollback_is_uploaded_and_not_reverted_by_stale_machine(machine_factory, bucket_client):
    machine_a, machine_b = machine_factory("a"), machine_factory("b")
    machine_a.publish_and_push_month(AUGUST)
    publish_month(machine_a.data_paths, SEPTEMBER, tables=(*TABLES, "mart_novo.parquet"))
    add_feed(machine_a.data_paths, SEPTEMBER)
    machine_a.push()
    bucket_client.put_object("gold/notas.txt", b"user data")

    roll_back_catalog(machine_b.pull_gold(with_rollback_target=True).data_paths)

    for machine in (machine_b, machine_a):
        assert machine.push().month == AUGUST
        assert bucket_client.read_labels("gold/") == ["2026-08 v1"] * 3
        assert bucket_client.read_release_labels() == ["2026-08 v1"] * 2
    assert bucket_client.get_object("gold/notas.txt") == b"user data"


def test_parts_of_replaced_partition_are_deleted_after_failed_push(machine_factory, bucket_client):
    machine_a = machine_factory()
    machine_a.publish_and_push_month(SEPTEMBER)
    bucket_client.put_object(f"{get_raw_prefix(SEPTEMBER)}notas.txt", b"user data")
    write_raw(machine_a.data_paths, SEPTEMBER, revision=2)
    bucket_client.server.add_hook("DELETE", ".parquet", lambda: ACCESS_DENIED)
    with pytest.raises(RfbError):
        machine_a.push()

    machine_a.push()

    assert (
        bucket_client.read_labels(get_raw_prefix(SEPTEMBER)) == bucket_client.read_labels("raw/bd/") == ["2026-09 v2"]
    )
    assert sorted(bucket_client.read_labels("raw/_rejeitos/")) == ["2026-09 v1", "2026-09 v2"]
    assert bucket_client.get_object(f"{get_raw_prefix(SEPTEMBER)}notas.txt") == b"user data"


@pytest.mark.parametrize("is_later_first", [True, False])
def test_later_of_two_concurrent_ingestions_wins(machine_factory, bucket_client, is_later_first):
    earlier, later = machine_factory("a"), machine_factory("b")
    write_raw(earlier.data_paths, SEPTEMBER, revision=1)
    write_raw(later.data_paths, SEPTEMBER, revision=2)
    winner, loser = (later, earlier) if is_later_first else (earlier, later)
    bucket_client.server.add_hook("PUT", "_manifestos/2026-09.json", winner.push)

    loser.push()

    assert bucket_client.read_contents("raw/rfb/") == read_contents(later.data_paths.raw / "rfb")
    assert (
        bucket_client.get_object("raw/_manifestos/2026-09.json")
        == later.data_paths.get_manifest_path(SEPTEMBER).read_bytes()
    )


def test_retention_prunes_bucket_and_expired_files_are_not_uploaded_again(machine_factory, bucket_client):
    machine_a = machine_factory()
    release_ids = []
    for month in MAY.list_months_through(SEPTEMBER):
        release_ids.append(machine_a.publish_and_push_month(month).id)
        add_feeds(machine_a.data_paths)
        machine_a.push()

    assert machine_a.push().uploaded_count == 0
    assert bucket_client.read_labels("raw/rfb/") == ["2026-08 v1", "2026-09 v1"]
    # July's registry is kept, because August is retained and may be republished.
    assert [len(bucket_client.read_labels(f"_releases/{release_id}/")) for release_id in release_ids] == [0, 0, 1, 2, 2]
    for retained_prefix in ("raw/bd/", "raw/_rejeitos/", "raw/_manifestos/", "gold/fct_resumo_mensal/"):
        assert len(bucket_client.list_keys(retained_prefix)) == 5


def test_abandoned_objects_are_deleted_after_one_week(machine_factory, bucket_client, monkeypatch):
    machine_a = machine_factory()
    machine_a.publish_and_push_month(SEPTEMBER)
    abandoned_key, user_key = "_releases/2026-10.0123456789ab/dim_cnae.parquet", "_releases/notas/leia.txt"
    bucket_client.put_object(abandoned_key, b"x")
    bucket_client.put_object(user_key, b"x")
    machine_a.push()
    assert {abandoned_key, user_key} <= bucket_client.list_keys()

    monkeypatch.setattr(retention, "get_utc_now", lambda: get_utc_now() + timedelta(days=8))
    machine_a.push()
    assert {abandoned_key, user_key} & bucket_client.list_keys() == {user_key}


@pytest.mark.parametrize(
    "interleaved_key", ["_manifestos/2026-08.json", CATALOG_KEY, "gold/dim_cnae.parquet", "gold/_versao.json"]
)
def test_concurrent_pushes_of_different_months_both_succeed(machine_factory, bucket_client, interleaved_key):
    machine_a, machine_b = machine_factory("a"), machine_factory("b")
    publish_month(machine_a.data_paths, AUGUST)
    publish_month(machine_b.data_paths, SEPTEMBER)
    bucket_client.server.add_hook("PUT", interleaved_key, machine_b.push)

    assert machine_a.push().month == SEPTEMBER

    assert bucket_client.read_labels("gold/") == ["2026-09 v1", "2026-09 v1", "2026-08 v1", "2026-09 v1"]
    assert bucket_client.read_release_labels() == ["2026-09 v1"] * 2


def test_four_concurrent_pushes_converge_on_newest_month_with_full_history(machine_factory, bucket_client):
    machines = {month: machine_factory(month) for month in JUNE.list_months_through(SEPTEMBER)}
    for month, machine in machines.items():
        publish_month(machine.data_paths, month)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda machine: machine.push(), machines.values()))

    assert bucket_client.read_labels("gold/fct_resumo_mensal/") == [f"{month} v1" for month in machines]
    assert bucket_client.read_release_labels() == bucket_client.read_labels("gold/")[:2] == ["2026-09 v1"] * 2


def test_catalog_write_conflict_is_retried_up_to_limit(machine_factory, bucket_client):
    machine_a = machine_factory()
    bucket_client.server.add_hook("PUT", CATALOG_KEY, lambda: (409, "ConditionalRequestConflict"))
    machine_a.publish_and_push_month(AUGUST)
    for _ in range(50):
        bucket_client.server.add_hook("PUT", CATALOG_KEY, lambda: (409, "ConditionalRequestConflict"))

    with pytest.raises(TransientError, match="changed 10 times"):
        machine_a.publish_and_push_month(SEPTEMBER)
    assert bucket_client.read_release_labels() == ["2026-08 v1"] * 2


def test_push_skips_month_locked_by_another_run(machine_factory, bucket_client):
    machine_a = machine_factory()
    write_raw(machine_a.data_paths, AUGUST)
    write_raw(machine_a.data_paths, SEPTEMBER)

    with lock_month_in_thread(machine_a.data_paths, AUGUST), lock_month(machine_a.data_paths, SEPTEMBER):
        assert machine_a.push().month is None

    assert bucket_client.read_labels("raw/") == ["2026-09 v1"] * 3
    assert bucket_client.list_keys("raw/_manifestos/") == {"raw/_manifestos/2026-09.json"}


def test_release_and_prune_during_push_do_not_break_it(machine_factory, bucket_client):
    machine_a = machine_factory()
    publish_month(machine_a.data_paths, JULY, tables=[f"t{index}.parquet" for index in range(9)])

    def publish_two_months_and_prune():
        publish_month(machine_a.data_paths, AUGUST)
        publish_month(machine_a.data_paths, SEPTEMBER)
        prune_data_directory(machine_a.data_paths, machine_a.settings)

    bucket_client.server.add_hook("PUT", "/t0.parquet", publish_two_months_and_prune)
    machine_a.push()

    assert bucket_client.read_release_labels() == ["2026-07 v1"] * 9
    assert machine_a.push().month == SEPTEMBER


def test_incomplete_month_does_not_replace_complete_month_in_bucket(machine_factory, bucket_client):
    machine_factory("a").publish_and_push_month(AUGUST)

    with pytest.raises(BlockingCheckError, match="2026-09 is incomplete"):
        machine_factory("b").publish_and_push_month(SEPTEMBER, is_complete=False)
    assert bucket_client.read_release_labels() == ["2026-08 v1"] * 2


def test_catalog_is_not_updated_when_release_file_is_missing(machine_factory, bucket_client):
    machine_a = machine_factory()
    machine_a.publish_and_push_month(AUGUST)
    (publish_month(machine_a.data_paths, SEPTEMBER).get_directory(machine_a.data_paths) / "dim_cnae.parquet").unlink()

    with pytest.raises(RfbError, match=r"dim_cnae\.parquet is neither in"):
        machine_a.push()
    assert Catalog.parse(bucket_client.get_object(CATALOG_KEY), CATALOG_KEY).current.month == AUGUST


def test_mirrored_history_is_kept_when_its_source_is_missing(machine_factory, bucket_client):
    machine_a = machine_factory("a")
    august = machine_a.publish_and_push_month(AUGUST)
    machine_a.publish_and_push_month(SEPTEMBER)
    bucket_client.delete_object(f"_historico/fct_resumo_mensal/{august.id}.parquet")

    machine_factory("b").push()

    assert bucket_client.read_labels("gold/fct_resumo_mensal/") == ["2026-08 v1", "2026-09 v1"]


def test_corrupt_catalog_in_bucket_is_not_modified(machine_factory, bucket_client):
    bucket_client.put_object(CATALOG_KEY, b"{")

    with pytest.raises(RfbError, match=r"catalogo\.json is corrupt"):
        machine_factory().publish_and_push_month(SEPTEMBER)
    assert bucket_client.read_contents() == {CATALOG_KEY: b"{"}


def test_large_file_uses_multipart_upload_copy_and_download(machine_factory, bucket_client, tmp_path, monkeypatch):
    monkeypatch.setattr(bucket, "PART_BYTES", 5 << 20)  # This is the minimum part size of an S3 multipart upload.
    (large_path := tmp_path / "large").write_bytes(random.Random(0).randbytes(6 << 20))
    machine_a = machine_factory()
    machine_a.publish_and_push_month(SEPTEMBER, files={"grande.bin": large_path})

    assert bucket_client.server.get_requested_keys("COPY").count("gold/grande.bin") == 2
    assert (
        bucket_client.get_metadata("gold/grande.bin")["sha256"] == hashlib.sha256(large_path.read_bytes()).hexdigest()
    )
    assert bucket_client.get_object("gold/grande.bin") == large_path.read_bytes()
    assert (machine_factory("b").pull_gold().data_paths.gold / "grande.bin").read_bytes() == large_path.read_bytes()
    assert machine_a.push().uploaded_count == 0


def test_listings_are_paginated(machine_factory, bucket_client, monkeypatch):
    machine_a = machine_factory()
    machine_a.publish_and_push_month(SEPTEMBER)
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")
    assert bucket_client.client.list_objects_v2(Bucket=bucket_client.bucket)["IsTruncated"]
    bucket_client.server.reset()

    machine_a.push()

    assert bucket_client.server.get_requested_keys(*WRITE_METHODS) == []


@pytest.mark.parametrize(
    ("unset_settings", "expected_message"),
    [
        (["aws_secret_access_key"], "needs AWS_SECRET_ACCESS_KEY,"),
        (["aws_access_key_id", "aws_secret_access_key"], "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"),
    ],
)
def test_missing_credentials_fail_by_name_before_any_request(
    machine_factory, bucket_client, unset_settings, expected_message
):
    bucket_client.server.reset()
    with pytest.raises(RfbError, match=expected_message):
        machine_factory(**dict.fromkeys(unset_settings)).push()
    assert bucket_client.server.requests == []


@pytest.mark.parametrize(
    ("url", "message"),
    [("s3://absent/x", "NoSuchBucket"), ("a/directory", "not a bucket"), ("s3://no spaces/x", "not a valid bucket")],
)
def test_invalid_bucket_is_a_permanent_error(machine_factory, url, message):
    machine_a = machine_factory()
    with pytest.raises(RfbError, match=message) as caught:
        push_data_directory(machine_a.data_paths, machine_a.settings, url)
    assert not isinstance(caught.value, TransientError)


def test_unreachable_store_is_a_transient_error(machine_factory, monkeypatch):
    monkeypatch.setattr(clients, "MAX_REQUEST_ATTEMPTS", 1)
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        with pytest.raises(TransientError, match="Cannot reach s3://"):
            machine_factory(aws_endpoint_url=f"http://127.0.0.1:{closed_socket.getsockname()[1]}").push()


def test_untrusted_certificate_is_a_permanent_error(machine_factory, monkeypatch):
    monkeypatch.setattr(clients, "MAX_REQUEST_ATTEMPTS", 1)
    server = make_server("127.0.0.1", 0, Response(), ssl_context="adhoc")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        with pytest.raises(RfbError, match="AWS_CA_BUNDLE") as caught:
            machine_factory(aws_endpoint_url=f"https://127.0.0.1:{server.port}").push()
    finally:
        server.shutdown()
    assert not isinstance(caught.value, TransientError)


def test_importing_data_store_does_not_import_boto3():
    code = "import sys, rfb_assets.s3.data_store; assert not {'boto3', 'botocore'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
