import io
import os
import signal
import subprocess
from contextlib import suppress
from datetime import date
from types import SimpleNamespace

import dagster as dg
import openpyxl
import pytest
from typer.testing import CliRunner

from rfb_assets.cli import app
from rfb_assets.data_store import open_data_store
from rfb_assets.errors import RfbError
from rfb_assets.month import Month
from rfb_assets.queries.requests import ChangesRequest
from rfb_assets.s3.push import push_data_directory
from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.files import list_files, remove_path
from rfb_assets.storage.releases import roll_back_catalog
from rfb_assets.storage.retention import prune_data_directory
from rfb_assets.watchlists.alerts import update_alerts
from rfb_assets.watchlists.editing import save_watchlist
from rfb_assets.watchlists.store import WatchlistStore
from tests.history.small_history import SmallHistory, build_cnpj
from tests.queries.conftest import read_parquet_rows
from tests.support.notification_servers import SECRET
from tests.support.pipeline import BIN, run_rfb

JULY = Month("2026-07")


def read_registry(environment):
    paths = Catalog.read(environment.data_paths).current.get_registry_paths(environment.data_paths)
    return {row["cnpj_completo"]: row for row in read_parquet_rows(*paths)}


@pytest.fixture(scope="session")
def supplier_cases(june, released):
    """Return both months' registries, a supplier that closes in July, and one whose record does not change."""
    before, after = read_registry(june), read_registry(released)
    active = [cnpj for cnpj, row in sorted(before.items()) if row["sk_situacao_cadastral"] == 2 and cnpj in after]
    closed = next(cnpj for cnpj in active if after[cnpj]["sk_situacao_cadastral"] == 8)
    unchanged = next(cnpj for cnpj in active if before[cnpj] | {"idade_anos": 0} == after[cnpj] | {"idade_anos": 0})
    return SimpleNamespace(before=before, after=after, closed=closed, unchanged=unchanged)


@pytest.fixture
def supplier_file(supplier_cases, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["cnpj", "contrato", "vence", "valor"])
    workbook.active.append([supplier_cases.closed, "A-1", date(2027, 3, 1), 1500.5])
    workbook.active.append([supplier_cases.unchanged, "A-2", date(2027, 4, 1), 20])
    workbook.active.append(["529.982.247-25", "A-3", date(2027, 5, 1), 30])
    workbook.save(path := tmp_path / "fornecedores.xlsx")
    return path


@pytest.fixture
def july_copy(released, tmp_path):
    """Return a writable copy of the environment, without the Dagster instance that `rollback` would update."""
    environment = released.copy(tmp_path / "copy")
    remove_path(environment.data_paths.dagster_home)
    return environment


def run_command(environment, *arguments, **variables):
    result = CliRunner().invoke(app, list(map(str, arguments)), env=environment.env | variables, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def read_sheet(file):
    header, *rows = openpyxl.load_workbook(file)["dados"].values
    return [dict(zip(header, row, strict=True)) for row in rows]


def read_attachment(message):
    [part] = message.iter_attachments()
    return read_sheet(io.BytesIO(part.get_content()))


def get_report_path(environment, name="2026-07.xlsx"):
    return environment.data_paths.root / "relatorios" / "alertas" / "lista" / name


def test_a_closed_supplier_is_mailed_once_with_the_columns_of_its_list(
    july_copy, supplier_file, supplier_cases, mailbox
):
    run_command(july_copy, "watch", "add", "lista", "--file", supplier_file, "--notify", mailbox.url)
    supplier_file.unlink()
    update_alerts(july_copy.load_settings())
    assert mailbox.messages == []  # July was released before the watchlist was added
    for _ in range(2):
        update_alerts(july_copy.load_settings(), JULY)
    [message] = mailbox.messages
    rows = read_attachment(message)
    assert rows == read_sheet(get_report_path(july_copy))
    assert {row["cnpj_completo"] for row in rows} == {supplier_cases.closed}
    [closing] = [row for row in rows if row["tipo"] == "baixa"]
    assert (closing["contrato"], closing["vence"].date(), closing["valor"]) == ("A-1", date(2027, 3, 1), 1500.5)
    assert "baixa ATIVA -> BAIXADA" in message.get_body().get_content()
    assert "982.247" not in message.get_body().get_content()
    output = run_command(july_copy, "watch", "show", "lista") + run_command(july_copy, "watch", "list")
    assert "(mailto://...) was sent" in output and "cnpjs: 3 entries" in output and SECRET not in output


def test_a_saved_search_reports_the_establishments_that_newly_meet_it(july_copy, supplier_cases):
    def list_matches(registry):
        return {cnpj for cnpj, row in registry.items() if row["uf"] == "SP" and row["sk_situacao_cadastral"] == 2}

    run_command(july_copy, "watch", "add", "lista", "--uf", "SP", "--situacao", "ativa")
    update_alerts(july_copy.load_settings(), JULY)
    expected = list_matches(supplier_cases.after) - list_matches(supplier_cases.before)
    assert {row["cnpj_completo"] for row in read_sheet(get_report_path(july_copy))} == expected != set()


def test_a_list_without_changes_gets_a_spreadsheet_and_no_message_until_it_is_replaced(
    july_copy, supplier_cases, supplier_file, mailbox, tmp_path
):
    (path := tmp_path / "lista.txt").write_text(supplier_cases.unchanged)
    run_command(july_copy, "watch", "add", "lista", "--file", path, "--notify", mailbox.url)
    run_command(july_copy, "watch", "retry", "lista")
    assert (read_sheet(get_report_path(july_copy)), mailbox.messages) == ([], [])
    for file in (supplier_file, path):
        run_command(july_copy, "watch", "add", "lista", "--file", file, "--replace")
        run_command(july_copy, "watch", "retry", "lista")
    assert len(mailbox.messages) == 2 and mailbox.subjects[1] == "lista: 0 changes in 2026-07 (correction)"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lista"], "Expected a list"),
        (["lista", "--municipio", "Fundãoo"], "Fundãoo"),
        (["lista", "--tipo", "fechou"], "'fechou' is not one of"),
    ],
)
def test_an_invalid_selection_is_rejected_when_it_is_added(july_copy, arguments, message):
    with pytest.raises(RfbError, match=message):
        run_command(july_copy, "watch", "add", *arguments)
    assert "no watchlists" in run_command(july_copy, "watch", "list")


