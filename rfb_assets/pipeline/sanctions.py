"""Refresh gold's `sancoes` from CGU's lists. A list that fails a check keeps its previous rows, marked as failed."""

import logging
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import duckdb
import pyarrow as pa

from rfb_assets.data_store import open_data_store
from rfb_assets.errors import RfbError
from rfb_assets.ingestion.checks import CheckDefinition
from rfb_assets.ingestion.sanctions import TEXT_HEADERS, ParsedSanctionList, parse_sanction_zip
from rfb_assets.publishing.publisher import publish_tables
from rfb_assets.quality.pii_scan import scan_for_pii
from rfb_assets.s3.push import push_data_directory
from rfb_assets.settings import Settings
from rfb_assets.sources.cgu import fetch_sanction_zip
from rfb_assets.sources.policy import DEFAULT_POLICY, DownloadPolicy
from rfb_assets.sql_files import format_sql
from rfb_assets.storage.audit_trail import CheckResult
from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.documents import get_utc_now
from rfb_assets.storage.duckdb_sql import connect_duckdb, quote_literal
from rfb_assets.storage.files import atomic_write
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.gold_mirror import refresh_mirror
from rfb_assets.storage.locks import lock_catalog
from rfb_assets.storage.macros import read_shared_macros
from rfb_assets.storage.sanctions import (
    MANIFEST_KEY,
    MAX_LIST_AGE,
    SANCTION_COLUMNS,
    SANCTION_LISTS,
    SANCTIONS,
    SanctionListState,
    SanctionsManifest,
    get_brasilia_date,
    get_sanctions_path,
    load_sanctions_table,
)

log = logging.getLogger(__name__)

MAX_SHRINKAGE = 0.05
LIST_CHECK_DESCRIPTIONS = {
    "fetched": "A zip of {} was fetched.",
    "complete": "The zip of {} has the expected columns, and no truncated record.",
    "not_shrunk": f"{{}} is no older than the previous list, and at most {MAX_SHRINKAGE:.0%} smaller.",
    "fresh": f"{{}} is at most {MAX_LIST_AGE.days} days old.",
}
PRIVACY_CHECK = "no_personal_data"
# No check blocks a month. A list that fails a check makes the sanction status of an unlisted company unknown.
SANCTION_CHECKS = {
    name: CheckDefinition(name, description, blocking=False)
    for name, description in {
        **{
            f"{list_name.lower()}_{check}": description.format(list_name)
            for list_name in SANCTION_LISTS
            for check, description in LIST_CHECK_DESCRIPTIONS.items()
        },
        PRIVACY_CHECK: "No column of the new table has a CPF, a phone number or an e-mail address.",
    }.items()
}


@dataclass
class SanctionsRefresh:
    """The outcome of a refresh. `errors` has each evaluated check's error message, or None if the check passed."""

    lists: dict[str, ParsedSanctionList] = field(default_factory=dict)  # the lists that were loaded
    errors: dict[str, str | None] = field(default_factory=dict)
    row_count: int = 0

    @property
    def error_messages(self) -> list[str]:
        return list(filter(None, self.errors.values()))

    def build_check_results(self) -> list[CheckResult]:
        """Return a result for every check. A check that was not evaluated, because an earlier one failed, fails."""
        errors = dict.fromkeys(SANCTION_CHECKS, "Not evaluated, because an earlier check failed.") | self.errors
        return [
            SANCTION_CHECKS[name].build_result(SANCTIONS, "fail" if error else "pass", int(bool(error)), error or "")
            for name, error in errors.items()
        ]


def refresh_sanctions(
    settings: Settings, *, allow_shrink: bool = False, policy: DownloadPolicy = DEFAULT_POLICY
) -> SanctionsRefresh:
    """Fetch and check both lists, and replace `sancoes`. `allow_shrink` accepts a smaller or older list."""
    data_paths, today, refresh = settings.data_paths, get_brasilia_date(), SanctionsRefresh()
    data_paths.create()
    open_data_store(settings).pull_audit_trail()
    for list_name in SANCTION_LISTS:
        _fetch_list(refresh, settings, list_name, today, policy)
    path = get_sanctions_path(data_paths)
    with lock_catalog(data_paths), connect_duckdb() as connection:
        connection.execute(read_shared_macros())
        previous = load_sanctions_table(connection, path, "previous")
        for list_name in list(refresh.lists):
            _check_list(refresh, list_name, previous.lists[list_name], today, allow_shrink)
        try:
            _write_table(connection, path, refresh, previous)
            refresh.errors[PRIVACY_CHECK] = None
        except RfbError as error:
            refresh.errors[PRIVACY_CHECK], refresh.lists = str(error), {}
            _write_table(connection, path, refresh, previous)
    refresh_mirror(data_paths)
    for name, parsed in refresh.lists.items():
        log.info(
            "%s of %s: loaded %s companies' rows, and excluded %s persons' rows and %s rows without a CNPJ.",
            name,
            parsed.list_date,
            *(f"{count:,}" for count in (len(parsed.rows), parsed.person_count, parsed.unidentified_count)),
        )
    for message in refresh.error_messages:
        log.warning("Sanctions are unknown until a refresh succeeds. %s", message)
    return refresh


