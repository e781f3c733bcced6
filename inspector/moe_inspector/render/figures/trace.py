"""A trace as strips by layer, and as a map of layers by expert."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import plotly.graph_objects as go

from moe_inspector.forward.records import LayerRow, Measurements
from moe_inspector.render.base.palette import SEVERITY_COLOURS
from moe_inspector.render.figures.base import FAINT, SERIES, STRONG, axis, figure, log_ticks, rings, whole_ticks
from moe_inspector.render.studies.trace import words
from moe_inspector.studies.trace import over_even

_HEIGHTS: dict[str, Any] = {"height": 270, "tall_height": 500}
_HEADING = 0.1
"""The share of the height that each strip's heading takes."""
_ABOVE = {"xref": "paper", "x": 0, "xanchor": "left", "yref": "paper", "yanchor": "bottom", "showarrow": False}
_CROSS = {"symbol": "x", "size": 10, "color": SEVERITY_COLOURS["error"]}


class _Strip(NamedTuple):
    heading: str
    weight: float
    traces: list[dict[str, Any]]
    scale: dict[str, Any]


def layers_figure(trace: Measurements, selected: LayerRow | None = None) -> go.Figure:
    """Plot the figures by layer in strips that share one axis. A click anywhere above a layer reports that layer."""
    strips, layers = _strips(trace), [row.layer for row in trace.layers]
    unit = (1 - _HEADING * len(strips)) / sum(strip.weight for strip in strips)
    top, traces, notes = 1.0, [], []
    axes: dict[str, Any] = {}
    for at, strip in enumerate(strips, start=1):
        suffix, top = str(at) if at > 1 else "", top - _HEADING
        domain = [max(top - unit * strip.weight, 0), top]
        axes[f"yaxis{suffix}"] = axis(
            domain=domain, fixedrange=True, nticks=4 if strip.weight > 1.5 else 2, ticklabelstandoff=4, **strip.scale
        )
        traces += [each | {"yaxis": f"y{suffix}"} for each in (_hover(trace, strip), *strip.traces)]
        notes.append(_ABOVE | {"text": strip.heading, "y": top})
        top = domain[0]
    band = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "fillcolor": FAINT, "layer": "below"}
    span = (
        {"x0": selected.layer - 0.5, "x1": selected.layer + 0.5, "line": {"width": 1, "color": STRONG}}
        if selected
        else None
    )
    return figure(
        traces,
        **_HEIGHTS,
        hovermode="x",
        bargap=0.2,
        annotations=notes,
        shapes=[band | span] if span else [],
        xaxis=axis(
            range=[min(layers, default=0) - 0.5, max(layers, default=0) + 0.5],
            anchor=f"y{len(strips)}",
            showgrid=False,
            fixedrange=True,
            # The first tick names the axis, since a title would take a line from the strips.
            tickprefix="layer ",
            showtickprefix="first",
            **whole_ticks(None, len(layers)),
        ),
        **axes,
    )


def experts_figure(
    trace: Measurements, measure: str, selected: LayerRow | None = None, expert: int | None = None
) -> go.Figure | None:
    """Plot `loads` or `expert_errors` by layer and expert, with a ring on one cell. None for a dense model."""
    experts = max((len(row.loads) for row in trace.layers), default=0)
    if not experts:
        return None
    cells = {(x, row.layer): value for row in trace.layers for x, value in enumerate(getattr(row, measure))}
    reached = {(x, row.layer) for row in trace.layers for x, load in enumerate(row.loads) if load}
    shades = {cell: value for cell, value in cells.items() if math.isfinite(value) and (value or cell in reached)}
    xs, ys, is_load = list(range(experts)), [row.layer for row in trace.layers], measure == "loads"
    heatmap = {
        "type": "heatmap",
        "x": xs,
        "y": ys,
        "z": [[shades.get((x, y)) for x in xs] for y in ys],
        "text": [[_about_cell(row, x) for x in xs] for row in trace.layers],
        "hoverinfo": "text",
        "hoverongaps": True,
        "colorscale": "Viridis",
        "zmin": 0,
        "zmax": max(shades.values(), default=0) or 1,
        "colorbar": {"thickness": 12, "outlinewidth": 0, "tickformat": "~g" if is_load else "~%"},
        "xgap": int(experts < 130),
        "ygap": int(len(ys) < 40),
    }
    first = trace.not_finite
    crosses = [(first.expert, first.layer)] if first and first.expert is not None else []
    cross = {"type": "scatter", "mode": "markers", "hoverinfo": "skip", "cliponaxis": False, "marker": _CROSS}
    marks = [cross | {"name": words.NOT_FINITE, "x": [x], "y": [y]} for x, y in crosses]
    marks += rings([(expert, selected.layer)] if selected and expert is not None else [])
    return figure(
        [heatmap, *marks],
        title=f"{'Tokens' if is_load else 'Added error'} by layer and expert (empty: not reached)",
        **_HEIGHTS,
        uirevision=id(trace),  # A click redraws, and must not undo a zoom.
        xaxis=axis(range=[-0.5, experts - 0.5], showgrid=False, **whole_ticks("expert", experts)),
        yaxis=axis(range=[ys[-1] + 0.5, ys[0] - 0.5], showgrid=False, **whole_ticks("layer", len(ys))),
    )


