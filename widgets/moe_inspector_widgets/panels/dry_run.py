"""The Launch panel's button that asks the real engine."""

from functools import partial

import ipywidgets

from moe_inspector.dry_runs.run import ask_engine
from moe_inspector.engines.target.target import command_line_of
from moe_inspector_widgets.controls import show_if
from moe_inspector_widgets.entry import EntryBox
from moe_inspector_widgets.paths import typed_program
from moe_inspector_widgets.selection import Selection
from moe_inspector_widgets.status import Status


class DryRunBar(ipywidgets.VBox):
    """Starts a dry run of the selected launch. Its progress and its errors appear under the button."""

    def __init__(self, selection: Selection) -> None:
        self._selection, self.status = selection, Status()
        # Each engine has an environment of its own, so the box remembers a Python for each.
        self._pythons: dict[str, str] = {}
        self._engine = ""
        self._launch: object = None
        self._python = EntryBox("Python", "Dry run", self.status.guard(self.start))
        super().__init__([self._python, self.status], layout={"display": "none"}, _dom_classes=["mi-column"])
        selection.watch(self._follow)

    def _follow(self, changed: set[str]) -> None:
        target, checkpoint, box = self._selection.target, self._selection.checkpoint, self._python
        if "report" not in changed or self._launch == self._selection.launch:
            return
        self._launch = self._selection.launch
        self.status.cancel(note="The dry run was stopped, since the launch has changed." * self.status.busy)
        show_if(self, target)
        if target and checkpoint:
            title = command_line_of(target.engine).title
            self._pythons[self._engine], self._engine = box.value, target.engine
            with box.hold_sync():
                box.value = self._pythons.get(target.engine, "")
                box.disabled, box.verb = not checkpoint.has_headers, f"Dry run in {title}"
                box.placeholder = "needs the tensors' headers" if box.disabled else f"optional: one that has {title}"

    def start(self) -> None:
        checkpoint, target = self._selection.checkpoint, self._selection.target
        if checkpoint is None or target is None:
            return
        python = typed_program(self._python.value, "Python")
        words = f"Running {command_line_of(target.engine).title}'s loader"
        work = partial(ask_engine, checkpoint, target, python)
        self.status.run(words, work, self._selection.set_dry_run)
