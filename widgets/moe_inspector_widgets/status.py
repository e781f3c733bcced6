"""The line that shows a background job's progress, its Cancel button or its error.

Some front ends, Colab among them, drop what a thread sends. So the page asks for news for as long as a job runs, and
progress and results reach the widgets only in answer to that, or in `wait`.
"""

import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec

import ipywidgets
import traitlets

from moe_inspector.model import Error, Progress
from moe_inspector.render.base.html import fragment
from moe_inspector_widgets.jobs import Job, Result
from moe_inspector_widgets.markup import StyledMarkup
from moe_inspector_widgets.scripts import module

Arguments = ParamSpec("Arguments")
_CANCELLED = "Cancelled."
# JupyterLab handles the page's messages on one thread while a cell, which may call `wait`, runs on another.
_DRAWING = threading.RLock()


@dataclass(frozen=True)
class _Task:
    job: Job[Any]
    words: str
    then: Callable[[Any], None]
    otherwise: Callable[[], None]
    cancelled: str


class Status(StyledMarkup):
    """A status line that runs one background job at a time. A new job cancels the last, whose result is dropped."""

    _esm = module("markup.js", "status.js", render="renderStatus")
    busy = traitlets.Bool().tag(sync=True)

    def __init__(self) -> None:
        super().__init__("mi-status", cancel=lambda _: self.press_cancel(), ask=lambda _: self._answer())
        self.error: BaseException | None = None
        self._task: _Task | None = None

    def run(
        self,
        words: str,
        work: Callable[[Progress], Result],
        then: Callable[[Result], None],
        cancelled: str = _CANCELLED,
        *,
        otherwise: Callable[[], None] = lambda: None,
    ) -> None:
        """Run `work` on a thread while showing `words`, and pass its result to `then`.

        If it fails or the user cancels it, `otherwise` is called instead. `cancelled` is what Cancel then says.
        """
        with _DRAWING:
            self._drop_task()
            self._task = _Task(Job(work), words, then, otherwise, cancelled)
            self._show(busy=words)

    def catch_up(self) -> None:
        """Show how far the job is, or hand over its result if it has ended."""
        with _DRAWING:
            if (task := self._task) is None:
                return
            if not task.job.outcome.done():
                task.job.release()
                self._show(task.words, *task.job.progress)
                return
            self._task = None
            if (error := task.job.outcome.exception()) is not None:
                self.guard(task.otherwise)()
                self.fail(error)
                return
            self.guard(task.then)(task.job.outcome.result())
            if self._task is None and self.busy:  # Unless `then` has started a job, or has said something.
                self._show()

    def cancel(self, note: str = _CANCELLED) -> None:
        """Drop the running job, if there is one, clear any error, and show `note`."""
        with _DRAWING:
            self._drop_task()
            self._show(note=note)

    def press_cancel(self) -> None:
        """Do what the Cancel button does. A job that has just ended is not called cancelled."""
        with _DRAWING:
            self.catch_up()
            if (task := self._task) is not None:
                self._drop_task()
                self.guard(task.otherwise)()
                self.cancel(task.cancelled)

    def wait(self, seconds: float | None = None) -> None:
        """Block until the job and those that follow from it are shown, or give one job this many seconds."""
        while (task := self._task) is not None:
            task.job.join(seconds)
            self.catch_up()
            if seconds is not None:
                break

    def fail(self, error: BaseException) -> None:
        """Show an error in place of any job. For an unexpected one, also show its type and where it was raised."""
        self._drop_task()
        self.error = error
        if isinstance(error, Error):
            self._show(error=str(error))
        else:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            self._show(error=f"Unexpected {type(error).__name__} in {frame.name}, line {frame.lineno}: {error}")

    def guard(self, callback: Callable[Arguments, None]) -> Callable[Arguments, None]:
        """Wrap a callback so that its exceptions are shown here. A notebook shows nothing when a callback raises."""

        def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> None:
            with _DRAWING:
                try:
                    callback(*arguments, **keywords)
                except Exception as error:
                    self.fail(error)

        return guarded

    def _answer(self) -> None:
        self.catch_up()
        self.send({"type": "answered"})

    def _drop_task(self) -> None:
        if self._task is not None:
            self._task.job.cancel()
        self._task, self.error = None, None

    def _show(self, busy: str = "", done: int = 0, total: int = 0, error: str = "", note: str = "") -> None:
        with self.hold_sync(), self.hold_trait_notifications():
            self.html = fragment("status", busy=busy, done=done, total=total, error=error, note=note)
            self.busy = bool(busy)


def catch_up_all(widget: ipywidgets.Widget) -> None:
    """Hand over the results of the jobs that have ended in this widget. A program may ask before a page does."""
    for status in _statuses(widget):
        status.catch_up()


def wait_for_all(widget: ipywidgets.Widget) -> None:
    """Block until no job runs in this widget. The result of one may start another."""
    while busy := [status for status in _statuses(widget) if status.busy]:
        busy[0].wait()


def _statuses(widget: ipywidgets.Widget) -> list[Status]:
    if isinstance(widget, Status):
        return [widget]
    return [status for child in getattr(widget, "children", ()) for status in _statuses(child)]
