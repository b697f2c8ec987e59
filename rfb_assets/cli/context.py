"""The setup that commands share: validated settings, and an up-to-date data directory."""

import logging
import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_settings import DotEnvSettingsSource, EnvSettingsSource

from rfb_assets.errors import RfbError
from rfb_assets.package_data import get_package_data_path
from rfb_assets.settings import Settings, is_url
from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.files import compute_sha256
from rfb_assets.storage.paths import DataPaths

if TYPE_CHECKING:
    from rfb_assets.storage.gold import GoldSnapshot

log = logging.getLogger(__name__)

DEMO_DIRECTORY = Path("dados-demo")
# These prefixes select the access control and resource limit settings, which also apply to the demo.
DEMO_INHERITED_PREFIXES = ("rfb_api_", "duckdb_")
PATH_SETTINGS = (
    *("raiz_dados", "raiz_dados_local", "rfb_pasta_indice"),
    *("rfb_origem", "bd_origem", "ibge_origem", "cgu_origem"),
)
MAX_REPORTED_CORRUPT_FILES = 3


def open_data_directory(
    settings: Settings | None = None, *, with_tables: bool = False, warn_if_corrupt: bool = True
) -> tuple[Settings, DataPaths]:
    """Update the data directory of `settings`. If `settings` is None, load the environment and `.env`.

    `with_tables` also downloads the current release, if the data store is a bucket.
    """
    from rfb_assets.data_store import open_data_store

    settings = settings or Settings.load()
    data_paths, store = settings.data_paths, open_data_store(settings)
    store.update_local_directory(with_tables=with_tables)
    if warn_if_corrupt:
        for corrupt_file in store.find_corrupt_files(Catalog.read(data_paths))[:MAX_REPORTED_CORRUPT_FILES]:
            log.warning("%s", corrupt_file)
    return settings, data_paths


def open_gold() -> tuple[Settings, GoldSnapshot]:
    """Return the settings and a snapshot of gold. The snapshot holds a reader lock until it is garbage-collected."""
    from rfb_assets.storage.gold import GoldSnapshot

    settings, data_paths = open_data_directory(with_tables=True, warn_if_corrupt=False)
    if DEMO_DIRECTORY.is_dir() and not Catalog.read(data_paths).current:
        raise RfbError(
            f"No month has been released in {data_paths.root}. To query the demo, `cd {DEMO_DIRECTORY}` first."
        )
    gold = GoldSnapshot.acquire(data_paths)
    for corrupt_file in gold.find_corrupt_files(gold.history_files)[:MAX_REPORTED_CORRUPT_FILES]:
        log.warning("%s", corrupt_file)
    if gold.release.is_outdated:
        log.warning("%s was built by an older transform version. `rfb run` rebuilds it.", gold.release.month)
    return settings, gold


def prepare_dagster_home(data_paths: DataPaths, *, is_demo: bool = False) -> Path:
    """Create and return the Dagster home that the CLI and the UI share.

    The path is DAGSTER_HOME, or a directory in `data_paths` if that variable is unset or `is_demo` is true.
    """
    from rfb_assets.storage.migrations import SUPERSEDED_DAGSTER_CONFIGS

    configured_home = None if is_demo else os.environ.get("DAGSTER_HOME")
    home = Path(configured_home or data_paths.dagster_home).expanduser().absolute()
    data_paths.create()
    home.mkdir(0o700, parents=True, exist_ok=True)
    config = home / "dagster.yaml"
    if not any(home.iterdir()) or (config.exists() and compute_sha256(config).startswith(SUPERSEDED_DAGSTER_CONFIGS)):
        shutil.copyfile(get_package_data_path("dagster.yaml"), config)
    return home


def read_demo_values() -> dict[str, Any]:
    """Return the demo's unparsed settings by field name, with its relative paths resolved against `DEMO_DIRECTORY`.

    Of the user's environment and `.env`, only the settings in `DEMO_INHERITED_PREFIXES` are included, so the demo
    cannot reach the user's data, buckets or webhook.
    """

    if not (demo_file := DEMO_DIRECTORY / ".env").exists():
        raise RfbError(f"There is no demo in {DEMO_DIRECTORY.absolute()}. Run `rfb demo` first.")
    try:
        user_values = DotEnvSettingsSource(Settings)() | EnvSettingsSource(Settings)()
    except UnicodeError:
        raise RfbError(f"{Path('.env').absolute()} is not UTF-8 text. Save it again as UTF-8.") from None
    values = {"raiz_dados": "dados", "cgu_origem": "fonte/cgu", **DotEnvSettingsSource(Settings, env_file=demo_file)()}
    values |= {name: value for name, value in user_values.items() if name.startswith(DEMO_INHERITED_PREFIXES)}
    return {
        name: str(DEMO_DIRECTORY.absolute() / Path(value).expanduser())
        if name in PATH_SETTINGS and not is_url(value)
        else value
        for name, value in values.items()
        if name in Settings.model_fields
    }


def load_demo_settings() -> Settings:
    """Return the settings of `read_demo_values`, with no other value from the environment or `.env`."""

    # No variable name can contain "=", so this prefix disables the environment as a source.
    return Settings.load(_env_prefix="=", _env_file=None, **read_demo_values())
