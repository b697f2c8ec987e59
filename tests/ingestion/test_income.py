"""Test the optional income table: its sources, IBGE's file format, and a month with no income data."""

import csv
import io
import socket
import zipfile
from contextlib import contextmanager
from functools import partial

import pytest

from rfb_assets.ingestion import bd_snapshots
from rfb_assets.ingestion.bd_snapshots import BdIngestion
from rfb_assets.settings import OFFICIAL_BD_API, Settings
from rfb_assets.source_schemas import INCOME_TABLE
from rfb_assets.sources.base_dos_dados import fetch_bd_table, find_changed_bd_tables
from rfb_assets.storage.manifest import Manifest
from tests.conftest import FIRST_MONTH as MONTH
from tests.support.ingest import FAST_POLICY, get_check_result, ingest_bd, read_rows
from tests.support.pipeline import REFERENCE
from tests.support.servers import RecordedRequest, StubResponse, build_redirect, serve_wsgi_app
from tests.transform.harness import create_environment

INCOME = INCOME_TABLE.name
HEADER = '"CD_MUN";"NM_MUN";"V06001";"V06004"'
FUNDAO = '"3202207";"Fundão";"6000";"2345,67"'


def format_file_name(date="_20260508", level="municipios"):
    return f"Agregados_por_{level}_renda_responsavel_BR{date}_csv.zip"


def build_zip(*lines, member_names=("renda.csv",)):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for member_name in member_names:
            archive.writestr(member_name, "\r\n".join(lines).encode("latin-1"))
    return content.getvalue()


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """Return an environment with an empty BD_ORIGEM directory and minimal retry backoff."""
    monkeypatch.setattr(bd_snapshots, "fetch_bd_table", partial(fetch_bd_table, policy=FAST_POLICY))
    environment = create_environment(tmp_path)
    environment.bd.mkdir(parents=True)
    return environment


@contextmanager
def serve_ibge(files):
    """Serve an index of `files`, whose values are bytes or a StubResponse. Yields its URL and the requested names."""
    requested_names = []

    def handle_request(environ, start_response):
        file_name = RecordedRequest.from_environ(environ).path.removeprefix("/renda/")
        requested_names.append(file_name)
        index = "".join(f'<tr><td><a href="{name}">{name[:20]}..&gt;</a></td></tr>' for name in files).encode()
        content = files.get(file_name, StubResponse(404) if file_name else index)
        return (content if isinstance(content, StubResponse) else StubResponse(200, content)).send(start_response)

    with serve_wsgi_app(handle_request) as base_url:
        yield f"{base_url}/renda", requested_names


def ingest_income(environment, month=MONTH, **settings):
    """Return the result of the `own_snapshot` check, and the stored rows."""
    result = ingest_bd(environment, month, INCOME, settings=environment.load_settings(**settings))[INCOME]
    assert result.passed
    return get_check_result(result, "own_snapshot"), read_rows(result.directory, "cd_mun, v06004")


def list_changed_tables(environment):
    return find_changed_bd_tables(environment.load_settings(), Manifest.read(environment.data_paths, MONTH))


REVISIONS = {
    format_file_name(""): build_zip(HEADER, FUNDAO.replace("2345", "1000")),
    format_file_name("_20260508"): build_zip(HEADER, FUNDAO.replace("2345", "2000")),
    format_file_name("_20270102"): build_zip(HEADER, FUNDAO, '"3205002";"Serra";"9";"X"'),
    format_file_name("_20280101", level="bairros"): b"",
}


def test_newest_revision_in_the_index_is_downloaded_once_a_month(environment):
    with serve_ibge(REVISIONS) as (url, requested_names):
        ingest_income(environment, ibge_origem=url)
        check, rows = ingest_income(environment, ibge_origem=url)
    assert (check.status, rows) == ("pass", [("3202207", "2345.67"), ("3205002", None)])
    assert requested_names == ["", format_file_name("_20270102")]


def test_newest_revision_in_the_bd_directory_is_read(environment):
    for file_name, content in REVISIONS.items():
        (environment.bd / file_name).write_bytes(content)
    assert ingest_income(environment)[0].status == "pass"
    assert read_rows(environment.data_paths.get_bd_partition(INCOME, MONTH), "nm_mun, v06004, _arquivo_origem")[0] == (
        ("Fundão", "2345.67", format_file_name("_20270102"))
    )


