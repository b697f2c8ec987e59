"""Every use of Dagster's private API, each with its reason.

The only others are the two run launcher subclasses that dagster.yaml and deploy/celery configure.
tests/defs/test_private_api.py has a test of each use, which fails if Dagster changes that API.
"""

import weakref
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, cast

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteJobOrigin, RemoteRepositoryOrigin
from dagster._core.storage.asset_check_execution_record import AssetCheckExecutionRecord
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME, SqliteEventLogStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS
from dagster_shared.record import replace
from sqlalchemy import Connection, Executable, Row, create_engine, event, func, inspect, select
from sqlalchemy.exc import IntegrityError

from rfb_assets.defs.partitions import MONTHS, PARTITION_TAG
from rfb_assets.month import Month

CODE_LOCATION = "rfb_assets"  # must match the location name in workspace.yaml
REPOSITORY = "__repository__"
RUNLESS_RUN_ID = ""  # the run id of an event that is reported outside a run
CHECK_TABLE = AssetCheckExecutionsTable


@dataclass(frozen=True)
class CheckExecution:
    id: int
    key: dg.AssetCheckKey
    month: Month | None
    run_id: str
    passed: bool
    materialization_id: int | None

    @property
    def name(self) -> str:
        return self.key.name


def read_partition_statuses(instance: dg.DagsterInstance, key: dg.AssetKey) -> tuple[set[Month], set[Month]]:
    """Return the materialized and the failed months of `key`. The public status masks both during a run."""
    instance.get_status_by_partition(key, [], MONTHS)  # refreshes the cached status
    status = next((record.asset_entry.cached_status for record in instance.get_asset_records([key])), None)
    if not status:
        return set(), set()
    materialized = status.deserialize_materialized_partition_subsets(MONTHS).get_partition_keys()
    failed = status.deserialize_failed_partition_subsets(MONTHS).get_partition_keys()
    return set(map(Month, materialized)), set(map(Month, failed))


def get_last_failure_time(instance: dg.DagsterInstance, key: dg.AssetKey) -> float:
    """Return the end timestamp of the latest run that planned `key` if that run failed, and otherwise 0."""
    planned = instance.get_latest_planned_materialization_info(key)
    record = planned and instance.get_run_record_by_id(planned.run_id)
    return (record.end_time or 0) if record and record.dagster_run.is_failure else 0


def wipe_partitions(
    instance: dg.DagsterInstance,
    key: dg.AssetKey,
    *,
    materialized_months: Collection[str] = (),
    failed_months: Collection[str] = (),
) -> None:
    """Remove `materialized_months` and `failed_months` from the cached partition status of `key`.

    Call `read_partition_statuses` first, to refresh that cache. Events are not deleted. The public API can wipe only
    a whole asset, with every month's metadata and check results.
    """
    [record] = instance.get_asset_records([key])
    if not (status := record.asset_entry.cached_status):
        return
    materialized = status.deserialize_materialized_partition_subsets(MONTHS) - MONTHS.subset_with_partition_keys(
        materialized_months
    )
    failed = status.deserialize_failed_partition_subsets(MONTHS) - MONTHS.subset_with_partition_keys(failed_months)
    instance.update_asset_cached_status_data(
        key,
        status._replace(
            serialized_materialized_partition_subset=materialized.serialize(),
            serialized_failed_partition_subset=failed.serialize(),
        ),
    )


def delete_unexecuted_checks(instance: dg.DagsterInstance, keys: Sequence[dg.AssetKey], own_run_id: str | None) -> None:
    """Delete the checks of `keys` that finished runs or `own_run_id` never executed. Dagster shows them as failed."""
    is_planned = (CHECK_TABLE.c.execution_status == "PLANNED") & CHECK_TABLE.c.asset_key.in_(
        [key.to_string() for key in keys]
    )
    for (run_id,) in _execute_statement(instance, select(CHECK_TABLE.c.run_id).where(is_planned).distinct()):
        run = instance.get_run_by_id(run_id)
        if run_id == own_run_id or not run or run.is_finished:
            _execute_statement(instance, CHECK_TABLE.delete().where(is_planned, CHECK_TABLE.c.run_id == run_id))


def read_check_executions(
    instance: dg.DagsterInstance, keys: Sequence[dg.AssetKey]
) -> dict[dg.AssetKey, list[CheckExecution]]:
    """Return the latest execution of each check of `keys` in each month, oldest first, in a single query."""
    keys_by_string, columns = {key.to_string(): key for key in keys}, CHECK_TABLE.c
    latest_ids = (
        select(func.max(columns.id))
        .where(columns.asset_key.in_(keys_by_string), columns.execution_status != "PLANNED")
        .group_by(columns.asset_key, columns.check_name, columns.partition)
    )
    query = select(
        *(columns.id, columns.asset_key, columns.check_name, columns.partition, columns.run_id),
        *(columns.execution_status, columns.materialization_event_storage_id),
    )
    executions = defaultdict(list)
    for row in _execute_statement(instance, query.where(columns.id.in_(latest_ids)).order_by(columns.id)):
        execution_id, asset, name, partition, run_id, status, materialization_id = row
        key, month = dg.AssetCheckKey(keys_by_string[asset], name), Month(partition) if partition else None
        executions[key.asset_key].append(
            CheckExecution(execution_id, key, month, run_id, status == "SUCCEEDED", materialization_id)
        )
    return executions


def read_check_evaluations(
    instance: dg.DagsterInstance, executions: Sequence[CheckExecution]
) -> dict[str, dg.AssetCheckEvaluation]:
    """Return the evaluation of each of one asset's `executions`, by check name."""
    keys = {execution.id: execution.key for execution in executions}
    rows = _execute_statement(instance, select(CHECK_TABLE).where(CHECK_TABLE.c.id.in_(keys))) if keys else []
    return {row.check_name: _parse_evaluation(row, keys[row.id]) for row in rows}


