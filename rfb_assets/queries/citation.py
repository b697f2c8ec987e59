"""The citation that every written file carries: the source, the month, the release and the filters."""

import json
from dataclasses import asdict, dataclass
from datetime import date
from decimal import Decimal
from typing import Self

from rfb_assets.queries.cnpj import CnpjList
from rfb_assets.queries.field_types import CNPJ_LIST_VALIDATOR, MAX_VALUE_COUNT, QueryRequest
from rfb_assets.queries.session import QuerySession, format_provenance

PUBLISHER = "Receita Federal do Brasil"
UNCITED_FIELDS = ("cursor",)


@dataclass(frozen=True)
class Citation:
    fonte: str
    mes_referencia: str
    versao: str
    filtros: dict[str, object]

    @classmethod
    def from_session(cls, session: QuerySession) -> Self:
        release, filters = session.release, _list_filters(session.request) if session.request else {}
        sources = [f"{PUBLISHER}.", format_provenance(release), session.database.sanctions.provenance]
        return cls(" ".join(filter(None, sources)), release.month, release.id, filters)

    def __str__(self) -> str:
        filters = "; ".join(f"{name}={value}" for name, value in self.filter_texts.items()) or "none"
        return f"{self.fonte} Release {self.versao}. Filters: {filters}."

    @property
    def filter_texts(self) -> dict[str, str]:
        return {
            name: ",".join(map(str, value)) if isinstance(value, list) else str(value)
            for name, value in self.filtros.items()
        }

    def to_json(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False, indent=2)


def _list_filters(request: QueryRequest) -> dict[str, object]:
    """Return the fields of `request` that are set, as JSON values. A user's list is cited only by its length."""
    filters: dict[str, object] = {}
    for name, field in type(request).model_fields.items():
        if (value := getattr(request, name)) == field.default or name in UNCITED_FIELDS:
            continue
        match value:
            case _ if CNPJ_LIST_VALIDATOR in field.metadata:
                filters[name] = f"a list of {len(CnpjList.from_values(value).entries):,}"
            case str() | int() | float():
                filters[name] = value
            case date() | Decimal():
                filters[name] = str(value)
            case tuple() | list() if len(value) <= MAX_VALUE_COUNT:
                filters[name] = list(map(str, value))
            case _:
                filters[name] = "a list"
    return filters
