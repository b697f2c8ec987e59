"""Test WebDAV listings, retries, credentials, redirects and TLS, under injected server faults."""

import ipaddress
import logging
import subprocess
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import certifi
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from rfb_assets.errors import RfbError, TransientError
from rfb_assets.sources import SourceFile
from tests.sources.support import MONTH, download_month, open_source, publish_files
from tests.support.servers import (
    EMPTY_200,
    SHARE_PATH,
    FaultConfig,
    StubResponse,
    build_redirect,
    run_socks_proxy,
    run_unresponsive_server,
    run_webdav_server,
)

DATE_XML = "<d:getlastmodified>Sun, 13 Sep 2026 12:00:00 GMT</d:getlastmodified>"
DIRECTORY_XML = f"""<d:propstat><d:prop><d:resourcetype><d:collection/></d:resourcetype>{DATE_XML}</d:prop>
    <d:status>HTTP/1.1 200 OK</d:status></d:propstat>
    <d:propstat><d:prop><d:getcontentlength/></d:prop><d:status>HTTP/1.1 404 Not Found</d:status></d:propstat>"""
FILE_XML = f"""<d:propstat><d:prop><d:resourcetype/>{DATE_XML}<d:getcontentlength>2200000000</d:getcontentlength>
    <d:getetag>&quot;5f2c&quot;</d:getetag></d:prop><d:status>HTTP/1.1 200 OK</d:status></d:propstat>"""


def build_multistatus(entries):
    responses = "".join(f"<d:response><d:href>{href}</d:href>{props}</d:response>" for href, props in entries.items())
    return StubResponse(207, f'<?xml version="1.0"?><d:multistatus xmlns:d="DAV:">{responses}</d:multistatus>'.encode())


def stub_first_responses(*responses):
    """Return an interceptor that sends `responses` in order, and then passes requests through."""
    pending = iter(responses)
    return lambda request: next(pending, None)


def test_nextcloud_listing_uses_only_the_last_segment_of_each_href(url, fault_config):
    month = f"{SHARE_PATH}/2026-09"
    fault_config.intercept = stub_first_responses(
        build_multistatus(
            {
                f"{month}/": DIRECTORY_XML,
                f"{month}/Empresas%30.zip": FILE_XML,
                f"{month}/..%2F..%2FSimples.zip": FILE_XML,
                f"{month}/../../Paises.zip": FILE_XML,
                f"{month}/old/Cnaes.zip": FILE_XML,
            }
        )
    )
    noon = datetime(2026, 9, 13, 12, tzinfo=UTC)
    assert open_source(url).list_files(MONTH).files == (SourceFile("Empresas0.zip", 2_200_000_000, '"5f2c"', noon),)
    [request] = fault_config.requests
    assert request.headers["depth"] == "1"
    assert request.headers["x-requested-with"] == "XMLHttpRequest"
    assert request.headers["user-agent"].startswith("rfb-assets")


def test_host_in_an_href_is_never_contacted(share_directory, url, fault_config, cache_directory):
    contents = publish_files(share_directory, {"Cnaes.zip": 50})
    source, other_server = open_source(url), FaultConfig()
    [file] = source.list_files(MONTH).files
    props = FILE_XML.replace("2200000000", "50").replace("&quot;5f2c&quot;", file.etag)
    with run_webdav_server(share_directory, other_server) as other_url:
        fault_config.intercept = stub_first_responses(
            build_multistatus({f"{other_url}{MONTH}/": DIRECTORY_XML, f"{other_url}{MONTH}/Cnaes.zip": props})
        )
        assert download_month(source, cache_directory) == contents
    assert other_server.requests == []


def test_fingerprint_falls_back_to_the_date_without_an_etag(url, fault_config):
    props = FILE_XML.replace("&quot;5f2c&quot;", "")
    fault_config.intercept = stub_first_responses(
        *(
            build_multistatus({"/m/": DIRECTORY_XML, "/m/Cnaes.zip": props.replace("12:00", time)})
            for time in ("12:00", "12:01")
        )
    )
    source = open_source(url)
    assert source.list_files(MONTH).fingerprint != source.list_files(MONTH).fingerprint


