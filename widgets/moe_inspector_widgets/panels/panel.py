"""The base class of the panels that show a checkpoint."""

from typing import ClassVar

import ipywidgets

from moe_inspector import Checkpoint, Module, Report, Target, api
from moe_inspector.render.base.html import fragment
from moe_inspector.sources.bundled import DEFAULT_SAMPLE
from moe_inspector.sources.opening import Source
from moe_inspector_widgets.controls import dim
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.original import OriginalBox
from moe_inspector_widgets.panels.live import LivePanel
from moe_inspector_widgets.paths import open_given
from moe_inspector_widgets.plot import Plot
from moe_inspector_widgets.refusal import refusing_in_one_line
from moe_inspector_widgets.selection import Selection

PanelSource = Selection | Checkpoint | Source


class Panel(LivePanel):
    """A panel that shows a checkpoint, by itself or as a tab of an Inspector.

    Given a source, it stands alone, and starts from the launch `target` and from `module`, a Module or its name. Given
    an inspector's selection, it draws only while its tab is open.
    """

    title: ClassVar[str]
    follows: ClassVar[set[str]]
    """The attributes of the Selection, besides the checkpoint, whose changes make the panel redraw."""
    _original: OriginalBox | None = None

    def __init__(
        self, source: PanelSource = DEFAULT_SAMPLE, target: Target | None = None, *, module: Module | str | None = None
    ) -> None:
        super().__init__()
        self._alone = not isinstance(source, Selection)
        self._selection = source if isinstance(source, Selection) else Selection()
        self._status.observe(self._dim_while_busy, "busy")
        self._outdated = True
        self.children = self._build()
        self._selection.watch(self._status.guard(self._follow))
        if not isinstance(source, Selection):
            with refusing_in_one_line():
                checkpoint = open_given(source)
                module = checkpoint.modules[module] if not isinstance(module, Module | None) else module
                report = api.check(checkpoint, target)
            self._selection.update(checkpoint=checkpoint, report=report, module=module)

    def _build(self) -> list[ipywidgets.Widget]:
        raise NotImplementedError

    def _draw(self, checkpoint: Checkpoint, report: Report) -> None:
        raise NotImplementedError

    def _run_again(self) -> None:
        """Start the panel's long work, if it has any, as its own button does."""

    def _follow(self, changed: set[str]) -> None:
        if "checkpoint" in changed:
            self._status.cancel(note="")
        # Only one tab would have the name that failed, while the others go on with the selection's original.
        is_reverted = "tab" in changed and self._original is not None and self._original.revert()
        if is_reverted or changed & {"checkpoint", *self.follows}:
            self._outdated = True
        if self._outdated and self._is_on_show:
            self._redraw()

    @property
    def _is_on_show(self) -> bool:
        return self._alone or (self._selection.tab == self.title and self.layout.display != "none")

    def _redraw(self) -> None:
        checkpoint, report = self._selection.checkpoint, self._selection.report
        if checkpoint is not None and report is not None:
            self._outdated = False
            self._status.guard(self._draw)(checkpoint, report)

    def _clear(self, note: str) -> None:
        """Empty every view, and say why."""
        widgets = list(self.children)
        for widget in widgets:
            widgets += getattr(widget, "children", ())
            if isinstance(widget, Plot):
                widget.show(None)
            elif isinstance(widget, Markup):
                widget.html = ""
        self._status.cancel(note=note)

    def _finding_cards(self, report: Report, live: bool = True, **layout: object) -> str:
        links = {"live": live, "linked": not self._alone}
        return fragment("findings", report=report, selected=self._selection.finding, **links, **layout)

    def _dim_while_busy(self, _change: object) -> None:
        """Dim the panel while work runs or after it fails, since it still shows the previous selection."""
        dim(self._status.busy or self._status.error is not None, self)
