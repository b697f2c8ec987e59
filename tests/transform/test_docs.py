"""Test that the generated documentation pages are up to date."""

import pytest

from rfb_assets.dbt_runner.dag import load_nodes
from scripts import docs


@pytest.mark.parametrize("name", ["data-dictionary.md", "data-quality.md"])
def test_a_generated_page_is_not_stale(name):
    page = docs.DOCS / name
    assert page.read_text(encoding="utf-8") == docs.render_pages()[page], "Run `make docs`."


def test_the_dictionary_has_every_table_and_column_of_gold(gold):
    page = docs.render_pages()[docs.DOCS / "data-dictionary.md"]
    sections = {section.split()[0]: section for section in page.split("\n### ")}
    for (table,) in gold.sql("show tables").fetchall():
        assert [column for column in gold.table(table).columns if f"| `{column}` |" not in sections[table]] == []
    assert "> **Warning:** this is a stock" in sections["fct_resumo_mensal"]


def test_data_quality_page_lists_every_check():
    page = docs.render_pages()[docs.DOCS / "data-quality.md"]
    check_names = [node.name for node in load_nodes().values() if node.is_test] + [
        "reject_rate",
        "shrinkage",
        "gdp_adds_up",
    ]
    assert [check_name for check_name in check_names if page.count(f"\n| `{check_name}` |") != 1] == []


def test_the_diagram_joins_every_key_of_the_facts_and_bridges_to_a_table_that_has_it(gold, row_fetcher):
    edges = {(table, column): target for table, column, target in docs.find_foreign_keys()}
    tables = [table for (table,) in row_fetcher("show tables") if table.startswith(("fct_", "bridge_"))]
    keys = {(table, column) for table in tables for column in gold.table(table).columns if column.startswith("sk_")}
    assert edges.keys() == keys | {("bridge_estabelecimento_cnae_secundario", "cnpj_completo")}
    for (table, column), target in edges.items():
        assert row_fetcher(f"select {column} from {table} except select #1 from {target}") == []
