import gzip
import json
import re
from decimal import Decimal

import pytest

from tests.http_api.support import KNOWN_CNPJ, RECORDS_PATH, create_client, create_settings, iter_pages, parse_error
from tests.support.pipeline import REFERENCE, query_gold, read_gold_version

STREET_FIELDS = ("descricao_tipo_de_logradouro", "logradouro", "numero", "complemento")


def apply_documented_differences(reference):
    """Return minha-receita's `reference` record with the differences that docs/api.md lists."""
    nature = reference["codigo_natureza_juridica"]
    expected = {
        name: re.sub(r"(?<!\d)\d{11}(?!\d)", "***.***.***-**", value).strip() if isinstance(value, str) else value
        for name, value in reference.items()
    }
    if len(expected["cep"]) == 7:
        expected["cep"] = f"0{expected['cep']}"
    if nature in (0, 2135) or 4000 <= nature < 5000 or reference["opcao_pelo_mei"]:
        expected |= dict.fromkeys(STREET_FIELDS, "")
        if expected["bairro"].startswith(("RUA ", "AVENIDA ", "ESTRADA ", "RODOVIA ", "PRACA ")):
            expected["bairro"] = ""
    return expected | {"ddd_telefone_1": "", "ddd_telefone_2": "", "ddd_fax": "", "descricao_porte": reference["porte"]}


def test_records_match_minha_receita_except_for_the_documented_differences(released_sample, tmp_path):
    with gzip.open(REFERENCE / "api" / "minha-receita.jsonl.gz") as lines:
        expected = [apply_documented_differences(json.loads(line)) for line in lines]
    assert len(expected) == 1500

    with create_client(create_settings(released_sample, tmp_path)) as client:
        for record in expected:
            actual = client.get(f"{RECORDS_PATH}/{record['cnpj']}").json()
            assert actual.pop("alerta") or record["situacao_cadastral"] == 2
            assert actual.pop("aviso_qsa") == "SÓCIOS NÃO CARREGADOS (RFB_SOCIOS)"
            assert actual == record
            assert {name: type(value) for name, value in actual.items()} == {n: type(v) for n, v in record.items()}
        assert client.get(f"{RECORDS_PATH}/updated").json() == {"message": "2026-05-09"}


def test_every_record_is_the_same_with_the_index_and_without(client, unindexed_client, released):
    assert client.get("/healthz").json()["indice"] and not unindexed_client.get("/healthz").json()["indice"]
    indexed_records, scanned_records = (
        [r for page in iter_pages(api_client, RECORDS_PATH, limit=1024) for r in page]
        for api_client in (client, unindexed_client)
    )

    assert indexed_records == scanned_records
    assert sorted((r["cnpj"],) for r in indexed_records) == query_gold(
        released.data_paths, "select cnpj_completo from estabelecimentos order by 1"
    )
    for record in [r for r in indexed_records if not r["cnpj"].isdigit() or "BLOCO A" in r["complemento"]][:4]:
        path = f"{RECORDS_PATH}/{record['cnpj']}"
        assert client.get(path).json() == unindexed_client.get(path).json() == record


@pytest.mark.parametrize(
    "cnpj_text", ["12ABC34501DE35", "12.ABC.345/01DE-35", "12.abc.345%2F01de-35", "12ABC34501DE35/"]
)
def test_a_cnpj_is_found_however_it_is_punctuated(client, cnpj_text):
    assert client.get(f"{RECORDS_PATH}/{cnpj_text}").json()["cnpj"] == "12ABC34501DE35"


def test_capital_keeps_every_digit(client):
    records = [r for page in iter_pages(client, RECORDS_PATH, municipio=7107, limit=1024) for r in page]
    [cnpj] = [r["cnpj"] for r in records if r["razao_social"] == "ACME LTDA\\"]
    assert client.get(f"{RECORDS_PATH}/{cnpj}").json(parse_float=Decimal)["capital_social"] == 999_999_999_999


@pytest.mark.parametrize("client_fixture", ["client", "unindexed_client"])
def test_errors_have_the_fields_of_minha_receita_and_brasilapi(client_fixture, request):
    def fetch_error(cnpj_text):
        response = request.getfixturevalue(client_fixture).get(f"{RECORDS_PATH}/{cnpj_text}")
        assert cnpj_text in response.json()["message"]
        return response.status_code, response.json()["type"], response.json()["name"]

    assert fetch_error("ZZZZZZZZ000191") == (404, "not_found", "NotFoundError")
    for malformed in ("00000000000192", "123", "00000000", "é" * 14):
        assert fetch_error(malformed) == (400, "bad_request", "BadRequestError")


