"""Test the partners in `lookup`, `qsa`, `group` and the explorer, on the graph of support.py."""

import json
import subprocess
import sys

import pytest
from bs4 import BeautifulSoup

import rfb_assets
from rfb_assets.queries.partners import graph
from tests.http_api.support import KNOWN_CNPJ, RECORDS_PATH, create_client, create_settings, parse_error
from tests.partners.support import BULK_PARTNER_COUNT, FOREIGNER, OWNER, REPRESENTATIVE
from tests.support.pipeline import query_gold

PARSE_WITH_BRASILAPY = """
import json, sys, pydantic.v1
sys.modules["pydantic"] = pydantic.v1  # brasilapy requires pydantic 1.
from brasilapy.models.cnpj import CNPJ
print(json.dumps([[partner.nome_socio for partner in CNPJ.parse_obj(record).qsa] for record in json.load(sys.stdin)]))
"""


@pytest.fixture(scope="module")
def registry(partners_environment):
    with rfb_assets.open(partners_environment.data_paths.root) as registry:
        yield registry


@pytest.fixture(scope="module")
def unloaded_client(june, tmp_path_factory):
    with create_client(create_settings(june, tmp_path_factory.mktemp("no partners"), indexed=False)) as client:
        yield client


def get_json(client, query, **parameters):
    response = client.get(f"/api/v1/{query}", params=parameters)
    assert response.status_code == 200, response.text
    return response.json()


def list_links(rows, roots_by_name):
    names = {root: name for name, root in roots_by_name.items()}
    return [
        (row["nivel"], row["relacao"], names.get(row["cnpj_raiz_socio"], row["nome_socio"]), names[row["cnpj_raiz"]])
        for row in rows[1:]
    ]


def test_group_lists_owners_subsidiaries_and_what_the_owners_own(client, cnpjs_by_name, roots_by_name):
    rows = get_json(client, "group", cnpj=cnpjs_by_name["target"])["data"]
    assert (rows[0]["relacao"], rows[0]["cnpj_completo"], rows[0]["observacao"]) == (
        "consultada",
        cnpjs_by_name["target"],
        None,
    )
    assert sorted(list_links(rows, roots_by_name)) == sorted(
        [
            (1, "socio", "parent", "target"),
            (1, "socio", OWNER.name, "target"),
            (1, "participada", "target", "child"),
            (2, "socio", "grandparent", "parent"),
            (2, "socio", FOREIGNER.name, "parent"),
            (2, "participada", "child", "child"),
            (2, "participada", "child", "grandchild"),
            (2, "mesmo_socio", "parent", "sibling"),
            (2, "possivel_mesmo_socio", OWNER.name, "same_person"),
            (3, "socio", "level3", "grandparent"),
        ]
    )
    assert [row["cnpj_raiz"] for row in rows if row["alerta"]] == [roots_by_name["sibling"]]  # sanctioned


@pytest.mark.parametrize(("depth", "link_count"), [(1, 3), (2, 9), (4, 11), (10, 11)])
def test_group_stops_at_the_depth(client, roots_by_name, depth, link_count):
    assert len(get_json(client, "group", cnpj=roots_by_name["target"], profundidade=depth)["data"]) == 1 + link_count


def test_group_lists_each_link_of_a_cycle_once_and_marks_the_last(client, roots_by_name):
    rows = get_json(client, "group", cnpj=roots_by_name["cycle1"], profundidade=10)["data"]
    assert [link[2:] for link in list_links(rows, roots_by_name)] == [
        ("cycle2", "cycle1"),
        ("cycle1", "cycle3"),
        ("cycle3", "cycle2"),
    ]
    assert [row["observacao"] for row in rows] == [None, None, None, "FECHA UM CICLO"]


