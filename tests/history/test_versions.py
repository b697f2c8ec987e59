"""Row versions: past months, filters on the values of that time, and the two blocking checks."""

import os
import subprocess
import sys

import pytest

import rfb_assets
from rfb_assets.history import version_writer
from rfb_assets.history.columns import REGISTRY_COLUMNS
from rfb_assets.history.feed_writer import update_history
from rfb_assets.history.version_writer import VersionCheckError
from rfb_assets.queries.record import MISSING_STREETS_NOTE
from rfb_assets.s3.push import push_data_directory
from rfb_assets.storage.catalog import Catalog
from tests.explorer.conftest import get_element_text, open_explorer_client
from tests.history.small_history import FUNDAO, SmallHistory, build_cnpj
from tests.queries.conftest import capture_error, parse_csv_rows, read_parquet_rows, strip_punctuation
from tests.support.pipeline import CHECKOUT
from tests.support.releases import overwrite_in_place

MAY, JUNE, JULY, AUGUST, SEPTEMBER, OCTOBER = (f"2026-{month:02}" for month in range(5, 11))
REMOVED, MOVED, CLOSED, INAPT, SOLE_TRADER, HEAD_OFFICE, *REJECTED = (
    build_cnpj(10_203_041 * digit) for digit in range(1, 10)
)
BRANCH = build_cnpj(int(HEAD_OFFICE[:8]), 2)
UNREADABLE = {"rejected": "estabelecimentos"}
NEW_NAME, IN_FUNDAO = (
    {"razao_social": "OFICINA VERDE LTDA"},
    {"municipality": FUNDAO, "bairro": "TIMBUI", "cep": "29185000"},
)
OLD_DISTRICT = {"bairro": "VILA VELHA", "cep": "01002000"}
# The values of each establishment in May, June, August, September and October. July is not released.
TIMELINES = {
    REMOVED: [{}, NEW_NAME, None, None, None],
    MOVED: [OLD_DISTRICT, OLD_DISTRICT | NEW_NAME, *[IN_FUNDAO | NEW_NAME] * 3],
    CLOSED: [{}, NEW_NAME, *[NEW_NAME | {"status": 8}] * 3],
    INAPT: [{"status": 4}, {}, {}, {}, {}],
    SOLE_TRADER: [{"numero": "7701"}, {"numero": "7702"}, {"numero": "7702"}, *[{"nature": 2135}] * 2],
    HEAD_OFFICE: [{}, {}, UNREADABLE, {"status": 8}, {"status": 8}],
    BRANCH: [{}] * 5,
    REJECTED[0]: [{}, UNREADABLE, UNREADABLE, IN_FUNDAO, IN_FUNDAO],
    REJECTED[1]: [{}, {"rejected": "empresas"}, *[NEW_NAME] * 3],
    REJECTED[2]: [{}, UNREADABLE, None, None, None],
}


@pytest.fixture(scope="module")
def five_month_history(released, tmp_path_factory):
    return SmallHistory(released, tmp_path_factory.mktemp("history") / "dados").release_months(
        {
            month: {cnpj: values[index] for cnpj, values in TIMELINES.items() if values[index] is not None}
            for index, month in enumerate((MAY, JUNE, AUGUST, SEPTEMBER, OCTOBER))
        }
    )


@pytest.fixture(scope="module")
def registry(five_month_history):
    return five_month_history.open_registry()


@pytest.mark.parametrize("filters", [{"situacao": "ativa"}, {"porte": "micro"}, {"mei": False}])
def test_a_filter_matches_an_establishment_that_left_the_registry(five_month_history, filters):
    changes = five_month_history.list_changes(**filters)
    assert {(JUNE, REMOVED, "razao_social"), (AUGUST, REMOVED, "removido")} <= set(changes)


