"""End-to-end tests with real clients and the real commands."""

import asyncio
import csv
import json
import os
import re
import subprocess
import sys
import zipfile
from dataclasses import asdict
from decimal import Decimal
from operator import itemgetter

import pyarrow.parquet as pq
import pytest
from mcp import Client, StdioServerParameters

import rfb_assets
from rfb_assets.mcp_server.tools import create_server
from rfb_assets.queries.definitions import QUERIES
from rfb_assets.queries.engine import QueryEngine
from tests.http_api.support import (
    KNOWN_CNPJ,
    RECORDS_PATH,
    call_tools,
    create_client,
    create_settings,
    iter_pages,
    run_rfb_serve,
)
from tests.support.pipeline import BIN, query_gold, run_rfb

TOKEN = "a-secret-of-some-length"
BRASILAPY_SCRIPT = """
import sys, pydantic.v1
sys.modules["pydantic"] = pydantic.v1  # brasilapy requires pydantic 1.
from brasilapy import BrasilAPI
from brasilapy.exceptions import ProcessorException
from brasilapy.processor import RequestsProcessor

class LocalProcessor(RequestsProcessor):
    base_url = sys.argv[1]

print(BrasilAPI(LocalProcessor).get_cnpj(sys.argv[2]).json())
try:
    BrasilAPI(LocalProcessor).get_cnpj("ZZZZZZZZ000191")
except ProcessorException as error:
    print(error.status_code)
"""


@pytest.fixture(scope="module")
def server_client(released, settings):
    env = released.env | {"RFB_PASTA_INDICE": str(settings.rfb_pasta_indice), "RFB_API_TOKEN": TOKEN}
    with run_rfb_serve(env, "--workers", "1") as client:
        client.auth = ("rfb", TOKEN)
        yield client


def raise_token_limit_error(calls):
    return [(name, arguments | {"max_tokens": 200_000}) for name, arguments in calls]


def to_json_value(value):
    """Return `value` after a round trip through JSON."""
    return json.loads(json.dumps(value, default=lambda item: float(item) if isinstance(item, Decimal) else str(item)))


def to_cli_options(values):
    return [text for name, value in values.items() for text in (f"--{name.replace('_', '-')}", value)]


def test_cli_python_http_and_mcp_return_the_same_results(server_client, released, tmp_path):
    market, municipality = {"cnae": "4741500"}, {"municipio": "Fundão/ES"}
    arguments_by_query = {
        "lookup": {"cnpjs": KNOWN_CNPJ},
        "group": {"cnpj": KNOWN_CNPJ},
        "search": {"words": "armarinho modleo"},
        "export": municipality | {"situacao": "ativa"},
        "count": {"por": "uf,porte,aberta_como_mei", "situacao": "ativa"},
        "changes": {"tipo": "baixa"},
        "sql": {"query": "select uf, count(*) as n from estabelecimentos group by 1 order by 1"},
        "cnae": {"words": "tintas"},
        "where": market | {"uf": "ES"},
        "study": market | municipality,
        "compare": market | {"municipio": ["Fundão/ES", "Serra/ES"]},
        "gaps": municipality,
    }
    command = StdioServerParameters(command=str(BIN / "rfb"), args=["mcp"], env=os.environ | released.env, cwd=BIN)
    results = dict(
        zip(arguments_by_query, call_tools(command, raise_token_limit_error(arguments_by_query.items())), strict=True)
    )
    assert not [result for result in results.values() if result.is_error]
    mcp_data = {name: result.structured_content["data"] for name, result in results.items()}
    assert all(mcp_data.values()) and mcp_data["search"][0]["razao_social"] == "ARMARINHO MODELO LTDA"
    [(competitor_count,)] = query_gold(
        released.data_paths,
        "select count(*) from estabelecimentos where municipio_rfb = '5643' and sk_cnae = 4741500 and eh_ativa",
    )
    assert mcp_data["study"]["concorrentes"]["ativos"] == competitor_count > 0

    def matches_mcp_data(name, rows):
        """Compare `rows` with the MCP result of the query `name`. Row order is ignored for an export."""
        return sorted(rows, key=str) == sorted(mcp_data[name], key=str) if name == "export" else rows == mcp_data[name]

    for name in arguments_by_query.keys() - {"sql"}:
        http_body = server_client.get(f"/api/v1/{name}", params=arguments_by_query[name]).json()
        assert matches_mcp_data(name, http_body["data"]), name
        assert http_body | {"data": None} == results[name].structured_content | {"data": None}

    def run_query_command(name):
        values = dict(arguments_by_query[name])
        positional = [values.pop(field) for field in ("cnpjs", "cnpj", "words", "query") if field in values]
        run_rfb(released.env, name, *positional, *to_cli_options(values), "--out", out := tmp_path / f"{name}.parquet")
        return to_json_value(pq.read_table(out).to_pylist())

    with rfb_assets.open(released.data_paths.root) as registry:
        python_results = {name: getattr(registry, name)(**values) for name, values in arguments_by_query.items()}
        report = registry.report(**arguments_by_query["study"])
    for name in ("lookup", "group", "search", "export", "count", "changes", "sql"):
        assert matches_mcp_data(name, run_query_command(name)) and matches_mcp_data(
            name, to_json_value(list(python_results[name]))
        ), name
    assert to_json_value([asdict(item) for item in python_results["cnae"]]) == mcp_data["cnae"]
    for name in ("study", "compare", "gaps"):
        assert to_json_value(asdict(python_results[name])) == mcp_data[name], name

    # The CLI prints the next three queries in other formats: a flat table, text lines and a document.
    municipalities = run_query_command("where")
    assert municipalities == to_json_value(list(python_results["where"]))
    get_metrics = itemgetter("municipio", "posicao", "avaliacao", "ativos")
    assert list(map(get_metrics, municipalities)) == list(map(get_metrics, mcp_data["where"]["municipios"]))
    printed_codes = [line.split()[0] for line in run_rfb(released.env, "cnae", "tintas").stdout.splitlines()]
    assert printed_codes == list(dict.fromkeys(item["codigo"] for match in mcp_data["cnae"] for item in match["cnaes"]))
    run_rfb(
        released.env,
        "report",
        *to_cli_options(arguments_by_query["study"]),
        "--out",
        report_path := tmp_path / "study.md",
    )
    assert report_path.read_text(encoding="utf-8") == report.markdown and report.study == python_results["study"]


