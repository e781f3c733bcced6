import ipywidgets
import pytest
from ipywidgets.embed import dependency_state

from moe_inspector.render.base.screen import TABS
from moe_inspector_widgets import Inspector
from moe_inspector_widgets.keeping import CellRun
from tests.widgets.test_view import SMALL, press, settled


def open_widgets():
    """What a page that loads is sent."""
    return set(ipywidgets.Widget.get_manager_state()["state"])


def is_put_away(inspector):
    return "put away" in getattr(inspector.children[0], "html", "")


@pytest.fixture
def run_cell(monkeypatch):
    """Show inspectors as one run of a cell would, and return the first."""
    monkeypatch.setattr("moe_inspector_widgets.inspector.SHOWN", {})

    def run(cell, *inspectors):
        this_run = CellRun(cell, {}, False, id=object())
        monkeypatch.setattr(CellRun, "current", lambda: this_run)
        for inspector in inspectors:
            settled(inspector)._repr_mimebundle_()
        return inspectors[0]

    return run


def test_running_a_cell_again_leaves_only_a_notice_of_its_last_inspector_open(run_cell):
    before = open_widgets()
    first = run_cell("a", Inspector("sample:tiny-moe-nonsense"))
    for tab in TABS:
        first._run_again(tab)
        first.wait()
    of_the_first = open_widgets() - before
    run_cell("a", Inspector(SMALL))
    assert of_the_first & open_widgets() == {first.model_id, first.layout.model_id}
    assert len(dependency_state(ipywidgets.HBox([first]))) < 10 < len(of_the_first)


def test_an_inspector_that_is_still_on_the_page_stays(run_cell):
    left, right = Inspector(SMALL), Inspector(SMALL)
    run_cell("a", left, right)
    run_cell("a", right)
    run_cell("b", right)
    run_cell("a", Inspector(SMALL))
    run_cell(None, left)
    run_cell(None, Inspector(SMALL))
    assert (is_put_away(left), is_put_away(right)) == (False, False)


def test_a_widget_that_a_program_has_added_is_never_closed(run_cell):
    first, mine = Inspector(SMALL), ipywidgets.Button()
    first.children += (mine,)
    run_cell("a", first)
    run_cell("a", Inspector(SMALL))
    assert (is_put_away(first), mine.model_id in open_widgets()) == (True, True)
    assert settled(first).children[-1] is mine


@pytest.mark.parametrize(
    "want",
    [
        lambda inspector: inspector._repr_mimebundle_(),
        lambda inspector: inspector.report,
        lambda inspector: inspector.wait(),
        lambda inspector: inspector.load(SMALL),
        lambda inspector: setattr(inspector, "hidden_states", None),
        lambda inspector: press(inspector.children[0], "back"),
    ],
    ids=["displayed", "read", "waited for", "loaded", "given states", "pressed"],
)
def test_an_inspector_comes_back_as_it_was(run_cell, want):
    first = run_cell("a", Inspector(SMALL, tab="Launch"))
    state = dependency_state(first)
    run_cell("a", Inspector(SMALL))
    assert is_put_away(first)
    want(first)
    assert dependency_state(first).keys() == state.keys()
    assert first._tabs.get_title(first._tabs.selected_index) == "Launch"
