"""The dbt project as a DAG, with a privacy check added for each gold table."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from typing import Any

from rfb_assets.dbt_runner.project import load_manifest
from rfb_assets.source_schemas import PARTNERS
from rfb_assets.storage.catalog import REGISTRY

type ManifestEntry = dict[str, Any]

PRIVACY_CHECK = "privacy"
PRIVACY_DESCRIPTION = "No column contains a CPF, phone, e-mail or home address. An uncertain match is only a warning."
# Maps a generic test to its `tipo_teste` in the test history, where that stored value differs from its name.
STORED_TEST_TYPES = {
    "equal_totals": "balanced",
    "expression_is_false": "no_rows",
    "no_audit_failures": "audited",
    "no_excluded_rows": "set_aside",
    "same_cnpjs_as_raw": "audited",
    "sequential_dates": "consecutive_days",
    "symmetric_relationship": "symmetric",
    "unique_combination_of_columns": "unique_key",
    "unique_where_not_null": "unique_when_filled",
}


@dataclass(frozen=True)
class DagNode:
    """A model, seed or test. `code`, `sources` and `macros` include those of the ephemeral models that it reads."""

    id: str
    name: str
    description: str
    parents: frozenset[str]
    code: str  # the uncompiled SQL, the configuration and the declared columns
    sources: frozenset[tuple[str, str]] = frozenset()  # (source name, table name)
    macros: frozenset[str] = frozenset()  # the names of the node's dbt macros, including the materialization
    layer: str = ""  # staging, intermediate, marts, restricted, audit, seeds or tests
    relation: str = ""
    test_type: str = ""
    target_table: str = ""  # the asset that a test is reported on
    blocking: bool = True
    scope: str = "escopo_adicao"

    @property
    def is_test(self) -> bool:
        return bool(self.test_type)

    @property
    def is_gold(self) -> bool:
        return self.layer == "marts" and not self.is_test

    @property
    def is_restricted(self) -> bool:
        return self.layer == "restricted"


@cache
def load_nodes() -> dict[str, DagNode]:
    """Return the nodes by unique id, in topological order. It may run `dbt parse`, so do not call it at import time."""
    nodes = {
        node_id: _build_node(entry)
        for node_id, entry in load_manifest()["nodes"].items()
        if entry["resource_type"] in ("model", "seed", "snapshot", "test") and not _is_ephemeral(entry)
    }
    for table in [node for node in nodes.values() if node.is_gold]:
        name = f"no_personal_data_in_{table.name}"
        nodes[name] = DagNode(
            id=name,
            name=name,
            description=PRIVACY_DESCRIPTION,
            parents=frozenset([table.id]),
            code="masked",  # the macro that the scan calls, so that the cache key covers it
            test_type=PRIVACY_CHECK,
            target_table=table.name,
        )
    sorter = TopologicalSorter({node_id: sorted(nodes[node_id].parents) for node_id in sorted(nodes)})
    return {node_id: nodes[node_id] for node_id in sorter.static_order()}


@cache
def load_enabled_nodes(with_partners: bool) -> dict[str, DagNode]:
    """Return the nodes that a run builds. Unless `with_partners` is set, none descends from the partners' source."""
    readers = (node.id for node in load_nodes().values() if ("rfb", PARTNERS.name) in node.sources)
    disabled_ids = set() if with_partners else include_descendants(readers)
    return {node_id: node for node_id, node in load_nodes().items() if node_id not in disabled_ids}


def include_descendants(node_ids: Iterable[str]) -> set[str]:
    """Return `node_ids` and the ids of all nodes downstream of them."""
    closure = set(node_ids)
    for node in load_nodes().values():
        if node.parents & closure:
            closure.add(node.id)
    return closure


def include_ancestors(node_ids: Iterable[str]) -> set[str]:
    """Return `node_ids` and the ids of all nodes upstream of them."""
    closure = set(node_ids)
    for node in reversed(load_nodes().values()):
        if node.id in closure:
            closure |= node.parents
    return closure


def get_macro_dependencies(entry: ManifestEntry) -> set[str]:
    """Return the names of the dbt macros that the manifest lists in `depends_on` of `entry`."""
    return {macro_id.rpartition(".")[2] for macro_id in entry["depends_on"]["macros"]}


def _is_ephemeral(entry: ManifestEntry) -> bool:
    return bool(entry["config"]["materialized"] == "ephemeral")


def _list_parents(entry: ManifestEntry) -> list[ManifestEntry]:
    """Return the direct parents of `entry` and, recursively, the parents of each ephemeral parent."""
    parents = filter(None, map(load_manifest()["nodes"].get, load_manifest()["parent_map"][entry["unique_id"]]))
    return [node for parent in parents for node in [parent, *(_list_parents(parent) if _is_ephemeral(parent) else [])]]


def _serialize_code(entry: ManifestEntry) -> str:
    properties = [entry.get(name) for name in ("checksum", "config", "test_metadata")]
    columns = [(name, column["data_type"]) for name, column in entry["columns"].items()]
    return f"{entry['raw_code']}\n{json.dumps([*properties, columns], sort_keys=True)}"


def _build_node(entry: ManifestEntry) -> DagNode:
    config, parent_entries, is_test = entry["config"], _list_parents(entry), entry["resource_type"] == "test"
    parents = {parent["unique_id"]: parent["name"] for parent in parent_entries if not _is_ephemeral(parent)}
    inlined_entries = [entry, *filter(_is_ephemeral, parent_entries)]
    # The asset is, in order of precedence: dagster-dbt's `meta` reference, the model that declares the test, or a table
    # that the test reads.
    target_tables = [
        config["meta"].get("dagster", {}).get("ref", {}).get("name"),
        parents.get(entry.get("attached_node")),
        *parents.values(),
        *(f"stg_{source}__{table}" for source, table in entry.get("sources", [])),
        REGISTRY,
    ]
    test_name = entry.get("test_metadata", {}).get("name", "singular")
    return DagNode(
        id=entry["unique_id"],
        name=entry["name"],
        description=" ".join((entry["description"] or config.get("description", "")).split()),
        parents=frozenset(parents),
        code="\n".join(map(_serialize_code, inlined_entries)),
        sources=frozenset((source, table) for node in inlined_entries for source, table in node.get("sources", [])),
        macros=frozenset([f"materialization_{config['materialized']}_duckdb"]).union(
            *map(get_macro_dependencies, inlined_entries)
        ),
        layer=entry["fqn"][1] if entry["resource_type"] == "model" else f"{entry['resource_type']}s",
        relation=entry["relation_name"] or "",
        test_type=STORED_TEST_TYPES.get(test_name, test_name) if is_test else "",
        target_table=next(filter(None, target_tables)) if is_test else "",
        blocking=str(config.get("severity", "error")).lower() == "error",
        scope=config["meta"].get("escopo", "escopo_adicao"),
    )
