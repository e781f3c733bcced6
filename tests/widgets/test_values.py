"""The original that the tabs share, and the findings about values on the Map."""

import threading

import pytest

import moe_inspector as mi
from moe_inspector import api
from moe_inspector.render.base.maps import Layer
from moe_inspector_widgets import Inspector, MapPanel, RepairPanel, SweepPanel
from moe_inspector_widgets.status import catch_up_all
from tests.builders import moe
from tests.faults import edit, swap_gate_and_up
from tests.widgets.test_repair import html_of, is_dimmed, settled

MODEL = moe(layers=2)


@pytest.fixture
def original(tmp_path):
    return str(MODEL.write(tmp_path / "original", seeded=True))


@pytest.fixture
def swapped(tmp_path):
    return str(edit(MODEL.write(tmp_path / "swapped", seeded=True), swap_gate_and_up))


@pytest.fixture
def readings(monkeypatch):
    calls, read = [], api.read_values
    monkeypatch.setattr(api, "read_values", lambda *arguments: calls.append(arguments) or read(*arguments))
    return calls


def tab(inspector, kind):
    inspector._selection.open_tab(kind.title)
    return settled(next(panel for panel in inspector._panels if isinstance(panel, kind)))


def compared(panel, original):
    panel._original.value = original
    panel._values.click()
    return settled(panel)


def test_the_tabs_share_one_original_and_one_reading(swapped, original, readings):
    inspector = settled(Inspector(swapped))
    assert "gate and up are swapped" in html_of(compared(tab(inspector, MapPanel), original))
    assert (tab(inspector, RepairPanel).plan.ok, len(readings)) == (True, 1)
    assert tab(inspector, RepairPanel).plan.steps

    sweep = tab(inspector, SweepPanel)
    sweep._run.click()
    assert settled(sweep).result.against == original
    assert "swapped back" in sweep._views._causes.html
    assert "<svg" in sweep._views._causes.html

    sweep._original.value = swapped
    assert (settled(sweep).result, inspector.report.has_values) == (None, False)
    assert "gate and up are swapped" not in html_of(tab(inspector, MapPanel))
    assert tab(inspector, RepairPanel).plan.before.reading.against == swapped


def test_findings_are_dimmed_while_the_original_that_is_named_cannot_be_opened(swapped, original):
    panel = compared(MapPanel(swapped), original)
    assert "nowhere does not exist" in html_of(compared(panel, f"{original}/nowhere"))
    assert is_dimmed(panel._columns[1])
    panel._original.value = original
    assert not is_dimmed(settled(panel)._columns[1])
    assert "nowhere" not in html_of(panel)


def test_a_reading_that_ends_after_the_original_has_changed_is_dropped(swapped, original, monkeypatch):
    inspector, started, release = settled(Inspector(swapped)), threading.Event(), threading.Event()
    found = api.read_values(inspector.checkpoint, lambda *_: None, mi.open(original))
    monkeypatch.setattr(api, "read_values", lambda *_: started.set() or (release.wait() and found))
    tab(inspector, RepairPanel)._original.value = original
    while not started.wait(0.01):
        catch_up_all(inspector)
    compared_with = tab(inspector, MapPanel)
    compared_with._original.value = swapped
    settled(compared_with)
    release.set()
    assert not settled(inspector).report.has_values


def test_nothing_is_fetched_before_the_user_has_seen_how_much(swapped, original, readings, monkeypatch):
    monkeypatch.setattr(api, "bytes_to_fetch", lambda *_, **__: 1_500_000_000)
    panel = compared(MapPanel(swapped), original)
    assert (panel._values.description, readings) == ("Fetch 1.5 GB and check values", [])
    panel._values.click()
    assert "gate and up are swapped" in html_of(settled(panel))
    assert panel._values.description == "Check values"


@pytest.mark.parametrize(
    ("name", "row", "layer"),
    [
        ("model.layers.1.input_layernorm", "norm", Layer("main", 1)),
        ("model.layers.1.mlp.gate", "router", Layer("main", 1)),
        ("model.embed_tokens", "embedding", Layer("outer", 0)),
        ("model.norm", "norm", Layer("outer", 0)),
    ],
)
def test_any_tensor_is_marked_and_a_click_on_its_cell_shows_the_evidence(tmp_path, original, name, row, layer):
    damaged = edit(MODEL.write(tmp_path / "damaged", seeded=True), lambda tensors: tensors[f"{name}.weight"].add_(1))
    panel = compared(MapPanel(damaged), original)
    assert [place for place, cell in panel._grid.cells.items() if cell.severity] == [(row, layer)]
    assert "<svg" not in html_of(panel)
    panel._click_layer(panel._grid.columns.index(layer), panel._grid.roles.index(row))
    assert panel._selection.module.name == name
    picture = panel._detail.html.partition("<figure")[2].partition("</figure>")[0]
    assert "<svg" in picture
    assert picture in panel._selection.report.to_html()
