import re
from collections import defaultdict
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po

from rfb_assets import explorer
from rfb_assets.explorer.language import load_language
from rfb_assets.explorer.timeline import build_timeline, get_change_titles
from rfb_assets.history.change_types import CHANGE_TYPES

PACKAGE_DIRECTORY = Path(explorer.__file__).parent


def get_plural_forms(message):
    return tuple(filter(None, message)) if isinstance(message, tuple | list) else (message,)


def test_the_english_catalog_has_exactly_the_extracted_messages():
    methods = [("**.py", "python"), ("**.html", "jinja2.ext:babel_extract")]
    options = {"**.html": {"extensions": "jinja2.ext.do", "silent": "false"}}
    extracted_messages = {
        get_plural_forms(message) for _, _, message, *_ in extract_from_dir(PACKAGE_DIRECTORY, methods, options)
    }
    with (PACKAGE_DIRECTORY / "locale" / "en.po").open("rb") as file:
        translated = {
            get_plural_forms(message.id): get_plural_forms(message.string) for message in read_po(file) if message.id
        }
    assert set(translated) == extracted_messages

    def extract_placeholders(texts):
        return [sorted(re.findall(r"%\(\w+\)s|</?\w+", text)) for text in texts]

    assert [
        source
        for source, english in translated.items()
        if not all(english) or extract_placeholders(source) != extract_placeholders(english)
    ] == []


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("pt", "1.056|0,89|12|2,5|menos de 0,1|74%|R$ 1.234,50|R$ 2.565|09/05/2026|março de 2026|1 caso|1.000 casos"),
        ("en", "1,056|0.89|12|2.5|under 0.1|74%|R$ 1,234.50|R$ 2,565|9 May 2026|March 2026|1 case|1,000 cases"),
    ],
)
def test_numbers_dates_and_plurals_are_formatted_for_the_locale(code, expected):
    language = load_language(code)
    formatted = [
        *(
            language.format_number(1056),
            language.format_number(0.891, 2),
            *map(language.format_estimate, (12.4, 2.46, 0.004)),
            language.format_percent(0.742),
        ),
        *(
            language.format_money(Decimal("1234.5"), show_cents=True),
            language.format_money(2565),
            language.format_date(date(2026, 5, 9)),
        ),
        *(
            language.format_month("2026-03"),
            *(language.ngettext("%(n)s caso", "%(n)s casos", count) for count in (1, 1000)),
        ),
    ]
    assert "|".join(formatted).replace("\N{NO-BREAK SPACE}", " ") == expected


def test_every_change_type_has_a_title():
    assert set(get_change_titles(load_language("pt"))) == set(CHANGE_TYPES)


@pytest.mark.parametrize(
    ("change_type", "before", "after", "expected"),
    [
        ("capital_social", "1000.00", "2500.50", "R$\N{NO-BREAK SPACE}1.000,00 → R$\N{NO-BREAK SPACE}2.500,50"),
        ("dat_opcao_mei", None, "2026-03-01", "(vazio) → 01/03/2026"),
        ("simples", "N", "S", "Não → Sim"),
        ("porte", "MICRO", "PEQUENA", "Microempresa → Pequeno porte"),
        ("cnaes_secundarios", "4781400", "4781400,1091102", "47.81-4-00 → 47.81-4-00, 10.91-1-02"),
    ],
)
def test_change_values_are_formatted_for_display(change_type, before, after, expected):
    change = {"mes_referencia": "2026-07", "mes_anterior": "2026-06", "tipo": change_type, "dat_evento": None}
    record = defaultdict(lambda: None, situacao="ATIVA")
    [event] = build_timeline(record, [change | {"valor_anterior": before, "valor_novo": after}], load_language("pt"))
    assert (event.date_text, event.detail) == ("julho de 2026", expected)
