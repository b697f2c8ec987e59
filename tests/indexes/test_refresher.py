"""Test the server's behavior when the data directory changes while the server runs."""

import multiprocessing
import tarfile
import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from rfb_assets.cli.operations import app
from rfb_assets.indexes import lookup_index
from rfb_assets.indexes.lookup_index import IndexStore
from rfb_assets.queries.definitions import SEARCH
from rfb_assets.queries.engine import QueryEngine
from rfb_assets.queries.errors import AnswerError
from rfb_assets.queries.names import sources
from rfb_assets.storage.catalog import SUMMARY, Catalog, Overrides, ReleaseMetadata
from rfb_assets.storage.documents import get_utc_now
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.releases import publish_release, roll_back_catalog
from rfb_assets.storage.retention import prune_data_directory
from tests.conftest import open_environment
from tests.http_api.support import (
    KNOWN_CNPJ,
    RECORDS_PATH,
    create_client,
    create_settings,
    iter_pages,
    parse_error,
    poll_until,
    run_rfb_serve,
)
from tests.support.pipeline import query_gold, run_rfb

JUNE, JULY = "2026-06", "2026-07"


def publish_july_release(data_paths, released):
    """Publish the July tables of `released` as a new release in `data_paths`, like a forced run but without dbt."""
    july = Catalog.read(released.data_paths).current
    metadata = ReleaseMetadata(**dict(july) | {"id": f"{JULY}.{uuid.uuid4().hex[:12]}", "publicado_em": get_utc_now()})
    files = {
        name: july.get_directory(released.data_paths) / name for name in july.file_names if name.endswith(".parquet")
    }
    files[f"{SUMMARY}.parquet"] = july.get_summary_path(released.data_paths)
    copies = {name: data_paths.root.parent / metadata.id / name for name in files}
    for name, copy in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(files[name].read_bytes())
    return publish_release(
        data_paths, metadata.model_copy(update={"overrides": Overrides(force=True)}), copies, july.listing_fingerprint
    )


def read_statuses(environment):
    return dict(query_gold(environment.data_paths, "select cnpj_completo, sk_situacao_cadastral from estabelecimentos"))


@pytest.fixture(scope="module")
def cnpj_closed_in_july(june, released):
    before, after = read_statuses(june), read_statuses(released)
    return min(cnpj for cnpj in before if (before[cnpj], after.get(cnpj)) == (2, 8))


def get_release_month(response):
    return response.headers["x-release"].split(".")[0]


def test_under_load_no_request_fails_and_no_response_mixes_releases(june, released, cnpj_closed_in_july, tmp_path):
    environment = june.copy(tmp_path)
    data_paths, expected_statuses = environment.data_paths, {JUNE: read_statuses(june), JULY: read_statuses(released)}
    labels = {2: "ATIVA", 8: "BAIXADA"}

    def is_record_correct(body, month):
        return body["situacao_cadastral"] == expected_statuses[month][cnpj_closed_in_july]

    def has_expected_statuses(body, month):
        return all(
            record["situacao_cadastral"] in (expected_statuses[month][record["cnpj"]], 5) for record in body["data"]
        )

    def is_lookup_correct(body, month):
        return (body["mes_referencia"], body["data"][0]["situacao"]) == (
            month,
            labels[expected_statuses[month][cnpj_closed_in_july]],
        )

    def is_count_correct(body, month):
        return (body["mes_referencia"], *body["data"][0].values()) == (month, len(expected_statuses[month]))

    checks_by_path = {
        f"{RECORDS_PATH}/{cnpj_closed_in_july}": is_record_correct,
        f"{RECORDS_PATH}/?limit=200": has_expected_statuses,
        f"/api/v1/lookup?cnpjs={cnpj_closed_in_july}": is_lookup_correct,
        "/api/v1/count": is_count_correct,
    }
    stop_event, response_counts = threading.Event(), Counter()

    def send_requests(path):
        while not stop_event.wait(0.002 if checks_by_path[path] is is_record_correct else 0.1):
            response = client.get(path)
            assert response.status_code == 200, response.text
            assert checks_by_path[path](response.json(), get_release_month(response)), response.text
            response_counts[path, response.headers["x-release"]] += 1

    def wait_until_serving(release):
        before = response_counts.copy()
        poll_until(
            lambda: (
                any(future.done() for future in futures)
                or all((response_counts - before)[p, release.id] > 2 for p in checks_by_path)
            )
        )
        poll_until(lambda: [path.parent.name for path in data_paths.derived.glob("*/indice-*[!o]")] == [release.id] * 2)

    def is_pruned(release):
        prune_data_directory(data_paths, environment.load_settings())
        return not release.get_directory(data_paths).exists()

    with run_rfb_serve(environment.env, "--workers", "2") as client, ThreadPoolExecutor(6) as pool:
        futures = [pool.submit(send_requests, path) for path in [*checks_by_path, *[next(iter(checks_by_path))] * 2]]
        try:
            first = Catalog.read(data_paths).current
            wait_until_serving(first)
            rolled_back_release = publish_july_release(data_paths, released)
            wait_until_serving(rolled_back_release)
            roll_back_catalog(data_paths)
            wait_until_serving(first)
            wait_until_serving(last := publish_july_release(data_paths, released))
            poll_until(lambda: is_pruned(rolled_back_release))
            wait_until_serving(last)
        finally:
            stop_event.set()
        for future in futures:
            future.result()


