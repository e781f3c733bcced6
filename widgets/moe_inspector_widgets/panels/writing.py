"""The Repair panel's folder and its Write button."""

import threading
from collections.abc import Callable
from pathlib import Path

import ipywidgets

from moe_inspector import Checkpoint, RepairPlan, Report, api
from moe_inspector.engines.target.target import for_model
from moe_inspector.model import Progress, UsageError
from moe_inspector.render.base.html import fragment, note_html
from moe_inspector.render.repair.destination import about_folder, proposed_folder, why_not_to_write
from moe_inspector.repairing import comparable
from moe_inspector.reports.run import ValueFindings
from moe_inspector_widgets.entry import EntryBox
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.paths import typed_path
from moe_inspector_widgets.selection import Selection
from moe_inspector_widgets.status import Status

_CANCELLED = "Cancelled. The finished files are kept, and writing to this folder again resumes."


class WriteBar(ipywidgets.VBox):
    """Writes the plan that it is offered, and answers under the button. Only Cancel stops a write."""

    def __init__(self, selection: Selection, *, linked: bool, on_change: Callable[[], None]) -> None:
        self._selection, self._linked, self._on_change = selection, linked, on_change
        self.status = Status()
        self._plan: RepairPlan | None = None
        self._asked: RepairPlan | None = None
        self._written: RepairPlan | None = None
        self._source: object = None
        self._one_write = threading.Lock()
        self.folder = EntryBox("Folder", "Write", self.status.guard(self._start), is_primary=True)
        self._answer = Markup("mi-destination", open=self.status.guard(self._open))
        self.folder.observe(lambda _: self._forget(), "value")
        self.status.observe(lambda _: self._paint(), "busy")
        super().__init__([self.folder, self.status, self._answer], _dom_classes=["mi-column", "mi-write"])

    @property
    def plan(self) -> RepairPlan | None:
        """The plan that was offered. Once that is in this folder, it has the result's verdict."""
        return self._written if self._written is not None and self._asked is self._plan else self._plan

    @property
    def path(self) -> Path | None:
        """The folder that is typed, if the text names one."""
        return folder if isinstance(folder := self._typed_folder(), Path) else None

    def _typed_folder(self) -> Path | UsageError:
        try:
            return typed_path(self.folder.value, "folder")
        except UsageError as error:
            return error

    def offer(self, plan: RepairPlan | None) -> None:
        """None stands for a plan that is not ready."""
        self._plan = plan
        if plan is not None and plan.edited.source is not self._source:
            self._source = plan.edited.source
            self.folder.value = proposed_folder(plan.edited.source)
        self._forget()

    def _forget(self) -> None:
        """The last answer was about another plan or another folder."""
        if not self.status.busy:
            self._written = None
            self.status.cancel(note="")
        self._paint()

    def _paint(self) -> None:
        plan, is_busy = self._plan, self.status.busy
        self.folder.disabled = is_busy or plan is None or bool(why_not_to_write(plan))
        self.folder.can_submit = self.plan is plan
        if self._written is not None:
            self._answer.html = fragment("written", plan=self._written, linked=self._linked)
        else:
            note = about_folder(plan, self._typed_folder()) if plan and not is_busy and not self.status.error else ""
            self._answer.html = note_html(note)
        self._on_change()

    def _start(self) -> None:
        plan = self._plan
        if plan is None or self.folder.disabled or not self.folder.can_submit:
            return
        if isinstance(folder := self._typed_folder(), UsageError):
            self.status.fail(folder)
            self._paint()
            return

        def work(progress: Progress) -> RepairPlan:
            with self._one_write:  # A cancelled write holds its folder until it next reports progress.
                progress(0, 0)
                return plan.write(folder, progress=progress)

        def show(written: RepairPlan) -> None:
            self._asked, self._written = plan, written

        self.status.run(f"Writing {folder}", work, show, _CANCELLED)

    def _open(self, _value: str) -> None:
        if (plan := self._written) is None or (folder := plan.written) is None or self.status.busy:
            return
        target = plan.after.target and for_model(plan.after.target, str(folder))

        def work(progress: Progress) -> tuple[Checkpoint, Report, ValueFindings | None]:
            checkpoint = api.open(folder)
            original = comparable(checkpoint, self._selection.original)
            values = api.read_values(checkpoint, progress, original) if plan.after.has_values else None
            return checkpoint, api.report_on(checkpoint, target, values), values

        def show(opened: tuple[Checkpoint, Report, ValueFindings | None]) -> None:
            checkpoint, report, values = opened
            self._selection.open_tab("Map")
            self._selection.load(checkpoint, report, value_findings=values, original=plan.edited.original)

        self.status.run("Opening the result", work, show)
