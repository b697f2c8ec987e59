"""Test the sensor and backfills with the real Dagster daemon, a WebDAV server and a browser."""

import shutil

import dagster as dg
import pytest
from playwright.sync_api import expect

from rfb_assets.defs.partitions import get_run_month
from rfb_assets.storage.catalog import Catalog
from tests.conftest import FIRST_MONTH as JUNE
from tests.support.pipeline import compute_gold_digest, query_gold, read_gold_version, rewrite_zip
from tests.support.servers import run_webdav_server
from tests.support.ui import open_browser_page, run_dagster_ui, wait_until

pytestmark = pytest.mark.journey

JULY = JUNE.add_months(1)


def wait_for_runs(instance, count):
    def get_finished_runs():
        runs = instance.get_runs(ascending=True)
        return len(runs) >= count and all(run.is_finished for run in runs) and runs

    return [(get_run_month(run), run.status.name) for run in wait_until(get_finished_runs, f"{count} runs")]


def test_sensor_runs_each_complete_or_republished_month_exactly_once(environment, tmp_path):
    share = tmp_path / "share"
    share.mkdir()

    def wait_for_sensor_cursor(expected_text):
        def has_expected_text():
            states = [state for state in instance.all_instigator_state() if state.instigator_name == "novo_mes"]
            return states and expected_text in (states[0].instigator_data.cursor or "")

        wait_until(has_expected_text, f"a sensor cursor that contains '{expected_text}'")

    def upload_file(path, month):
        (share / month).mkdir(exist_ok=True)
        shutil.copy(path, share / "uploading")
        (share / "uploading").replace(share / month / path.name)

    sensor_settings = {"RFB_SENSOR_ATIVO": "true", "RFB_SENSOR_INTERVALO_S": "1", "RFB_ESPERA_S": "0"}
    with (
        run_webdav_server(share) as url,
        run_dagster_ui(environment, RFB_ORIGEM=url, **sensor_settings) as (_, instance),
    ):
        expected = []
        for month in (JUNE, JULY):
            *initial_paths, last_path = sorted((environment.rfb / month).iterdir())
            for path in initial_paths:
                upload_file(path, month)
            wait_for_sensor_cursor(f"{month}: incomplete, lacking Simples.zip.")
            assert len(instance.get_runs()) == len(expected)
            upload_file(last_path, month)
            expected.append((month, "SUCCESS"))
            assert wait_for_runs(instance, len(expected)) == expected
            wait_for_sensor_cursor(f"{month}: released")

        rewrite_zip(share / JULY / "Naturezas.zip", lambda data: data + b'"9990";"Nova"\n')
        assert wait_for_runs(instance, 3) == [*expected, (JULY, "SUCCESS")]
        wait_for_sensor_cursor(f"{JULY}: released")
        assert len(instance.get_runs()) == 3
    assert query_gold(
        environment.data_paths, "select count(*) from dim_natureza_juridica where sk_natureza_juridica = 9990"
    ) == [(1,)]
    assert query_gold(environment.data_paths, "select distinct mes_referencia from fct_mudancas") == [(JULY,)]


def test_browser_backfill_releases_the_valid_month_and_blocks_the_invalid_one(environment, tmp_path):
    rewrite_zip(environment.rfb / JULY / "Simples.zip", lambda data: data + b'"bad"\n' * 9)
    with run_dagster_ui(environment) as (url, instance), open_browser_page(url, tmp_path) as page:
        page.goto(f"{url}/asset-groups")
        page.get_by_role("button", name="Materialize all").click()
        month_input = page.get_by_placeholder("ex:")
        month_input.fill(f"[{JUNE}...{JULY}]")
        month_input.press("Enter")
        page.get_by_role("button", name="Launch backfill").click()
        assert sorted(wait_for_runs(instance, 2)) == [(JUNE, "SUCCESS"), (JULY, "FAILURE")]
        check_key = dg.AssetCheckKey(dg.AssetKey(["raw", "rfb", "simples"]), "reject_rate")
        results = instance.event_log_storage.get_asset_check_execution_history(check_key, limit=10)
        assert {result.partition: result.status.name for result in results} == {JUNE: "SUCCEEDED", JULY: "FAILED"}
        page.goto(f"{url}/assets/raw/rfb/simples?view=checks")
        expect(page.get_by_text("reject_rate").first).to_be_visible()
    assert (
        read_gold_version(environment.data_paths)["mes_referencia"] == JUNE
        and compute_gold_digest(environment.data_paths)["bh_empresas"][0] > 0
    )
    assert not environment.data_paths.get_build_directory(JULY).exists()
    assert Catalog.read(environment.data_paths).current.awaited_months == [JULY]