def find_check_evaluation(
    instance: dg.DagsterInstance, key: dg.AssetCheckKey, run_id: str
) -> dg.AssetCheckEvaluation | None:
    query = select(CHECK_TABLE).where(
        _build_check_condition(key), CHECK_TABLE.c.run_id == run_id, CHECK_TABLE.c.execution_status != "PLANNED"
    )
    return next((_parse_evaluation(row, key) for row in _execute_statement(instance, query)), None)


def detach_check_executions(instance: dg.DagsterInstance, executions: Sequence[CheckExecution]) -> None:
    """Remove `executions` from the partition statuses of their checks, and keep them in the execution history."""
    if ids := [execution.id for execution in executions]:
        _execute_statement(
            instance,
            CHECK_TABLE.update().where(CHECK_TABLE.c.id.in_(ids)).values(materialization_event_storage_id=None),
        )


def report_check_evaluations(
    instance: dg.DagsterInstance, evaluations: Sequence[dg.AssetCheckEvaluation], materialization: dg.EventLogRecord
) -> None:
    """Attach `evaluations` to `materialization`. A unique index allows one runless result per check and month."""
    target = AssetCheckEvaluationTargetMaterializationData(
        storage_id=materialization.storage_id, run_id=materialization.run_id, timestamp=materialization.timestamp
    )
    for evaluation in evaluations:
        is_replaced = (CHECK_TABLE.c.run_id == RUNLESS_RUN_ID) & (CHECK_TABLE.c.partition == evaluation.partition)
        _execute_statement(
            instance, CHECK_TABLE.delete().where(_build_check_condition(evaluation.asset_check_key), is_replaced)
        )
        with suppress(IntegrityError):  # another machine reported the evaluation concurrently
            instance.report_runless_asset_event(replace(evaluation, target_materialization_data=target))


def _build_check_condition(key: dg.AssetCheckKey) -> Any:
    return (CHECK_TABLE.c.asset_key == key.asset_key.to_string()) & (CHECK_TABLE.c.check_name == key.name)


def _parse_evaluation(row: Row[*tuple[Any, ...]], key: dg.AssetCheckKey) -> dg.AssetCheckEvaluation:
    evaluation = AssetCheckExecutionRecord.from_db_row(row._mapping, key).evaluation
    assert evaluation
    return evaluation


def _execute_statement(instance: dg.DagsterInstance, statement: Executable) -> Sequence[Row[*tuple[Any, ...]]]:
    with cast("SqlEventLogStorage", instance.event_log_storage).index_connection() as connection:
        result = connection.execute(statement)
        return result.all() if result.returns_rows else []


def set_check_partition(run: dg.DagsterRun, month: Month) -> None:
    """Tag `run` with `month`. Check results are stored by this tag, which backfills and Checks › Execute omit."""
    cast("dict[str, str]", run.tags).setdefault(PARTITION_TAG, str(month))


def set_run_location(instance: dg.DagsterInstance, run_id: str) -> None:
    """Set the code location of the in-process run `run_id`. The Overview and job pages omit runs without one."""
    if run := instance.get_run_by_id(run_id):
        repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(CODE_LOCATION), REPOSITORY)
        instance.add_run_tags(run_id, {".dagster/repository": repository.get_label()})
        instance.run_storage.replace_job_origin(run, RemoteJobOrigin(repository, run.job_name))


def fail_run(instance: dg.DagsterInstance, run: dg.DagsterRun, reason: str) -> None:
    """Mark `run` as failed. Dagster cannot detect a dead local process, whose run would block the run queue."""
    instance.report_run_failed(run, reason)


def speed_up_sqlite() -> None:
    """Make Dagster's SQLite event log reuse its connections, and commit without an fsync.

    Dagster creates an engine for each statement of a run's thousand events, and has no SQLite settings. Each statement
    would be compiled again, open the database, sync to disk, and checkpoint the write-ahead log on closing.
    """
    SqliteEventLogStorage._connect = _connect_to_shard  # type: ignore[assignment]
    SqliteEventLogStorage.has_table = _has_table  # type: ignore[assignment]


def _has_table(storage: SqliteEventLogStorage, table_name: str) -> bool:
    with _get_shard_connector(storage, INDEX_SHARD_NAME)() as connection:
        return inspect(connection).has_table(table_name)


@contextmanager
def _connect_to_shard(storage: SqliteEventLogStorage, shard: str) -> Iterator[Connection]:
    with storage._db_lock, _get_shard_connector(storage, shard)() as connection:
        yield connection


@lru_cache(maxsize=8)
def _get_shard_connector(
    storage: SqliteEventLogStorage, shard: str
) -> Callable[[], AbstractContextManager[Connection]]:
    """Return a function that begins a transaction on `shard`. Its connections close when the cache evicts it."""
    engine = create_engine(storage.conn_string_for_shard(shard), connect_args={"timeout": SQLITE_BUSY_TIMEOUT_SECONDS})
    # Dagster's databases are in WAL mode, so `synchronous = normal` is safe: a power failure loses only recent events.
    event.listen(engine, "connect", lambda connection, _: connection.execute("pragma synchronous = normal"))
    if shard not in storage._initialized_dbs:
        storage._initdb(engine)
        storage._initialized_dbs.add(shard)
    connector = partial(engine.begin)  # unlike `engine`, `connector` is in no reference cycle
    weakref.finalize(connector, engine.dispose)
    return connector
