from tests.http_api.conftest import client, settings  # noqa: F401
