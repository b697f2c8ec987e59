"""A data directory of transform version 2, from commit 3bbc19d: June and July released, August in the source.

The same assertions run on July, which is migrated as it is read, and on August, which the current code builds.
Every month has these invented roots, beside 20 plain ones:

98000001  A sole trader. In July a partial CPF, a mobile number and the bairro RUA NORTE appear.
98000002  A MEI of nature 2305 on RUA DOS SEGREDOS, whose Simples line is malformed.
98000003  A head office in judicial recovery, an active branch and a closed one.
98000004  A closed head office with an active branch.
98000005  A branch whose head office's line is malformed.
98000006  A legal entity called LOJA 123456797, with a CEP in its complement, which version 2 masked as a phone.
98000007  An establishment whose company's line is malformed.
98000008  An establishment that closes in August.
"""

import tarfile
from pathlib import Path

import pytest

import rfb_assets
from rfb_assets.storage import catalog
from tests.conftest import open_environment
from tests.explorer.conftest import get_element_text, open_explorer_client
from tests.support.pipeline import query_gold, read_gold_version, run_rfb
from tests.transform.source_writer import append_check_digits

PII_VALUES = ("123456797", "99999 8888", "RUA NORTE", "SEGREDOS")
PERSON, MEI = "98000001", "98000002"


def make_cnpj(root, order=1):
    return append_check_digits(f"{root}{order:04}")


def find_pii_values(rows):
    return [value for value in PII_VALUES if value in str(list(rows))]


def extract_environment(directory):
    with tarfile.open(Path(__file__).with_name("format_1_regras_2.tar.xz")) as archive:
        archive.extractall(directory, filter="data")
    return open_environment(directory, [])


@pytest.fixture(scope="session")
def stored_environment(build_once):
    return open_environment(build_once("regras 2", extract_environment), [])


@pytest.fixture(scope="session")
def upgraded_environment(build_once):
    return open_environment(
        build_once(
            "regras 2 and August",
            lambda directory: run_rfb(extract_environment(directory).env, "run", "--month", "2026-08"),
        ),
        [],
    )


