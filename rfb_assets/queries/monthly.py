"""Turn counts by month into a series: add the months with no row, and mark the partial ones."""

from collections.abc import Collection
from datetime import date, timedelta
from string.templatelib import Template

from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.session import QuerySession
from rfb_assets.queries.sql_builder import Sql, join_sql
from rfb_assets.sql_files import load_sql
from rfb_assets.storage.catalog import Release

MAX_SERIES_ROW_COUNT = 20_000_000
PARTIAL_MONTH_NOTE = (
    "`parcial` marks a month that the extract of {day}, or a date filter, covers only in part. "
    "RFB also records some events months after their date, so recent months may still grow."
)


def get_extract_day(release: Release) -> date:
    return release.extract_date or release.reference_date


def complete_series(
    session: QuerySession,
    counts: Sql,
    month_column: str,
    measures: Collection[str],
    days: tuple[date | None, date | None],
) -> tuple[Template, str]:
    """Return the query `counts` with a row for every month of each group, and a note on its new column `parcial`.

    `month_column` is YYYY-MM or NULL, and each column that is not in `measures` is a group. `days` are the first and
    the last day that were counted. They default to the group's first month, and to the extract.
    """
    table, extract_day = session.create_table("counts", counts), get_extract_day(session.release)
    columns, (first_day, last_day) = list(session.get_column_types(f"from {table}")), days
    # A year of the same event is a function of the month, and has no series of its own.
    expressions = {name: t"coalesce(sum({name:name}), 0)::bigint" for name in measures}
    expressions[month_column.replace("mes", "ano")] = t"left({month_column:name}, 4)::integer"
    groups = join_sql(" ", (t"{name:name}," for name in columns if name not in (month_column, *expressions)))
    ranges = load_sql(
        __name__,
        "month_ranges",
        groups=groups,
        month_column=month_column,
        counts=table,
        first_day=first_day,
        last_day=min(last_day or extract_day, extract_day),
    )
    [row_count] = session.fetch_values(
        t"select sum(greatest(datediff('month', first_month, last_month), 0)) from ({ranges})"
    )
    if (row_count or 0) > MAX_SERIES_ROW_COUNT:
        message = f"Expected a series of at most {MAX_SERIES_ROW_COUNT:,} rows, got {row_count:,}."
        raise AnswerError(Code.TOO_LARGE, f"{message} Use fewer groups, or a shorter period.", "por")
    first_uncovered_day = min(last_day + timedelta(1), extract_day) if last_day and last_day < date.max else extract_day
    selected = [t"{expressions[name]} as {name:name}" if name in expressions else t"{name:name}" for name in columns]
    query = load_sql(
        __name__,
        "completed_series",
        columns=join_sql(", ", selected),
        groups=groups,
        month_column=month_column,
        counts=table,
        ranges=ranges,
        first_partial_month=first_uncovered_day.isoformat()[:7] if session.release.is_complete else "",
        truncated_month=first_day.isoformat()[:7] if first_day and first_day.day > 1 else "",
    )
    return query, PARTIAL_MONTH_NOTE.format(day=extract_day)
