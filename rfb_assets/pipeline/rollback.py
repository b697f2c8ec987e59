"""The two stages of a rollback, shared by the command and the job: the data store first, then the replicas."""

import logging

from rfb_assets.data_store import open_data_store
from rfb_assets.errors import RfbError
from rfb_assets.history.feed_writer import update_history
from rfb_assets.month import Month
from rfb_assets.pipeline.repairs import OUTDATED
from rfb_assets.publishing.publisher import publish_tables
from rfb_assets.s3.push import push_data_directory
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import Release
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.releases import roll_back_catalog

log = logging.getLogger(__name__)


def roll_back_release(data_paths: DataPaths, settings: Settings, month: Month | None = None) -> tuple[Release, Release]:
    """Roll back the newest build, or every build of `month`. Return the rolled-back and the new current release."""
    open_data_store(settings).pull_gold(with_rollback_target=True)
    rolled_back, current = roll_back_catalog(data_paths, month)
    update_history(data_paths, settings)  # the restored build may not have been compared with the month before it
    if current.is_outdated:
        log.warning("%s was %s. `rfb run` rebuilds it.", current.month, OUTDATED)
    return rolled_back, current


def update_replicas(data_paths: DataPaths, settings: Settings) -> None:
    """Propagate a rollback to the bucket and the MotherDuck database that `settings` configures."""
    try:
        if settings.sync_url:
            push_data_directory(data_paths, settings, settings.sync_url)
            log.info("Updated %s.", settings.sync_url)
        if settings.publishes_to_motherduck:
            publish_tables(GoldSnapshot.acquire(data_paths), settings)
            log.info("Updated MotherDuck.")
    except RfbError as error:
        raise RfbError(
            f"{error}\nThe rollback is committed in {data_paths.root}. "
            "Update the replicas with `rfb sync` and `rfb publish`."
        ) from error
