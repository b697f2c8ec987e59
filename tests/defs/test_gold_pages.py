"""In a real browser, the asset pages and check lists match the data directory after every type of run."""

import re
import shutil
from pathlib import Path

import dagster as dg
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from rfb_assets.synthetic import generate_months
from tests.conftest import FIRST_MONTH as JUNE
from tests.support.pipeline import list_gold_tables, query_gold, read_gold_version, rewrite_zip, run_rfb
from tests.support.ui import open_browser_page, query_graphql, run_dagster_ui, wait_for_run, wait_until

pytestmark = pytest.mark.journey

MAY, JULY, AUGUST = JUNE.add_months(-1), JUNE.add_months(1), JUNE.add_months(2)
LAST_GOLD_ASSET = dg.AssetKey("relatorio_caso")  # Reconciliation processes this asset last.
ASSETS_QUERY = """{ assetNodes(assetKeys: [%s]) {
    assetKey { path }
    assetMaterializations(limit: 1) { partition metadataEntries {
        label ... on IntMetadataEntry { intValue } ... on PathMetadataEntry { path } } }
    assetChecksOrError { ... on AssetChecks { checks {
        name
        partitionStatuses { ... on AssetCheckTimePartitionStatuses { ranges { status } } }
        executionForLatestMaterialization { partition evaluation { metadataEntries {
            label ... on IntMetadataEntry { intValue } } } } } } } } }"""


def parse_metadata(event):
    return {entry["label"]: entry.get("intValue", entry.get("path")) for entry in event["metadataEntries"]}


def assert_api_matches_disk(url, data_paths):
    """Check every gold table through the GraphQL API that Dagster's asset pages call."""
    version, files = read_gold_version(data_paths), list_gold_tables(data_paths)
    month = version["mes_referencia"]
    sql = "select nome_teste, falhas from dq_historico_testes where invocation_id = ?"
    failure_counts = dict(query_gold(data_paths, sql, version["execucao"]))
    keys = ", ".join(f'{{path: ["{table}"]}}' for table in version["linhas"])
    nodes = query_graphql(url, ASSETS_QUERY % keys)
    assert len(nodes) == len(version["linhas"])
    for node in nodes:
        [table], [latest] = node["assetKey"]["path"], node["assetMaterializations"]
        metadata = parse_metadata(latest)
        displayed_files = [file for file in files[table] if Path(file).is_relative_to(metadata["path"])]
        row_count = sum(pq.read_metadata(file).num_rows for file in displayed_files)
        assert displayed_files and (latest["partition"], metadata["dagster/partition_row_count"]) == (month, row_count)
        assert node["assetChecksOrError"]["checks"], table
        for check in node["assetChecksOrError"]["checks"]:
            execution = check["executionForLatestMaterialization"]
            assert execution and execution["partition"] == month, check
            failure_count = parse_metadata(execution["evaluation"])["failing_rows"]
            assert failure_count == failure_counts[check["name"]], check
            statuses = {status_range["status"] for status_range in check["partitionStatuses"]["ranges"]}
            assert statuses == {"SUCCEEDED"} or (failure_count and statuses <= {"SUCCEEDED", "FAILED"}), check