def test_every_route_returns_data_and_no_interface_exposes_pii_on_the_real_sample(released_sample, tmp_path):
    cpfs = set()
    for path in released_sample.rfb.glob("*/Empresas*.zip"):
        with zipfile.ZipFile(path) as archive:
            cpfs |= set(re.findall(r' (\d{11})";', archive.read(archive.namelist()[0]).decode("latin-1")))
    assert len(cpfs) > 100
    municipality, market = {"municipio": "São Paulo/SP"}, {"cnae": "padaria"}
    individual_filters = {"natureza": "2135", "uf": "MG"}
    [(cnpj,)] = query_gold(
        released_sample.data_paths, "select min(cnpj_completo) from estabelecimentos where razao_social like '%***-**'"
    )
    arguments_by_query = {
        name: dict(definition.example) for name, definition in QUERIES.items() if name not in ("changes", "sql")
    } | {
        "lookup": {"cnpjs": cnpj},
        "group": {"cnpj": cnpj},
        "search": individual_filters | {"limit": 1024},
        "export": individual_filters,
        "count": {"por": "bairro", "uf": "MG"},
        "cnae": {"words": "padaria"},
        "where": market | {"uf": "SP"},
        "study": {"cnae": "9602501"} | municipality,
        "compare": {"cnae": "loja de roupas", "municipio": ["Vitória/ES", "Serra/ES"]},
        "gaps": municipality,
        "suggest": {"words": cnpj},
    }
    assert QUERIES.keys() - arguments_by_query.keys() == {"changes", "sql"}

    with create_client(settings := create_settings(released_sample, tmp_path)) as client:
        responses = {name: client.get(f"/api/v1/{name}", params=values) for name, values in arguments_by_query.items()}
        assert {name: response.text for name, response in responses.items() if not response.json().get("data")} == {}
        # The sample has one month, so it has no change feed.
        assert client.get("/api/v1/changes").status_code in (400, 409)
        records = [record for report_path in iter_pages(client, RECORDS_PATH, limit=1024) for record in report_path]
        export_text = client.get("/api/v1/export.jsonl").text
    assert len(records) == len(export_text.splitlines()) == 12_000
    sql = ("sql", {"query": "from estabelecimentos where natureza_juridica = '2135' and uf = 'MG'"})
    results = call_tools(
        create_server(QueryEngine(settings)), raise_token_limit_error([*arguments_by_query.items(), sql])
    )
    with rfb_assets.open(released_sample.data_paths.root) as registry:
        python_rows = list(registry.export(**individual_filters))
    printed = run_rfb(released_sample.env, "search", *to_cli_options(arguments_by_query["search"]), "--plain").stdout

    texts = [str(records), export_text, str(python_rows), printed, *(response.text for response in responses.values())]
    texts += [result.content[0].text for result in results]
    assert not cpfs & set(re.findall(r"(?<!\d)\d{11}(?!\d)", "\n".join(texts)))
    for rows in (
        [record for record in records if record["codigo_natureza_juridica"] == 2135],
        responses["export"].json()["data"],
        results[-1].structured_content["data"],
        python_rows,
        list(csv.DictReader(printed.splitlines())),
    ):
        assert any("***.***.***-**" in row["razao_social"] for row in rows)
        assert not any(row[name] for row in rows for name in ("logradouro", "numero", "complemento"))


