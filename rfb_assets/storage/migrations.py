"""All handling of data that earlier versions stored.

A release is immutable, so it is migrated as it is read: through each step of `MIGRATIONS` from its transform version
on, and then through the current privacy masks. A version that only changes those masks needs no step.
The SQL returned here needs `read_shared_macros()`.
"""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from rfb_assets.month import Month
from rfb_assets.package_data import get_package_data_path
from rfb_assets.sql_files import format_sql
from rfb_assets.storage.audit_trail import LINEAGE, TEST_HISTORY
from rfb_assets.storage.catalog import REGISTRY, SUMMARY, VERSIONS, Catalog, FeedPartition, Release
from rfb_assets.storage.documents import get_utc_now
from rfb_assets.storage.duckdb_sql import quote_literal
from rfb_assets.storage.gold import get_table_name
from rfb_assets.storage.history_files import rewrite_history
from rfb_assets.storage.locks import lock_catalog
from rfb_assets.storage.paths import STREETS, DataPaths
from rfb_assets.storage.rejects import REJECTED_RECORDS, select_rejected_lines

# The checksum recorded for a file that was already corrupt when first checksummed. It never equals a real checksum.
CORRUPT_CHECKSUM = "broken"
# The sha256 prefix of the dagster.yaml of each earlier version. An unedited copy is replaced by the current file.
SUPERSEDED_DAGSTER_CONFIGS = ("dd7d8a58eaf4d113",)
MASK_PATTERN = r"\*{3}\.\*{3}\.\*{3}-\*\*|\(\*\*\) \*{5}-\*{4}"


@dataclass(frozen=True)
class FeedContext:
    """The SQL relations that the migration of one month's feed may read."""

    registry: str  # the current registry, or at least the rows of the feed's CNPJs
    later_changes: str | None  # the feeds from that month to the current month; None if any feed is missing


@dataclass(frozen=True)
class Migration:
    """The conversion of one transform version's data to that of the next."""

    tables: Mapping[str, Callable[[str, DataPaths, Release], str]] = field(default_factory=dict)
    added_tables: Mapping[str, Callable[[DataPaths, Release], str]] = field(default_factory=dict)
    feed: Callable[[str, FeedContext], str] = lambda rows, _: rows
    unknown_columns: frozenset[str] = frozenset()  # the registry columns that this version did not store
    # The change types that can be computed for this version; None means all types.
    change_types: tuple[str, ...] | None = None
    # A SQL condition that matches a difference between `{old}` (this transform version) and `{new}` (a later version)
    # caused only by the upgrade.
    spurious_change: str = "false"


def _load_subquery(name: str, **fragments: str) -> str:
    return f"({format_sql(__name__, name, **fragments)})"


def _select_seed(name: str) -> str:
    """Return a dbt seed as constants, which a connection with no file access can read. Every column is text."""
    with (get_package_data_path("transform") / "seeds" / f"seed_{name}.csv").open(encoding="utf-8", newline="") as file:
        columns = [
            f"unnest(string_split({quote_literal('|'.join(values))}, '|')) as {column}"
            for column, *values in zip(*csv.reader(file), strict=True)
        ]
    return f"(select {', '.join(columns)})"


def _replace_feed_values(rows: str, expression: str) -> str:
    """Return `rows` with `expression`, in which `{value}` is the column, applied to the old and the new value."""
    values = (f"{expression.replace('{value}', name)} as {name}" for name in ("valor_anterior", "valor_novo"))
    return f"(select * replace ({', '.join(values)}) from {rows})"


def reduce_addresses_to_cep(rows: str, condition: str) -> str:
    """Return the feed `rows` with only the CEP of each address that matches `condition`, which may use `{value}`."""
    cep = "nullif(regexp_extract({value}, '(?:^|, )([0-9]{8})$', 1), '')"
    return _replace_feed_values(rows, f"if(tipo = 'endereco' and {condition}, {cep}, {{value}})")


# Transform version 1 to 2

_COLUMNS_ADDED_IN_V2 = {
    "tipo_logradouro": "null::varchar",
    "matriz_filial": "if(eh_matriz, 1, 2)",
    "situacao_especial": "null::varchar",
    "dat_situacao_especial": "null::date",
    "cidade_exterior": "null::varchar",
    "pais": "null::varchar",
    "qualificacao_responsavel": "null::varchar",
    "ente_federativo_responsavel": "null::varchar",
    "consta_no_simples": "case when opcao_simples or dat_opcao_simples is not null then true end",
}
_V1_CHANGE_TYPES = (
    *("abertura", "baixa", "situacao", "municipio", "endereco", "cnae_principal", "razao_social"),
    *("natureza_juridica", "porte", "capital_social", "simples", "mei", "removido"),
)


