import re
from typing import NamedTuple

import nbformat
import pytest
from nbclient.exceptions import CellExecutionError

from tests.notebooks import NOTEBOOKS, STATIC_TYPES, execute

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
FIGURE = r"(?<![\w.-])\d+\.\d+(?!\.?\d)"
# By notebook and exercise: the right answer, worked out from the text, and then wrong ones that need different hints.
ANSWERS = {
    "2": [[[768, 1536], [1536, 768], [384, 768], [192, 384]], ["vLLM", "sglang"]],
    "3": [
        [[1, 2, 4, 6], [1, 3, 4, 6], [1, 2, 3, 6], [1, 2, 4, 8], [1.5, 2, 4, 6]],
        [-6 / 32, 6 / 32, -6, -0.19],
        [4.5, 4, 4.25, 5],
    ],
    "4": [[11, 1.3, 0.11, 19], [0.96, 1.04, 1]],
    "5": [[0.37, 0.48, 0.525, 0.3], [[4, 3], [1, 3], [0, 1], [3, 5]]],
    "6": [[0, 3]],
    "7": [[3, 0, 2], [[1, 0, 3, 2], [0, 1, 2, 3]], ["nvfp4", "mxfp4"]],
}


class Run(NamedTuple):
    stored: nbformat.NotebookNode
    fresh: nbformat.NotebookNode
    answers: list
    replies: list[list[str]]


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def printed(notebook):
    return "".join(output.text for output in outputs(notebook) if output.get("name") == "stdout")


def sources(notebook, kind):
    return [cell.source for cell in notebook.cells if cell.cell_type == kind]


def unfounded_figures(notebook):
    """The figures in the prose that nothing in the notebook prints. An exercise's own numbers need no proof."""
    prose = " ".join(text for text in sources(notebook, "markdown") if not text.startswith("**Exercise"))
    shown = " ".join([printed(notebook), *sources(notebook, "code")])
    return set(re.findall(FIGURE, prose)) - set(re.findall(FIGURE, shown))


@pytest.fixture(scope="module", params=NOTEBOOKS, ids=lambda path: path.stem)
def ran(request):
    """A notebook after an offline run, and after it in the same kernel, its cells that write and some answers."""
    notebook = nbformat.read(request.param, 4)
    answers = ANSWERS.get(request.param.name[0], [])
    rewrites = [nbformat.v4.new_code_cell(text) for text in sources(notebook, "code") if ".write(" in text]
    tries = [
        nbformat.v4.new_code_cell("\n".join(f"exercise_{number}.check({answer!r})" for answer in tried))
        for number, tried in enumerate(answers, 1)
    ]
    own = len(notebook.cells)
    notebook.cells += rewrites + tries
    cells = execute(notebook).cells
    replies = [printed(nbformat.v4.new_notebook(cells=[cell])).splitlines() for cell in cells[own + len(rewrites) :]]
    return Run(nbformat.read(request.param, 4), nbformat.v4.new_notebook(cells=cells[:own]), answers, replies)


def test_the_prose_quotes_what_a_run_prints_and_what_is_stored(ran):
    assert unfounded_figures(ran.fresh) == unfounded_figures(ran.stored) == set()


def test_a_run_with_the_defaults_wipes_no_stored_output(ran):
    pairs = zip(ran.stored.cells, ran.fresh.cells, strict=True)
    assert [stored.source for stored, fresh in pairs if stored.get("outputs") and not fresh.outputs] == []


def test_an_exercise_waits_then_takes_the_right_answer_and_has_a_hint_for_each_wrong_one(ran):
    assert printed(ran.fresh).count("Not answered yet") == len(ran.answers)
    for tried, (right, *hints) in zip(ran.answers, ran.replies, strict=True):
        assert right.startswith("Right.")
        assert all(hint.startswith("Not yet.") for hint in hints)
        assert len(set(hints)) == len(tried) - 1


@each_notebook
def test_is_small_and_readable_without_a_kernel(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert path.stat().st_size < 60_000
    assert "widgets" not in notebook.metadata
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code"), "Run make notebooks."
    assert {kind for output in outputs(notebook) for kind in output.get("data", ())} <= set(STATIC_TYPES)
    links = re.findall(r"\]\(([^)]+\.ipynb)\)", " ".join(sources(notebook, "markdown")))
    assert set(links) <= {each.name for each in NOTEBOOKS}
    assert not re.search(r"\(children=|/home/|/tmp/|/root/|\.venv|site-packages", path.read_text(encoding="utf-8"))


def test_an_error_inside_a_widget_fails_the_run():
    code = "from moe_inspector_widgets import Inspector\nInspector('sample:absent')"
    with pytest.raises(CellExecutionError, match="There is no sample named 'absent'"):
        execute(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]))
