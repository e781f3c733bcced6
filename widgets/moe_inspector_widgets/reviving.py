"""What the page of `moe-inspector lab` runs, in place of a cell's own code, to fill that cell with its inspector."""

import msgspec
from IPython.display import display
from msgspec.structs import replace

from moe_inspector.sources.bundled import DEFAULT_SAMPLE
from moe_inspector_widgets.inspector import SHOWN, Inspector
from moe_inspector_widgets.keeping import CellRun, Kept, digest
from moe_inspector_widgets.view import View

_ARGUMENTS_KEY = "moe_inspector_arguments"


class Arguments(msgspec.Struct):
    """What `moe-inspector lab` was given. The page sends it until a view has been kept since."""

    source: str | None = None
    tab: str | None = None


def revive() -> None:
    """Show the inspector that this kernel already has for the cell, or else one with the view that the cell keeps."""
    run = CellRun.current()
    arguments = msgspec.convert(run.metadata.get(_ARGUMENTS_KEY, {}), Arguments)
    inspector = SHOWN.get(run.cell) or Inspector._from_kept(with_arguments(run.kept, arguments))
    display(inspector)  # type: ignore[no-untyped-call]


def with_arguments(kept: Kept, arguments: Arguments) -> Kept:
    """The command's source and tab win over those that were kept."""
    as_shipped = View(source=DEFAULT_SAMPLE)
    view, call = (kept.view, kept.call) if kept.view else (as_shipped, digest(as_shipped))
    if arguments.source not in (None, view.source):
        view = View(source=arguments.source)
    return kept._replace(view=replace(view, tab=arguments.tab or view.tab), call=call)
