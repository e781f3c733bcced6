"""The errors of one matrix's versions, all in one unit. Colour is never the only thing that tells two apart."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import plotly.graph_objects as go

from moe_inspector.render.base.palette import colour_of
from moe_inspector.render.figures.base import SERIES, axis, centres, figure, label, log_ticks
from moe_inspector.render.studies.requant import baseline_name, origin, subject_name, version_name
from moe_inspector.render.studies.sweep import decibels
from moe_inspector.studies.requant import RequantStudy

_DASHES = ("solid", "dot", "dash", "dashdot", "longdash", "2px,6px")
_SYMBOLS = ("circle", "square-open", "triangle-up", "diamond-open", "x-thin-open", "star")
_BINS_BETWEEN_SYMBOLS = 6
_WIDTH_ROW = 0.06
_BELOW = {"orientation": "h", "x": 0, "xanchor": "left", "yref": "container", "y": 0, "yanchor": "bottom"}


class _Curve(NamedTuple):
    """Versions whose errors coincide are one curve, which names them all."""

    version: int
    name: str
    colour: str
    shares: list[float]


def error_histogram(study: RequantStudy, *, log: bool = False, height: int = 310) -> go.Figure:
    """Plot each version's errors in the same bins. Recipes would hide each other, so each gets a strip of its own."""
    curves, x = _curves(study), centres(study.histogram.edges[1:-1].tolist())
    furthest = max((abs(at) for curve in curves for at, share in zip(x, curve.shares, strict=True) if share), default=0)
    reach = max(1.05 * furthest * log, study.histogram.reach)
    shown = (sum(s for at, s in zip(x, curve.shares, strict=True) if abs(at) <= 1.01 * reach) for curve in curves)
    beyond = max(1 - share for share in shown) if study.subject.figures.weights else 0
    across = f"error{' away from zero' * study.histogram.is_outward}, {_unit(study)}"
    across += f"<br>{100 * beyond:.2g}% of weights lie further out" * (beyond > 1e-9)
    shares = [share for curve in curves for share in curve.shares]
    up = {"tickformat": "~%", "range": [0, 1.1 * max(shares) or 1]}
    up = log_ticks(shares, most=3 if study.by_recipe else 6, as_share=True) if log else up
    heading = "share of weights" + " (log scale)" * log
    if study.by_recipe:
        traces = [_trace(curve, x, curve.shares, 0) | {"yaxis": f"y{at + 1}"} for at, curve in enumerate(curves)]
        layout = _strips(curves, heading, up)
    else:
        traces = [_trace(curve, x, curve.shares, at) for at, curve in enumerate(curves)]
        layout = _widths(study, curves) if curves[1:] else {}
        domain = [0, 1 - _WIDTH_ROW * len(curves) * bool(layout)]
        layout |= {"yaxis": axis(heading, domain=domain, **up), "showlegend": True}
    traces = [each if "marker" in each else each | {"fill": "tozeroy", "line_shape": "hvh"} for each in traces]
    return figure(
        traces,
        title=label(f"Error of {subject_name(study)}, against {baseline_name(study)}{origin(study)}"),
        height=height + (30 + 10 * len(curves)) * (len(curves) > 1),
        hovermode="x unified",
        xaxis=axis(across, range=[-reach, reach], tickformat="~%", hoverformat=".1%", anchor="free", position=0),
        **layout,
    )


def error_tails(study: RequantStudy) -> go.Figure | None:
    """Plot the share of weights that are off by more than each amount. None unless there are curves to compare.

    A source that is already quantized has few distinct errors, and a histogram of spikes. These curves only fall.
    """
    edges, beyond = study.histogram.shares_beyond()
    if len(curves := _curves(study)) < 2 or not beyond.any():
        return None
    used = int(beyond.any(dim=0).sum()) + 1
    x, shares = edges[:used].tolist(), [beyond[curve.version, :used].tolist() for curve in curves]
    return figure(
        [_trace(curve, x, [share or None for share in shares[at]], at) for at, curve in enumerate(curves)],
        title=f"Weights with a larger error{origin(study)}",
        height=240,
        showlegend=True,
        hovermode="x unified",
        xaxis=axis(
            "size of the error; lower curves are better", tickformat="~%", hoverformat=".1%", rangemode="tozero"
        ),
        yaxis=axis("share (log scale)", **log_ticks((share for each in shares for share in each), as_share=True)),
    )


