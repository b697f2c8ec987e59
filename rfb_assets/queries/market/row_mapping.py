"""Map the rows of a query to result dataclasses."""

from dataclasses import fields
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from rfb_assets.queries.session import QuerySession
from rfb_assets.queries.sql_builder import Sql


def fetch_models[Model](session: QuerySession, model_type: type[Model], query: Sql) -> list[Model]:
    """Return the rows of `query` as `model_type`. Fields match columns by name, and a struct fills a nested model."""
    columns, adapter = _build_adapter(model_type)  # type: ignore[arg-type]
    models: list[Model] = adapter.validate_python(session.fetch_rows(t"select {columns:sql} from ({query:sql})"))
    return models


def fetch_model[Model](session: QuerySession, model_type: type[Model], query: Sql) -> Model:
    """Return the single row of `query` as `model_type`."""
    (model,) = fetch_models(session, model_type, query)
    return model


@cache
def _build_adapter(model_type: Any) -> tuple[str, TypeAdapter[Any]]:
    """Return the select list of `model_type`, and a validator for a list of its rows."""
    return ", ".join(field.name for field in fields(model_type)), TypeAdapter(list[model_type])
