"""Test run failure, re-execution, termination and rollback with the real Dagster webserver and daemon."""

import os
import re
import shutil
import signal
import subprocess
import time

import dagster as dg
import pytest
from playwright.sync_api import expect

from tests.conftest import FIRST_MONTH as JUNE
from tests.support.dagster_instance import get_check_results, list_partitions
from tests.support.pipeline import BIN, compute_gold_digest, read_gold_version, rewrite_zip, run_rfb
from tests.support.servers import serve_wsgi_app
from tests.support.ui import open_browser_page, query_graphql, run_dagster_ui, wait_for_run, wait_until

pytestmark = pytest.mark.journey

JULY = JUNE.add_months(1)
JOBS = "/locations/rfb_assets/jobs"


def test_failed_month_is_diagnosed_reexecuted_and_rolled_back_in_the_browser(june, released, tmp_path):
    environment = june.copy(tmp_path)
    simples = environment.rfb / JULY / "Simples.zip"
    valid_zip = shutil.copy2(simples, tmp_path)
    rewrite_zip(simples, lambda data: data + b'"12345678";"S"\n' * 9)

    def expect_text(text, screenshot=None):
        expect(page.get_by_text(text).first).to_be_visible()
        if screenshot:
            page.screenshot(path=tmp_path / f"{screenshot}.png")

    def assert_ui_matches_disk(*months):
        disk_months = sorted(path.name[-7:] for path in (environment.data_paths.gold / "fct_resumo_mensal").iterdir())
        assert disk_months == list(months) and read_gold_version(environment.data_paths)["mes_referencia"] == months[-1]
        wait_until(lambda: list_partitions(instance, "estabelecimentos") == disk_months, "the partitions", timeout_s=60)
        page.goto("/assets/release?view=partitions&status=MATERIALIZED")
        expect_text(re.compile(f"^{months[-1]}$"))
        assert set(page.get_by_text(re.compile(r"^\d{4}-\d\d$")).all_inner_texts()) == set(disk_months)
        page.goto("/assets/release")
        expect_text(read_gold_version(environment.data_paths)["id"], f"release-{len(instance.get_runs())}")

    with run_dagster_ui(environment) as (url, instance), open_browser_page(url, tmp_path) as page:
        [cli_run] = instance.get_runs()
        page.goto(f"{JOBS}/rfb_mensal/runs")
        expect_text(cli_run.run_id[:8], "job")

        page.goto(f"{JOBS}/rfb_mensal")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_placeholder("ex:").fill(JULY)
        page.get_by_placeholder("ex:").press("Enter")
        page.get_by_role("dialog").get_by_role("button", name=re.compile("^Launch")).click()
        failed_run = wait_for_run(instance, 2)
        assert failed_run.is_failure
        assert_ui_matches_disk(JUNE)

        page.goto(f"/runs/{failed_run.run_id}")
        expect_text("reject_rate on raw/rfb/simples", "failure")
        page.goto("/assets/raw/rfb/simples?view=checks&checkDetail=reject_rate")
        expect_text(re.compile(r"9 of .* records were rejected.*Simples\.zip"), "blocking-check")

        shutil.copy2(valid_zip, simples)
        page.goto(f"/runs/{failed_run.run_id}")
        page.get_by_role("button", name="Re-execute").locator("xpath=following::button[1]").click()
        page.get_by_role("menuitem", name=re.compile("From failure", re.IGNORECASE)).click()
        assert wait_for_run(instance, 3).is_success
        assert_ui_matches_disk(JUNE, JULY)
        assert compute_gold_digest(environment.data_paths) == compute_gold_digest(released.data_paths)

        page.goto("/assets/bh_empresas?view=checks")
        page.get_by_role("button", name="Execute all").click()
        checks_run = wait_for_run(instance, 4)
        parity = get_check_results(instance, dg.AssetCheckKey(dg.AssetKey("bh_empresas"), "parity"))
        assert checks_run.is_success and parity.keys() == {JUNE, JULY} and parity[JULY].passed
        expect_text("parity", "checks")

        page.goto(f"{JOBS}/rfb_reversao/playground")
        page.get_by_text("YYYY-MM").first.click()
        page.keyboard.press("ControlOrMeta+A")
        page.keyboard.insert_text(f"ops: {{withdraw_release: {{config: {{month: '{JULY}'}}}}}}")
        page.wait_for_timeout(2000)  # The config editor debounces its saves.
        page.get_by_role("button", name="Launch Run").click()
        assert wait_for_run(instance, 5).is_success
        assert_ui_matches_disk(JUNE)
    assert compute_gold_digest(environment.data_paths) == compute_gold_digest(june.data_paths)


def test_killed_or_terminated_cli_run_finishes_and_resumes_from_failure(june, released, tmp_path):
    environment, webhook_paths = june.copy(tmp_path), []

    def handle_webhook(environ, start_response):
        webhook_paths.append(environ["PATH_INFO"])
        start_response("200 OK", [])
        return []

    def start_july_run(condition):
        process = subprocess.Popen([BIN / "rfb", "run", "--month", JULY], env=os.environ | env, cwd=tmp_path)
        wait_until(condition, "the run to reach the expected stage")
        return process, instance.get_runs(limit=1)[0].run_id

    with (
        serve_wsgi_app(handle_webhook) as webhook,
        run_dagster_ui(environment, RFB_WEBHOOK_URL=webhook) as (url, instance),
    ):
        env = environment.env | {"RFB_ESPERA_S": "0"}
        process, _ = start_july_run(condition=(environment.data_paths.attempts / f"{JULY}.json").exists)
        process.kill()
        kill_time = time.monotonic()
        assert process.wait() == -signal.SIGKILL
        assert wait_for_run(instance, 2).is_failure and time.monotonic() - kill_time < 60

        process, run_id = start_july_run(condition=(environment.data_paths.get_build_directory(JULY) / "_temp").exists)
        response = query_graphql(url, f'mutation {{ terminateRun(runId: "{run_id}") {{ __typename }} }}')
        assert response == {"__typename": "TerminateRunSuccess"}
        assert process.wait() != 0 and wait_for_run(instance, 3).status.name == "CANCELED"
        assert read_gold_version(environment.data_paths)["mes_referencia"] == JUNE
        assert "2026-07: terminated" in run_rfb(env, "run").stdout

        reexecution_parameters = f'reexecutionParams: {{parentRunId: "{run_id}", strategy: FROM_FAILURE}}'
        response = query_graphql(url, f"mutation {{ launchRunReexecution({reexecution_parameters}) {{ __typename }} }}")
        assert response == {"__typename": "LaunchRunSuccess"} and wait_for_run(instance, 4).is_success
        assert list_partitions(instance, "release") == [JUNE, JULY]
    assert (
        compute_gold_digest(environment.data_paths) == compute_gold_digest(released.data_paths) and webhook_paths == []
    )
    assert "2026-07: released, and its files are unchanged" in run_rfb(env, "status", "--check").stdout
