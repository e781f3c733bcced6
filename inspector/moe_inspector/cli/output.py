"""Where a command's result goes: the terminal, or a new file."""

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from moe_inspector.sources.writing import write_new

if TYPE_CHECKING:
    from rich.console import RenderableType


def emit(text: str, output: Path | None) -> None:
    if output is not None:
        write_new(output, text.encode(errors="backslashreplace"))
        return
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, errors="replace").decode(encoding))


def emit_rich(renderable: "RenderableType", output: Path | None = None) -> None:
    from rich.console import Console

    console = Console(file=io.StringIO() if output else sys.stdout, highlight=False, markup=False, emoji=False)
    with console.capture() as captured:
        console.print(renderable, crop=False)
    emit("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()), output)
