"""The input that names the original. Each tab that compares has one, and they all show the same."""

from collections.abc import Callable
from typing import Any

import ipywidgets

from moe_inspector import Checkpoint, api
from moe_inspector.render.base.summary import quantity
from moe_inspector.reports.run import ValueFindings
from moe_inspector_widgets.controls import on_enter
from moe_inspector_widgets.paths import open_typed, typed_source
from moe_inspector_widgets.selection import Selection
from moe_inspector_widgets.status import Status

PURPOSE = "the folder or Hub id that it was made from"


class OriginalBox(ipywidgets.Text):
    """Opens what is typed as the selection's original. `on_change` hears only of the user's edits."""

    def __init__(
        self, selection: Selection, status: Status, on_change: Callable[[], None], placeholder: str = PURPOSE
    ) -> None:
        super().__init__(
            description="Original", placeholder=placeholder, continuous_update=False, layout={"flex": "1 1 200px"}
        )
        self._selection, self._status, self._is_quiet = selection, status, False
        self.observe(lambda _: None if self._is_quiet else on_change(), "value")
        on_enter(self, lambda: None if self.is_current or status.busy else on_change())  # To try again.
        selection.watch(lambda changed: self._show_source() if changed & {"checkpoint", "original"} else None)

    @property
    def is_current(self) -> bool:
        """Whether it names the selection's original, and not one that is yet to be opened or cannot be."""
        return bool(self.value.strip() == self._source)

    def resolve(self, then: Callable[[], None] = lambda: None) -> None:
        """Make what is typed the selection's original, and go on with `then`."""
        named = typed_source(self.value)

        def take(opened: Checkpoint | None) -> None:
            if (opened.source if opened else "") != self._source:
                self._selection.set_original(opened)
            self._show_source()
            then()

        if self.is_current:
            self._status.cancel(note="")
            then()
        else:
            self._status.run("Opening the original", lambda _: open_typed(named) if named else None, take)

    def revert(self) -> bool:
        """Give up a name that could not be opened, with its error. Returns whether there was one."""
        if self.is_current or self._status.busy:
            return False
        self._show_source()
        self._status.cancel(note="")
        return True

    @property
    def _source(self) -> str:
        return original.source if (original := self._selection.original) else ""

    def _show_source(self) -> None:
        self._is_quiet = True
        try:
            self.value: Any = self._source
        finally:
            self._is_quiet = False


def count_bytes(selection: Selection, status: Status, then: Callable[[int], None]) -> None:
    """Work out the most that a check of values would fetch from the Hub."""
    if (checkpoint := selection.checkpoint) is not None:
        original = selection.original
        status.run("Preparing", lambda _: api.bytes_to_fetch(checkpoint, against=original), then)


def read_values(selection: Selection, status: Status, nbytes: int) -> None:
    """Check the values against the selection's original, if it has one, and add what is found to its report."""
    checkpoint, original = selection.checkpoint, selection.original
    if checkpoint is None:
        return

    def take(found: ValueFindings) -> None:
        if selection.checkpoint is checkpoint and selection.original is original:
            selection.set_values(found)

    words = "Comparing with the original" if original else "Reading values"
    words += f", fetching at most {quantity(nbytes, 'B')} from the Hub" * (nbytes > 0)
    status.run(words, lambda progress: api.read_values(checkpoint, progress, original), take)
