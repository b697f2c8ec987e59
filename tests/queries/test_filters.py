from typing import Annotated

import pytest

from rfb_assets.queries.changes import list_changes
from rfb_assets.queries.count import count_establishments
from rfb_assets.queries.engine import QueryEngine
from rfb_assets.queries.filters import ResolvedFilters
from rfb_assets.queries.requests import ChangesRequest, CountRequest, FilterCondition, Filters


class ExtendedFilters(Filters):
    """A Filters subclass with two extra filters, each of which needs only a field declaration."""

    idade_min: Annotated[float | None, FilterCondition(lambda value, _: t"idade_anos >= {value}")] = None
    porte_max: Annotated[int | None, FilterCondition(lambda value, _: t"sk_porte <= {value}", in_summary=True)] = None


class ExtendedCountRequest(ExtendedFilters, CountRequest):
    pass


class ExtendedChangesRequest(ExtendedFilters, ChangesRequest):
    pass


@pytest.fixture
def session(released):
    with QueryEngine(released.load_settings()).open_session() as session:
        yield session


def test_a_new_filter_applies_to_the_registry_and_to_changes(session, cli):
    matching = {row["cnpj_completo"] for row in cli.read_table("estabelecimentos") if (row["idade_anos"] or 0) >= 10}
    counts = count_establishments(session, ExtendedCountRequest.parse(idade_min=10)).table.fetch_rows()
    assert counts == [{"estabelecimentos": len(matching)}]

    changed = {row["cnpj_completo"] for row in cli.read_table("fct_mudancas")}
    changes = list_changes(session, ExtendedChangesRequest.parse(idade_min=10, lado="depois")).table.fetch_rows()
    assert set() < {row["cnpj_completo"] for row in changes} == matching & changed < changed


def test_a_new_filter_declares_whether_the_summary_can_evaluate_it(session, cli):
    assert ResolvedFilters(session, ExtendedFilters(idade_min=10)).summary_condition is None
    session.attach_tables("fct_resumo_mensal")
    condition = ResolvedFilters(session, ExtendedFilters(porte_max=1)).summary_condition
    expected_count = sum(row["sk_porte"] <= 1 for row in cli.read_table("fct_resumo_mensal"))
    assert session.count_rows(t"from fct_resumo_mensal where {condition}") == expected_count > 0


def test_every_filter_declares_a_condition_or_belongs_to_the_activity_or_the_location():
    fields = Filters.model_fields
    undeclared = {name for name, field in fields.items() if FilterCondition not in map(type, field.metadata)}
    assert undeclared == {"cnae", "secundarios", "uf", "municipio", "perto_de", "raio"}
