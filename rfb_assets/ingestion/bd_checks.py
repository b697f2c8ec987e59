"""Validate a Base dos Dados table before it is stored."""

import pyarrow as pa
import pyarrow.compute as pc

from rfb_assets.source_schemas import BdTable, NumericRange
from rfb_assets.storage.audit_trail import Sample
from rfb_assets.storage.duckdb_sql import connect_duckdb

# BD's tables only grow, so a table much smaller than the last valid snapshot is truncated.
MIN_BASELINE_ROW_RATIO = 0.9
MAX_INCONSISTENT_GDP_RATIO = 0.01
# The median municipal GDP is about R$ 100 million. IBGE's unit is thousands of reais, and BD's is reais.
MIN_MEDIAN_GDP = 1_000_000
MIN_ROWS_FOR_MEDIAN = 1000
GDP_MISMATCH = "abs(pib::double - va::double - impostos_liquidos::double) > greatest(1000, 0.0001 * abs(pib::double))"
INTEGER_PATTERN = r"^-?[0-9]+(\.00?)?$"
NUMBER_PATTERN = r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$"
AMBIGUOUS_SEPARATOR_PATTERN = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"


def find_validation_error(table: BdTable, rows: pa.Table, baseline_row_count: int = 0) -> str | None:
    """Return the first validation error in `rows`, as a phrase that follows the table's name, or None.

    `baseline_row_count` is the row count of the last valid snapshot; 0 disables that comparison.
    """
    if not rows.num_rows:
        return "has no rows"
    if rows.num_rows < baseline_row_count * MIN_BASELINE_ROW_RATIO:
        return (
            f"has {rows.num_rows:,} rows, expected at least {MIN_BASELINE_ROW_RATIO:.0%} of the last valid snapshot's "
            f"{baseline_row_count:,}"
        )
    if table.key and len(rows[table.key].drop_null().unique()) != rows.num_rows:
        return f"has an empty or repeated {table.key}"
    if empty_columns := [name for name in table.columns if rows[name].null_count == rows.num_rows]:
        return f"has no value in {', '.join(empty_columns)}"
    for name, numeric_range in table.numeric_ranges.items():
        if error := _find_numeric_error(name, rows[name].drop_null(), numeric_range):
            return error
    return _find_gdp_error(rows) if table.name == "pib" else None


def find_inconsistent_gdp_rows(rows: pa.Table) -> Sample:
    with connect_duckdb() as connection:
        inconsistent_rows = (
            connection.from_arrow(rows).filter(GDP_MISMATCH).project("id_municipio, ano, pib, va, impostos_liquidos")
        )
        return list(inconsistent_rows.to_arrow_table().to_pylist())


def _find_numeric_error(name: str, values: pa.ChunkedArray, numeric_range: NumericRange) -> str | None:
    if invalid_values := values.filter(
        pc.invert(pc.match_substring_regex(values, INTEGER_PATTERN if numeric_range.is_integer else NUMBER_PATTERN))
    ):
        expected_type = "an integer" if numeric_range.is_integer else "a number"
        return (
            f"has '{invalid_values[0].as_py()[:40]}' in {name}, expected {expected_type} without a thousands separator"
        )
    dotted_values = values.filter(pc.match_substring(values, "."))
    if dotted_values and pc.all(pc.match_substring_regex(dotted_values, AMBIGUOUS_SEPARATOR_PATTERN)).as_py():
        return f"has '{dotted_values[0]}' in {name}, where '.' is ambiguous between a thousands and a decimal separator"
    numbers, minimum, maximum = values.cast(pa.float64()), numeric_range.minimum, numeric_range.maximum
    if invalid_values := values.filter(pc.or_(pc.less(numbers, minimum), pc.greater(numbers, maximum))):
        return f"has {invalid_values[0]} in {name}, expected {minimum:,.10g} to {maximum:,.10g}"
    return None


def _find_gdp_error(rows: pa.Table) -> str | None:
    if (inconsistent_count := len(find_inconsistent_gdp_rows(rows))) > rows.num_rows * MAX_INCONSISTENT_GDP_RATIO:
        return f"has {inconsistent_count:,} of {rows.num_rows:,} rows whose GDP is not value added plus taxes"
    median = pc.approximate_median(rows["pib"].cast(pa.float64())).as_py()
    if rows.num_rows >= MIN_ROWS_FOR_MEDIAN and median < MIN_MEDIAN_GDP:
        return (
            f"has a median GDP of {median:,.0f}, expected at least {MIN_MEDIAN_GDP:,}: "
            "the unit may be thousands of reais instead of reais"
        )
    return None