def find_sanction_errors(settings: Settings) -> list[str]:
    """Return a message if sanctions are enabled and a list is not current."""
    if not settings.rfb_sancoes:
        return []
    with connect_duckdb() as connection:
        manifest = load_sanctions_table(connection, get_sanctions_path(settings.data_paths), "sanctions")
    unknown_reason = manifest.describe_unknown_lists(get_brasilia_date())
    return [f"{unknown_reason} `rfb refresh-sanctions` retries, and prints the cause."] if unknown_reason else []


def replicate_sanctions(settings: Settings) -> None:
    """Copy `sancoes` to the bucket and to MotherDuck, if they are configured and a month has been released."""
    data_paths = settings.data_paths
    open_data_store(settings).pull_gold()
    if not (Catalog.read(data_paths).current and get_sanctions_path(data_paths).exists()):
        return
    if settings.sync_url:
        push_data_directory(data_paths, settings, settings.sync_url)
    with GoldSnapshot.acquire(data_paths) as gold:
        publish_tables(gold, settings, tables=[SANCTIONS])


def _fetch_list(
    refresh: SanctionsRefresh, settings: Settings, list_name: str, today: date, policy: DownloadPolicy
) -> None:
    check = f"{list_name.lower()}_fetched"
    try:
        sanction_zip = fetch_sanction_zip(settings.cgu_origem, list_name, today, today - MAX_LIST_AGE, policy)
        refresh.errors[check], check = None, f"{list_name.lower()}_complete"
        refresh.lists[list_name], refresh.errors[check] = parse_sanction_zip(sanction_zip), None
    except (RfbError, OSError) as error:
        refresh.errors[check] = str(error)


def _check_list(
    refresh: SanctionsRefresh, list_name: str, previous: SanctionListState, today: date, allow_shrink: bool
) -> None:
    """Evaluate the size and the age of `list_name`. A stale list is still loaded, because its sanctions may apply."""
    parsed, prefix = refresh.lists[list_name], list_name.lower()
    refresh.errors[f"{prefix}_not_shrunk"] = refresh.errors[f"{prefix}_fresh"] = None
    if not allow_shrink and (
        len(parsed.rows) < previous.row_count * (1 - MAX_SHRINKAGE)
        or parsed.list_date < (previous.list_date or date.min)
    ):
        del refresh.lists[list_name]
        refresh.errors[f"{prefix}_not_shrunk"] = (
            f"{list_name}: expected a list of {previous.list_date} or later with about {previous.row_count:,} "
            f"companies' rows, got one of {parsed.list_date} with {len(parsed.rows):,}. If that list is correct, run "
            "`rfb refresh-sanctions --allow-shrink`."
        )
    if SanctionListState(list_date=parsed.list_date).is_stale(today):
        refresh.errors[f"{prefix}_fresh"] = (
            f"{list_name}: expected a list of {today - MAX_LIST_AGE} or later, got one of {parsed.list_date}. "
            "Check CGU_ORIGEM."
        )


def _write_table(
    connection: duckdb.DuckDBPyConnection, path: Path, refresh: SanctionsRefresh, previous: SanctionsManifest
) -> None:
    """Replace `path` with the lists of `refresh` and the other rows of the table `previous`, after a PII scan."""
    states = {name: state.model_copy(update={"has_failed": True}) for name, state in previous.lists.items()} | {
        name: SanctionListState(list_date=parsed.list_date, row_count=len(parsed.rows))
        for name, parsed in refresh.lists.items()
    }
    refresh.row_count = sum(state.row_count for state in states.values())
    if not refresh.row_count:  # an empty table would be read as "no company is sanctioned"
        return
    connection.execute("create or replace table fetched as select * exclude (detectada_em) from previous limit 0")
    masked_columns = ", ".join(f"masked({name}::varchar) as {name}" for name in TEXT_HEADERS)
    for name, parsed in refresh.lists.items():
        connection.register("parsed", pa.Table.from_pylist(parsed.rows))
        connection.execute(
            f"""
            insert into fetched by name
            select * replace ({masked_columns}), ? as cadastro, left(cnpj_completo, 8) as cnpj_raiz, ? as dat_lista
            from parsed""",
            [name, parsed.list_date],
        )
    rows = format_sql(__name__, "merge_sanctions", now=quote_literal(get_utc_now().replace(tzinfo=None)))
    manifest = quote_literal(SanctionsManifest(lists=states).model_dump_json())
    with atomic_write(path) as temporary_path:
        connection.execute(f"""
            copy (select {", ".join(SANCTION_COLUMNS)} from ({rows})) to {quote_literal(temporary_path)}
            (format parquet, compression zstd, kv_metadata {{{MANIFEST_KEY}: {manifest}}})""")
        if refresh.lists and (scan := scan_for_pii(connection, [temporary_path])).is_blocking:
            columns = sorted({str(finding["coluna"]) for finding in scan.sample})
            raise RfbError(f"{SANCTIONS} was not replaced, because {', '.join(columns)} would contain personal data.")
