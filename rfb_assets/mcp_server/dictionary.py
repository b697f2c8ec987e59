"""The data dictionary as an MCP tool and resource. Its text is the manual's page, generated from dbt's YAML."""

import re
from functools import cache
from typing import Any

from pydantic import Field

from rfb_assets.package_data import get_package_data_path
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.field_types import CommaSeparatedValues, QueryRequest

DICTIONARY_TOOL, DICTIONARY_URI = "dictionary", "rfb://data-dictionary"
DICTIONARY_SUMMARY = "The data dictionary: each gold table's grain, warnings and columns. Read it before writing sql."


class DictionaryRequest(QueryRequest):
    tables: CommaSeparatedValues = Field((), description="Tables to list with their columns. Default: all, without.")


@cache
def read_dictionary_page() -> str:
    return get_package_data_path("docs/data-dictionary.md").read_text(encoding="utf-8")


def describe_tables(request: DictionaryRequest) -> dict[str, Any]:
    """Return the tables in `request` as `data`, and the rules that apply to every table as `notes`."""
    introduction, *sections = re.split(r"^### ", read_dictionary_page(), flags=re.MULTILINE)
    tables = {table["table"]: table for table in map(_parse_table, sections)}
    names = dict.fromkeys(name.lower() for name in request.tables)
    if unknown_names := [name for name in names if name not in tables]:
        raise AnswerError(Code.UNKNOWN, f"Expected a gold table, got '{unknown_names[0]}'.", "tables", tables)
    rules = re.findall(r"^- (.+(?:\n  .+)*)", introduction, flags=re.MULTILINE)
    return {
        "data": [tables[name] for name in names]
        or [{key: value for key, value in table.items() if key != "columns"} for table in tables.values()],
        "notes": [" ".join(rule.replace("**", "").split()) for rule in rules],
    }


def _parse_table(section: str) -> dict[str, Any]:
    name, *paragraphs = section.strip().split("\n\n")
    columns = re.findall(r"^\| `(\w+)` \| (.+?) \| (.*) \|$", section, flags=re.MULTILINE)
    return {
        "table": name,
        "description": " ".join(text for text in paragraphs if not text.startswith((">", "|", "#"))),
        "warnings": re.findall(r"^> \*\*Warning:\*\* (.+)", section, flags=re.MULTILINE),
        "columns": [dict(zip(("name", "type", "meaning"), column, strict=True)) for column in columns],
    }
