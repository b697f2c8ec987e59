"""Test the fetch, the checks and the table, with CGU's host on loopback."""

import random
from contextlib import contextmanager
from datetime import date, timedelta
from decimal import Decimal

import duckdb
import pytest
import yaml

from rfb_assets.pipeline import sanctions
from rfb_assets.pipeline.sanctions import find_sanction_errors, refresh_sanctions
from rfb_assets.queries.engine import QueryEngine
from rfb_assets.settings import Settings
from rfb_assets.storage.sanctions import get_sanctions_path
from rfb_assets.synthetic.sanctions import build_sanction_row, write_sanction_lists
from tests.queries.conftest import read_parquet_rows
from tests.sanctions.conftest import FAST_POLICY, OTHER_UNREGISTERED_CNPJ, TODAY, UNREGISTERED_CNPJ
from tests.support.pipeline import CHECKOUT, REFERENCE, rewrite_zip
from tests.support.servers import StubResponse, serve_wsgi_app

YESTERDAY = TODAY - timedelta(1)
PERSON, CPF = "ZULMIRA QUINTANILHA", "52998224725"
ROWS = [
    build_sanction_row(list_name, code, UNREGISTERED_CNPJ, "EMPRESA", {"OBSERVAÇÕES": 'a;"b"\r\nc'})
    for list_name in ("CEIS", "CNEP")
    for code in range(20)
]


@contextmanager
def serve_lists(directory, stub=None):
    """Yield the URL and the request log of a host that, like CGU's, returns 403 for a file that it lacks."""
    paths = []

    def app(environ, start_response):
        paths.append(path := environ["PATH_INFO"])
        file = directory / path.rpartition("/")[2]
        is_served = file.exists() and path == f"/saida/{file.stem[-4:].lower()}/{file.name}"
        return (stub or (StubResponse(200, file.read_bytes()) if is_served else StubResponse(403))).send(start_response)

    with serve_wsgi_app(app) as url:
        yield f"{url}/saida/", paths


def refresh_from_origin(directory, origin, **options):
    settings = Settings.load(raiz_dados=str(directory / "dados"), cgu_origem=str(origin), rfb_sancoes=True)
    return settings, refresh_sanctions(settings, policy=FAST_POLICY, **options)


def read_rows(settings):
    return read_parquet_rows(get_sanctions_path(settings.data_paths))


def get_failed_checks(refresh):
    return [name for name, error in refresh.errors.items() if error]


def test_the_newest_list_is_found_with_one_request_for_each_date(tmp_path):
    write_sanction_lists(tmp_path, ROWS, YESTERDAY)
    with serve_lists(tmp_path) as (url, paths):
        settings, refresh = refresh_from_origin(tmp_path, url)
    assert paths == [
        f"/saida/{name.lower()}/{day:%Y%m%d}_{name}.zip" for name in ("CEIS", "CNEP") for day in (TODAY, YESTERDAY)
    ]
    assert {result.status for result in refresh.build_check_results()} == {"pass"}
    assert [row["dat_lista"] for row in read_rows(settings)] == [YESTERDAY] * 40
    assert find_sanction_errors(settings) == []


def truncate_zip(path):
    path.write_bytes(path.read_bytes()[:-100])


def build_truncation_edit(count):
    return lambda path: rewrite_zip(path, lambda data: b'\r\n"CEIS"'.join(data.split(b'\r\n"CEIS"')[: count + 1]))


def backdate_zip(path):
    path.rename(path.with_name(f"{TODAY - timedelta(9):%Y%m%d}_CEIS.zip"))


def backdate_member(path):
    rewrite_zip(path, rename=lambda _: f"{TODAY - timedelta(30):%Y%m%d}_CEIS.csv")


@pytest.mark.parametrize(
    ("stub", "damage", "failed_check"),
    [
        (StubResponse(403), None, "ceis_fetched"),
        (StubResponse(405), None, "ceis_fetched"),
        (StubResponse(500), None, "ceis_fetched"),
        (StubResponse(202, b"<html>challenge</html>"), None, "ceis_fetched"),
        (None, backdate_zip, "ceis_fetched"),
        (None, backdate_member, "ceis_fresh"),
        (None, truncate_zip, "ceis_fetched"),
        (None, lambda path: rewrite_zip(path, lambda data: data[:-5]), "ceis_complete"),
        (None, lambda path: rewrite_zip(path, lambda data: data[: data.rindex(b';"MUNICIPAL"')]), "ceis_complete"),
        (None, lambda path: rewrite_zip(path, lambda data: data.replace(b"DATA FINAL", b"FIM")), "ceis_complete"),
        (None, lambda path: rewrite_zip(path, lambda data: data.replace(b"02/01/2025", b"2025")), "ceis_complete"),
        (None, build_truncation_edit(0), "ceis_complete"),
        (None, build_truncation_edit(10), "ceis_not_shrunk"),
    ],
)
def test_a_blocked_stale_or_truncated_list_is_unknown_and_keeps_the_known_sanctions(
    environment_without_lists, stub, damage, failed_check
):
    environment_without_lists.refresh(ROWS, YESTERDAY)
    write_sanction_lists(environment_without_lists.cgu_directory, ROWS)
    if damage:
        damage(next(environment_without_lists.cgu_directory.glob("*_CEIS.zip")))
    with serve_lists(environment_without_lists.cgu_directory, stub) as (url, _):
        settings, refresh = refresh_from_origin(environment_without_lists.cgu_directory.parent, url)
    assert failed_check in get_failed_checks(refresh)
    assert [row["dat_lista"] for row in read_rows(settings) if row["cadastro"] == "CEIS"] == [YESTERDAY] * 20
    snapshot = QueryEngine(settings).get_database().sanctions
    unlisted, listed = (
        snapshot.annotate_record({"cnpj": cnpj, "alerta": None})
        for cnpj in (OTHER_UNREGISTERED_CNPJ, UNREGISTERED_CNPJ)
    )
    assert (unlisted["situacao_sancoes"], unlisted["sancoes"]) == ("desconhecida", None)
    assert listed["situacao_sancoes"] == "vigente"
    assert "CEIS could not be refreshed" in find_sanction_errors(settings)[0]


