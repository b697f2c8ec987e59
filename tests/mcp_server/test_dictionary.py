import asyncio

import pytest
from mcp import Client, MCPError

from rfb_assets.dbt_runner.project import load_manifest
from rfb_assets.mcp_server.tools import create_server
from rfb_assets.queries.engine import QueryEngine
from tests.http_api.support import call_tools


@pytest.fixture(scope="module")
def server(settings):
    return create_server(QueryEngine(settings))


def test_the_dictionary_has_the_warnings_and_columns_of_every_gold_table(server):
    overview, listing = call_tools(server, [("dictionary", {}), ("sql", {"query": "show tables"})])
    names = [table["table"] for table in overview.structured_content["data"]]
    assert {row["name"] for row in listing.structured_content["data"]} <= set(names)
    assert any(note.startswith("A stock is not summed") for note in overview.structured_content["notes"])

    manifest = load_manifest()
    sources = [source for source in manifest["sources"].values() if "Grain: " in source["description"]]
    models = {model["name"]: model for model in (*sources, *manifest["nodes"].values())}
    [details] = call_tools(server, [("dictionary", {"tables": names})])
    for summary, table in zip(overview.structured_content["data"], details.structured_content["data"], strict=True):
        model = models[table["table"]]
        expected_warnings = " ".join(model["description"].split()).split("Warning: ")[1:]
        assert summary["warnings"] == table["warnings"] == expected_warnings
        assert "Grain: " in summary["description"] and "columns" not in summary
        assert [column["name"] for column in table["columns"]] == list(model["columns"])


def test_an_unknown_table_is_an_error_that_lists_the_tables(server):
    [result] = call_tools(server, [("dictionary", {"tables": "empresas"})])
    assert result.is_error and result.structured_content["field"] == "tables"
    assert "estabelecimentos" in result.structured_content["suggestions"]


def test_the_dictionary_is_also_a_resource(server):
    async def read_resource():
        async with Client(server) as client:
            with pytest.raises(MCPError, match="rfb://data-dictionary"):
                await client.read_resource("rfb://other")
            [resource] = (await client.list_resources()).resources
            return (await client.read_resource(resource.uri)).contents[0].text

    assert "**Warning:** this is a stock." in asyncio.run(read_resource())


def test_sql_that_sums_the_stock_across_months_has_a_note(server):
    [result] = call_tools(server, [("sql", {"query": "select sum(qtd_ativos) from fct_resumo_mensal"})])
    assert "once per month" in " ".join(result.structured_content["notes"])