def test_brasilapy_works_with_a_custom_base_url(server_client):
    base_url = f"http://rfb:{TOKEN}@127.0.0.1:{server_client.base_url.port}/api"
    command = [sys.executable, "-c", BRASILAPY_SCRIPT, base_url, KNOWN_CNPJ]
    record_json, status = subprocess.check_output(command, text=True, env=os.environ | {"no_proxy": "*"}).splitlines()
    expected = {"cnpj": KNOWN_CNPJ, "razao_social": "ARMARINHO MODELO LTDA", "capital_social": 120_000_000_000}
    assert (
        json.loads(record_json).items()
        >= (expected | {"logradouro": "DAS PALMEIRAS", "codigo_municipio": 7107}).items()
    )
    assert status == "404"


def test_mcp_has_a_read_only_tool_for_each_query(settings):
    async def list_tools():
        async with Client(create_server(QueryEngine(settings))) as client:
            return (await client.list_tools()).tools

    tools = asyncio.run(list_tools())
    assert {tool.name: set(tool.input_schema["properties"]) for tool in tools} == {
        name: {*definition.request.model_fields, "cursor", "max_tokens"} for name, definition in QUERIES.items()
    } | {"dictionary": {"tables"}}
    assert all(tool.description and tool.annotations.read_only_hint for tool in tools)


def test_mcp_errors_name_the_field_and_the_cause(settings):
    calls = [("count", {"municipio": "Fundoa"}), ("search", {"limit": 2000}), ("export", {}), ("nothing", {})]
    results = call_tools(create_server(QueryEngine(settings)), calls)
    assert all(result.is_error and result.structured_content["message"] for result in results)
    assert [(result.structured_content["code"], result.structured_content["field"]) for result in results] == [
        *[("unknown", "municipio"), ("invalid", "limit"), ("too_large", None), ("unknown", "name")]
    ]


def test_the_mcp_sql_tool_reads_only_gold_tables(settings, released, tmp_path):
    (private_file := tmp_path / "private.csv").write_text("word\nprivate\n", encoding="utf-8")
    raw_file = next(released.data_paths.raw.glob("rfb/estabelecimentos/*/*.parquet"))
    paths = [str(path).replace("'", "''") for path in (private_file, raw_file, released.data_paths.catalog)]
    forbidden_queries = [*(f"from '{path}' limit 1" for path in paths), f"copy (select 1) to '{tmp_path}/new.csv'"]
    types_query = (
        "select count(*) as n, 1.50 as d, interval 1 day as i, 'a'::blob as b, 2::hugeint ** 0 as h from dim_porte"
    )
    hugeint_query = "select 170141183460469231731687303715884105727 as n"

    calls = [("sql", {"query": text}) for text in (types_query, hugeint_query, *forbidden_queries)]
    types_result, hugeint_result, *forbidden_results = call_tools(create_server(QueryEngine(settings)), calls)

    [(size_count,)] = query_gold(released.data_paths, "select count(*) from dim_porte")
    assert types_result.structured_content["data"] == [
        {"n": size_count, "d": 1.5, "i": "1 day, 0:00:00", "b": "61", "h": 1}
    ]
    assert str(2**127 - 1) in hugeint_result.content[0].text
    assert [(item.is_error, item.structured_content["field"]) for item in forbidden_results] == [(True, "query")] * 4
    assert list(tmp_path.iterdir()) == [private_file]
