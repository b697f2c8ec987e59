"""Server-side SVG rendering of charts and maps with Vega-Lite, so that a page needs no JavaScript to show them."""

from typing import Any
from xml.etree import ElementTree

import orjson
import vl_convert
from markupsafe import Markup

type Spec = dict[str, Any]

# Colors are CSS variables, so that one SVG serves the light theme, the dark theme and print.
THEME: Spec = {
    "background": None,
    "aria": False,
    "view": {"stroke": None},
    "axis": {
        "title": None,
        "ticks": False,
        "domain": False,
        "labelFontSize": 12,
        "labelPadding": 6,
        "labelColor": "var(--muted)",
        "gridColor": "var(--line)",
    },
    "text": {"fontSize": 12, "color": "var(--ink)"},
}


def render_svg(spec: Spec) -> ElementTree.Element:
    svg = vl_convert.vegalite_to_svg(orjson.dumps(spec | {"config": THEME}).decode(), allowed_base_urls=[])
    root = ElementTree.fromstring(svg)
    # SVG inside HTML needs no namespace.
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def to_inline_svg(svg: ElementTree.Element) -> Markup:
    """Serialize `svg` for embedding in HTML.

    The SVG is hidden from screen readers, since the page repeats its data as text.
    """
    svg.set("aria-hidden", "true")
    return Markup(ElementTree.tostring(svg, encoding="unicode"))
