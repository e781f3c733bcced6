"""One rank's share of a matrix. Its TP is the launch's, if there is one."""

from typing import TYPE_CHECKING

import ipywidgets

from moe_inspector.studies.split import ways_of, with_tp
from moe_inspector_widgets.controls import box
from moe_inspector_widgets.linked import Linked
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.selection import Selection
from moe_inspector_widgets.status import Status

if TYPE_CHECKING:
    from moe_inspector.studies.requant import RequantStudy

_SIZES = [(str(size), size) for size in (1, 2, 4, 8, 16, 32)]


class SplitView(ipywidgets.HBox):
    """Choosing a TP here changes the launch for every tab. With no launch, it changes only this table."""

    def __init__(self, selection: Selection, status: Status) -> None:
        self._selection, self._own_tp = selection, 4
        self._study: RequantStudy | None = None
        self.tp = Linked(selection, "Split for TP", _SIZES, self._tp, status.guard(self._choose))
        self._table = Markup()
        super().__init__(
            [box(ipywidgets.HBox, "mi-controls", self.tp), self._table], _dom_classes=["mi-row", "mi-split"]
        )

    def show(self, study: "RequantStudy | None") -> None:
        checkpoint, target, self._study = self._selection.checkpoint, self._selection.target, study
        self.tp.description = "Split for TP" if target is None else "The launch's TP"
        if study is None or checkpoint is None:
            self._table.html = ""
            return
        from moe_inspector.render.studies.tables import split_table

        self._table.html = split_table(study, self._tp(), ways_of(checkpoint, study.module, target or self._own_tp))

    def follow_launch(self) -> None:
        self.show(self._study)

    def _tp(self) -> int:
        return target.tp if (target := self._selection.target) else self._own_tp

    def _choose(self, tp: int) -> None:
        selection, self._own_tp = self._selection, tp
        if selection.checkpoint is None or selection.target is None:
            self.follow_launch()
            return
        try:
            selection.set_target(with_tp(selection.target, tp))
        finally:
            self.tp.show()
