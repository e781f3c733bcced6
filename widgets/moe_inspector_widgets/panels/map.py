from typing import Any, ClassVar

import ipywidgets

from moe_inspector import Checkpoint, Finding, Module, Report
from moe_inspector.model import Group
from moe_inspector.render.base.html import fragment
from moe_inspector.render.base.maps import Cell, Layer, LayerMap, expert_map, layer_map, place_of
from moe_inspector.render.base.picking import details_of, expert_cell_of, group_to_open
from moe_inspector.render.base.summary import quantity
from moe_inspector.render.figures.maps import expert_figure, layer_figure, runs_of
from moe_inspector_widgets.controls import box, button, column, dim, row, show_if
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.original import PURPOSE, OriginalBox, count_bytes, read_values
from moe_inspector_widgets.panels.panel import Panel
from moe_inspector_widgets.plot import Plot
from moe_inspector_widgets.selection import one_of


class MapPanel(Panel):
    """Shows every layer's scheme by role and by expert, with the findings and the chosen module beside them."""

    title = "Map"
    follows: ClassVar = {"report", "finding", "module", "original", "compares"}

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        report = self._selection.report
        return super()._repr_mimebundle_(**options) | ({"text/html": report._repr_html_()} if report else {})

    def _build(self) -> list[ipywidgets.Widget]:
        guard, selection = self._status.guard, self._selection
        self._report: Report | None = None
        self._grid = LayerMap([], [], {})
        self._experts: dict[Layer, list[Cell | None]] = {}
        self._listed: list[Group] = []
        self._absent: tuple[Finding, tuple[int, int]] | None = None
        """The cell of a missing expert that was clicked, which no module stands for, and the finding about it."""
        self._quoted_bytes = 0
        self._layer_plot = Plot("mi-layer-map", on_click=guard(self._click_layer), label="Map of layers by role")
        self._expert_plot = Plot("mi-expert-map", on_click=guard(self._click_expert), label="Map of routed experts")
        self._legend = Markup()
        actions = {
            "finding": guard(selection.pick_finding_at),
            "cost": guard(selection.open_requant_for),
            "module": guard(self._click_module),
            "close": guard(lambda _: selection.update(finding=None, module=None)),
            "tab": selection.open_tab,
        }
        self._detail, self._findings = Markup("mi-on-top", **actions), Markup("mi-scrolls", **actions)
        self._evidence, self._expert_room = Markup(close=actions["close"]), column("", self._expert_plot)
        self._values = button("Check values", guard(self._check_values))
        self._original: OriginalBox = OriginalBox(
            selection, self._status, guard(self._change_original), f"optional: {PURPOSE}"
        )
        controls = box(ipywidgets.HBox, "mi-controls", self._original, self._values)
        maps = column("mi-main", controls, self._layer_plot, self._legend, self._evidence, self._expert_room)
        self._columns = maps, column("mi-aside", self._status, self._detail, self._findings)
        return [row(*self._columns)]

    def _follow(self, changed: set[str]) -> None:
        if changed & {"checkpoint", "original"}:
            self._quoted_bytes = 0
            self._status.cancel(note="")
        super()._follow(changed)

    def _draw(self, checkpoint: Checkpoint, report: Report) -> None:
        finding, module = self._selection.finding, self._selection.module
        is_new = report is not self._report
        if is_new:
            self._report, self._grid = report, layer_map(checkpoint, report)
            self._experts = expert_map(checkpoint, report)
        self._outline(finding, module)
        self._draw_aside(report, finding, module)
        self._show_controls()
        if is_new:
            self._legend.html = fragment("legend", checkpoint=checkpoint, grid=self._grid)
            self._layer_plot.show(layer_figure(self._grid) if self._grid.cells else None)
            self._expert_plot.show(expert_figure(self._experts) if any(self._experts.values()) else None)

    def _outline(self, finding: Finding | None, module: Module | None) -> None:
        chosen = finding.groups if finding else [module] if module else []
        self._layer_plot.outline(runs_of(self._grid, set(map(place_of, chosen))))
        spot = expert_cell_of(self._experts, module) if module else None
        if module is None and self._absent is not None and self._absent[0] is finding:
            spot = self._absent[1]
        self._expert_plot.outline([(spot[0], *spot)] if spot else [])

    def _draw_aside(self, report: Report, finding: Finding | None, module: Module | None) -> None:
        """A module is shown under the finding that led to it, and otherwise above all the findings."""
        details = details_of(self._grid, self._experts, module) if module else None
        self._listed = details.groups if details else []
        has_links = module is not None and module.is_matrix and not self._alone
        links = [("Requant", self._selection.requant_link), ("Bits", "Show bits")] * has_links
        shown = fragment("modules", details=details, report=report, finding=finding, links=links) if details else ""
        self._detail.html = "" if finding else shown
        needs_hint = self._grid.cells and not (finding or module)
        hint = fragment("map_hint", has_experts=bool(self._experts)) if needs_hint else ""
        self._findings.html = self._finding_cards(report, below_selected=shown, under_map=True) + hint
        # A picture needs the wide column. It takes the place of the experts, so that it is not below the fold.
        self._evidence.html = fragment("evidence", finding=finding) if finding and finding.exhibit else ""
        show_if(self._expert_room, not self._evidence.html)

    def _dim_while_busy(self, _change: object) -> None:
        """Do not dim: the map is still valid while the values are being read."""

    def _show_controls(self) -> None:
        checkpoint = self._selection.checkpoint
        has_weights = checkpoint is not None and checkpoint.has_weights
        show_if(self._original, has_weights)
        self._values.disabled = not has_weights
        words = f"Fetch {quantity(self._quoted_bytes, 'B')} and check values" if self._quoted_bytes else "Check values"
        self._values.description = words if has_weights else "Check values (needs the weights)"
        is_stale = self._selection.value_findings is not None and not self._original.is_current
        dim(is_stale, *self._columns)

    def _change_original(self) -> None:
        self._quoted_bytes = 0
        self._show_controls()
        self._original.resolve(self._show_controls)

    def _run_again(self) -> None:
        self._values.click()

    def _check_values(self) -> None:
        self._original.resolve(lambda: count_bytes(self._selection, self._status, self._quote_or_read))

    def _quote_or_read(self, nbytes: int) -> None:
        """Nothing is fetched from the Hub until the user has seen how much, and has pressed again."""
        self._quoted_bytes = nbytes if nbytes != self._quoted_bytes else 0
        self._show_controls()
        if self._quoted_bytes:
            self._status.cancel(
                note=f"The check fetches at most {quantity(nbytes, 'B')} from the Hub. Press again to start."
            )
        else:
            read_values(self._selection, self._status, nbytes)

    def _click_layer(self, x: int, y: int) -> None:
        if layer := self._grid.columns[x]:
            self._pick(self._grid.cells.get((self._grid.roles[y], layer)))

    def _click_expert(self, x: int, y: int) -> None:
        cell = list(self._experts.values())[y][x]
        self._absent = (cell.findings[0], (x, y)) if cell and not cell.groups else None
        self._pick(cell, x)
        self._outline(self._selection.finding, self._selection.module)

    def _click_module(self, position: str) -> None:
        current = self._selection.module
        self._selection.update(module=one_of(self._listed[int(position)], current.expert if current else None))

    def _pick(self, cell: Cell | None, expert: int | None = None) -> None:
        if cell is not None and cell.groups:
            self._selection.pick_module(one_of(group_to_open(cell, expert), expert))
        elif cell is not None:
            self._selection.update(finding=cell.findings[0], module=None)