@pytest.fixture(scope="module", params=["stored_environment", "upgraded_environment"])
def environment(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def registry(environment):
    return rfb_assets.open(environment.data_paths.root)


def test_stored_files_contain_every_pii_value(stored_environment):
    rows = query_gold(stored_environment.data_paths, "from estabelecimentos where cnpj_raiz in (?, ?)", PERSON, MEI)
    assert find_pii_values(rows) == list(PII_VALUES)


def test_no_query_exposes_partial_cpf_mobile_number_or_home_address(registry):
    person, mei = registry.lookup([PERSON, MEI])
    assert person["razao_social"] == "FULANA EXEMPLO DA SILVA ***.***.***-**"
    assert (person["nome_fantasia"], person["bairro"]) == ("DISK AGUA (**) *****-****", None)
    assert (mei["logradouro"], mei["bairro"]) == (None, "CENTRO")
    changes = list(registry.changes(desde="2026-07"))
    assert {row["tipo"] for row in changes if row["cnpj_completo"][:8] == PERSON} == {
        *("razao_social", "nome_fantasia", "endereco")
    }
    tables = ("estabelecimentos", "bh_empresas", "fct_mudancas")
    stored_rows = [
        list(registry.sql(f"from {table} where cnpj_completo[:8] in ('{PERSON}', '{MEI}')")) for table in tables
    ]
    assert all(stored_rows) and find_pii_values([changes, stored_rows]) == []
    assert registry.export(nome="123456797")["cnpj_completo"] == [make_cnpj("98000006")]
    assert make_cnpj(PERSON) not in registry.search("123456797")["cnpj_completo"]


def test_alerta_reports_status_of_establishment_and_head_office(registry):
    expected = {
        make_cnpj("98000003"): "RECUPERACAO JUDICIAL",
        make_cnpj("98000003", 2): "MATRIZ: RECUPERACAO JUDICIAL",
        make_cnpj("98000003", 3): "BAIXADA; MATRIZ: RECUPERACAO JUDICIAL",
        make_cnpj("98000004"): "BAIXADA",
        make_cnpj("98000004", 2): "MATRIZ: BAIXADA",
        make_cnpj("98000005", 2): "MATRIZ: SITUAÇÃO DESCONHECIDA",
        make_cnpj("98000006"): None,
        make_cnpj("98000006", 2): None,
    }
    assert {row["cnpj_completo"]: row["alerta"] for row in registry.lookup(list(expected))} == expected
    exported = {row["cnpj_completo"]: row["alerta"] for row in registry.export()}
    assert {cnpj: exported[cnpj] for cnpj in expected} == expected


def test_a_rejected_record_is_reported_as_unreadable_and_an_absent_one_as_not_found(registry):
    rejected, absent, mei, no_company = registry.lookup(
        [make_cnpj("98000005"), make_cnpj("98000005", 3), make_cnpj(MEI), make_cnpj("98000007")]
    )
    assert (rejected["resultado"], absent["resultado"]) == ("ilegivel", "nao_encontrado")
    assert "could not be read" in rejected["observacao"] and absent["observacao"] is None
    assert (mei["opcao_simples"], mei["opcao_mei"]) == (None, None) and "Simples" in mei["observacao"]
    assert no_company["razao_social"] is None and no_company["observacao"]
    assert make_cnpj(MEI) not in registry.export(mei=False)["cnpj_completo"]


def test_establishment_page_shows_alert_and_unknown_fields(environment):
    with open_explorer_client(environment) as client:
        branch = client.get_page(f"/empresa?cnpj={make_cnpj('98000003', 2)}")
        assert get_element_text(branch.select_one("#alerta")) == "Alerta: MATRIZ: RECUPERACAO JUDICIAL"
        mei = client.get_page(f"/empresa?cnpj={make_cnpj(MEI)}")
        assert get_element_text(mei.find("dt", string="MEI").find_next("dd")) == "Desconhecido"
        assert "ilegível" in get_element_text(client.get_page(f"/empresa?cnpj={make_cnpj('98000007')}"))
        assert "ilegível" in client.get(f"/empresa?cnpj={make_cnpj('98000005')}").text
        assert client.get_page(f"/empresa?cnpj={make_cnpj('98000006')}").select(".notice") == []


def test_a_new_month_lists_only_real_changes_and_rewrites_the_old_feed(upgraded_environment):
    data_paths = upgraded_environment.data_paths
    changes = query_gold(data_paths, "select cnpj_completo, tipo from fct_mudancas where mes_referencia = '2026-08'")
    assert changes == [(make_cnpj("98000008"), "baixa")]
    assert find_pii_values(query_gold(data_paths, "from fct_mudancas")) == []
    complement = query_gold(
        data_paths, "select complemento from estabelecimentos where cnpj_completo = ?", make_cnpj("98000006")
    )
    assert complement == [("CEP 91234-5678",)]
    assert sorted(query_gold(data_paths, "from registros_rejeitados")) == [
        ("empresas", "98000007", None),
        ("estabelecimentos", "98000005", "0001"),
        ("simples", MEI, None),
    ]


def test_a_rollback_returns_to_the_old_release_under_the_current_mask(upgraded_environment, tmp_path):
    environment = upgraded_environment.copy(tmp_path)
    run_rfb(environment.env, "rollback")
    assert (
        read_gold_version(environment.data_paths)["mes_referencia"],
        read_gold_version(environment.data_paths)["regras"],
    ) == ("2026-07", 2)
    rows = list(rfb_assets.open(environment.data_paths.root).lookup([PERSON, MEI]))
    assert [row["resultado"] for row in rows] == ["encontrado"] * 2 and find_pii_values(rows) == []


def test_incrementing_transform_version_needs_no_migration_step(environment, registry, monkeypatch):
    def run_queries(opened_registry):
        tables = (
            opened_registry.lookup([PERSON, "98000003"]),
            opened_registry.count("municipio"),
            opened_registry.changes(desde="2026-07"),
        )
        return [list(table) for table in tables]

    expected, next_version = run_queries(registry), catalog.TRANSFORM_VERSION + 1
    monkeypatch.setattr(catalog, "TRANSFORM_VERSION", next_version)
    assert catalog.Catalog.read(environment.data_paths).current.is_outdated
    assert run_queries(rfb_assets.open(environment.data_paths.root)) == expected
