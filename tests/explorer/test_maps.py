import gzip
import json
import re
from dataclasses import replace
from importlib.resources import files

import pytest
from bs4 import BeautifulSoup

from rfb_assets.explorer.maps import WIDTH, MapRegion, build_map
from rfb_assets.queries.market.results import Municipality

MANAUS = Municipality(1302603, "Manaus", "AM", -3.1, -60.0, None, None)
CHUI = Municipality(4305439, "Chuí", "RS", -33.7, -53.45, None, None)
PETROLINA = Municipality(2611101, "Petrolina", "PE", -9.4, -40.5, None, None)
BOA_ESPERANCA_DO_NORTE = Municipality(5101837, "Boa Esperança do Norte", "MT", -13.5, -55.1, None, None)


def build_labeled_map(*municipalities):
    return build_map(
        [MapRegion(municipality, "na_media", "", "") for municipality in municipalities],
        [(municipality, municipality.municipio) for municipality in municipalities],
        None,
    )


def test_a_label_is_inside_its_municipalitys_bounds():
    choropleth = build_labeled_map(MANAUS, CHUI, PETROLINA, BOA_ESPERANCA_DO_NORTE)
    svg = BeautifulSoup(choropleth.svg, "html.parser")
    assert [label.text for label in choropleth.labels] == ["Manaus", "Chuí", "Petrolina"]
    for municipality, label in zip((MANAUS, CHUI, PETROLINA), choropleth.labels, strict=True):
        points = re.findall(
            r"([-\d.]+),([-\d.]+)", svg.select_one(f"[data-town='{municipality.id_municipio}'] path")["d"]
        )
        x_values, y_values = ([float(value) for value in axis] for axis in zip(*points, strict=True))
        assert min(x_values) - 1 < label.x * WIDTH < max(x_values) + 1 and max(x_values) - min(x_values) < WIDTH / 10
        assert min(y_values) - 1 < label.y * WIDTH / choropleth.aspect_ratio < max(y_values) + 1
    # The map spans 60.8° W to 40.3° W and 1.9° S to 33.7° S. The Mercator projection increases its height by 7%.
    assert choropleth.aspect_ratio == pytest.approx(20.5 / 31.8 / 1.07, rel=0.03)


def test_no_map_is_built_without_a_boundary():
    assert build_labeled_map(BOA_ESPERANCA_DO_NORTE) is None


def test_the_country_map_has_every_boundary_within_its_size_limit():
    lines = gzip.decompress(
        (files("rfb_assets.explorer") / "boundaries" / "municipios.geojsonl.gz").read_bytes()
    ).splitlines()
    municipalities = [replace(MANAUS, id_municipio=int(json.loads(line)["properties"]["id"])) for line in lines]
    svg = build_map([MapRegion(municipality, "na_media", "", "") for municipality in municipalities], [], None).svg
    assert (svg.count("data-town"), svg.count('class="border"')) == (5570, 27) and len(svg) < 1.6e6
