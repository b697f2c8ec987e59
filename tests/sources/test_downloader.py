"""Test that zips download completely, in order and without repeated bytes, under injected server faults."""

import subprocess
import sys
import threading
from contextlib import closing

import pytest

from rfb_assets.errors import TransientError
from rfb_assets.sources import SourceChangedError
from rfb_assets.sources.concurrency_limiter import AdaptiveConcurrencyLimiter
from rfb_assets.sources.http_client import ServerOverloadedError
from tests.sources.support import (
    ALL_ZIP_NAMES,
    KIB,
    LARGE_ZIP,
    MONTH,
    REPOSITORY_ROOT,
    download_month,
    list_requested_ranges,
    open_source,
    publish_files,
)
from tests.support.servers import EMPTY_200, StubResponse

SIZE = 512 * KIB
TIMEOUT_S = 20


def intercept_downloads_after(fault_config, download_count, handler):
    """Call `handler` before each download request, except for the first `download_count` requests."""
    fault_config.intercept = lambda request: (
        handler() if request.method == "GET" and len(fault_config.downloads) > download_count else None
    )


def create_partial_download(url, fault_config, cache_directory):
    """Fail a download after its first two ranges, then clear the faults and the request log."""
    intercept_downloads_after(fault_config, 2, lambda: EMPTY_200)
    with pytest.raises(TransientError, match=f"{url}{MONTH}/{LARGE_ZIP}"):
        download_month(open_source(url, {"max_attempts_without_progress": 2}, rfb_conexoes=1), cache_directory)
    fault_config.intercept = None
    fault_config.requests.clear()


def test_each_byte_is_transferred_and_stored_once(share_directory, url, fault_config, cache_directory):
    contents = publish_files(share_directory, {LARGE_ZIP: SIZE + 1, "Cnaes.zip": 1, "Paises.zip": 0})
    byte_counts = []
    assert download_month(open_source(url), cache_directory, byte_counts.append) == contents
    assert sum(byte_counts) == fault_config.bytes_sent == SIZE + 2
    assert sum(path.stat().st_size for path in cache_directory.iterdir()) < SIZE + KIB
    assert all(request.headers["accept-encoding"] == "identity" for request in fault_config.downloads)
    assert all(request.headers["if-range"] for request in fault_config.downloads)


@pytest.mark.parametrize("seed", range(2))
def test_download_succeeds_at_50_percent_error_and_disconnect_rates(
    share_directory, url, fault_config, cache_directory, seed
):
    contents = publish_files(share_directory, dict.fromkeys(ALL_ZIP_NAMES, 5 * KIB) | {LARGE_ZIP: SIZE})
    vars(fault_config).update(seed=seed, error_rate=0.5, empty_rate=0.05, disconnect_rate=0.5)
    byte_counts = []
    assert (
        download_month(open_source(url, {"max_attempts_without_progress": 40}), cache_directory, byte_counts.append)
        == contents
    )
    assert sum(byte_counts) == sum(map(len, contents.values()))


def test_stalled_streams_resume_over_fewer_connections(share_directory, url, fault_config, cache_directory, caplog):
    caplog.set_level("INFO", "rfb_assets")
    contents = publish_files(share_directory, {LARGE_ZIP: 128 * KIB})
    source = open_source(url, {"read_timeout_s": 0.15})
    files = source.list_files(MONTH).files
    fault_config.stall_rate, fault_config.stall_s = 1, TIMEOUT_S
    intercept_downloads_after(fault_config, 3, lambda: setattr(fault_config, "stall_rate", 0))
    assert download_month(source, cache_directory, files=files) == contents
    assert "reducing concurrency to 3 of 4 connections" in caplog.text


def test_limit_decreases_on_overload_and_increases_after_recovery_bytes():
    limiter, limits = AdaptiveConcurrencyLimiter(3, recovery_bytes=20), []
    for _ in range(3):
        with pytest.raises(ServerOverloadedError), limiter.acquire(0):
            raise ServerOverloadedError("timeout")
        limits.append(limiter.limit)
    for _ in range(6):
        limiter.record_bytes(10)
        limits.append(limiter.limit)
    assert limits == [2, 1, 1, 1, 2, 2, 3, 3, 3]


def test_concurrency_converges_to_one_when_the_server_rejects_more(share_directory, url, fault_config, cache_directory):
    contents = publish_files(share_directory, {LARGE_ZIP: SIZE})
    connection_lock, rejections = threading.Lock(), []

    def reject_concurrent_request():
        if not connection_lock.acquire(blocking=False):
            rejections.append(1)
            return StubResponse(429)
        threading.Event().wait(0.01)
        return connection_lock.release()

    intercept_downloads_after(fault_config, 0, reject_concurrent_request)
    assert download_month(open_source(url, {"recovery_bytes": 2 * SIZE}), cache_directory) == contents
    assert len(rejections) <= 3 + 2 + 1


