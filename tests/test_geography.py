"""Compare the bundled seats and boundaries with each other, with IBGE's seats and with BD's centroids."""

import csv
import gzip
import json
import math
import statistics
from importlib.resources import files
from itertools import pairwise

import pytest

from tests.support.pipeline import CHECKOUT, REFERENCE

KM_PER_DEGREE = 111.2
VITORIA, VILA_VELHA, BOA_ESPERANCA_DO_NORTE = "3205309", "3205200", "5101837"

requires_reference = pytest.mark.skipif(not REFERENCE.exists(), reason="the real tables are not beside this checkout")


def read_seats(path):
    with path.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    seat_coordinates = {
        row["id_municipio"]: (float(row["longitude_sede"]), float(row["latitude_sede"])) for row in rows
    }
    assert len(seat_coordinates) == len(rows)
    return seat_coordinates


def approximate_distance_km(start, end):
    return KM_PER_DEGREE * math.hypot((start[0] - end[0]) * math.cos(math.radians(start[1])), start[1] - end[1])


def compute_area_and_centroid(ring):
    """Return the signed area of `ring`, which is negative if `ring` is clockwise, and its centroid."""
    edges = [(x0 * y1 - x1 * y0, x0 + x1, y0 + y1) for (x0, y0), (x1, y1) in pairwise(ring)]
    area = sum(edge[0] for edge in edges) / 2
    return area, tuple(sum(edge[0] * edge[axis] for edge in edges) / (6 * area) for axis in (1, 2))


@pytest.fixture(scope="module")
def seat_coordinates():
    return read_seats(CHECKOUT / "transform" / "seeds" / "seed_sedes_municipios.csv")


@pytest.fixture(scope="module")
def exterior_rings():
    content = (files("rfb_assets.explorer") / "boundaries" / "municipios.geojsonl.gz").read_bytes()
    return {
        feature["properties"]["id"]: [polygon[0] for polygon in feature["geometry"]["coordinates"]]
        for feature in map(json.loads, gzip.decompress(content).splitlines())
    }


def test_vitoria_is_within_7_km_of_vila_velha(seat_coordinates):
    assert 2 < approximate_distance_km(seat_coordinates[VITORIA], seat_coordinates[VILA_VELHA]) < 7


def test_every_seat_is_distinct_and_within_10_km_of_its_bounding_box(seat_coordinates, exterior_rings):
    assert len(set(seat_coordinates.values())) == len(seat_coordinates) > 5550
    assert seat_coordinates.keys() - exterior_rings.keys() == {BOA_ESPERANCA_DO_NORTE}
    for code in seat_coordinates.keys() & exterior_rings.keys():
        axes = zip(*(point for ring in exterior_rings[code] for point in ring), strict=True)
        nearest = [
            min(max(value, min(axis)), max(axis)) for value, axis in zip(seat_coordinates[code], axes, strict=True)
        ]
        assert approximate_distance_km(seat_coordinates[code], nearest) <= 10, code


def test_exterior_rings_are_clockwise(exterior_rings):
    """Vega fills the whole globe outside a counterclockwise ring."""
    assert [
        code for code, rings in exterior_rings.items() if any(compute_area_and_centroid(ring)[0] >= 0 for ring in rings)
    ] == []


@requires_reference
def test_seats_are_near_ibges(seat_coordinates):
    expected = read_seats(REFERENCE / "ibge" / "municipios.csv")
    distances = [approximate_distance_km(seat, expected[code]) for code, seat in seat_coordinates.items()]
    assert 0.1 < statistics.median(distances) < 0.6
    assert sum(distance > 10 for distance in distances) < 30


@requires_reference
def test_boundaries_are_centred_on_bds_centroids(exterior_rings):
    with gzip.open(REFERENCE / "bd" / "municipio.csv.gz", "rt", encoding="utf-8") as file:
        points = {row["id_municipio"]: row["centroide"] for row in csv.DictReader(file)}
    assert points.keys() - exterior_rings.keys() == {BOA_ESPERANCA_DO_NORTE}
    distances = []
    for code, rings in exterior_rings.items():
        _, centroid = min(
            map(compute_area_and_centroid, rings)
        )  # The signed areas are negative, so `min` selects the largest ring.
        distances.append(approximate_distance_km(centroid, [float(value) for value in points[code][6:-1].split()]))
    assert statistics.median(distances) < 1 and statistics.quantiles(distances, n=100)[-1] < 6
