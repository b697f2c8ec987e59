"""Choropleth maps of municipalities on IBGE's boundaries. An area's paths are cached, and colored for each market."""

import gzip
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from itertools import batched
from typing import Self
from xml.etree.ElementTree import Element, SubElement

import orjson
from markupsafe import Markup

from rfb_assets.explorer.vega import render_svg, to_inline_svg
from rfb_assets.queries.market.results import Municipality

WIDTH = 1000
# No state has more municipalities than this limit. A map above the limit is simplified, and shows state borders.
MAX_STATE_MUNICIPALITY_COUNT = 1000
# The size of a label's text on a phone, as a fraction of the map's width.
LETTER_WIDTH, LINE_HEIGHT = 0.024, 0.075
MAX_LABEL_COUNT = 8


@dataclass(frozen=True)
class MapRegion:
    """A municipality on the map, with its CSS class, its tooltip and its link."""

    municipality: Municipality
    category: str
    title: str
    url: str


@dataclass(frozen=True)
class MapLabel:
    """A label at a municipality's seat. `x` and `y` are fractions of the map's width and height."""

    text: str
    x: float
    y: float

    @property
    def horizontal_bounds(self) -> tuple[float, float]:
        """Return the label's left and right edges.

        The text anchor shifts with `x`, so that the text stays inside the map.
        """
        width = LETTER_WIDTH * len(self.text)
        return self.x - self.x * width, self.x + (1 - self.x) * width


@dataclass(frozen=True)
class ChoroplethMap:
    svg: Markup
    aspect_ratio: float
    labels: list[MapLabel]
    categories: set[str]


@dataclass(frozen=True)
class BoundingBox:
    """The extent of an area, in degrees."""

    west: float
    south: float
    east: float
    north: float

    @classmethod
    def from_points(cls, points: Sequence[Sequence[float]]) -> Self:
        longitudes, latitudes = zip(*points, strict=True)
        return cls(min(longitudes), min(latitudes), max(longitudes), max(latitudes))

    @property
    def corners(self) -> list[tuple[float, float]]:
        return [(self.west, self.south), (self.east, self.north)]

    @property
    def aspect_ratio(self) -> float:
        return math.radians(self.east - self.west) / (_project_latitude(self.north) - _project_latitude(self.south))

    @property
    def height(self) -> int:
        return round(WIDTH / self.aspect_ratio)

    def project_point(self, longitude: float, latitude: float) -> tuple[float, float]:
        """Return the position of `longitude` and `latitude` as fractions of the box's width and height."""
        y = (_project_latitude(self.north) - _project_latitude(latitude)) / (
            _project_latitude(self.north) - _project_latitude(self.south)
        )
        return (longitude - self.west) / (self.east - self.west), y


@dataclass(frozen=True)
class Boundary:
    feature: bytes  # unparsed GeoJSON, which takes a tenth of the memory of parsed GeoJSON
    bounds: BoundingBox


@dataclass(frozen=True)
class AreaPaths:
    """The SVG path data of an area's municipalities and state borders."""

    bounds: BoundingBox
    paths_by_id: dict[int, str]
    state_borders: list[str]


def build_map(
    regions: Iterable[MapRegion], label_candidates: Sequence[tuple[Municipality, str]], center: Municipality | None
) -> ChoroplethMap | None:
    """Return a map of `regions` with `center` outlined, or None if no region has a boundary.

    `label_candidates` are in order of priority. A candidate that overlaps an earlier label is omitted.
    """
    regions_by_id = {
        region.municipality.id_municipio: region
        for region in regions
        if region.municipality.id_municipio in _load_boundaries()
    }
    if not regions_by_id:
        return None
    area = _render_area(frozenset(regions_by_id))
    bounds, center_id = area.bounds, center and center.id_municipio
    svg = Element("svg", {"viewBox": f"0 0 {WIDTH} {bounds.height}", "class": "many" if area.state_borders else "few"})
    # The center is drawn last, so that its neighbors do not cover its outline.
    for region_id in sorted(regions_by_id, key=lambda region_id: region_id == center_id):
        path, region = area.paths_by_id[region_id], regions_by_id[region_id]
        svg.append(_build_region_element(path, region, is_center=region_id == center_id))
    svg.extend(Element("path", {"class": "border", "d": border}) for border in area.state_borders)
    labels = (
        MapLabel(text, *bounds.project_point(municipality.longitude, municipality.latitude))
        for municipality, text in label_candidates
        if municipality.id_municipio in regions_by_id
        and municipality.longitude is not None
        and municipality.latitude is not None
    )
    return ChoroplethMap(
        to_inline_svg(svg),
        bounds.aspect_ratio,
        _select_non_overlapping_labels(labels, bounds.aspect_ratio),
        {region.category for region in regions_by_id.values()},
    )