def test_invalid_listing_response_is_retried_and_not_parsed_as_empty(share_directory, url, fault_config, caplog):
    (share_directory / MONTH).mkdir()
    responses = [
        EMPTY_200,
        StubResponse(200, b"<html><body>Em manutencao</body></html>"),
        StubResponse(207),
        StubResponse(207, b"<html/>"),
        StubResponse(207, b'<multistatus xmlns="DAV:"><response>'),
        build_multistatus({}),
        *(StubResponse(status) for status in (408, 423, 429, 500, 502, 503)),
    ]
    fault_config.intercept = stub_first_responses(*responses)
    assert open_source(url).list_months() == [MONTH]
    assert caplog.text.count("Retrying in") == len(responses)


def test_backoff_increases_and_retry_after_is_capped(url, fault_config, caplog):
    fault_config.intercept = stub_first_responses(
        *[StubResponse(500)] * 8, StubResponse(429, headers={"Retry-After": "86400"})
    )
    open_source(url, {"max_backoff_s": 0.03, "max_retry_after_s": 0.05}).list_months()
    delays = [record.args[-1] for record in caplog.records if record.name.startswith("rfb_assets")]
    assert delays[0] <= 0.001 < max(delays[1:8]) <= 0.03
    assert delays[8] == 0.05


def test_persistent_server_error_raises_transient_error(url, fault_config):
    fault_config.error_rate = 1
    with pytest.raises(TransientError, match=r"Could not list http://127\.0\.0\.1.*500"):
        open_source(url, {"max_attempts_without_progress": 4}).list_months()
    assert len(fault_config.requests) == 4


@pytest.mark.parametrize(("silent", "expected_message"), [(False, "reset"), (True, "timed out")])
def test_unreachable_host_error_suggests_a_local_directory(silent, expected_message):
    policy = {"read_timeout_s": 0.05, "unreachable_timeout_s": 0.1, "max_attempts_without_progress": 10**9}
    with (
        run_unresponsive_server(silent) as url,
        pytest.raises(TransientError, match=f"{expected_message}.*RFB_ORIGEM to a local directory"),
    ):
        open_source(url, policy).list_months()


def test_oversized_listing_is_rejected(url, fault_config):
    fault_config.intercept = stub_first_responses(StubResponse(207, b" " * 5000))
    with pytest.raises(RfbError, match="at most 1,000 bytes"):
        open_source(url, {"listing_max_bytes": 1000}).list_months()


@pytest.mark.parametrize("status", [401, 403, 404])
def test_client_error_is_not_retried_and_suggests_updating_the_url(url, fault_config, status):
    fault_config.intercept = lambda request: StubResponse(status)
    with pytest.raises(RfbError, match=f"{status}.*may have moved.*RFB_ORIGEM") as exc_info:
        open_source(url).list_files(MONTH)
    assert not isinstance(exc_info.value, TransientError)
    assert len(fault_config.requests) <= 2


def test_credentials_are_sent_but_absent_from_logs_and_errors(
    share_directory, url, fault_config, cache_directory, caplog
):
    caplog.set_level(logging.DEBUG)
    contents = publish_files(share_directory, {"Cnaes.zip": 50})
    fault_config.credentials, fault_config.intercept = "ana:hunter2@/", stub_first_responses(StubResponse(500))
    source = open_source(url.replace("://", "://ana:hunter2%40%2F@"))
    assert download_month(source, cache_directory) == contents
    fault_config.error_rate = 1
    with pytest.raises(TransientError) as exc_info:
        source.list_months()
    assert source.location == url and url in caplog.text
    assert "hunter2" not in caplog.text + str(exc_info.value)


def test_invalid_url_error_omits_the_password():
    with pytest.raises(RfbError, match="RFB_ORIGEM is not a valid URL") as exc_info:
        open_source("http://127.0.0.1:hunter2/x@127.0.0.1/")
    assert "hunter2" not in str(exc_info.value)


