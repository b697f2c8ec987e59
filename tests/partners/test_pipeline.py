"""Test enabling and disabling RFB_SOCIOS, and the partners' tables, checks, feed, rollback and retention."""

import csv
import io
import re
import shutil
import zipfile
from collections import Counter

import duckdb
import pytest

from rfb_assets.dbt_runner.dag import load_enabled_nodes
from rfb_assets.errors import BlockingCheckError
from rfb_assets.ingestion.rfb import RfbIngestion
from rfb_assets.month import Month
from rfb_assets.pipeline.scheduler import Scheduler
from rfb_assets.source_schemas import ALL_RFB_ENTITIES, PARTNERS
from rfb_assets.sources import open_rfb_source
from rfb_assets.storage.catalog import Catalog, Overrides
from rfb_assets.storage.files import list_files
from rfb_assets.storage.retention import prune_data_directory
from rfb_assets.synthetic import generate_months
from tests.conftest import FIRST_MONTH
from tests.partners.support import HOLDINGS, OWNER, build_partner_lines, write_partner_zips
from tests.support.pipeline import REFERENCE, compute_gold_digest, materialize_assets, query_gold, run_rfb
from tests.support.servers import FaultConfig, run_webdav_server
from tests.transform.harness import corrupt_table, open_build, run_nodes

JULY = Month("2026-07")
PARTNER_TABLES = {"bridge_participacao", "socios_rejeitados"}


def evaluate_june(environment, **settings):
    scheduler = Scheduler.from_settings(environment.load_settings(rfb_espera_s=0, **settings))
    decision = scheduler.evaluate_months([FIRST_MONTH])[0]
    return decision.is_pending, decision.reason


def ingest_entities(environment, **overrides):
    settings = environment.load_settings(**overrides)
    source = open_rfb_source(settings)
    ingestion = RfbIngestion(environment.data_paths, source, source.list_files(FIRST_MONTH), settings, Overrides())
    return ingestion.run([entity for entity in ALL_RFB_ENTITIES.values() if settings.rfb_socios or entity != PARTNERS])


def test_enabling_partners_converts_and_builds_only_the_partners(partners_environment, june):
    log = (partners_environment.data_paths.root.parent / "run.log").read_text(encoding="utf-8")
    partner_node_count = len(load_enabled_nodes(True)) - len(load_enabled_nodes(False))
    assert "Converting 10 zips" in log
    assert re.findall(r"dbt has (\d+) models", log) == [str(partner_node_count)]
    before, after = (compute_gold_digest(environment.data_paths) for environment in (june, partners_environment))
    assert after.keys() - before.keys() == {*PARTNER_TABLES, "sancoes"}
    assert after.items() >= before.items()


def test_the_bridge_has_each_corporate_link_once_and_no_sole_traders_name(partners_environment, roots_by_name):
    query = "select cnpj_raiz, cnpj_raiz_socio, razao_social_socio is null from bridge_participacao"
    links = [*HOLDINGS, ("child", "child"), ("same_name", "sole_trader")]
    assert sorted(query_gold(partners_environment.data_paths, query)) == sorted(
        (roots_by_name[company], roots_by_name[partner], partner == "sole_trader") for company, partner in links
    )
    rejected = query_gold(partners_environment.data_paths, "select distinct cnpj_raiz from socios_rejeitados")
    assert set(rejected) == {(roots_by_name["unreadable"],), (roots_by_name["crowded"],), (None,)}


def test_the_scheduler_follows_the_setting_and_repairs_the_restricted_table(partners_environment, tmp_path):
    environment = partners_environment.copy(tmp_path)
    assert evaluate_june(environment, rfb_socios=True) == (False, "released, and its files are unchanged")
    assert evaluate_june(environment) == (True, "RFB_SOCIOS was switched off")
    next(environment.data_paths.restricted.rglob("fatia_03.parquet")).unlink()
    assert evaluate_june(environment, rfb_socios=True) == (
        True,
        "its restricted table of partners is missing or corrupt",
    )


