"""Find a CNPJ, a root or the start of a CNPJ in typed text, and the establishments that it identifies."""

import re

from rfb_assets.identifiers import CNPJ_LENGTH, ROOT_LENGTH
from rfb_assets.queries.cnpj import WRONG_CHECK_DIGITS_NOTE, parse_entry
from rfb_assets.queries.session import QuerySession, Row
from rfb_assets.queries.sql_builder import build_in_condition

LABEL_PATTERN = re.compile(r"^\W*(?:cnpj(?:/mf)?|raiz)(?:\W*n[º°o.])?[\s:.#-]*", re.IGNORECASE)
EMBEDDED_CNPJ_PATTERN = re.compile(r"\b(?:\w{2}\.\w{3}\.\w{3}/\w{4}-[0-9]{2}|[0-9]{14})\b", re.ASCII)
PUNCTUATED_PREFIX_PATTERN = re.compile(r"\w{2}\.\w{3}\.\w{3}(?:/\w{0,4}(?:-[0-9]{0,2})?)?", re.ASCII)


def extract_cnpj(text: str) -> str | None:
    """Return the unpunctuated CNPJ, root or longer prefix in `text`, or None. The check digits may be wrong."""
    embedded = EMBEDDED_CNPJ_PATTERN.search(text)
    text = embedded[0] if embedded else LABEL_PATTERN.sub("", text).strip()
    entry, characters = parse_entry(text), re.sub(r"[-./\s]", "", text).upper()
    if entry.cnpj and len(characters) > ROOT_LENGTH:
        return entry.cnpj
    # A word of 8 to 14 letters is a valid alphanumeric prefix too, so an unpunctuated prefix must be mostly digits.
    is_numeric = 2 * sum(map(str.isdigit, characters)) >= len(characters) and (characters.isdigit() or " " not in text)
    is_prefix = re.fullmatch(f"[0-9A-Z]{{{ROOT_LENGTH},{CNPJ_LENGTH}}}", characters)
    return characters if is_prefix and (is_numeric or PUNCTUATED_PREFIX_PATTERN.fullmatch(text)) else None


def has_wrong_check_digits(cnpj: str) -> bool:
    return len(cnpj) >= CNPJ_LENGTH and parse_entry(cnpj).note == WRONG_CHECK_DIGITS_NOTE


def find_by_cnpj_prefix(session: QuerySession, prefix: str, limit: int) -> list[Row]:
    """Return up to `limit` establishments whose CNPJ starts with `prefix` (a root or longer), head office first."""
    root = prefix[:ROOT_LENGTH]
    find_keys = session.find_municipalities
    location = build_in_condition("sk_municipio", find_keys([root])) if find_keys else t"true"
    return session.fetch_rows(t"""
        select cnpj_completo as cnpj, display_name(nome_fantasia, razao_social) as nome, razao_social, sk_municipio
        from estabelecimentos
        where fatia = get_bucket({root}) and {location} and cnpj_raiz = {root} and prefix(cnpj_completo, {prefix})
        order by eh_matriz desc, cnpj_completo limit {limit}""")
