import pytest

from tests.history.small_history import SmallHistory
from tests.queries.conftest import cli  # noqa: F401
from tests.s3.conftest import bucket_client, machine_factory, s3_server  # noqa: F401


@pytest.fixture
def history_builder(released, tmp_path):
    return SmallHistory(released, tmp_path / "dados")