def test_a_failed_first_refresh_publishes_no_table(tmp_path):
    settings, refresh = refresh_from_origin(tmp_path, tmp_path / "missing")
    assert get_failed_checks(refresh) == ["ceis_fetched", "cnep_fetched"]
    assert not list(settings.data_paths.root.rglob("sancoes*"))
    assert "CEIS has not been loaded" in find_sanction_errors(settings)[0]


def test_allow_shrink_accepts_a_smaller_list_and_a_corrupt_table_is_replaced(tmp_path):
    write_sanction_lists(tmp_path, ROWS)
    refresh_from_origin(tmp_path, tmp_path)
    write_sanction_lists(tmp_path, ROWS[10:])
    assert get_failed_checks(refresh_from_origin(tmp_path, tmp_path)[1]) == ["ceis_not_shrunk"]
    settings, _ = refresh_from_origin(tmp_path, tmp_path, allow_shrink=True)
    assert (len(read_rows(settings)), find_sanction_errors(settings)) == (30, [])
    (path := get_sanctions_path(settings.data_paths)).unlink()
    path.write_bytes(b"PAR1")
    assert find_sanction_errors(settings)
    assert len(read_rows(refresh_from_origin(tmp_path, tmp_path)[0])) == 30


def test_no_name_or_cpf_is_stored_or_logged(tmp_path, caplog):
    rng, punctuated_cpf = random.Random(0), "529.982.247-25"
    free_headers = ["NOME DO SANCIONADO", "NÚMERO DO PROCESSO", "CÓDIGO DA SANÇÃO", "OBSERVAÇÕES", "PUBLICAÇÃO"]
    company_rows = [
        build_sanction_row(
            rng.choice(["CEIS", "CNEP"]),
            code,
            UNREGISTERED_CNPJ,
            PERSON,
            {
                rng.choice(free_headers): f"{code}/2026 {PERSON} {rng.choice([CPF, punctuated_cpf])}",
                rng.choice(["ÓRGÃO SANCIONADOR", "CATEGORIA DA SANÇÃO"]): f"VARA {rng.choice([CPF, punctuated_cpf])}",
                "TIPO DE PESSOA": rng.choice(["J", ""]),
            },
        )
        for code in range(40)
    ]
    person_rows = [
        build_sanction_row("CEIS", 99, document, PERSON, {"TIPO DE PESSOA": person_type})
        for document in (CPF, punctuated_cpf, f"000{CPF}")
        for person_type in ("F", "", "J")
    ]
    write_sanction_lists(tmp_path / "cgu", company_rows + person_rows)
    with caplog.at_level("DEBUG"):
        settings, _ = refresh_from_origin(tmp_path, tmp_path / "cgu")
    assert len(rows := read_rows(settings)) == 40
    assert not [text for text in (*PERSON.split(), CPF, punctuated_cpf) if text in f"{rows} {caplog.text}"]
    assert not list(settings.data_paths.raw.iterdir())


def test_the_privacy_check_keeps_the_previous_table_if_masking_fails(tmp_path, monkeypatch):
    write_sanction_lists(tmp_path, ROWS)
    refresh_from_origin(tmp_path, tmp_path)
    monkeypatch.setattr(sanctions, "TEXT_HEADERS", ["codigo"])
    write_sanction_lists(tmp_path, [row | {"ÓRGÃO SANCIONADOR": f"VARA {CPF}"} for row in ROWS])
    settings, refresh = refresh_from_origin(tmp_path, tmp_path)
    assert get_failed_checks(refresh) == ["no_personal_data"]
    assert CPF not in str(read_rows(settings)) and find_sanction_errors(settings)


def test_gold_has_the_table_with_the_columns_of_its_contract(sanctions_environment):
    sources = yaml.safe_load((CHECKOUT / "transform/models/observability/_observability.yml").read_text("utf-8"))
    [contract] = [table for table in sources["sources"][0]["tables"] if table["name"] == "sancoes"]
    with duckdb.connect(sanctions_environment.data_paths.warehouse, read_only=True) as connection:
        assert [(name, data_type.lower()) for name, data_type, *_ in connection.sql("describe sancoes").fetchall()] == [
            (column["name"], column["data_type"].replace(" ", "")) for column in contract["columns"]
        ]
        assert connection.sql("select sum(valor_multa) from sancoes").fetchall() == [(Decimal("1234.50"),)]


@pytest.mark.skipif(not (REFERENCE / "cgu").exists(), reason="CGU's real lists are not beside this checkout")
def test_the_real_lists_load_with_their_known_counts(tmp_path):
    settings, _ = refresh_from_origin(tmp_path, REFERENCE / "cgu")
    rows = read_rows(settings)
    for name, row_count, ended_count in (("CEIS", 11_890, 361), ("CNEP", 1_435, 3)):
        end_dates = [row["dat_fim"] or date.max for row in rows if row["cadastro"] == name]
        assert (len(end_dates), sum(day < date(2026, 10, 29) for day in end_dates)) == (row_count, ended_count)
