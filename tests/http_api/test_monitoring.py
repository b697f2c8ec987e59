import json
import shutil
from datetime import UTC, datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families

from rfb_assets.http_api.request_metrics import RequestMetrics
from rfb_assets.indexes.lookup_index import TEMPORARY_SUFFIX, IndexStore
from rfb_assets.indexes.refresher import IndexRefresher
from rfb_assets.storage.catalog import Catalog
from tests.http_api.support import KNOWN_CNPJ, RECORDS_PATH, create_client, create_settings, poll_until, run_rfb_serve
from tests.http_api.test_auth import TOKEN, override_settings
from tests.indexes.test_refresher import JULY, publish_july_release
from tests.support.pipeline import read_gold_version

RECORD_ROUTE = "/api/cnpj/v1/{cnpj}"
ABSENT_CNPJ = "ZZZZZZZZ000191"
REQUESTS = [
    ("GET", f"{RECORDS_PATH}/{KNOWN_CNPJ}", RECORD_ROUTE, 200),  # the fast path
    ("GET", f"{RECORDS_PATH}/00.000.000/0001-91", RECORD_ROUTE, 200),
    ("HEAD", f"{RECORDS_PATH}/{KNOWN_CNPJ}", RECORD_ROUTE, 200),
    ("GET", f"{RECORDS_PATH}/{ABSENT_CNPJ}", RECORD_ROUTE, 404),
    ("GET", f"/api/v1/lookup?cnpjs={KNOWN_CNPJ}", "/api/v1/lookup", 200),
    ("GET", f"/api/v1/lookup.{KNOWN_CNPJ}?nome=Fulano", "/api/v1/lookup.{format}", 400),
    ("GET", f"/api/{KNOWN_CNPJ}", "/api/{_}", 404),
    ("GET", f"/Fulano/{KNOWN_CNPJ}", "none", 404),
    ("GET", "/empresas?nome=Fulano", "/empresas", 200),
]


def read_samples(client, name):
    """Return the values of the samples called `name`, by the values of their labels in the order of their names."""
    response = client.get("/metrics")
    assert response.status_code == 200 and response.headers["content-type"].startswith("text/plain; version=0.0.4")
    return {
        tuple(value for _, value in sorted(sample.labels.items())): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
        if sample.name == name
    }


def read_index_states(client):
    states = dict(labels for labels, value in read_samples(client, "rfb_index_state").items() if value)
    response = client.get("/readyz")
    assert response.json()["indices"] == states
    assert read_samples(client, "rfb_ready") == {(): response.status_code == 200}
    return response.status_code, states["lookup"], states["name"]


def test_metrics_and_the_access_log_identify_a_request_only_by_its_route(settings, capsys):
    with create_client(override_settings(settings, rfb_api_token=TOKEN, rfb_api_log_acesso=True)) as client:
        assert client.request("FULANO", f"{RECORDS_PATH}/{KNOWN_CNPJ}").status_code == 401
        assert client.get("/metrics").status_code == 401
        client.headers["authorization"] = f"Bearer {TOKEN}"
        for method, path, _, status in REQUESTS:
            assert client.request(method, path).status_code == status
        access_log = capsys.readouterr().out
        counts = read_samples(client, "rfb_http_requests_total")
        buckets = read_samples(client, "rfb_http_request_duration_seconds_bucket")
        metrics_text = client.get("/metrics").text

    expected = [("other", "none", 401), ("GET", "none", 401), *[(m, route, status) for m, _, route, status in REQUESTS]]
    entries = [json.loads(line) for line in access_log.splitlines()]
    assert [(entry["method"], entry["route"], entry["status"]) for entry in entries] == expected
    assert counts == {(m, route, str(status)): expected.count((m, route, status)) for m, route, status in expected}
    assert buckets["+Inf", RECORD_ROUTE] == buckets["30.0", RECORD_ROUTE] == 4
    for secret in (KNOWN_CNPJ, ABSENT_CNPJ, "0001-91", "fulano", TOKEN):
        assert secret.lower() not in (access_log + metrics_text).lower()


def test_the_access_log_is_off_by_default(client, capsys):
    client.get("/healthz")
    assert capsys.readouterr().out == ""


def test_totals_include_every_worker_and_never_decrease(tmp_path):
    key, first, second = ("GET", "/", 200), RequestMetrics(tmp_path), RequestMetrics(tmp_path)
    first.record_request(key, 0.001)  # A bucket includes its upper bound.
    second.record_request(key, 0.002)
    second.record_request(key, 31)
    first.read_totals()
    expected = {key: pytest.approx([0, 1, 1, *[0] * 9, 1, 31.003])}
    assert second.read_totals() == first.read_totals() == RequestMetrics(tmp_path).read_totals() == expected


def test_the_ages_count_from_the_release_and_from_the_extract(client, released):
    metadata, now = read_gold_version(released.data_paths), datetime.now(UTC)
    for name, start in [("release", metadata["publicado_em"]), ("extract", f"{metadata['data_extracao']}T00:00Z")]:
        expected_age = (now - datetime.fromisoformat(start)).total_seconds()
        assert read_samples(client, f"rfb_{name}_age_seconds") == {(): pytest.approx(expected_age, abs=60)}


def test_readiness_follows_the_indexes_through_a_release(june, released, tmp_path, monkeypatch):
    monkeypatch.setattr(IndexRefresher, "_advance_build", lambda *_: None)  # The test builds each index itself.
    environment = june.copy(tmp_path)
    store = IndexStore(settings := create_settings(environment, tmp_path))
    with create_client(settings) as client:
        assert read_index_states(client) == (200, "ready", "ready")

        publish_july_release(environment.data_paths, released)
        assert read_index_states(client) == (200, "stale", "stale")

        store.build_index(july := Catalog.read(environment.data_paths).current, blocking=True)
        poll_until(lambda: client.get("/healthz").json()["indice"] == JULY)
        poll_until(lambda: len(list(store.root.glob("*/*"))) == 2)
        assert read_index_states(client) == (200, "ready", "ready")

        shutil.rmtree(store.get_name_directory(july))
        assert read_index_states(client) == (200, "ready", "missing")
        store.get_name_directory(july).with_suffix(TEMPORARY_SUFFIX).mkdir()
        assert read_index_states(client) == (200, "ready", "building")


def test_a_server_without_a_lookup_index_is_not_ready(unindexed_client):
    assert read_index_states(unindexed_client) == (503, "missing", "missing")


def test_a_server_without_a_release_is_not_ready_and_has_no_age(settings, tmp_path):
    with create_client(override_settings(settings, raiz_dados=str(tmp_path))) as client:
        assert read_index_states(client) == (503, "missing", "missing")
        assert not read_samples(client, "rfb_release_age_seconds")


@pytest.mark.journey
def test_every_worker_reports_the_requests_of_all_workers(released, settings):
    env = released.env | {"RFB_PASTA_INDICE": str(settings.rfb_pasta_indice)}
    with run_rfb_serve(env, "--workers", "2") as client:

        def read_lookup_count():
            return read_samples(client, "rfb_http_requests_total").get(("GET", RECORD_ROUTE, "200"))

        client.headers["connection"] = "close"  # Either worker may accept each new connection.
        for _ in range(200):
            assert client.get(f"{RECORDS_PATH}/{KNOWN_CNPJ}").status_code == 200
        poll_until(lambda: read_lookup_count() == 200)
        assert {read_lookup_count() for _ in range(20)} == {200}
