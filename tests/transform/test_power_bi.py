"""Test the Power BI requirements on gold that can be verified without Power BI."""

import re

import duckdb
import pyarrow.parquet as pq

from tests.support.pipeline import CHECKOUT, query_gold

V1_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"}
# A Parquet page header starts with the Thrift i32 field tag 0x15, then the zigzag-encoded page type (0 for V1 data).
V1_DATA_PAGE = b"\x15\x00"
# Matches a data page header: the value count as a varint, then encoding 0 (PLAIN).
V1_PLAIN_VALUES = re.compile(rb"\x2c\x15[\x80-\xff]*[\x00-\x7f]\x15\x00")


def test_every_file_of_gold_has_the_v1_pages_and_plain_booleans_that_the_gateway_reads(released):
    files = list(released.data_paths.gold.rglob("*.parquet"))
    assert {"fct_mudancas", "fct_resumo_mensal", "linhagem"} <= {file.parent.parent.name for file in files}
    for file in files:
        metadata, content = pq.read_metadata(file), file.read_bytes()
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns if group.num_rows else 0)):
                header = content[chunk.data_page_offset :][:32]
                assert header.startswith(V1_DATA_PAGE) and set(chunk.encodings) <= V1_ENCODINGS, (file, chunk)
                assert chunk.physical_type != "BOOLEAN" or V1_PLAIN_VALUES.search(header), (file, chunk)


def test_the_last_months_measure_takes_the_newest_month_of_the_whole_table(released):
    """DAX cannot run in a test, so this runs the SQL version of the measure from docs/power-bi.md."""
    page = (CHECKOUT / "docs" / "power-bi.md").read_text(encoding="utf-8")
    assert "VAR Mes = CALCULATE ( MAX ( fct_resumo_mensal[sk_mes_referencia] ), REMOVEFILTERS () )" in page
    (sql,) = re.findall(r"(?s)```sql\n(.*?)```", page)
    with duckdb.connect(config={"file_search_path": str(released.data_paths.root)}) as connection:
        actual = {tuple(cell): active_count for *cell, active_count in connection.sql(sql).fetchall()}

    cell = "(sk_municipio, sk_cnae, sk_situacao_cadastral)"
    current_rows = query_gold(
        released.data_paths, f"select {cell}, count_if(eh_ativa) from fct_estabelecimentos group by 1"
    )
    obsolete_cells = actual.keys() - dict(current_rows).keys()
    assert obsolete_cells and actual == dict(current_rows) | dict.fromkeys(obsolete_cells)
