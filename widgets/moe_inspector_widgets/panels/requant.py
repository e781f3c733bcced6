from typing import TYPE_CHECKING, ClassVar

import ipywidgets

from moe_inspector import Checkpoint, Module, Report
from moe_inspector.forward.records import OutputError
from moe_inspector.model import Error, Progress
from moe_inspector_widgets.controls import Controls, ModulePicker, box, button, dropdown, show_if
from moe_inspector_widgets.linked import (
    device_dropdown,
    measure_dropdown,
    naming_the_device,
    recipe_dropdown,
    uses_recipe,
)
from moe_inspector_widgets.original import OriginalBox
from moe_inspector_widgets.panels.panel import Panel
from moe_inspector_widgets.panels.requant_views import RequantViews, Results
from moe_inspector_widgets.selection import MEASURE, NAME_THE_ORIGINAL

if TYPE_CHECKING:
    from moe_inspector.tracing import Trace

_UNTRACED = "Run the Trace tab, and this one also shows the error of the expert's output on real text."
_OVERLAYS = ("nothing", "4-bit formats", "all formats", "all recipes")


class RequantPanel(Panel):
    """Shows the error of one module, converted to another format or against its original, and can save a conversion."""

    title = "Requant"
    follows: ClassVar = {"module", "trace", "backend", *MEASURE}

    def _build(self) -> list[ipywidgets.Widget]:
        selection = self._selection
        self._picker = ModulePicker(selection.pick_module)
        self._measure, self._recipe = measure_dropdown(selection), recipe_dropdown(selection)
        self._device, self._overlay = device_dropdown(selection), dropdown("Overlay", _OVERLAYS)
        self._original: OriginalBox = OriginalBox(selection, self._status, self._redraw)
        self._again = button("Run again", self._redraw)
        self._views = RequantViews(selection, self._status)
        drawing = Controls(self._overlay, on_change=self._redraw)
        drawing.children += (self._views.log_scale, self._views.remark)
        inputs = (self._picker, self._measure, self._original, self._recipe, self._device, self._again)
        return [box(ipywidgets.HBox, "mi-controls", *inputs), drawing, self._status, self._views]

    def _follow(self, changed: set[str]) -> None:
        if "checkpoint" in changed:
            self._views.show(None)
        super()._follow(changed)
        if self._outdated:  # Its tab then opens at once, and on no other matrix's plots.
            show_if(self._views, False)
        if changed & {"report", "tab"} and self._is_on_show:
            self._views.split.follow_launch()

    def _draw(self, checkpoint: Checkpoint, report: Report) -> None:
        selection, module = self._selection, self._selection.module_or_default()
        original = selection.original if selection.compares else None
        self._arrange()
        if module is None:
            self._show_none("This source has no matrix in a format that we can read.")
            return
        self._picker.show(checkpoint, module)
        if selection.compares and not self._original.is_current:
            self._views.show(None)
            self._original.resolve(lambda: self._redraw() if selection.original is original else None)
        elif selection.compares and original is None:
            self._show_none(f"{NAME_THE_ORIGINAL} Or choose a format under Measure.")
        else:
            self._study(checkpoint, module, original)

    def _arrange(self) -> None:
        selection, requantizes = self._selection, self._overlay.value != _OVERLAYS[0]
        show_if(self._original, selection.compares)
        show_if(self._recipe, uses_recipe(selection) or self._overlay.value.endswith("formats"))
        show_if(self._device, requantizes or not selection.compares)
        show_if(self._again, False)

    def _show_none(self, note: str) -> None:
        self._views.show(None)
        self._status.cancel(note=note)

    def _study(self, checkpoint: Checkpoint, module: Module, original: Checkpoint | None) -> None:
        selection, overlay = self._selection, self._overlay.value
        options, trace = {"to": selection.to, "recipe": selection.recipe, "backend": selection.backend}, selection.trace
        has_output = not self._alone and module.role == "routed" and checkpoint.has_weights and original is None

        def work(progress: Progress) -> Results:
            from moe_inspector.studies.requant import study_requant  # torch is slow to import.
            from moe_inspector.studies.requant_views import look_closely

            with naming_the_device():
                study = study_requant(
                    checkpoint, module, against=original, overlay=overlay, progress=progress, **options
                )
            look = look_closely(study.baseline, study.subject.matrix, lambda *_: progress(3, 4))
            return Results(study, look, _output_error(trace, module, options) if has_output else "", overlay)

        def give_up() -> None:
            self._views.show(None)
            show_if(self._again, True)

        self._views.saving.withhold()
        self._status.run("Comparing" if original else "Requantizing", work, self._views.show, otherwise=give_up)


def _output_error(trace: "Trace | None", module: Module, options: dict[str, str]) -> OutputError | str:
    """The error of a routed expert's output on the traced text, or why there is none to show."""
    if trace is None:
        return _UNTRACED
    try:
        with naming_the_device():
            return trace.output_error(module, **options)
    except Error as error:
        return str(error)
