"""SQL as template strings: a value is bound as a parameter, and a nested template is spliced in.

`{column:name}` quotes an identifier, and `{text:sql}` splices trusted SQL text.
"""

from collections.abc import Collection, Iterable
from string.templatelib import Template

from rfb_assets.storage.duckdb_sql import quote_identifier

type Sql = Template | str
"""A plain string is a constant: it must never contain user input."""


def bind_parameters(sql: Sql) -> tuple[str, list[object]]:
    """Return the text of the statement `sql`, and the values of its parameters."""
    values: list[object] = []

    def render_template(template: Template) -> str:
        pieces = []
        for part in template:
            if isinstance(part, str):
                pieces.append(part)
            elif isinstance(part.value, Template):
                pieces.append(render_template(part.value))
            elif part.format_spec == "name":
                pieces.append(quote_identifier(part.value))
            elif part.format_spec == "sql":
                pieces.append(str(part.value))
            else:
                values.append(part.value)
                pieces.append(f"${len(values)}")
        return "".join(pieces)

    return render_template(t"{sql:sql}"), values


def join_sql(separator: str, parts: Iterable[Sql]) -> Template:
    pieces = [piece for part in parts for piece in (separator, *t"{part:sql}")]
    return Template(*pieces[1:])


def build_in_condition(column: str, values: Iterable[object]) -> Template:
    """Return `column in (values)` over constants, which lets Parquet statistics skip row groups."""
    parameters = [t"{value}" for value in values]
    return t"{column:sql} in ({join_sql(', ', parameters)})" if parameters else t"false"


def build_optional_in_condition(column: str, values: Collection[object]) -> Template:
    """Return `column in (values)`, or `true` if `values` is empty."""
    return build_in_condition(column, values) if values else t"true"


def join_with_or(conditions: Iterable[Sql]) -> Template:
    return t"({join_sql(' or ', [*conditions] or ['false'])})"


def join_with_and(conditions: Iterable[Sql]) -> Template:
    return t"({join_sql(' and ', [*conditions] or ['true'])})"
