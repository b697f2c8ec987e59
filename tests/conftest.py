import gc
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from rfb_assets.month import Month
from rfb_assets.settings import Settings
from rfb_assets.storage.paths import DataPaths
from rfb_assets.synthetic import generate_months
from tests.support.pipeline import REFERENCE, PipelineEnvironment, materialize_assets, run_rfb

FIRST_MONTH = Month("2026-06")
ESTABLISHMENTS = 3000


def pytest_configure():
    """Clear the developer's settings, and point the default sources at directories that do not exist."""
    for name in [name for name in os.environ if name.lower() in (*Settings.model_fields, "dagster_home")]:
        del os.environ[name]
    os.environ.update(
        RFB_ORIGEM="/nowhere/rfb",
        BD_ORIGEM="/nowhere/bd",
        CGU_ORIGEM="/nowhere/cgu",
        DAGSTER_DISABLE_TELEMETRY="1",
        DO_NOT_TRACK="1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE="/nowhere/aws",
        AWS_SHARED_CREDENTIALS_FILE="/nowhere/aws",
    )
    Settings.model_config["env_file"] = None


def pytest_collection_modifyitems(items):
    """Put the modules that use `june` first.

    Each xdist worker starts on a contiguous share of `items`, so the last worker runs other tests instead of waiting
    for the first to build that fixture.
    """
    paths = {item.path for item in items if "june" in item.fixturenames}
    items.sort(key=lambda item: item.path not in paths)
    gc.freeze()  # later collections skip the imported modules


@pytest.fixture(scope="session")
def build_once(tmp_path_factory):
    """Return a function that builds a named directory once for all workers. RFB_TEST_CACHE keeps it between runs."""
    cache_directory = tmp_path_factory.getbasetemp()
    cache_directory = cache_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else cache_directory
    cache_directory = Path(os.environ.get("RFB_TEST_CACHE", cache_directory))

    def get_or_build_directory(name, build):
        with FileLock(cache_directory / f"{name}.lock"):
            if not (cache_directory / f"{name}.done").exists():
                shutil.rmtree(cache_directory / name, ignore_errors=True)
                build(cache_directory / name)
                (cache_directory / f"{name}.done").touch()
        return cache_directory / name

    return get_or_build_directory


def generate_environment(directory, months, establishments=ESTABLISHMENTS):
    generated = generate_months(
        directory / "fonte", first_month=FIRST_MONTH, months=months, establishments=establishments
    )
    return open_environment(directory, generated)


@pytest.fixture(scope="session")
def environment_template(tmp_path_factory):
    return generate_environment(tmp_path_factory.mktemp("template"), months=3, establishments=300)


@pytest.fixture
def environment(environment_template, tmp_path):
    """Return a source with three tiny months that have invalid rows, and an empty data directory."""
    return environment_template.copy(tmp_path)


def open_environment(directory, months):
    return PipelineEnvironment(
        DataPaths(directory / "dados"), directory / "fonte" / "rfb", directory / "fonte" / "bd", months
    )


@pytest.fixture(scope="session")
def june(build_once, tmp_path_factory):
    """Return a shared, read-only environment with two months in its source and the first one released."""
    directory = build_once(
        "june", lambda directory: run_rfb(generate_environment(directory, months=2).env, "run", "--month", FIRST_MONTH)
    )
    return open_environment(directory, generate_environment(tmp_path_factory.mktemp("months"), months=2).months)


@pytest.fixture(scope="session")
def released(build_once, june):
    """Return a shared, read-only environment with both months released, under a path that needs quoting."""
    directory = build_once(
        "pão d'água", lambda directory: run_rfb(june.copy(directory).env | {"RFB_ESPERA_S": "0"}, "run")
    )
    return open_environment(directory, june.months)


@pytest.fixture(scope="session")
def released_sample(build_once):
    """Return an environment with the real sample, released by `dagster asset materialize`."""
    if not REFERENCE.exists():
        pytest.skip("the real sample is not beside this checkout")

    def open_sample_environment(directory):
        return PipelineEnvironment(DataPaths(directory), REFERENCE / "sample", REFERENCE / "bd", [])

    return open_sample_environment(
        build_once(
            "sample", lambda directory: materialize_assets(open_sample_environment(directory).env, "*", "2026-05")
        )
    )
