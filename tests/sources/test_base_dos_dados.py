"""Test that a Base dos Dados table is stored only if its gzip stream is complete."""

import gzip
from dataclasses import replace

import pytest

from rfb_assets.errors import RfbError, TransientError
from rfb_assets.settings import Settings
from rfb_assets.source_schemas import BD_TABLES
from rfb_assets.sources.base_dos_dados import fetch_bd_table
from tests.sources.support import SMALL_RANGE_POLICY
from tests.support.servers import BdFaultConfig, StubResponse, build_redirect, run_bd_server, run_unresponsive_server

GDP_CSV = "ano,id_municipio,pib\n" + "".join(f"2021,{code},{code * 7}\n" for code in range(2000))


@pytest.fixture
def table_directory(share_directory):
    (share_directory / "pib.csv.gz").write_bytes(gzip.compress(GDP_CSV.encode()))
    return share_directory


def fetch_gdp_table(origin, output_directory, **policy):
    settings = Settings(_env_file=None, bd_origem=str(origin))
    return fetch_bd_table(settings, BD_TABLES["pib"], output_directory, replace(SMALL_RANGE_POLICY, **policy))


def test_table_is_requested_in_base64_and_retried_after_two_invalid_responses(table_directory, cache_directory):
    responses = iter([StubResponse(500), StubResponse(200)])
    fault_config = BdFaultConfig(intercept=lambda request: next(responses, None))
    with run_bd_server(table_directory, fault_config) as url:
        path = fetch_gdp_table(url, cache_directory)
    assert gzip.decompress(path.read_bytes()).decode() == GDP_CSV
    assert list(cache_directory.iterdir()) == [path]
    assert fault_config.requests[-1].query == {
        "p": "YnJfaWJnZV9waWI=",
        "q": "bXVuaWNpcGlv",
        "d": "dHJ1ZQ==",
        "s": "ZnJlZQ==",
    }


@pytest.mark.parametrize(
    ("fault", "expected_message"),
    [("failing_tables", "500"), ("non_gzip_tables", "gzip"), ("truncated_tables", "gzip")],
)
def test_invalid_response_raises_transient_error_after_three_attempts_and_leaves_no_file(
    table_directory, cache_directory, fault, expected_message
):
    fault_config = BdFaultConfig(**{fault: {"pib"}})
    with (
        run_bd_server(table_directory, fault_config) as url,
        pytest.raises(TransientError, match=f"table pib.*{expected_message}.*BD_ORIGEM"),
    ):
        fetch_gdp_table(url, cache_directory)
    assert len(fault_config.requests) == 3
    assert list(cache_directory.iterdir()) == []


def test_unresponsive_host_fails_after_one_timeout(cache_directory):
    with (
        run_unresponsive_server(silent=True) as url,
        pytest.raises(TransientError, match=r"ReadTimeout: .* timed out \(attempt 1\)"),
    ):
        fetch_gdp_table(url, cache_directory, read_timeout_s=0.06, bd_retry_timeout_s=0.04)


@pytest.mark.parametrize(
    ("limit", "expected_message"),
    [
        ({"bd_max_bytes": 1000}, "expected a response of at most 1,000 bytes"),
        ({"bd_max_inflated_bytes": 1000}, "expected at most 1,000 decompressed bytes"),
        ({"bd_download_timeout_s": -1, "bd_max_attempts": 1}, "exceeded its timeout"),
    ],
)
def test_table_that_exceeds_a_limit_is_rejected_and_deleted(table_directory, cache_directory, limit, expected_message):
    fault_config = BdFaultConfig()
    with run_bd_server(table_directory, fault_config) as url, pytest.raises(RfbError, match=expected_message):
        fetch_gdp_table(url, cache_directory, **limit)
    assert len(fault_config.requests) == 1
    assert list(cache_directory.iterdir()) == []


def test_redirect_to_another_host_is_not_followed(table_directory, cache_directory):
    other_server = BdFaultConfig()
    with (
        run_bd_server(table_directory, other_server) as other_url,
        run_bd_server(table_directory, BdFaultConfig(intercept=lambda request: build_redirect(other_url))) as url,
        pytest.raises(RfbError, match=r"another host.*BD_ORIGEM"),
    ):
        fetch_gdp_table(url, cache_directory)
    assert other_server.requests == []


def test_local_table_is_read_in_place(table_directory, cache_directory):
    assert fetch_gdp_table(table_directory, cache_directory) == table_directory / "pib.csv.gz"


def test_missing_local_table_error_names_the_file(share_directory, cache_directory):
    with pytest.raises(RfbError, match=r"pib\.csv\.gz does not exist.*BD_ORIGEM"):
        fetch_gdp_table(share_directory, cache_directory)


def test_invalid_local_table_is_reported_and_not_deleted(share_directory, cache_directory):
    (share_directory / "pib.csv.gz").write_text(GDP_CSV)
    with pytest.raises(RfbError, match=r"pib\.csv\.gz.*gzip"):
        fetch_gdp_table(share_directory, cache_directory)
    assert (share_directory / "pib.csv.gz").read_text() == GDP_CSV