def test_a_month_without_every_socios_zip_is_incomplete_only_with_the_setting_on(june, cnpjs_by_name, tmp_path):
    environment = june.copy(tmp_path)
    write_partner_zips(environment.rfb / FIRST_MONTH, build_partner_lines(cnpjs_by_name))
    (environment.rfb / FIRST_MONTH / "Socios7.zip").unlink()
    assert evaluate_june(environment) == (False, "released, and its files are unchanged")
    assert evaluate_june(environment, rfb_socios=True) == (False, "incomplete, lacking Socios7.zip")
    with pytest.raises(BlockingCheckError, match=r"lacks Socios7.zip\. .* unset RFB_SOCIOS"):
        ingest_entities(environment, rfb_socios=True)


def test_too_many_rejects_block_the_month_until_the_setting_is_off(june, cnpjs_by_name, tmp_path):
    environment = june.copy(tmp_path)
    write_partner_zips(environment.rfb / FIRST_MONTH, [*build_partner_lines(cnpjs_by_name), *['"12345678";"2"'] * 6])
    assert [result.asset for result in ingest_entities(environment, rfb_socios=True) if not result.passed] == [
        "raw/rfb/socios"
    ]
    with pytest.raises(BlockingCheckError, match="The latest socios"):
        open_build(environment, FIRST_MONTH, rfb_socios=True)
    ingest_entities(environment)
    build = open_build(environment, FIRST_MONTH)
    assert build.inputs.build_key == Catalog.read(environment.data_paths).current.build_key


def test_pruning_with_the_setting_off_leaves_names_only_in_raw(partners_environment, settings, tmp_path, caplog):
    environment = partners_environment.copy(tmp_path)
    data_paths = environment.data_paths
    shutil.copytree(settings.rfb_pasta_indice, data_paths.derived)
    prune_data_directory(data_paths, environment.load_settings(rfb_socios=True))
    assert len(list(data_paths.restricted.iterdir())) == 1
    prune_data_directory(data_paths, environment.load_settings())
    directories = {path for name in ("socios", "socios_por_pessoa") for path in data_paths.root.rglob(f"{name}/")}
    assert directories == {data_paths.raw / "rfb/socios", data_paths.raw / "_rejeitos/socios"}
    assert all(str(directory) in caplog.text for directory in directories)


def read_generated_partners(month_directory):
    for path in sorted(month_directory.glob("Socios*.zip")):
        with zipfile.ZipFile(path) as archive:
            yield from csv.reader(io.StringIO(archive.read(archive.namelist()[0]).decode("latin-1")), delimiter=";")


def test_the_generator_adds_partners_without_changing_the_other_zips(tmp_path):
    options = {"first_month": JULY, "months": 2, "establishments": 5000, "seed": 3}
    generate_months(tmp_path / "together", entities=ALL_RFB_ENTITIES, **options)
    generate_months(tmp_path / "apart", **options)
    generate_months(tmp_path / "apart", entities=["socios"], **options)
    single_run_files, two_run_files = (
        [path.read_bytes() for path in list_files(tmp_path / name / "rfb")] for name in ("together", "apart")
    )
    assert single_run_files == two_run_files
    for month, document_length in {"2026-07": 14, "2026-08": 8}.items():
        rows = list(read_generated_partners(tmp_path / "apart/rfb" / month))
        assert len(rows) / 5000 == pytest.approx(28.5 / 73.4, rel=0.1)
        assert Counter(map(len, rows))[11] == len(rows) - 1
        owners = {
            row[0]: {other[3][:8] for other in rows if other[:2] == [row[0], "1"]} for row in rows if row[1] == "1"
        }
        assert {len(row[3]) for row in rows if row[1] == "1"} == {document_length}
        assert any(a != b and a in owners.get(c, ()) for a in owners for b in owners[a] for c in owners.get(b, ()))


@pytest.mark.journey
def test_each_blocking_check_of_the_partners_can_fail(partners_environment, tmp_path):
    build = open_build(partners_environment.copy(tmp_path), FIRST_MONTH, rfb_socios=True)
    checks = [
        node.name
        for node in build.nodes.values()
        if node.is_test and node.blocking and node.id not in load_enabled_nodes(False)
    ]
    corrupt_table(build, "socios", "select * replace (1::tinyint as faixa_etaria) from t")
    corrupt_table(
        build, "bridge_participacao", f"select t.* replace ('{OWNER.cpf}' as razao_social_socio) from t, range(2)"
    )
    corrupt_table(build, "socios_rejeitados", f"select *, '{OWNER.name}' as nome_socio from t")
    assert {name: result.status for name, result in run_nodes(build, *checks).items()} == dict.fromkeys(checks, "fail")
    assert len(checks) == 4


