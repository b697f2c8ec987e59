"""Resolve the names in a request's filters, and build their SQL conditions."""

import re
from collections.abc import Collection, Iterable, Sequence
from string.templatelib import Template

from rfb_assets.identifiers import CEP_DIGITS, CNAE_SUBCLASS_DIGITS, parse_cep
from rfb_assets.queries import resolvers
from rfb_assets.queries.cnpj import CnpjList, LookupStatus
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.list_table import create_entries_relation
from rfb_assets.queries.mei import get_mei_notes, get_unknown_option_notes
from rfb_assets.queries.requests import FilterCondition, Filters
from rfb_assets.queries.session import QuerySession
from rfb_assets.queries.sql_builder import build_in_condition, build_optional_in_condition, join_with_and, join_with_or
from rfb_assets.sql_files import load_sql
from rfb_assets.storage.migrations import get_unknown_columns

ACTIVE_STATUS = 2
SPECIAL_STATUSES = (
    *("RECUPERACAO JUDICIAL", "FALIDO", "EM LIQUIDACAO", "LIQUIDACAO JUDICIAL", "LIQUIDACAO EXTRA JUDICIAL"),
    *("INTERVENCAO", "ESPOLIO"),
)
STORED_SPECIAL_STATUSES = """
    select distinct normalize_text(situacao_especial) from estabelecimentos where situacao_especial is not null"""


