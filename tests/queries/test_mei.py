from collections import Counter

import pytest

import rfb_assets
from rfb_assets.storage.catalog import Catalog
from tests.queries.conftest import (
    NUMERIC_CNPJ,
    CommandRunner,
    build_replacements,
    parse_csv_rows,
    read_parquet_rows,
    rewrite_registry,
    strip_punctuation,
)
from tests.storage.test_migrations import extract_environment, make_cnpj


def was_opened_as_mei(row):
    start, option_date, exclusion_date = row["dat_inicio_atividade"], row["dat_opcao_mei"], row["dat_exclusao_mei"]
    return (
        None
        if row["opcao_mei"] is None
        else bool(start and option_date and option_date <= start <= (exclusion_date or start))
    )


def test_the_filter_and_the_group_include_meis_that_have_closed(any_cli):
    rows = any_cli.read_table("estabelecimentos")
    expected = Counter(map(was_opened_as_mei, rows))
    assert any(was_opened_as_mei(row) and not row["opcao_mei"] for row in rows)
    registry = rfb_assets.open(any_cli.environment.data_paths.root)
    assert {row["aberta_como_mei"]: row["estabelecimentos"] for row in registry.count("aberta_como_mei")} == expected
    for flag, value in (("--aberta-como-mei", True), ("--no-aberta-como-mei", False)):
        assert parse_csv_rows(any_cli("count", flag).stdout) == [{"estabelecimentos": str(expected[value])}]


@pytest.mark.parametrize(
    ("option_date", "exclusion_date", "expected"),
    [("2015-03-10", "2020-01-31", 1), ("2016-01-01", None, 0), ("2010-01-01", "2012-12-31", 0)],
    ids=["left later", "joined later", "left before this establishment opened"],
)
def test_only_the_option_on_the_opening_day_counts(released, tmp_path, option_date, exclusion_date, expected):
    environment = released.copy(tmp_path)
    dates = build_replacements(
        NUMERIC_CNPJ,
        dat_opcao_mei=f"date '{option_date}'",
        dat_exclusao_mei=f"date '{exclusion_date}'" if exclusion_date else "null",
    )
    rewrite_registry(environment.data_paths, Catalog.read(environment.data_paths).current, dates)
    rows = rfb_assets.open(environment.data_paths.root).export(
        aberta_como_mei=True, aberta_desde="2015-03-10", aberta_ate="2015-03-10"
    )
    assert rows["cnpj_completo"].count(NUMERIC_CNPJ) == expected


def test_changes_splits_closings_by_how_they_opened(cli):
    rows = {row["cnpj_completo"]: row for row in cli.read_table("estabelecimentos")}
    closed = [row["cnpj_completo"] for row in cli.read_table("fct_mudancas") if row["tipo"] == "baixa"]
    for flag, value in (("--aberta-como-mei", True), ("--no-aberta-como-mei", False)):
        expected = {cnpj for cnpj in closed if was_opened_as_mei(rows[cnpj]) is value}
        changes = parse_csv_rows(cli("changes", "--tipo", "baixa", flag).stdout)
        assert {strip_punctuation(row["cnpj_completo"]) for row in changes} == expected != set()


@pytest.mark.parametrize(
    ("arguments", "has_note"),
    [
        ({"mei": True, "aberta_desde": "2023-01-01", "aberta_ate": "2023-12-31"}, True),
        ({"mei": True, "situacao": "baixada"}, True),
        ({"mei": True, "por": "ano_baixa"}, True),
        ({"mei": False}, True),
        ({"por": "mei,ano_abertura", "situacao": "ativa"}, True),
        ({"mei": True}, False),
        ({"mei": False, "situacao": "2"}, False),
        ({"por": "mei,aberta_como_mei"}, False),
        ({"situacao": "baixada", "aberta_desde": "2023-01-01"}, False),
    ],
)
def test_the_current_flag_has_a_note_when_combined_with_historical_filters(registry, arguments, has_note):
    assert any("aberta_como_mei" in note for note in registry.count(**arguments).notes) == has_note


def test_an_unknown_option_matches_neither_value_and_a_note_says_so(tmp_path):
    registry = rfb_assets.open(extract_environment(tmp_path).data_paths.root)
    for field in ("mei", "simples", "aberta_como_mei"):
        matches = [registry.export(**{field: value}) for value in (True, False)]
        excluded = set(registry.export()["cnpj_completo"]).difference(*(table["cnpj_completo"] for table in matches))
        assert excluded == {make_cnpj("98000002")}
        assert "Simples file this month: 1." in matches[1].notes[-1]
        assert list(registry.count(field))[-1]["estabelecimentos"] == 1


def test_an_unknown_option_is_named_on_the_command_line_and_false_in_the_star(tmp_path):
    cli, cnpj = CommandRunner(extract_environment(tmp_path)), make_cnpj("98000002")
    assert ["opcao_mei", "unknown"] in [line.split() for line in cli("lookup", cnpj).stdout.splitlines()]
    cli("export", "--star", "--out", tmp_path / "star")
    [fact] = [
        row for row in read_parquet_rows(tmp_path / "star/fct_estabelecimentos.parquet") if row["cnpj_completo"] == cnpj
    ]
    assert fact in cli.read_table("fct_estabelecimentos")
