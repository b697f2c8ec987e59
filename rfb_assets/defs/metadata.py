"""The conversion of check results and tables to Dagster metadata."""

from pathlib import Path
from typing import Any

import dagster as dg
import pyarrow.parquet as pq

from rfb_assets.dbt_runner.project import load_manifest
from rfb_assets.storage.audit_trail import CheckResult, Sample
from rfb_assets.storage.files import get_disk_usage

PARTITION_ROW_COUNT = "dagster/partition_row_count"
OUTCOME_LABELS = {"pass": "passed", "warn": "warned", "fail": "failed", "error": "could not run"}

type Metadata = dict[str, Any]


def to_asset_check_result(result: CheckResult) -> dg.AssetCheckResult:
    metadata: Metadata = {"outcome": describe_outcome(result), "failing_rows": result.failure_count}
    if result.sample:
        metadata["sample"] = to_table_metadata(result.sample)
    is_error = result.status in ("fail", "error") or (result.status == "pass" and result.blocking)
    return dg.AssetCheckResult(
        asset_key=dg.AssetKey.from_user_string(result.asset),
        check_name=result.name,
        passed=result.is_expected,
        severity=dg.AssetCheckSeverity.ERROR if is_error else dg.AssetCheckSeverity.WARN,
        description=result.message or None,
        metadata=metadata,
    )


def describe_outcome(result: CheckResult) -> str:
    if result.is_blocking_failure:
        return "blocked"
    if result.has_no_baseline:
        return "warned, no baseline"
    return "warned, as usual" if result.is_within_baseline else OUTCOME_LABELS[result.status]


def to_table_metadata(rows: Sample) -> dg.TableMetadataValue:
    return dg.MetadataValue.table(
        [dg.TableRecord({name: None if value is None else str(value) for name, value in row.items()}) for row in rows],
        schema=dg.TableSchema([dg.TableColumn(name) for name in rows[0]]),
    )


def describe_files(paths: list[Path]) -> Metadata:
    return {"bytes": get_disk_usage(*paths), "files": len(paths)} if paths else {}


def read_column_schema(parquet_path: Path) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(field.name, str(field.type)) for field in pq.read_schema(parquet_path)])


def load_column_schema(source: str, table: str) -> dg.TableSchema:
    """Return the columns of `table` from dbt's source definitions. `source` is rfb, bd or observability."""
    columns = load_manifest()["sources"][f"source.rfb_assets.{source}.{table}"]["columns"]
    return dg.TableSchema(
        [dg.TableColumn(name, column["data_type"], column["description"]) for name, column in columns.items()]
    )
