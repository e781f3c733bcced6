from typing import Any

import ipywidgets

from moe_inspector import Checkpoint, api
from moe_inspector.diffs.changes import Change
from moe_inspector.render.base.html import fragment
from moe_inspector.render.base.maps import cells_of, layer_map
from moe_inspector.render.figures.maps import layer_figure, runs_of
from moe_inspector.render.report.changes import changed_cells, describe, sections
from moe_inspector.sources.opening import Source
from moe_inspector_widgets.controls import column, row
from moe_inspector_widgets.markup import Markup, StyledMarkup
from moe_inspector_widgets.paths import open_given
from moe_inspector_widgets.plot import Plot
from moe_inspector_widgets.refusal import refusing_in_one_line


class DiffPanel(ipywidgets.VBox):
    """Shows the map of `b` with what changed since `a` marked, and the changes beside it."""

    def __init__(self, a: Checkpoint | Source, b: Checkpoint | Source) -> None:
        super().__init__(_dom_classes=["mi-panel", "mi-diff"])
        with refusing_in_one_line():
            self.diff = api.diff(open_given(a), open_given(b))
        checkpoint = self.diff.after.checkpoint
        self._changed = changed_cells(self.diff)
        self._grid = layer_map(checkpoint, self.diff.after, self._changed)
        self._sections = sections(self.diff)
        self._listed = [change for changes in self._sections.values() for change in changes]
        self._selected: Change | None = None
        self._plot = Plot("mi-layer-map", on_click=self._click_cell, label="Map of what changed")
        self._plot.show(layer_figure(self._grid, self._changed) if self._grid.cells else None)
        self._list = StyledMarkup("mi-scrolls", change=lambda position: self._select(self._listed[int(position)]))
        legend = Markup()
        legend.html = fragment("legend", checkpoint=checkpoint, grid=self._grid, changed=self._changed)
        self.children = [row(column("mi-main", self._plot, legend), column("mi-aside", self._list))]
        self._select(None)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        bundle: dict[str, Any] = super()._repr_mimebundle_(**options)
        return bundle | {"text/plain": f"{self.diff.verdict}. Run the notebook to see the map."}

    def _select(self, change: Change | None) -> None:
        self._selected = change
        self._plot.outline(runs_of(self._grid, cells_of(change.groups if change else ())))
        self._list.html = fragment(
            "changes", diff=self.diff, sections=self._sections, describe=describe, selected=change
        )

    def _click_cell(self, x: int, y: int) -> None:
        """Each click on a cell selects its next change."""
        cell = self._grid.roles[y], self._grid.columns[x]
        here = [change for change in self._listed if cell in cells_of(change.groups)]
        start = here.index(self._selected) + 1 if self._selected in here else 0
        self._select(here[start % len(here)] if here else None)
