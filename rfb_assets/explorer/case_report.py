"""The report of the configured case study, which the data directory stores for each released month."""

import logging

from rfb_assets.explorer.report import Report
from rfb_assets.queries.engine import open_session
from rfb_assets.queries.market.requests import StudyRequest
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import Release
from rfb_assets.storage.files import atomic_write
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.paths import DataPaths

log = logging.getLogger(__name__)


def write_case_report(data_paths: DataPaths, settings: Settings) -> Report:
    """Write and return the current release's report for the case study in `settings`."""
    with GoldSnapshot.acquire(data_paths) as gold, open_session(gold, settings) as session:
        report = Report.from_request(session, StudyRequest())
    with atomic_write(data_paths.get_report_path(report.release.month)) as temporary_file:
        temporary_file.write_text(report.html, encoding="utf-8")
    return report


def restore_case_report(data_paths: DataPaths, settings: Settings, release: Release) -> None:
    """Write the report of `release`, which a rollback made current, if it is missing or of an earlier build."""
    path = data_paths.get_report_path(release.month)
    if path.exists() and path.stat().st_mtime >= release.released_at.timestamp():
        return
    path.unlink(missing_ok=True)
    try:
        write_case_report(data_paths, settings)
    except Exception as error:  # the rollback is committed, and must not be reported as failed
        log.warning("The report of %s was not written (%s). `rfb report` writes one.", release.id, error)