def test_group_is_the_same_without_the_index(client, registry, roots_by_name):
    rows = registry.group(roots_by_name["target"]).to_arrow().to_pylist()
    assert json.loads(json.dumps(rows, default=str)) == get_json(client, "group", cnpj=roots_by_name["target"])["data"]


def test_a_truncated_group_says_so(client, roots_by_name, monkeypatch):
    monkeypatch.setattr(graph, "MAX_LINKS", 2)
    body = get_json(client, "group", cnpj=roots_by_name["target"])
    assert [row["nivel"] for row in body["data"]] == [0, 1, 1]
    assert body["data"][0]["observacao"] == "LISTA TRUNCADA"
    assert any("The group is larger" in note for note in body["notes"])


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"cnpj": "00000000000192"}, (400, "invalid", "cnpj")),
        ({"cnpj": "ZZZZZZZ1"}, (400, "unknown", "cnpj")),
        ({"cnpj": KNOWN_CNPJ, "profundidade": 11}, (400, "invalid", "profundidade")),
    ],
)
def test_group_rejects_bad_input(client, parameters, expected):
    assert parse_error(client.get("/api/v1/group", params=parameters)) == expected


def test_lookup_lists_the_partners_and_tells_none_from_unknown(client, cnpjs_by_name, roots_by_name):
    names = ("same_person", "parent", "no_partners", "unreadable", "crowded")
    *texts, truncated_text = (
        row["socios"] for row in get_json(client, "lookup", cnpjs=[cnpjs_by_name[name] for name in names])["data"]
    )
    assert texts == [
        f"{OWNER.name}, {OWNER.masked_cpf} (Sócio-Administrador)",
        "; ".join(sorted([f"{FOREIGNER.name} (36)", f"NOME PUBLICADO LTDA, {roots_by_name['grandparent']} (22)"])),
        "NENHUM",
        "HÁ SÓCIO COM REGISTRO ILEGÍVEL",
    ]
    assert f"; E MAIS {BULK_PARTNER_COUNT - 100}" in truncated_text


def test_a_long_list_gets_the_same_partners_as_a_short_one(registry, partners_environment, cnpjs_by_name):
    others = [
        cnpj
        for (cnpj,) in query_gold(
            partners_environment.data_paths, "select cnpj_completo from estabelecimentos limit 400"
        )
    ]
    short, long = (
        registry.lookup([cnpjs_by_name["target"], *extra]).to_arrow()["socios"][0].as_py() for extra in ([], others)
    )
    assert OWNER.name in long
    assert long == short


def test_qsa_has_the_fields_of_minha_receita(client, cnpjs_by_name):
    record = client.get(f"{RECORDS_PATH}/{cnpjs_by_name['parent']}").json()
    assert record["aviso_qsa"] is None
    assert [partner["identificador_de_socio"] for partner in record["qsa"]] == [1, 3]
    assert record["qsa"][1] == {
        "identificador_de_socio": 3,
        "nome_socio": FOREIGNER.name,
        "cnpj_cpf_do_socio": "",
        "codigo_qualificacao_socio": 36,
        "qualificacao_socio": "",
        "data_entrada_sociedade": "2020-01-15",
        "codigo_pais": 249,
        "pais": "ESTADOS UNIDOS",
        "cpf_representante_legal": REPRESENTATIVE.masked_cpf,
        "nome_representante_legal": REPRESENTATIVE.name,
        "codigo_qualificacao_representante_legal": 16,
        "qualificacao_representante_legal": "Presidente",
        "codigo_faixa_etaria": 0,
        "faixa_etaria": "Não se aplica",
    }


@pytest.mark.parametrize("is_public", [False, True])
def test_qsa_is_the_same_without_the_index(request, partners_environment, cnpjs_by_name, tmp_path, is_public):
    indexed_client = request.getfixturevalue("public_client" if is_public else "client")
    with create_client(
        create_settings(partners_environment, tmp_path, indexed=False, rfb_api_publica=is_public)
    ) as unindexed:
        for name in ("target", "sibling", "unreadable", "no_partners"):
            path = f"{RECORDS_PATH}/{cnpjs_by_name[name]}"
            assert unindexed.get(path).json() == indexed_client.get(path).json()


