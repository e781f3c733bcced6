"""The one way in which moe-inspector writes a user's file."""

import os
import secrets
from pathlib import Path

from moe_inspector.model.errors import UsageError


def refuse_existing(path: Path) -> None:
    """For a long job, so that it fails before the work and not after it."""
    if os.path.lexists(path):
        raise UsageError(f"{path} exists, and is never overwritten. Choose another name.")
    if not path.parent.is_dir():
        raise UsageError(f"{path} cannot be written: there is no folder {path.parent}.")


def write_new(path: Path, data: bytes) -> None:
    """The file appears whole or not at all, and never in place of another."""
    refuse_existing(path)
    draft = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        try:
            draft.write_bytes(data)
            try:
                os.link(draft, path)
            except OSError:  # The name was taken meanwhile, or the file system has no hard links.
                refuse_existing(path)
                draft.rename(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from error
