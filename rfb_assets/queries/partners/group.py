"""List a company's group: one row for the company, and one for each link between a partner and a company."""

import pyarrow as pa

from rfb_assets.identifiers import ROOT_LENGTH
from rfb_assets.queries.cnpj import parse_entry
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.partners.graph import (
    MAX_EXPANDED_PERSONS,
    MAX_LINKS,
    GroupRelation,
    HeadOffice,
    OwnershipGroup,
    find_group,
)
from rfb_assets.queries.partners.requests import GroupRequest
from rfb_assets.queries.partners.source import GAP_NOTES, OMITTED_NAME
from rfb_assets.queries.result import LazyTable, QueryResult
from rfb_assets.queries.session import QuerySession, Row, generate_table_name
from rfb_assets.sql_files import load_sql

TRUNCATION_NOTE = (
    f"The group is larger than this list, which has the nearest {MAX_LINKS:,} links and follows {MAX_EXPANDED_PERSONS} "
    "persons at most. Lower profundidade, or query bridge_participacao with `sql`."
)
POSSIBLE_MATCH_NOTE = (
    f"{GroupRelation.POSSIBLE_COMMON_OWNER} means the same name and masked CPF as an owner, which is likely but not "
    "certain to be the same person."
)
TRUNCATED, CLOSES_CYCLE, UNREGISTERED = "LISTA TRUNCADA", "FECHA UM CICLO", "FORA DO CADASTRO"
NO_HEAD_OFFICE = HeadOffice(None, None, UNREGISTERED)
TEXT_COLUMNS = (
    *("relacao", "cnpj_raiz", "cnpj_completo", "razao_social", "alerta", "cnpj_raiz_socio", "cpf_socio"),
    *("nome_socio", "alerta_socio", "qualificacao_socio", "observacao"),
)
ROW_SCHEMA = pa.schema(
    dict.fromkeys(TEXT_COLUMNS, pa.string())
    | {"position": pa.int32(), "nivel": pa.int32(), "tipo_socio": pa.int8(), "dat_entrada": pa.date32()}
)


def list_group(session: QuerySession, request: GroupRequest) -> QueryResult:
    group = find_group(session, _parse_root(request.cnpj), request.profundidade)
    if group.root not in group.head_offices and not group.links:
        raise AnswerError(
            Code.UNKNOWN, f"CNPJ {request.cnpj} is not in the registry of {session.release.month}.", "cnpj"
        )
    rows = [row | {"position": position} for position, row in enumerate(_build_rows(group))]
    session.connection.register(table := generate_table_name("links"), pa.Table.from_pylist(rows, ROW_SCHEMA))
    notes = [
        *([GAP_NOTES[group.gap]] if group.gap else []),
        *([TRUNCATION_NOTE] if group.is_truncated else []),
        *([POSSIBLE_MATCH_NOTE] if any(row["relacao"] == GroupRelation.POSSIBLE_COMMON_OWNER for row in rows) else []),
        *session.database.sanctions.notes,
    ]
    return QueryResult(LazyTable(session, load_sql(__name__, "group_rows", links=table)), notes)


def _parse_root(text: str) -> str:
    entry = parse_entry(text)
    if entry.cnpj and entry.root:
        message = f"'{text}' may be a root or a CNPJ that lost its zeros. Write it in full, with its punctuation."
        raise AnswerError(Code.AMBIGUOUS, message, "cnpj")
    if not (cnpj_or_root := entry.cnpj or entry.root):
        raise AnswerError(Code.INVALID, f"Expected a CNPJ or a root, such as 00.000.000/0001-91. {entry.note}", "cnpj")
    return cnpj_or_root[:ROOT_LENGTH]


def _build_rows(group: OwnershipGroup) -> list[Row]:
    def describe_company(root: str) -> Row:
        head_office = group.head_offices.get(root, NO_HEAD_OFFICE)
        return {
            "cnpj_raiz": root,
            "cnpj_completo": head_office.cnpj,
            "razao_social": head_office.name,
            "alerta": head_office.alert,
        }

    caveats = "; ".join(filter(None, (group.gap, TRUNCATED if group.is_truncated else None)))
    rows = [describe_company(group.root) | {"nivel": 0, "relacao": "consultada", "observacao": caveats or None}]
    for link in group.links:
        partner = group.head_offices.get(link.cnpj_raiz_socio, NO_HEAD_OFFICE) if link.cnpj_raiz_socio else None
        rows.append(
            vars(link)
            | describe_company(link.cnpj_raiz)
            | {
                "nivel": link.level,
                "relacao": link.relation.value,
                "nome_socio": partner.name if partner else link.nome_socio or OMITTED_NAME,
                "alerta_socio": partner and partner.alert,
                "observacao": CLOSES_CYCLE if link.closes_cycle else None,
            }
        )
    return rows
