"""A block's values beside what each format makes of them."""

import math
from typing import Any

import plotly.graph_objects as go

from moe_inspector.render.base.palette import colour_of
from moe_inspector.render.figures.base import FAINT, SERIES, axis, figure
from moe_inspector.studies.block import BlockStudy


def block_figure(study: BlockStudy) -> go.Figure:
    """Plot a block's values as bars and their quantized values as dots, with one subplot for each format.

    The axes ignore the outlier, so that only the other weights' error changes with it. They reach past twice the
    largest value, because rounding can double a value.
    """
    reach = 2.1 * (max((abs(v) for v in study.block.stored.values if math.isfinite(v)), default=0) or 1)
    x = list(range(len(study.values)))
    colours = [SERIES[1] if study.outlier and i == study.position else "rgba(128,128,128,0.45)" for i in x]
    traces: list[dict[str, Any]] = []
    layout: dict[str, Any] = {"annotations": []}
    for index, conversion in enumerate(study.conversions):
        (line, side), suffix, encoded = divmod(index, 2), str(index + 1) if index else "", conversion.encoded
        left, top = 0.52 * side, 1 - 0.55 * line
        shared = {"x": x, "xaxis": f"x{suffix}", "yaxis": f"y{suffix}", "hovertemplate": "%{x}: %{y:.4g}"}
        dots = {"color": colour_of(encoded.scheme), "size": 7}
        traces += [
            {"type": "bar", "name": "value", "y": study.values, "marker": {"color": colours}, **shared},
            {"mode": "markers", "name": encoded.scheme.name, "y": encoded.values, "marker": dots, **shared},
        ]
        fixed = {"fixedrange": True, "showgrid": False}
        layout[f"xaxis{suffix}"] = axis(
            "position in the block" if line else None,
            domain=[left, left + 0.48],
            anchor=f"y{suffix}",
            dtick=8,
            showticklabels=bool(line),
            **fixed,
        )
        layout[f"yaxis{suffix}"] = axis(
            None if side else "weight",
            domain=[max(0, top - 0.4), top],
            anchor=f"x{suffix}",
            range=[-reach, reach],
            showticklabels=not side,
            zeroline=True,
            zerolinecolor=FAINT,
            **fixed,
        )
        words = f"<b>{encoded.scheme.name}</b>: {conversion.error:.1%} error"
        place = {"x": left, "y": top, "xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": "bottom"}
        layout["annotations"].append({"text": words, "showarrow": False, **place})
    title = f"Bars: the {'synthetic ' * study.block.matrix.synthetic}values. Dots: what each format keeps of them."
    if study.outlier:
        title += (
            f"<br>The orange outlier is {study.values[study.position]:.3g}{', off the scale' * (study.outlier > 2)}."
        )
    margin = {"l": 10, "r": 10, "t": 70, "b": 10}
    drawn = figure(traces, title=title, height=340, tall_height=560, bargap=0.25, margin=margin, **layout)
    return drawn.update_layout(title={"y": 1, "yanchor": "top", "pad": {"t": 18}})
