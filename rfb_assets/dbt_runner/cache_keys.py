"""Cache keys. A node's key covers its code, the macros, settings and raw tables that it uses, and its parents' keys.

The manifest's dependencies are incomplete: dbt records only the Jinja branches that it takes while parsing, and knows
nothing of DuckDB macros or settings. So every identifier in the code also counts; a false match only costs a rebuild.
"""

import re
from collections.abc import Mapping
from functools import cache
from itertools import groupby
from typing import NamedTuple

from sqlglot import TokenType, tokenize

from rfb_assets.dbt_runner.dag import get_macro_dependencies, load_nodes
from rfb_assets.dbt_runner.project import PROJECT_DIR, load_manifest
from rfb_assets.storage.files import compute_digest, compute_sha256


class MacroDefinition(NamedTuple):
    code: str
    references: set[str]


def compute_node_keys(settings: Mapping[str, object], raw_tables: Mapping[tuple[str, str], object]) -> dict[str, str]:
    """Return each node's key by id. `raw_tables` maps (source name, table name) to a fingerprint of its content."""
    project_digest, keys = compute_sha256(PROJECT_DIR / "dbt_project.yml"), dict[str, str]()
    for node in load_nodes().values():
        names, macro_code = _resolve_references(node.code, node.macros)
        inputs = [value for name, value in settings.items() if name in names]
        inputs += [value for table, value in raw_tables.items() if table in node.sources or names.issuperset(table)]
        parent_keys = sorted(keys[parent] for parent in node.parents)
        keys[node.id] = compute_digest(project_digest, node.code, macro_code, inputs, parent_keys)
    return keys


def find_identifiers(code: str) -> set[str]:
    """Return the identifiers in uncompiled `code`, including those in Jinja strings, which may be SQL fragments."""
    return set(re.findall(r"\w+", code))


@cache
def _resolve_references(code: str, dbt_macros: frozenset[str]) -> tuple[set[str], list[str]]:
    """Return the names that `code` and `dbt_macros` reference transitively, and the code of the macros among them."""
    names, macros, used_macros = find_identifiers(code) | dbt_macros, _load_macros(), set[str]()
    while new_macros := (names & macros.keys()) - used_macros:
        used_macros |= new_macros
        names.update(*(macros[name].references for name in new_macros))
    return names, sorted(macros[name].code for name in used_macros)


@cache
def _load_macros() -> dict[str, MacroDefinition]:
    """Return the project's macros by name. A dbt macro that creates DuckDB macros is replaced by those macros."""
    macros = {}
    for entry in (entry for entry in load_manifest()["macros"].values() if entry["package_name"] == "rfb_assets"):
        for name, code in (_split_duckdb_macros(entry["macro_sql"]) or {entry["name"]: entry["macro_sql"]}).items():
            macros[name] = MacroDefinition(code, find_identifiers(code) | get_macro_dependencies(entry))
    return macros


def _split_duckdb_macros(code: str) -> dict[str, str]:
    """Return the `create macro` statements in `code`, by macro name."""
    statements = {}
    # Other dbt macros are skipped, because arbitrary Jinja may not tokenize as SQL.
    tokens = tokenize(code, "duckdb") if re.search(r"(?i)\b(create|replace)\s+macro\b", code) else []
    for _, group in groupby(tokens, lambda token: token.token_type == TokenType.SEMICOLON):
        statement = list(group)
        for previous, keyword, name in zip(statement, statement[1:], statement[2:], strict=False):
            if previous.token_type in (TokenType.CREATE, TokenType.REPLACE) and keyword.text.lower() == "macro":
                statements[name.text] = code[keyword.start : statement[-1].end + 1]
    return statements
