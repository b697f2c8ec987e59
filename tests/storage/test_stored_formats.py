"""Test a data directory of transform version 1, with June and July released and August in the source."""

import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from rfb_assets.storage.catalog import Catalog
from tests.conftest import open_environment
from tests.support.ingest import get_file_identities
from tests.support.pipeline import query_gold, read_gold_version, run_rfb
from tests.support.releases import read_page_types

# An establishment with an unknown legal nature. Transform version 1 masked neither its street nor the CPF in its name.
PERSON_CNPJ = "98000001000130"
PERSON_SECRETS = ("SEGREDOS", "444.777")


@pytest.fixture
def v1_environment(tmp_path):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return open_environment(tmp_path, [])


def contains_pii_values(text):
    assert "BOLOS DA ANA" in text
    return any(secret in text for secret in PERSON_SECRETS)


def query_person_record(data_paths):
    return str(
        query_gold(
            data_paths, "select razao_social, logradouro from estabelecimentos where cnpj_completo = ?", PERSON_CNPJ
        )
    )


def find_changed_roots(source, before_month, after_month):
    def read_records(month):
        archives = map(zipfile.ZipFile, (source / month).glob("[ES]*.zip"))
        return {line for archive in archives for line in archive.read(archive.namelist()[0]).splitlines()}

    return {line[1:9].decode("latin-1") for line in read_records(before_month) ^ read_records(after_month)}


@pytest.mark.journey
def test_v1_directory_is_masked_on_read_accepts_new_month_and_rolls_back(v1_environment):
    assert contains_pii_values(query_person_record(v1_environment.data_paths))
    assert not contains_pii_values(run_rfb(v1_environment.env, "lookup", PERSON_CNPJ).stdout)
    assert not contains_pii_values(run_rfb(v1_environment.env, "changes", "--municipio", "Fundão").stdout)

    run_rfb(v1_environment.env, "run", "--month", "2026-08")
    assert not contains_pii_values(query_person_record(v1_environment.data_paths))
    changed_roots = query_gold(
        v1_environment.data_paths,
        "select distinct cnpj_completo[:8] from fct_mudancas where mes_referencia = '2026-08'",
    )
    expected_roots = find_changed_roots(v1_environment.rfb, "2026-07", "2026-08")
    assert (
        changed_roots
        and {root for (root,) in changed_roots} <= expected_roots
        and PERSON_CNPJ[:8] not in expected_roots
    )
    july_feed = (v1_environment.data_paths.gold / "fct_mudancas" / "mes_referencia=2026-07").glob("*.parquet")
    assert not contains_pii_values(
        str(query_gold(v1_environment.data_paths, "from read_parquet(?)", str(next(july_feed))))
    )

    assert "2026-07 was built by an older transform version" in run_rfb(v1_environment.env, "rollback").stderr
    assert read_gold_version(v1_environment.data_paths)["id"] == "2026-07.73e429b4a3d9"
    assert not contains_pii_values(run_rfb(v1_environment.env, "lookup", PERSON_CNPJ).stdout)


@pytest.mark.journey
def test_status_reports_outdated_release_and_run_rebuilds_it_from_raw(v1_environment):
    env = v1_environment.env | {"RFB_MESES_RETIDOS": "1", "RFB_ESPERA_S": "0"}
    shutil.rmtree(v1_environment.rfb / "2026-08")
    shutil.rmtree(v1_environment.rfb / "2026-07")
    changes_sql = "select cnpj_completo, tipo from fct_mudancas order by all"
    original_changes, raw_identities = (
        query_gold(v1_environment.data_paths, changes_sql),
        get_file_identities(v1_environment.data_paths.get_rfb_partition("empresas", "2026-07")),
    )
    status = run_rfb(env, "status", "--check", check=False)
    assert status.returncode == 1 and "2026-07 was built by an older transform version" in status.stdout

    run_rfb(env, "run")
    assert "older transform version" not in run_rfb(env, "status", "--check").stdout
    assert (
        not contains_pii_values(query_person_record(v1_environment.data_paths))
        and query_gold(v1_environment.data_paths, changes_sql) == original_changes
    )
    assert get_file_identities(v1_environment.data_paths.get_rfb_partition("empresas", "2026-07")) == raw_identities
    assert Catalog.read(v1_environment.data_paths).rollback_target.month == "2026-06"
    assert {
        read_page_types(path)[0].pop() for path in v1_environment.data_paths.gold.glob("fct_resumo_mensal/*/*")
    } == {"DATA_PAGE"}
