import uuid

import pytest

from tests.s3.machines import SimulatedMachine
from tests.s3.moto_server import MotoBucketClient, run_moto_server


@pytest.fixture(scope="session")
def s3_server():
    with run_moto_server() as server:
        yield server


@pytest.fixture
def bucket_client(s3_server):
    yield MotoBucketClient(s3_server, f"rfb-{uuid.uuid4().hex[:8]}")
    s3_server.reset()


@pytest.fixture
def machine_factory(bucket_client, tmp_path):
    """Return a factory of simulated machines that have separate data directories and share only the bucket."""
    return lambda name="a", **settings: SimulatedMachine(tmp_path / f"d'água {name}", bucket_client, **settings)
