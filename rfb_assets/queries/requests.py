"""The request model of each query. Every interface derives its options from these fields."""

from collections.abc import Callable
from dataclasses import dataclass
from string.templatelib import Template
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from rfb_assets.history.change_types import CHANGE_TYPES
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.field_types import (
    ChoiceValidator,
    CnpjValues,
    CommaSeparatedValues,
    Day,
    FilterValue,
    Kilometres,
    Money,
    MonthText,
    MunicipalityValues,
    RepeatedValues,
    Text,
    Words,
    validate_radius,
)
from rfb_assets.queries.field_types import QueryRequest as QueryRequest
from rfb_assets.queries.mei import OPENED_AS_MEI
from rfb_assets.queries.sorting import SORT_KEYS, parse_sort_terms

if TYPE_CHECKING:
    from rfb_assets.queries.filters import ResolvedFilters

MAX_PAGE_SIZE = 1024
GROUP_NAMES = (
    *("uf", "municipio", "bairro", "cnae", "cnae_divisao", "situacao", "situacao_especial", "porte", "natureza"),
    *("mei", "aberta_como_mei", "simples", "matriz", "ano_abertura", "mes_abertura", "ano_baixa"),
    *("mes_baixa", "regiao", "cnae_secao"),
)
SERIES_GROUP_NAMES = ("regiao", "uf", "municipio", "cnae_secao", "cnae_divisao", "cnae", "mei")


@dataclass(frozen=True)
class FilterCondition:
    """The SQL condition of a filter, as the `Annotated` metadata of its field.

    `build` returns a condition on the registry's columns. It takes the field's value, which is never the default, and
    the `ResolvedFilters`, which resolves names to keys. Set `in_summary` if fct_resumo_mensal has those columns too.
    """

    build: Callable[[Any, ResolvedFilters], Template]
    in_summary: bool = False


class Filters(QueryRequest):
    """The filters of a query. An establishment must match every filter, and any one value of each filter."""

    # These six fields have no FilterCondition: ResolvedFilters combines them into the activity and location conditions.
    cnae: CommaSeparatedValues = Field(
        (), description="Main activity: a code, a prefix or a business type, such as 4741-5/00, 47 or padaria."
    )
    secundarios: bool = Field(False, description="Let cnae match secondary activities too.")
    uf: CommaSeparatedValues = Field((), description="State, such as ES. EX is abroad.")
    municipio: MunicipalityValues = Field((), description="Municipality: a name, name/UF, IBGE id or RFB code.")
    perto_de: FilterValue | None = Field(None, description="The municipality at the center of raio.")
    raio: Kilometres | None = Field(
        None, description="Only municipalities whose seat is within this many km of perto_de."
    )

    exceto_cnae: Annotated[
        CommaSeparatedValues, FilterCondition(lambda texts, resolved: resolved.build_activity_exclusion(texts))
    ] = Field((), description="Main activities to exclude: codes, prefixes or business types, as in cnae.")
    bairro: Annotated[
        RepeatedValues, FilterCondition(lambda names, resolved: resolved.build_district_condition(names))
    ] = Field((), description="Bairro, by its whole name. Abbreviations such as JD, VL and PQ are accepted.")
    cep: Annotated[CommaSeparatedValues, FilterCondition(lambda ceps, resolved: resolved.build_cep_condition(ceps))] = (
        Field((), description="A CEP, or its first digits.")
    )
    situacao: Annotated[
        CommaSeparatedValues, FilterCondition(lambda _, resolved: resolved.status_condition, in_summary=True)
    ] = Field((), description="Status: ativa, baixada, inapta, suspensa or nula.")
    situacao_especial: Annotated[
        CommaSeparatedValues, FilterCondition(lambda texts, resolved: resolved.build_special_status_condition(texts))
    ] = Field((), description="Words of the special status, such as 'recuperacao judicial'; or qualquer, or nenhuma.")
    porte: Annotated[
        CommaSeparatedValues,
        FilterCondition(lambda sizes, resolved: resolved.build_size_condition(sizes), in_summary=True),
    ] = Field((), description="Size: micro, pequena or demais.")
    natureza: Annotated[
        CommaSeparatedValues, FilterCondition(lambda texts, resolved: resolved.build_legal_nature_condition(texts))
    ] = Field((), description="Legal nature: a code such as 206-2, its first digits, or its name.")
    mei: Annotated[bool | None, FilterCondition(lambda value, _: t"opcao_mei = {value}", in_summary=True)] = Field(
        None, description="Only those in the MEI option this month, or only the others."
    )
    aberta_como_mei: Annotated[bool | None, FilterCondition(lambda value, _: t"{OPENED_AS_MEI:sql} = {value}")] = Field(
        None,
        description="Only those that opened as MEI, even if they have since closed or left it; or only the others.",
    )
    simples: Annotated[bool | None, FilterCondition(lambda value, _: t"opcao_simples = {value}")] = Field(
        None, description="Only those in the Simples option, or only the others."
    )
    matriz: Annotated[bool | None, FilterCondition(lambda value, _: t"eh_matriz = {value}")] = Field(
        None, description="Only head offices, or only branches."
    )
    capital_min: Annotated[Money | None, FilterCondition(lambda value, _: t"capital_social >= {value}")] = Field(
        None, description="The company's capital is at least this many reais."
    )
    capital_max: Annotated[Money | None, FilterCondition(lambda value, _: t"capital_social <= {value}")] = Field(
        None, description="The company's capital is at most this many reais."
    )
    aberta_desde: Annotated[Day | None, FilterCondition(lambda value, _: t"dat_inicio_atividade >= {value}")] = Field(
        None, description="Opened on or after this day (YYYY-MM-DD)."
    )
    aberta_ate: Annotated[Day | None, FilterCondition(lambda value, _: t"dat_inicio_atividade <= {value}")] = Field(
        None, description="Opened on or before this day (YYYY-MM-DD)."
    )
    baixada_desde: Annotated[
        Day | None, FilterCondition(lambda value, _: t"is_closed(sk_situacao_cadastral) and dat_situacao >= {value}")
    ] = Field(None, description="Closed (BAIXADA) on or after this day (YYYY-MM-DD).")
    baixada_ate: Annotated[
        Day | None, FilterCondition(lambda value, _: t"is_closed(sk_situacao_cadastral) and dat_situacao <= {value}")
    ] = Field(None, description="Closed (BAIXADA) on or before this day (YYYY-MM-DD).")
    nome: Annotated[Words | None, FilterCondition(lambda words, resolved: resolved.build_name_condition(words))] = (
        Field(None, description="Words that the legal or trade name must all contain, exactly.")
    )
    exceto: Annotated[
        CnpjValues, FilterCondition(lambda cnpjs, resolved: resolved.build_exclusion_condition(cnpjs))
    ] = Field((), description="A list of CNPJs or roots to exclude.")

    @model_validator(mode="after")
    def _validate_combinations(self) -> Self:
        if self.secundarios and not self.cnae:
            raise AnswerError(
                Code.INVALID, "secundarios requires cnae: expected at least one CNAE, got none.", "secundarios"
            )
        validate_radius(self.perto_de, self.raio)
        for event in ("aberta", "baixada"):
            first_day, last_day = getattr(self, f"{event}_desde"), getattr(self, f"{event}_ate")
            if first_day and last_day and first_day > last_day:
                message = f"{event}_desde ({first_day}) is later than {event}_ate ({last_day})."
                raise AnswerError(Code.INVALID, message, f"{event}_desde")
        if self.capital_min and self.capital_max is not None and self.capital_min > self.capital_max:
            message = f"capital_min ({self.capital_min}) is greater than capital_max ({self.capital_max})."
            raise AnswerError(Code.INVALID, message, "capital_min")
        return self