def test_updated_is_the_extract_date(client, unindexed_client, released):
    expected = {"message": read_gold_version(released.data_paths)["data_extracao"]}
    assert (
        client.get(f"{RECORDS_PATH}/updated").json()
        == unindexed_client.get(f"{RECORDS_PATH}/updated").json()
        == expected
    )


@pytest.mark.parametrize(
    ("parameters", "condition"),
    [
        ({"uf": "es,MT"}, "uf in ('ES', 'MT')"),
        ({"uf": ["ES", "MT"]}, "uf in ('ES', 'MT')"),
        ({"municipio": ["3202207", "5699"]}, "municipio_rfb in ('5643', '5699')"),
        ({"cnae_fiscal": "4679601"}, "cnae_principal = '4679601'"),
        ({"cnae": "4679699"}, "'4679699' in concat(cnae_principal, ',', cnaes_secundarios)"),
        (
            {"cnae": "2071100", "cnae_fiscal": "4781-4/00"},
            "cnae_principal = '4781400' and '2071100' in cnaes_secundarios",
        ),
        ({"uf": "ES,XX", "page": "2", "_": "1700000000"}, "uf = 'ES'"),
        ({"uf": "ES", "municipio": "3202207,1,3550308"}, "municipio_rfb = '5643'"),
        ({"cnae_fiscal": "4679601,0000001,47,x"}, "cnae_principal = '4679601'"),
        ({"natureza_juridica": "2135,7777,2", "uf": "ES"}, "natureza_juridica = '2135' and uf = 'ES'"),
        ({"natureza_juridica": "2135", "uf": "ES"}, "natureza_juridica = '2135' and uf = 'ES'"),
    ],
)
def test_pages_list_each_match_once(client, released, parameters, condition):
    expected = query_gold(
        released.data_paths, f"select cnpj_completo from estabelecimentos where {condition} order by 1"
    )
    limit = min(len(expected) // 2 + 1, 1024)
    pages = list(iter_pages(client, f"{RECORDS_PATH}/", limit=limit, **parameters))
    assert expected and sorted((record["cnpj"],) for page in pages for record in page) == expected
    assert len(pages[0]) == limit


@pytest.mark.parametrize(
    ("limit", "expected_size"), [("", 256), ("0", 256), ("-1", 256), ("many", 256), (["3", "5"], 3), ("5000", 1024)]
)
def test_the_page_size_is_256_by_default_and_at_most_1024(client, limit, expected_size):
    assert (
        len(client.get(RECORDS_PATH, params={"limit": limit, "uf": "ES,MT,SP,RJ,MG"}).json()["data"]) == expected_size
    )


@pytest.mark.parametrize(
    "query",
    [
        *("uf=XX", "municipio=1", "uf=MT&municipio=3202207", "cnae=47", "cnae=47415-0-0", "cnae_fiscal=0000001"),
        *("natureza_juridica=7777", "natureza_juridica=2", "uf=ES&cnae=x"),
    ],
)
def test_an_unknown_code_matches_nothing(client, query):
    response = client.get(f"{RECORDS_PATH}/?{query}")
    assert (response.status_code, response.json()) == (200, {"data": [], "cursor": None})


@pytest.mark.parametrize("path", [KNOWN_CNPJ, "00.000.000/0001-91", "updated"])
def test_an_unknown_parameter_is_ignored(client, path):
    assert client.get(f"{RECORDS_PATH}/{path}?_=1700000000").json() == client.get(f"{RECORDS_PATH}/{path}").json()


@pytest.mark.parametrize("suffix", ["", "/", "/?uf=", "/%20", "/?_=1700000000"])
def test_a_blank_cnpj_is_a_bad_request(client, suffix):
    assert parse_error(client.get(f"{RECORDS_PATH}{suffix}")) == (400, "invalid", "cnpj")


@pytest.mark.parametrize(("name", "value"), [("cursor", "42"), ("cnpf", KNOWN_CNPJ), ("cnae", "-4741500")])
def test_the_error_names_the_invalid_parameter(client, name, value):
    status, _, field = parse_error(client.get(f"{RECORDS_PATH}/", params={name: value}))
    assert (status, field) == (400, name)