def _strips(trace: Measurements) -> list[_Strip]:
    def series(read: Callable[[LayerRow], float | None], name: str, colour: str, kind: str) -> dict[str, Any]:
        values = [value if (value := read(row)) is not None and math.isfinite(value) else None for row in trace.layers]
        shared = {"name": name, "x": [row.layer for row in trace.layers], "y": values, "hoverinfo": "skip"}
        mode = {"mode": "lines+markers", "marker": {"color": colour, "size": 4}, "line": {"width": 1.5}}
        return shared | {"type": kind} | (mode if kind == "scatter" else {"marker": {"color": colour}})

    shares = {"tickformat": "~%", "rangemode": "nonnegative"}
    rms, peak = (
        series(lambda r: r.rms, "rms", SERIES[2], "scatter"),
        series(lambda r: r.peak, "peak", SERIES[3], "scatter"),
    )
    peak["marker"] |= {"symbol": "triangle-up", "size": 7}
    sizes = _Strip(
        f"Size of the output, log scale: {_key('●', 'rms', SERIES[2])} and {_key('▲', 'peak', SERIES[3])}",
        2,
        [rms, peak],
        log_ticks(rms["y"] + peak["y"], most=2 if words.compares(trace) else 7),
    )
    if not words.compares(trace):
        busiest = series(over_even, "busiest", SERIES[0], "bar")
        return [_crossed(trace, sizes), _Strip("The busiest expert's load over an even share", 1, [busiest], {})]
    added, kept = series(lambda r: r.added_error, "added", SERIES[0], "bar"), trace.keep.layers if trace.keep else ()
    added["marker"]["color"] = [SERIES[1] if row.layer in kept else SERIES[0] for row in trace.layers]
    added["marker"]["pattern"] = {"shape": ["/" * (row.layer in kept) for row in trace.layers], "fillmode": "overlay"}
    heading = "Error that each layer adds" + f" ({_key('▨', 'worth keeping', SERIES[1])})" * bool(kept)
    carried = series(lambda r: r.carried_error, "carried", SERIES[0], "scatter")
    rerouted = series(lambda r: r.rerouted, "rerouted", SERIES[4], "bar")
    return [
        _crossed(trace, _Strip(heading, 3.5, [added], shares)),
        _Strip("Error carried so far", 1.5, [carried], shares | {"rangemode": "tozero"}),
        *[_Strip("Tokens rerouted", 1.5, [rerouted], shares)] * any(rerouted["y"]),
        sizes,
    ]


def _crossed(trace: Measurements, strip: _Strip) -> _Strip:
    """The strip with a cross at its top for each layer whose output is not finite."""
    if not (layers := [row.layer for row in trace.layers if not math.isfinite(row.peak)]):
        return strip
    heights = [_top(strip)] * len(layers)
    crosses = {"type": "scatter", "mode": "markers", "name": words.NOT_FINITE, "hoverinfo": "skip", "cliponaxis": False}
    return strip._replace(
        heading=f"{strip.heading} \N{EM SPACE}✕ {words.NOT_FINITE}",
        traces=[*strip.traces, crosses | {"x": layers, "y": heights, "marker": _CROSS}],
    )


def _hover(trace: Measurements, strip: _Strip) -> dict[str, Any]:
    """An unseen point for each layer, so that one with no bar can be hovered and clicked too."""
    columns = words.columns(trace)
    texts = [
        "<br>".join([f"<b>layer {row.layer}</b>", *(f"{c.heading} {c.cell(row)}" for c in columns if c.cell(row))])
        for row in trace.layers
    ]
    return {
        "type": "scatter",
        "mode": "markers",
        "name": "hover",
        "x": [row.layer for row in trace.layers],
        "y": [_top(strip)] * len(texts),
        "text": texts,
        "hoverinfo": "text",
        "marker": {"opacity": 0, "size": 1, "color": "#444"},
    }


def _top(strip: _Strip) -> float:
    return max((y for each in strip.traces for y in each["y"] if y), default=1.0)


def _about_cell(row: LayerRow, expert: int) -> str:
    about = words.about_expert(row, expert)
    return f"<b>layer {row.layer}, expert {expert}</b><br>{about}" if about else f"<b>layer {row.layer}</b><br>dense"


def _key(sign: str, name: str, colour: str) -> str:
    return f'<span style="color:{colour}">{sign}</span> {name}'
