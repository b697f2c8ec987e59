"""The search page's controls and active filters. Both derive from the fields of the search request."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from rfb_assets.explorer import labels
from rfb_assets.explorer.filter_values import SEPARATORS_BY_FIELD, FieldTexts, FieldType, get_field_types
from rfb_assets.explorer.language import Language
from rfb_assets.identifiers import format_cnae, parse_cnae
from rfb_assets.queries.filters import SPECIAL_STATUSES
from rfb_assets.queries.market.business_types import BUSINESS_TYPES
from rfb_assets.queries.market.location_catalog import load_location_catalog
from rfb_assets.queries.market.market_catalog import load_market_catalog
from rfb_assets.queries.record import select_records
from rfb_assets.queries.requests import SearchRequest
from rfb_assets.queries.session import QuerySession

ACTIVITY_FIELDS = ("cnae", "exceto_cnae")
MUNICIPALITY_FIELDS = ("municipio", "perto_de")
OUTPUT_FIELDS = ("ordenar", "colunas")
# Removing the last value of a field also removes the field that is invalid without it.
DEPENDENT_FIELDS = {"cnae": "secundarios", "perto_de": "raio", "raio": "perto_de"}
TRUE_TEXTS, FALSE_TEXTS = ("true", "1", "on", "yes", "t", "y"), ("false", "0", "off", "no", "f", "n")
TYPE_NAMES_BY_KEY = {business_type.key: business_type.name for business_type in BUSINESS_TYPES}


@dataclass(frozen=True)
class FormControl:
    """A form field. `options` maps values to labels: a select's or checkboxes' choices, or a text's completions."""

    name: str
    label: str
    widget: str  # select, checkboxes, checkbox or text
    values: list[str]
    options: dict[str, str]
    placeholder: str

    @property
    def text(self) -> str:
        return SEPARATORS_BY_FIELD.get(self.name, ", ").join(self.values)


@dataclass(frozen=True)
class ActiveFilter:
    label: str
    remaining_texts: FieldTexts  # the page's fields after this filter is removed