def _curves(study: RequantStudy) -> list[_Curve]:
    alike: dict[tuple[int, ...], list[int]] = {}
    for at, counts in enumerate(study.histogram.counts.tolist()):
        alike.setdefault(tuple(counts), []).append(at)
    curves, own = [], study.subject.matrix.scheme
    for at, (counts, (first, *others)) in enumerate(alike.items()):
        names = " = ".join(version_name(study, study.versions[each]) for each in (first, *others))
        version, total = study.versions[first], max(sum(counts), 1)
        repeats_scheme = at and version.matrix.scheme == own
        colour = SERIES[at if study.by_recipe else 1] if repeats_scheme else colour_of(version.matrix.scheme)
        shares = [count / total for count in counts[1:-1]]
        curves.append(_Curve(first, label(f"{names}: {decibels(version.figures)}"), colour, shares))
    return curves


def _trace(curve: _Curve, x: list[float], y: Sequence[float | None], style: int) -> dict[str, Any]:
    """Each style after the first has its own dashes and symbols, and its symbols fall between the others'."""
    sizes = [9 * bool(share and at % _BINS_BETWEEN_SYMBOLS == style) for at, share in enumerate(y)]
    marker = {"symbol": _SYMBOLS[style], "size": sizes, "opacity": 1, "line": {"width": 1.5, "color": curve.colour}}
    return {
        "type": "scatter",
        "name": curve.name,
        "x": x,
        "y": list(y),
        "mode": "lines",
        "line": {"color": curve.colour, "dash": _DASHES[style], "width": 2 if style else 1.5},
        "hovertemplate": "%{y:.3~%}",
    } | ({"mode": "lines+markers", "marker": marker} if style else {})


def _widths(study: RequantStudy, curves: list[_Curve]) -> dict[str, Any]:
    """A bar above the curves for each one's RMS error, since tall spikes can make a worse format look narrower."""
    errors = [study.versions[curve.version].figures.rms_error / study.histogram.unit for curve in curves]
    bars, notes = [], []
    for at, (curve, error) in enumerate(zip(curves, errors, strict=True)):
        y, line = 1 - _WIDTH_ROW * (at + 0.5), {"color": curve.colour, "width": 5}
        bars.append({"type": "line", "x0": -error, "x1": error, "y0": y, "y1": y, "yref": "paper", "line": line})
        words = {"text": f" {curve.name.rpartition(':')[0]}: RMS {error:.1%}", "font": {"size": 11}, "showarrow": False}
        notes.append(words | {"x": max(errors), "xanchor": "left", "y": y, "yref": "paper", "yanchor": "middle"})
    return {"shapes": [bar | {"opacity": 1} for bar in bars], "annotations": notes, "legend": _BELOW}


def _strips(curves: list[_Curve], heading: str, scale: dict[str, Any]) -> dict[str, Any]:
    layout: dict[str, Any] = {"annotations": []}
    for at, curve in enumerate(curves):
        top, bottom = 1 - at / len(curves), 1 - (at + 1) / len(curves)
        title = heading if at == (len(curves) - 1) // 2 else None
        layout[f"yaxis{at + 1}"] = axis(title, domain=[max(bottom, 0), top - 0.06], nticks=3, **scale)
        place = {"x": 1, "xref": "paper", "xanchor": "right", "y": top, "yref": "paper", "yanchor": "top"}
        layout["annotations"].append({"text": curve.name, "showarrow": False} | place)
    return layout


def _unit(study: RequantStudy) -> str:
    if not study.subject.figures.rms:
        return "as a share of 1, since all the weights were zero"
    return f"as a share of the weights' RMS ({study.histogram.unit:.3g})"