def _migrate_v1_registry(relation: str, *_: object) -> str:
    added_columns = ", ".join(f"{value} as {name}" for name, value in _COLUMNS_ADDED_IN_V2.items())
    return _load_subquery(
        "migrate_v1_registry",
        registry=relation,
        added_columns=added_columns,
        ex_officio_reasons=_select_seed("motivos_de_oficio"),
    )


def _migrate_v1_municipalities(relation: str, *_: object) -> str:
    return _load_subquery(
        "migrate_v1_municipalities", stored_municipalities=relation, seats=_select_seed("sedes_municipios")
    )


def _migrate_v1_feed(rows: str, context: FeedContext) -> str:
    """Reduce each street address in `rows` to its CEP, unless it is known to have belonged to a legal entity."""
    rows = f"(select * replace (upper(cnpj_completo) as cnpj_completo), null::date as dat_evento from {rows})"
    is_public = "false"
    if context.later_changes:
        is_public = "cnpj_completo in " + _load_subquery(
            "v1_public_streets", registry=context.registry, changes=rows, later_changes=context.later_changes
        )
    return reduce_addresses_to_cep(rows, f"not ({is_public})")


# Transform version 2 to 3


def select_raw_rejected_records(data_paths: DataPaths, release: Release) -> str:
    """Return a query for the keys in the raw rejects, which retention keeps. It has no rows if raw/ is unreadable."""
    queries = (
        f"""select
            '{entity}' as entidade, parse_rejected_root(texto) as cnpj_raiz,
            if(entidade = 'estabelecimentos', parse_rejected_order(texto), null) as cnpj_ordem
        from ({select_rejected_lines(data_paths, release.month, entity, None)})"""
        for entity in ("empresas", "estabelecimentos", "simples")
    )
    return f"({' union all '.join(queries)})"


def _migrate_v2_registry(relation: str, data_paths: DataPaths, release: Release) -> str:
    rejected_roots = (
        f"select cnpj_raiz from {select_raw_rejected_records(data_paths, release)} where entidade = 'simples'"
    )
    is_unknown = f"consta_no_simples is not true and cnpj_raiz in ({rejected_roots})"
    labels = f"(select map(list(codigo::integer), list(rotulo)) from {_select_seed('situacoes_cadastrais')})"
    is_stored = "situacao_especial" not in get_unknown_columns(release)
    special_status = "masked(situacao_especial)" if is_stored else "'SITUAÇÃO ESPECIAL DESCONHECIDA'"
    status = f"describe_status({labels}[sk_situacao_cadastral], {special_status})"
    return _load_subquery("migrate_v2_registry", registry=relation, is_option_unknown=is_unknown, status=status)


def _migrate_v2_feed(rows: str, context: FeedContext) -> str:
    """Mask a bairro that starts with a street type. If the street was masked, the bairro starts the address value."""
    hidden_streets = f"""
        select cnpj_completo from {context.registry}
        where cnpj_completo in (select cnpj_completo from {rows} where tipo = 'endereco') and logradouro is null"""
    is_street_hidden = f"len(string_split({{value}}, ', ')) <= 2 or cnpj_completo in ({hidden_streets})"
    return reduce_addresses_to_cep(rows, f"starts_with_street_type({{value}}) and ({is_street_hidden})")


MIGRATIONS = {
    1: Migration(
        tables={REGISTRY: _migrate_v1_registry, "dim_municipio": _migrate_v1_municipalities},
        added_tables={"codigos_rfb": lambda *_: _load_subquery("v1_codes")},
        feed=_migrate_v1_feed,
        unknown_columns=frozenset(_COLUMNS_ADDED_IN_V2),
        change_types=_V1_CHANGE_TYPES,
        # Later versions reject a malformed capital and mask an overlong code.
        spurious_change="(tipo = 'capital_social' and {new} is null) or {new} = '***'",
    ),
    2: Migration(
        tables={REGISTRY: _migrate_v2_registry},
        added_tables={REJECTED_RECORDS: select_raw_rejected_records},
        feed=_migrate_v2_feed,
    ),
}


# Migration on read


def _get_migrations(version: int) -> list[Migration]:
    return [migration for source_version, migration in sorted(MIGRATIONS.items()) if source_version >= version]


