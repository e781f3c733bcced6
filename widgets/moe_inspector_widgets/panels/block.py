from typing import TYPE_CHECKING, ClassVar

import ipywidgets

from moe_inspector import Checkpoint, Report
from moe_inspector.model import MXFP4, Progress
from moe_inspector_widgets.controls import Controls, ModulePicker, dropdown, row
from moe_inspector_widgets.linked import recipe_dropdown
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.panels.panel import Panel
from moe_inspector_widgets.plot import Plot
from moe_inspector_widgets.slider import Slider

if TYPE_CHECKING:
    from moe_inspector.studies.block import Block

_TIMES = (1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256, 1000, 4000, 16000, 64000, 256000)
_READINGS = ["none", *(f"{times:,} \N{MULTIPLICATION SIGN} peak" for times in _TIMES)]


class BlockPanel(Panel):
    """Shows 32 weights of one module in four formats, and the error that an outlier among them causes in the rest."""

    title = "Bits"
    follows: ClassVar = {"module", "recipe"}

    def _build(self) -> list[ipywidgets.Widget]:
        self._block: Block | None = None
        self._read_from: Checkpoint | None = None
        self._picker = ModulePicker(self._selection.pick_module)
        self._row, self._index, self._position = (
            ipywidgets.BoundedIntText(description=words, max=31, layout={"width": "125px"})
            for words in ("Row", "Block", "Position")
        )
        self._outlier = Slider("Outlier", _READINGS)
        self._view = dropdown("Show", ["figure", "codes and values", "bytes"])
        self._place = Controls(self._picker, self._row, self._index, on_change=self._redraw)
        self._live = Controls(self._outlier, self._position, self._view, on_change=self._status.guard(self._show_views))
        self._live.children += (recipe_dropdown(self._selection),)
        self._summary, self._table, self._plot = Markup("mi-half"), Markup(), Plot("mi-half", "mi-block")
        return [self._place, self._live, self._status, row(self._summary, self._plot), self._table]

    def _follow(self, changed: set[str]) -> None:
        if "checkpoint" in changed:
            self._clear("")
        super()._follow(changed)

    def _draw(self, checkpoint: Checkpoint, report: Report) -> None:
        module, last, self._block = self._selection.module_or_default(), self._block, None
        if module is None or not module.is_matrix:
            self._clear("There is no matrix here in a format that we can read. Pick another module or source.")
            return
        self._picker.show(checkpoint, module)
        with self._place.quietly():
            self._row.max, self._index.max = (
                max(0, count - 1) for count in (module.shape[0], MXFP4.grid_on(module.shape)[1])
            )
        line, index = self._row.value, self._index.value
        matrix = last.matrix if last and last.matrix.module == module and self._read_from is checkpoint else None
        self._read_from = checkpoint

        def work(progress: Progress) -> "Block":
            from moe_inspector.studies.block import cut_block, load_matrix  # torch is slow to import.

            return cut_block(matrix or load_matrix(checkpoint, module, progress), line, index)

        self._status.run("Reading the weights", work, self._show, otherwise=lambda: self._clear(""))

    def _show(self, block: "Block") -> None:
        with self._live.quietly():
            self._position.max = len(block.columns) - 1
        self._block = block
        self._show_views()

    def _show_views(self) -> None:
        if (block := self._block) is None:
            return
        from moe_inspector.render.figures.block import block_figure
        from moe_inspector.render.studies.block import block_bytes, block_summary, block_values
        from moe_inspector.studies.block import study_block

        outlier, recipe = (None, *_TIMES)[self._outlier.value], self._selection.recipe
        study = study_block(block, outlier=outlier, position=self._position.value, recipe=recipe)
        table = {"codes and values": block_values, "bytes": block_bytes}.get(self._view.value)
        self._summary.html, self._table.html = block_summary(study), table(study) if table else ""
        self._plot.show(None if table else block_figure(study))
