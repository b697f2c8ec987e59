"""Helpers that read an environment's Dagster instance and evaluate sensors in process."""

import dagster as dg

from rfb_assets.defs.builder import build_all_definitions
from rfb_assets.defs.partitions import MONTHS


def open_instance(environment):
    return dg.DagsterInstance.from_config(str(environment.data_paths.dagster_home))


def list_partitions(instance, asset, status="MATERIALIZED"):
    key = dg.AssetKey.from_user_string(asset)
    statuses = instance.get_status_by_partition(key, MONTHS.get_partition_keys(), MONTHS)
    return sorted(month for month, actual_status in statuses.items() if actual_status and actual_status.value == status)


def get_latest_metadata(instance, asset):
    event = instance.get_latest_materialization_event(dg.AssetKey.from_user_string(asset))
    return {name: entry.value for name, entry in event.asset_materialization.metadata.items()}


def get_check_results(instance, key):
    """Return the latest evaluation of the check `key` for each month."""
    records = instance.event_log_storage.get_asset_check_execution_history(key, limit=10)
    return {record.partition: record.evaluation for record in records[::-1] if record.status.name != "PLANNED"}


def evaluate_sensor(environment, instance, sensor, **settings):
    definitions = build_all_definitions(environment.load_settings(rfb_espera_s=0, **settings))
    return definitions.resolve_sensor_def(sensor)(dg.build_sensor_context(instance=instance, definitions=definitions))


def get_run_errors(result):
    return " ".join(event.event_specific_data.error.to_string() for event in result.get_step_failure_events())