class MonthRequest(QueryRequest):
    """A request that any released month can serve."""

    month: MonthText | None = Field(None, description="Read the registry as of this released month (YYYY-MM).")


class LookupRequest(MonthRequest):
    cnpjs: CnpjValues = Field(description="Full CNPJs, or roots for every establishment of a company.")
    filiais: bool = Field(True, description="Expand a root to every establishment. If false, only its head office.")


class ExportRequest(MonthRequest, Filters):
    ordenar: Annotated[CommaSeparatedValues, AfterValidator(parse_sort_terms)] = Field(
        (), description=f"Sort by: {', '.join(SORT_KEYS)}. Add :desc to reverse one, as in capital_social:desc."
    )
    colunas: CommaSeparatedValues = Field(
        (), description="Only these columns of the record, in this order, such as cnpj_completo,nome,municipio."
    )


class SanctionsRequest(QueryRequest):
    cnpjs: CnpjValues = Field(description="Full CNPJs or roots. A sanction of any establishment matches its company.")


class SearchRequest(ExportRequest):
    words: Words | None = Field(None, description="A legal or trade name, or part of one. A typo or two is accepted.")
    limit: int = Field(20, ge=1, le=MAX_PAGE_SIZE, description="The number of establishments in a page.")
    cursor: Text | None = Field(None, description="The cursor that the previous page returned.")


class CountRequest(MonthRequest, Filters):
    por: Annotated[CommaSeparatedValues, AfterValidator(ChoiceValidator(GROUP_NAMES))] = Field(
        (), description=f"Group by: {', '.join(GROUP_NAMES)}."
    )


class SeriesRequest(Filters):
    por: Annotated[CommaSeparatedValues, AfterValidator(ChoiceValidator(SERIES_GROUP_NAMES))] = Field(
        (), description=f"One series for each: {', '.join(SERIES_GROUP_NAMES)}."
    )
    desde: MonthText | None = Field(None, description="The first month (YYYY-MM). By default, the series has 60.")
    ate: MonthText | None = Field(None, description="The last month (YYYY-MM). By default, that of the extract.")


class ChangesRequest(Filters):
    cnpjs: CnpjValues = Field((), description="A watchlist: only these CNPJs or roots.")
    desde: MonthText | None = Field(None, description="The first month (YYYY-MM). By default, the last.")
    ate: MonthText | None = Field(None, description="The last month (YYYY-MM). By default, the newest.")
    tipo: Annotated[CommaSeparatedValues, AfterValidator(ChoiceValidator(CHANGE_TYPES))] = Field(
        (), description="Only these types of change, such as abertura, baixa or situacao_especial."
    )
    lado: Literal["antes", "depois", "entrou", "saiu"] | None = Field(
        None,
        description="When an establishment must match the filters: antes (before its change), depois (after it), "
        "entrou (only after) or saiu (only before). By default, either.",
    )


class SqlRequest(MonthRequest):
    query: str = Field(max_length=100_000, description="One SELECT in DuckDB's dialect, over the gold tables.")