def test_a_watchlist_that_fails_is_reported_and_does_not_stop_the_others(july_copy, supplier_file, mailbox):
    for name in ("a", "lista"):
        run_command(july_copy, "watch", "add", name, "--file", supplier_file, "--notify", mailbox.url)
    (july_copy.data_paths.watchlists / "a" / "selecao.json").write_text("{")
    for _ in range(2):
        update_alerts(july_copy.load_settings(), JULY)
    assert len(mailbox.messages) == 2 and mailbox.subjects[0] == "a: the changes of 2026-07 could not be listed"
    assert "Alert 2026-07.1 of a has no spreadsheet" in run_command(july_copy, "status")


def test_a_rollback_withdraws_a_sent_alert_and_cancels_an_unsent_one(july_copy, supplier_file, mailbox, webhook):
    run_command(
        july_copy, "watch", "add", "lista", "--file", supplier_file, "--notify", mailbox.url, "--notify", webhook.url
    )
    webhook.failure_statuses = [500] * 3
    update_alerts(july_copy.load_settings(), JULY)
    assert "#2 (json://...) failed on attempt 1" in run_command(july_copy, "status")
    assert "Withdrew the alert of 2026-07 of watchlist lista" in run_command(july_copy, "rollback")
    update_alerts(july_copy.load_settings())
    assert (mailbox.subjects[1:], webhook.payloads) == (["lista: the alert of 2026-07 was withdrawn"], [])
    assert not get_report_path(july_copy).exists()
    assert read_sheet(get_report_path(july_copy, "2026-07.retirado.xlsx")) == read_attachment(mailbox.messages[0])
    assert "(withdrawn)" in run_command(july_copy, "watch", "show", "lista")
    assert "failed on attempt" not in run_command(july_copy, "status")


def test_a_rollback_that_crashed_before_its_withdrawal_is_completed_later(july_copy, supplier_file, mailbox):
    run_command(july_copy, "watch", "add", "lista", "--file", supplier_file, "--notify", mailbox.url)
    update_alerts(july_copy.load_settings(), JULY)
    roll_back_catalog(july_copy.data_paths, None)
    update_alerts(july_copy.load_settings())
    assert mailbox.subjects[1:] == ["lista: the alert of 2026-07 was withdrawn"]


@pytest.mark.journey
def test_alerts_survive_a_prune_and_are_restored_from_a_bucket(
    july_copy, supplier_file, mailbox, bucket_client, tmp_path
):
    run_command(july_copy, "watch", "add", "lista", "--file", supplier_file, "--notify", mailbox.url)
    settings = july_copy.load_settings(
        rfb_meses_retidos=1, rfb_s3_apenas_gold=False, **bucket_client.credential_settings
    )
    update_alerts(settings, JULY)
    assert prune_data_directory(july_copy.data_paths, settings)
    push_data_directory(july_copy.data_paths, settings, bucket_client.url)
    assert not any(SECRET.encode() in content for content in bucket_client.read_contents().values())

    restored = july_copy.load_settings(
        raiz_dados=bucket_client.url, raiz_dados_local=tmp_path / "new", **bucket_client.credential_settings
    )
    open_data_store(restored).pull_state()
    update_alerts(restored, JULY)
    [message] = mailbox.messages
    assert read_sheet(get_report_path(restored)) == read_sheet(get_report_path(july_copy)) == read_attachment(message)


