"""The business types, and the successors of retired CNAE codes. Both lists are model-labelled."""

import csv
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from rfb_assets.queries.market.text_normalization import Phrase, normalize_text


@dataclass(frozen=True)
class BusinessType:
    name: str
    cnaes: tuple[str, ...]
    suppliers: tuple[str, ...]
    synonyms: tuple[str, ...]
    is_in_gaps: bool  # True for the retail and service types that `gaps` ranks; their `cnaes` are disjoint

    @property
    def key(self) -> str:
        return normalize_text(self.name).replace(" ", "-")


def _read_csv(file_name: str) -> list[dict[str, str]]:
    return list(csv.DictReader((files(__package__) / "data" / file_name).read_text("utf-8").splitlines()))


BUSINESS_TYPES = [
    BusinessType(
        row["nome"],
        tuple(row["cnaes"].split()),
        tuple(row["fornecedores"].split()),
        tuple(filter(None, row["sinonimos"].split("; "))),
        row["em_gaps"] == "S",
    )
    for row in _read_csv("kinds.csv")
]
SUCCESSORS = {row["cnae"]: row["substitutos"].split() for row in _read_csv("retired.csv")}


def find_type_by_codes(cnaes: list[str]) -> BusinessType | None:
    """Return the business type whose codes are exactly `cnaes`, or None."""
    return next((business_type for business_type in BUSINESS_TYPES if set(business_type.cnaes) == set(cnaes)), None)


def find_type_by_name(text: str) -> BusinessType | None:
    """Return the business type whose normalized name or synonym equals `text`, or None."""
    return _index_types_by_name().get(Phrase.from_text(text).key)


@cache
def _index_types_by_name() -> dict[str, BusinessType]:
    return {
        Phrase.from_text(text).key: business_type
        for business_type in BUSINESS_TYPES
        for text in (business_type.name, *business_type.synonyms)
    }
