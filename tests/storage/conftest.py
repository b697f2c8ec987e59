import pytest

from rfb_assets.storage.paths import DataPaths


@pytest.fixture
def data_paths(tmp_path):
    return DataPaths(tmp_path / "d'água mes=1")