def test_the_previous_index_is_served_during_a_build_but_not_after_a_rollback(
    june, released, cnpj_closed_in_july, tmp_path
):
    environment = june.copy(tmp_path)
    settings = create_settings(environment, tmp_path)

    def fetch_month_and_status():
        response = client.get(f"{RECORDS_PATH}/{cnpj_closed_in_july}")
        return get_release_month(response), response.json()["descricao_situacao_cadastral"]

    def fetch_health():
        return client.get("/healthz").json()

    # While this lock is held, the server assumes that another process is building the index.
    with (build_lock := IndexStore(settings).create_lock()), create_client(settings) as client:
        july = publish_july_release(environment.data_paths, released)
        poll_until(lambda: fetch_health()["mes_referencia"] == JULY)
        assert fetch_month_and_status() == (JUNE, "ATIVA")
        assert (
            client.get("/api/v1/lookup", params={"cnpjs": cnpj_closed_in_july}).json()["data"][0]["situacao"]
            == "BAIXADA"
        )

        build_lock.release()
        poll_until(lambda: fetch_health()["indice"] == JULY)
        assert fetch_month_and_status() == (JULY, "BAIXADA")
        poll_until(lambda: [directory.name for directory in settings.rfb_pasta_indice.glob("2*")] == [july.id])

        build_lock.acquire(blocking=True)
        roll_back_catalog(environment.data_paths)
        poll_until(lambda: fetch_health()["mes_referencia"] == JUNE)
        assert (fetch_health()["indice"], *fetch_month_and_status()) == (None, JUNE, "ATIVA")


def test_a_corrupt_index_fails_no_request_and_is_rebuilt(released, tmp_path):
    settings = create_settings(released, tmp_path)
    [blocks_path] = settings.rfb_pasta_indice.glob("*/*/blocks")
    size = blocks_path.stat().st_size
    (unrelated_file := settings.rfb_pasta_indice / "notes" / "unrelated.txt").parent.mkdir()
    unrelated_file.touch()

    with create_client(settings) as client:
        expected = client.get(f"{RECORDS_PATH}/{KNOWN_CNPJ}").json()
        blocks_path.write_bytes(bytes(size))
        assert client.get("/api/v1/lookup", params={"cnpjs": KNOWN_CNPJ}).json()["outcomes"] == {"encontrado": 1}
        assert client.get(f"{RECORDS_PATH}/{KNOWN_CNPJ}").json() == expected
        poll_until(lambda: client.get("/healthz").json()["indice"])
        assert client.get(f"{RECORDS_PATH}/{KNOWN_CNPJ}").json() == expected
    assert any(blocks_path.read_bytes()) and unrelated_file.exists()


def test_a_release_whose_index_cannot_be_built_is_still_served(june, released, tmp_path):
    environment = june.copy(tmp_path)
    settings = create_settings(environment, tmp_path)
    with IndexStore(settings).create_lock() as build_lock, create_client(settings) as client:
        (
            settings.rfb_pasta_indice / publish_july_release(environment.data_paths, released).id
        ).touch()  # A regular file at the index path makes the index build fail.
        build_lock.release()
        poll_until(lambda: get_release_month(client.get(f"{RECORDS_PATH}/{KNOWN_CNPJ}")) == JULY)
        assert client.get("/healthz").json()["indice"] is None


def test_a_killed_build_is_logged_and_retried_while_the_previous_index_is_served(june, released, tmp_path, caplog):
    environment = june.copy(tmp_path)
    with create_client(create_settings(environment, tmp_path)) as client:
        other_children = set(multiprocessing.active_children())
        publish_july_release(environment.data_paths, released)
        poll_until(lambda: set(multiprocessing.active_children()) - other_children)
        [builder] = set(multiprocessing.active_children()) - other_children
        builder.kill()
        poll_until(lambda: "2026-07 was not built: its process was killed by signal 9" in caplog.text)
        assert client.get("/healthz").json()["indice"] == JUNE
        poll_until(lambda: client.get("/healthz").json()["indice"] == JULY)


def test_the_build_fails_if_the_package_was_upgraded_while_serving(released, tmp_path, monkeypatch):
    monkeypatch.setattr(lookup_index, "_get_index_name", lambda: "indice-of-an-earlier-version")
    index_store = IndexStore(released.load_settings(rfb_pasta_indice=tmp_path))
    builder = index_store.start_build(Catalog.read(released.data_paths).current)
    builder.join()
    assert builder.exitcode == 1 and not list(tmp_path.glob("*/indice-*"))


