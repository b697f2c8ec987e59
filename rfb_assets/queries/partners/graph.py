"""Find a company's group by a breadth-first search: up to its owners, and down from it and from each owner.

The search never goes up from a subsidiary, because a co-owner of a subsidiary is not part of the group.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from typing import NamedTuple

from rfb_assets.queries.partners.link_table import LINK_COLUMNS, LinkTable
from rfb_assets.queries.partners.source import CORPORATE_PARTNER, PartnerGap, PartnerSource
from rfb_assets.queries.record import fetch_establishments_by_root
from rfb_assets.queries.session import QuerySession, Row
from rfb_assets.queries.sql_builder import build_in_condition, build_optional_in_condition
from rfb_assets.storage.restricted import PARTNER_BRIDGE

MAX_LINKS = 1000
MAX_EXPANDED_PERSONS = 50


class HeadOffice(NamedTuple):
    cnpj: str | None
    name: str | None
    alert: str | None


class GroupRelation(StrEnum):
    OWNER = "socio"  # the link's partner owns the company, directly or not
    SUBSIDIARY = "participada"  # the company owns the link's company, directly or not
    COMMON_OWNER = "mesmo_socio"  # a corporate owner also owns the link's company
    POSSIBLE_COMMON_OWNER = "possivel_mesmo_socio"  # the link's person has an owner's name and masked CPF


@dataclass
class OwnershipLink:
    """One partner of one company. The fields up to `closes_cycle` are named as the restricted table's columns."""

    level: int
    relation: GroupRelation
    cnpj_raiz: str
    cnpj_raiz_socio: str | None
    qualificacao_socio: str | None
    dat_entrada: date | None
    tipo_socio: int | None = CORPORATE_PARTNER
    nome_socio: str | None = None
    cpf_socio: str | None = None
    closes_cycle: bool = False


@dataclass
class OwnershipGroup:
    root: str
    gap: PartnerGap | None
    links: list[OwnershipLink] = field(default_factory=list)
    head_offices: dict[str, HeadOffice] = field(default_factory=dict)  # by root; a company may be unregistered
    is_truncated: bool = False


def find_group(session: QuerySession, root: str, depth: int) -> OwnershipGroup:
    """Return the links that are at most `depth` links away from the company `root`, nearest first."""
    source = PartnerSource.from_session(session)
    group = OwnershipGroup(root, source.gap)
    if source.is_loaded:
        owner_levels = _add_corporate_links(session, group, depth)
        if source.restricted_tables:
            _add_person_links(
                source, group, {owner: level for owner, level in owner_levels.items() if level < depth}, depth
            )
        if not group.gap and not source.get_unreadable_roots().isdisjoint(owner_levels):
            group.gap = PartnerGap.UNREADABLE
    group.links.sort(key=lambda link: (link.level, list(GroupRelation).index(link.relation)))
    group.is_truncated |= len(group.links) > MAX_LINKS
    del group.links[MAX_LINKS:]
    _mark_cycles(group.links)
    roots = {root, *(other for link in group.links for other in (link.cnpj_raiz, link.cnpj_raiz_socio) if other)}
    group.head_offices = _find_head_offices(session, roots)
    return group


def _add_corporate_links(session: QuerySession, group: OwnershipGroup, depth: int) -> dict[str, int]:
    """Add the links between companies to `group`, and return the level of each corporate owner and of the root."""
    table = session.database.cache.get_or_compute(PARTNER_BRIDGE, lambda: LinkTable(session))
    owner_levels, relations = {group.root: 0}, {group.root: GroupRelation.SUBSIDIARY}
    upward_roots, downward_roots, seen_links = [group.root], [group.root], set[tuple[object, ...]]()
    for level in range(1, depth + 1):
        if not (upward_roots or downward_roots) or len(group.links) > MAX_LINKS:
            break
        limit = 2 * MAX_LINKS + 1  # Up to MAX_LINKS rows may have been seen at an earlier level.
        rows = [
            *((True, row) for row in table.find_links("cnpj_raiz", upward_roots, limit)),
            *((False, row) for row in table.find_links("cnpj_raiz_socio", downward_roots, limit)),
        ]
        upward_roots, downward_roots = [], []
        for is_owner, row in rows:
            company, partner = row["cnpj_raiz"], row["cnpj_raiz_socio"]
            relation = GroupRelation.OWNER if is_owner else relations[partner]
            if (link_key := tuple(row.values())) not in seen_links:
                seen_links.add(link_key)
                group.links.append(OwnershipLink(level, relation, **row))
            if is_owner and partner not in owner_levels:
                owner_levels[partner] = level
                upward_roots.append(partner)
            if (reached_root := partner if is_owner else company) not in relations:
                relations[reached_root] = GroupRelation.COMMON_OWNER if is_owner else relation
                downward_roots.append(reached_root)
    return owner_levels


