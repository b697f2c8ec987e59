import json
import os
import subprocess
import sys

import pytest

from rfb_assets.queries.definitions import QUERIES
from tests.support.pipeline import CHECKOUT

QUERY_MODULE = """
from rfb_assets.queries.filters import ResolvedFilters
from rfb_assets.queries.result import LazyTable, QueryResult

def list_states(session, request) -> QueryResult:
    condition = ResolvedFilters(session, request).registry_condition
    return QueryResult(LazyTable(session, t"select distinct uf from estabelecimentos where {condition} order by uf"))
"""
# Use a separate process, because the commands and methods are generated when their modules are imported.
CLIENT_SCRIPT = """
import json, sys
from rfb_assets.queries.definitions import QueryDefinition
from rfb_assets.queries.requests import Filters

QueryDefinition("states", "List the states.", Filters, "states_query:list_states").register()

from typer.testing import CliRunner
from rfb_assets.cli import app

assert CliRunner().invoke(app, ["--help"]).exit_code == 0
assert not {"states_query", "duckdb"} & sys.modules.keys()

import rfb_assets
from rfb_assets.mcp_server.tools import create_server
from rfb_assets.queries.engine import QueryEngine
from rfb_assets.settings import Settings
from tests.http_api.support import call_tools, create_client

settings, fields = Settings.load(), {"uf": "SP,ES"}
client = create_client(settings)
print(json.dumps({
    "cli": CliRunner().invoke(app, ["states", "--uf", "SP,ES"], catch_exceptions=False).stdout.split()[1:],
    "python": rfb_assets.open().states(**fields)["uf"],
    "http": [row["uf"] for row in client.get("/api/v1/states", params=fields).json()["data"]],
    "http_file": client.get("/api/v1/states.csv", params=fields).text.split()[1:],
    "mcp": [
        row["uf"]
        for result in call_tools(create_server(QueryEngine(settings)), [("states", fields)])
        for row in result.structured_content["data"]
    ],
}))
"""


def test_one_registration_adds_a_query_to_every_interface(released, tmp_path):
    (tmp_path / "states_query.py").write_text(QUERY_MODULE)
    env = os.environ | released.env | {"PYTHONPATH": str(CHECKOUT), "RFB_PASTA_INDICE": str(tmp_path / "index")}
    command = [sys.executable, "-c", CLIENT_SCRIPT]
    process = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    results = json.loads(process.stdout.splitlines()[-1])
    assert results == {interface: ["ES", "SP"] for interface in ("cli", "python", "http", "http_file", "mcp")}


@pytest.mark.parametrize("name", [name for name in QUERIES if name != "suggest"])
def test_the_example_of_each_query_has_a_result(registry, name):
    assert getattr(registry, name)(**QUERIES[name].example)


def test_a_generated_method_rejects_extra_and_repeated_arguments(registry):
    with pytest.raises(TypeError, match="too many positional"):
        registry.count("uf", "porte")
    with pytest.raises(TypeError, match="multiple values"):
        registry.count("uf", por="porte")