def test_the_server_builds_the_name_index_and_suggests_from_it(released, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_TEMPORARY_ROWS", 0)
    with create_client(released.load_settings(rfb_pasta_indice=tmp_path)) as client:
        poll_until(lambda: "CASA DAS CORES" in client.get("/api/v1/suggest", params={"words": "casa das cor"}).text)
        assert client.get("/api/v1/search?words=caza das cores").json()["data"][0]["nome"] == "CASA DAS CORES"


def test_the_pipeline_step_builds_the_next_indexes_only_where_some_exist(june, released, tmp_path):
    environment = june.copy(tmp_path)
    store = IndexStore(environment.load_settings(rfb_pasta_indice=tmp_path / "indice"))
    store.replace_existing_indexes()
    assert not store.root.exists()
    result = CliRunner().invoke(app, ["index"], env=environment.env | {"RFB_PASTA_INDICE": str(store.root)})
    assert f"The indexes of {JUNE} are ready" in result.stdout
    july = publish_july_release(environment.data_paths, released)
    store.replace_existing_indexes()
    assert sorted(store.root.glob("2*/*")) == store.list_directories(july)


@pytest.mark.journey
def test_a_run_builds_the_next_indexes_where_some_exist(june, tmp_path):
    environment = june.copy(tmp_path)
    run_rfb(environment.env, "index")
    run_rfb(environment.env | {"RFB_ESPERA_S": "0"}, "run")
    store, july = IndexStore(environment.load_settings()), Catalog.read(environment.data_paths).current
    assert july.month == JULY and sorted(store.root.glob("*/indice-*")) == store.list_directories(july)


def test_the_previous_name_index_is_searched_during_a_build_but_not_after_a_rollback(
    june, released, tmp_path, monkeypatch
):
    monkeypatch.setattr(sources, "MAX_TEMPORARY_ROWS", 0)
    environment = june.copy(tmp_path)
    settings = create_settings(environment, tmp_path)
    monkeypatch.setattr(IndexStore, "start_build", lambda *_: None)

    def search_month():
        with QueryEngine(settings).open_session(timeout_s=60) as session:
            return SEARCH.execute(session, SEARCH.request(words="casa das cores")).release.month

    july = publish_july_release(environment.data_paths, released)
    assert search_month() == JUNE
    IndexStore(settings).build_index(july)
    assert search_month() == JULY
    roll_back_catalog(environment.data_paths)
    assert search_month() == JUNE
    IndexStore(settings).remove_stale_indexes(keep=[july])
    with pytest.raises(AnswerError, match="not built yet"):
        search_month()


def test_the_server_starts_without_a_release_and_returns_503(released, tmp_path):
    environment = replace(released, data_paths=DataPaths(tmp_path / "dados"))
    with create_client(create_settings(environment, tmp_path, indexed=False)) as client:
        assert client.get("/healthz").json() == {"status": "ok", "mes_referencia": None, "indice": None}
        for path in (f"{RECORDS_PATH}/{KNOWN_CNPJ}", f"{RECORDS_PATH}/updated", "/api/v1/count"):
            assert parse_error(response := client.get(path)) == (503, "unavailable", None)
            assert "rfb run" in response.json()["message"]
        environment.data_paths.create()
        publish_july_release(environment.data_paths, released)
        assert client.get(f"{RECORDS_PATH}/{KNOWN_CNPJ}").status_code == 200


@pytest.mark.parametrize("indexed", [True, False])
def test_a_release_of_an_old_transform_version_is_served_with_current_masking(indexed, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "storage" / "format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    environment = open_environment(tmp_path, [])
    # Transform version 1 did not mask a street whose owner is unknown, or a CPF with nonstandard punctuation.
    [(residential_cnpj,)] = query_gold(
        environment.data_paths,
        "select cnpj_completo from estabelecimentos where razao_social is null and logradouro is not null",
    )
    [bucket_path] = environment.data_paths.releases.glob("2026-07.*/estabelecimentos/fatia_00.parquet")
    table = pq.read_table(bucket_path)
    names = pa.array(["BOLOS 111.444.777.35 ANA@EXAMPLE.COM"] * len(table))
    pq.write_table(table.set_column(table.column_names.index("nome_fantasia"), "nome_fantasia", names), bucket_path)

    with create_client(create_settings(environment, tmp_path, indexed=indexed)) as client:
        record = client.get(f"{RECORDS_PATH}/{residential_cnpj}").json()
        assert (record["logradouro"], record["numero"], record["bairro"]) == ("", "", "CENTRO")
        assert (record["municipio"], record["descricao_identificador_matriz_filial"]) == ("SAO PAULO", "MATRIZ")
        assert client.get("/api/v1/lookup", params={"cnpjs": residential_cnpj}).json()["data"][0]["logradouro"] is None
        texts = [
            str(list(iter_pages(client, RECORDS_PATH, limit=1024))),
            *(
                client.get(path).text
                for path in (f"{RECORDS_PATH}/{KNOWN_CNPJ}", "/api/v1/export", "/api/v1/export.csv")
            ),
        ]
    assert all("BOLOS ***" in text and "111.444" not in text and "EXAMPLE" not in text for text in texts)
