"""Run the notebooks. `python -m tests.notebooks [NOTEBOOK]...` also stores their outputs, for readers on GitHub."""

import os
import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
STATIC_TYPES = ("text/plain", "text/markdown", "text/html")

# A widget catches its errors and shows them, often after its cell has ended.
_RAISE_WIDGET_ERRORS = """
import gc
from moe_inspector_widgets.status import Status

statuses = [each for each in gc.get_objects() if issubclass(type(each), Status)]
for status in statuses:
    status.wait()
for status in statuses:
    if status.error is not None:
        raise status.error
"""


def execute(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Run it in place, offline, in a new kernel. An error in a cell or in a widget raises, and so does a file left."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MOE_INSPECTOR_")}
    notebook.cells.append(nbformat.v4.new_code_cell(_RAISE_WIDGET_ERRORS))
    client = NotebookClient(notebook, timeout=600, store_widget_state=False, record_timing=False)
    with tempfile.TemporaryDirectory() as settings, tempfile.TemporaryDirectory() as folder:
        client.execute(env=environment | {"HF_HUB_OFFLINE": "1", "IPYTHONDIR": settings, "TMPDIR": folder}, cwd=folder)
        assert [path for path in Path(folder).rglob("*") if path.is_file()] == []
    notebook.cells.pop()
    return notebook


def keep_static(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Drop what needs a kernel, and what differs from one machine or run to the next."""
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec, "language_info": {"name": "python"}}
    styles: set[str] = set()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = _static_outputs(cell.outputs)
            for data in (output.data for output in cell.outputs if "text/html" in output.get("data", ())):
                data["text/html"] = _without_repeated_styles(data["text/html"], styles)
    return nbformat.from_dict(notebook)


def _without_repeated_styles(html: str, seen: set[str]) -> str:
    """A style sheet applies to the whole page, so a notebook need store it only once."""
    for style in re.findall(r"<style>.*?</style>", html, flags=re.DOTALL):
        html = html.replace(style, "") if style in seen else html
        seen.add(style)
    return html


def _static_outputs(outputs: list[nbformat.NotebookNode]) -> list[nbformat.NotebookNode]:
    kept = []
    for output in outputs:
        if output.output_type != "stream":
            output.data = {kind: value for kind, value in output.data.items() if kind in STATIC_TYPES}
            kept.append(output)
        elif output.name == "stdout" and kept and kept[-1].output_type == "stream":
            kept[-1].text += output.text
        elif output.name == "stdout":
            kept.append(output)
    return kept


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or NOTEBOOKS):
        nbformat.write(keep_static(execute(nbformat.read(path, 4))), path)
        print(f"{path.name}: {path.stat().st_size / 1000:.0f} kB")
