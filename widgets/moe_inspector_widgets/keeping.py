"""The view that is kept in a cell's metadata.

The page writes it there: see cli/labextensions. JupyterLab sends a cell's metadata along when it runs the cell, and
that is how it comes back. It may be from anyone's notebook, so it is only ever decoded by type.
"""

import hashlib
from typing import Any, NamedTuple

import msgspec
from IPython.core.getipython import get_ipython

from moe_inspector.model import Error
from moe_inspector.render.base.screen import VIEW_KEY
from moe_inspector_widgets.opening import require_settings
from moe_inspector_widgets.view import View

FORMAT = 1


class Kept(NamedTuple):
    """What a cell's metadata holds."""

    view: View | None = None
    call: str | None = None
    """The digest of what the cell's code asked for. Once it asks for something else, the view no longer applies."""
    problem: str | None = None
    """Why the view cannot be read, if it cannot."""


class _Record(msgspec.Struct):
    format: int
    call: str | None
    view: View


class CellRun(NamedTuple):
    """What the front end said when it ran the cell that is running. It is all blank outside a kernel."""

    cell: str | None
    metadata: dict[str, Any]
    is_unattended: bool
    """Whether a program such as nbconvert runs the cell, and no user who could watch a progress bar."""
    id: str | None = None
    """Tells this run of the cell from its others."""

    @classmethod
    def current(cls) -> "CellRun":
        message = getattr(get_ipython(), "parent_header", None) or {}
        metadata = message.get("metadata") or {}
        is_unattended = message.get("content", {}).get("allow_stdin") is False
        return cls(metadata.get("cellId"), metadata, is_unattended, message.get("header", {}).get("msg_id"))

    @property
    def kept(self) -> Kept:
        return decode(self.metadata.get(VIEW_KEY, {}))


def digest(view: View) -> str | None:
    """None for a checkpoint with no address, since nothing tells whether another call means the same one."""
    fields = msgspec.to_builtins(view, enc_hook=repr)  # Opening it says what is wrong with a revision that is no text.
    return None if view.source is None else hashlib.sha256(ascii(fields).encode()).hexdigest()[:16]


def encode(view: View, call: str | None) -> dict[str, Any]:
    record: dict[str, Any] = msgspec.to_builtins(_Record(FORMAT, call, view))
    return record


def decode(stored: object) -> Kept:
    """An empty object only marks the cell as an inspector's."""
    if stored == {}:
        return Kept()
    if isinstance(stored, dict) and type(number := stored.get("format")) is int and number > FORMAT:
        return Kept(problem=f"is in format {number}, which needs a later release of moe-inspector.")
    try:
        record = msgspec.convert(stored, _Record)
        require_settings(record.view)
    except (msgspec.ValidationError, Error) as error:
        return Kept(problem=f"cannot be read: {str(error).removesuffix('.')}.")
    return Kept(record.view, record.call)
