"""What every figure shares."""

import html
import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import plotly.graph_objects as go

from moe_inspector.model.printable import printable

SERIES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9")
FAINT = "rgba(128,128,128,0.22)"
STRONG = "rgba(128,128,128,0.9)"


def label(text: object) -> str:
    """Escape text for Plotly, which would interpret tags in labels and %{...} in templates."""
    return html.escape(printable(text), quote=False).replace("%{", "&#37;{")


def axis(title: str | None = None, **settings: Any) -> dict[str, Any]:
    """The settings of a Plotly axis in the shared style."""
    base = {"gridcolor": FAINT, "zeroline": False, "automargin": True, "title": {"text": title, "standoff": 8}}
    return base | {"ticklabelstandoff": 3} | settings


def whole_ticks(title: str | None, count: int) -> dict[str, Any]:
    """The settings of an axis that counts layers or experts, so that no tick falls between two."""
    return {"title": title, "tickformat": "d"} | ({"dtick": 1} if count <= 16 else {})


def log_ticks(values: Iterable[float | None], *, most: int = 6, as_share: bool = False) -> dict[str, Any]:
    """The settings of a log axis for these values. Left alone, Plotly labels 20 and 500 as a bare 2 and 5."""
    known = [value for value in values if value is not None and 0 < value < math.inf] or [1.0]
    low, high = math.floor(math.log10(min(known))), math.ceil(math.log10(max(known)))
    low -= low == high
    stride = math.ceil((high - low) / (most - 1))
    steps = (1, 2, 5) if 3 * (high - low) < most else (1,)
    ticks = [step * 10.0**power for power in range(low, high + stride, stride) for step in steps]
    first = max((tick for tick in ticks if tick <= min(known)), default=ticks[0])
    last = min((tick for tick in ticks if tick >= max(known) and tick > first), default=ticks[-1])
    first = ticks[-2] if first == last else first
    margin = 0.06 * math.log10(last / first)
    return {
        "type": "log",
        "tickvals": ticks,
        "ticktext": [f"{_in_full(100 * tick)}%" if as_share else _in_full(tick) for tick in ticks],
        "range": [math.log10(first) - margin, math.log10(last) + margin],
    }


def _in_full(value: float) -> str:
    return f"{value:,.0f}" if 1 <= value < 1e6 else f"{value:.3g}".replace("e+0", "e").replace("e-0", "e-")


def rings(cells: Sequence[tuple[int, int]]) -> list[dict[str, Any]]:
    """Marks around selected cells. One colour vanishes on some part of a colour scale, and white on black cannot."""
    place = {"x": [x for x, _ in cells], "y": [y for _, y in cells]}
    dots = {"type": "scatter", "mode": "markers", "hoverinfo": "skip", "cliponaxis": False} | place
    return [
        dots
        | {"name": name, "marker": {"symbol": "circle-open", "size": 17, "color": colour, "line": {"width": width}}}
        for name, colour, width in (("around selected", "black", 6), ("selected", "white", 2.5))
        if cells
    ]


def figure(
    traces: list[Any], *, title: str | None = None, height: int = 280, tall_height: int | None = None, **layout: Any
) -> go.Figure:
    """A Plotly figure in the shared style, which grows to `tall_height` in a tall window. Keywords set its layout."""
    if tall_height is not None:
        layout["meta"] = layout.get("meta", {}) | {"tall_height": tall_height}
    base = {
        "template": "none",
        "height": height,
        "title": {"text": title, "x": 0, "xref": "container", "pad": {"l": 6}, "font": {"size": 13}},
        "margin": {"l": 10, "r": 10, "t": 36 if title else 8, "b": 10},
        "showlegend": False,
        "legend": {"x": 1, "y": 1, "xanchor": "right", "bgcolor": "rgba(0,0,0,0)"},
        "bargap": 0,
    }
    return go.Figure(data=traces, layout=base | layout)


def bars(x: list[Any], y: list[Any], colour: str | list[str], hover: str) -> go.Bar:
    return go.Bar(x=x, y=y, marker={"color": colour, "line": {"width": 0}}, hovertemplate=f"{hover}<extra></extra>")


def centres(edges: list[float]) -> list[float]:
    """The centre of each histogram bin, given the bins' edges."""
    return [(low + high) / 2 for low, high in pairwise(edges)]
