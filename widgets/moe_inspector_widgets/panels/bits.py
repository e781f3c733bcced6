from typing import ClassVar

import ipywidgets

from moe_inspector import Checkpoint, Module, Report
from moe_inspector_widgets.controls import show_if
from moe_inspector_widgets.panels.block import BlockPanel
from moe_inspector_widgets.panels.number import NumberPanel
from moe_inspector_widgets.panels.packing import PackingPanel
from moe_inspector_widgets.panels.panel import Panel

_NUMBER, _BLOCK, _PACKING = _PARTS = ("One number", "One block", "Packing")
_Part = NumberPanel | BlockPanel | PackingPanel


class BitsPanel(Panel):
    """Shows number formats bit by bit, in three parts: a number, a block and packing."""

    title = "Bits"
    follows: ClassVar[set[str]] = set()

    def _build(self) -> list[ipywidgets.Widget]:
        # The other two import torch as they are built, and so wait for their first use.
        self._block = BlockPanel(self._selection)
        self._block.layout.display = "none"
        self._parts: dict[str, _Part] = {_BLOCK: self._block}
        if self._alone:
            self._selection.update(tab=self.title)
        self._last_tab = self._selection.tab
        self._last_module: Module | None = None
        self._switch = ipywidgets.ToggleButtons(options=_PARTS, style={"button_width": "120px"})
        self._switch.observe(lambda _: self._redraw(), "value")
        self._stage = ipywidgets.VBox([self._block], _dom_classes=["mi-column", "mi-below"])
        return [self._switch, self._status, self._stage]

    def _follow(self, changed: set[str]) -> None:
        came_from, self._last_tab = self._last_tab, self._selection.tab
        if self._last_tab == self.title and (module := self._selection.module) is not None:
            is_new, self._last_module = module != self._last_module, module
            if is_new or came_from in ("Map", "Trace"):  # Those two have a button for this module's bits.
                self._switch.value = _BLOCK
        super()._follow(changed)

    def _draw(self, checkpoint: Checkpoint, report: Report) -> None:
        name = self._switch.value
        if name not in self._parts:
            self._parts[name] = NumberPanel() if name == _NUMBER else PackingPanel()
            self._stage.children = list(self._parts.values())
        for each, part in self._parts.items():
            show_if(part, each == name)
        self._block._follow(set())
