"""Test the query routes under /api/v1."""

import asyncio
import csv
import io
import json
import re
import tempfile
import threading
from decimal import Decimal
from unittest.mock import Mock

import openpyxl
import pyarrow.parquet as pq
import pytest

from rfb_assets.http_api import executor, records
from rfb_assets.http_api.parameters import URLENCODED_TYPE
from rfb_assets.http_api.routes import queries
from rfb_assets.indexes.refresher import IndexRefresher
from rfb_assets.queries.definitions import QUERIES
from rfb_assets.queries.engine import QueryEngine
from rfb_assets.queries.errors import AnswerError, Code
from tests.http_api.support import KNOWN_CNPJ, RECORDS_PATH, parse_error
from tests.support.pipeline import query_gold

API_PREFIX = "/api/v1"


def test_openapi_documents_every_field_of_every_query_except_sql(client):
    document = client.get(f"{API_PREFIX}/openapi.json").json()
    for name, definition in QUERIES.items():
        if name != "sql":
            route, fields = document["paths"][f"{API_PREFIX}/{name}"], list(definition.request.model_fields)
            assert [item["name"] for item in route["get"]["parameters"] if item["description"]] == fields
            assert list(route["post"]["requestBody"]["content"]["application/json"]["schema"]["properties"]) == fields
    assert client.post(f"{API_PREFIX}/sql", json={"query": "select 1"}).status_code == 404
    references = re.findall(r'"\$ref": "([^"]+)"', json.dumps(document))
    assert {item.removeprefix("#/components/schemas/") for item in references} <= set(document["components"]["schemas"])


def test_the_docs_page_loads_no_external_assets(client):
    page = client.get(f"{API_PREFIX}/docs").text
    asset_paths = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(asset_paths) == 3 and "://" not in page and '"validatorUrl": null' in page
    assert [client.get(path).status_code for path in asset_paths] == [200] * 3


def test_fields_are_accepted_in_the_query_string_json_and_forms(client, released):
    [(expected,)] = query_gold(
        released.data_paths, "select count(*) from estabelecimentos where uf in ('ES', 'MT') and eh_ativa"
    )
    values = {"uf": ["ES", "MT"], "situacao": "ativa"}
    for response in (
        client.get(f"{API_PREFIX}/count", params=values | {"municipio": ""}),
        client.get(f"{API_PREFIX}/count?uf=es,mt&situacao=ativa"),
        client.post(f"{API_PREFIX}/count", json=values),
        client.post(f"{API_PREFIX}/count", data=values),
        client.post(f"{API_PREFIX}/count?situacao=ativa", json={"uf": "ES,MT"}),
        client.post(f"{API_PREFIX}/count", content=json.dumps(values), headers={"content-type": URLENCODED_TYPE}),
    ):
        assert list(response.json()["data"][0].values()) == [expected]


def test_empty_values_are_ignored_and_repeated_words_are_joined(client):
    assert (
        client.get(f"{API_PREFIX}/count?mei=true&mei=&uf=").json() == client.get(f"{API_PREFIX}/count?mei=true").json()
    )
    repeated, joined = (client.get(f"{API_PREFIX}/count?nome=armarinho{text}modelo").json() for text in ("&nome=", "+"))
    assert repeated["data"] == joined["data"]


def test_money_is_a_number_with_its_cents(client):
    [row] = client.get(f"{API_PREFIX}/lookup", params={"cnpjs": KNOWN_CNPJ}).json(parse_float=Decimal)["data"]
    assert repr(row["capital_social"]) == "Decimal('120000000000.00')"


def test_a_root_finds_the_same_establishments_with_the_index_and_without(client, unindexed_client):
    fields = {"cnpjs": ["R55231B3", "12ABC345", "00000000", "ZZZZZZZZ"]}
    body = client.get(f"{API_PREFIX}/lookup", params=fields).json()
    assert body == unindexed_client.get(f"{API_PREFIX}/lookup", params=fields).json()
    assert (len(body["data"]), body["outcomes"]) == (7, {"encontrado": 3, "nao_encontrado": 1})


def test_an_uploaded_list_keeps_its_own_columns(client):
    csv_bytes = f"Fornecedor;Documento\r\nPão & Cia;{KNOWN_CNPJ}\r\n".encode("cp1252")
    response = client.post(
        f"{API_PREFIX}/lookup", files={"cnpjs": ("lista.csv", csv_bytes)}, data={"column": "Documento"}
    )
    [row] = response.json()["data"]
    assert (row["Fornecedor"], row["cnpj_completo"]) == ("Pão & Cia", KNOWN_CNPJ)


