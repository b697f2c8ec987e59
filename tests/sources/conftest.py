import pytest

from tests.support.servers import FaultConfig, run_webdav_server


@pytest.fixture
def share_directory(tmp_path):
    directory = tmp_path / "d'água share"
    directory.mkdir()
    return directory


@pytest.fixture
def cache_directory(tmp_path):
    return tmp_path / "cache" / "2026-09"


@pytest.fixture
def fault_config():
    return FaultConfig()


@pytest.fixture
def url(share_directory, fault_config):
    with run_webdav_server(share_directory, fault_config) as share_url:
        yield share_url
