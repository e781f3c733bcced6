"""What a router did with a batch of tokens."""

import plotly.graph_objects as go
import torch

from moe_inspector.analysis.routing_study import RoutingStudy
from moe_inspector.render.figures.base import SERIES, STRONG, axis, figure

_BINS = 81


def load_figure(study: RoutingStudy) -> go.Figure:
    bars = go.Bar(
        y=study.load.tolist(),
        marker={"color": SERIES[0], "line": {"width": 0}},
        hovertemplate="expert %{x}: %{y} tokens<extra></extra>",
    )
    even = float(study.load.float().mean())
    return figure(
        [bars],
        title=f"Load per expert{_origin(study)}",
        xaxis=axis("expert (dashed: an even load)", showgrid=False),
        yaxis=axis("tokens"),
        shapes=[
            {
                "type": "line",
                "xref": "paper",
                "x0": 0,
                "x1": 1,
                "y0": even,
                "y1": even,
                "line": {"color": STRONG, "dash": "dash"},
            }
        ],
        bargap=0.15 if len(study.load) <= 64 else 0,
    )


def weight_error_figure(study: RoutingStudy) -> go.Figure:
    errors = study.weight_errors[study.weight_errors.isfinite()]
    bound = (float(errors.abs().max()) if len(errors) else 0) or 1e-6
    bars = go.Bar(
        x=torch.linspace(-bound, bound, 2 * _BINS + 1)[1::2].tolist(),
        y=torch.histc(errors, _BINS, -bound, bound).tolist(),
        marker={"color": SERIES[1], "line": {"width": 0}},
        hovertemplate="%{y} weights near %{x:.2e}<extra></extra>",
    )
    return figure(
        [bars],
        title=f"Weight error with BF16 logits{_origin(study)}",
        xaxis=axis("change in an expert's weight", exponentformat="e"),
        yaxis=axis("weights"),
    )


def _origin(study: RoutingStudy) -> str:
    made_up = ["synthetic router"] * study.router.synthetic + ["seeded inputs"] * study.seeded_inputs
    return f" ({', '.join(made_up)})" if made_up else ""
