"""Text boxes with a button of their own, which Enter presses.

The text travels with the press. A stock box sends its text apart from it, and a busy kernel can get the press first.
"""

from collections.abc import Callable
from typing import Any

import anywidget
import traitlets

from moe_inspector_widgets.scripts import module, static

MOST_UPLOAD_BYTES = 500 * 10**6


class EntryBox(anywidget.AnyWidget):
    """A labelled box, and a button that says `verb`. With `lines`, it has at least so many, and grows with its text."""

    _esm = module("entry.js")
    _css = static("entry.css")
    value = traitlets.Unicode().tag(sync=True)
    label = traitlets.Unicode().tag(sync=True)
    placeholder = traitlets.Unicode().tag(sync=True)
    verb = traitlets.Unicode().tag(sync=True)
    lines = traitlets.Int().tag(sync=True)
    is_primary = traitlets.Bool().tag(sync=True)
    disabled = traitlets.Bool().tag(sync=True)
    can_submit = traitlets.Bool(True).tag(sync=True)

    def __init__(self, label: str, verb: str, on_submit: Callable[[], None], **traits: Any) -> None:
        super().__init__(label=label, verb=verb, **traits)
        self.submit = on_submit
        self.on_msg(lambda _widget, message, buffers: self._receive(message, buffers))

    def _receive(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        self.value = message["value"]
        self.submit()


class PasteBox(EntryBox):
    """An EntryBox that also takes a file, chosen or dropped, and passes its bytes and name to `on_file`.

    Jupyter drops the connection at a message over 10 MiB, so a file comes in pieces, and a huge paste counts as a file.
    """

    _esm = module("entry.js", "upload.js", render="renderWithUpload")
    upload_verb = traitlets.Unicode().tag(sync=True)
    most_bytes = traitlets.Int(MOST_UPLOAD_BYTES).tag(sync=True)

    def __init__(
        self, label: str, verb: str, on_submit: Callable[[], None], on_file: Callable[[bytes, str], None], **traits: Any
    ) -> None:
        super().__init__(label, verb, on_submit, **traits)
        self._on_file = on_file
        self._received = bytearray()

    def _receive(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        if message["type"] == "piece":
            self._take_piece(message, b"".join(buffers))
        elif message["type"] == "cancel":
            self._received.clear()
        else:
            super()._receive(message, buffers)

    def _take_piece(self, message: dict[str, Any], piece: bytes) -> None:
        if message["start"] == 0:
            self._received.clear()
        is_next = message["start"] == len(self._received)
        self.send({"upload": message["upload"], "is_taken": is_next})
        if is_next:
            self._received += piece
            if len(self._received) == message["size"]:
                data, self._received = bytes(self._received), bytearray()
                self._on_file(data, message["name"])
