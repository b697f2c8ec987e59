import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import nbformat
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from nbclient import NotebookClient

import rfb_assets
from rfb_assets.registry import Code
from rfb_assets.storage.releases import roll_back_catalog
from tests.queries.conftest import NUMERIC_CNPJ, capture_error, read_parquet_rows
from tests.support.pipeline import CHECKOUT

ALPHANUMERIC_CNPJ = "12ABC34501DE35"


def test_a_table_has_a_length_rows_and_columns_and_converts(registry):
    table = registry.lookup([NUMERIC_CNPJ, "nada", ALPHANUMERIC_CNPJ])
    assert (len(table), table.outcomes) == (3, {"encontrado": 2, "invalido": 1})
    assert table["cnpj_completo"] == [row["cnpj_completo"] for row in table] == [NUMERIC_CNPJ, None, ALPHANUMERIC_CNPJ]
    assert table[-1]["cnpj_completo"] == ALPHANUMERIC_CNPJ
    expected = {"cep": "01001000", "capital_social": Decimal("120000000000"), "dat_situacao": date(2015, 3, 10)}
    first_rows = [table.to_pandas().iloc[0], table.to_polars().row(0, named=True), pa.table(table).to_pylist()[0]]
    assert [{name: first_row[name] for name in expected} for first_row in first_rows] == [expected] * 3
    assert table.to_arrow().column_names == table.columns


@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_data_frame_is_a_list_that_keeps_its_columns_and_every_row(registry, create_frame):
    table = registry.lookup(create_frame({"valor": [1.5, 2.5, None], "documento": [ALPHANUMERIC_CNPJ, None, None]}))
    assert [(row["linha"], row["valor"], row["resultado"]) for row in table] == [
        (1, 1.5, "encontrado"),
        (2, 2.5, "invalido"),
        (3, None, "invalido"),
    ]


def test_a_list_may_be_a_file_a_series_or_a_number(registry, tmp_path):
    (tmp_path / "lista.csv").write_text(f"cnpj\n{NUMERIC_CNPJ}\n")
    for cnpjs in (tmp_path / "lista.csv", str(tmp_path / "lista.csv"), pd.Series([191.0]), 191, {NUMERIC_CNPJ}):
        assert registry.lookup(cnpjs)["cnpj_completo"] == [NUMERIC_CNPJ]
    assert "Cannot read" in capture_error(registry.lookup, str(tmp_path / "ausente.xlsx")).message


def test_an_empty_watchlist_differs_from_no_watchlist(registry):
    assert len(registry.changes([])) == 0 < len(registry.changes())


def test_an_export_streams_to_a_file_or_a_star(registry, cli, tmp_path):
    expected = sum(row["uf"] == "SP" for row in cli.read_table("estabelecimentos"))
    assert (
        registry.export(tmp_path / "sp.parquet", uf="SP") == len(read_parquet_rows(tmp_path / "sp.parquet")) == expected
    )
    assert registry.export(tmp_path / "star", star=True, uf="SP") == expected


def test_an_error_has_a_code_a_field_and_suggestions(registry, tmp_path):
    error = capture_error(registry.count, municipo="Fundão")
    assert (error.code, error.field, error.suggestions) == (Code.INVALID, "municipo", ("municipio",))
    assert capture_error(rfb_assets.open, tmp_path).code == Code.UNAVAILABLE
    assert capture_error(rfb_assets.open, tmp_path, threads=2).field == "threads"
    assert not list(tmp_path.iterdir())


def test_a_notebook_shows_a_name_as_text(registry):
    assert "<td>&lt;b&gt;</td>" in registry.sql("select '<b>' as nome")._repr_html_()


def test_threads_share_a_registry_and_it_follows_a_rollback(released, tmp_path):
    environment = released.copy(tmp_path)
    with rfb_assets.open(environment.data_paths.root) as registry, ThreadPoolExecutor(4) as pool:
        tables = list(pool.map(registry.lookup, [NUMERIC_CNPJ, ALPHANUMERIC_CNPJ] * 3))
        assert [table[0]["cnpj_completo"] for table in tables] == [NUMERIC_CNPJ, ALPHANUMERIC_CNPJ] * 3
        roll_back_catalog(environment.data_paths)
        assert [registry.lookup(NUMERIC_CNPJ).month, tables[0].month] == [month.month for month in released.months]


def test_the_api_imports_neither_dagster_nor_dbt(released):
    code = """import sys, rfb_assets
registry = rfb_assets.open()
registry.lookup("191"), registry.changes(), registry.sql("select 1"), registry.report().html
print([name for name in sys.modules if name.startswith(("dagster", "dbt"))])"""
    process = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | released.env, capture_output=True, text=True
    )
    assert process.stdout == "[]\n", process.stderr


def test_the_example_notebook_runs(released, monkeypatch):
    monkeypatch.setenv("RAIZ_DADOS", str(released.data_paths.root))
    notebook = NotebookClient(nbformat.read(CHECKOUT / "examples" / "registry.ipynb", as_version=4)).execute()
    outputs = [cell.outputs[-1]["data"]["text/plain"] for cell in notebook.cells if cell.cell_type == "code"]
    assert "RECUPERACAO JUDICIAL" in outputs[1] and "CASA DAS CORES" in outputs[2]
    assert not any("Empty DataFrame" in text or "Table: 0" in text for text in outputs)
