"""The error of one matrix, and what its format made of its values."""

from typing import Any

import plotly.graph_objects as go

from moe_inspector.render.base.palette import colour_of
from moe_inspector.render.figures.base import SERIES, STRONG, axis, bars, centres, figure, label, log_ticks
from moe_inspector.render.studies.requant import baseline_name, subject_name, version_name
from moe_inspector.render.studies.sweep import decibels
from moe_inspector.studies.requant import RequantStudy, Version
from moe_inspector.studies.requant_views import CloseLook

_DASHES = ("solid", "dot", "dash", "dashdot", "longdash", "2px,6px")
_SYMBOLS = ("circle", "square-open", "triangle-up", "diamond-open", "x-thin-open", "star")
_BINS_BETWEEN_SYMBOLS = 6
_SMALL = 240


def error_histogram(study: RequantStudy, *, log: bool = False, height: int = 330) -> go.Figure:
    """Plot each version's errors in the same bins. Versions that coincide are one curve, which names them all."""
    histogram = study.histogram
    x = centres(histogram.edges[1:-1].tolist())
    curves: dict[tuple[float, ...], list[Version]] = {}
    for version, counts in zip(study.versions, histogram.counts, strict=True):
        curves.setdefault(tuple((counts[1:-1].double() / max(int(counts.sum()), 1)).tolist()), []).append(version)
    furthest = max((abs(at) for shares in curves for at, share in zip(x, shares, strict=True) if share), default=0)
    reach = max(furthest * log, histogram.reach)
    shown = [[share for at, share in zip(x, shares, strict=True) if abs(at) <= 1.01 * reach] for shares in curves]
    beyond = max((1 - sum(shares) for shares in shown if any(shares)), default=0)
    unit = f"a share of the weights' RMS ({histogram.unit:.3g})" if study.subject.figures.rms else "it is"
    across = f"error, as {unit}" + f"<br>{100 * beyond:.2g}% of weights lie further out" * (beyond > 1e-9)
    up = log_ticks((share for shares in curves for share in shares), as_share=True) if log else {"tickformat": "~%"}
    return figure(
        [_curve(study, x, shares, versions, at) for at, (shares, versions) in enumerate(curves.items())],
        title=label(f"Error of {subject_name(study)}, against {baseline_name(study)}{_origin(study)}"),
        height=height,
        showlegend=True,
        hovermode="x unified",
        xaxis=axis(across, range=[-reach, reach], tickformat="~%", hoverformat=".1%"),
        yaxis=axis("share of weights" + " (log scale)" * log, rangemode="tozero", **up),
    )


def _curve(
    study: RequantStudy, x: list[float], shares: tuple[float, ...], versions: list[Version], at: int
) -> dict[str, Any]:
    """Each has its own dashes and symbols, and its symbols fall between the others', so colour is not needed."""
    scheme = versions[0].matrix.scheme
    is_one_format = all(each.matrix.scheme == scheme for each in study.versions)
    repeats_stored = at and scheme == study.subject.matrix.scheme
    colour = SERIES[at] if is_one_format and at else SERIES[1] if repeats_stored else colour_of(scheme)
    sizes = [8 * bool(at and share and bin % _BINS_BETWEEN_SYMBOLS == at) for bin, share in enumerate(shares)]
    names = " = ".join(version_name(study, each) for each in versions)
    return {
        "type": "scatter",
        "name": label(f"{names}: {decibels(versions[0].figures)}"),
        "x": x,
        "y": shares,
        "mode": "lines+markers" if at else "lines",
        "line": {"color": colour, "dash": _DASHES[at], "width": 1.5, "shape": "linear" if at else "hvh"},
        "marker": {"symbol": _SYMBOLS[at], "size": sizes, "opacity": 1, "line": {"width": 1.5, "color": colour}},
        "fill": None if at else "tozeroy",
        "hovertemplate": f"{label(names)}: %{{y:.3~%}}<extra></extra>",
    }


def values_figure(study: RequantStudy, look: CloseLook) -> go.Figure | None:
    """Plot the distribution of values before and after quantizing, in units of the block's scale."""
    if (close := look.usage) is None:
        return None
    total = max(int(close.code_counts.sum()), 1)
    after: dict[float, float] = {}
    for value, count in zip(close.code_values.tolist(), close.code_counts.tolist(), strict=True):
        if count:
            after[value + 0.0] = after.get(value + 0.0, 0) + count / total
    before = bars(
        centres(close.value_edges.tolist()), (close.value_counts / total).tolist(), STRONG, "%{y:.2%} near %{x:.3g}"
    )
    colour = colour_of(study.subject.matrix.scheme)
    stems = go.Scatter(
        x=list(after),
        y=list(after.values()),
        mode="markers",
        name="after",
        marker={"color": colour, "size": 7 if len(after) < 20 else 3},
        error_y={
            "array": [0] * len(after),
            "arrayminus": list(after.values()),
            "width": 0,
            "thickness": 1,
            "color": colour,
        },
        hovertemplate="%{y:.2%} become %{x}<extra></extra>",
    )
    return figure(
        [before.update(name="before"), stems],
        title=f"Values before and after{_origin(study)}",
        height=_SMALL,
        showlegend=True,
        xaxis=axis("value, in units of the block's scale"),
        yaxis=axis("share of weights", tickformat=".0%", rangemode="tozero"),
    )


def codes_figure(study: RequantStudy, look: CloseLook) -> go.Figure | None:
    """Plot how many weights use each code."""
    if (close := look.usage) is None:
        return None
    scheme = study.subject.matrix.scheme
    values, codes = [f"{value:.3g}" for value in close.code_values.tolist()], list(range(len(close.code_counts)))
    usage = bars(codes, close.code_counts.tolist(), colour_of(scheme), "code %{x} is %{customdata}: %{y:,} weights")
    ticks = {"tickvals": codes, "ticktext": [f"{n}<br>{value}" for n, value in enumerate(values)], "tickangle": 0}
    return figure(
        [usage.update(customdata=values)],
        title=f"Code usage{_origin(study)}",
        height=_SMALL,
        bargap=0.15 if len(codes) <= 16 else 0,
        xaxis=axis("code, and its value", showgrid=False, tickfont={"size": 10}, **ticks)
        if len(codes) <= 16
        else axis("code"),
        yaxis=axis("weights"),
    )


def error_map(study: RequantStudy, look: CloseLook) -> go.Figure:
    """Plot the largest error in each tile of the matrix as a heatmap."""
    down, across = look.tile
    tiles = go.Heatmap(
        z=look.tile_errors.tolist(),
        x0=across / 2,
        dx=across,
        y0=down / 2,
        dy=down,
        zmin=0,
        zmax=float(look.tile_errors.max()) or 1,
        colorscale="Viridis",
        colorbar={"thickness": 10, "outlinewidth": 0},
        hovertemplate="%{z:.3g} near row %{y}, column %{x}<extra></extra>",
    )
    return figure(
        [tiles],
        title=f"Largest error in each {down} x {across} tile{_origin(study)}",
        height=_SMALL,
        xaxis=axis("input", showgrid=False),
        yaxis=axis("output", showgrid=False, autorange="reversed"),
    )


def _origin(study: RequantStudy) -> str:
    return " (synthetic weights)" * study.synthetic
