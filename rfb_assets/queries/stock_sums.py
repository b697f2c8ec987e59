"""Detection of SQL that sums a monthly stock across months, and so counts an establishment once per month."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.scope import Scope, find_all_in_scope, traverse_scope

from rfb_assets.storage.catalog import SUMMARY

STOCK_NOTE = (
    f"{SUMMARY} is a monthly stock, and this query appears to sum it across months, which counts each establishment "
    "once per month. Filter on one mes_referencia, or group by it."
)
CALENDAR_TABLE = "dim_data"
CALENDAR_MONTH_COLUMNS = frozenset({"sk_data", "data", "ano_mes", "mes", "nome_mes"})


@dataclass(frozen=True)
class StockColumns:
    """The columns of a relation that has the stock of several months."""

    measures: frozenset[str]
    months: frozenset[str]  # the columns that identify the month
    other_tables: frozenset[str] = frozenset()  # the aliases of joined relations that have no stock

    def has_measure(self, node: exp.Expr) -> bool:
        return any(column.name in self.measures for column in find_all_in_scope(node, exp.Column))

    def is_month(self, node: exp.Expr) -> bool:
        while isinstance(node, exp.Alias | exp.Cast | exp.Paren):
            node = node.this
        return isinstance(node, exp.Column) and node.name in self.months and node.table not in self.other_tables

    def selects_one_month(self, condition: exp.Expr | None) -> bool:
        match condition:
            case exp.Where() | exp.Having() | exp.Qualify() | exp.Paren():
                return self.selects_one_month(condition.this)
            case exp.And():
                return self.selects_one_month(condition.left) or self.selects_one_month(condition.right)
            case exp.EQ():
                return self.is_month(condition.left) != self.is_month(condition.right)
            case exp.In():
                has_one_value = len(condition.expressions) == 1 or bool(condition.find(exp.Max, exp.Min))
                return self.is_month(condition.this) and has_one_value
        return False


SUMMARY_COLUMNS = StockColumns(
    frozenset(
        {"qtd_estabelecimentos", "qtd_ativos", "soma_idade_anos", "qtd_matrizes", "soma_capital_social_matrizes"}
    ),
    frozenset({"mes_referencia", "sk_mes_referencia"}),
)


def get_stock_notes(statement: str) -> list[str]:
    """Return a note if `statement` sums the stock across months, or if it cannot be analyzed."""
    try:
        scopes = traverse_scope(normalize_identifiers(parse_one(statement, dialect="duckdb"), dialect="duckdb"))
        return [STOCK_NOTE] if _has_sum_across_months(scopes) else []
    except SqlglotError:
        return [STOCK_NOTE]


def _has_sum_across_months(scopes: list[Scope]) -> bool:
    """Follow the stock's columns through `scopes`, in which each subquery precedes the query that reads it."""
    outputs: dict[int, StockColumns] = {}  # by the id of a query's node
    for scope in scopes:
        query = scope.expression
        if isinstance(query, exp.SetOperation):
            if stock := outputs.get(id(query.left.unnest())) or outputs.get(id(query.right.unnest())):
                outputs[id(query)] = stock
        elif isinstance(query, exp.Select) and (stock := _find_input_stock(scope, outputs)):
            if any(map(stock.selects_one_month, _iter_conditions(query))) or _is_joined_to_month(query, stock):
                continue
            is_grouped_by_month = any(map(stock.is_month, _iter_group_keys(query)))
            sums = (node for node in find_all_in_scope(query, exp.Sum) if stock.has_measure(node))
            if not all(_is_within_one_month(node, stock, is_grouped_by_month=is_grouped_by_month) for node in sums):
                return True
            is_aggregate = any(not node.find_ancestor(exp.Window) for node in find_all_in_scope(query, exp.AggFunc))
            if is_grouped_by_month or not is_aggregate:
                outputs[id(query)] = _get_output_stock(query, stock)
    return False


def _find_input_stock(scope: Scope, outputs: Mapping[int, StockColumns]) -> StockColumns | None:
    measures, months, other_tables = set[str](), set[str](), set[str]()
    for alias, (_, source) in scope.selected_sources.items():
        if isinstance(source, Scope):
            stock = outputs.get(id(source.expression))
        elif source.name == CALENDAR_TABLE:
            stock = StockColumns(frozenset(), CALENDAR_MONTH_COLUMNS)
        else:
            stock = SUMMARY_COLUMNS if source.name == SUMMARY else None
        if stock:
            measures |= stock.measures
            months |= stock.months
        else:
            other_tables.add(alias)
    return StockColumns(frozenset(measures), frozenset(months), frozenset(other_tables)) if measures else None


def _get_output_stock(query: exp.Select, stock: StockColumns) -> StockColumns:
    inherited = replace(stock, other_tables=frozenset()) if query.is_star else StockColumns(frozenset(), frozenset())
    return StockColumns(
        inherited.measures | {column.alias_or_name for column in query.selects if stock.has_measure(column)},
        inherited.months | {column.alias_or_name for column in query.selects if stock.is_month(column)},
    )


def _iter_conditions(query: exp.Select) -> Iterator[exp.Expr | None]:
    yield from (query.args.get(clause) for clause in ("where", "having", "qualify"))
    yield from (join.args.get("on") for join in query.args.get("joins") or [])


def _is_joined_to_month(query: exp.Select, stock: StockColumns) -> bool:
    """Return whether `query` joins, USING the month, to a relation with no stock, such as the latest month."""
    return any(
        join.alias_or_name in stock.other_tables
        and any(key.name in stock.months for key in join.args.get("using") or [])
        for join in query.args.get("joins") or []
    )


def _iter_group_keys(query: exp.Select) -> Iterator[exp.Expr]:
    """Yield the keys of the GROUP BY of `query`, and the selected expressions that they name by alias or position."""
    if group := query.args.get("group"):
        yield from group.expressions
        names = {key.name for key in group.expressions if isinstance(key, exp.Column | exp.Literal)}
        for position, column in enumerate(query.selects, 1):
            if group.args.get("all") or names & {str(position), column.alias}:
                yield column


def _is_within_one_month(total: exp.Sum, stock: StockColumns, *, is_grouped_by_month: bool) -> bool:
    """Return whether `total` adds the rows of one month, or is divided by the number of months."""
    conditions = [branch.this for branch in total.find_all(exp.If)]
    node = total.parent
    if isinstance(node, exp.Filter):
        conditions.append(node.expression)
        node = node.parent
    if any(map(stock.selects_one_month, conditions)):
        return True
    if isinstance(node, exp.Window):
        return any(map(stock.is_month, node.args.get("partition_by") or []))
    division = total.find_ancestor(exp.Div)
    counted_values = division.right.find(exp.Distinct) if division else None
    return is_grouped_by_month or bool(counted_values and any(map(stock.is_month, counted_values.expressions)))