@pytest.mark.journey
def test_the_real_rows_load(partners_environment, tmp_path):
    if not (path := REFERENCE / "socios/Socios0.zip").exists():
        pytest.skip("the real sample is not beside this checkout")
    environment = partners_environment.copy(tmp_path)
    with zipfile.ZipFile(path) as archive:
        write_partner_zips(
            environment.rfb / FIRST_MONTH, archive.read(archive.namelist()[0]).decode("latin-1").splitlines()
        )
    run_rfb(environment.env | {"RFB_SOCIOS": "true"}, "run", "--month", FIRST_MONTH)
    rows = list(read_generated_partners(path.parent))
    links = query_gold(environment.data_paths, "select cnpj_raiz, cnpj_raiz_socio from bridge_participacao")
    assert set(links) == {(row[0], row[3][:8]) for row in rows if row[1] == "1"}
    assert query_gold(environment.data_paths, "from socios_rejeitados") == []
    build_key = Catalog.read(environment.data_paths).current.build_key
    partners = duckdb.read_parquet(str(environment.data_paths.restricted / f"*.{build_key}/socios/*.parquet"))
    assert partners.aggregate("count(*), count(nome_socio), count(dat_entrada)").fetchall() == [
        (10_000, sum(row[10] not in "12" for row in rows), 10_000)
    ]


@pytest.mark.journey
def test_a_month_is_downloaded_compared_rolled_back_and_switched_off(
    partners_environment, cnpjs_by_name, roots_by_name, tmp_path
):
    """July has roots where June has full CNPJs, and one partner joins and another leaves."""
    environment, faults = partners_environment.copy(tmp_path), FaultConfig(disconnect_rate=0.2)
    data_paths = environment.data_paths
    holdings = [*(pair for pair in HOLDINGS if pair != ("child", "co_owner")), ("sibling", "co_owner")]
    # The rejected record of cycle1 must not be reported as a removed partner.
    lines = [
        line[:40] + '"' if line.startswith(f'"{roots_by_name["cycle1"]}"') else line
        for line in build_partner_lines(cnpjs_by_name, holdings, 8)
    ]
    write_partner_zips(environment.rfb / JULY, lines)
    with run_webdav_server(environment.rfb, faults) as url:
        run_rfb(environment.env | {"RFB_SOCIOS": "true", "RFB_ORIGEM": url}, "run", "--month", JULY)
    query = (
        "select tipo, cnpj_completo, valor_anterior, valor_novo from fct_mudancas where tipo like '%socio' order by 1"
    )
    assert query_gold(data_paths, query) == [
        ("entrada_socio", cnpjs_by_name["sibling"], None, roots_by_name["co_owner"]),
        ("saida_socio", cnpjs_by_name["child"], roots_by_name["co_owner"], None),
    ]

    run_rfb(environment.env | {"RFB_SOCIOS": "true"}, "rollback")
    output = run_rfb(environment.env, "group", cnpjs_by_name["child"], "--plain").stdout
    assert OWNER.name in output
    assert roots_by_name["co_owner"] in output

    faults = FaultConfig()
    with run_webdav_server(environment.rfb, faults) as url:
        output = materialize_assets(environment.env | {"RFB_ORIGEM": url}, "*", FIRST_MONTH).output
        scheduler = Scheduler.from_settings(environment.load_settings(rfb_origem=url))
        assert scheduler.is_rolled_back(JULY, scheduler.source.list_files(JULY).fingerprint)
    assert faults.downloads
    assert [request.name for request in faults.requests if "socios" in request.name.lower()] == []
    assert not data_paths.restricted.exists()
    assert f"names remain in {data_paths.raw / 'rfb/socios'}" in output
    assert PARTNER_TABLES.isdisjoint(compute_gold_digest(data_paths))
