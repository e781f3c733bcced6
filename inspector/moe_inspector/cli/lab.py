import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from moe_inspector import api
from moe_inspector.cli.options import SOURCE_HELP
from moe_inspector.model import UsageError, require_packages
from moe_inspector.model.printable import printable
from moe_inspector.render.base.screen import START_VARIABLE, TABS, tab_named
from moe_inspector.sources.bundled import DEFAULT_SAMPLE, bundled, is_sample

INSPECTOR_NOTEBOOK = "1-inspect-a-checkpoint.ipynb"
SOURCE_VARIABLE = "MOE_INSPECTOR_SOURCE"
"""Users' edited copies of an earlier notebook read their source from it."""
_ROOT_FLAGS = ("--notebook-dir", "--ServerApp.root_dir")


def lab(
    source: Annotated[str | None, typer.Argument(help=SOURCE_HELP, show_default="the last one, or a sample")] = None,
    flags: Annotated[
        list[str] | None, typer.Argument(metavar="[-- JUPYTER FLAGS]", help="Passed on to JupyterLab.")
    ] = None,
    folder: Annotated[
        Path, typer.Option(envvar="MOE_INSPECTOR_NOTEBOOKS", help="Where your copies of the notebooks are kept.")
    ] = Path("~/moe-inspector-notebooks"),
    tab: Annotated[str | None, typer.Option(metavar="NAME", help=f"The tab to open: {', '.join(TABS)}.")] = None,
) -> None:
    """Start JupyterLab with the inspector open."""
    require_packages("lab", "jupyterlab", "moe_inspector_widgets")
    from moe_inspector.cli import jupyter, notebooks

    flags = flags or []
    if source and source.startswith("-"):  # With no SOURCE, the first word after `--` lands in its place.
        flags, source = [source, *flags], None
    if any(flag.partition("=")[0] in _ROOT_FLAGS for flag in flags):
        raise UsageError("JupyterLab serves the folder of the notebooks. Choose that with --folder.")
    tab = None if tab is None else tab_named(tab)
    folder = _absolute(folder).resolve()
    address = None if source is None else api.open(source).contents.address
    if source and not is_sample(source) and os.path.lexists(local := _absolute(source)):
        _refuse_checkpoint_folder(folder, local)

    original = bundled("notebooks") / INSPECTOR_NOTEBOOK
    notebooks.copy_all(original.parent, folder)
    notebook = notebooks.copy_with_inspector(original, folder)
    if notebook.name != original.name:
        print(f"Opening {notebook.name}, the newest copy. Your changes to the others are kept.", file=sys.stderr)
    print(f"The notebooks are in {printable(folder)}", file=sys.stderr)
    os.environ[START_VARIABLE] = str(Path.cwd())
    os.environ[SOURCE_VARIABLE] = address or DEFAULT_SAMPLE
    jupyter.serve(notebook, {"source": address, "tab": tab}, flags)


def _absolute(path: str | Path) -> Path:
    # Not resolved: a file in the Hub's cache is a link to a blob, away from the rest of its checkpoint.
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 - Path's raises on ~nobody


def _refuse_checkpoint_folder(folder: Path, source: Path) -> None:
    if source.is_dir():
        inside = folder.is_relative_to(source.resolve())
    else:
        is_checkpoint = source.name.lower() == "config.json" or any(source.parent.glob("*.safetensors"))
        inside = is_checkpoint and folder.is_relative_to(source.parent.resolve())
        # A file downloaded straight into the home folder does not make all of that a checkpoint.
        inside &= folder == source.parent.resolve() or source.parent.resolve() != Path.home().resolve()
    if inside:
        raise UsageError(f"{folder} is in the checkpoint's folder, which is never written to. Pass another --folder.")