def warm_map_caches() -> None:
    """Load the municipality boundaries, and initialize Vega by rendering one boundary."""
    _render_area(frozenset([min(_load_boundaries())]))


@lru_cache(maxsize=64)
def _render_area(municipality_ids: frozenset[int]) -> AreaPaths:
    boundaries = [_load_boundaries()[municipality_id] for municipality_id in municipality_ids]
    bounds = BoundingBox.from_points([corner for boundary in boundaries for corner in boundary.bounds.corners])
    paths, state_borders = _render_paths([boundary.feature for boundary in boundaries], bounds), []
    if len(municipality_ids) > MAX_STATE_MUNICIPALITY_COUNT:
        paths = map(_simplify_path, paths)
        state_borders = [_simplify_path(path) for path in _render_paths(_read_features("estados"), bounds)]
    return AreaPaths(bounds, dict(zip(municipality_ids, paths, strict=True)), state_borders)


def _render_paths(features: list[bytes], bounds: BoundingBox) -> Iterator[str]:
    corners = {"type": "MultiPoint", "coordinates": bounds.corners}
    projection = {"type": "mercator", "fit": {"type": "Feature", "properties": {}, "geometry": corners}}
    spec = {"width": WIDTH, "height": bounds.height, "autosize": "none", "projection": projection, "mark": "geoshape"}
    # Features are rendered in batches: Vega holds the GIL while rendering, and never frees its peak memory.
    for batch in batched(map(orjson.Fragment, features), 300, strict=False):
        for shape in render_svg(spec | {"data": {"values": batch}}).iterfind(
            ".//g[@class='mark-shape role-mark marks']/*"
        ):
            yield re.sub(r"(\.\d)\d+", r"\1", shape.attrib["d"])  # further decimals are below one pixel


def _simplify_path(path: str) -> str:
    """Truncate `path` to integer coordinates and drop repeated points. This halves the national map's bytes."""
    return re.sub(r"(L\d+,\d+)(?:\1(?!\d))+", r"\1", re.sub(r"\.\d", "", path))


def _build_region_element(path: str, region: MapRegion, *, is_center: bool) -> Element:
    # The link is removed from the tab order, because the list beside the map has the same links.
    element = Element("a", href=region.url, tabindex="-1") if region.url else Element("g")
    element.attrib |= {
        "class": region.category + " home" * is_center,
        "data-town": str(region.municipality.id_municipio),
    }
    SubElement(element, "title").text = region.title
    SubElement(element, "path", d=path)
    return element


def _select_non_overlapping_labels(labels: Iterable[MapLabel], aspect_ratio: float) -> list[MapLabel]:
    def is_overlapping(first: MapLabel, second: MapLabel) -> bool:
        is_same_line = abs(first.y - second.y) < LINE_HEIGHT * max(aspect_ratio, 0.8)
        scale = max(1, 0.8 / aspect_ratio)  # a tall map is shown narrower
        (start, end), (second_start, second_end) = first.horizontal_bounds, second.horizontal_bounds
        gap = max(start - second_end, second_start - end)
        return is_same_line and gap < (scale - 1) * (end - start)

    selected_labels: list[MapLabel] = []
    for label in labels:
        if len(selected_labels) < MAX_LABEL_COUNT and not any(
            is_overlapping(label, selected) for selected in selected_labels
        ):
            selected_labels.append(label)
    return selected_labels


def _project_latitude(latitude: float) -> float:
    """Return the Mercator y coordinate of `latitude`, which is in degrees."""
    return math.asinh(math.tan(math.radians(latitude)))


@cache
def _load_boundaries() -> dict[int, Boundary]:
    boundaries = {}
    for line in _read_features("municipios"):
        feature = orjson.loads(line)
        points = [point for polygon in feature["geometry"]["coordinates"] for point in polygon[0]]
        boundaries[int(feature["properties"]["id"])] = Boundary(line, BoundingBox.from_points(points))
    return boundaries


def _read_features(name: str) -> list[bytes]:
    return gzip.decompress((files(__package__) / "boundaries" / f"{name}.geojsonl.gz").read_bytes()).splitlines()
