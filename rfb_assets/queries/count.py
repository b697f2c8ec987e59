"""Count establishments, in total or by group."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string.templatelib import Template

from rfb_assets.history.columns import REGISTRY_COLUMNS, WEIGHTED_COLUMNS
from rfb_assets.queries.filters import ResolvedFilters, require_special_status
from rfb_assets.queries.mei import OPENED_AS_MEI
from rfb_assets.queries.monthly import complete_series
from rfb_assets.queries.requests import CountRequest
from rfb_assets.queries.result import LazyTable, QueryResult
from rfb_assets.queries.session import QuerySession
from rfb_assets.queries.sql_builder import Sql, bind_parameters
from rfb_assets.storage.catalog import REGISTRY

MEASURES = {"estabelecimentos": "coalesce(sum(peso), 0)"}


@dataclass(frozen=True)
class GroupBy:
    """A grouping. Rows are counted by `keys`, the counts are joined by `label_joins`, and `columns` are selected."""

    keys: tuple[str, ...]
    columns: tuple[str, ...]
    label_joins: str = ""


def _group_by_expression(expression: str, name: str) -> GroupBy:
    return GroupBy((f"{expression} as {name}",), (name,))


def group_by_month(day: str, name: str) -> GroupBy:
    """Return the grouping `name` by the month of the expression `day`. A day outside the calendar has no month."""
    key = f"if(is_in_calendar({day}, ref()), last_day({day}), null) as {name}_key"
    return GroupBy((key,), (f"strftime({name}_key, '%Y-%m') as {name}",))


GROUPS = {
    # The region comes from the state, which is known even for a municipality that IBGE does not list.
    "regiao": GroupBy(
        ("uf as uf",),
        ("regions.regiao",),
        """left join (
            select sigla_uf, min(nome_regiao) as regiao from dim_municipio where sk_municipio <> -1 group by all
        ) as regions on counted.uf = regions.sigla_uf""",
    ),
    "uf": _group_by_expression("uf", "uf"),
    "municipio": GroupBy(
        ("sk_municipio", "uf as uf"),
        ("nome_municipio as municipio", "uf", "nullif(id_municipio_ibge, '-1') as id_municipio_ibge"),
        "left join dim_municipio using (sk_municipio)",
    ),
    "bairro": GroupBy(("bairro as bairro_rfb",), ("normalize_district(bairro_rfb) as bairro",)),
    "cnae": GroupBy(
        ("cnae_principal",),
        ("cnae_principal", "coalesce(subclasses.descricao_subclasse, descricao) as desc_cnae_principal"),
        """left join dim_cnae as subclasses on cnae_principal = subclasses.codigo_subclasse
        left join (from codigos_rfb where lista = 'cnaes') on cnae_principal = codigo""",
    ),
    "cnae_divisao": GroupBy(
        ("sk_cnae",),
        ("nullif(divisions.codigo_divisao, '-1') as cnae_divisao", "divisions.descricao_divisao as desc_cnae_divisao"),
        "left join dim_cnae as divisions on counted.sk_cnae = divisions.sk_cnae",
    ),
    "cnae_secao": GroupBy(
        ("sk_cnae",),
        ("nullif(sections.codigo_secao, '-1') as cnae_secao", "sections.descricao_secao as desc_cnae_secao"),
        "left join dim_cnae as sections on counted.sk_cnae = sections.sk_cnae",
    ),
    "situacao": GroupBy(
        ("sk_situacao_cadastral",),
        ("rotulo_situacao_cadastral as situacao",),
        "left join dim_situacao_cadastral using (sk_situacao_cadastral)",
    ),
    "situacao_especial": _group_by_expression("situacao_especial", "situacao_especial"),
    "porte": GroupBy(("sk_porte",), ("rotulo_porte as porte",), "left join dim_porte using (sk_porte)"),
    "natureza": GroupBy(
        ("sk_natureza_juridica",),
        (
            "nullif(codigo_natureza_juridica, '-1') as natureza_juridica",
            "descricao_natureza_juridica as desc_natureza_juridica",
        ),
        "left join dim_natureza_juridica using (sk_natureza_juridica)",
    ),
    "mei": _group_by_expression("opcao_mei", "opcao_mei"),
    "aberta_como_mei": _group_by_expression(OPENED_AS_MEI, "aberta_como_mei"),
    "simples": _group_by_expression("opcao_simples", "opcao_simples"),
    "matriz": _group_by_expression("eh_matriz", "eh_matriz"),
    "ano_abertura": _group_by_expression("opening_year(dat_inicio_atividade, ref())", "ano_abertura"),
    "mes_abertura": group_by_month("dat_inicio_atividade", "mes_abertura"),
    "mes_baixa": group_by_month("if(is_closed(sk_situacao_cadastral), dat_situacao, null)", "mes_baixa"),
    "ano_baixa": _group_by_expression("closing_year(sk_situacao_cadastral, dat_situacao, ref())", "ano_baixa"),
}


def count_establishments(session: QuerySession, request: CountRequest) -> QueryResult:
    if "situacao_especial" in request.por:
        require_special_status(session, "por")
    group_names = list(request.por)
    # A bairro's name is unique only within its municipality.
    if "bairro" in group_names and "municipio" not in group_names:
        group_names.insert(group_names.index("bairro"), "municipio")
    filters = ResolvedFilters(session, request, group_names)
    groups = [GROUPS[name] for name in group_names]
    rows = _select_weighted_rows(session, filters.registry_condition, groups)
    query, notes = select_group_totals(rows, groups, MEASURES), filters.notes
    if group_names:  # in a past month, the weights of a group that did not exist yet sum to zero
        query = t"from ({query}) where estabelecimentos <> 0 order by all"
    if month_column := next((name for name in group_names if name in ("mes_abertura", "mes_baixa")), None):
        is_opening = month_column == "mes_abertura"
        days = (
            (request.aberta_desde, request.aberta_ate) if is_opening else (request.baixada_desde, request.baixada_ate)
        )
        query, partial_note = complete_series(session, query, month_column, MEASURES, days)
        notes.append(partial_note)
    return QueryResult(LazyTable(session, query), notes)


def _select_weighted_rows(session: QuerySession, condition: Template, groups: Sequence[GroupBy]) -> Template:
    """Return the rows that match `condition`, each with the weight `peso`. A past month avoids a join if it can."""
    rows = f"(select *, 1 as peso from {REGISTRY})"
    if reconstruction := session.database.reconstruction:
        text = " ".join([bind_parameters(condition)[0], *(key for group in groups for key in group.keys)])
        if set(re.findall(r"\w+", text)).intersection(REGISTRY_COLUMNS) <= set(WEIGHTED_COLUMNS):
            rows = reconstruction.select_weighted_rows(f"main.{REGISTRY}")
    return t"(from {rows:sql} where {condition})"


def select_group_totals(rows: Sql, groups: Sequence[GroupBy], measures: Mapping[str, str]) -> Template:
    """Return a query of the labelled `groups` of the relation `rows`. `measures` are additive aggregates, by name."""
    keys = "".join(dict.fromkeys(f"{key}, " for group in groups for key in group.keys))
    columns = "".join(dict.fromkeys(f"{column}, " for group in groups for column in group.columns))
    totals = ", ".join(f"sum({name})::bigint as {name}" for name in measures)
    aggregates = ", ".join(f"{aggregate} as {name}" for name, aggregate in measures.items())
    return t"""
        select {columns:sql} {totals:sql}
        from (select {keys:sql} {aggregates:sql} from {rows:sql} group by all) as counted
        {" ".join(group.label_joins for group in groups):sql}
        group by all order by all"""
