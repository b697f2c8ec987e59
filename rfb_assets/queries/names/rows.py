"""Turn lines of the lookup index into registry rows and records, because reading scattered Parquet rows is slow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from string.templatelib import Template
from typing import Any, override

from rfb_assets.identifiers import ROOT_LENGTH
from rfb_assets.indexes.record_codec import LINE_COLUMNS, LINE_FEED_ESCAPE
from rfb_assets.queries.names.finder import NameMatch
from rfb_assets.queries.result import LazyTable
from rfb_assets.queries.session import QuerySession, Row
from rfb_assets.sql_files import load_sql

CALENDAR_START, DAYS_PER_YEAR = date(1900, 1, 1), 365.25
COLUMN_TYPES = {
    **dict.fromkeys(("matriz_filial", "sk_porte", "sk_situacao_cadastral"), "integer"),
    **{name: "date" for name in LINE_COLUMNS if name.startswith("dat_")},
    **{name: "boolean" for name in LINE_COLUMNS if name.startswith(("eh_", "opcao_"))},
    "capital_social": "decimal(18, 2)",
}
_PARSERS: dict[str, Callable[[str], object]] = {
    "integer": int,
    "date": date.fromisoformat,
    "boolean": "1".__eq__,
    "decimal(18, 2)": Decimal,
}
_STORED_COLUMNS_SQL = ", ".join(
    f"nullif(line_fields[{number}], '')::{COLUMN_TYPES.get(name, 'varchar')} as {name}"
    for number, name in enumerate(LINE_COLUMNS, 1)
)
_CODE_LABELS = "select codigo, descricao from codigos_rfb where lista = "
_LABEL_QUERIES = {
    "status": "select sk_situacao_cadastral, rotulo_situacao_cadastral from dim_situacao_cadastral",
    "size": "select sk_porte, rotulo_porte from dim_porte",
    "municipality": """
        select if(sk_municipio = -1, null, codigo_rfb), [nome_municipio, nullif(id_municipio_ibge, '-1')]
        from dim_municipio where sk_municipio = -1 or codigo_rfb is not null""",
    "activity": "select if(sk_cnae = -1, null, codigo_subclasse), descricao_subclasse from dim_cnae",
    "nature": """
        select if(sk_natureza_juridica = -1, null, codigo_natureza_juridica), descricao_natureza_juridica
        from dim_natureza_juridica""",
    "sanction": "select sanctioned_root, sanction_alert from sanctioned_roots",
    **{name: f"{_CODE_LABELS} '{name}'" for name in ("cnaes", "motivos", "qualificacoes", "paises")},
}

type Labels = dict[str, dict[Any, Any]]


def select_registry_rows(lines: Sequence[str]) -> Template:
    """Return a relation of the registry rows of `lines`, with each line's 1-based position `ordem`."""
    query = load_sql(
        __name__,
        "registry_rows",
        joined_lines="\n".join(lines),
        line_feed_escape=LINE_FEED_ESCAPE,
        stored_columns=_STORED_COLUMNS_SQL,
    )
    return t"({query})"


@dataclass(frozen=True)
class MatchTable(LazyTable):
    """The records of `matches`, which `query` also selects. DuckDB takes longer to plan it than a search takes."""

    matches: Sequence[NameMatch] = field(kw_only=True)

    @override
    def fetch_rows(self) -> list[Row]:
        labels = load_labels(self.session)
        return [_build_record(match, labels, self.session.release.reference_date) for match in self.matches]

    @override
    def limit_rows(self, limit: int, offset: int = 0) -> LazyTable:
        return replace(self, query=super().limit_rows(limit, offset).query, matches=self.matches[offset:][:limit])


def load_labels(session: QuerySession) -> Labels:
    """Return the label of each code, by list. In a dimension, the key None has the label of an unknown code."""
    return session.database.cache.get_or_compute(
        "record_labels", lambda: {name: dict(session.execute(sql).fetchall()) for name, sql in _LABEL_QUERIES.items()}
    )


def get_trade_name(text: str | None) -> str | None:
    """Return `text` unless it is a placeholder such as `****`, as the macro `trade_name` does."""
    return text if text and any(map(str.isalnum, text)) else None


def _build_record(match: NameMatch, labels: Labels, reference_date: date) -> Row:
    """Return the row that sql/records.sql selects for `match`, and its score. A test compares the two."""
    row: Row = {name: text or None for name, text in match.fields.items()}
    row |= {name: _PARSERS[sql_type](row[name]) for name, sql_type in COLUMN_TYPES.items() if row[name]}
    start_date, activity, trade_name = row["dat_inicio_atividade"], row["cnae_principal"], row["nome_fantasia"]
    has_age = row["eh_ativa"] and start_date and CALENDAR_START <= start_date <= reference_date
    activities, natures, municipalities = labels["activity"], labels["nature"], labels["municipality"]
    municipality, municipality_id = municipalities.get(row["municipio_rfb"]) or municipalities[None]
    alerts = labels["sanction"].get(row["cnpj_completo"][:ROOT_LENGTH]), row["alerta"]

    def copy_columns(*names: str) -> Row:
        return {name: row[name] for name in names}

    return {
        **copy_columns("cnpj_completo", "razao_social"),
        "nome_fantasia": get_trade_name(trade_name),
        "eh_matriz": row["eh_matriz"],
        "situacao": labels["status"].get(row["sk_situacao_cadastral"] or -1),
        **copy_columns("dat_situacao", "dat_inicio_atividade"),
        "idade_anos": round((reference_date - start_date).days / DAYS_PER_YEAR, 1) if has_age else None,
        "cnae_principal": activity,
        "desc_cnae_principal": activities.get(activity) or labels["cnaes"].get(activity) or activities[None],
        **copy_columns("cnaes_secundarios", "natureza_juridica"),
        "desc_natureza_juridica": natures.get(row["natureza_juridica"], natures[None]),
        "porte": labels["size"].get(-1 if row["sk_porte"] is None else row["sk_porte"]),
        **copy_columns("capital_social", "opcao_simples", "opcao_mei"),
        **copy_columns("logradouro", "numero", "complemento", "bairro", "cep"),
        "municipio": municipality,
        "uf": row["uf"],
        "id_municipio_ibge": municipality_id,
        "nome": get_trade_name(trade_name) or row["razao_social"],
        **copy_columns("situacao_especial", "dat_situacao_especial", "motivo_situacao"),
        "desc_motivo_situacao": labels["motivos"].get(row["motivo_situacao"]),
        **copy_columns("dat_opcao_simples", "dat_exclusao_simples", "dat_opcao_mei", "dat_exclusao_mei"),
        "qualificacao_responsavel": row["qualificacao_responsavel"],
        "desc_qualificacao_responsavel": labels["qualificacoes"].get(row["qualificacao_responsavel"]),
        **copy_columns("ente_federativo_responsavel", "municipio_rfb", "cidade_exterior", "pais"),
        "desc_pais": labels["paises"].get(row["pais"]),
        "alerta": "; ".join(filter(None, alerts)) or None,
        "pontuacao": match.score,
    }
