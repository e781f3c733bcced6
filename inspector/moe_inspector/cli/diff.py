import shutil
from enum import StrEnum
from typing import Annotated

import typer

from moe_inspector import api
from moe_inspector.cli.options import SOURCE_HELP, Output
from moe_inspector.cli.output import emit, emit_rich


class Format(StrEnum):
    text = "text"
    json = "json"
    markdown = "markdown"


def diff(
    a: Annotated[str, typer.Argument(help=f"The earlier one. {SOURCE_HELP}", show_default=False)],
    b: Annotated[str, typer.Argument(help="The later one. A Hub revision is org/name@rev.", show_default=False)],
    format: Annotated[Format, typer.Option(help="How to print the changes.")] = Format.text,
    output: Output = None,
) -> None:
    """Show what changed from A to B: configs, schemes, shapes, tensors and findings. The status is 1 if any did."""
    found = api.diff(a, b)
    if format is Format.json:
        emit(found.to_json() + "\n", output)
    elif format is Format.markdown:
        from moe_inspector.render.diff_markdown import diff_markdown

        emit(diff_markdown(found), output)
    else:
        from moe_inspector.render.diff_text import diff_text

        emit_rich(diff_text(found, shutil.get_terminal_size().columns), output)
    raise typer.Exit(0 if found.same else 1)
