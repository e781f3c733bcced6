"""A file's name, a Save button, and the answer beside it."""

import os
from collections.abc import Callable
from pathlib import Path

import ipywidgets

from moe_inspector.model import Error
from moe_inspector.sources.writing import enclosing, free_path, require_outside, write_new
from moe_inspector.studies.files import folders_of
from moe_inspector_widgets.controls import Controls, button, on_enter
from moe_inspector_widgets.paths import start_folder, typed_path, unquoted
from moe_inspector_widgets.selection import Selection
from moe_inspector_widgets.status import Status


class SaveBar(ipywidgets.HBox):
    """Saves what it is offered as a new file, and never in the folder of the checkpoint or of its original."""

    def __init__(self, selection: Selection, words: str, *options: Controls) -> None:
        self._selection, self.status = selection, Status()
        self._contents: Callable[[], bytes] | None = None
        self._offered = ""
        self.file = ipywidgets.Text(description="File", layout={"flex": "1 1 250px"})
        self.button = button(words, self.status.guard(self._save))
        on_enter(self.file, self.status.guard(self._save))
        self.file.observe(lambda _: self._say_where(), "value")
        super().__init__([self.file, *options, self.button, self.status], _dom_classes=["mi-controls", "mi-save"])
        self._options = [control for row in options for control in row.children]
        self.withhold()

    def offer(self, name: str, contents: Callable[[], bytes]) -> None:
        """Offer a free file of this name, in the folder that the box names. `contents` runs on a thread."""
        self._enable(contents)
        path = self._typed()
        if name != self._offered or path is None or os.path.lexists(path) or self._source_around(path):
            folder = start_folder() if path is None else path if os.path.isdir(path) else path.parent  # noqa: PTH112
            while source := self._source_around(folder):
                if source == (folder := source.resolve().parent):
                    break
            path, self._offered = free_path(folder / name), name
            self.file.value = path.name if folder == start_folder() else str(path)
        self._say_where()

    def withhold(self, reason: str = "") -> None:
        """There is nothing to save."""
        self._enable(None)
        self.status.cancel(note=reason)

    def _enable(self, contents: Callable[[], bytes] | None) -> None:
        self._contents = contents
        for control in (self.file, self.button, *self._options):
            control.disabled = contents is None

    def _typed(self) -> Path | None:
        try:
            return typed_path(self.file.value)
        except Error:
            return None

    @property
    def _sources(self) -> list[Path]:
        return folders_of(self._selection.checkpoint, self._selection.original)

    def _source_around(self, path: Path) -> Path | None:
        return next(filter(None, (enclosing(path, source) for source in self._sources)), None)

    def _destination(self) -> Path:
        path = typed_path(self.file.value)
        if os.path.isdir(path) or unquoted(self.file.value).endswith("/"):  # noqa: PTH112 - Path's raises on long names
            path = free_path(path / self._offered)
        for source in self._sources:
            require_outside(path, source)
        return path

    def _say_where(self) -> None:
        if self._contents is not None and not self.status.busy:
            try:
                self.status.cancel(note=f"Into {self._destination().parent}")
            except Error as error:
                self.status.cancel(note=str(error))

    def _save(self) -> None:
        # The name is read last, since Enter can reach the kernel before the last keys that were typed.
        def write(data: bytes) -> None:
            write_new(path := self._destination(), data)
            self.status.cancel(note=f"Saved {path}")

        if (contents := self._contents) is not None:
            self.status.run("Saving", lambda _: contents(), write)