def test_a_month_without_an_alert_is_caught_up_and_a_backfill_notifies_nobody(released, tmp_path, webhook):
    history, cnpj = SmallHistory(released, tmp_path / "dados"), build_cnpj(1)
    history.release_month("2026-01", {cnpj: {}})
    request = ChangesRequest.parse(cnpjs=[cnpj])
    save_watchlist(WatchlistStore(history.settings), "lista", request, [webhook.url])
    history.release_months({"2026-03": {cnpj: {"status": 4}}, "2026-04": {cnpj: {"status": 8}}})
    update_alerts(history.settings, Month("2026-04"))
    history.release_month("2026-02", {cnpj: {"porte": 3}})
    update_alerts(history.settings, Month("2026-02"))
    assert [payload["title"][-7:] for payload in webhook.payloads] == ["2026-03", "2026-04"]
    assert "since 2026-01" in webhook.payloads[0]["message"]
    assert [row["tipo"] for row in read_sheet(get_report_path(history, "2026-02.xlsx"))] == ["porte"]


class SimulatedCrashError(BaseException):
    """Raised in place of a kill. No code catches it, and `atomic_write` only deletes its temporary file."""


@pytest.mark.journey
def test_a_crash_before_any_write_neither_loses_nor_repeats_an_alert(july_copy, supplier_file, mailbox, monkeypatch):
    run_command(july_copy, "watch", "add", "lista", "--file", supplier_file, "--notify", mailbox.url)
    settings, replace = july_copy.load_settings(), os.replace
    for crash_index in range(20):
        mailbox.messages.clear()
        for directory in ("_listas/lista/alertas", "_listas/lista/entregas", "relatorios/alertas"):
            remove_path(july_copy.data_paths.root / directory)
        replaced_paths = []

        def replace_or_crash(source, target, crash_index=crash_index, replaced_paths=replaced_paths):
            if "lista" in str(target).rpartition("dados")[2]:
                replaced_paths.append(target)
                if len(replaced_paths) == crash_index + 1:
                    raise SimulatedCrashError
            replace(source, target)

        with monkeypatch.context() as patch, suppress(SimulatedCrashError):
            patch.setattr(os, "replace", replace_or_crash)
            update_alerts(settings, JULY)
        update_alerts(settings, JULY)
        [message] = mailbox.messages
        assert read_attachment(message) == read_sheet(get_report_path(july_copy))
        if len(replaced_paths) <= crash_index:
            break
    assert 4 < crash_index < 19


@pytest.mark.journey
def test_a_killed_and_resumed_run_mails_a_closed_supplier_once(
    june, tmp_path, supplier_file, supplier_cases, mailbox, webhook
):
    environment = june.copy(tmp_path / "copy")
    env = environment.env | {"RFB_ESPERA_S": "0"}
    run_rfb(env, "watch", "add", "lista", "--file", supplier_file, "--notify", mailbox.url, "--notify", webhook.url)

    # The run is killed after the server receives the message, and before the delivery is recorded as sent.
    with subprocess.Popen([BIN / "rfb", "run"], env=os.environ | env, cwd=BIN, stderr=subprocess.DEVNULL) as process:
        mailbox.on_message = process.kill
    assert (process.returncode, webhook.payloads) == (-signal.SIGKILL, [])

    mailbox.on_message, webhook.failure_statuses = lambda: None, [503] * 6
    output = run_rfb(env, "run").output  # a failed delivery does not fail the run
    status = run_rfb(env, "status", "--check", check=False)
    assert status.returncode == 1 and "HTTP 503" in status.output and "may not have arrived" in status.output
    assert Catalog.read(environment.data_paths).current.month == JULY
    evaluation = read_delivery_check(environment)
    assert not evaluation.passed and "HTTP 503" in evaluation.description

    output += run_rfb(env, "run").output
    run_rfb(env, "watch", "retry", "lista", "--dismiss")
    assert read_delivery_check(environment).passed
    [message], [_] = mailbox.messages, webhook.payloads
    assert (supplier_cases.closed, "baixa") in [(row["cnpj_completo"], row["tipo"]) for row in read_attachment(message)]
    files_with_secret = [
        path for path in list_files(environment.data_paths.root) if SECRET.encode() in path.read_bytes()
    ]
    assert files_with_secret == [environment.data_paths.secrets_directory / "lista.json"]
    assert SECRET not in output + status.output


def read_delivery_check(environment):
    with dg.DagsterInstance.from_config(str(environment.data_paths.dagster_home)) as instance:
        key = dg.AssetCheckKey(dg.AssetKey("alertas"), "alerts_delivered")
        return instance.get_latest_asset_check_evaluation_record(key).evaluation