def migrate_table(data_paths: DataPaths, release: Release, table: str, relation: str) -> str:
    """Return `relation`, the rows of `table` as `release` stored them, migrated to the current transform version."""
    if not release.is_outdated:
        return relation
    for migration in _get_migrations(release.transform_version):
        if migrate := migration.tables.get(table):
            relation = migrate(relation, data_paths, release)
    return _apply_privacy_masks(table, relation)


def select_added_table(data_paths: DataPaths, release: Release, table: str) -> str | None:
    """Return a substitute for `table` if a later version than that of `release` added it, and otherwise None."""
    for migration in _get_migrations(release.transform_version):
        if select := migration.added_tables.get(table):
            return select(data_paths, release)
    # The table was added without a new transform version. The macro reads the connection's dimensions and codigos_rfb.
    return "select_change_labels()" if table == "rotulos_mudancas" and table not in release.row_counts else None


def restrict_to_known_columns(data_paths: DataPaths, release: Release, registry: str) -> str:
    """Return the reconstructed `registry` of `release`, without later values of the columns that it did not store."""
    if not (unknown_columns := get_unknown_columns(release)):
        return registry
    stored_rows = f"(select * exclude ({', '.join(unknown_columns)}, eh_baixa_de_oficio, alerta) from {registry})"
    return migrate_table(data_paths, release, REGISTRY, stored_rows)


def mask_outdated_versions(feeds: Iterable[FeedPartition], rows: str) -> str:
    """Return `rows`, the row versions of `feeds`, under the current privacy masks."""
    return _apply_privacy_masks(REGISTRY, rows) if any(feed.is_outdated for feed in feeds) else rows


def find_outdated_feeds(catalog: Catalog) -> dict[Month, FeedPartition]:
    """Return the visible feed partitions of `catalog` that an earlier transform version wrote."""
    return {month: feed for month in catalog.months if (feed := catalog.get_feed_partition(month)) and feed.is_outdated}


def migrate_feed(feed: FeedPartition, rows: str, context: FeedContext) -> str:
    """Return `rows`, the stored rows of `feed`, migrated to the current transform version."""
    if not feed.is_outdated:
        return rows
    for migration in _get_migrations(feed.transform_version):
        rows = migration.feed(rows, context)
    # The feed does not record the legal nature, so every name is masked as a natural person's name.
    name_fields = "'abertura', 'removido', 'razao_social', 'nome_fantasia'"
    text_fields = f"{name_fields}, 'endereco', 'cidade_exterior', 'situacao_especial', 'ente_federativo_responsavel'"
    rows = _replace_feed_values(rows, f"case when tipo in ({text_fields}) then masked({{value}}) else {{value}} end")
    return _replace_feed_values(rows, f"if(tipo in ({name_fields}), mask_person_name({{value}}, null), {{value}})")


def get_unknown_columns(*releases: Release) -> frozenset[str]:
    """Return the registry columns that any of `releases` did not store. In those columns, NULL means unknown."""
    migrations = _get_migrations(min(release.transform_version for release in releases))
    return frozenset().union(*(migration.unknown_columns for migration in migrations))


def get_change_types(*versions: int) -> tuple[str, ...] | None:
    """Return the change types that can be computed for the transform `versions`, or None for all types."""
    return next(
        (migration.change_types for migration in _get_migrations(min(versions)) if migration.change_types), None
    )


def build_spurious_change_condition(before: Release, after: Release) -> str:
    """Return a condition that selects the feed rows caused only by the transform versions of `before` and `after`."""
    if before.transform_version == after.transform_version:
        return "false"
    old, new = ("valor_anterior", "valor_novo")[:: 1 if before.transform_version < after.transform_version else -1]
    first_version, last_version = sorted((before.transform_version, after.transform_version))
    steps = (MIGRATIONS[version] for version in range(first_version, last_version) if version in MIGRATIONS)
    # Digits that an older mask hid cannot be restored, so the masked text matches any number in the newer value.
    literal_parts = f"[regexp_escape(part) for part in regexp_split_to_array({old}, '{MASK_PATTERN}')]"
    was_masked = f"""case when contains({old}, '**')
        then regexp_full_match({new}, array_to_string({literal_parts}, '[0-9 .,/()*+-]+')) end"""
    return " or ".join([was_masked, *(f"({step.spurious_change.format(old=old, new=new)})" for step in steps)])


