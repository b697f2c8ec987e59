import pytest

from tests.http_api.support import create_client, create_settings


@pytest.fixture(scope="package")
def settings(released, tmp_path_factory):
    return create_settings(released, tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="package")
def client(settings):
    with create_client(settings) as client:
        yield client


@pytest.fixture(scope="package")
def unindexed_client(released, tmp_path_factory):
    with create_client(create_settings(released, tmp_path_factory.mktemp("unindexed"), indexed=False)) as client:
        yield client
