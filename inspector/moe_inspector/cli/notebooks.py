"""The user's copies of the bundled notebooks.

Running a notebook changes its file, so only the text of its cells tells whether it was edited. Each copy carries
a digest of the cells that it started with, which tells an older release's notebook from an edited one.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

from moe_inspector.model import UsageError
from moe_inspector.render.base.screen import VIEW_KEY

Notebook = dict[str, Any]
_DIGEST_KEY = "moe_inspector_digest"


def copy_all(originals: Path, folder: Path) -> None:
    for original in originals.glob("*.ipynb"):
        _place(original, folder / original.name)


def copy_with_inspector(original: Path, folder: Path) -> Path:
    """The user's newest copy, edited or not. If no cell of it keeps a view, another copy under the next number."""

    def copy(number: int) -> Path:
        return folder / (f"{original.stem}-{number}{original.suffix}" if number > 1 else original.name)

    number = 1
    while copy(number + 1).exists() or not (_place(original, copy(number)) or _inspector_cells(_read(copy(number)))):
        number += 1
    return copy(number)


def _place(original: Path, copy: Path) -> bool:
    """Bring `copy` up to date, keeping its view. False, with nothing written, if it holds the user's work."""
    document = json.loads(original.read_bytes())
    digest = _digest(document)
    try:
        if copy.exists() or copy.is_symlink():
            if (present := _read(copy)) is None:
                return False
            if _digest(present) == digest:
                return True
            if _digest(present) != present["metadata"].get(_DIGEST_KEY):
                return False
            for new, old in zip(_inspector_cells(document), _inspector_cells(present), strict=False):
                new["metadata"][VIEW_KEY] = old["metadata"][VIEW_KEY]
        document["metadata"][_DIGEST_KEY] = digest
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")
    except OSError as error:
        raise UsageError(f"{copy} cannot be written: {error.strerror}. Pass another --folder.") from error
    return True


def _read(copy: Path) -> Notebook | None:
    """None if it is not a notebook that the other functions here can read."""
    try:
        document: Notebook = json.loads(copy.read_bytes())
        _digest(document), _inspector_cells(document), document["metadata"].keys()
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    return document


def _inspector_cells(document: Notebook | None) -> list[dict[str, Any]]:
    cells = document["cells"] if document else []
    return [cell for cell in cells if cell["cell_type"] == "code" and VIEW_KEY in cell.get("metadata", {})]


def _digest(document: Notebook) -> str:
    cells = [(cell["cell_type"], "".join(cell["source"])) for cell in document["cells"]]
    return hashlib.sha256(json.dumps([(kind, text) for kind, text in cells if text.strip()]).encode()).hexdigest()
