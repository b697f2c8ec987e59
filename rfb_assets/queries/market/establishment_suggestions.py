"""Complete the name of an establishment, from the name index."""

from rfb_assets.identifiers import ROOT_LENGTH
from rfb_assets.indexes.name_index import get_location_terms
from rfb_assets.queries.names.finder import NameFinder, NameMatch
from rfb_assets.queries.names.rows import get_trade_name, load_labels
from rfb_assets.queries.names.scoring import parse_names
from rfb_assets.queries.names.sources import open_ready_source, retry_if_corrupt, select_indexed_session
from rfb_assets.queries.session import QuerySession, Row


def find_by_name(
    session: QuerySession, text: str, limit: int, *, municipality_id: int | None = None, uf: str | None = None
) -> list[Row]:
    """Return the best establishment of up to `limit` companies for `text`, whose last word may be incomplete.

    The result is empty while a large release has no name index, because a keystroke cannot wait for the build.
    """
    session, [typed] = select_indexed_session(session), parse_names([text])
    location_terms = get_location_terms([municipality_id] if municipality_id else None, [uf] if uf else [])

    def find_matches() -> list[NameMatch]:
        source = open_ready_source(session)
        return NameFinder(source, typed, location_terms, is_incomplete=True).find_matches() if source else []

    rows_by_root: dict[str, Row] = {}
    for score, _, fields in retry_if_corrupt(session, find_matches):
        _, municipality_key = load_labels(session)["municipality"].get(fields["municipio_rfb"], (None, None))
        row = {
            "cnpj": fields["cnpj_completo"],
            "nome": get_trade_name(fields["nome_fantasia"]) or fields["razao_social"],
            "sk_municipio": int(municipality_key or -1),
            "pontuacao": score,
        }
        rows_by_root.setdefault(fields["cnpj_completo"][:ROOT_LENGTH], row)
    return list(rows_by_root.values())[:limit]
