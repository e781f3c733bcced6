"""The layer map as a picture, for places that run no script and may strip every style, such as GitHub."""

import base64
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from moe_inspector.render.base.maps import ROWS, Cell, Layer, LayerMap
from moe_inspector.render.base.palette import SEVERITY_COLOURS, colour_of, ink_on

_LEFT, _TOP, _MARK_WIDTH = 80, 20, 12
_CROSS = '<path d="M-4-4l8 8m0-8l-8 8" stroke="{}" stroke-width="{}"/>'
_MARKS = {
    "error": _CROSS.format("#fff", 5) + _CROSS.format(SEVERITY_COLOURS["error"], 3),
    "warning": '<path d="M0-4l4 8h-8z" stroke="#fff"/>',
    "info": '<circle r="2.5" stroke="#fff"/>',
}


class Size(NamedTuple):
    width: int
    row: int


WHOLE, HALF = Size(900, 28), Size(560, 19)


def map_image(grid: LayerMap, size: Size = WHOLE) -> str:
    """The layer map as an SVG data URL. It takes only numbers from the source, so nothing needs escaping."""
    return "data:image/svg+xml;base64," + base64.b64encode(map_svg(grid, size).encode()).decode()


def map_svg(grid: LayerMap, size: Size = WHOLE) -> str:
    columns = grid.columns
    step = min(100, (size.width - _LEFT - 30) / max(len(columns), 1))
    shrunk = f' transform="scale({max(step / _MARK_WIDTH, 0.5):.2f})"' * (step < _MARK_WIDTH)
    parts = ["<defs>", *(f'<g id="{level}"{shrunk}>{mark}</g>' for level, mark in _MARKS.items()), "</defs>"]
    parts += [f'<text x="{_LEFT + x * step:.0f}" y="13" fill="#888">{words}</text>' for x, words in _ruler(columns)]
    for row, role in enumerate(grid.roles):
        middle = _TOP + row * size.row + size.row // 2 - 2
        parts.append(f'<text y="{middle + 4}" fill="#888">{ROWS[role]}</text>')
        parts += _row(
            [grid.cells.get((role, layer)) if layer else None for layer in columns], middle, step, size.row - 4
        )
    box = f'width="{size.width}" height="{_TOP + len(grid.roles) * size.row}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {box} font-family="sans-serif" font-size="12">{"".join(parts)}</svg>'
    )


def _ruler(columns: list[Layer | None]) -> Iterator[tuple[int, str]]:
    def is_labelled(x: int, number: int) -> bool:
        return len(columns) <= 12 or (number % 10 == 0 and None not in columns[x : x + 3])

    for x, layer in enumerate(columns):
        if layer and layer.stack not in ("main", "outer") and (x == 0 or columns[x - 1] is None):
            yield x, layer.stack
        elif layer and layer.stack == "main" and is_labelled(x, layer.number):
            yield x, str(layer.number)


def _row(cells: list[Cell | None], y: int, step: float, height: int) -> Iterator[str]:
    """Draw one role's row. A run of one colour is one dashed line, with a dash for each layer."""
    colours = [cell and (colour_of(cell.odd_or_main_scheme) if cell.groups else "#8883") for cell in cells]
    for colour, group in groupby(range(len(cells)), key=colours.__getitem__):
        if colour and (run := list(group)):
            line = f"M{_LEFT + run[0] * step:.1f} {y}h{len(run) * step:.1f}"
            yield f'<path d="{line}" stroke="{colour}" stroke-width="{height}" stroke-dasharray="{step - 1:.2f} 1"/>'
    for x, cell in enumerate(cells):
        middle = f"{_LEFT + (x + 0.5) * step - 0.5:.0f}"
        if cell and cell.severity:
            yield f'<use href="#{cell.severity}" x="{middle}" y="{y}"/>'
        elif cell and cell.bank is not None:
            look = f'font-size="10" text-anchor="middle" fill="{ink_on(colour_of(cell.odd_or_main_scheme))}"'
            yield f'<text x="{middle}" y="{y + 4}" {look}>{cell.bank}</text>'
