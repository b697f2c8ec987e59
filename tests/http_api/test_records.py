"""Test the record routes on incomplete RFB files. tests/storage/test_migrations.py describes the data."""

import pytest

from rfb_assets.storage.catalog import Catalog
from tests.http_api.support import KNOWN_CNPJ, RECORDS_PATH, create_client, create_settings, parse_error
from tests.queries.conftest import build_replacements, rewrite_registry
from tests.storage.test_migrations import extract_environment, make_cnpj


@pytest.mark.parametrize("indexed", [True, False])
def test_rejected_lines_are_unknown_and_never_absent_or_false(indexed, tmp_path):
    with create_client(create_settings(extract_environment(tmp_path), tmp_path, indexed=indexed)) as client:
        assert bool(client.get("/healthz").json()["indice"]) == indexed
        rejected = client.get(f"{RECORDS_PATH}/{make_cnpj('98000005')}")
        assert parse_error(rejected) == (404, "unreadable", "cnpj")
        assert "ilegível nos arquivos da Receita de 2026-07" in rejected.json()["message"]
        assert parse_error(client.get(f"{RECORDS_PATH}/{make_cnpj('98000005', 9)}")) == (404, "unknown", "cnpj")
        record = client.get(f"{RECORDS_PATH}/{make_cnpj('98000002')}").json()
        assert (record["opcao_pelo_simples"], record["opcao_pelo_mei"], record["logradouro"]) == (None, None, "")


def test_a_branch_has_the_judicial_recovery_alert_of_its_head_office(client, unindexed_client):
    for api_client in (client, unindexed_client):
        assert api_client.get(f"{RECORDS_PATH}/R55231B3000757").json()["alerta"] == "MATRIZ: RECUPERACAO JUDICIAL"
        assert api_client.get(f"{RECORDS_PATH}/{KNOWN_CNPJ}").json()["alerta"] is None


def test_a_code_missing_from_the_lookup_tables_has_a_null_description(released, tmp_path):
    environment = released.copy(tmp_path)
    replacements = build_replacements(
        KNOWN_CNPJ, motivo_situacao="'32'", cnae_principal="'0000001'", natureza_juridica="'2999'"
    )
    rewrite_registry(environment.data_paths, Catalog.read(environment.data_paths).current, replacements)
    with create_client(create_settings(environment, tmp_path, indexed=False)) as client:
        record = client.get(f"{RECORDS_PATH}/{KNOWN_CNPJ}").json()
    assert (record["motivo_situacao_cadastral"], record["descricao_motivo_situacao_cadastral"]) == (32, None)
    assert (record["cnae_fiscal"], record["cnae_fiscal_descricao"]) == (1, None)
    assert (record["codigo_natureza_juridica"], record["natureza_juridica"]) == (2999, None)
