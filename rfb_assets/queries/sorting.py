"""The fields `ordenar` and `colunas`: the row order and the column selection of `search` and `export`."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from string.templatelib import Template
from typing import TYPE_CHECKING

from rfb_assets.queries.errors import AnswerError, Code, format_choices

# The request models import this module, so it must not import DuckDB: `rfb --help` would be slow.
if TYPE_CHECKING:
    from rfb_assets.queries.result import LazyTable
    from rfb_assets.queries.sql_builder import Sql


@dataclass(frozen=True)
class SortKey:
    """An SQL `expression` over the registry, aliased as `e`, and the registry `columns` that it reads."""

    expression: str
    columns: tuple[str, ...]


STORAGE_ORDER = "posicao"  # the order of an unsorted search
SORT_KEYS = {
    "nome": SortKey("remove_accents(display_name(e.nome_fantasia, e.razao_social))", ("nome_fantasia", "razao_social")),
    **{name: SortKey(f"remove_accents(e.{name})", (name,)) for name in ("razao_social", "bairro")},
    "municipio": SortKey("remove_accents(nome_municipio)", ("sk_municipio",)),
    **{
        name: SortKey(f"e.{name}", (name,))
        for name in (
            *("uf", "cep", "cnpj_completo", "cnae_principal"),
            *("capital_social", "dat_inicio_atividade", "dat_situacao"),
        )
    },
    STORAGE_ORDER: SortKey("(e.fatia::bigint << 32) + e.posicao", ("fatia", "posicao")),
}
DESCENDING_SUFFIX = ":desc"
TIE_BREAKER = "cnpj_completo"


def parse_sort_terms(terms: tuple[str, ...]) -> tuple[str, ...]:
    """Return each of `terms` as `column` or `column:desc`. Raise if a column is not sortable, or is repeated."""
    parsed_terms: dict[str, str] = {}
    for term in terms:
        column, _, direction = term.lower().partition(":")
        if column not in SORT_KEYS or direction not in ("", "asc", "desc"):
            raise ValueError(f"Expected {format_choices(SORT_KEYS)}, optionally followed by :desc, got '{term}'")
        if column in parsed_terms:
            raise ValueError(f"Expected each sort column once, got '{column}' twice")
        parsed_terms[column] = column + (DESCENDING_SUFFIX if direction == "desc" else "")
    return tuple(parsed_terms.values())


def build_order_clause(terms: Sequence[str]) -> str:
    """Return the ORDER BY clause of `terms`, or "" if there are none. NULLs sort last, and the CNPJ breaks ties."""
    expressions = [
        f"{_get_sort_key(term).expression} {'desc' if term.endswith(DESCENDING_SUFFIX) else 'asc'} nulls last"
        for term in terms
    ]
    return f"order by {', '.join(expressions)}, e.{TIE_BREAKER}" if terms else ""


def list_sort_columns(terms: Sequence[str]) -> list[str]:
    """Return the registry columns that a sort by `terms` reads."""
    return list(dict.fromkeys([TIE_BREAKER, *(column for term in terms for column in _get_sort_key(term).columns)]))


def select_sorted(columns: Sql, establishments: Sql, terms: Sequence[str]) -> Template:
    """Return a query of `columns` from the relation `establishments`, sorted by `terms`."""
    join = "left join dim_municipio using (sk_municipio)" if "sk_municipio" in list_sort_columns(terms) else ""
    return t"select {columns:sql} from {establishments:sql} as e {join:sql} {build_order_clause(terms):sql}"


def select_columns(table: LazyTable, names: Sequence[str]) -> LazyTable:
    """Return the columns `names` of `table`, in that order. Empty `names` selects every column."""
    if not names:
        return table
    names = list(dict.fromkeys(name.lower() for name in names))
    if (unknown_name := next((name for name in names if name not in table.column_types), None)) is not None:
        suggestions = [column for column in table.column_types if unknown_name in column]
        raise AnswerError(
            Code.UNKNOWN,
            f"Expected a column of the record, got '{unknown_name}'.",
            "colunas",
            suggestions or get_close_matches(unknown_name, table.column_types) or table.column_types,
        )
    columns = ", ".join(names)  # each name is a column of `table`, and none needs quoting
    return table.wrap_query(lambda query: t"select {columns:sql} from ({query:sql})")


def _get_sort_key(term: str) -> SortKey:
    return SORT_KEYS[term.removesuffix(DESCENDING_SUFFIX)]
