"""The explorer's charts. Each chart is rendered at a phone's screen width, and the style sheet scales it up."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from rfb_assets.explorer.language import Language
from rfb_assets.explorer.vega import Spec, render_svg, to_inline_svg
from rfb_assets.queries.market.results import AnnualEvents, Survival
from rfb_assets.queries.session import Row

PHONE_WIDTH = 320
MAX_LABEL_COUNT = 6
MIN_MONTHS_FOR_YEAR_LABELS = 25


def render_yearly_chart(years: Sequence[AnnualEvents], language: Language) -> Markup:
    counts = {year.ano: (year.aberturas, year.encerramentos, year.baixas_de_oficio) for year in years}
    return _render_event_chart(counts, {"values": [year.ano for year in years[::-3]]}, language)


def render_monthly_chart(months: Sequence[Row], language: Language) -> Markup | None:
    """Return the chart of `months`, which are the rows of one series, or None if they have no event."""
    counts = {month["mes"]: (month["aberturas"], month["baixas"], month["baixas_de_oficio"]) for month in months}
    if not any(map(any, counts.values())):
        return None
    labeled_months = [month for month in counts if month.endswith("-01") or len(counts) < MIN_MONTHS_FOR_YEAR_LABELS]
    label = (
        "slice(datum.value, 5) + '/' + slice(datum.value, 2, 4)"
        if len(counts) < MIN_MONTHS_FOR_YEAR_LABELS
        else "slice(datum.value, 0, 4)"
    )
    axis = {"values": labeled_months[:: math.ceil(len(labeled_months) / MAX_LABEL_COUNT)], "labelExpr": label}
    return _render_event_chart(counts, axis, language, [month["mes"] for month in months if month["parcial"]])


def _render_event_chart(
    counts: Mapping[Any, tuple[int, int, int]], x_axis: Spec, language: Language, partial_periods: Sequence[str] = ()
) -> Markup:
    """Return a bar chart with openings above the axis, closings below it, and `partial_periods` shaded.

    `counts` has the openings, the closings and RFB's own closings of each period.
    """
    bars = [
        {"period": period, "count": count, "color": f"var(--{color})"}
        for period, (openings, closings, forced_closings) in counts.items()
        for count, color in ((openings, "good"), (forced_closings - closings, "bad"), (-forced_closings, "bad-soft"))
    ]
    y_range = max(row[0] for row in counts.values()) + max(row[1] for row in counts.values())
    group_separator = language.format_number(1000)[1]
    y_axis = {
        "tickCount": min(5, y_range),  # prevents fractional ticks
        "labelExpr": f"replace(format(abs(datum.value), ',d'), regexp(',', 'g'), '{group_separator}')",
    }
    x_encoding = {
        "field": "period",
        "type": "ordinal",
        "scale": {"paddingInner": 0.25},
        "axis": {"labelAngle": 0, **x_axis},
    }
    shading = {
        "data": {"values": [{"period": period} for period in partial_periods]},
        "mark": {"type": "bar", "color": "var(--muted)", "opacity": 0.3},
    }
    events = {
        "data": {"values": bars},
        "mark": "bar",
        "encoding": {
            "y": {"field": "count", "type": "quantitative", "axis": y_axis},
            "color": {"field": "color", "scale": None},
            "order": {"field": "color"},
        },
    }
    layers = [shading, events] if partial_periods else [events]
    return _render_chart({"height": 190, "encoding": {"x": x_encoding}, "layer": layers})


def render_survival_chart(horizons: Sequence[Survival], language: Language) -> Markup:
    """Return a bar chart of `horizons`: a solid bar up to the minimum rate, and a pale bar up to the maximum."""
    bars = [
        {
            "horizon": language.ngettext("%(n)s ano", "%(n)s anos", survival.anos),
            "low": survival.taxa_minima,
            "high": survival.taxa_maxima,
            "label": format_survival_range(survival, language),
        }
        for survival in horizons
        if survival.elegiveis
    ]
    axis = {"format": "%", "values": [0, 0.5, 1]}

    def build_x_encoding(field: str) -> Spec:
        return {"x": {"field": field, "type": "quantitative", "scale": {"domain": [0, 1]}, "axis": axis}}

    label_mark = {"type": "text", "align": "left", "dy": -16, "fontWeight": 600}
    return _render_chart(
        {
            "height": 30 + 50 * len(bars),
            "data": {"values": bars},
            "encoding": {"y": {"field": "horizon", "type": "nominal", "sort": None}},
            "layer": [
                {
                    "mark": {"type": "bar", "size": 14, "color": "var(--good-soft)"},
                    "encoding": build_x_encoding("high"),
                },
                {"mark": {"type": "bar", "size": 14, "color": "var(--good)"}, "encoding": build_x_encoding("low")},
                {"mark": label_mark, "encoding": {"x": {"value": 3}, "text": {"field": "label"}}},
            ],
        }
    )


def format_survival_range(survival: Survival, language: Language) -> str:
    low, high = language.format_percent(survival.taxa_minima), language.format_percent(survival.taxa_maxima)
    return low if low == high else language.gettext("%(de)s a %(ate)s", de=low, ate=high)


def _render_chart(spec: Spec) -> Markup:
    layout = {"width": PHONE_WIDTH, "padding": 2, "autosize": {"type": "fit", "contains": "padding"}}
    return to_inline_svg(render_svg(layout | spec))
