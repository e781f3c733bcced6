"""What a format made of one matrix's values, and where it erred most."""

import plotly.graph_objects as go

from moe_inspector.render.base.palette import colour_of
from moe_inspector.render.figures.base import STRONG, axis, bars, centres, figure
from moe_inspector.render.studies.requant import origin
from moe_inspector.studies.requant import RequantStudy
from moe_inspector.studies.requant_views import CloseLook

_SMALL = 240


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
        title=f"Values before and after{origin(study)}",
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
        title=f"Code usage{origin(study)}",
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
        title=f"Largest error in each {down} x {across} tile{origin(study)}",
        height=_SMALL,
        xaxis=axis("input", showgrid=False),
        yaxis=axis("output", showgrid=False, autorange="reversed"),
    )
