import csv

import pytest

from rfb_assets.queries.engine import open_session
from rfb_assets.queries.resolvers import find_municipality
from rfb_assets.storage.gold import GoldSnapshot
from tests.queries.conftest import CommandRunner, capture_error, normalize_text
from tests.support.pipeline import REFERENCE


@pytest.mark.parametrize(
    ("municipality", "uf", "ibge"),
    [("Assú", "RN", 2400208), ("PARATI", "RJ", 3303807), ("SANTANA DO LIVRAMENTO", "RS", 4317103)],
)
def test_an_alternative_spelling_resolves_in_a_filter_and_in_a_study(
    sample_registry, released_sample, municipality, uf, ibge
):
    expected = sum(row["sk_municipio"] == ibge for row in CommandRunner(released_sample).read_table("estabelecimentos"))
    assert sample_registry.count(municipio=municipality, uf=uf)["estabelecimentos"] == [expected]
    assert sample_registry.gaps(municipality, uf).municipio.id_municipio == ibge


def test_every_spelling_of_rfbs_that_differs_from_bds_is_found(released_sample):
    [source_path] = (REFERENCE / "rfb").glob("*MUNICCSV")
    spellings = dict(csv.reader(source_path.read_text(encoding="latin-1").splitlines(), delimiter=";"))
    municipalities = [
        municipality
        for municipality in CommandRunner(released_sample).read_table("dim_municipio")
        if municipality["codigo_rfb"] in spellings
    ]
    differing = [
        municipality
        for municipality in municipalities
        if normalize_text(municipality["nome_municipio"]) != spellings[municipality["codigo_rfb"]]
    ]
    assert len(differing) >= 18
    with open_session(GoldSnapshot.read(released_sample.data_paths), released_sample.load_settings()) as session:
        actual_keys = [
            find_municipality(session, spellings[municipality["codigo_rfb"]], [municipality["sigla_uf"]])
            for municipality in differing
        ]
    assert actual_keys == [municipality["sk_municipio"] for municipality in differing]


def test_suggestions_are_limited_to_the_state(sample_registry):
    error = capture_error(sample_registry.count, municipio="Santa Luzi", uf="PB")
    assert error.suggestions[0] == "Santa Luzia/PB"
    assert {suggestion[-2:] for suggestion in error.suggestions} == {"PB"}


def test_a_misspelled_center_has_the_same_suggestions_in_a_filter_and_in_a_ranking(sample_registry):
    area = {"uf": "MG", "perto_de": "Colatinna", "raio": 50}
    errors = [
        capture_error(method, cnae="4741500", **area) for method in (sample_registry.count, sample_registry.where)
    ]
    assert [(error.field, error.suggestions[0]) for error in errors] == [("perto_de", "Colatina/ES")] * 2