def test_default_origin_is_ibge_over_https_only_when_bd_origem_is_the_default(tmp_path):
    assert Settings(bd_origem=OFFICIAL_BD_API).income_source.startswith("https://ftp.ibge.gov.br/Censos/")
    assert Settings(bd_origem=str(tmp_path)).income_source == str(tmp_path)
    assert Settings(bd_origem="https://mirror.invalid/bd").income_source is None


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [({}, "contains neither"), ({"bd_origem": "http://127.0.0.1:1/bd"}, "IBGE_ORIGEM is not set")],
)
def test_custom_bd_origem_opens_no_socket_for_income(environment, monkeypatch, settings, expected_message):
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(f"resolved {host}"))
    check, rows = ingest_income(environment, **settings)
    assert (check.status, rows) == ("warn", []) and expected_message in check.message and "is NULL" in check.message


@pytest.mark.parametrize(
    ("files", "expected_message", "request_count"),
    [
        ({"": StubResponse(503)}, "503", 3),
        ({"": StubResponse(404)}, "404", 1),
        ({"leia_me.txt": b""}, "the index lists no Agregados", 3),
        ({format_file_name(): build_zip(HEADER, FUNDAO)[:-30]}, "not a complete zip", 6),
        ({format_file_name(): build_redirect("http://127.0.0.1:1/renda.zip")}, "redirects to another host", 2),
    ],
)
def test_server_failure_stores_no_rows_after_bounded_retries(environment, files, expected_message, request_count):
    with serve_ibge(files) as (url, requested_names):
        check, rows = ingest_income(environment, ibge_origem=url)
    assert (check.status, rows, len(requested_names)) == ("warn", [], request_count)
    assert expected_message in check.message and "--force" in check.message


INVALID_FILES = {
    "cannot be read as a zip": b"<html>",
    "expected one CSV member, got 2": build_zip(HEADER, FUNDAO, member_names=("a.csv", "b.csv")),
    "at most 16,777,216 bytes": build_zip(HEADER, " " * 2**24),
    "lacks the columns v06004": build_zip(HEADER.replace("V06004", "V06009"), FUNDAO),
    "repeated cd_mun": build_zip(HEADER, FUNDAO, FUNDAO),
    "expected 100 to 100,000": build_zip(HEADER, FUNDAO.replace("2345", "2")),
}


@pytest.mark.parametrize("expected_message", INVALID_FILES)
def test_invalid_file_stores_no_rows_and_is_read_only_once(environment, expected_message):
    (environment.bd / format_file_name()).write_bytes(INVALID_FILES[expected_message])
    check, rows = ingest_income(environment)
    assert (check.status, rows) == ("warn", []) and expected_message in check.message
    assert list_changed_tables(environment) == []


def test_absent_income_changes_no_digest_until_a_file_appears(environment):
    ingest_income(environment)
    digest = Manifest.read(environment.data_paths, MONTH).bd_digest
    ingest_income(environment)
    assert list_changed_tables(environment) == [] and Manifest.read(environment.data_paths, MONTH).bd_digest == digest

    (environment.bd / format_file_name()).write_bytes(build_zip(HEADER, FUNDAO))
    assert list_changed_tables(environment) == [INCOME]
    assert ingest_income(environment)[1] == [("3202207", "2345.67")]
    assert list_changed_tables(environment) == [] and Manifest.read(environment.data_paths, MONTH).bd_digest != digest


def test_failure_falls_back_past_an_empty_snapshot_to_one_with_rows(environment):
    ingest_income(environment, MONTH.add_months(1))
    with serve_ibge({format_file_name(): build_zip(HEADER, FUNDAO)}) as (url, _):
        ingest_income(environment, MONTH, ibge_origem=url)
    check, rows = ingest_income(environment, MONTH.add_months(2))
    assert (check.status, rows) == ("warn", [("3202207", "2345.67")]) and f"snapshot of {MONTH}" in check.message


def test_manifest_without_the_table_warns_in_a_checks_only_run_and_detects_a_new_file(environment):
    (result,) = BdIngestion(
        environment.data_paths, MONTH, environment.load_settings(), force=False
    ).evaluate_stored_snapshots([INCOME_TABLE])
    assert (result.row_count, get_check_result(result, "own_snapshot").status) == (0, "warn")
    assert list_changed_tables(environment) == []
    (environment.bd / format_file_name()).write_bytes(build_zip(HEADER, FUNDAO))
    assert list_changed_tables(environment) == [INCOME]


@pytest.mark.skipif(not REFERENCE.exists(), reason="the real incomes are not available")
def test_real_incomes_pass_the_plausibility_check(environment):
    with (REFERENCE / "ibge" / "municipios.csv").open(encoding="utf-8") as file:
        incomes = {row["id_municipio"]: row["renda_media_responsavel_2022"] for row in csv.DictReader(file)}
    lines = [f'"{code}";"";"";"{income}"' for code, income in incomes.items()]
    (environment.bd / format_file_name()).write_bytes(build_zip(HEADER, *lines))
    check, rows = ingest_income(environment)
    assert (check.status, len(rows)) == ("pass", 5571)
    assert {code: income or "" for code, income in rows} == incomes
