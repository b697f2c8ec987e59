"""Regenerate the data dictionary and the check catalog from dbt's YAML, and build dbt's docs site on the demo."""

import argparse
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rfb_assets.cli.context import load_demo_settings, open_data_directory
from rfb_assets.dbt_runner.dag import PRIVACY_CHECK, DagNode, load_nodes
from rfb_assets.dbt_runner.project import DBT, PROJECT_DIR, build_dbt_environment, load_manifest, parse_project
from rfb_assets.dbt_runner.workspace import open_workspace
from rfb_assets.ingestion import bd_snapshots, rfb_checks
from rfb_assets.ingestion.checks import CheckDefinition
from rfb_assets.settings import Settings
from rfb_assets.source_schemas import BD_TABLES, RFB_ENTITIES
from rfb_assets.storage.paths import DataPaths

ManifestEntry = dict[str, Any]

DOCS = Path(__file__).resolve().parents[1] / "docs"
SITE = PROJECT_DIR / "target"
GENERATED = (
    "<!-- From here on, `make docs` writes this page: edit the YAML under transform/ or the check's own code. -->"
)
SECTIONS = {
    "original": "Flat tables",
    "core": "The registry and the star",
    "analytics": "Analytics",
    "observability": "Change feed and audit trail",
}
MAIN_FACT = "fct_estabelecimentos"