@pytest.mark.parametrize(
    ("old", "new"), [({"bairro": "Vila Velha"}, {"bairro": "Timbuí"}), ({"cep": "01002"}, {"cep": "29185"})]
)
def test_a_location_filter_sees_the_values_of_that_month(five_month_history, old, new):
    assert five_month_history.list_changes(**old) == [(JUNE, MOVED, "razao_social"), (AUGUST, MOVED, "municipio")]
    assert five_month_history.list_changes(cnpjs=MOVED, **new) == [(AUGUST, MOVED, "municipio")]


def test_a_skipped_month_changes_no_earlier_result_and_is_named(five_month_history, registry):
    assert (JUNE, CLOSED, "razao_social") in five_month_history.list_changes(situacao="ativa")
    assert five_month_history.list_changes(cnpjs=CLOSED, situacao="baixada") == [(AUGUST, CLOSED, "baixa")]
    changes = registry.changes(CLOSED, desde=JUNE, ate=AUGUST)
    assert [(row["mes_anterior"], row["situacao"]) for row in list(changes)] == [(MAY, "ATIVA"), (JUNE, "BAIXADA")]
    assert any(note.startswith(f"Changes of {AUGUST}, since {JUNE}") for note in changes.notes)


def test_a_change_during_a_rejection_is_listed_when_the_record_is_next_readable(five_month_history):
    assert five_month_history.list_changes(cnpjs=REJECTED) == [
        (AUGUST, REJECTED[1], "razao_social"),
        (AUGUST, REJECTED[2], "removido"),
        (SEPTEMBER, REJECTED[0], "municipio"),
    ]


def test_a_branch_lists_the_closing_of_its_head_office(registry):
    [row] = list(registry.changes(BRANCH, desde=MAY))
    assert (row["mes_referencia"], row["tipo"], row["valor_anterior"], row["valor_novo"]) == (
        *(SEPTEMBER, "situacao_matriz", "ATIVA", "BAIXADA"),
    )


@pytest.mark.parametrize("entry", [REMOVED, "10.203.041"])
def test_a_lookup_gives_the_last_record_of_a_removed_establishment(registry, entry):
    [row] = list(registry.lookup(entry))
    assert (row["resultado"], row["razao_social"]) == ("removido", "OFICINA VERDE LTDA")
    assert row["alerta"] == f"FORA DO CADASTRO DESDE {AUGUST}" and AUGUST in row["observacao"]
    assert [row["resultado"] for row in list(registry.lookup([entry, REJECTED[2]], month=JUNE))] == [
        "encontrado",
        "ilegivel",
    ]


def test_the_side_saiu_of_an_active_filter_lists_no_active_establishment(five_month_history, tmp_path):
    (tmp_path / "suppliers.txt").write_text("\n".join(TIMELINES))
    arguments = ("--file", tmp_path / "suppliers.txt", "--from", MAY, "--situacao", "ativa", "--lado", "saiu")
    rows = parse_csv_rows(five_month_history.cli("changes", *arguments).stdout)
    assert {strip_punctuation(row["cnpj_completo"]) for row in rows} == {REMOVED, CLOSED, HEAD_OFFICE, REJECTED[2]}


def test_a_street_that_is_hidden_now_is_in_no_file_of_gold_and_no_past_month(five_month_history, registry):
    gold_text = str(
        [read_parquet_rows(path) for path in five_month_history.data_paths.gold.glob("*/mes*/dados.parquet")]
    )
    assert "'7701" not in gold_text and ", 770" not in gold_text
    assert five_month_history.list_changes(cnpjs=SOLE_TRADER)[0] == (JUNE, SOLE_TRADER, "endereco")
    assert "770" not in str(list(registry.changes(SOLE_TRADER, desde=MAY)))
    assert [row["numero"] for row in list(registry.lookup([SOLE_TRADER, MOVED], month=MAY))] == [None, "10"]
    assert list(registry.sql("from estabelecimentos where numero like '770%'", month=MAY)) == []
    [streets_path, *_] = (five_month_history.data_paths.history / "ruas_versoes").iterdir()
    assert "disabled" in capture_error(registry.sql, f"from '{streets_path}'", month=MAY).message


