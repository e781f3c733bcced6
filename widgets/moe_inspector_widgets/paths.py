"""What a user types into a box, as a path or as a source."""

import os
from pathlib import Path

from moe_inspector import Checkpoint, api
from moe_inspector.model import SourceError, UsageError
from moe_inspector.render.base.screen import START_VARIABLE
from moe_inspector.sources.opening import Source
from moe_inspector.sources.writing import as_path


def start_folder() -> Path:
    """Where a relative path starts."""
    return Path(os.environ.get(START_VARIABLE, "")).absolute()


def unquoted(typed: str) -> str:
    """The text without the spaces and quotation marks that come with a copied path."""
    text = typed.strip()
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def typed_path(typed: str, what: str = "file") -> Path:
    """The absolute path of a file or folder to write."""
    if not (text := unquoted(typed)):
        raise UsageError(f"Name the {what} to write.")
    return start_folder() / as_path(text, what)


def typed_source(typed: str) -> str:
    """The absolute path of what was typed, if there is such a file or folder. Otherwise it may be a Hub id."""
    text = unquoted(typed)
    # Not resolved: a file in the Hub's cache is a link to a blob, away from the rest of its checkpoint.
    path = start_folder() / os.path.expanduser(text)  # noqa: PTH111 - Path's raises on ~nobody
    return str(path) if text and (os.path.lexists(path) or text.startswith(("./", "../"))) else text


def typed_program(typed: str, what: str) -> str | None:
    """The absolute path of a program, or its bare name, which PATH may know. None if nothing was typed."""
    text = unquoted(typed)
    return str(typed_path(text, what)) if "/" in text or text.startswith("~") else typed_source(text) or None


def open_typed(typed: str, *, revision: str | None = None) -> Checkpoint:
    """Open what was typed. If it could have been a relative path, a failure says where that was looked for."""
    source = typed if Path(typed).is_absolute() and os.path.lexists(typed) else typed_source(typed)
    if not source or Path(source).is_absolute() or source.startswith("~") or ":" in source:
        return api.open(source, revision=revision)
    try:
        if os.path.lexists(source):  # In the kernel's folder, where the user does not mean.
            raise SourceError(f"{source} does not exist.")
        return api.open(source, revision=revision)
    except SourceError as error:
        raise SourceError(f"{error} A relative path starts at {start_folder()}.") from error


def is_as_if_typed(given: object) -> bool:
    """A program's relative path starts at the kernel's folder. If nothing is there, text is taken as if typed."""
    return isinstance(given, str) and not os.path.lexists(given)


def open_given(given: Checkpoint | Source, *, revision: str | None = None) -> Checkpoint:
    """Open the source that a program has passed to a widget."""
    if isinstance(given, Checkpoint):
        return given
    return open_typed(str(given), revision=revision) if is_as_if_typed(given) else api.open(given, revision=revision)
