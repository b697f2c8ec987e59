"""Test schedule decisions, attempt records, status problems and failure notifications, without Dagster."""

import errno
import json
import os
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rfb_assets.dbt_runner import project
from rfb_assets.errors import BlockingCheckError, RfbError, TransientError
from rfb_assets.pipeline.run_context import RunContext, RunPlan
from rfb_assets.pipeline.scheduler import Scheduler
from rfb_assets.pipeline.status import read_status
from rfb_assets.sources import open_rfb_source
from rfb_assets.storage.catalog import Catalog, Overrides
from rfb_assets.storage.releases import roll_back_catalog
from rfb_assets.storage.retention import prune_data_directory
from tests.support.ingest import ingest_rfb
from tests.support.locks import lock_month_in_thread
from tests.support.pipeline import rewrite_zip
from tests.support.releases import add_feeds, overwrite_in_place, publish_test_release
from tests.support.servers import run_unresponsive_server

JUNE, JULY, AUGUST = "2026-06", "2026-07", "2026-08"
FULL_PLAN, PARTIAL_PLAN = RunPlan({"release": "release"}), RunPlan({"dim_cnae": "gold"}, is_full_graph=False)


def evaluate_months(environment, **setting_overrides):
    settings = environment.load_settings(**{"rfb_espera_s": 0} | setting_overrides)
    source = open_rfb_source(settings)
    scheduler = Scheduler(source, environment.data_paths, settings)
    decisions = scheduler.evaluate_months(source.list_months())
    scheduler.record_pending_months(decisions)
    return decisions


def list_pending_months(environment, **setting_overrides):
    return [decision.month for decision in evaluate_months(environment, **setting_overrides) if decision.is_pending]


def get_month(environment, name):
    return next(generated.month for generated in environment.months if generated.month == name)


def release_months(environment, *months):
    for month in months:
        ingest_rfb(environment, get_month(environment, month))
        with open_run(environment, month):
            publish_test_release(environment.data_paths, month)


def republish_month(environment, month):
    rewrite_zip(environment.rfb / month / "Cnaes.zip", lambda data: data + b'"1";"A"\n')


@contextmanager
def open_run(environment, month, *, completes_steps=True, plan=FULL_PLAN, **setting_overrides):
    settings, month = environment.load_settings(**setting_overrides), get_month(environment, month)
    with RunContext.open(settings, month, Overrides(), "run", plan) as run:
        run.record_listing(open_rfb_source(settings).list_files(month).fingerprint)
        yield run
        if completes_steps:
            run.pending_assets.clear()


def record_failed_run(environment, month, error, **setting_overrides):
    with open_run(environment, month, **setting_overrides) as run:
        run.record_failure(error)


def test_empty_catalog_schedules_only_the_newest_complete_month(environment):
    (environment.rfb / AUGUST / "Simples.zip").unlink()
    assert list_pending_months(environment) == [JULY]
    assert str(evaluate_months(environment)[-1]) == "2026-08: incomplete, lacking Simples.zip."


def test_months_after_the_newest_release_are_pending_oldest_first(environment):
    release_months(environment, JUNE)
    assert list_pending_months(environment) == [JULY, AUGUST]


def test_month_is_pending_only_after_its_newest_file_is_old_enough(environment):
    for path in (environment.rfb / AUGUST).iterdir():
        os.utime(path, (1e9, 1e9))
    assert list_pending_months(environment, rfb_espera_s=3600) == [AUGUST]
    os.utime(environment.rfb / AUGUST / "Simples.zip")
    assert list_pending_months(environment, rfb_espera_s=3600) == []


def test_republished_month_is_pending_only_within_retention(environment):
    release_months(environment, JUNE, JULY, AUGUST)
    os.utime(environment.rfb / JULY)
    assert list_pending_months(environment) == []
    republish_month(environment, JUNE)
    republish_month(environment, JULY)
    assert list_pending_months(environment) == [JULY]


def test_rolled_back_month_is_not_pending_until_its_files_change(environment):
    release_months(environment, JULY, AUGUST)
    roll_back_catalog(environment.data_paths)
    assert list_pending_months(environment) == []
    republish_month(environment, AUGUST)
    assert list_pending_months(environment) == [AUGUST]


def test_changed_settings_make_the_current_month_pending_in_status(environment):
    release_months(environment, JULY, AUGUST)
    assert (list_pending_months(environment), list_pending_months(environment, caso_municipio="Serra")) == (
        [],
        [AUGUST],
    )
    problems = read_status(environment.load_settings(caso_municipio="Serra")).problems
    assert problems == ["Pending: 2026-08: built with other models or settings."]


