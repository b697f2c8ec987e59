"""Test `match`: its outcomes, the lists that it reads, its interfaces, and its accuracy on real names."""

import runpy
from pathlib import Path

import pyarrow as pa
import pytest

import rfb_assets
from rfb_assets.queries.engine import QueryEngine
from rfb_assets.queries.input_files.cnpj_lists import parse_list
from rfb_assets.queries.names import match
from tests.http_api.support import create_client, create_settings
from tests.queries.conftest import CommandRunner, capture_error, parse_csv_rows, strip_punctuation
from tests.support.names import HOMONYM, SERRA, VITORIA, copy_with_names

REPOSITORY = Path(__file__).parents[2]
REFERENCE = REPOSITORY.parent / "shared" / "reference" / "names"
CRM_EXPORT = """Clientes de junho
Nome;Empresa;Cidade;UF;Valor
Ana;Zanotti Ind. e Com. Ltda - ME;;;1.500,50
Bia;Padaria Trigo Dourado;;ES;10
Caio;Padaria Trigo Dourado;vitoria;ES;20
Davi;Xyzzy Quuxbar;Gotham;;30
Eva;;Serra;;40
Gil;JBS S.A.;São Paulo - SP;;50
;Total;;;1.650,50
"""


@pytest.fixture(scope="module")
def names_release(released, tmp_path_factory):
    return copy_with_names(released, tmp_path_factory.mktemp("names"))


@pytest.fixture(scope="module")
def named_registry(names_release):
    return rfb_assets.open(names_release[0].data_paths.root)


def test_a_crm_export_gets_one_row_per_name_and_keeps_its_columns(names_release, tmp_path):
    environment, cnpjs = names_release
    (path := tmp_path / "crm.csv").write_text(CRM_EXPORT, "cp1252")
    result = CommandRunner(environment)("match", "--file", path)
    rows = parse_csv_rows(result.stdout)
    assert [(row["Nome_lista"], row["resultado"]) for row in rows] == [
        *(("Ana", "encontrado"), ("Bia", "ambiguo"), ("Caio", "encontrado")),
        *(("Davi", "nao_encontrado"), ("Eva", "nao_encontrado"), ("Gil", "ambiguo")),
    ]
    assert [strip_punctuation(row["cnpj_completo"]) for row in rows] == [
        *(cnpjs["ZANOTTI INDUSTRIA E COMERCIO LTDA", SERRA], "", cnpjs[HOMONYM, VITORIA], "", "", "")
    ]
    candidates = {strip_punctuation(rows[1][f"candidato_{number}"])[:14] for number in (1, 2, 3)}
    assert candidates == {cnpjs[HOMONYM, SERRA], cnpjs[HOMONYM, VITORIA], ""}
    assert "'Gotham'" in rows[3]["observacao"] and "elsewhere" in rows[5]["observacao"]
    assert "Serra/ES" in rows[5]["candidato_1"] and rows[2]["pontuacao"] == "1,0"
    assert "1 (title" in result.stderr and "9 (total" in result.stderr


def test_a_municipality_or_a_cep_selects_one_of_two_homonyms(names_release, named_registry):
    expected = names_release[1][HOMONYM, SERRA]
    assert named_registry.match(HOMONYM)[0]["resultado"] == "ambiguo"
    assert named_registry.match([HOMONYM], municipio="Serra/ES")[0]["cnpj_completo"] == expected
    frame = pa.table({"razao_social": [HOMONYM], "CEP": [int(named_registry.lookup(expected)[0]["cep"])]})
    assert named_registry.match(frame)[0]["cnpj_completo"] == expected
    assert capture_error(named_registry.match, HOMONYM, municipio="Gotham").field == "municipio"


def test_a_matched_record_equals_the_lookup(named_registry):
    [matched] = named_registry.match("Otto Bock")
    [found] = named_registry.lookup(matched["cnpj_completo"])
    names = matched.keys() & found.keys() - {"entrada"}
    assert len(names) > 40 and {name: matched[name] for name in names} == {name: found[name] for name in names}


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("SILVA, SOUZA LTDA\nJBS, S/A\n", None),
        ("Empresa\nSILVA, SOUZA LTDA\n\nJBS, S/A", None),
        ('id,Company Name,City\n1,"SILVA, SOUZA LTDA",Serra\n2,"JBS, S/A",\n', None),
        ("Nome fantasia\tRazão social\nA\tSILVA, SOUZA LTDA\nB\tJBS, S/A\n", None),
        ("Parceiro;x\nSILVA, SOUZA LTDA;1\nJBS, S/A;2\n", "parceiro"),
        ("1;SILVA, SOUZA LTDA\n2;JBS, S/A\n", "2"),
        ("UF;Parceiro\nES;SILVA, SOUZA LTDA\nSP;JBS, S/A\n", "B"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_each_layout_gives_the_same_names(text, column, encoding):
    name_list = parse_list(text.encode(encoding), "lista.csv", column, has_names=True)
    assert [entry.text for entry in name_list.entries] == ["SILVA, SOUZA LTDA", "JBS, S/A"]


@pytest.mark.parametrize("data", [b"a;b\n1;2\n", b"Empresa;Fornecedor\nA;B\n"])
def test_an_unclear_column_is_an_error_that_lists_the_headers(data):
    error = capture_error(parse_list, data, "lista.csv", has_names=True)
    assert (error.field, ";".join(error.suggestions)) == ("column", data.decode().split()[0])


def test_an_empty_or_oversized_list_is_rejected(registry, monkeypatch):
    monkeypatch.setattr(match, "MAX_NAMES", 2)
    assert [capture_error(registry.match, names).code for names in ([], ["ab"] * 3)] == ["invalid", "too_large"]


def test_lookup_points_to_match_when_given_names(registry, cli, tmp_path):
    assert "rfb match" in " ".join(registry.lookup(["Casa das Cores", "Atacado das Tintas"]).notes)
    assert not registry.lookup(["00000000000192"]).notes
    (path := tmp_path / "names.txt").write_text("Casa das Cores\nAtacado das Tintas\n")
    assert "rfb match" in cli.get_error_message("lookup", "--file", path)


def test_an_uploaded_list_is_matched_over_http(names_release, tmp_path):
    with create_client(create_settings(names_release[0], tmp_path)) as client:
        response = client.post("/api/v1/match", files={"nomes": ("crm.csv", CRM_EXPORT.encode())})
        assert response.json()["outcomes"] == {"encontrado": 2, "ambiguo": 2, "nao_encontrado": 2}
        assert client.post("/api/v1/match.xlsx", json={"nomes": ["Otto Bock"]}).content.startswith(b"PK")


@pytest.mark.journey
@pytest.mark.skipif(not REFERENCE.exists(), reason="The real names are not available.")
def test_held_out_real_names_are_matched_accurately(released):
    bench = runpy.run_path(str(REPOSITORY / "bench" / "match.py"))
    with QueryEngine(released.load_settings()).open_session() as session:
        [accuracy] = bench["measure_accuracy"](session, *bench["read_reference"](REFERENCE, held_out=True))
    assert accuracy.correct_share >= 0.65 and accuracy.incorrect_share <= 0.02, accuracy
    assert accuracy.absent_companies <= 0.025, accuracy