def assert_pages_match_disk(page, data_paths, screenshot_prefix):
    def expect_text(text):
        expect(page.get_by_text(text, exact=True).first).to_be_visible()

    def save_screenshot(name):
        page.screenshot(path=f"{screenshot_prefix}-{name}.png")

    version = read_gold_version(data_paths)
    [(row_count,)] = query_gold(data_paths, "select count(*) from estabelecimentos")
    page.goto("/assets/estabelecimentos")
    for text in (version["mes_referencia"], f"{row_count:,}", version["id"], str(data_paths.gold / "estabelecimentos")):
        expect(page.get_by_text(text).first).to_be_attached()
    expect_text("Latest check results")
    expect(page.get_by_text("Failed in")).to_have_count(0)
    save_screenshot("table")

    page.goto("/assets/estabelecimentos?view=checks&checkDetail=no_personal_data_in_estabelecimentos")
    expect_text("Succeeded")
    expect(page.get_by_text(re.compile("^(Failed|Execution failed|Skipped|Not evaluated)$"))).to_have_count(0)
    save_screenshot("checks")

    page.goto("/assets/release")
    expect_text(version["id"])
    warnings = page.get_by_role("table").filter(has_text="outcome (rows)").last
    warnings.scroll_into_view_if_needed()
    sql = "select count(*) from dq_historico_testes where invocation_id = ? and status <> 'pass'"
    [(warning_count,)] = query_gold(data_paths, sql, version["execucao"])
    expect(warnings.locator("tbody tr")).to_have_count(warning_count)
    save_screenshot("release")
    right_edges = "table => [table, table.parentElement.closest('td')].map(e => e.getBoundingClientRect().right)"
    table_right, cell_right = warnings.evaluate(right_edges)
    assert table_right <= cell_right


def test_pages_match_the_disk_after_a_rebuild_a_rollback_a_backfill_and_rejected_runs(released, tmp_path):
    environment = released.copy(tmp_path)
    for month in (MAY, AUGUST):
        generate_months(tmp_path / month, first_month=month, months=1, establishments=3000)
        shutil.copytree(tmp_path / month / "rfb" / month, environment.rfb / month)
    rewrite_zip(environment.rfb / AUGUST / "Simples.zip", lambda data: data + b'"12345678";"S"\n' * 9)

    def assert_gold_is_displayed(month, step):
        assert read_gold_version(environment.data_paths)["mes_referencia"] == month
        assert_api_matches_disk(url, environment.data_paths)
        assert_pages_match_disk(page, environment.data_paths, tmp_path / step)

    with run_dagster_ui(environment) as (url, instance), open_browser_page(url, tmp_path) as page:
        run_rfb(environment.env | {"CASO_MUNICIPIO": "Serra"}, "run", "--month", JULY)
        assert_gold_is_displayed(JULY, "rebuild")

        run_rfb(environment.env, "rollback", "--month", JULY)
        assert_gold_is_displayed(JUNE, "rollback")
        page.goto("/assets/fct_mudancas")
        expect(page.get_by_text("A change feed needs complete releases").first).to_be_attached()
        page.screenshot(path=tmp_path / "rollback-feed.png")

        run_rfb(environment.env, "run", "--month", MAY)
        assert_gold_is_displayed(JUNE, "backfill")
        page.goto("/locations/rfb_assets/jobs/rfb_mensal/partitions")
        total, missing = (
            page.get_by_text(f"{label} partitions").locator("xpath=preceding-sibling::*[1]")
            for label in ("Total", "Missing")
        )
        expect(total).to_have_text(re.compile(r"\d\d"))
        expect(missing).to_have_text(str(int(total.inner_text()) - 2))
        page.screenshot(path=tmp_path / "backfill-job.png")

        for month, cause in (("2024-01", "Available months"), (AUGUST, "reject_rate")):
            assert cause in run_rfb(environment.env, "run", "--month", month, check=False).stderr
        # The UI launches this run, so only the sensor reconciles Dagster after it fails.
        page.goto("/locations/rfb_assets/jobs/rfb_mensal")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_placeholder("ex:").fill(JULY)
        page.get_by_placeholder("ex:").press("Enter")
        run_count = instance.get_runs_count()
        page.get_by_role("dialog").get_by_role("button", name=re.compile("^Launch")).click()
        assert wait_for_run(instance, run_count + 1).is_failure
        end_time = instance.get_run_records(limit=1)[0].end_time
        wait_until(
            lambda: instance.get_latest_materialization_event(LAST_GOLD_ASSET).timestamp > end_time, "the sensor"
        )
        assert_gold_is_displayed(JUNE, "rejected")
        page.goto("/assets/raw/rfb/simples?view=checks&checkDetail=reject_rate")
        expect(page.get_by_text(re.compile(r"9 of .* records were rejected")).first).to_be_visible()
        page.screenshot(path=tmp_path / "blocking-check.png")
