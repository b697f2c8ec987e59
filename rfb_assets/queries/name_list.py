"""A user's list of company names."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from rfb_assets.queries.cnpj import CnpjList, ListEntry

MATCH_ADVICE = "To find the CNPJs of company names, use `rfb match`."


class ListedLocation(NamedTuple):
    """The location cells of one row, as typed."""

    municipio: str = ""
    uf: str = ""
    cep: str = ""


@dataclass(frozen=True)
class NameList(CnpjList):
    """A list in which each entry's `text` is a company's name."""

    locations: list[ListedLocation] = field(default_factory=list)  # one for each entry

    @classmethod
    def from_names(cls, names: CnpjList | Iterable[str]) -> NameList:
        if isinstance(names, NameList):
            return names
        texts = [entry.text for entry in names.entries] if isinstance(names, CnpjList) else list(names)
        entries = [ListEntry(line, text) for line, text in enumerate(texts, 1)]
        return cls(entries, locations=[ListedLocation()] * len(entries))
