"""Writes output files atomically, and never overwrites one. Every file for the user is written through here."""

import os
import secrets
from itertools import chain, count
from pathlib import Path

from moe_inspector.model import UsageError
from moe_inspector.sources.folder import is_hub_cache


def as_path(name: str | os.PathLike[str], what: str = "file") -> Path:
    if not isinstance(name, str | os.PathLike) or not os.fsdecode(name).strip() or "\0" in os.fsdecode(name):
        raise UsageError(f"The {what} to write must be a path, not {name!r}.")
    text = os.fsdecode(name)
    home = text.partition("/")[0]
    if home.startswith("~") and not os.path.isdir(os.path.expanduser(home)):  # noqa: PTH111, PTH112 - Path's raise
        raise UsageError(f"{home} is no user's home folder. For a {what} of that name, write ./{text}.")
    return Path(text).expanduser()


def new_path(name: str | os.PathLike[str]) -> Path:
    """Check that a new file can be created under this name, and return its path.

    A long job calls this first, to fail before the work and not after.
    """
    path = as_path(name)
    if os.path.lexists(path):
        raise UsageError(f"{path} exists, and is never overwritten. Choose another name.")
    if not os.path.isdir(path.parent):  # noqa: PTH112 - Path's raises on a name that is too long
        raise UsageError(f"{path} cannot be written: there is no folder {path.parent}.")
    return path


def enclosing(path: Path, source: Path) -> Path | None:
    """The source's folder, or the Hub cache's folder around it, if the path is inside that."""
    real = Path(os.path.realpath(path))
    above = filter(os.path.exists, (real, *real.parents, *Path(os.path.abspath(path)).parents))  # noqa: PTH100
    whole = next(filter(is_hub_cache, source.resolve().parents), source)
    # Files are compared, not names, because of mounts and of disks that ignore letter case.
    return whole if whole.exists() and any(each.samefile(whole) for each in above) else None


def require_outside(path: Path, source: Path) -> None:
    if whole := enclosing(path, source):
        raise UsageError(f"{path} is inside {whole}, which is read and never written to. Choose a folder elsewhere.")


def free_path(path: Path) -> Path:
    """This path if nothing has it, or else the first of name-2, name-3 and so on that is free."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(each for each in chain([path], numbered) if not os.path.lexists(each))


def write_new(name: str | os.PathLike[str], data: bytes) -> None:
    """Write a new file atomically. Raises UsageError if the file exists or cannot be written."""
    path = new_path(name)
    draft = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        try:
            draft.write_bytes(data)
            try:
                os.link(draft, path)
            except OSError:  # The name was taken meanwhile, or the file system has no hard links.
                draft.rename(new_path(path))
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from error
