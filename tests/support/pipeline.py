"""Run the product's commands as subprocesses, and read their output files."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import duckdb

from rfb_assets.settings import Settings
from rfb_assets.storage.paths import DataPaths

CHECKOUT = Path(__file__).parents[2]
REFERENCE = CHECKOUT.parent / "shared" / "reference"
BIN = Path(sys.executable).parent
RUN_RECORDS = ("dq_historico_testes", "dq_resumo_execucao", "linhagem")


@dataclass
class PipelineEnvironment:
    """The source directories and the data directory of one test pipeline."""

    data_paths: DataPaths
    rfb: Path
    bd: Path
    months: list

    @property
    def source(self):
        return self.rfb.parent

    @property
    def env(self):
        return {"RAIZ_DADOS": str(self.data_paths.root), "RFB_ORIGEM": str(self.rfb), "BD_ORIGEM": str(self.bd)}

    def load_settings(self, **changes):
        return Settings.load(_env_file=None, **{name.lower(): value for name, value in self.env.items()} | changes)

    def copy(self, directory):
        """Copy this environment to `directory`. Modification times are preserved, so fingerprints do not change."""
        copied = PipelineEnvironment(
            DataPaths(directory / "dados"), directory / "fonte" / "rfb", directory / "fonte" / "bd", self.months
        )
        for source, target in (
            (self.data_paths.root, copied.data_paths.root),
            (self.rfb, copied.rfb),
            (self.bd, copied.bd),
        ):
            if source.exists():
                shutil.copytree(source, target, ignore=shutil.ignore_patterns("warehouse.duckdb"))
        return copied


def _run_command(command, env, check, cwd=None):
    result = subprocess.run(
        list(map(str, command)), env=os.environ | env, cwd=cwd or BIN, capture_output=True, text=True, timeout=600
    )
    result.output = result.stdout + result.stderr
    assert not check or result.returncode == 0, result.output[-6000:]
    return result


def run_rfb(env, *arguments, check=True, cwd=None):
    """Run `rfb` with `arguments`. The default `cwd` is outside the checkout, so no developer's .env is read."""
    return _run_command([BIN / "rfb", *arguments], env, check, cwd)


def materialize_assets(env, selection, month, *arguments, check=True):
    command = [BIN / "dagster", "asset", "materialize", "-m", "rfb_assets.definitions", "--select", selection]
    home = DataPaths(Path(env["RAIZ_DADOS"])).dagster_home
    home.mkdir(parents=True, exist_ok=True)
    shutil.copy(CHECKOUT / "dagster.yaml", home)
    return _run_command([*command, "--partition", month, *arguments], {"DAGSTER_HOME": str(home)} | env, check)


def query_gold(data_paths, sql, *parameters):
    """Run `sql` with each table of gold/ as a view, and return its rows."""
    with duckdb.connect() as connection:
        for name, files in list_gold_tables(data_paths).items():
            if name in sql:
                connection.read_parquet(files, hive_partitioning=False).create_view(name)
        return connection.execute(sql, parameters).fetchall()


def list_gold_tables(data_paths):
    tables = {}
    for path in sorted(data_paths.gold.rglob("*.parquet")):
        if not path.relative_to(data_paths.gold).parts[0].startswith("."):
            tables.setdefault(path.relative_to(data_paths.gold).parts[0].removesuffix(".parquet"), []).append(str(path))
    return tables


def compute_gold_digest(data_paths):
    """Return the row count and an order-independent checksum of each gold table, history included."""
    digests = {}
    with duckdb.connect() as connection:
        for name, files in list_gold_tables(data_paths).items():
            if name not in RUN_RECORDS:
                table = connection.read_parquet(files, hive_partitioning=False)
                # The low-order bits of a floating-point sum depend on the order of summation.
                values = [
                    f'round("{column}", 7)' if column_type == "DOUBLE" else f'"{column}"'
                    for column, column_type in zip(table.columns, map(str, table.types), strict=True)
                ]
                digests[name] = table.aggregate(f"count(*), sum(hash({', '.join(values)}))").fetchall()[0]
    return digests


def read_gold_version(data_paths):
    return json.loads((data_paths.gold / "_versao.json").read_text(encoding="utf-8"))


def rewrite_zip(path, change=lambda data: data, rename=lambda name: name):
    """Replace the zip at `path`, applying `change` to its member's content and `rename` to the member's name."""
    with zipfile.ZipFile(path) as archive:
        name = archive.namelist()[0]
        data = archive.read(name)
    temporary_path = path.with_suffix(".new")
    with zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(rename(name), change(data))
    temporary_path.replace(path)
