from tests.http_api.conftest import settings  # noqa: F401
