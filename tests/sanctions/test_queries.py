"""Test sanctions in the results of each interface."""

from datetime import timedelta

import rfb_assets
from rfb_assets.mcp_server.tools import create_server
from rfb_assets.queries import sanctions_snapshot
from rfb_assets.queries.engine import QueryEngine
from rfb_assets.synthetic.sanctions import build_sanction_row
from tests.http_api.support import RECORDS_PATH, call_tools, create_client, create_settings, poll_until
from tests.queries.conftest import CommandRunner, parse_csv_rows
from tests.sanctions.conftest import START, TODAY, UNREGISTERED_CNPJ, copy_release, format_relative_date
from tests.sanctions.test_supplier_check import check_suppliers
from tests.support.pipeline import query_gold

SUSPENSION_ALERT = "SANÇÃO VIGENTE: Suspensão (CEIS)"


def get_statuses(registry, *cnpjs):
    return [(row["situacao_sancoes"], row["alerta"]) for row in registry.lookup(list(cnpjs))]


def test_a_sanction_in_force_alerts_the_whole_root_and_an_ended_one_does_not(sanctions_environment, sample_companies):
    registry = rfb_assets.open(sanctions_environment.data_paths.root)
    cnpjs = (
        sample_companies.sanctioned,
        sample_companies.ended,
        sample_companies.clean,
        sample_companies.closed,
        UNREGISTERED_CNPJ,
        "x1",
    )
    assert get_statuses(registry, *cnpjs) == [
        ("vigente", SUSPENSION_ALERT),
        ("nao_vigente", None),
        ("nada_consta", None),
        ("nada_consta", "BAIXADA"),
        ("vigente", "SANÇÃO VIGENTE: Multa (CNEP)"),
        (None, None),
    ]
    assert registry.lookup(sample_companies.ended)[0]["sancoes"] == (
        "ENCERRADA: Suspensão (CEIS), Prefeitura Municipal de Exemplo, abrangência: Em todos os Poderes da Esfera do "
        f"órgão sancionador, início: 02/01/2025, fim: {format_relative_date(-1)}"
    )
    exported = {row["cnpj_completo"] for row in registry.export() if SUSPENSION_ALERT in (row["alerta"] or "")}
    assert exported == {cnpj for cnpj in sample_companies.names if cnpj[:8] == sample_companies.branch[:8]}


def test_a_study_alerts_on_a_sanctioned_competitor(environment_without_lists):
    registry = rfb_assets.open(environment_without_lists.data_paths.root)

    def get_oldest_competitor():
        return registry.study("4781400", "São Paulo/SP").concorrentes.mais_antigos[0]

    cnpj = get_oldest_competitor().cnpj
    environment_without_lists.refresh([build_sanction_row("CNEP", 1, cnpj, "A")])
    assert get_oldest_competitor().alerta.startswith("SANÇÃO VIGENTE: Multa (CNEP)")


def test_every_interface_gives_the_type_scope_authority_and_dates(sanctions_environment, sample_companies, tmp_path):
    cnpjs, settings = (
        [sample_companies.sanctioned, sample_companies.clean],
        create_settings(sanctions_environment, tmp_path, indexed=False),
    )
    expected = {
        "tipo": "Suspensão",
        "abrangencia": "Em todos os Poderes da Esfera do órgão sancionador",
        "orgao": "Prefeitura Municipal de Exemplo",
        "dat_inicio": "2025-01-02",
        "dat_fim": str(TODAY),
        "dat_lista": str(TODAY),
    }
    with create_client(settings) as client:
        http_rows = client.get("/api/v1/sanctions", params={"cnpjs": cnpjs}).json()["data"]
        [record_sanction] = client.get(f"{RECORDS_PATH}/{sample_companies.sanctioned}").json()["sancoes"]
    [tool_result] = call_tools(create_server(QueryEngine(settings)), [("sanctions", {"cnpjs": cnpjs})])
    (list_path := tmp_path / "list.csv").write_text("\n".join(["CNPJ", *cnpjs]))
    registry = rfb_assets.open(sanctions_environment.data_paths.root)
    for sanctioned, clean in (
        parse_csv_rows(CommandRunner(sanctions_environment)("sanctions", *cnpjs).stdout),
        registry.sanctions(list_path),
        http_rows,
        tool_result.structured_content["data"],
    ):
        assert {name: str(sanctioned[name]) for name in expected} == expected
        assert sanctioned["vigente"] in (True, "S")
        assert (clean["situacao_sancoes"], str(clean["dat_lista"])) == ("nada_consta", str(TODAY))
    assert record_sanction.items() >= (expected | {"vigente": True}).items()
    assert registry.sql("select count(*) as total from sancoes")["total"] == [3]


