"""Resolve user input to the keys of locations, activities and labels, ignoring case and accents."""

from collections.abc import Iterable, Sequence
from string.templatelib import Template

from rfb_assets.identifiers import parse_cnae, parse_legal_nature
from rfb_assets.queries.errors import AnswerError, Code, format_choices
from rfb_assets.queries.session import QuerySession, Row
from rfb_assets.queries.sql_builder import Sql, build_optional_in_condition, join_with_and
from rfb_assets.sql_files import load_sql

ABROAD = "EX"
MIN_SIMILARITY = 0.8
CNAE_ADVICE = "Find the code with `rfb cnae WORDS`."
STATE_NAMES = f"""
    select distinct unnest([sigla_uf, nome_uf]) as name, sigla_uf as label from dim_municipio where sk_municipio > 0
    union all select '{ABROAD}', '{ABROAD}'"""
LEGAL_NATURE_NAMES = """
    select descricao_natureza_juridica as name, name as label, sk_natureza_juridica as key
    from dim_natureza_juridica where key >= 0"""


def find_state(session: QuerySession, text: str) -> str:
    """Return the abbreviation of the state whose abbreviation or name is `text`."""
    if matches := _find_exact_matches(session, STATE_NAMES, text):
        return str(matches[0]["label"])
    suggestions = _find_similar_labels(session, STATE_NAMES, text)
    raise AnswerError(Code.UNKNOWN, f"'{text}' is not a state in this release.", "uf", suggestions)


def find_municipality(session: QuerySession, text: str, states: Sequence[str] = (), field: str = "municipio") -> int:
    """Return the IBGE id for `text`: an IBGE id, an RFB code, a name or `name/UF`.

    The municipality must be in one of `states`, if there are any. An error names `field`.
    """
    matches = {row["label"]: row for row in _find_exact_matches(session, select_municipality_names(), text)}
    in_states = {label: row for label, row in matches.items() if not states or row["sigla_uf"] in states}
    if len(in_states) == 1:
        return int(in_states.popitem()[1]["sk_municipio"])
    if in_states:
        raise AnswerError(
            Code.AMBIGUOUS,
            f"Expected {field} to match one municipality, but '{text}' matches {len(in_states)}.",
            field,
            in_states,
        )
    if matches:
        raise AnswerError(Code.UNKNOWN, f"'{text}' is not in {', '.join(states)}.", field, matches)
    scope = f" of {', '.join(states)}" if states else ""
    suggestions = [] if text.isdecimal() else _find_similar_labels(session, select_municipality_names(states), text)
    raise AnswerError(Code.UNKNOWN, f"'{text}' is not a municipality{scope}.", field, suggestions)


def find_center(session: QuerySession, text: str, states: Sequence[str]) -> int:
    """Return the IBGE id of the municipality `text` at the center of a radius.

    The center may be outside `states`, which only disambiguate a name that several municipalities share.
    """
    try:
        return find_municipality(session, text, field="perto_de")
    except AnswerError as error:
        if error.code != Code.AMBIGUOUS:
            raise
    return find_municipality(session, text, states, field="perto_de")


def find_districts(session: QuerySession, texts: Sequence[str], location_condition: Sql) -> list[str]:
    """Return every stored spelling of the bairros `texts` among the establishments that match `location_condition`."""
    districts = session.create_table(
        "districts",
        t"""
        select bairro, normalize_district(bairro) as name, bairro as label
        from (select distinct bairro from estabelecimentos where {location_condition:sql} offset 0)""",
    )
    spellings = []
    for text in texts:
        name = t"normalize_district({text})"
        if not (matches := session.fetch_values(t"select bairro from {districts:sql} where name = {name}")):
            suggestions = _find_similar_labels(session, f"from {districts}", session.fetch_values(t"select {name}")[0])
            raise AnswerError(Code.UNKNOWN, f"'{text}' is not a bairro of the selected area.", "bairro", suggestions)
        spellings += matches
    return spellings


