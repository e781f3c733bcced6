"""A format's number line."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from moe_inspector.codecs.elements import FLOAT_FORMATS
from moe_inspector.render.figures.base import FAINT, SERIES, STRONG, axis, figure, log_ticks
from moe_inspector.render.studies.number import spell_briefly
from moe_inspector.studies.number import finite_values

_MOST_TICKS = 256


def number_line(element: str, code: int, typed: float | None = None) -> go.Figure:
    """Plot the values near this code on a linear axis, and below them all the format's magnitudes on a log axis."""
    number_format, values = FLOAT_FORMATS[element], finite_values(element)
    value = number_format.decode(code)
    centre = bisect_left(values, 0 if math.isnan(value) else value)
    near = values if len(values) < 16 else values[max(0, centre - 3) : centre + 4]
    positive = [each for each in values if each > 0]
    thinned = len(positive) > _MOST_TICKS
    if thinned:
        positive = [each for each in positive if math.frexp(each)[0] == 0.5]
    least_normal = 2.0 ** (1 - number_format.bias) if number_format.subnormals else 0
    traces = []
    for shown, axes, mark in ((near, {}, value), (positive, {"xaxis": "x2", "yaxis": "y2"}, abs(value))):
        normal = [each for each in shown if abs(each) >= least_normal]
        small = [each for each in shown if abs(each) < least_normal]
        traces += [
            _marks("normal", normal, 0, "line-ns-open", STRONG, axes),
            _marks("subnormal or zero", small, 0, "line-ns-open", SERIES[3], axes),
            _marks("these bits", [mark] if math.isfinite(mark) else [], 0, "circle", SERIES[4], axes),
        ]
    if typed is not None and math.isfinite(typed):
        traces.append(_marks("you typed", [typed], 0.7, "triangle-down", SERIES[1], {}))
    level = {
        "showticklabels": False,
        "showgrid": False,
        "zerolinecolor": FAINT,
        "range": [-0.6, 1.1],
        "fixedrange": True,
    }
    steps = log_ticks(positive, most=13)
    if len(values) < 16:
        steps |= {"tickvals": positive, "ticktext": [f"{each:g}" for each in positive], "range": None}
    line = {"showgrid": False, "fixedrange": True, "exponentformat": "power"}
    in_range = typed is None or not math.isfinite(typed) or abs(typed) <= 2 * values[-1]
    # Powers of two crowd at the low end of a linear axis, where their labels would collide.
    labelled = [each for each in near if number_format.mantissa_bits or each >= near[-1] / 16]
    ticks = {"tickvals": labelled, "ticktext": [spell_briefly(each) for each in labelled]} if in_range else {}
    return figure(
        traces,
        height=220,
        tall_height=340,
        showlegend=True,
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "itemclick": False},
        margin={"l": 20, "r": 20, "t": 30, "b": 10},
        xaxis=axis("every value, to scale" if near is values else "the nearest values, to scale", **line, **ticks),
        xaxis2=axis(f"every {'power of two' if thinned else 'magnitude'}, log scale", anchor="y2", **line, **steps),
        yaxis=level | {"domain": [0.68, 1]},
        yaxis2=level | {"domain": [0, 0.3]},
    )


def _marks(name: str, x: Sequence[float], y: float, symbol: str, colour: str, axes: dict[str, str]) -> dict[str, Any]:
    return {
        "type": "scatter",
        "mode": "markers",
        "name": name,
        "x": list(x),
        "y": [y] * len(x),
        "marker": {"symbol": symbol, "color": colour, "size": 14, "line": {"width": 1.5 * symbol.endswith("open")}},
        "showlegend": bool(axes) or y > 0,  # The lower line has every kind of mark but the typed one.
        "hovertemplate": "%{x:.8~g}<extra></extra>",
        **axes,
    }
