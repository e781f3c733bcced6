"""What a router did with a batch of tokens."""

from typing import Any

import plotly.graph_objects as go
import torch

from moe_inspector.render.base.palette import SEVERITY_COLOURS
from moe_inspector.render.figures.base import SERIES, STRONG, axis, bars, centres, figure, rings
from moe_inspector.studies.routing import Disturbance, RoutingStudy

_BINS = 81
_HEIGHTS: dict[str, Any] = {"height": 230, "tall_height": 310}
_SHADES = (SERIES[0], SERIES[4])


def load_figure(study: RoutingStudy, selected: int | None = None) -> go.Figure:
    """Plot the tokens per expert. Expert groups alternate in shade, and are labelled with their share of the load."""
    load, groups = study.load.tolist(), study.router.routing.groups
    size, even = len(load) // groups, sum(load) / len(load)
    shades = [_SHADES[expert // size % 2] for expert in range(len(load))]
    dead = go.Scatter(
        x=study.dead_experts,
        y=[0] * len(study.dead_experts),
        mode="markers",
        marker={"symbol": "x", "color": SEVERITY_COLOURS["error"]},
        cliponaxis=False,
        hovertemplate="expert %{x} got no token<extra></extra>",
    )
    shares = [
        {
            "x": (group + 0.5) * size,
            "y": 1,
            "yref": "paper",
            "showarrow": False,
            "text": f"{sum(load[group * size :][:size]) / sum(load):.1%}",
        }
        for group in range(groups if 1 < groups <= 16 else 0)
    ]
    ringed = [(expert, tokens) for expert, tokens in enumerate(load) if expert == selected]
    line = {"color": STRONG, "dash": "dash"}
    return figure(
        [bars(list(range(len(load))), load, shades, "expert %{x}: %{y} tokens"), dead, *rings(ringed)],
        title=f"Load per expert{' and group' * (groups > 1)}{_origin(study)}",
        xaxis=axis("expert (dashed: an even load)", showgrid=False),
        yaxis=axis("tokens", range=[0, 1.18 * max(load)]),
        shapes=[{"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": even, "y1": even, "line": line}],
        annotations=shares,
        hovermode="x",
        **_HEIGHTS,
        bargap=0.15 if len(load) <= 64 else 0,
    )


def margin_figure(study: RoutingStudy) -> go.Figure:
    """Plot a histogram of the margins between the last expert chosen and the first left out."""
    return figure(
        [_histogram(study.margins, SERIES[2], "tokens", 0, _largest(study.margins))],
        title=f"Margin to the first expert left out{_origin(study)}",
        xaxis=axis("difference in score; small margins flip easily", exponentformat="e"),
        yaxis=axis("tokens"),
        **_HEIGHTS,
    )


def weight_error_figure(study: RoutingStudy) -> go.Figure:
    """Plot a histogram of the error in the routing weights when the logits are rounded to BF16."""
    return _errors(study, study.bf16_logits, f"With BF16 logits{_origin(study)}", SERIES[1])


def quantized_router_figure(study: RoutingStudy) -> go.Figure:
    """Plot a histogram of the error in the routing weights when the router is quantized."""
    return _errors(
        study, study.quantized_router, f"With the router in {study.router_format}{_origin(study)}", SERIES[3]
    )


def _errors(study: RoutingStudy, disturbance: Disturbance, title: str, colour: str) -> go.Figure:
    """The two plots stand side by side, so they have the same bins."""
    reach = max(_largest(each.weight_errors) for each in (study.bf16_logits, study.quantized_router))
    return figure(
        [_histogram(disturbance.weight_errors, colour, "weights", -reach, reach)],
        title=title,
        xaxis=axis("error in a chosen expert's weight", exponentformat="e"),
        yaxis=axis("weights"),
        **_HEIGHTS,
    )


def _largest(values: torch.Tensor) -> float:
    finite = values[values.isfinite()]
    return (float(finite.abs().max()) if len(finite) else 0) or 1e-6


def _histogram(values: torch.Tensor, colour: str, noun: str, low: float, high: float) -> go.Bar:
    counts = torch.histc(values[values.isfinite()], _BINS, low, high).tolist()
    return bars(
        centres(torch.linspace(low, high, _BINS + 1).tolist()), counts, colour, f"%{{y}} {noun} near %{{x:.2e}}"
    )


def _origin(study: RoutingStudy) -> str:
    origins = ["synthetic router"] * study.router.synthetic + ["seeded inputs"] * study.seeded_inputs
    origins += ["traced text"] * study.traced_inputs
    return f" ({', '.join(origins)})" if origins else ""
