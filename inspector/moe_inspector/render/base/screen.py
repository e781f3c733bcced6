"""What `moe-inspector lab` and the widgets both need to know about the screen."""

from moe_inspector.model import UsageError

TABS = ("Map", "Launch", "Repair", "Requant", "Sweep", "Trace", "Routing", "Bits", "Triage")
START_VARIABLE = "MOE_INSPECTOR_START"
"""Set by `moe-inspector lab` to the folder that it was run in, since the kernel starts in that of the notebooks."""
VIEW_KEY = "moe_inspector"
"""The key in a cell's metadata under which the view of its inspector is kept."""


def tab_named(name: str) -> str:
    """The title of the tab with this name, in whichever case it is given."""
    if (title := str(name).capitalize()) not in TABS:
        raise UsageError(f"There is no tab named {name!r}. The tabs are: {', '.join(TABS)}.")
    return title