def test_redirect_on_the_same_host_keeps_the_method_and_the_credentials(
    share_directory, url, fault_config, cache_directory
):
    contents = publish_files(share_directory, {"Cnaes.zip": 50})
    fault_config.credentials = "token:"
    fault_config.intercept = lambda request: (
        "/old" in request.path and build_redirect(request.path.replace("/old", SHARE_PATH))
    )
    assert (
        download_month(open_source(url.replace(SHARE_PATH, "/old").replace("://", "://token:@")), cache_directory)
        == contents
    )


@pytest.mark.parametrize("method", ["PROPFIND", "GET"])
def test_redirect_to_another_host_is_not_followed(share_directory, url, fault_config, cache_directory, method):
    publish_files(share_directory, {"Cnaes.zip": 50})
    other_server = FaultConfig()
    with run_webdav_server(share_directory, other_server) as other_url:
        fault_config.intercept = lambda request: (
            request.method == method and build_redirect(f"{other_url}?signature=hunter2")
        )
        with pytest.raises(RfbError, match="another host") as exc_info:
            download_month(open_source(url), cache_directory)
    assert other_server.requests == [] and "hunter2" not in str(exc_info.value)


def test_redirect_loop_raises_transient_error(url, fault_config):
    fault_config.intercept = lambda request: build_redirect(request.path)
    with pytest.raises(TransientError, match="loop"):
        open_source(url, {"max_attempts_without_progress": 2}).list_months()


@pytest.fixture
def certificate(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=loopback")
    signed_certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    path = tmp_path / "loopback.pem"
    private_key = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(signed_certificate.public_bytes(pem) + private_key)
    return path


def test_https_requires_a_trusted_certificate_and_never_downgrades_to_http(
    share_directory, cache_directory, fault_config, certificate, monkeypatch
):
    monkeypatch.setenv("no_proxy", "*")
    contents = publish_files(share_directory, {"Cnaes.zip": 50})
    with run_webdav_server(share_directory, fault_config, certificate) as url:
        with pytest.raises(RfbError, match=r"not trusted.*SSL_CERT_FILE") as exc_info:
            open_source(url).list_months()
        assert not isinstance(exc_info.value, TransientError)
        assert fault_config.requests == []
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert download_month(open_source(url), cache_directory) == contents
        fault_config.intercept = stub_first_responses(build_redirect(url.replace("https", "http")))
        with pytest.raises(RfbError, match="never followed"):
            open_source(url).list_months()


def test_system_certificate_store_is_trusted(share_directory, certificate, tmp_path, monkeypatch):
    """OpenSSL reads the system store from SSL_CERT_DIR, in which file names are subject hashes."""
    (store := tmp_path / "store").mkdir()
    subject = subprocess.check_output(["openssl", "x509", "-hash", "-noout", "-in", certificate], text=True).strip()
    (store / f"{subject}.0").write_bytes(certificate.read_bytes())
    monkeypatch.setenv("SSL_CERT_DIR", str(store)), monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("SSL_CERT_FILE", certifi.where())
    publish_files(share_directory, {"Cnaes.zip": 50})
    with run_webdav_server(share_directory, certificate=certificate) as url:
        assert open_source(url).list_months() == [MONTH]


def test_download_uses_the_socks_proxy(share_directory, cache_directory, certificate, monkeypatch):
    contents = publish_files(share_directory, {"Cnaes.zip": 50})
    with run_webdav_server(share_directory, certificate=certificate) as url, run_socks_proxy() as (proxy, ports):
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate)), monkeypatch.setenv("https_proxy", proxy)
        assert download_month(open_source(url), cache_directory) == contents
        assert set(ports) == {urlsplit(url).port}
        monkeypatch.setenv("https_proxy", "socks4://127.0.0.1:1")
        with pytest.raises(RfbError, match="HTTPS_PROXY"):
            open_source(url).list_months()


def test_every_request_has_the_x_requested_with_header(share_directory, cache_directory, fault_config, url):
    contents = publish_files(share_directory, {"Cnaes.zip": 50})
    fault_config.intercept = lambda request: None if "x-requested-with" in request.headers else StubResponse(401)
    assert download_month(open_source(url), cache_directory) == contents
