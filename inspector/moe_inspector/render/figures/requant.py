"""What a requant did to one matrix."""

import plotly.graph_objects as go

from moe_inspector.analysis.requant_study import RequantStudy
from moe_inspector.render.figures.base import axis, figure
from moe_inspector.render.palette import colour_of


def error_histogram(study: RequantStudy) -> go.Figure:
    stats, scheme = study.stats, study.result.quantized.scheme
    centres = (stats.edges[:-1] + stats.edges[1:]) / 2
    bars = go.Bar(
        x=centres.tolist(),
        y=stats.histogram.tolist(),
        marker={"color": colour_of(scheme), "line": {"width": 0}},
        hovertemplate="%{y:,} weights near %{x:.3f}<extra></extra>",
    )
    return figure(
        [bars],
        title=f"Error of {study.source.scheme} to {scheme}" + " (synthetic weights)" * study.synthetic,
        height=320,
        xaxis=axis("new value minus old, in units of the block's scale"),
        yaxis=axis("weights"),
    )
