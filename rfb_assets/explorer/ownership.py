"""The partners and the ownership diagram of a company, for establishment/partners.html and establishment/group.html."""

import textwrap
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from rfb_assets.queries.partners.graph import GroupRelation, OwnershipGroup, OwnershipLink, find_group
from rfb_assets.queries.partners.source import PartnerGap, PartnerSource
from rfb_assets.queries.session import QuerySession, Row
from rfb_assets.queries.sql_builder import build_in_condition

DIAGRAM_DEPTH = 3
MAX_LISTED_PARTNERS = 30
MAX_NODES_PER_ROW = 5
NODE_WIDTH, NODE_HEIGHT, COLUMN_GAP, ROW_GAP, CURVE_BEND = 160, 58, 14, 46, 26
LINE_LENGTH, LINE_COUNT = 20, 2


@dataclass
class DiagramNode:
    root: str | None  # None for a person or a foreigner
    name: str | None
    has_alert: bool
    generation: int  # 0 for the company, -1 for its owners, 1 for its subsidiaries, and so on
    x: float = 0
    y: float = 0

    @property
    def lines(self) -> list[str]:
        return textwrap.wrap(self.name or "", LINE_LENGTH, max_lines=LINE_COUNT, placeholder="…")


@dataclass(frozen=True)
class DiagramEdge:
    path: str  # SVG path data, from the partner to the company
    closes_cycle: bool
    is_uncertain: bool


@dataclass(frozen=True)
class OwnershipDiagram:
    nodes: list[DiagramNode]  # the company is first
    edges: list[DiagramEdge]
    hidden_count: int
    width: int
    height: int
    node_width: int = NODE_WIDTH
    node_height: int = NODE_HEIGHT


@dataclass(frozen=True)
class OwnershipView:
    root: str
    gap: PartnerGap | None
    partners: list[Row]
    hidden_partner_count: int
    diagram: OwnershipDiagram | None  # None if the company has no link
    depth: int = DIAGRAM_DEPTH


def build_ownership_context(session: QuerySession, root: str) -> dict[str, OwnershipView]:
    """Return the template variables of the company `root`."""
    source = PartnerSource.from_session(session)
    partners, diagram = source.fetch_partners(root), None
    if source.is_loaded and (group := find_group(session, root, DIAGRAM_DEPTH)).links:
        condition = build_in_condition("sanctioned_root", group.head_offices)
        diagram = lay_out_group(
            group,
            session.fetch_values(
                t"select sanctioned_root from sanctioned_roots where {condition} and sanction_alert is not null"
            ),
        )
    hidden_count = max(0, len(partners) - MAX_LISTED_PARTNERS)
    return {
        "ownership": OwnershipView(root, source.find_gap(root), partners[:MAX_LISTED_PARTNERS], hidden_count, diagram)
    }


def lay_out_group(group: OwnershipGroup, sanctioned_roots: Collection[str] = ()) -> OwnershipDiagram:
    """Place each partner one row above its company. Nodes that overflow a row are omitted with their links."""
    nodes, rows = dict[object, DiagramNode](), defaultdict[int, list[DiagramNode]](list)

    def add_node(key: object, root: str | None, name: str | None, generation: int) -> None:
        if len(rows[generation]) < MAX_NODES_PER_ROW:
            head_office = group.head_offices.get(root or "")
            has_alert = root in sanctioned_roots or bool(head_office and head_office.alert)
            nodes[key] = DiagramNode(root, head_office.name if head_office else name, has_alert, generation)
            rows[generation].append(nodes[key])

    add_node(group.root, group.root, None, 0)
    # The company's own owners and subsidiaries are added first, before a row is full.
    for link in sorted(
        group.links, key=lambda link: link.relation not in (GroupRelation.OWNER, GroupRelation.SUBSIDIARY)
    ):
        partner, company = nodes.get(_get_partner_key(link)), nodes.get(link.cnpj_raiz)
        if company and not partner:
            add_node(_get_partner_key(link), link.cnpj_raiz_socio, link.nome_socio, company.generation - 1)
        elif partner and not company:
            add_node(link.cnpj_raiz, link.cnpj_raiz, None, partner.generation + 1)
    column_width, row_height = NODE_WIDTH + COLUMN_GAP, NODE_HEIGHT + ROW_GAP
    column_count = max(map(len, rows.values()))
    for generation, row in rows.items():
        for index, node in enumerate(row):
            node.x = index * column_width + COLUMN_GAP / 2  # the company is leftmost, so it is visible on a phone
            node.y = (generation - min(rows)) * row_height + ROW_GAP / 2
    edges = [
        DiagramEdge(
            _build_path(partner, company), link.closes_cycle, link.relation == GroupRelation.POSSIBLE_COMMON_OWNER
        )
        for link in group.links
        if (partner := nodes.get(_get_partner_key(link))) and (company := nodes.get(link.cnpj_raiz))
    ]
    keys = {key for link in group.links for key in (link.cnpj_raiz, _get_partner_key(link))}
    return OwnershipDiagram(
        list(nodes.values()), edges, len(keys - nodes.keys()), column_count * column_width, len(rows) * row_height
    )


def _get_partner_key(link: OwnershipLink) -> object:
    """Return the identity of the partner of `link`. A partner without a document is never merged with another."""
    return link.cnpj_raiz_socio or ((link.nome_socio, link.cpf_socio) if link.cpf_socio else id(link))


def _build_path(partner: DiagramNode, company: DiagramNode) -> str:
    """Return a curve between the facing sides of two nodes, or over both if they are in one row."""
    is_downward, is_upward = company.y > partner.y, company.y < partner.y
    # Other curves are off-center, so that they do not overlap a downward one.
    x1, x2 = (
        node.x + NODE_WIDTH * (0.5 if is_downward else offset) for node, offset in ((partner, 0.9), (company, 0.7))
    )
    y1, y2 = partner.y + NODE_HEIGHT * is_downward, company.y + NODE_HEIGHT * is_upward
    bend1, bend2 = (CURVE_BEND if is_bottom else -CURVE_BEND for is_bottom in (is_downward, is_upward))
    return f"M{x1:g} {y1:g}C{x1:g} {y1 + bend1:g} {x2:g} {y2 + bend2:g} {x2:g} {y2:g}"