def test_brasilapy_parses_qsa_whether_or_not_partners_are_loaded(client, unloaded_client, cnpjs_by_name):
    records = [
        client.get(f"{RECORDS_PATH}/{cnpjs_by_name[name]}").json() for name in ("same_person", "parent", "sibling")
    ]
    records.append(unloaded_client.get(f"{RECORDS_PATH}/{cnpjs_by_name['parent']}").json())
    command = [sys.executable, "-c", PARSE_WITH_BRASILAPY]
    assert json.loads(subprocess.check_output(command, input=json.dumps(records), text=True)) == [
        [OWNER.name],
        ["NOME PUBLICADO LTDA", FOREIGNER.name],
        ["NOME PUBLICADO LTDA", *["NOME OMITIDO"] * 4],
        [],
    ]


def test_a_public_server_lists_corporate_partners_and_says_that_persons_are_withheld(
    public_client, cnpjs_by_name, roots_by_name
):
    record = public_client.get(f"{RECORDS_PATH}/{cnpjs_by_name['target']}").json()
    parent_name = public_client.get(f"{RECORDS_PATH}/{cnpjs_by_name['parent']}").json()["razao_social"]
    assert [(partner["cnpj_cpf_do_socio"], partner["nome_socio"]) for partner in record["qsa"]] == [
        (roots_by_name["parent"], parent_name)
    ]
    assert "NÃO EXIBIDOS" in record["aviso_qsa"]
    assert (
        get_json(public_client, "lookup", cnpjs=cnpjs_by_name["same_person"])["data"][0]["socios"]
        == record["aviso_qsa"]
    )
    assert (
        get_json(public_client, "group", cnpj=roots_by_name["target"])["data"][0]["observacao"] == record["aviso_qsa"]
    )


def test_every_result_says_when_partners_are_not_loaded(unloaded_client, cnpjs_by_name):
    cnpj, expected = cnpjs_by_name["target"], "SÓCIOS NÃO CARREGADOS (RFB_SOCIOS)"
    assert unloaded_client.get(f"{RECORDS_PATH}/{cnpj}").json()["aviso_qsa"] == expected
    assert unloaded_client.get(RECORDS_PATH, params={"uf": "ES", "limit": 1}).json()["data"][0]["aviso_qsa"] == expected
    assert get_json(unloaded_client, "lookup", cnpjs=cnpj)["data"][0]["socios"] == expected
    assert [row["observacao"] for row in get_json(unloaded_client, "group", cnpj=cnpj)["data"]] == [expected]
    assert "Os sócios não foram carregados" in unloaded_client.get("/empresa", params={"cnpj": cnpj}).text


def test_the_page_draws_owners_above_the_company_and_subsidiaries_below(client, cnpjs_by_name, roots_by_name):
    page = BeautifulSoup(client.get("/empresa", params={"cnpj": cnpjs_by_name["target"]}).text, "html.parser")
    assert OWNER.masked_cpf in page.select_one("#socios").text
    y_by_root = {
        node.select_one(".detail").text[:8]: float(node["transform"].split()[1][:-1])
        for node in page.select("#grupo .node")
    }
    chain = [
        y_by_root[roots_by_name[name]] for name in ("level3", "grandparent", "parent", "target", "child", "grandchild")
    ]
    assert chain == sorted(set(chain))
    assert [len(page.select(f"#grupo {selector}")) for selector in (".edge", ".cycle", ".uncertain", ".alert")] == [
        10,
        1,
        1,
        1,
    ]
    assert client.get(page.select_one("#grupo a.download")["href"]).content.startswith(b"PK")
    assert client.get(page.select_one("#grupo svg a")["href"]).status_code == 200