def test_a_pruned_month_is_searched_and_exported(five_month_history, registry, tmp_path):
    assert not five_month_history.releases[MAY].has_registry(five_month_history.data_paths)
    first_page = registry.search(month=MAY, limit=6)
    rows = list(first_page) + list(registry.search(month=MAY, limit=6, cursor=first_page.cursor))
    assert sorted(row["cnpj_completo"] for row in rows) == sorted(TIMELINES)
    assert [row["cnpj_completo"] for row in list(registry.search(bairro="Vila Velha", month=JUNE))] == [MOVED]
    assert registry.count("bairro", month=MAY)["estabelecimentos"] == [len(TIMELINES) - 1, 1]
    assert registry.export(tmp_path / "star", star=True, month=JUNE) == 8
    assert f'"{JUNE}"' in (tmp_path / "star" / "_versao.json").read_text()
    assert f"registry of {MAY}" in five_month_history.cli("count", "--month", MAY).stderr


def test_the_explorer_shows_a_past_month_a_gap_and_a_removed_establishment(five_month_history):
    with open_explorer_client(five_month_history.environment) as client:
        page = client.get_page(f"/empresa?cnpj={REMOVED}")
        assert page.select_one("#removed") and "Ativa" not in page.select_one(".status").text
        timeline = get_element_text(page.select_one(".timeline"))
        assert (
            "Entre junho de 2026 e agosto de 2026 Saiu do cadastro" in timeline
            and "AZUL LTDA → OFICINA VERDE" in timeline
        )
        page = client.get_page(f"/empresa?cnpj={MOVED}&month={MAY}")
        assert "maio de 2026" in page.select_one("#past-month").text and "VILA VELHA" in page.text
        assert "Mudou de cidade" in page.select_one(".timeline").text


@pytest.mark.parametrize(("is_gold_only", "expected_number"), [(False, "10"), (True, None)])
def test_a_past_month_is_read_from_a_bucket(five_month_history, machine_factory, is_gold_only, expected_number):
    machine = machine_factory()
    settings = machine.settings.model_copy(update={"rfb_s3_apenas_gold": is_gold_only})
    push_data_directory(five_month_history.data_paths, settings, machine.url)
    table = rfb_assets.open(machine.pull_gold().data_paths.root).lookup(MOVED, month=MAY)
    assert (table["bairro"], table["numero"]) == (["VILA VELHA"], [expected_number])
    assert (MISSING_STREETS_NOTE in table.notes) == is_gold_only


@pytest.mark.journey
@pytest.mark.parametrize("directory_name", ["estabelecimentos_versoes", "ruas_versoes", "fct_mudancas", "catalogo"])
def test_a_comparison_that_is_killed_is_completed_by_the_next(history_builder, directory_name):
    history_builder.release_month(MAY, {MOVED: {}})
    history_builder.release_month(JUNE, {MOVED: IN_FUNDAO}, compare=False)
    script = f"""
from rfb_assets.history.feed_writer import update_history
from rfb_assets.settings import Settings
from tests.support.crash import inject_fault
inject_fault("kill", lambda event, arguments: event == "os.rename" and "/{directory_name}" in str(arguments))
update_history((settings := Settings.load()).data_paths, settings)"""
    assert (
        subprocess.run(
            [sys.executable, "-c", script], cwd=CHECKOUT, env=os.environ | history_builder.environment.env
        ).returncode
        == -9
    )
    assert "not computed" in history_builder.cli.get_error_message("changes")
    update_history(history_builder.data_paths, history_builder.settings)
    assert history_builder.list_changes(uf="ES") == [(JUNE, MOVED, "municipio")]


def test_a_past_month_has_no_table_of_the_current_month(registry):
    assert f"The past month {MAY} has" in capture_error(registry.sql, "from bh_empresas", month=MAY).message
    assert capture_error(registry.count, month=JULY).suggestions == (MAY, JUNE)


def test_a_past_month_has_the_columns_of_the_registry(cli):
    assert list(cli.read_table("estabelecimentos")[0]) == REGISTRY_COLUMNS