def _apply_privacy_masks(table: str, relation: str) -> str:
    if table in ("bh_empresas", "mart_fornecedores_proximos"):
        # These tables lack the legal nature code, so every name is masked as a natural person's name.
        masked = f"(select * replace (masked(nome) as nome) from {relation})"
        return f"(select * replace (mask_person_name(nome, null) as nome) from {masked})"
    if table != REGISTRY:
        return relation
    name_fields = ("razao_social", "nome_fantasia")
    street_fields = ("tipo_logradouro", "logradouro", "numero", "complemento")
    text_fields = (
        *name_fields,
        *street_fields,
        "bairro",
        "cidade_exterior",
        "situacao_especial",
        "ente_federativo_responsavel",
    )
    is_shown = "is_street_public(sk_natureza_juridica, opcao_mei, dat_opcao_mei, dat_exclusao_mei)"
    masks = [
        *(f"masked({name}) as {name}" for name in text_fields),
        "mask_cnae_list(cnaes_secundarios) as cnaes_secundarios",
    ]
    owner_masks = [
        *(f"mask_person_name({name}, sk_natureza_juridica) as {name}" for name in name_fields),
        *(f"case when {is_shown} then {name} end as {name}" for name in street_fields),
        f"mask_district(bairro, {is_shown}) as bairro",
    ]
    return f"(select * replace ({', '.join(owner_masks)}) from (select * replace ({', '.join(masks)}) from {relation}))"


# Stored files that are migrated in place


def find_superseded_history_files(data_paths: DataPaths, catalog: Catalog) -> Iterator[Path]:
    """Yield the history files whose rows were migrated or recomputed to a file with another name."""
    for release in catalog.releases:
        if release.summary_file_name:
            yield release.model_copy(update={"summary_file_name": None}).get_summary_path(data_paths)
    for feed in catalog.feed_partitions:
        for version, revision in product(range(1, feed.transform_version + 1), range(feed.revision + 1)):
            if (version, revision) != (feed.transform_version, feed.revision):
                yield feed.model_copy(update={"transform_version": version, "revision": revision}).get_path(data_paths)
        for table, revision in product((VERSIONS, STREETS), range(1, feed.versions.revision if feed.versions else 0)):
            yield feed.get_revision_path(data_paths, table, revision)


def add_missing_checksums(data_paths: DataPaths, catalog: Catalog) -> bool:
    """Record in `catalog` a checksum for each file that has none, and return whether there was such a file.

    A file counts as intact if it opens, and has the row count that `catalog` lists.
    """
    original = catalog.model_copy(deep=True)
    for release in catalog.releases:
        for name, path in release.get_paths(data_paths).items():
            if name not in release.checksums and path.exists():
                is_intact = _has_expected_rows(release, name, path)
                release.checksums[name] = (
                    data_paths.checksum_cache.require_checksum(path) if is_intact else CORRUPT_CHECKSUM
                )
    for index, feed in enumerate(catalog.feed_partitions):
        if not feed.checksum and (path := feed.get_path(data_paths)).exists():
            checksum = (
                data_paths.checksum_cache.require_checksum(path)
                if _read_row_count(path) == feed.row_count
                else CORRUPT_CHECKSUM
            )
            catalog.feed_partitions[index] = feed.model_copy(update={"checksum": checksum})
    return catalog != original


def _has_expected_rows(release: Release, name: str, path: Path) -> bool:
    if path.suffix != ".parquet":
        return True
    row_count = _read_row_count(path)
    # The catalog counts a table's rows, not those of each file in its directory.
    return row_count is not None and (
        "/" in name or row_count == release.row_counts.get(get_table_name(name), row_count)
    )


def _read_row_count(path: Path) -> int | None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        return int(pq.read_metadata(path).num_rows)
    except pa.ArrowException, OSError:
        return None


def reencode_v1_history(data_paths: DataPaths) -> None:
    """Rewrite the history of transform version 1 with encodings that Power BI's gateway reads. No value changes."""
    with lock_catalog(data_paths):
        catalog = Catalog.read(data_paths)
        pending_releases = [
            release
            for release in catalog.releases
            if release.transform_version == 1 and not release.summary_file_name and release.has_summary(data_paths)
        ]
        for release in pending_releases:
            # The file is written under a new name, because a bucket never replaces a released file.
            source = release.get_summary_path(data_paths)
            release.summary_file_name, release.updated_at = f"{release.id}.v1.parquet", get_utc_now()
            rewrite_history(source, target := release.get_summary_path(data_paths))
            release.checksums[SUMMARY] = data_paths.checksum_cache.require_checksum(target)
        if pending_releases:
            for table in (TEST_HISTORY, LINEAGE):
                for path in sorted((data_paths.history / table).glob("*/*.parquet")):
                    rewrite_history(path, path)
            catalog.write(data_paths)
            data_paths.checksum_cache.save()
