"""The checks of the row versions. They run before the versions are stored, so a failure stores nothing."""

import dagster as dg

from rfb_assets.defs.partitions import MONTHS
from rfb_assets.defs.resources import Events
from rfb_assets.history.version_writer import PRIVACY_CHECK, RECONCILIATION_CHECK, VersionCheckError
from rfb_assets.pipeline.run_context import RunContext
from rfb_assets.storage.catalog import VERSIONS, Catalog

DESCRIPTIONS = {
    PRIVACY_CHECK: "The versions have no CPF, phone number or e-mail address, and no street that may be a home.",
    RECONCILIATION_CHECK: "The versions turn each of the two registries into the other, by row count and digest.",
}
VERSION_CHECKS = [
    dg.AssetCheckSpec(name, asset=VERSIONS, description=description, partitions_def=MONTHS)
    for name, description in DESCRIPTIONS.items()
]


def evaluate_version_checks(context: dg.AssetExecutionContext, run: RunContext, error: Exception | None) -> Events:
    """Yield the result of each selected check. `error` is the exception that writing the versions raised, if any."""
    feed = Catalog.read(run.data_paths).get_feed_partition(run.month)
    for check in (check for check in VERSION_CHECKS if check.key in context.selected_asset_check_keys):
        if isinstance(error, VersionCheckError) and error.check_name == check.name:
            passed, description = False, str(error)
        elif error:
            continue
        elif not (feed and feed.versions):
            passed, description = True, f"{run.month} has no row versions."
        else:
            passed = feed.has_versions(run.data_paths)
            description = f"The file {'is the one' if passed else 'differs from the one'} that passed this check."
        yield dg.AssetCheckResult(asset_key=VERSIONS, check_name=check.name, passed=passed, description=description)
