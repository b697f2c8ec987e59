"""Test the sanction assets through Dagster, and the table's replicas."""

import dagster as dg
import pytest

import rfb_assets
from rfb_assets.defs.builder import build_all_definitions
from rfb_assets.queries.requests import ChangesRequest
from rfb_assets.settings import Settings
from rfb_assets.synthetic.sanctions import build_sanction_row, generate_sanctions, write_sanction_lists
from rfb_assets.watchlists.editing import save_watchlist
from rfb_assets.watchlists.store import WatchlistStore
from tests.sanctions.test_refresh import serve_lists
from tests.support.pipeline import compute_gold_digest, materialize_assets, read_gold_version, run_rfb
from tests.support.servers import StubResponse
from tests.watchlists.conftest import bucket_client, mailbox, s3_server  # noqa: F401

pytestmark = pytest.mark.journey


def test_the_assets_and_the_daily_schedule_exist_only_with_the_setting():
    keys = {dg.AssetKey("sancoes"), dg.AssetKey("alertas_sancoes")}
    disabled, enabled = (build_all_definitions(Settings.load(rfb_sancoes=value)) for value in (False, True))
    assert not disabled.schedules and not keys & set(disabled.resolve_all_asset_keys())
    [schedule] = enabled.schedules
    assert (schedule.cron_schedule, schedule.default_status) == ("0 7 * * *", dg.DefaultScheduleStatus.RUNNING)
    assert enabled.resolve_job_def(schedule.job_name).asset_layer.executable_asset_keys == keys


def test_with_the_setting_off_no_request_is_made_and_gold_is_unchanged(june, tmp_path):
    environment = june.copy(tmp_path)
    with serve_lists(tmp_path) as (url, paths):
        materialize_assets(environment.env | {"CGU_ORIGEM": url}, "*", "2026-06")
    assert paths == [] and compute_gold_digest(environment.data_paths) == compute_gold_digest(june.data_paths)


def test_a_blocked_list_does_not_stop_the_month_and_a_later_run_alerts(june, sample_companies, tmp_path, mailbox):  # noqa: F811
    environment = june.copy(tmp_path)
    env = environment.env | {"RFB_SANCOES": "true", "RFB_ESPERA_S": "0"}

    def get_status():
        registry = rfb_assets.open(environment.data_paths.root, rfb_sancoes=True)
        return registry.lookup(sample_companies.clean)[0]["situacao_sancoes"]

    with serve_lists(tmp_path, StubResponse(403)) as (url, _):
        assert "this machine is blocked" in run_rfb(env | {"CGU_ORIGEM": url}, "run").output
    assert (read_gold_version(environment.data_paths)["mes_referencia"], get_status()) == ("2026-07", "desconhecida")
    assert "Sanctions are unknown" in run_rfb(env, "status").output

    request = ChangesRequest.parse(cnpjs=[sample_companies.clean])
    save_watchlist(WatchlistStore(environment.load_settings()), "lista", request, [mailbox.url])
    write_sanction_lists(tmp_path / "cgu", rows := sample_companies.build_rows())
    with serve_lists(tmp_path / "cgu") as (url, _):
        materialize_assets(env | {"CGU_ORIGEM": url}, "*", "2026-07")
        assert get_status() == "nada_consta"
        write_sanction_lists(tmp_path / "cgu", [*rows, build_sanction_row("CEIS", 9, sample_companies.clean, "D")])
        assert "There is nothing new" in run_rfb(env | {"CGU_ORIGEM": url}, "run").output
    assert get_status() == "vigente"
    assert [subject for subject in mailbox.subjects if "sanction" in subject] == ["lista: 1 new sanction"]


def test_generated_sanctions_reach_the_bucket_and_another_machine(
    environment_without_lists,
    june,
    tmp_path,
    bucket_client,  # noqa: F811
):
    (source := tmp_path / "fonte").mkdir()
    (source / "rfb").symlink_to(june.rfb)
    cnpjs = generate_sanctions(source)
    credentials = bucket_client.credential_settings
    env = environment_without_lists.env | {name.upper(): value for name, value in credentials.items()}
    run_rfb(env | {"CGU_ORIGEM": str(source / "cgu"), "RFB_DESTINO_S3": bucket_client.url}, "refresh-sanctions")
    assert "gold/sancoes.parquet" in bucket_client.list_keys("gold")
    registry = rfb_assets.open(bucket_client.url, raiz_dados_local=tmp_path / "other machine", **credentials)
    assert len(cnpjs) > 50 and set(registry.lookup(cnpjs)["situacao_sancoes"]) == {"vigente"}