def test_an_open_registry_follows_the_date(environment_without_lists, sample_companies, monkeypatch):
    future_row = build_sanction_row("CNEP", 4, sample_companies.clean, "D", {START: format_relative_date(1)})
    environment_without_lists.refresh([*sample_companies.build_rows(), future_row])
    registry = rfb_assets.open(environment_without_lists.data_paths.root)
    for offset, expected in (
        (0, ["vigente", "nao_vigente", "nada_consta"]),
        (1, ["nao_vigente", "vigente", "nada_consta"]),
        (8, ["nao_vigente", "vigente", "nada_consta"]),
        (9, ["desconhecida", "vigente", "desconhecida"]),
    ):
        monkeypatch.setattr(sanctions_snapshot, "get_brasilia_date", lambda days=offset: TODAY + timedelta(days))
        result = registry.lookup([sample_companies.sanctioned, sample_companies.clean, sample_companies.closed])
        assert result["situacao_sancoes"] == expected
    assert any("CEIS is stale" in note for note in registry.search(uf="ES").notes)


def test_sanctions_that_are_off_or_not_loaded_are_never_reported_as_absent(environment_without_lists, sample_companies):
    root = environment_without_lists.data_paths.root
    result = rfb_assets.open(root).sanctions(sample_companies.clean)
    assert result["situacao_sancoes"] == ["nao_consultada"] and "RFB_SANCOES=true" in result.notes[0]
    assert get_statuses(rfb_assets.open(root, rfb_sancoes=True), sample_companies.clean) == [("desconhecida", None)]


def test_a_past_month_has_no_sanctions_and_a_removed_company_keeps_them(released, tmp_path):
    environment = copy_release(released, tmp_path)
    query = "select min(cnpj_completo) from fct_mudancas where tipo = 'removido'"
    [(removed_cnpj,)] = query_gold(environment.data_paths, query)
    environment.refresh([build_sanction_row(name, 1, removed_cnpj, "A") for name in ("CEIS", "CNEP")])
    registry = rfb_assets.open(environment.data_paths.root)
    [current], past = registry.lookup(removed_cnpj), registry.lookup(removed_cnpj, month="2026-06")
    assert (current["resultado"], current["situacao_sancoes"]) == ("removido", "vigente")
    assert past["situacao_sancoes"] == ["nao_consultada"] and "SANÇÃO" not in str(past["alerta"])
    assert "FORA DO CADASTRO DESDE" in registry.dossier(removed_cnpj).html
    report, _ = check_suppliers(environment, removed_cnpj)
    assert "(CNEP); FORA DO CADASTRO DESDE 2026-07" in report.select_one(".problems span").get_text()


def test_a_running_server_serves_a_new_sanction_from_its_unchanged_index(
    environment_without_lists, sample_companies, tmp_path
):
    environment_without_lists.refresh(sample_companies.build_rows())
    with create_client(create_settings(environment_without_lists, tmp_path)) as client:

        def get_record():
            return client.get(f"{RECORDS_PATH}/{sample_companies.closed}").json()

        def list_index_files():
            return {path: path.stat().st_mtime_ns for path in tmp_path.glob("indice/*/indice-*/*")}

        index_files, record = list_index_files(), get_record()
        assert (record["alerta"], record["situacao_sancoes"], record["sancoes"]) == ("BAIXADA", "nada_consta", [])
        environment_without_lists.refresh(
            [*sample_companies.build_rows(), build_sanction_row("CNEP", 4, sample_companies.closed, "D")]
        )
        poll_until(lambda: get_record()["alerta"] == "SANÇÃO VIGENTE: Multa (CNEP); BAIXADA")
        assert index_files and list_index_files() == index_files