def find_dimension_keys(session: QuerySession, dimension: str, texts: Iterable[str], field: str) -> list[int]:
    """Return the key in `dim_<dimension>` of each label or code in `texts`. An error names `field`."""
    keys = []
    for text in texts:
        members = session.fetch_rows(t"""
            select
                sk_{dimension:sql} as key, rotulo_{dimension:sql} as label,
                normalize_text({text}) in (normalize_text(label), codigo_{dimension:sql}, key::text) as is_match
            from dim_{dimension:sql} order by key""")
        if not (match := next((member for member in members if member["is_match"]), None)):
            choices = format_choices(member["label"] for member in members)
            raise AnswerError(Code.UNKNOWN, f"'{text}' is not one of {choices}.", field)
        keys.append(match["key"])
    return keys


def find_legal_natures(session: QuerySession, text: str) -> list[int]:
    """Return the keys of the legal natures whose name is `text`, or whose code starts with it."""
    if digits := parse_legal_nature(text):
        matches = session.fetch_rows(t"{LEGAL_NATURE_NAMES:sql} and prefix(codigo_natureza_juridica, {digits})")
    else:
        matches = _find_exact_matches(session, LEGAL_NATURE_NAMES, text)
    if not matches:
        suggestions = session.fetch_values(
            t"select label from ({LEGAL_NATURE_NAMES:sql}) where {build_word_condition('name', text)} order by key"
        )[:5] or _find_similar_labels(session, LEGAL_NATURE_NAMES, text)
        raise AnswerError(Code.UNKNOWN, f"'{text}' is not a legal nature.", "natureza", suggestions)
    return [nature["key"] for nature in matches]


def find_cnaes(session: QuerySession, text: str) -> list[str]:
    """Return the digits of the CNAE code or prefix `text`, or the codes of the business type with that exact name."""
    if not (code := parse_cnae(text)):
        # The market module is imported lazily, because its stemmer is slow to import.
        from rfb_assets.queries.market.business_types import find_type_by_name

        if business_type := find_type_by_name(text):
            return list(business_type.cnaes)
        expected = "a CNAE code such as 4741-5/00, a prefix such as 47, or a business type such as padaria"
        raise AnswerError(Code.INVALID, f"'{text}' is not {expected}. {CNAE_ADVICE}", "cnae")
    if not (
        session.fetch_values(t"select 1 from dim_cnae where prefix(codigo_subclasse, {code}) limit 1")
        or session.fetch_values(t"select 1 from codigos_rfb where lista = 'cnaes' and prefix(codigo, {code}) limit 1")
        or session.fetch_values(t"select 1 from estabelecimentos where cnae_principal = {code} limit 1")
    ):
        raise AnswerError(Code.UNKNOWN, f"No CNAE starts with {code}. {CNAE_ADVICE}", "cnae")
    return [code]


def build_word_condition(column: str, text: str) -> Template:
    """Return a condition that is true if `column` contains every word of `text`."""
    return join_with_and(t"contains(remove_accents({column:sql}), remove_accents({word}))" for word in text.split())


def select_municipality_names(states: Sequence[str] = ()) -> Template:
    return load_sql(__name__, "municipality_names", state_condition=build_optional_in_condition("sigla_uf", states))


def _find_exact_matches(session: QuerySession, candidates: Sql, text: str) -> list[Row]:
    return session.fetch_rows(
        t"from ({candidates:sql}) where normalize_text(name) = normalize_text({text}) order by label"
    )


def _find_similar_labels(session: QuerySession, candidates: Sql, text: str) -> list[str]:
    return session.fetch_values(t"""
        select label, max(jaro_winkler_similarity(normalize_text(name), normalize_text({text}))) as similarity
        from ({candidates:sql})
        group by label having similarity >= {MIN_SIMILARITY} order by similarity desc, label limit 5""")
