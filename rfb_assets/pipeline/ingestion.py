"""The choice between ingesting RFB's zips and reusing the month's stored raw tables."""

import logging
from collections.abc import Sequence

from rfb_assets.errors import RfbError, TransientError
from rfb_assets.ingestion.checks import IngestionResult
from rfb_assets.ingestion.rfb import RfbIngestion, evaluate_stored_entities
from rfb_assets.pipeline.inventory import RELEASE
from rfb_assets.pipeline.run_context import RunContext
from rfb_assets.pipeline.scheduler import Scheduler
from rfb_assets.source_schemas import RfbEntity
from rfb_assets.sources import SourceListing
from rfb_assets.storage.releases import build_rolled_back_error

log = logging.getLogger(__name__)


def ingest_month(run: RunContext, entities: Sequence[RfbEntity]) -> list[IngestionResult]:
    """Ingest `entities` for the month of `run`, or evaluate their stored raw tables if there is no listing."""
    scheduler = Scheduler.from_settings(run.settings)
    if run.plan.is_checks_only or not (listing := _fetch_listing(run, scheduler)):
        return evaluate_stored_entities(run.data_paths, run.month, run.settings, run.overrides, entities)
    if (
        RELEASE in run.plan.asset_layers
        and not run.overrides.force
        and scheduler.is_rolled_back(run.month, listing.fingerprint)
    ):
        # fail before the build, because the release step would reject this month
        raise build_rolled_back_error(run.month)
    run.record_listing(listing.fingerprint)
    return RfbIngestion(run.data_paths, scheduler.source, listing, run.settings, run.overrides).run(entities)


def _fetch_listing(run: RunContext, scheduler: Scheduler) -> SourceListing | None:
    """Return the source's listing for `run.month`, or None to fall back to the stored raw tables of its release.

    The fallback applies when the source no longer has the month. A repair also falls back when the source is
    unreachable or incomplete.
    """
    release, needs_repair = scheduler.catalog.get_active_release(run.month), run.month in scheduler.repairs.reasons
    has_raw = release is not None and scheduler.repairs.has_raw(release)
    try:
        listing = scheduler.source.list_files(run.month)
    except RfbError as error:
        if not has_raw or (isinstance(error, TransientError) and not needs_repair):
            raise
        reason = str(error)
    else:
        if not (listing.missing_zips and has_raw and needs_repair):
            return listing
        reason = f"{run.month} is incomplete in {scheduler.source.location}."
    assert release
    log.info("%s Falling back to the month's stored raw tables.", reason)
    run.record_listing(release.listing_fingerprint)
    return None