def list_gold_tables(section: str) -> list[ManifestEntry]:
    models = [load_manifest()["nodes"][node.id] for node in load_nodes().values() if node.is_gold]
    tables = [model for model in models if model["fqn"][2] == section]
    tables += [source for source in load_manifest()["sources"].values() if source["source_name"] == section]
    return sorted(tables, key=lambda table: table["name"])


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def render_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(collapse_whitespace(cell).replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def find_foreign_keys() -> Iterator[tuple[str, str, str]]:
    """Yield each foreign key of the star schema as (table, column, target table).

    The target comes from a `foreign_keys` dbt test, or otherwise from the column name's prefix.
    """
    star = [table for table in list_gold_tables("core") if table["name"].startswith(("dim_", "fct_", "bridge_"))]
    owners = {next(iter(t["columns"])): t["name"] for t in star if t["name"].startswith(("dim_", MAIN_FACT))}
    declared = {
        (load_nodes()[test["attached_node"]].name, column): target.split(".")[0]
        for test in load_manifest()["nodes"].values()
        if test.get("test_metadata", {}).get("name") == "foreign_keys"
        for column, target in test["test_metadata"]["kwargs"]["keys"].items()
    }
    for table in star:
        for column in table["columns"]:
            by_name = next((owner for key, owner in owners.items() if column.startswith(key)), None)
            target = declared.get((table["name"], column), by_name)
            if target and target != table["name"]:
                yield table["name"], column, target


def render_star_diagram() -> str:
    edges = [f"    {target} ||--o{{ {table} : {column}" for table, column, target in find_foreign_keys()]
    return "\n".join(["```mermaid", "erDiagram", *edges, "```"])


def render_table_section(table: ManifestEntry) -> Iterator[str]:
    yield f"### {table['name']}"
    for paragraph in map(collapse_whitespace, re.split(r"\n\s*\n", table["description"].strip())):
        yield re.sub("^Warning:", "> **Warning:**", paragraph)
    columns = [(f"`{name}`", c["data_type"], c["description"]) for name, c in table["columns"].items()]
    yield render_table(["Column", "Type", "Meaning"], columns)


def render_data_dictionary() -> Iterator[str]:
    tables = [table for section in SECTIONS for table in list_gold_tables(section)]
    yield render_table(["Table", "Grain"], [(f"[{t['name']}](#{t['name']})", parse_grain(t)) for t in tables])
    yield "## The star's keys"
    yield render_star_diagram()
    for section, title in SECTIONS.items():
        yield f"## {title}"
        for table in list_gold_tables(section):
            yield from render_table_section(table)


def parse_grain(table: ManifestEntry) -> str:
    return collapse_whitespace(table["description"]).split("Grain: ")[1].split(". ")[0].removesuffix(".")


def list_raw_checks() -> list[tuple[str, ...]]:
    checks_by_asset = {f"rfb/{name}": rfb_checks.get_rfb_checks(entity) for name, entity in RFB_ENTITIES.items()}
    checks_by_asset |= {f"bd/{name}": bd_snapshots.get_bd_checks(table) for name, table in BD_TABLES.items()}

    def format_assets(check: CheckDefinition) -> str:
        assets = [asset for asset in checks_by_asset if check in checks_by_asset[asset]]
        source = assets[0].split("/")[0]
        whole_source = assets == [asset for asset in checks_by_asset if asset.startswith(f"{source}/")]
        return f"`{source}/*`" if whole_source else ", ".join(f"`{asset}`" for asset in assets)

    return [
        (f"`{check.name}`", format_assets(check), "yes" if check.blocking else "no", check.description)
        for check in dict.fromkeys(check for checks in checks_by_asset.values() for check in checks)
    ]


def get_section_title(test: DagNode) -> str:
    if not test.blocking:
        return "Checks that only warn"
    has_limit = test.test_type != PRIVACY_CHECK and load_manifest()["nodes"][test.id]["config"]["error_if"] != "!= 0"
    return "Checks that warn, and block past a limit" if has_limit else "Checks that block"


def render_check_catalog() -> Iterator[str]:
    yield "### Checks on raw"
    yield render_table(["Check", "Asset under `raw/`", "Can block", "Description"], list_raw_checks())
    tests = sorted((node for node in load_nodes().values() if node.is_test), key=lambda t: (t.target_table, t.name))
    for title in sorted({get_section_title(test) for test in tests}, key=lambda title: ("only" in title, title)):
        yield f"### {title}"
        rows = [(f"`{t.name}`", f"`{t.target_table}`", t.description) for t in tests if get_section_title(t) == title]
        yield render_table(["Check", "Table", "Description"], rows)


def render_pages() -> dict[Path, str]:
    """Return the expected text of each page: its existing introduction followed by the generated section."""
    parts = {DOCS / "data-dictionary.md": render_data_dictionary(), DOCS / "data-quality.md": render_check_catalog()}
    return {
        page: "\n\n".join([page.read_text(encoding="utf-8").split(GENERATED)[0].rstrip(), GENERATED, *blocks]) + "\n"
        for page, blocks in parts.items()
    }


def build_site(data_paths: DataPaths, directory: Path) -> Path:
    """Build dbt's docs site in `directory` as one HTML file, from the month that `data_paths` has released."""
    workspace = open_workspace(data_paths, None, Settings.load())
    # Copy the parsed project, so that dbt does not parse it again.
    shutil.copytree(parse_project(), directory, dirs_exist_ok=True)
    command = [*DBT, "docs", "generate", "--static", "--quiet"]
    subprocess.run(command, env=build_dbt_environment(directory), cwd=workspace, check=True)
    return directory / "static_index.html"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a page is stale")
    check = parser.parse_args().check
    stale = {page: text for page, text in render_pages().items() if page.read_text(encoding="utf-8") != text}
    if check:
        sys.exit(
            f"These generated pages are out of date: {', '.join(page.name for page in stale)}. Run `make docs`."
            if stale
            else 0
        )
    for page, text in stale.items():
        page.write_text(text, encoding="utf-8", newline="\n")
        print(f"Wrote {page}")
    subprocess.run([Path(sys.executable).with_name("rfb"), "demo"], check=True, stdout=subprocess.DEVNULL)
    data_paths = open_data_directory(load_demo_settings())[1]
    print(f"dbt's docs site is {build_site(data_paths, SITE)}")


if __name__ == "__main__":
    main()