def test_a_registry_is_kept_until_it_has_versions(history_builder):
    for month in (MAY, JUNE, JULY, AUGUST):
        history_builder.release_month(month, {MOVED: {"numero": month}}, compare=False)
    update_history(history_builder.data_paths, history_builder.settings)
    assert [row["numero"] for row in list(history_builder.open_registry().lookup(MOVED, month=MAY))] == [MAY]


def test_corrupt_versions_are_rejected_and_then_recomputed(history_builder):
    history_builder.release_months({MAY: {MOVED: {}}, JUNE: {MOVED: IN_FUNDAO}})
    overwrite_in_place(
        Catalog.read(history_builder.data_paths).get_feed_partition(JUNE).get_versions_path(history_builder.data_paths)
    )
    assert "`rfb run` repairs it" in history_builder.cli.get_error_message("changes")
    update_history(history_builder.data_paths, history_builder.settings)
    assert history_builder.list_changes(uf="ES") == [(JUNE, MOVED, "municipio")]


def test_a_month_is_not_read_until_the_next_is_compared(history_builder):
    history_builder.release_month(MAY, {SOLE_TRADER: {}})
    history_builder.release_month(JUNE, {SOLE_TRADER: {"nature": 2135}}, compare=False)
    assert f"--month {JUNE}" in history_builder.cli.get_error_message("lookup", SOLE_TRADER, "--month", MAY)


def test_a_feed_that_a_republication_replaced_loses_its_streets_too(history_builder):
    history_builder.release_months({MAY: {SOLE_TRADER: {}}, JUNE: {SOLE_TRADER: {"numero": "7701"}}})
    history_builder.release_months({JUNE: {SOLE_TRADER: {"numero": "7702"}}, JULY: {SOLE_TRADER: {"nature": 2135}}})
    rows = read_parquet_rows(*(history_builder.data_paths.history / "fct_mudancas").iterdir())
    assert [row["valor_novo"] for row in rows if row["tipo"] == "endereco"] == ["01001000"] * 2
    assert (history_builder.data_paths.history / "ruas_versoes").stat().st_mode & 0o077 == 0


def test_a_failed_check_does_not_block_a_later_month(history_builder):
    history_builder.release_month(MAY, {MOVED: {"razao_social": "CONTATO OFICINA@EXAMPLE.COM"}})
    history_builder.release_month(JUNE, {MOVED: {}}, compare=False)
    with pytest.raises(VersionCheckError, match=f"of {JUNE} failed"):
        history_builder.release_month(JULY, {MOVED: IN_FUNDAO})
    assert history_builder.list_changes() == [(JULY, MOVED, "municipio")]


def test_versions_with_personal_data_are_not_stored(history_builder):
    history_builder.release_month(MAY, {MOVED: {"razao_social": "CONTATO OFICINA@EXAMPLE.COM"}})
    with pytest.raises(VersionCheckError, match=r"no_personal_data.*e-mail, in razao_social"):
        history_builder.release_month(JUNE, {MOVED: {}})
    assert not Catalog.read(history_builder.data_paths).feed_partitions and not list(
        history_builder.data_paths.root.rglob("*_versoes/*")
    )


@pytest.mark.parametrize("fault", ["from ({}) where lado = 'novo'", "select * replace ('00000000' as cep) from ({})"])
def test_versions_that_do_not_reconcile_are_not_stored(history_builder, monkeypatch, fault):
    write_history = version_writer.write_history
    monkeypatch.setattr(
        version_writer,
        "write_history",
        lambda connection, query, *rest: write_history(
            connection, fault.format(query) if " cep" in query else query, *rest
        ),
    )
    with pytest.raises(VersionCheckError, match="reconciles_with_registries"):
        history_builder.release_months({MAY: {MOVED: {}}, JUNE: {MOVED: IN_FUNDAO}})
    assert not Catalog.read(history_builder.data_paths).feed_partitions and not list(
        history_builder.data_paths.root.rglob("*_versoes/*")
    )
