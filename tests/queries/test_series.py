from collections import Counter
from datetime import date

import pytest

import rfb_assets
from rfb_assets.month import Month
from rfb_assets.queries import monthly
from rfb_assets.storage.catalog import Catalog
from tests.queries.conftest import capture_error, read_parquet_rows

REGIONS = {"ES": "Sudeste", "SP": "Sudeste", "BA": "Nordeste", "RS": "Sul", "DF": "Centro-Oeste", "EX": None}


def was_mei_on_date(row, day):
    if row["opcao_mei"] is None:
        return None
    return bool(row["dat_opcao_mei"]) and row["dat_opcao_mei"] <= day <= (row["dat_exclusao_mei"] or date.max)


def open_registry(cli):
    return rfb_assets.open(cli.environment.data_paths.root)


def test_a_count_by_closing_month_has_every_month_and_marks_the_partial_ones(any_cli):
    first, last = date(2023, 3, 10), date(2025, 6, 29)
    rows = [row for row in any_cli.read_table("estabelecimentos") if row["sk_situacao_cadastral"] == 8]
    expected = Counter(f"{day:%Y-%m}" for row in rows if first <= (day := row["dat_situacao"] or date.min) <= last)
    table = open_registry(any_cli).count("ano_baixa,mes_baixa", baixada_desde=first, baixada_ate=last)
    assert expected and [tuple(row.values()) for row in table] == [
        (int(month[:4]), month, expected[month], month in ("2023-03", "2025-06"))
        for month in Month("2023-03").list_months_through(Month("2025-06"))
    ]


def test_a_count_by_month_keeps_every_establishment_and_fills_each_group_up_to_the_extract(cli, registry):
    rows = list(registry.count("matriz,mes_abertura", uf="ES"))
    assert sum(row["estabelecimentos"] for row in rows) == sum(
        row["uf"] == "ES" for row in cli.read_table("estabelecimentos")
    )
    branches = [row for row in rows if row["eh_matriz"] is False and row["mes_abertura"]]
    months = Month(branches[0]["mes_abertura"]).list_months_through(Month("2026-07"))
    assert [(row["mes_abertura"], row["parcial"]) for row in branches][: len(months)] == [
        (month, month == "2026-07") for month in months
    ]
    assert branches[0]["estabelecimentos"] > 0 == min(row["estabelecimentos"] for row in branches)


def test_a_period_without_events_is_a_series_of_zeros(registry):
    table = registry.count("mes_baixa", baixada_desde="1901-01-01", baixada_ate="1901-02-28")
    assert [tuple(row.values()) for row in table] == [("1901-01", 0, False), ("1901-02", 0, False)]


def test_regions_and_sections_group_states_and_divisions(any_cli):
    registry, rows = open_registry(any_cli), any_cli.read_table("estabelecimentos")
    regions = {row["uf"]: row["regiao"] for row in registry.count("regiao,uf,municipio")}
    assert {uf: region for uf, region in regions.items() if uf in REGIONS}.items() <= REGIONS.items()
    assert sum(registry.count("regiao")["estabelecimentos"]) == len(rows)
    # Section G, trade, is divisions 45 to 47 of CNAE 2.
    trade_count = sum(4500000 <= row["sk_cnae"] < 4800000 for row in rows)
    assert {row["cnae_secao"]: row["estabelecimentos"] for row in registry.count("cnae_secao")}["G"] == trade_count


def test_a_series_counts_events_with_the_mei_option_of_their_day(any_cli):
    expected = Counter()
    for row in any_cli.read_table("estabelecimentos"):
        closed_on = row["dat_situacao"] if row["sk_situacao_cadastral"] == 8 else None
        for measure, day in (("aberturas", row["dat_inicio_atividade"]), ("baixas", closed_on)):
            if day and 2020 <= day.year <= 2025:
                expected[f"{day:%Y-%m}", was_mei_on_date(row, day), measure] += 1
    registry = open_registry(any_cli)
    rows = list(registry.series("mei", desde="2020-01", ate="2025-12"))
    actual = {(row["mes"], row["opcao_mei"], name): row[name] for row in rows for name in ("aberturas", "baixas")}
    assert +Counter(actual) == expected
    assert len(rows) == 72 * len({mei for _, mei, _ in expected})
    assert all(row["saldo"] == row["aberturas"] - row["baixas"] and not row["parcial"] for row in rows)
    mei_closing_count = sum(count for (_, mei, name), count in expected.items() if mei and name == "baixas")
    assert sum(registry.series(mei=True, desde="2020-01", ate="2025-12")["baixas"]) == mei_closing_count > 0


@pytest.mark.parametrize(("group", "column"), [("municipio", "sk_municipio"), ("cnae", "cnae_principal")])
def test_an_opening_stays_with_the_location_and_activity_that_preceded_a_change(cli, june, registry, group, column):
    june_paths = Catalog.read(june.data_paths).current.get_registry_paths(june.data_paths)
    before = {row["cnpj_completo"]: row[column] for row in read_parquet_rows(*june_paths)}
    rows = [
        row
        for row in cli.read_table("estabelecimentos")
        if date(1900, 1, 1) <= (row["dat_inicio_atividade"] or date.min) <= date(2026, 7, 31)
    ]
    expected = Counter(before.get(row["cnpj_completo"], row[column]) for row in rows)
    current = Counter(row[column] for row in rows)
    value = next(value for value in expected if expected[value] > current[value])
    assert sum(registry.series(desde="1900-01", **{group: str(value)})["aberturas"]) == expected[value]
    value = next(value for value in current if expected[value] < current[value])
    assert sum(registry.series(group, desde="1900-01", **{group: str(value)})["aberturas"]) == expected[value]


def test_a_series_defaults_to_five_years_and_ends_at_the_extract(registry):
    table = registry.series(ate="2030-01")
    assert (table["mes"][0], table["mes"][-1], table["parcial"]) == ("2021-08", "2026-07", [False] * 59 + [True])
    assert "later than the month of the newest extract (2026-07)" in str(
        capture_error(registry.series, desde="2027-01")
    )


def test_an_oversized_series_is_rejected(registry, monkeypatch):
    monkeypatch.setattr(monthly, "MAX_SERIES_ROW_COUNT", 100)
    assert capture_error(registry.series, "uf").field == "por"
