"""The audit tables, as external assets. Every run appends to them on exit, even after a failure, outside any step."""

import dagster as dg

from rfb_assets.storage.audit_trail import LINEAGE, RUN_SUMMARY, TEST_HISTORY, AuditTrail

AUDIT_TRAIL_SPECS = [
    dg.AssetSpec(name, description=description, deps=deps, group_name="audit_trail", kinds={"parquet"})
    for name, description, deps in (
        (TEST_HISTORY, "One row for each check of each run, failed runs included. Every run appends to it.", []),
        (RUN_SUMMARY, "The test history, aggregated by run.", [TEST_HISTORY]),
        (LINEAGE, "One row for each asset of each run: month, layer, rows and status. Every run appends to it.", []),
    )
]


def report_audit_trail(instance: dg.DagsterInstance, audit_trail: AuditTrail) -> None:
    """Report to `instance` a materialization of each audit table that `audit_trail` appended rows to."""
    row_counts = {
        TEST_HISTORY: len(audit_trail.check_results),
        RUN_SUMMARY: int(bool(audit_trail.check_results)),
        LINEAGE: len(audit_trail.assets),
    }
    run_metadata = {"month": str(audit_trail.month), "run": audit_trail.run_id}
    for table, row_count in row_counts.items():
        if row_count:
            event = dg.AssetMaterialization(table, metadata={**run_metadata, "rows_added": row_count})
            instance.report_runless_asset_event(event)
