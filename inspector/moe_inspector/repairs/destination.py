"""Which folders a repair may be written to."""

import os
from collections.abc import Iterable
from pathlib import Path

from moe_inspector.model import UsageError
from moe_inspector.repairs.record import RECORD_FILE
from moe_inspector.repairs.workspace import workspace_path
from moe_inspector.sources.writing import as_path, require_outside


def destination(name: str | os.PathLike[str], inputs: Iterable[Path]) -> Path:
    """The real path of a folder that is new, is empty, or holds a repair. `inputs` are the folders that are read."""
    given = as_path(name, "folder")
    path = Path(os.path.realpath(given))
    for folder in sorted(inputs):
        require_outside(given, folder)
        if folder.resolve().is_relative_to(workspace_path(path)):
            raise UsageError(f"{folder} is an unfinished repair, and cannot be read while it is written.")
    if not path.parent.is_dir():
        raise UsageError(f"{given} cannot be written: there is no folder {path.parent}.")
    if not os.path.lexists(given) and not os.path.lexists(path):
        return path
    if not path.is_dir() or (any(path.iterdir()) and not holds_repair(path)):
        raise UsageError(f"{given} exists, and is never overwritten. Choose another name.")
    if not holds_repair(path) and (os.path.ismount(path) or path.samefile(os.curdir)):
        raise UsageError(f"{given} is in use as a mount point or as the current folder. Name a new folder inside it.")
    return path


def holds_repair(folder: Path) -> bool:
    return (folder / RECORD_FILE).is_file()
