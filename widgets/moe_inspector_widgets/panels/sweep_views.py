"""The Sweep panel's result, and beside it the matrix that is selected."""

from contextlib import suppress
from typing import TYPE_CHECKING

import ipywidgets
from msgspec.structs import replace

from moe_inspector.model import NotFound, Progress
from moe_inspector.studies.files import file_name, short_name
from moe_inspector_widgets.controls import Controls, ModulePicker, column, dim, dropdown, row, show_if
from moe_inspector_widgets.linked import naming_the_device
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.plot import Plot
from moe_inspector_widgets.saving import SaveBar
from moe_inspector_widgets.selection import Measure, Selection
from moe_inspector_widgets.status import Status

if TYPE_CHECKING:
    from moe_inspector.render.figures.sweep import SweepMap
    from moe_inspector.studies.requant import RequantStudy
    from moe_inspector.sweeps.result import Sweep
    from moe_inspector.sweeps.rows import MatrixRow

_HISTOGRAM_HEIGHT = 205


class SweepViews(ipywidgets.VBox):
    """Draws a sweep. The selected matrix is measured as the sweep was, whatever the inputs have become since."""

    def __init__(self, selection: Selection, status: Status, *, linked: bool) -> None:
        self._selection, self._linked, guard = selection, linked, status.guard
        self.sweep: Sweep | None = None
        self._map: SweepMap | None = None
        self._measure = selection.measure
        self._listed: list[MatrixRow] = []
        self._studied: object = None
        self._tiles, self._causes = Markup(), Markup("mi-causes")
        self._plot = Plot("mi-sweep-map", on_click=guard(self._click_cell))
        self._worst = Markup("mi-worst", row=guard(lambda position: self._select(self._listed[int(position)])))
        self._picker, self._reading = ModulePicker(selection.pick_module), Status()
        self._picked, self._histogram = (
            Markup("mi-picked", "mi-swept", open=guard(self._open_requant)),
            Plot("mi-error-histogram"),
        )
        self._colour = dropdown("Colour", [("SQNR", "sqnr_db"), ("gain", "gain")])
        self.saving = SaveBar(selection, "Save CSV")
        self.saving.children = (Controls(self._colour, on_change=guard(self.follow_module)), *self.saving.children)
        self._detail = column("mi-detail", self._reading, self._picked, self._histogram)
        self._reading.observe(lambda _: dim(self._reading.busy, self._detail), "busy")
        whole = column("mi-half", self._tiles, self._plot, self.saving, self._causes)
        one = column("mi-half mi-beside", self._worst, self._picker, self._detail)
        super().__init__([row(whole, one)], _dom_classes=["mi-column"])
        self.clear()

    def show(self, sweep: "Sweep", measure: Measure) -> None:
        """Show a new sweep."""
        from moe_inspector.render.figures.sweep import SweepMap
        from moe_inspector.render.studies.sweep import causes_html, sweep_tiles

        self.sweep, self._map, self._measure, self._studied = sweep, SweepMap(sweep), measure, None
        show_if(self, True)
        self._tiles.html, self._causes.html = sweep_tiles(sweep), causes_html(sweep)
        how = ("against", short_name(sweep.against)) if sweep.against else (sweep.to, sweep.recipe)
        self.saving.offer(file_name(short_name(sweep.source), *how, suffix=".csv"), lambda: sweep.to_csv().encode())

    def start_at_the_worst(self) -> None:
        if self.sweep is not None:
            self._select(self.sweep.worst(1)[0])

    def clear(self) -> None:
        self.sweep = self._map = None
        show_if(self, False)
        self._tiles.html = self._causes.html = self._worst.html = ""
        self._plot.show(None)
        self.saving.withhold()
        self._reading.cancel(note="")
        self._clear_detail()

    def follow_module(self) -> None:
        sweep, checkpoint, module = self.sweep, self._selection.checkpoint, self._selection.module_or_default()
        if sweep is None or self._map is None or checkpoint is None or module is None:
            return
        from moe_inspector.render.studies.sweep import worst_table

        selected = next((row for row in sweep.rows if (row.name, row.expert) == (module.name, module.expert)), None)
        self._listed = sweep.worst()
        self._worst.html = worst_table(sweep, self._listed, selected)
        self._plot.show(self._map.figure(self._colour.value, module))
        self._picker.show(checkpoint, module)
        if self._studied == module:
            return
        self._studied, measure, backend = module, self._measure, self._selection.backend

        def work(progress: Progress) -> "RequantStudy":
            from moe_inspector.studies.requant import study_requant

            with naming_the_device():
                return study_requant(checkpoint, module, **measure.arguments, backend=backend, progress=progress)

        def show(study: "RequantStudy") -> None:
            from moe_inspector.render.figures.errors import error_histogram
            from moe_inspector.render.studies.requant import picked_html

            self._picked.html = picked_html(study, sweep, selected, linked=self._linked)
            self._histogram.show(error_histogram(study, height=_HISTOGRAM_HEIGHT))

        self._reading.run("Reading the matrix", work, show, otherwise=self._clear_detail)

    def _clear_detail(self) -> None:
        self._studied, self._picked.html = None, ""
        self._histogram.show(None)

    def _click_cell(self, x: int, y: int) -> None:
        if self._map is None or (checkpoint := self._selection.checkpoint) is None:
            return
        if (worst := self._map.worst_at(x, y)) is not None:
            self._select(worst)
        elif (other := self._map.beside(y)) is not None:
            with suppress(NotFound):  # An expert that the sample left out, or a cell that stands for nothing.
                self._selection.pick_module(checkpoint.expert(other.layer or 0, x, "down", stack=other.stack))

    def _select(self, row: "MatrixRow") -> None:
        if (checkpoint := self._selection.checkpoint) is not None:
            self._selection.pick_module(replace(checkpoint.modules[row.name], expert=row.expert))

    def _open_requant(self, _value: str) -> None:
        selection, measure = self._selection, self._measure
        to, recipe = measure.to or selection.to, measure.recipe or selection.recipe
        selection.update(to=to, recipe=recipe, compares=measure.to is None, tab="Requant")
