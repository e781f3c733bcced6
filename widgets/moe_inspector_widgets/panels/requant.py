from typing import TYPE_CHECKING, ClassVar

import ipywidgets

from moe_inspector import Checkpoint, Report
from moe_inspector.model.progress import Progress
from moe_inspector_widgets.controls import Controls, ModulePicker, backend_dropdown, dropdown
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.panels.panel import Panel
from moe_inspector_widgets.plot import Plot

if TYPE_CHECKING:
    from moe_inspector.analysis.requant_study import RequantStudy


class RequantPanel(Panel):
    """What converting one module to another format would cost."""

    title = "Requant"
    follows: ClassVar = {"module"}

    def _build(self) -> list[ipywidgets.Widget]:
        self._picker = ModulePicker(lambda module: self._selection.update(finding=None, module=module))
        self._recipe, self._backend = dropdown("Recipe", ["quark", "ocp"]), backend_dropdown()
        self._tiles, self._histogram = Markup(), Plot("mi-error-histogram")
        options = Controls(self._picker, self._recipe, self._backend, on_change=self._redraw)
        return [options, self._status, self._tiles, self._histogram]

    def _draw(self, checkpoint: Checkpoint, report: Report) -> None:
        module = self._selection.module_or_default()
        if module is None:
            self._tiles.html = ""
            self._histogram.show(None)
            self._status.cancel(note="This source has no matrix in a format that we can read.")
            return
        self._picker.show(checkpoint, module)
        recipe, backend = self._recipe.value, self._backend.value

        def work(progress: Progress) -> "RequantStudy":
            from moe_inspector.analysis.requant_study import study_requant  # torch is slow to import.

            return study_requant(checkpoint, module, recipe=recipe, backend=backend, progress=progress)

        self._status.run("Requantizing", work, self._show)

    def _show(self, study: "RequantStudy") -> None:
        from moe_inspector.render.figures.requant import error_histogram
        from moe_inspector.render.tiles import requant_tiles

        self._tiles.html = requant_tiles(study)
        self._histogram.show(error_histogram(study))