class FilterForm:
    def __init__(self, session: QuerySession, language: Language, texts: FieldTexts) -> None:
        """`texts` are the page's field values, which may be invalid."""
        self._session, self._language, self._texts = session, language, texts
        self._labels, self._choices = _get_field_labels(language), self._get_choices()

    def build_controls(self) -> dict[str, FormControl]:
        completions, placeholders = self._get_completions(), _get_placeholders(self._language)
        controls = {}
        for name, field_type in get_field_types().items():
            values = [self._format_input(name, text) for text in self._texts.get(name, [])]
            widget, options = "text", completions.get(name, {})
            if field_type is FieldType.FLAG:
                widget = "checkbox"
            elif choices := self._choices.get(name):
                widget = "checkboxes" if field_type is FieldType.LIST and name != "ordenar" else "select"
                values = values if widget == "checkboxes" else [",".join(values)]
                # A value that only a URL can express gets an option too, so that submitting the form keeps it.
                options = choices | {value: value for value in values if value not in choices}
            placeholder = placeholders.get(name) or placeholders.get(field_type, "")
            controls[name] = FormControl(name, self.get_label(name), widget, values, options, placeholder)
        return controls

    def list_active_filters(self) -> list[ActiveFilter]:
        filters = []
        for name, texts in self._texts.items():
            if name in OUTPUT_FIELDS:
                continue
            # A list of CNPJs is one filter, because the list may be long.
            for removed in [texts] if name == "exceto" else [[text] for text in texts]:
                remaining = self._texts | {name: [text for text in texts if text not in removed]}
                if not remaining[name]:
                    remaining.pop(DEPENDENT_FIELDS.get(name, name), None)
                summary = self._format_summary(name, removed[0]) + (f" (+{len(removed) - 1})" if removed[1:] else "")
                filters.append(ActiveFilter(f"{self.get_label(name)}: {summary}", remaining))
        return filters

    def get_label(self, name: str) -> str:
        """Return the translated label of the field `name`, or its English description if it has none."""
        return self._labels.get(name) or str(SearchRequest.model_fields[name].description)

    def _format_input(self, name: str, text: str) -> str:
        """Return `text` as a user would type it. Parsing the result gives an equivalent value."""
        field_type = get_field_types()[name]
        with suppress(ValueError, ArithmeticError):
            if field_type is FieldType.DATE:
                day = date.fromisoformat(text)
                return f"{day:%d/%m}/{day.year:04}"
            if field_type in (FieldType.MONEY, FieldType.NUMBER) and Decimal(text) == round(Decimal(text), 2):
                return self._language.format_number(Decimal(text), 2)
            if name in MUNICIPALITY_FIELDS and (location := load_location_catalog(self._session).find_by_code(text)):
                return location.label
        if field_type in (FieldType.FLAG, FieldType.BOOLEAN) and text.lower() in TRUE_TEXTS + FALSE_TEXTS:
            return str(text.lower() in TRUE_TEXTS).lower()
        if name in ACTIVITY_FIELDS:
            return TYPE_NAMES_BY_KEY.get(text, text)
        return text.lower() if text.lower() in self._choices.get(name, {}) else text

    def _format_summary(self, name: str, text: str) -> str:
        value = self._format_input(name, text)
        if name in ACTIVITY_FIELDS and (code := parse_cnae(text)) in load_market_catalog(self._session).descriptions:
            return f"{format_cnae(code)} {load_market_catalog(self._session).get_activity(code).descricao}"
        return self._choices.get(name, {}).get(value, value)

    def _get_choices(self) -> dict[str, dict[str, str]]:
        language, session, _ = self._language, self._session, self._language.gettext
        boolean_choices: dict[str, str] = {"": _("Tanto faz"), "true": _("Sim"), "false": _("Não")}
        columns = session.database.cache.get_or_compute(
            "record_columns", lambda: list(session.get_column_types(select_records("estabelecimentos")))
        )
        statuses = ("ativa", "baixada", "inapta", "suspensa", "nula")
        months = sorted(session.gold.catalog.months, reverse=True)
        boolean_types = (FieldType.FLAG, FieldType.BOOLEAN)
        return {
            **{name: boolean_choices for name, field_type in get_field_types().items() if field_type in boolean_types},
            "situacao": {status: labels.format_status(status.upper(), language) for status in statuses},
            "porte": {size: labels.format_size(size.upper(), language) for size in ("micro", "pequena", "demais")},
            "month": {"": _("O mais recente"), **{month: language.format_month(month) for month in months}},
            "colunas": {column: column for column in columns},
            "ordenar": {
                "": _("Nome mais parecido") if "words" in self._texts else _("Ordem do cadastro"),
                "nome": _("Nome, de A a Z"),
                "nome:desc": _("Nome, de Z a A"),
                "dat_inicio_atividade:desc": _("Mais novas"),
                "dat_inicio_atividade": _("Mais antigas"),
                "capital_social:desc": _("Maior capital"),
                "capital_social": _("Menor capital"),
                "dat_situacao:desc": _("Situação mais recente"),
                "uf,municipio,bairro": _("Estado, cidade e bairro"),
                "cnpj_completo": "CNPJ",
            },
        }

    def _get_completions(self) -> dict[str, dict[str, str]]:
        natures = """
            select codigo_natureza_juridica, descricao_natureza_juridica from dim_natureza_juridica
            where sk_natureza_juridica >= 0 order by all"""
        states = "select distinct sigla_uf, nome_uf from dim_municipio where sk_municipio > 0 order by all"
        special_statuses = ("qualquer", "nenhuma", *map(str.lower, SPECIAL_STATUSES))
        return {
            **dict.fromkeys(ACTIVITY_FIELDS, dict.fromkeys(sorted(TYPE_NAMES_BY_KEY.values()), "")),
            "uf": dict(self._session.execute(states).fetchall()),
            "natureza": dict(self._session.execute(natures).fetchall()),
            "situacao_especial": dict.fromkeys(special_statuses, ""),
        }


def _get_field_labels(language: Language) -> dict[str, str]:
    _ = language.gettext
    return {
        "words": _("Nome"),
        "cnae": _("Atividade"),
        "secundarios": _("Incluir atividades secundárias"),
        "exceto_cnae": _("Exceto a atividade"),
        "uf": _("Estado"),
        "municipio": _("Cidade"),
        "perto_de": _("Perto da cidade"),
        "raio": _("Raio (km)"),
        "bairro": _("Bairro"),
        "cep": "CEP",
        "situacao": _("Situação"),
        "situacao_especial": _("Situação especial"),
        "porte": _("Porte"),
        "natureza": _("Natureza jurídica"),
        "mei": _("É MEI"),
        "aberta_como_mei": _("Abriu como MEI"),
        "simples": _("Está no Simples"),
        "matriz": _("É matriz"),
        "capital_min": _("Capital mínimo (R$)"),
        "capital_max": _("Capital máximo (R$)"),
        "aberta_desde": _("Aberta desde"),
        "aberta_ate": _("Aberta até"),
        "baixada_desde": _("Baixada desde"),
        "baixada_ate": _("Baixada até"),
        "nome": _("Nome contém"),
        "exceto": _("Exceto os CNPJs"),
        "month": _("Mês do cadastro"),
        "ordenar": _("Ordenar por"),
        "colunas": _("Colunas da planilha"),
    }


def _get_placeholders(language: Language) -> dict[str, str]:
    """Return the placeholders, keyed by field name or by field type."""
    _ = language.gettext
    return {
        **dict.fromkeys(ACTIVITY_FIELDS, _("Negócio ou CNAE")),
        "words": _("Nome ou CNPJ"),
        "municipio": _("Todas"),
        "uf": _("Brasil inteiro"),
        "bairro": _("Separe com ;"),
        FieldType.DATE: _("dd/mm/aaaa"),
    }