class ResolvedFilters:
    """Filters whose names are resolved to keys. A condition is on the registry's columns unless it takes `column`."""

    def __init__(self, session: QuerySession, filters: Filters, groups: Collection[str] = ()) -> None:
        """Resolve `filters`. `groups` are the names that a count groups by, and affect only `notes`."""
        self.session, self._filters = session, filters
        self.notes: list[str] = []
        self.states = [resolvers.find_state(session, text) for text in filters.uf]
        self.municipality_keys = self._find_municipality_keys()
        self._cnae_codes = [code for text in filters.cnae for code in self._find_cnae_codes(text)]
        status_keys = resolvers.find_dimension_keys(session, "situacao_cadastral", filters.situacao, "situacao")
        self.status_condition = build_in_condition("sk_situacao_cadastral", status_keys)
        declared = [
            (condition, value)
            for name, field in type(filters).model_fields.items()
            for condition in field.metadata
            if isinstance(condition, FilterCondition) and (value := getattr(filters, name)) != field.default
        ]
        self._conditions = [condition.build(value, self) for condition, value in declared]
        self._is_in_summary = all(condition.in_summary for condition, _ in declared)
        self.notes += get_mei_notes(filters, groups, only_active=set(status_keys) == {ACTIVE_STATUS})
        self.notes += get_unknown_option_notes(session, filters, groups)

    @property
    def registry_condition(self) -> Template:
        return join_with_and([self.location_condition, self.activity_condition, *self._conditions])

    @property
    def non_location_condition(self) -> Template | None:
        """The condition of every filter except the states and municipalities, or None if there is no such filter."""
        has_filters = self._conditions or self._cnae_codes
        return join_with_and([self.activity_condition, *self._conditions]) if has_filters else None

    @property
    def is_restrictive(self) -> bool:
        return bool(self._conditions or self._cnae_codes or self.states) or self.municipality_keys is not None

    @property
    def summary_condition(self) -> Template | None:
        """The equivalent condition on fct_resumo_mensal, or None if that table lacks a column that a filter needs."""
        if not self._is_in_summary or self._filters.secundarios or resolvers.ABROAD in self.states:
            return None
        return join_with_and(
            [self.build_location_condition("sk_municipio"), self.build_activity_condition("sk_cnae"), *self._conditions]
        )

    @property
    def location_condition(self) -> Template:
        if self.municipality_keys is None:
            return build_optional_in_condition("uf", self.states)
        return self.build_location_condition("sk_municipio")

    def build_location_condition(self, column: str) -> Template:
        """Return the location filters as a condition on `column`, which holds a municipality key."""
        if self.municipality_keys is not None:
            return build_in_condition(column, self.municipality_keys)
        keys = t"select sk_municipio from dim_municipio where {build_in_condition('sigla_uf', self.states)}"
        return t"{column:sql} in ({keys})" if self.states else t"true"

    @property
    def activity_condition(self) -> Template:
        conditions = _build_main_activity_conditions(self._cnae_codes)
        if self._filters.secundarios:
            # cnaes_secundarios is the source's text, in which a code may lack its leading zero.
            codes = "|".join(code.ljust(CNAE_SUBCLASS_DIGITS, ".").replace(".", r"\d") for code in self._cnae_codes)
            pattern = r"\b(" + re.sub(r"(^|\|)0", r"\g<0>?", codes) + r")\b"
            conditions.append(t"regexp_matches(cnaes_secundarios, {pattern})")
        return join_with_or(conditions) if conditions else t"true"

    def build_activity_condition(self, column: str) -> Template:
        """Return the filter `cnae` as a condition on `column`, which holds a CNAE key."""
        ranges = [(int(code.ljust(7, "0")), int(code.ljust(7, "9"))) for code in self._cnae_codes]
        return join_with_or(t"{column:sql} between {low} and {high}" for low, high in ranges) if ranges else t"true"

    def build_activity_exclusion(self, texts: Iterable[str]) -> Template:
        """Return a condition that excludes the main activities `texts`. An unknown main activity is not excluded."""
        try:
            codes = [code for text in texts for code in self._find_cnae_codes(text)]
        except AnswerError as error:
            raise AnswerError(error.code, error.message, "exceto_cnae", error.suggestions) from error
        return t"({join_with_or(_build_main_activity_conditions(codes))} is not true)"

    def build_district_condition(self, names: Sequence[str]) -> Template:
        return build_in_condition("bairro", resolvers.find_districts(self.session, names, self.location_condition))

    def build_cep_condition(self, ceps: Iterable[str]) -> Template:
        return join_with_or(t"prefix(cep, {_parse_cep_prefix(cep)})" for cep in ceps)

    def build_size_condition(self, sizes: Iterable[str]) -> Template:
        return build_in_condition("sk_porte", resolvers.find_dimension_keys(self.session, "porte", sizes, "porte"))

    def build_legal_nature_condition(self, texts: Iterable[str]) -> Template:
        keys = [key for text in texts for key in resolvers.find_legal_natures(self.session, text)]
        return build_in_condition("sk_natureza_juridica", keys)

    def build_name_condition(self, words: str) -> Template:
        return resolvers.build_word_condition("concat_ws(' ', razao_social, nome_fantasia)", words)

    def build_special_status_condition(self, texts: Iterable[str]) -> Template:
        require_special_status(self.session, "situacao_especial")
        return join_with_or(map(self._build_special_status_match, texts))

    def build_exclusion_condition(self, cnpjs: CnpjList | Iterable[str]) -> Template:
        entries = CnpjList.from_values(cnpjs).entries
        if invalid_entries := [entry for entry in entries if entry.problem and entry.text]:
            # A rounded number was a real CNPJ, which would not be excluded. Other invalid text matches no CNPJ.
            entry = min(invalid_entries, key=lambda invalid: invalid.problem is not LookupStatus.ROUNDED)
            if entry.problem is LookupStatus.ROUNDED or len(invalid_entries) == len(entries):
                message = f"'{entry.text}', on line {entry.line}, is not a CNPJ or a root. {entry.note}"
                raise AnswerError(Code.INVALID, message, "exceto")
            self.notes.append(
                f"Invalid entries in the exclusion list, which excluded nothing: {len(invalid_entries):,}. "
                f"The first is '{entry.text}', on line {entry.line}. {entry.note}"
            )
        excluded = create_entries_relation(self.session, CnpjList(entries))
        return t"""
            cnpj_completo not in (select cnpj from {excluded:sql} where cnpj is not null)
            and cnpj_raiz not in (select root from {excluded:sql} where root is not null)"""

    def _find_cnae_codes(self, text: str) -> list[str]:
        from rfb_assets.queries.market.business_types import SUCCESSORS

        codes = resolvers.find_cnaes(self.session, text)
        if re.search("[A-Za-z]", text):
            self.notes.append(f"'{text}' stands for CNAE {', '.join(codes)}.")
        elif successors := SUCCESSORS.get(codes[0]):
            self.notes.append(f"CNAE {codes[0]} is retired. Such establishments now use {', '.join(successors)}.")
        return codes

    def _find_municipality_keys(self) -> list[int] | None:
        """Return the keys that `municipio` and the radius select, or None if neither is set."""
        session, filters, states = self.session, self._filters, self.states
        keys = [resolvers.find_municipality(session, text, states) for text in filters.municipio]
        if filters.perto_de is None:
            return keys or None
        return session.fetch_values(
            load_sql(
                __name__,
                "municipalities_in_radius",
                center_key=resolvers.find_center(session, filters.perto_de, states),
                radius_km=filters.raio,
                state_condition=build_optional_in_condition("candidate.sigla_uf", states),
                municipality_condition=build_optional_in_condition("candidate.sk_municipio", keys),
            )
        )

    def _build_special_status_match(self, text: str) -> Template:
        words = self.session.fetch_values(t"select normalize_text({text})")[0]
        if words in ("QUALQUER", "NENHUMA"):
            return t"(situacao_especial is null) = {words == 'NENHUMA'}"
        # A misspelled status is an error, because an empty result would look like a valid status with no matches.
        if not words or not (
            any(words in status for status in SPECIAL_STATUSES)
            or any(words in status for status in self.session.fetch_values(STORED_SPECIAL_STATUSES))
        ):
            choices = [status.lower() for status in (*SPECIAL_STATUSES, "qualquer")]
            raise AnswerError(Code.UNKNOWN, f"'{text}' is not a special status.", "situacao_especial", choices)
        return t"situacao_especial is not null and contains(normalize_text(situacao_especial), {words})"


def require_special_status(session: QuerySession, field: str) -> None:
    """Raise an error on `field` if the session's release did not store situacao_especial."""
    if "situacao_especial" in get_unknown_columns(session.release):
        month = session.release.month
        message = f"The release of {month} was built without the special status. Rebuild it with `rfb run`."
        raise AnswerError(Code.NOT_COMPUTED, message, field)


def _build_main_activity_conditions(codes: Sequence[str]) -> list[Template]:
    # Parquet statistics skip row groups for one CNAE prefix or a list of subclasses, but not for an SQL `or`.
    subclasses = [code for code in codes if len(code) == CNAE_SUBCLASS_DIGITS]
    conditions = [t"prefix(cnae_principal, {code})" for code in codes if code not in subclasses]
    return conditions + ([build_in_condition("cnae_principal", subclasses)] if subclasses else [])


def _parse_cep_prefix(text: str) -> str:
    if not (digits := parse_cep(text)):
        raise AnswerError(Code.INVALID, f"'{text}' is not a CEP such as 29185-000, nor its first digits.", "cep")
    if len(digits) == CEP_DIGITS - 1:
        message = f"'{text}' has 7 digits, and a CEP has 8. Either its leading zero or its last digit is missing."
        raise AnswerError(Code.AMBIGUOUS, message, "cep", [f"0{digits}"])
    return digits