def _add_person_links(source: PartnerSource, group: OwnershipGroup, levels: dict[str, int], depth: int) -> None:
    """Add the partners without a root of the companies in `levels`, and the other companies of those persons."""
    rows = _fetch_persons(source, levels)
    keys, person_levels = set[int](), dict[tuple[str, str], int]()
    for row in sorted(rows, key=lambda row: levels[row["cnpj_raiz"]]):
        key, level, person = row.pop("key"), levels[row["cnpj_raiz"]] + 1, (row["nome_socio"], row["cpf_socio"])
        group.links.append(OwnershipLink(level, GroupRelation.OWNER, **row))
        if key is not None and level < depth and person not in person_levels:
            if len(person_levels) < MAX_EXPANDED_PERSONS:
                keys.add(key)
                person_levels[person] = level
            else:
                group.is_truncated = True
    if not keys:
        return
    candidates = source.session.fetch_values(t"""
        select distinct cnpj_raiz from {source.get_person_index():sql} where {build_in_condition("chave_pessoa", keys)}
        order by cnpj_raiz limit {MAX_LINKS + 1}""")
    group.is_truncated |= len(candidates) > MAX_LINKS
    # Different persons may share a key, so the name and the masked CPF are compared too.
    for row in _fetch_persons(source, set(candidates) - levels.keys(), keys):
        del row["key"]
        if person_level := person_levels.get((row["nome_socio"], row["cpf_socio"])):
            group.links.append(OwnershipLink(person_level + 1, GroupRelation.POSSIBLE_COMMON_OWNER, **row))


def _fetch_persons(source: PartnerSource, roots: Collection[str], keys: Collection[int] = ()) -> list[Row]:
    """Return the partners of `roots` that are not in the bridge. `keys`, if any, selects persons."""
    if not roots:
        return []
    return source.session.fetch_rows(t"""
        select {LINK_COLUMNS:sql}, tipo_socio, nome_socio, cpf_socio, get_person_key(nome_socio, cpf_socio) as key
        from ({source.select_by_roots(roots)})
        where cnpj_raiz_socio is null and {build_optional_in_condition("key", keys)}
        order by cnpj_raiz, nome_socio, cpf_socio, qualificacao_socio""")


def _mark_cycles(links: list[OwnershipLink]) -> None:
    """Mark each link whose company already owns its partner through earlier `links`."""
    holdings = defaultdict[str, set[str]](set)
    for link in links:
        if link.cnpj_raiz_socio:
            reached, pending = {link.cnpj_raiz}, [link.cnpj_raiz]
            while pending:
                pending += (new_roots := holdings[pending.pop()] - reached)
                reached |= new_roots
            link.closes_cycle = link.cnpj_raiz_socio in reached
            holdings[link.cnpj_raiz_socio].add(link.cnpj_raiz)


def _find_head_offices(session: QuerySession, roots: Collection[str]) -> dict[str, HeadOffice]:
    """Return the head office of each of `roots` that is registered, or else its first branch."""
    if session.find_head_offices:
        return session.find_head_offices(roots)
    establishments = fetch_establishments_by_root(session, t"select unnest({list(roots)})")
    rows = session.execute(f"""
        select distinct on (cnpj_raiz) cnpj_raiz, cnpj_completo, razao_social, alerta
        from {establishments} order by cnpj_raiz, eh_matriz desc, cnpj_completo""").fetchall()
    return {root: HeadOffice(*values) for root, *values in rows}
