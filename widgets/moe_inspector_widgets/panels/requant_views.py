"""The Requant panel's result: its figures, its split for TP, and its file."""

from typing import TYPE_CHECKING, NamedTuple

import ipywidgets

from moe_inspector.forward.records import OutputError
from moe_inspector.render.base.html import note_html
from moe_inspector.render.studies.trace.page import output_error_html
from moe_inspector.studies.files import dialects_for, file_name, name_alone
from moe_inspector_widgets.controls import Controls, checkbox, column, dropdown, row, show_if
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.panels.split import SplitView
from moe_inspector_widgets.plot import Plot
from moe_inspector_widgets.saving import SaveBar
from moe_inspector_widgets.selection import Selection
from moe_inspector_widgets.status import Status

if TYPE_CHECKING:
    from moe_inspector.studies.requant import RequantStudy
    from moe_inspector.studies.requant_views import CloseLook

_NOISE = "Seeded noise is not saved. Open the checkpoint's folder or Hub id."
_NO_RECIPES = "Only MXFP4 and MXFP8 have recipes."


class Results(NamedTuple):
    study: "RequantStudy"
    look: "CloseLook"
    output_error: OutputError | str
    overlay: str


class RequantViews(ipywidgets.VBox):
    """Draws one study, or nothing. The panel puts `log_scale` and `remark` among its inputs."""

    def __init__(self, selection: Selection, status: Status) -> None:
        self.results: Results | None = None
        self.log_scale = checkbox("Log scale")
        self.log_scale.observe(status.guard(lambda _: self._show_histogram()), "value")
        self.remark = Markup()
        self._dialect = dropdown("Layout")
        self._dialect.tooltip = "Whose tensor names and packing the file has"
        self._dialects = Controls(self._dialect, on_change=status.guard(self._offer_file))
        self.saving, self.split = SaveBar(selection, "Save", self._dialects), SplitView(selection, status)
        self._tiles, self._table, self._output = Markup(), Markup("mi-overlaid"), Markup("mi-output-error")
        self._histogram, self._tails = Plot("mi-half", "mi-error-histogram"), Plot("mi-half", "mi-error-tails")
        self._details = [Plot("mi-third", f"mi-{name}") for name in ("values", "codes", "error-map")]
        figures = column("mi-half", self._tiles, self._output, self._table, self.saving, self.split)
        halves = row(self._histogram, figures)
        super().__init__([halves, row(self._tails, *self._details)], _dom_classes=["mi-column"])
        self.show(None)

    def show(self, results: Results | None) -> None:
        self.results = results
        show_if(self, results)
        self.split.show(None if results is None else results.study)
        self._show_histogram()
        if results is None:
            self._tiles.html = self._table.html = self._output.html = self.remark.html = ""
            self.saving.withhold()
            for plot in (self._tails, *self._details):
                plot.show(None)
            return
        from moe_inspector.render.figures import requant as figures
        from moe_inspector.render.figures.errors import error_tails
        from moe_inspector.render.studies.requant import requant_tiles
        from moe_inspector.render.studies.tables import overlay_table

        study = results.study
        self._tiles.html, self._table.html = requant_tiles(study), overlay_table(study)
        self._output.html = output_error_html(results.output_error)
        lacks_recipes = results.overlay == "all recipes" and len(study.versions) == 1
        self.remark.html = note_html(_NO_RECIPES * lacks_recipes)
        self._tails.show(error_tails(study))
        views = (figures.values_figure, figures.codes_figure, figures.error_map)
        for plot, draw in zip(self._details, views, strict=True):
            plot.show(draw(study, results.look))
        if (dialects := tuple(dialects_for(study.subject.matrix.scheme.name))) != self._dialect.options:
            with self._dialects.quietly():
                self._dialect.options, self._dialect.value = dialects, dialects[0]
        self._offer_file()

    def _show_histogram(self) -> None:
        if self.results is None:
            self._histogram.show(None)
            return
        from moe_inspector.render.figures.errors import error_histogram

        self._histogram.show(error_histogram(self.results.study, log=self.log_scale.value))

    def _offer_file(self) -> None:
        from moe_inspector.codecs.stored_forms.saving import as_safetensors

        if self.results is None:
            return
        study, dialect = self.results.study, self._dialect.value
        name, result = name_alone(study.module), study.subject
        show_if(self.saving, not result.is_stored)
        if study.synthetic or result.is_stored:
            self.saving.withhold(_NOISE * study.synthetic)
        else:
            file = file_name(
                name.removeprefix("model."), result.matrix.scheme.name, result.recipe, suffix=".safetensors"
            )
            self.saving.offer(file, lambda: as_safetensors(result.matrix, name, dialect))