def test_single_large_file_uses_every_connection(share_directory, url, fault_config, cache_directory):
    contents = publish_files(share_directory, {LARGE_ZIP: SIZE})
    barrier = threading.Barrier(4, timeout=TIMEOUT_S)

    def wait_for_all_connections(request):
        if request in fault_config.downloads[:4]:
            barrier.wait()

    fault_config.intercept = wait_for_all_connections
    assert download_month(open_source(url, {"range_bytes": 10 * SIZE}), cache_directory) == contents
    assert not barrier.broken


def test_files_are_requested_in_the_given_order(share_directory, url, fault_config, cache_directory):
    publish_files(share_directory, dict.fromkeys(["Cnaes.zip", "Paises.zip", "Simples.zip"], 10))
    source = open_source(url, rfb_conexoes=1)
    assert list(download_month(source, cache_directory, files=source.list_files(MONTH).files[::-1])) == [
        "Simples.zip",
        "Paises.zip",
        "Cnaes.zip",
    ]


def test_downloads_continue_while_the_generator_is_suspended(share_directory, url, cache_directory):
    publish_files(share_directory, {"Cnaes.zip": 10, LARGE_ZIP: SIZE})
    source, byte_counts, download_finished = open_source(url), [], threading.Event()

    def on_bytes(count):
        byte_counts.append(count)
        if sum(byte_counts) == SIZE + 10:
            download_finished.set()

    with closing(source.fetch_files(MONTH, source.list_files(MONTH).files, cache_directory, on_bytes)) as zips:
        next(zips)
        assert download_finished.wait(TIMEOUT_S)


def test_zip_is_yielded_when_complete_and_close_cancels_the_other_downloads(
    share_directory, url, fault_config, cache_directory
):
    publish_files(share_directory, {"Cnaes.zip": 10, LARGE_ZIP: SIZE})
    unblock_event, existing_threads = threading.Event(), set(threading.enumerate())
    fault_config.intercept = lambda request: (
        request.name == LARGE_ZIP and not unblock_event.wait(TIMEOUT_S) and StubResponse(403)
    )
    source = open_source(url)
    with closing(
        source.fetch_files(MONTH, source.list_files(MONTH).files, cache_directory, lambda count: None)
    ) as zips:
        assert next(zips)[0].name == "Cnaes.zip"
    unblock_event.set()
    for worker in set(threading.enumerate()) - existing_threads:
        worker.join(TIMEOUT_S)
    assert len(fault_config.downloads) <= 1 + 4
    assert not list(cache_directory.glob(f"{LARGE_ZIP}*"))


def test_cached_zip_is_reused_until_it_is_discarded(share_directory, url, fault_config, cache_directory):
    contents = publish_files(share_directory, {LARGE_ZIP: SIZE})
    source, byte_counts = open_source(url), []
    download_month(source, cache_directory)
    assert download_month(source, cache_directory, byte_counts.append) == contents
    assert sum(byte_counts) == fault_config.bytes_sent == SIZE
    source.discard(*source.list_files(MONTH).files, cache_directory)
    assert list(cache_directory.iterdir()) == []


def test_empty_200_loses_no_progress_and_the_next_run_resumes(share_directory, url, fault_config, cache_directory):
    contents = publish_files(share_directory, {LARGE_ZIP: SIZE})
    create_partial_download(url, fault_config, cache_directory)
    assert download_month(open_source(url), cache_directory) == contents
    assert min(list_requested_ranges(fault_config))[0] == 128 * KIB


@pytest.mark.parametrize("finished", [False, True])
def test_cached_data_of_another_version_is_deleted(share_directory, url, fault_config, cache_directory, finished):
    publish_files(share_directory, {LARGE_ZIP: SIZE})
    if finished:
        download_month(open_source(url), cache_directory)
    else:
        create_partial_download(url, fault_config, cache_directory)
    republished = publish_files(share_directory, {LARGE_ZIP: SIZE}, seed=1)
    assert download_month(open_source(url), cache_directory) == republished


@pytest.mark.parametrize("ignore_if_range", [False, True])
@pytest.mark.parametrize("new_size", [SIZE, 100])
def test_file_replaced_during_download_raises_source_changed_error(
    share_directory, url, fault_config, cache_directory, ignore_if_range, new_size
):
    publish_files(share_directory, {LARGE_ZIP: SIZE})
    fault_config.ignore_if_range, republished = ignore_if_range, {}
    intercept_downloads_after(
        fault_config,
        2,
        lambda: republished.update(republished or publish_files(share_directory, {LARGE_ZIP: new_size}, seed=1)),
    )
    source = open_source(url, rfb_conexoes=1)
    with pytest.raises(SourceChangedError, match=LARGE_ZIP):
        download_month(source, cache_directory)
    assert download_month(source, cache_directory) == republished


