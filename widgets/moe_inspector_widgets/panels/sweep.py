from typing import TYPE_CHECKING, ClassVar

import ipywidgets

from moe_inspector import Checkpoint, Report
from moe_inspector.model import Progress
from moe_inspector_widgets.controls import Controls, box, dropdown, show_if
from moe_inspector_widgets.linked import (
    device_dropdown,
    measure_dropdown,
    naming_the_device,
    recipe_dropdown,
    uses_recipe,
)
from moe_inspector_widgets.panels.on_demand import OnDemandPanel
from moe_inspector_widgets.panels.sweep_views import SweepViews
from moe_inspector_widgets.selection import MEASURE
from moe_inspector_widgets.status import catch_up_all

if TYPE_CHECKING:
    from moe_inspector.sweeps.result import Sweep


class SweepPanel(OnDemandPanel):
    """Shows quantization error by layer and expert. It reads weights, so it starts only when Run is clicked."""

    title = "Sweep"
    follows: ClassVar = {"module", "backend", *MEASURE}
    ready = "Run reads the weights and maps the error by layer and expert: of a requant, or against the original."
    needs_weights = "and a sweep measures only real ones"

    @property
    def result(self) -> "Sweep | None":
        """The sweep that is shown, or None if none has been run on this checkpoint."""
        catch_up_all(self)
        return self._shown

    @property
    def _shown(self) -> "Sweep | None":
        return self._views.sweep

    @property
    def _question(self) -> object:
        return self._selection.measure, self._sample.value

    def _build(self) -> list[ipywidgets.Widget]:
        selection = self._selection
        self._build_runner()
        self._measure, self._recipe = measure_dropdown(selection), recipe_dropdown(selection)
        self._device = device_dropdown(selection)
        self._sample = dropdown("Read", [("a sample", True), ("everything", False)])
        self._views = SweepViews(selection, self._status, linked=not self._alone)
        extent = Controls(self._sample, on_change=self._change_inputs)
        inputs = (self._measure, self._original, self._recipe, self._device, extent, self._run)
        return [box(ipywidgets.HBox, "mi-controls", *inputs), self._status, self._hint, self._views]

    def _follow(self, changed: set[str]) -> None:
        if "checkpoint" in changed or ("original" in changed and self._shown and self._shown.against):
            self._views.clear()
            self._selection.update(has_sweep=False)
        super()._follow(changed)

    def _draw(self, checkpoint: Checkpoint, report: Report) -> None:
        show_if(self._original, self._compares)
        show_if(self._recipe, uses_recipe(self._selection))
        show_if(self._device, not self._compares)
        if self._selection.module is None and self._selection.finding is None:
            self._views.start_at_the_worst()
        self._views.follow_module()
        self._show_state()

    def _ask(self) -> None:
        checkpoint, measure, question = self._selection.checkpoint, self._selection.measure, self._question
        backend, sample = self._selection.backend, self._sample.value
        if checkpoint is None:
            return

        def work(progress: Progress) -> "Sweep":
            from moe_inspector.sweeps.run import sweep  # torch is slow to import.

            with naming_the_device():
                return sweep(checkpoint, **measure.arguments, sample=sample, backend=backend, progress=progress)

        def take(result: "Sweep") -> None:
            self._answered = question
            self._views.show(result, measure)
            self._outdated = True
            self._follow(set())  # It is drawn now, or when the tab is next opened.
            self._selection.update(has_sweep=True)

        self._status.run("Sweeping", work, take)