def test_model_edit_makes_the_current_month_pending_in_a_running_process(environment, tmp_path, monkeypatch):
    release_months(environment, AUGUST)
    monkeypatch.setattr(project, "PROJECT_DIR", shutil.copytree(project.PROJECT_DIR, tmp_path / "transform"))
    assert list_pending_months(environment) == []
    with (project.PROJECT_DIR / "models/marts/core/dim_porte.sql").open("a") as model:
        model.write("limit 3")
    assert list_pending_months(environment) == [AUGUST]


def test_changed_settings_do_not_rebuild_a_month_with_a_pending_successor(environment):
    release_months(environment, JULY)
    assert list_pending_months(environment, caso_municipio="Serra") == [AUGUST]


def test_rolled_back_settings_are_not_reapplied(environment, monkeypatch):
    release_months(environment, JULY)
    monkeypatch.setenv("CASO_MUNICIPIO", "Serra")
    release_months(environment, AUGUST)
    roll_back_catalog(environment.data_paths)
    assert (list_pending_months(environment), list_pending_months(environment, caso_municipio="Linhares")) == (
        [],
        [JULY],
    )


def test_failed_rebuild_is_retried_only_after_another_settings_change(environment):
    release_months(environment, AUGUST)
    record_failed_run(environment, AUGUST, BlockingCheckError("parity"), caso_municipio="Serra")
    assert list_pending_months(environment, caso_municipio="Serra") == []
    assert list_pending_months(environment, caso_municipio="Linhares") == list_pending_months(environment) == [AUGUST]


def test_transient_error_is_retried_up_to_the_attempt_limit(environment):
    pending_months = []
    for _ in range(3):
        record_failed_run(environment, AUGUST, TransientError("reset"))
        pending_months.append(list_pending_months(environment, rfb_max_tentativas=3))
    assert pending_months == [[AUGUST], [AUGUST], []]


@pytest.mark.parametrize(
    ("error", "is_retried"),
    [
        (RfbError("CASO_UF is wrong"), False),
        (KeyError("programming error"), False),
        (PermissionError(errno.EACCES, "Permission denied", "raw"), False),
        (OSError(errno.EIO, "Input/output error"), True),
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), True),
        (MemoryError(), True),
        (KeyboardInterrupt(), True),
    ],
    ids=repr,
)
def test_only_transient_errors_are_retried(environment, error, is_retried):
    record_failed_run(environment, AUGUST, error)
    assert list_pending_months(environment) == [AUGUST] * is_retried


def test_terminated_run_is_not_retried_until_its_files_change(environment):
    with open_run(environment, AUGUST, completes_steps=False) as run:
        run.is_terminated = True
    assert list_pending_months(environment) == [] and "terminated" in str(evaluate_months(environment)[-1])
    republish_month(environment, AUGUST)
    assert list_pending_months(environment) == [AUGUST]


def test_rejected_partial_run_does_not_mark_the_month_as_failed(environment):
    release_months(environment, AUGUST)
    with open_run(environment, AUGUST, plan=PARTIAL_PLAN) as run:
        run.record_failure(RfbError("Materialize its upstream assets too."))
    assert read_status(environment.load_settings()).problems == []


def test_corrupt_release_is_pending_while_its_zips_or_raw_tables_exist(environment):
    release_months(environment, JULY, AUGUST)
    overwrite_in_place(environment.data_paths.gold / "bh_empresas.parquet")
    assert "bh_empresas.parquet of 2026-08 was changed" in " ".join(read_status(environment.load_settings()).problems)
    assert list_pending_months(environment) == [AUGUST]
    shutil.rmtree(environment.rfb / AUGUST)
    assert list_pending_months(environment) == [AUGUST]
    shutil.rmtree(environment.data_paths.raw / "rfb" / "simples")
    assert list_pending_months(environment) == [] and "neither its zips nor its raw tables are available" in str(
        evaluate_months(environment)[-1]
    )


def test_backfill_next_to_a_pruned_month_schedules_a_follow_up_run_only_without_versions(environment):
    settings = environment.load_settings(rfb_meses_retidos=1)
    ingest_rfb(environment, get_month(environment, JULY))
    for month in (JULY, AUGUST, "2026-09", "2026-10"):
        publish_test_release(environment.data_paths, month)
        add_feeds(environment.data_paths)
        prune_data_directory(environment.data_paths, settings)
    release_months(environment, JUNE)
    prune_data_directory(environment.data_paths, settings)
    assert Scheduler.from_settings(settings).find_follow_up_runs() == []
    catalog = Catalog.read(environment.data_paths)
    catalog.feed_partitions[0] = catalog.feed_partitions[0].model_copy(update={"versions": None})
    catalog.write(environment.data_paths)
    assert [decision.month for decision in Scheduler.from_settings(settings).find_follow_up_runs()] == [JULY]
    release_months(environment, JULY)
    prune_data_directory(environment.data_paths, settings)
    add_feeds(environment.data_paths)
    assert Catalog.read(environment.data_paths).get_feed_partition(get_month(environment, JULY))
    prune_data_directory(environment.data_paths, settings)
    assert Scheduler.from_settings(settings).find_follow_up_runs() == []
    # July's registry is kept too, because it has no versions.
    assert len(list(environment.data_paths.releases.glob("20*"))) == 3


