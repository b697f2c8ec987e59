"""Months in random order, with skips, rejected records, republications and rollbacks, against plain Python."""

import random
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from operator import itemgetter

import pytest

from rfb_assets.errors import RfbError
from rfb_assets.month import Month
from tests.history.small_history import DEFAULTS, FUNDAO, SAO_PAULO, build_cnpj, hide_street

MONTHS = Month("2026-01").list_months_through(Month("2026-06"))
CHOICES = {
    "status": [2, 4, 8],
    "municipality": [SAO_PAULO, FUNDAO],
    "bairro": ["CENTRO", "PRAIA GRANDE"],
    "cep": ["01001000", "29185000"],
    "razao_social": ["OFICINA AZUL LTDA", "OFICINA VERDE LTDA"],
    "porte": [1, 3, 5],
    "nature": [2062, 2240, 2135],
    "simples": [True, False],
}
FIELDS_BY_ENTITY = {"empresas": ("razao_social", "porte", "nature"), "simples": ("simples",)}
FILTERS = [
    ({}, lambda values: True),
    ({"situacao": "ativa"}, lambda values: values["status"] == 2),
    (
        {"municipio": "Fundão/ES", "porte": "micro"},
        lambda values: (values["municipality"], values["porte"]) == (FUNDAO, 1),
    ),
    ({"bairro": "Praia Grande"}, lambda values: values["bairro"] == "PRAIA GRANDE"),
    ({"simples": False, "cep": "29185"}, lambda values: (values["simples"], values["cep"]) == (False, "29185000")),
]
SIDES = {None: any, "antes": itemgetter(0), "depois": itemgetter(1)}
SIDES |= {"entrou": lambda sides: sides == [False, True], "saiu": lambda sides: sides == [True, False]}


def generate_month(rng, cnpjs, previous):
    """Return the next month of `previous`. A record that was rejected is often rejected again."""
    month = {}
    for cnpj in cnpjs:
        if rng.random() < (0.93 if cnpj in previous else 0.4):
            values = previous.get(cnpj, DEFAULTS)
            is_rejected = rng.random() < (0.4 if values["rejected"] else 0.15)
            month[cnpj] = values | {
                name: rng.choice(choices) for name, choices in CHOICES.items() if rng.random() < 0.12
            }
            month[cnpj]["rejected"] = rng.choice(["estabelecimentos", *FIELDS_BY_ENTITY]) if is_rejected else None
    return month


def list_readable_states(months):
    """Yield each month's last readable values by CNPJ. A value that was never readable is None."""
    state = {}
    for month in months:
        previous, state = state, {}
        for cnpj, values in month.items():
            if values["rejected"] != "estabelecimentos":
                unreadable_fields = FIELDS_BY_ENTITY.get(values["rejected"], ())
                state[cnpj] = values | {name: previous.get(cnpj, {}).get(name) for name in unreadable_fields}
            elif cnpj in previous:
                state[cnpj] = previous[cnpj]
        yield state


def list_change_types(before, after, was_rejected):
    if not (before and after):
        return ["removido"] if before else [] if was_rejected else ["abertura"]
    changed = {name for name in CHOICES if None not in (before[name], after[name]) and before[name] != after[name]}
    names = {"status": "baixa" if after["status"] == 8 else "situacao", "nature": "natureza_juridica"}
    names |= {"municipality": "municipio"} | dict.fromkeys(
        ("cep", "bairro"), "municipio" if "municipality" in changed else "endereco"
    )
    return {names.get(name, name) for name in changed}


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.journey) for seed in range(2, 7))])
def test_every_month_and_filtered_feed_equal_an_independent_comparison(history_builder, seed):
    rng = random.Random(seed)
    cnpjs = [build_cnpj(rng.randrange(10**8)) for _ in range(120)]
    versions = [generate_month(rng, cnpjs, dict.fromkeys(cnpjs, DEFAULTS))]
    versions += (generate_month(rng, cnpjs, versions[-1]) for _ in MONTHS)
    months = rng.sample(MONTHS, 5)
    for month in months:
        history_builder.release_month(month, versions[MONTHS.index(month)])
        if rng.random() < 0.4:
            republished = rng.choice(list(history_builder.releases))
            history_builder.release_month(republished, generate_month(rng, cnpjs, versions[MONTHS.index(republished)]))
        if rng.random() < 0.25 and len(history_builder.releases) > 2:
            with suppress(RfbError):  # the target's tables are pruned
                history_builder.roll_back()

    releases = history_builder.releases
    assert len(releases) >= 3
    check_registries(history_builder, releases)
    values = [history_builder.values_by_release[release.id] for release in releases.values()]
    changes = [
        (month, cnpj, change_type, [before.get(cnpj), after.get(cnpj)])
        for month, earlier, (before, after) in zip(
            list(releases)[1:], values, pairwise(list_readable_states(values)), strict=False
        )
        for cnpj in before | after
        for change_type in list_change_types(before.get(cnpj), after.get(cnpj), cnpj in earlier)
    ]
    assert len({change[2] for change in changes}) >= 9
    for filters, matches in FILTERS:
        for side in (None, rng.choice(list(SIDES)[1:])):
            expected = [
                change[:3] for change in changes if SIDES[side]([bool(state and matches(state)) for state in change[3]])
            ]
            assert history_builder.list_changes(**filters, lado=side) == sorted(expected), (filters, side)


def check_registries(history_builder, releases):
    months = {month: history_builder.rows_by_release[release.id] for month, release in releases.items()}
    last_rows = {row["cnpj_completo"]: row for rows in months.values() for row in rows}
    sort_key = itemgetter("cnpj_completo")
    with history_builder.open_registry() as registry:
        for month, rows in months.items():
            expected = [row if last_rows[row["cnpj_completo"]]["logradouro"] else hide_street(row) for row in rows]
            expected.sort(key=sort_key)
            reconstructed = registry.sql("from estabelecimentos order by cnpj_completo", month=month)
            assert list(reconstructed) == expected, month
            counts = registry.count("uf", situacao="ativa", month=month)
            assert {row["uf"]: row["estabelecimentos"] for row in counts} == Counter(
                row["uf"] for row in rows if row["eh_ativa"]
            )
            columns = itemgetter("cnpj_completo", "razao_social", "logradouro", "uf", "idade_anos", "alerta")
            for table in (registry.export(month=month), registry.lookup(list(map(sort_key, rows)), month=month)):
                assert sorted(map(columns, table), key=itemgetter(0)) == list(map(columns, expected))
