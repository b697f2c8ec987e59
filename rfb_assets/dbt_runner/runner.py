"""Write-audit-publish: run dbt for one month, and release the build only if all models and blocking tests pass."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from collections.abc import Collection, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import duckdb

from rfb_assets.dbt_runner import database, post_processing, project
from rfb_assets.dbt_runner.build_cache import BuildCache, NodeResult
from rfb_assets.dbt_runner.cache_keys import compute_node_keys
from rfb_assets.dbt_runner.dag import (
    PRIVACY_CHECK,
    DagNode,
    include_ancestors,
    include_descendants,
    load_enabled_nodes,
    load_nodes,
)
from rfb_assets.dbt_runner.inputs import BuildInputs
from rfb_assets.errors import RfbError, TransientError, translate_system_error
from rfb_assets.month import Month
from rfb_assets.quality.pii_scan import mask_message
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import Overrides, Release, ReleaseMetadata
from rfb_assets.storage.documents import get_utc_now
from rfb_assets.storage.duckdb_sql import connect_duckdb
from rfb_assets.storage.files import atomic_write, create_empty_directory, remove_path
from rfb_assets.storage.locks import lock_catalog
from rfb_assets.storage.macros import MACROS_FILE, read_shared_macros
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.releases import publish_release
from rfb_assets.storage.restricted import store_restricted_tables

MAX_NAMES_IN_MESSAGE = 8
# The names of the exception classes, as the dbt process reports them, after which a retry may succeed.
MEMORY_ERRORS = {MemoryError.__name__, duckdb.OutOfMemoryException.__name__}
# A failed commit raises TransactionException.
IO_ERRORS = {duckdb.IOException.__name__, duckdb.TransactionException.__name__}


class MonthBuild:
    """The dbt build of one month. The caller must hold the month lock."""

    def __init__(self, data_paths: DataPaths, month: Month, settings: Settings, overrides: Overrides) -> None:
        self.data_paths, self.month, self.settings, self.overrides = data_paths, month, settings, overrides
        self.inputs = BuildInputs.read(data_paths, month, settings, overrides)
        self.nodes = load_enabled_nodes(settings.rfb_socios)
        self.cache = BuildCache(
            data_paths.get_build_directory(month),
            compute_node_keys(self.inputs.model_settings, self.inputs.raw_fingerprints),
        )

    def plan_nodes(self, selected_ids: set[str], *, resume: bool = False) -> tuple[list[DagNode], list[DagNode]]:
        """Return the nodes of `selected_ids` whose cached result is reused, and the nodes to run.

        A selection of the whole DAG reuses cached results. A partial selection is rebuilt, unless `resume` is set.
        """
        if self.cache.database_path.exists() and not database.can_open_database(self.cache.database_path):
            self.cache.invalidate(load_nodes())
        test_ids = {node_id for node_id in selected_ids if load_nodes()[node_id].is_test}
        resume = (resume or selected_ids >= self.nodes.keys()) and not self.overrides.force
        requested_ids = selected_ids - self.cache.cached_results.keys() if resume else selected_ids
        available_ids = self.cache.cached_results.keys() - include_descendants(requested_ids)
        # A test needs its audit models. If only tests are selected, they need all their missing ancestors.
        dependency_ids = {
            node_id
            for node_id in include_ancestors(requested_ids & test_ids) - available_ids
            if load_nodes()[node_id].layer == "audit" or test_ids == selected_ids
        }
        nodes = []
        for node in (node for node in load_nodes().values() if node.id in requested_ids | dependency_ids):
            if node.parents <= available_ids:
                nodes.append(node)
                available_ids.add(node.id)
            elif node.id in requested_ids - test_ids:  # a test with a missing parent is skipped instead
                raise RfbError(
                    f"{node.name} reads {_format_node_names(node.parents - available_ids)}, "
                    f"which this build of {self.month} lacks. Materialize its upstream assets too."
                )
        return [node for node in load_nodes().values() if node.id in selected_ids - requested_ids], nodes

    def run(self, nodes: list[DagNode]) -> Iterator[tuple[DagNode, NodeResult]]:
        """Run `nodes`, and yield each with its result as it finishes. A failed test is a result; other errors raise."""
        if not nodes:
            return
        self.cache.invalidate(node.id for node in nodes)
        with self._open_connection() as connection:
            connection.begin()
            database.define_constants(connection, "settings", self.inputs.model_settings)
            company_count = self.inputs.manifest.entities["empresas"].row_count
            database.define_run_options(connection, self.settings, company_count, self.cache.path)
            database.create_raw_views(connection, self.data_paths, self.inputs.manifest, self.settings)
            connection.commit()
        errors, exception_types, queries = [], set[str](), dict[str, str]()
        results, deferred_nodes = {}, dict[str, DagNode]()
        privacy_checks = [node for node in nodes if node.test_type == PRIVACY_CHECK]

        def run_privacy_check(check: DagNode) -> tuple[DagNode, NodeResult]:
            results[check.id] = post_processing.check_privacy(self.cache, check, self.settings.duckdb_threads)
            return self._record_result(check, results[check.id])

        for message in self._run_dbt([node for node in nodes if node not in privacy_checks]):
            errors += [message["error"]] if "error" in message else []
            exception_types.update(message.get("exception_types", ()))
            queries |= message.get("queries", {})
            if node := load_nodes().get(message.pop("node", "")):
                result = results[node.id] = NodeResult(**message)
                if (
                    result.failure_count
                    or (node.is_gold and not self.cache.get_paths(node))
                    or node.parents & deferred_nodes.keys()
                ):
                    # Saving this node's output needs the database, which dbt locks until it exits.
                    deferred_nodes[node.id] = node
                else:
                    yield self._record_result(node, result)
                    # Run the PII scan concurrently with dbt, so that no CPU core is idle.
                    yield from (run_privacy_check(check) for check in privacy_checks if node.id in check.parents)
        with self._open_connection() as connection:
            for node in deferred_nodes.values():
                post_processing.save_output(connection, self.cache, node, results[node.id], queries.get(node.id))
                yield self._record_result(node, results[node.id])
        yield from (run_privacy_check(check) for check in privacy_checks if check.id not in results)
        if any(node.id not in self.cache.cached_results for node in nodes) and all(
            result.status != "fail" for result in results.values()
        ):
            raise self._build_error(mask_message("\n".join(dict.fromkeys(errors))), exception_types)

    def _build_error(self, cause: str, exception_types: set[str]) -> RfbError:
        """Return the error for a dbt process that printed `cause` and raised exceptions of `exception_types`."""
        message = f"dbt could not build {self.month}. {cause or 'It exited early, perhaps killed for lack of memory.'}"
        if not cause or exception_types & IO_ERRORS:
            return TransientError(message)
        error = translate_system_error((MemoryError if exception_types & MEMORY_ERRORS else RuntimeError)(cause))
        return error if isinstance(error, RfbError) else RfbError(message)

    def _record_result(self, node: DagNode, result: NodeResult) -> tuple[DagNode, NodeResult]:
        result.message = mask_message(result.message) if result.status == "error" else ""
        self.cache.record_result(node, result)
        return node, result

    def _open_connection(self) -> duckdb.DuckDBPyConnection:
        memory_limit, thread_count = f"{int(self.settings.duckdb_memory_limit)}B", self.settings.duckdb_threads
        return connect_duckdb(
            self.cache.database_path, memory_limit=memory_limit, threads=thread_count, enable_external_file_cache=False
        )

    def _run_dbt(self, nodes: list[DagNode]) -> Iterator[dict[str, Any]]:
        """Run dbt on `nodes` in a subprocess, and yield its messages. A line that is not JSON is an error message."""
        if not nodes:
            return
        target_directory = create_empty_directory(self.cache.path / "_temp")
        shutil.copy(project.parse_project() / project.PARTIAL_PARSE, target_directory)
        command = [
            *(sys.executable, "-P", "-m", "rfb_assets.dbt_runner.dbt_process", str(os.getpid())),
            # `build` skips the descendants of a failed test; `test` reports a result for every test.
            *(["test"] if all(node.is_test for node in nodes) else ["build", "--full-refresh"]),
            *("--indirect-selection", "empty", "--exclude-resource-type", "unit_test"),
            *("--log-level", "none", "--log-level-file", "none", "--no-write-json", "--no-use-colors"),
            *("--select", *(node.name for node in nodes)),
        ]
        pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(
            command, env=project.build_dbt_environment(target_directory), cwd=self.cache.path, **pipes
        ) as process:
            try:
                for line in process.stdout or ():
                    yield json.loads(line) if line.startswith(b'{"') else {"error": line.decode(errors="replace")}
            finally:
                process.kill()
                process.wait()
                remove_path(target_directory)

    def release_month(self, run_id: str, backfill: Collection[Month] = ()) -> Release:
        """Publish the gold tables as a release. Raise unless every model and blocking test has a cached result."""
        cached_results, manifest = self.cache.cached_results, self.inputs.manifest
        if missing_ids := [node.id for node in self.nodes.values() if node.blocking and node.id not in cached_results]:
            raise RfbError(
                f"{self.month} was not released: {_format_node_names(missing_ids)} did not pass "
                "on its current raw files and settings. Materialize the whole graph."
            )
        gold_nodes = [node for node in self.nodes.values() if node.is_gold]
        files = self._list_files(gold_nodes)
        files[MACROS_FILE] = self.cache.path / MACROS_FILE
        with atomic_write(files[MACROS_FILE]) as temporary_path:
            temporary_path.write_text(read_shared_macros(), encoding="utf-8")
        metadata = ReleaseMetadata(
            id=f"{self.month}.{uuid.uuid4().hex[:12]}",
            month=self.month,
            extract_date=manifest.extract_date,
            reference_date=self.inputs.reference_date,
            build_key=self.inputs.build_key,
            source_digest=manifest.rfb_digest,
            configuration_hash=self.inputs.configuration_hash,
            is_complete=manifest.is_complete,
            overrides=self.overrides,
            row_counts={node.name: cached_results[node.id].row_count or 0 for node in gold_nodes},
            run_id=run_id,
            pipeline_version=version("rfb-assets"),
            released_at=get_utc_now(),
        )
        with lock_catalog(self.data_paths):
            if restricted_files := self._list_files([node for node in self.nodes.values() if node.is_restricted]):
                store_restricted_tables(self.data_paths, metadata, restricted_files)
            return publish_release(self.data_paths, metadata, files, self.inputs.listing, backfill)

    def _list_files(self, nodes: list[DagNode]) -> dict[str, Path]:
        paths = (path for node in nodes for path in self.cache.get_paths(node))
        return {path.relative_to(self.cache.path).as_posix(): path for path in paths}


def _format_node_names(node_ids: Collection[str]) -> str:
    names = [node.name for node in load_nodes().values() if node.id in node_ids]
    suffix = f" and {len(names) - MAX_NAMES_IN_MESSAGE} more" if len(names) > MAX_NAMES_IN_MESSAGE else ""
    return ", ".join(names[:MAX_NAMES_IN_MESSAGE]) + suffix
