"""A plotly figure in a widget. FigureWidget sends 5 MB for each plot, and stays blank on a busy machine."""

from collections.abc import Callable, Iterable
from typing import Any

import anywidget
import plotly.graph_objects as go
import traitlets
from plotly.offline import get_plotlyjs

from moe_inspector_widgets.scripts import module, static


class Plot(anywidget.AnyWidget):
    """A widget that shows a Plotly figure. `on_click` gets a click's x and y, rounded to whole numbers.

    `label` names it for a screen reader, where the figure's titles do not. The figure's `layout.meta` may hold:

    - `cells`: true if its first trace is a heatmap whose cells are chosen by a click or with the arrow keys;
    - `rings`: the cells [x, y] that a click nearby chooses;
    - `marked`: the cells that Enter steps through, row by row;
    - `tall_height`: the height that it grows to in a tall window.
    """

    _esm = module("library.js", "cells.js", "plot.js")
    _css = static("plot.css")
    spec = traitlets.Unicode().tag(sync=True)
    label = traitlets.Unicode().tag(sync=True)
    outlines = traitlets.List(traitlets.List(traitlets.Int())).tag(sync=True)

    def __init__(self, *classes: str, on_click: Callable[[int, int], None] | None = None, label: str = "") -> None:
        super().__init__(_dom_classes=("mi-plot", *classes), label=label)
        self.figure: go.Figure | None = None
        self._on_click = on_click
        self.on_msg(self._receive)

    def show(self, figure: go.Figure | None) -> None:
        """Show a figure, or clear the plot if it is None."""
        self.figure = figure
        self.spec = "" if figure is None else figure.to_json()

    def outline(self, runs: Iterable[tuple[int, int, int]]) -> None:
        """Mark runs of cells as chosen, each given as (first x, last x, y). The figure is not sent or drawn again."""
        self.outlines = [list(run) for run in runs]

    def _receive(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        if message["type"] == "library":
            self.send(message, [get_plotlyjs().encode()])
        elif message["type"] == "echo":
            self.send(message)
        elif self._on_click is not None:
            self._on_click(round(message["x"]), round(message["y"]))
