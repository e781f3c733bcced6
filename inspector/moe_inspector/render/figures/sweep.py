"""A sweep as a map of layers by expert. The other roles stand to the left of expert 0, at negative x."""

import math
from collections import defaultdict
from typing import Any

import plotly.graph_objects as go

from moe_inspector.model import Module
from moe_inspector.render.base.maps import MAX_EXPERTS, Layer
from moe_inspector.render.base.palette import SEVERITY_COLOURS
from moe_inspector.render.figures.base import STRONG, axis, figure, rings, whole_ticks
from moe_inspector.render.studies.sweep import decibels, extent
from moe_inspector.sweeps.result import Sweep
from moe_inspector.sweeps.rows import MatrixRow, by_badness, pool

_SIGNS = {"unchanged": "•", "not finite": "✕"}
_DIVERGING = [[0, "#b35806"], [0.5, "#d9d9d9"], [1, "#2166ac"]]


class SweepMap:
    """A sweep's error as a heatmap of layers by expert. A cell pools the matrices of one expert or one other role."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self._roles = [role for role in sweep.by_role if role != "routed"]
        homes = [Layer(row.stack, row.layer or 0) for row in sweep.rows]
        self._layers = {layer: y for y, layer in enumerate(dict.fromkeys(homes))}
        self._cells: dict[tuple[int, int], list[MatrixRow]] = defaultdict(list)
        for row in sweep.rows:
            if (cell := self._cell_of(row)) is not None:
                self._cells[cell].append(row)
        self._pooled = {cell: pool(rows) for cell, rows in self._cells.items()}

    def worst_at(self, x: int, y: int) -> MatrixRow | None:
        """The worst matrix in the cell at (x, y), or None if the cell is empty."""
        return min(self._cells.get((x, y), ()), key=by_badness, default=None)

    def beside(self, y: int) -> MatrixRow | None:
        """Any matrix of the layer at height y, which says where an empty cell of that layer belongs."""
        return next((rows[0] for (_, at), rows in self._cells.items() if at == y), None)

    def _cell_of(self, matrix: MatrixRow | Module) -> tuple[int, int] | None:
        y = self._layers.get(Layer(matrix.stack, matrix.layer or 0))
        if y is None or matrix.role not in ("routed", *self._roles):
            return None
        x = matrix.expert or 0 if matrix.role == "routed" else self._roles.index(matrix.role) - len(self._roles)
        return (x, y) if x < MAX_EXPERTS else None

    def figure(self, measure: str = "sqnr_db", selected: Module | None = None) -> go.Figure:
        """Plot the map, coloured by `measure` (sqnr_db or gain), with a ring on the cell where `selected` belongs."""
        shades = {cell: getattr(figures, measure) for cell, figures in self._pooled.items()}
        shades = {cell: value for cell, value in shades.items() if math.isfinite(value)}
        ringed = self._cell_of(selected) if selected else None
        experts = max((x for x, _ in self._cells), default=-1) + 1
        # Beside few experts there is room for columns that are as wide as their names.
        role_width = 0.115 if experts <= 32 else 0.085
        split = (role_width * len(self._roles) if experts else 1.0) if self._roles else 0.0
        traces, axes = [], {}
        for name, columns, domain, ticks in (
            ("x", range(experts), [min(split + 0.015, 0.9) if split else 0, 1], whole_ticks("expert", experts)),
            ("x2", range(-len(self._roles), 0), [0, split], self._role_ticks()),
        ):
            if columns:
                traces += [trace | {"xaxis": name} for trace in self._traces(columns, shades, ringed)]
                span = [columns[0] - 0.5, columns[-1] + 0.5]
                axes[f"xaxis{name[1:]}"] = axis(domain=domain, range=span, showgrid=False, anchor="y", **ticks)
        marked = {trace.get("name") for trace in traces}
        key = "".join(f" \N{EM SPACE}{sign} {name}" for name, sign in _SIGNS.items() if name in marked)
        layers = list(self._layers)
        shown = range(0, len(layers), max(1, len(layers) // 12))
        return figure(
            traces,
            title=f"{'Gain' if measure == 'gain' else 'SQNR'} by layer and expert: {extent(self._sweep)}{key}",
            height=min(max(13 * len(layers), 150), 420) + 90,
            tall_height=min(max(20 * len(layers), 220), 600) + 90,
            uirevision=id(self),  # A click redraws, and must not undo a zoom.
            coloraxis=_colours(measure, list(shades.values())),
            yaxis=axis(
                range=[len(layers) - 0.5, -0.5],
                showgrid=False,
                anchor="x2" if self._roles else "x",
                tickvals=list(shown),
                ticktext=[f"{layers[y]} " for y in shown],
            ),
            **axes,
        )

    def _role_ticks(self) -> dict[str, Any]:
        return {
            "tickvals": list(range(-len(self._roles), 0)),
            "ticktext": self._roles,
            "fixedrange": True,
            "tickfont": {"size": 10},
        }

    def _traces(
        self, xs: range, shades: dict[tuple[int, int], float], selected: tuple[int, int] | None
    ) -> list[dict[str, Any]]:
        ys, cells = range(len(self._layers)), [cell for cell in self._cells if cell[0] in xs]
        heatmap = {
            "type": "heatmap",
            "x": list(xs),
            "y": list(ys),
            "z": [[shades.get((x, y)) for x in xs] for y in ys],
            "text": [[self._hover(x, layer) for x in xs] for layer in self._layers],
            "hoverinfo": "text",
            "hoverongaps": True,
            "coloraxis": "coloraxis",
            "xgap": int(len(xs) < 130),
            "ygap": int(len(ys) < 70),
        }
        marks = (
            ("unchanged", [c for c in cells if c not in shades], {"symbol": "circle", "size": 4, "color": STRONG}),
            (
                "not finite",
                [c for c in cells if self._pooled[c].not_finite or self._pooled[c].sqnr_db == -math.inf],
                {"symbol": "x", "size": 11, "color": SEVERITY_COLOURS["error"]},
            ),
        )
        dots = {"type": "scatter", "mode": "markers", "hoverinfo": "skip", "cliponaxis": False}
        return (
            [heatmap]
            + [
                dots | {"name": name, "x": [x for x, _ in at], "y": [y for _, y in at], "marker": marker}
                for name, at, marker in marks
                if at
            ]
            + rings([selected] if selected and selected[0] in xs else [])
        )

    def _hover(self, x: int, layer: Layer) -> str:
        if (figures := self._pooled.get((x, self._layers[layer]))) is None:
            return ""
        what = f"expert {x}" if x >= 0 else self._roles[x]
        return f"<b>{layer}, {what}</b><br>{decibels(figures)}, gain {figures.gain:.4f}"


def _colours(measure: str, shades: list[float]) -> dict[str, Any]:
    bar = {"thickness": 12, "outlinewidth": 0, "title": {"text": "gain" if measure == "gain" else "dB"}}
    if measure == "gain" and shades and (max(shades) < 1 or min(shades) > 1):
        # A scale centred on 1 would paint a common bias in one flat colour.
        return {"colorscale": "Viridis", "reversescale": max(shades) < 1, "colorbar": bar}
    if measure == "gain":
        reach = max([1e-4, *(abs(shade - 1) for shade in shades)])
        return {"colorscale": _DIVERGING, "cmin": 1 - reach, "cmax": 1 + reach, "colorbar": bar}
    # Reversed, so that the worst cells are the bright ones in either theme.
    return {"colorscale": "Viridis", "reversescale": True, "colorbar": bar, "showscale": bool(shades)}
