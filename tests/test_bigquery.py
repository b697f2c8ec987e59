"""Test deploy/load-bigquery.sh with a `bq` stub whose recorded calls are replayed under BigQuery's documented rules."""

import os
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.pipeline import CHECKOUT

FEED_FILES = {
    "fct_mudancas/mes_referencia=2026-07/dados.parquet": {"mes_referencia": "2026-07"},
    "fct_mudancas/mes_referencia=2026-08/dados.parquet": {"mes_referencia": "2026-08", "dat_evento": "2026-08-03"},
}


@pytest.fixture
def gold_directory(tmp_path):
    directory = tmp_path / "d'água" / "gold"
    other_files = {"dim_cnae.parquet": {"sk": 1}} | {f"estabelecimentos/fatia_0{n}.parquet": {"sk": n} for n in (0, 1)}
    for name, row in (FEED_FILES | other_files).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.Table.from_pylist([row]), directory / name)
    (directory / "empty").mkdir()
    (directory / "_versao.json").write_text('{"id": "first"}')
    return directory


def run_script(gold_directory, stub_command=":"):
    """Run the load script with a `bq` stub that prints its arguments and then runs `stub_command` in gold/."""
    stub = gold_directory.parent / "bq"
    stub.write_text(f'#!/bin/sh\necho "$@"\n{stub_command}\n')
    stub.chmod(0o755)
    command = [CHECKOUT / "deploy" / "load-bigquery.sh", gold_directory, "cnpj"]
    return subprocess.run(command, env={"PATH": f"{stub.parent}:{os.defpath}"}, capture_output=True, text=True)


def replay_calls(output, gold_directory, tables):
    for command, *arguments in map(str.split, output.splitlines()):
        options = {argument for argument in arguments if argument.startswith("--")}
        assert not any(option.startswith("--hive_partitioning") for option in options)
        if command == "load":
            table, file_name = arguments[-2:]
            rows = pq.ParquetFile(gold_directory / file_name).read()
            if table in tables and "--replace" not in options:
                adds_columns = set(rows.column_names) - set(tables[table].column_names)
                assert not adds_columns or "--schema_update_option=ALLOW_FIELD_ADDITION" in options
                rows = pa.concat_tables([tables[table], rows], promote_options="default")
            tables[table] = rows
        elif command == "cp":
            assert "--force" in options
            tables[arguments[-1]] = tables[arguments[-2]]
        else:
            assert command == "rm"
            del tables[arguments[-1]]
    return {name: rows.to_pylist() for name, rows in tables.items()}


def test_every_file_is_loaded_once_although_history_files_differ_in_columns(gold_directory):
    result = run_script(gold_directory)
    stale_tables = {name: pa.table({"sk": [9]}) for name in ("cnpj.dim_cnae", "cnpj.staging_estabelecimentos")}

    assert result.returncode == 0, result.stderr
    assert replay_calls(result.stdout, gold_directory, stale_tables) == {
        "cnpj.dim_cnae": [{"sk": 1}],
        "cnpj.estabelecimentos": [{"sk": 0}, {"sk": 1}],
        "cnpj.fct_mudancas": [
            {"mes_referencia": "2026-07", "dat_evento": None},
            {"mes_referencia": "2026-08", "dat_evento": "2026-08-03"},
        ],
    }


@pytest.mark.parametrize(
    "stub_command",
    ["echo second > _versao.json", 'case "$*" in *2026-08*) exit 1;; esac'],
    ids=["new release", "failed load"],
)
def test_an_interrupted_load_replaces_no_table(gold_directory, stub_command):
    result = run_script(gold_directory, stub_command)
    assert result.returncode == 1 and {line.split()[0] for line in result.stdout.splitlines()} == {"load"}


def test_a_directory_without_a_release_is_rejected(gold_directory):
    result = run_script(gold_directory / "empty")
    assert (result.returncode, result.stdout) == (2, "") and "must contain _versao.json" in result.stderr
