"""Helpers that ingest, build and corrupt a month without the overhead of Dagster."""

import json
import shutil
import subprocess
from unittest import mock

import duckdb

from rfb_assets.dbt_runner import database, project
from rfb_assets.dbt_runner.dag import include_ancestors, load_nodes
from rfb_assets.dbt_runner.runner import MonthBuild
from rfb_assets.dbt_runner.workspace import open_workspace
from rfb_assets.ingestion.bd_snapshots import BdIngestion
from rfb_assets.ingestion.rfb import RfbIngestion
from rfb_assets.source_schemas import BD_TABLES, RFB_ENTITIES
from rfb_assets.sources import open_rfb_source
from rfb_assets.storage.catalog import Overrides
from rfb_assets.storage.paths import DataPaths
from tests.support.pipeline import PipelineEnvironment, list_gold_tables

NO_OVERRIDES = Overrides()


class BucketedMonthBuild(MonthBuild):
    """A build that reports a large company count, so that dbt scans one bucket at a time, as on a real month."""

    def run(self, nodes):
        define_run_options = database.define_run_options
        with mock.patch.object(
            database,
            "define_run_options",
            lambda connection, settings, _, output_directory: define_run_options(
                connection, settings, 70_000_000, output_directory
            ),
        ):
            yield from super().run(nodes)


def create_environment(directory):
    return PipelineEnvironment(
        DataPaths(directory / "dados"), directory / "fonte" / "rfb", directory / "fonte" / "bd", []
    )


def ingest_month(environment, month, overrides=NO_OVERRIDES):
    settings = environment.load_settings()
    source = open_rfb_source(settings)
    environment.data_paths.create()
    RfbIngestion(environment.data_paths, source, source.list_files(month), settings, overrides).run(
        list(RFB_ENTITIES.values())
    )
    BdIngestion(environment.data_paths, month, settings, force=False).run(list(BD_TABLES.values()))


def open_build(environment, month, overrides=NO_OVERRIDES, build_class=MonthBuild, **settings):
    return build_class(environment.data_paths, month, environment.load_settings(**settings), overrides)


def get_node(name):
    return next(node for node in load_nodes().values() if node.name == name)


def run_nodes(build, *names, upstream_of=()):
    """Run the dbt nodes `names`, and the nodes `upstream_of` with their ancestors. Return the results by node name.

    If both arguments are empty, run all nodes.
    """
    node_ids = include_ancestors(get_node(name).id for name in upstream_of) | {get_node(name).id for name in names}
    nodes = [node for node in build.nodes.values() if not node_ids or node.id in node_ids]
    return {node.name: result for node, result in build.run(nodes)}


def build_and_release_month(build):
    results = run_nodes(build)
    assert {name: result for name, result in results.items() if not result.passed} == {}
    build.release_month("test")


def run_dbt(environment, *arguments, artifact="run_results.json"):
    """Run dbt's command line as `rfb dbt` does, and return the results in `artifact` by node id."""
    directory = open_workspace(environment.data_paths, None, environment.load_settings())
    target_directory = directory / "target"
    if not target_directory.exists():
        shutil.copytree(project.parse_project(), target_directory)
    command = [*project.DBT, *arguments, "--log-level-file", "none"]
    process = subprocess.run(
        command, env=project.build_dbt_environment(target_directory), cwd=directory, capture_output=True, text=True
    )
    assert (target_directory / artifact).exists(), process.stdout[-4000:] + process.stderr[-4000:]
    results = json.loads((target_directory / artifact).read_bytes())["results"]
    return {result["unique_id"]: result for result in results if not result["unique_id"].startswith("operation.")}


def corrupt_table(build, table, sql):
    """Replace the rows of `table` with those of `sql`, and keep every cached result valid."""
    rewrite_parquet_files(build.cache.get_paths(get_node(table)), sql)
    build.cache.record_result(get_node(table), build.cache.cached_results[get_node(table).id])


def rewrite_parquet_files(files, sql):
    """Replace each of `files` with the result of `sql`, which reads the file as `t`.

    Hard links in releases are unchanged.
    """
    assert files
    for file in files:
        with duckdb.connect() as connection:
            connection.read_parquet(str(file), hive_partitioning=False).create("t")
            file.unlink()
            connection.sql(sql).write_parquet(str(file))


def open_gold(data_paths):
    """Return a connection with a view of each table in gold/."""
    connection = duckdb.connect()
    for name, files in list_gold_tables(data_paths).items():
        connection.read_parquet(files, hive_partitioning=False).create_view(name)
    return connection


def get_columns(connection, table):
    return [(name, data_type) for name, data_type, *_ in connection.sql(f"describe {table}").fetchall()]