def test_blocking_check_failure_is_not_retried_until_the_files_change(environment):
    record_failed_run(environment, AUGUST, BlockingCheckError("rejects"))
    assert list_pending_months(environment) == []
    republish_month(environment, AUGUST)
    assert list_pending_months(environment) == [AUGUST]


def test_failed_month_is_retried_after_a_later_month_is_released(environment):
    record_failed_run(environment, JUNE, TransientError("reset"))
    release_months(environment, JULY, AUGUST)
    assert list_pending_months(environment) == [JUNE]


def test_run_that_failed_after_its_release_is_retried(environment):
    release_months(environment, AUGUST)
    record_failed_run(environment, AUGUST, TransientError("the bucket is down"))
    assert list_pending_months(environment) == [AUGUST]


def test_month_that_completes_after_a_later_release_is_pending(environment):
    release_months(environment, JUNE)
    delayed_zip = (environment.rfb / JULY / "Simples.zip").rename(environment.rfb / "delayed_zip")
    assert list_pending_months(environment) == [AUGUST]
    release_months(environment, AUGUST)
    delayed_zip.rename(environment.rfb / JULY / "Simples.zip")
    assert list_pending_months(environment, rfb_meses_retidos=1) == [JULY]


def test_failed_old_month_does_not_schedule_intermediate_months(environment):
    record_failed_run(environment, JUNE, BlockingCheckError("rejects"))
    assert list_pending_months(environment) == [AUGUST]


def test_listing_error_does_not_block_other_months(environment):
    release_months(environment, JULY)
    (environment.rfb / JULY / "Simples.zip").rename(environment.rfb / JULY / "Empresas00.zip")
    assert [
        (decision.month, decision.is_pending, decision.has_listing_error) for decision in evaluate_months(environment)
    ] == [
        (JULY, False, True),
        (AUGUST, True, False),
    ]


def test_cancelled_run_is_retried_even_after_a_successful_partial_run(environment):
    release_months(environment, AUGUST)
    with open_run(environment, AUGUST, completes_steps=False):
        pass
    with open_run(environment, AUGUST, plan=PARTIAL_PLAN):
        pass
    assert list_pending_months(environment) == [AUGUST]
    release_months(environment, AUGUST)
    assert list_pending_months(environment) == []


def test_locked_month_is_not_pending_and_a_second_run_is_rejected(environment):
    with lock_month_in_thread(environment.data_paths, AUGUST):
        assert list_pending_months(environment) == []
        with pytest.raises(TransientError, match="already in progress"):
            record_failed_run(environment, AUGUST, None)


def test_status_reports_problems_only_for_pending_or_failed_months(environment):
    def read_status_errors():
        return " ".join(read_status(environment.load_settings(rfb_espera_s=0)).problems)

    release_months(environment, JULY)
    assert "Pending: 2026-08" in read_status_errors()
    release_months(environment, AUGUST)
    assert read_status_errors() == ""
    record_failed_run(environment, AUGUST, BlockingCheckError("Too many rejects."))
    assert "2026-08 failed. Too many rejects." in read_status_errors()


def test_webhook_receives_a_failure_and_its_url_is_not_logged(environment, caplog):
    payloads = []

    class FailingWebhookHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            payloads.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_error(500)

    caplog.set_level("INFO")
    with HTTPServer(("127.0.0.1", 0), FailingWebhookHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        record_failed_run(
            environment,
            JULY,
            BlockingCheckError("Parity."),
            rfb_webhook_url=f"http://127.0.0.1:{server.server_port}/s3cret",
        )
    assert [(message["month"], "Parity." in message["text"]) for message in payloads] == [(JULY, True)]
    assert "got HTTP 500" in caplog.text and "s3cret" not in caplog.text


def test_unsupported_proxy_scheme_does_not_mask_the_run_failure(environment, caplog, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks4://127.0.0.1:1")
    with run_unresponsive_server() as url:
        record_failed_run(environment, JULY, BlockingCheckError("Parity."), rfb_webhook_url=url)
    assert "not be reached" in caplog.text and "Parity." in read_status(environment.load_settings()).problems[0]


def test_invalid_certificate_bundle_does_not_mask_the_run_failure(environment, caplog, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(environment.rfb / "absent.pem"))
    with run_unresponsive_server() as url:
        record_failed_run(environment, JULY, BlockingCheckError("Parity."), rfb_webhook_url=url)
    assert "SSL_CERT_FILE is" in caplog.text and "Parity." in read_status(environment.load_settings()).problems[0]