@pytest.mark.parametrize("disconnect_rate", [0, 0.5])
def test_download_succeeds_when_the_server_ignores_range(
    share_directory, url, fault_config, cache_directory, disconnect_rate
):
    contents = publish_files(share_directory, {LARGE_ZIP: SIZE})
    create_partial_download(url, fault_config, cache_directory)
    fault_config.ignore_range, fault_config.disconnect_rate, byte_counts = True, disconnect_rate, []
    assert download_month(open_source(url), cache_directory, byte_counts.append) == contents
    assert sum(byte_counts) == SIZE
    assert disconnect_rate or len(fault_config.downloads) <= 4


@pytest.mark.parametrize(
    "edit",
    [
        lambda headers: headers.update(etag=f"W/{headers['etag']}"),
        lambda headers: headers.update(etag=headers["etag"][:-1] + '-gzip"'),
        lambda headers: headers.update({"oc-etag": headers["etag"], "etag": '"proxy"'}),
        lambda headers: headers.pop("etag"),
    ],
    ids=["weak", "suffixed", "replaced", "dropped"],
)
def test_etag_rewritten_by_a_proxy_matches_the_listed_version(
    share_directory, url, fault_config, cache_directory, edit
):
    contents = publish_files(share_directory, {LARGE_ZIP: 40 * KIB})
    fault_config.edit_headers = edit
    assert download_month(open_source(url), cache_directory) == contents


@pytest.mark.parametrize(
    "response",
    [
        StubResponse(206, b"x" * 99, {"Content-Range": "bytes 1-99/100"}),
        StubResponse(206, b"x" * 100),
        StubResponse(206, b"x" * 100, {"Content-Range": "bytes 0-99/100", "Content-Encoding": "gzip"}),
        StubResponse(200, b"x" * 100, {"Content-Type": "text/html", "ETag": '"maintenance"'}),
        StubResponse(200, b"x" * 60),
    ],
    ids=["shifted", "no-content-range", "compressed", "html", "short"],
)
def test_response_that_does_not_match_the_range_is_discarded(
    share_directory, url, fault_config, cache_directory, response
):
    contents = publish_files(share_directory, {LARGE_ZIP: 100})
    fault_config.intercept = lambda request: request.method == "GET" and len(fault_config.downloads) == 1 and response
    assert download_month(open_source(url), cache_directory) == contents


def test_range_fails_after_the_maximum_resume_count(share_directory, url, fault_config, cache_directory):
    publish_files(share_directory, {LARGE_ZIP: 100})

    def build_one_byte_response():
        start, _ = list_requested_ranges(fault_config)[-1]
        return StubResponse(206, b"x", {"Content-Range": f"bytes {start}-{start}/100"})

    intercept_downloads_after(fault_config, 0, build_one_byte_response)
    with pytest.raises(TransientError, match=f"{url}{MONTH}/{LARGE_ZIP}.*RFB_MAX_RETOMADAS.*3 resumes"):
        download_month(open_source(url, rfb_max_retomadas=3), cache_directory)
    assert list_requested_ranges(fault_config) == [(0, 99), (1, 99), (2, 99), (3, 99)]


def test_slow_range_fails_at_its_timeout(share_directory, url, fault_config, cache_directory):
    publish_files(share_directory, {LARGE_ZIP: SIZE})
    fault_config.bytes_per_second = 200 * KIB
    with pytest.raises(TransientError, match=f"{LARGE_ZIP}.*RFB_TEMPO_LIMITE_TOTAL_S"):
        download_month(open_source(url, rfb_tempo_limite_total_s=0.1), cache_directory)


def download_in_subprocess(url, cache_directory, preamble, on_bytes="lambda count: None"):
    script = f"""
import os, resource, signal, sys
from tests.sources.support import *
{preamble}
download_month(open_source(sys.argv[1]), Path(sys.argv[2]), {on_bytes})"""
    return subprocess.run(
        [sys.executable, "-c", script, url, cache_directory], cwd=REPOSITORY_ROOT, capture_output=True, text=True
    )


def test_sigkill_loses_only_the_bytes_since_the_last_checkpoint(share_directory, url, fault_config, cache_directory):
    contents = publish_files(share_directory, {LARGE_ZIP: SIZE})
    kill_at_midpoint = f"lambda count: seen.append(count) or sum(seen) < {SIZE // 2} or os.kill(os.getpid(), 9)"
    assert download_in_subprocess(url, cache_directory, "seen = []", kill_at_midpoint).returncode == -9
    byte_counts = []
    assert download_month(open_source(url), cache_directory, byte_counts.append) == contents
    assert SIZE // 2 - 32 * KIB <= byte_counts[0] < SIZE


def test_write_error_is_transient_and_the_next_run_resumes(share_directory, url, fault_config, cache_directory):
    contents = publish_files(share_directory, {LARGE_ZIP: SIZE})
    process = download_in_subprocess(
        url, cache_directory, "resource.setrlimit(resource.RLIMIT_FSIZE, (300_001, 300_001))"
    )
    assert f"TransientError: Cannot write {cache_directory / LARGE_ZIP}" in process.stderr
    byte_counts = []
    assert download_month(open_source(url), cache_directory, byte_counts.append) == contents
    assert 0 < byte_counts[0] <= 300_001
