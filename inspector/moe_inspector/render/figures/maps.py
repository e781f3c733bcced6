"""The layer map and the expert map. Cell (x, y) is column x of row y, which is how a click finds it.

What is chosen is no part of a figure: the page outlines it, so that a click sends and draws no figure again.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import groupby
from typing import Any

import plotly.graph_objects as go

from moe_inspector.findings import SEVERITIES
from moe_inspector.render.base.maps import ROWS, Cell, Layer, LayerMap
from moe_inspector.render.base.palette import DARK, LIGHT, SEVERITY_COLOURS, colour_of, ink_on, name_of
from moe_inspector.render.figures.base import axis, figure, label

_HALO = {"color": LIGHT, "width": 1}
_MARKERS: dict[str, dict[str, Any]] = {
    "error": {"symbol": "x", "size": 12, "color": SEVERITY_COLOURS["error"], "line": _HALO},
    "warning": {"symbol": "triangle-up", "size": 10, "color": DARK, "line": _HALO},
    "info": {"symbol": "circle", "size": 6, "color": DARK, "line": _HALO},
}
_CHANGED = {"symbol": "diamond", "size": 7, "color": LIGHT, "line": {"color": DARK, "width": 1}}
_EMPTY = "rgba(128,128,128,0.12)"
_LONGEST_RINGED_RUN = 3
_MOST_LARGE_MARKS = 8
_MOST_CELLS_WITH_GAPS = 2000
"""With gaps, plotly paints each cell by itself, which is slow."""


def layer_figure(grid: LayerMap, changed: Collection[tuple[str, Layer]] = ()) -> go.Figure:
    """Plot the layer map, coloured by scheme and marked by severity, with a diamond in the `changed` cells."""
    columns = grid.columns
    rows = [[grid.cells.get((role, layer)) if layer else None for layer in columns] for role in grid.roles]
    hovers = [
        [_hover(role, layer, cell) if cell else "" for layer, cell in zip(columns, row, strict=True)]
        for role, row in zip(grid.roles, rows, strict=True)
    ]
    traces = [_heatmap(rows, xgap=1 if len(columns) < 130 else 0, ygap=4, text=hovers, hoverinfo="text")]
    cells = [(x, y, cell) for y, row in enumerate(rows) for x, cell in enumerate(row) if cell]
    for level in SEVERITIES:
        if marked := [(x, y) for x, y, cell in cells if cell.severity == level]:
            crowded = {"size": 8} if level != "info" and len(marked) > _MOST_LARGE_MARKS and len(columns) > 36 else {}
            traces.append(_points(marked, name=level, mode="markers", marker=_MARKERS[level] | crowded))
    if moved := [(x, y) for x, y, _ in cells if (grid.roles[y], columns[x]) in changed]:
        traces.append(_points([(x, y + 0.25) for x, y in moved], name="changed", mode="markers", marker=_CHANGED))
    if banked := {(x, y): cell for x, y, cell in cells if cell.bank is not None and not cell.severity}:
        font = {"size": 9, "color": [ink_on(colour_of(cell.odd_or_main_scheme)) for cell in banked.values()]}
        traces.append(_points(banked, mode="text", text=[cell.bank for cell in banked.values()], textfont=font))
    ticks = _ticks(columns)
    return figure(
        traces,
        height=25 * len(rows) + 46,
        tall_height=36 * len(rows) + 46,
        meta={
            "cells": True,
            "marked": moved or [(x, y) for x, y, cell in cells if cell.severity],
        },
        margin={"l": 84, "r": 12, "t": 6, "b": 40},
        xaxis=_still_axis("layer", len(columns), tickvals=list(ticks), ticktext=list(ticks.values()), tickangle=0),
        yaxis=_still_axis(
            None,
            len(rows),
            downward=True,
            tickvals=list(range(len(rows))),
            ticktext=[f"{ROWS[r]} " for r in grid.roles],
        ),
    )


def runs_of(grid: LayerMap, places: Collection[tuple[str, Layer]]) -> Iterator[tuple[int, int, int]]:
    """These cells of the layer map as runs along its rows: (first x, last x, y)."""
    columns = grid.columns
    for y, role in enumerate(grid.roles):
        for is_chosen, group in groupby(enumerate(columns), key=lambda item: (role, item[1]) in places):
            if is_chosen and (run := [x for x, _ in group]):
                yield run[0], run[-1], y


def expert_figure(rows: dict[Layer, list[Cell | None]]) -> go.Figure:
    """Plot the map of layers by expert.

    A cell can be only 2 pixels wide, so a few faulty experts are ringed, and a long run of them gets a line.
    """
    cells = list(rows.values())
    width, hover = len(cells[0]), "%{y}, expert %{x}<extra></extra>"
    if len(cells) * width <= _MOST_CELLS_WITH_GAPS:
        traces = [_heatmap(cells, xgap=int(width <= 128), ygap=1, hovertemplate=hover)]
    else:
        edges = [point for y in range(1, len(cells)) for point in _stroke(0, width - 1, y - 0.5)]
        rule = {"color": "rgba(255,255,255,0.35)", "width": 0.6}
        traces = [_heatmap(cells, hovertemplate=hover), _points(edges, mode="lines", line=rule)]
    rings: dict[str, list[tuple[int, int]]] = defaultdict(list)
    lines: dict[str, list[tuple[float | None, float | None]]] = defaultdict(list)
    marked = []
    for level, first, last, y in _faulty_runs(cells):
        if last - first < _LONGEST_RINGED_RUN:
            rings[level] += (ringed := [(x, y) for x in range(first, last + 1)])
            marked += ringed
        else:
            lines[level] += _stroke(first, last, y)
            marked.append((first, y))
    # In thin rows, a heavy line would hide the scheme's colour.
    weight = 3 if len(cells) <= 24 else 1
    for level, points in lines.items():
        for colour, thickness in ((LIGHT, weight * 1.8), (SEVERITY_COLOURS[level], weight)):
            traces.append(_points(points, name=level, mode="lines", line={"color": colour, "width": thickness}))
    for level, found in rings.items():
        # A ring answers the pointer too, so the tooltip names the expert that a click will open.
        settings = {"mode": "markers", "cliponaxis": False, "hoverinfo": None, "hovertemplate": hover}
        for colour, thickness in ((DARK, 7.5), (LIGHT, 6), (SEVERITY_COLOURS[level], 3)):
            marker = {"symbol": "circle-open", "size": 20, "color": colour, "line": {"width": thickness}}
            traces.append(_points(found, name=level, marker=marker, **settings))
    return figure(
        traces,
        height=min(22 * len(cells), 200) + 52,
        tall_height=min(40 * len(cells), 440) + 52,
        meta={
            "cells": True,
            "rings": [point for found in rings.values() for point in found],
            "marked": marked,
        },
        margin={"l": 84, "r": 14, "t": 14, "b": 38},
        hovermode="closest",
        hoverdistance=4,
        xaxis=axis(
            "routed expert", showgrid=False, range=[-0.5, width - 0.5], tickformat="d", dtick=1 if width <= 16 else None
        ),
        yaxis=_still_axis(
            None,
            len(cells),
            downward=True,
            tickformat="d",
            dtick=-(-len(cells) // 8),
            ticklabelstandoff=4,
            labelalias={str(y): str(layer) for y, layer in enumerate(rows)},
        ),
    )


def _faulty_runs(rows: list[list[Cell | None]]) -> Iterator[tuple[str, int, int, int]]:
    """Each run of experts with findings of one severity: (severity, first x, last x, y)."""
    for y, row in enumerate(rows):
        levels = {key: cell.severity for key, cell in _distinct([row]).items()}
        if any(levels.values()):
            for level, group in groupby(enumerate(row), key=lambda item: levels.get(id(item[1]))):
                if level and (run := [x for x, _ in group]):
                    yield level, run[0], run[-1], y


def _stroke(first: int, last: int, y: float) -> list[tuple[float | None, float | None]]:
    return [(first - 0.5, y), (last + 0.5, y), (None, None)]


def _distinct(rows: list[list[Cell | None]]) -> dict[int, Cell]:
    """The cells by their `id`. Thousands of experts share a few."""
    return {id(cell): cell for row in rows for cell in row if cell}


def _heatmap(rows: list[list[Cell | None]], **settings: Any) -> dict[str, Any]:
    colours: dict[str, int] = {}
    shades = {
        key: colours.setdefault(colour_of(cell.odd_or_main_scheme) if cell.groups else _EMPTY, len(colours))
        for key, cell in _distinct(rows).items()
    }
    scale = [[(n + edge) / len(colours), colour] for colour, n in colours.items() for edge in (0, 1)]
    z = [[shades.get(id(cell)) for cell in row] for row in rows]
    fixed = {"zmin": -0.5, "zmax": len(colours) - 0.5, "showscale": False, "hoverongaps": False}
    return {"type": "heatmap", "z": z, "colorscale": scale} | fixed | settings


def _points(points: Collection[tuple[float | None, float | None]], **settings: Any) -> dict[str, Any]:
    return {"type": "scatter", "x": [x for x, _ in points], "y": [y for _, y in points], "hoverinfo": "skip"} | settings


def _still_axis(title: str | None, size: int, downward: bool = False, **settings: Any) -> dict[str, Any]:
    span = [-0.5, size - 0.5]
    return axis(title, range=span[::-1] if downward else span, fixedrange=True, showgrid=False, **settings)


def _ticks(columns: list[Layer | None]) -> dict[int, str]:
    step = 10 if len(columns) > 30 else 5 if len(columns) > 12 else 1
    ticks: dict[int, str] = {}
    for stack, group in groupby(enumerate(columns), key=lambda item: item[1] and item[1].stack):
        run = [(x, layer) for x, layer in group if layer]
        if stack == "main":
            clear_until = len(columns) if run[-1][0] == len(columns) - 1 else run[-1][0] - step // 5
            ticks |= {x: str(layer.number) for x, layer in run if layer.number % step == 0 and x <= clear_until}
        elif stack and stack != "outer":
            ticks[run[len(run) // 2][0]] = stack
    return ticks


def _hover(role: str, layer: Layer | None, cell: Cell) -> str:
    schemes = ", ".join(dict.fromkeys(map(name_of, cell.schemes))) or "missing"
    lines = [f"<b>{ROWS[role]}, {layer}</b>" + f" (uses bank {cell.bank})" * (cell.bank is not None), schemes]
    return "<br>".join(lines + [label(f"{finding.severity}: {finding.rule}") for finding in cell.findings[:4]])
