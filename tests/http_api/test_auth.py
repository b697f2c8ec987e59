import socket

import pytest

from rfb_assets.errors import RfbError
from rfb_assets.http_api import auth
from tests.http_api.support import KNOWN_CNPJ, RECORDS_PATH, create_client, parse_error
from tests.support.pipeline import run_rfb

TOKEN = "a-secret-of-some-length"
RECORD_PATH = f"{RECORDS_PATH}/{KNOWN_CNPJ}"
WILDCARD_ADDRESS = "0.0.0.0"  # This host value is only passed to the application. No test binds a socket to it.


def override_settings(settings, **overrides):
    return type(settings).load(**dict(settings) | overrides)


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:8000"])
def test_loopback_accepts_loopback_host_headers(client, host):
    assert client.get(RECORD_PATH, headers={"host": host}).status_code == 200


@pytest.mark.parametrize("host", ["example.test", "localhost.example.test", "127.0.0.1.example.test:8000", "", "["])
@pytest.mark.parametrize("path", [RECORD_PATH, "/api/v1/count", "/"])
def test_loopback_rejects_other_host_headers(client, host, path):
    assert parse_error(client.get(path, headers={"host": host})) == (400, "invalid", "Host")


def test_rfb_api_hosts_allows_a_proxy_host_name(settings):
    with create_client(
        override_settings(settings, rfb_api_hosts="API.example.test:443, https://b.example.test/")
    ) as client:
        statuses = [
            client.get(RECORD_PATH, headers={"host": f"{n}.example.test"}).status_code for n in ("api", "b", "c")
        ]
    assert statuses == [200, 200, 400]


def test_every_route_except_the_probes_requires_the_token(settings):
    with create_client(
        override_settings(settings, rfb_api_token=TOKEN, rfb_api_publica=True), WILDCARD_ADDRESS
    ) as client:
        for path in (RECORD_PATH, RECORDS_PATH, "/api/v1/count", "/api/v1/export.csv", "/api/v1/openapi.json", "/"):
            assert parse_error(client.get(path)) == (401, "unauthorized", "Authorization")
        for invalid_header in ("Bearer", f"Bearer {TOKEN}x", TOKEN, "Basic ???", f"Basic {TOKEN}"):
            assert client.get(RECORD_PATH, headers={"authorization": invalid_header}).status_code == 401
        assert (
            client.get(RECORD_PATH, headers={"authorization": f"Bearer {TOKEN}", "host": "api:8000"}).status_code == 200
        )
        assert client.get(RECORD_PATH, auth=("anyone", TOKEN)).status_code == 200
        for path in ("/healthz", "/readyz", "/api/healthz", f"{RECORDS_PATH}/healthz"):
            assert client.get(path).json()["status"] == "ok" and client.head(path).status_code == 200


def test_only_a_public_server_sends_cors_headers(client, settings):
    origin = {"origin": "https://example.test"}
    with create_client(override_settings(settings, rfb_api_publica=True), WILDCARD_ADDRESS) as public_client:
        for path in (RECORD_PATH, f"{RECORDS_PATH}/123", "/api/v1/count"):
            assert public_client.get(path, headers=origin).headers["access-control-allow-origin"] == "*"
            assert "access-control-allow-origin" not in client.get(path, headers=origin).headers
        for method in ("GET", "HEAD", "POST"):
            requested_headers = "authorization,cache-control,content-type,x-requested-with"
            preflight = origin | {
                "access-control-request-method": method,
                "access-control-request-headers": requested_headers,
            }
            response = public_client.options(RECORD_PATH, headers=preflight)
            assert (response.status_code, response.headers["access-control-allow-headers"]) == (200, requested_headers)
            assert "access-control-allow-origin" not in client.options(RECORD_PATH, headers=preflight).headers
        headers = public_client.get("/api/v1/search.csv?uf=ES&limit=1", headers=origin).headers
        exposed_headers = set(headers["access-control-expose-headers"].split(", "))
        assert {"x-cursor", "content-disposition"} <= exposed_headers & set(headers)


def test_another_container_needs_the_service_name_in_rfb_api_hosts_and_the_token(client, settings):
    headers = {"host": "api:8000", "authorization": f"Bearer {TOKEN}"}
    assert parse_error(client.get(RECORD_PATH, headers=headers)) == (400, "invalid", "Host")
    compose_settings = override_settings(settings, rfb_api_hosts="api", rfb_api_token=TOKEN)
    auth.require_token_or_public_access(compose_settings, "127.0.0.1")
    with create_client(compose_settings) as compose_client:
        assert compose_client.get(f"http://rfb:{TOKEN}@api:8000{RECORD_PATH}").json()["cnpj"] == KNOWN_CNPJ


def test_a_proxy_host_name_requires_a_token_or_public_access_on_loopback(settings):
    with pytest.raises(RfbError, match=r"Host api\.example\.test is not a loopback address"):
        auth.require_token_or_public_access(
            override_settings(settings, rfb_api_hosts="localhost, api.example.test"), "127.0.0.1"
        )
    auth.require_token_or_public_access(override_settings(settings, rfb_api_hosts="localhost:8000"), "127.0.0.1")


@pytest.mark.parametrize("address", [WILDCARD_ADDRESS, "::", "", "192.0.2.1", "example.test"])
def test_a_non_loopback_address_requires_a_token_or_public_access(settings, address):
    with pytest.raises(RfbError, match=r"RFB_API_TOKEN.*RFB_API_PUBLICA"):
        auth.require_token_or_public_access(settings, address)
    auth.require_token_or_public_access(override_settings(settings, rfb_api_token=TOKEN), address)
    auth.require_token_or_public_access(override_settings(settings, rfb_api_publica=True), address)


def test_a_port_in_use_gives_a_one_line_error(released):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = run_rfb(released.env, "serve", "--port", listener.getsockname()[1], check=False)
    [line] = process.output.splitlines()
    assert process.returncode == 1 and "in use" in line and "--port" in line
