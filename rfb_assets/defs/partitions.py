"""The partitions that every asset and check shares, and the names of the jobs and tags."""

import warnings

import dagster as dg

from rfb_assets.month import FIRST_MONTH, MONTH_PATTERN, Month

# Backfill policies are in beta, and partitioned checks in preview. Tests cover the behavior that this project uses.
warnings.filterwarnings("ignore", category=dg.BetaWarning)
warnings.filterwarnings("ignore", category=dg.PreviewWarning)

MONTHS = dg.MonthlyPartitionsDefinition(start_date=FIRST_MONTH, fmt="%Y-%m", end_offset=1)
# With mixed policies, a backfill splits a month into several runs, and a failed blocking check does not stop dbt.
BACKFILL_POLICY = dg.BackfillPolicy.multi_run(1)

MONTHLY_JOB = "rfb_mensal"
INGEST_JOB = "rfb_ingestao"
REBUILD_JOB = "rfb_reconstrucao"
ROLLBACK_JOB = "rfb_reversao"

PARTITION_TAG = "dagster/partition"
BACKFILL_TAG = "dagster/backfill"
# The run tag that lists the months of a backfill started from the command line.
MONTHS_TAG = "rfb/months"
# The fingerprint of the source listing at the time when the sensor requested the run.
LISTING_TAG = "rfb/listing"


def get_partition_keys(run: dg.DagsterRun) -> list[str]:
    """Return the partition key of `run`, or the distinct bounds of its partition range."""
    tags = (PARTITION_TAG, "dagster/asset_partition_range_start", "dagster/asset_partition_range_end")
    return sorted({run.tags[tag] for tag in tags if tag in run.tags})


def get_run_month(run: dg.DagsterRun) -> Month | None:
    """Return the single month of `run`, or None. An asset backfill tags a one-month range instead of a partition."""
    match get_partition_keys(run):
        case [name] if MONTH_PATTERN.fullmatch(name):
            return Month(name)
        case _:
            return None