@pytest.mark.parametrize(
    ("format", "count_rows"),
    [
        ("csv", lambda file: len(list(csv.reader(io.TextIOWrapper(file, "utf-8-sig"), delimiter=";"))) - 1),
        ("jsonl", lambda file: len([json.loads(line) for line in file])),
        ("parquet", lambda file: len(pq.read_table(file))),
        ("xlsx", lambda file: openpyxl.load_workbook(file).worksheets[0].max_row - 1),
    ],
)
def test_a_download_has_every_row_and_leaves_no_temporary_file(
    client, released, format, count_rows, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    response = client.get(f"{API_PREFIX}/export.{format}", params={"municipio": "Fundão"})
    assert [(count_rows(io.BytesIO(response.content)),)] == query_gold(
        released.data_paths, "select count(*) from estabelecimentos where municipio_rfb = '5643'"
    )
    assert f"export-2026-07.{format}" in response.headers["content-disposition"] and not list(tmp_path.iterdir())


def test_a_download_has_a_notes_header_and_exceto_rejects_a_rounded_cnpj(client):
    fields = {"municipio": "Fundão", "exceto": [KNOWN_CNPJ, "a confirmar"]}
    assert "'a confirmar', on line 2" in client.post(f"{API_PREFIX}/export.csv", json=fields).headers["x-notes"]
    fields["exceto"].append("1,12223E+13")
    assert parse_error(client.post(f"{API_PREFIX}/export.csv", json=fields)) == (400, "invalid", "exceto")


@pytest.mark.parametrize(
    ("path", "post_options", "expected"),
    [
        ("count?municipo=Serra", None, (400, "invalid", "municipo")),
        ("count?municipio=Fundoa", None, (400, "unknown", "municipio")),
        ("count?mei=true&mei=false", None, (400, "invalid", "mei")),
        ("count?aberta_desde=31/02/2020", None, (400, "invalid", "aberta_desde")),
        ("count?raio=10", None, (400, "invalid", "perto_de")),
        ("search?limit=1025", None, (400, "invalid", "limit")),
        ("lookup", None, (400, "invalid", "cnpjs")),
        ("export.pdf", None, (400, "invalid", "format")),
        ("nothing", None, (404, "unknown", None)),
        ("count", {"content": "{uf: ES}"}, (400, "invalid", "body")),
        ("count", {"json": ["ES"]}, (400, "invalid", "body")),
        ("count", {"json": {"cls": 1}}, (400, "invalid", "cls")),
        ("count", {"json": {"uf": {"a": 1}}}, (400, "invalid", "uf")),
        ("count?uf=ES", {"json": {"uf": "SP"}}, (400, "invalid", "uf")),
        ("count", {"files": {"file": ("a.csv", b"1")}}, (400, "invalid", "file")),
        ("count", {"content": "x", "headers": {"content-type": "multipart/form-data"}}, (400, "invalid", "body")),
        ("lookup", {"files": {"cnpjs": ("a.xlsx", b"not a workbook")}}, (400, "invalid", "cnpjs")),
        ("lookup", {"files": [("cnpjs", ("a.csv", b"1")), ("cnpjs", ("b.csv", b"2"))]}, (400, "invalid", "cnpjs")),
        ("lookup", {"files": {"cnpjs": ("a.csv", b"1" * 5_000_001)}}, (413, "too_large", "body")),
        ("lookup", {"content": iter([b" " * 10**6] * 6)}, (413, "too_large", "body")),
    ],
)
def test_invalid_input_returns_its_status_code_and_field(client, path, post_options, expected):
    response = (
        client.post(f"{API_PREFIX}/{path}", **post_options) if post_options else client.get(f"{API_PREFIX}/{path}")
    )
    assert parse_error(response) == expected and response.json()["message"]


@pytest.mark.parametrize(
    ("path", "field"),
    [
        (f"{API_PREFIX}/count?capital_min=1&capital_min=2", "capital_min"),
        (f"{API_PREFIX}/count.csv?aberta_como_mei=true&aberta_como_mei=true", "aberta_como_mei"),
        (f"{API_PREFIX}/count?aberta_desde=2020-01-01&aberta_desde=2021-01-01", "aberta_desde"),
        (f"{API_PREFIX}/lookup?cnpjs={KNOWN_CNPJ}&column=1&column=2", "column"),
        (f"{API_PREFIX}/gaps?municipio=Serra&municipio=Linhares", "municipio"),
    ],
)
def test_a_repeated_single_valued_parameter_is_an_error(client, path, field):
    assert parse_error(response := client.get(path)) == (400, "invalid", field)
    assert response.json()["message"] == "This field takes one value, and was given 2."


@pytest.mark.parametrize(
    ("path", "status"),
    [
        *[
            ("/healthz", 200),
            ("/", 200),
            (f"{API_PREFIX}/openapi.json", 200),
            (f"{API_PREFIX}/docs", 200),
            ("/api/nothing", 404),
        ],
        *[(f"{RECORDS_PATH}/{KNOWN_CNPJ}", 200), (f"{RECORDS_PATH}/ZZZZZZZZ000191", 404), (f"{RECORDS_PATH}/123", 400)],
        *[
            (f"{RECORDS_PATH}/updated", 200),
            (f"{RECORDS_PATH}/?uf=ES", 200),
            (f"{API_PREFIX}/count", 200),
            (f"{API_PREFIX}/count.csv", 200),
        ],
    ],
)
def test_head_has_the_status_and_headers_of_get(client, path, status):
    head, get = client.head(path), client.get(path)
    assert (head.status_code, get.status_code, head.content) == (status, status, b"")
    for name in ("content-type", "content-length", "x-release"):
        assert head.headers.get(name) == get.headers.get(name)


def test_truncated_notes_end_with_the_truncation_suffix(client):
    response = client.post(f"{API_PREFIX}/changes.csv", json={"cnpjs": ["a confirmar"] * 40})
    assert response.headers["x-notes"].endswith("... The JSON response has every note.")


def test_an_unknown_value_returns_suggestions(client):
    assert "Fundão/ES" in client.get(f"{API_PREFIX}/count?municipio=Fundoa").json()["suggestions"]


@pytest.mark.parametrize("path", ["export", "export.csv"])
def test_a_result_over_the_row_limit_is_rejected_instead_of_truncated(client, path, monkeypatch):
    monkeypatch.setattr(queries, "MAX_JSON_ROWS", 100)
    monkeypatch.setattr(queries, "MAX_FILE_ROWS", 100)
    assert parse_error(response := client.get(f"{API_PREFIX}/{path}")) == (413, "too_large", None)
    assert "over 100 rows" in response.json()["message"]


def create_executor(settings, **overrides):
    engine = QueryEngine(settings.model_copy(update=overrides))
    return executor.QueryExecutor(engine, refresher := IndexRefresher(engine)), refresher


def test_a_query_is_interrupted_at_the_timeout(settings):
    query_executor, _ = create_executor(settings, rfb_api_tempo_limite_s=0.05)
    with pytest.raises(AnswerError) as raised:
        asyncio.run(
            query_executor.execute(
                lambda session: session.fetch_values("select max(hash(range)) from range(10000000000000)")
            )
        )
    assert raised.value.code is Code.TIMEOUT


def test_a_full_queue_rejects_scans_immediately_and_still_runs_quick_queries(settings):
    query_executor, _ = create_executor(settings)
    resume_event, started = threading.Event(), []

    def run_blocking_scan(_):
        started.append(1)
        return resume_event.wait(60)

    async def find_records_concurrently():
        tasks = [asyncio.create_task(query_executor.execute(run_blocking_scan)) for _ in range(2 + 32)]
        while len(started) < 2:
            await asyncio.sleep(0.01)
        with pytest.raises(AnswerError, match="busy"):
            await query_executor.execute(run_blocking_scan)
        assert await query_executor.execute(lambda _: len(started), quick=True) == 2
        resume_event.set()
        return await asyncio.gather(*tasks)

    assert asyncio.run(find_records_concurrently()) == [True] * 34


def test_concurrent_lookups_without_an_index_share_one_scan(settings, released, monkeypatch):
    monkeypatch.setattr(
        records, "fetch_establishments_by_root", fetch_roots := Mock(wraps=records.fetch_establishments_by_root)
    )
    cnpjs = [
        cnpj for (cnpj,) in query_gold(released.data_paths, "select cnpj_completo from estabelecimentos limit 1025")
    ]

    async def find_records_concurrently():
        finder = records.RecordFinder(QueryEngine(settings), *create_executor(settings))
        return await asyncio.gather(*map(finder.find_record, cnpjs), return_exceptions=True)

    *results, busy_error = asyncio.run(find_records_concurrently())
    assert [record["cnpj"] for *_, record in results] == cnpjs[:1024]
    assert fetch_roots.call_count == 1 and busy_error.code is Code.UNAVAILABLE
