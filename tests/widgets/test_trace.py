"""The Trace panel's states, and what the other tabs take from it."""

import threading

import pytest
import torch

from moe_inspector import tracing
from moe_inspector.render.studies.trace.words import percent
from moe_inspector_widgets import Inspector, MapPanel, RequantPanel, RoutingPanel, TracePanel
from tests.traceable import DAMAGED, EXPERT, LAYER, damaged, write_model
from tests.widgets.test_repair import html_of, settled
from tests.widgets.test_values import tab


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(write_model(tmp_path_factory.mktemp("model")))


def traced(panel, **inputs):
    for name, value in ({"tokens": 32} | inputs).items():
        getattr(panel._inputs, name).value = value
    panel._run.click()
    return settled(panel)


def is_dimmed(panel):
    return "mi-stale" in panel._dom_classes


def test_a_source_without_weights_says_so_at_once():
    panel = TracePanel("sample:mobius-healthy")
    assert ("holds no weights" in html_of(panel), panel._run.disabled, panel.result) == (True, True, None)


def test_a_layer_selects_its_worst_expert_and_a_cell_its_own(model, tmp_path):
    inspector = settled(Inspector(damaged(model, tmp_path / "export")))
    on_map = tab(inspector, MapPanel)
    on_map._original.value = model
    settled(on_map)
    views = traced(tab(inspector, TracePanel))._views
    assert (inspector.trace.against, inspector.module.name, views._layer.value) == (model, DAMAGED, LAYER)

    views._layers._on_click(1, 0)
    assert inspector.module.layer == 1
    views._layers._on_click(LAYER, 0)
    assert (inspector.module.name, views._layer.value, views._expert.value) == (DAMAGED, LAYER, EXPERT)
    assert f"Expert {EXPERT}, its worst" in views._picked.html
    views._experts._on_click(0, 3)
    assert (inspector.module.layer, inspector.module.expert) == (3, 0)
    views._expert.value = 7
    assert (inspector.module.layer, inspector.module.expert) == (3, 7)
    views._layer.value = 0
    assert inspector.module.name == "model.layers.0.mlp.down_proj"


def test_a_check_of_values_is_offered_only_until_it_has_run():
    inspector = settled(Inspector("sample:tiny-moe-nonsense"))
    assert "can name a fault" in html_of(traced(tab(inspector, TracePanel)))
    inspector._run_again("Map")
    shown = html_of(tab(settled(inspector), TracePanel))
    assert ("can name a fault" in shown, "The Map shows what" in shown) == (False, True)


def test_a_result_is_dimmed_for_as_long_as_the_inputs_differ(model):
    panel = traced(TracePanel(model), mode="mxfp4", text="Some words of my own.")
    assert (panel.result.tokens, panel.result.to, is_dimmed(panel)) == (21, "mxfp4", False)
    assert "Keeping layer" in html_of(panel)
    for name, other in (
        ("text", "Other words."),
        ("tokens", 8),
        ("mode", "alone"),
        ("quantize", "all"),
        ("keep_by", "kl"),
        ("recipe", "ocp"),
    ):
        control = getattr(panel._inputs, name)
        before, control.value = control.value, other
        assert (is_dimmed(panel), "other settings" in html_of(panel)) == (True, True)
        control.value = before
        assert (is_dimmed(panel), "other settings" in html_of(panel)) == (False, False)


def test_a_failure_is_shown_until_an_input_changes(model):
    panel = traced(TracePanel(model), mode="against")
    assert "Name the checkpoint" in html_of(panel)
    panel._inputs.mode.value = "alone"
    assert "Name the checkpoint" not in html_of(panel)
    assert "at least 2" in html_of(traced(panel, tokens=1))


@pytest.mark.parametrize("stop", ["cancel", "open another"])
def test_a_running_trace_stops_and_leaves_nothing(model, monkeypatch, stop):
    started, release, stopped = threading.Event(), threading.Event(), []

    def slow(checkpoint, progress, **_):
        started.set()
        release.wait()
        stopped.append(True)
        progress(1, 2)
        stopped.clear()

    monkeypatch.setattr(tracing, "trace", slow)
    inspector = settled(Inspector(model))
    panel = tab(inspector, TracePanel)
    panel._run.click()
    job = panel._status._task.job
    assert started.wait(60)
    if stop == "cancel":
        panel._status.cancel()
    else:
        inspector.load("sample:mobius-healthy")
        inspector.wait()
    release.set()
    job.join()
    assert (stopped, inspector.trace, is_dimmed(panel)) == ([True], None, False)


def test_routing_and_requant_use_the_trace_until_its_checkpoint_goes(model):
    inspector = settled(Inspector(model))
    assert "Run the Trace tab" in html_of(tab(inspector, RequantPanel))
    panel = traced(tab(inspector, TracePanel))
    panel._views._layers._on_click(LAYER, 0)
    loads = inspector.trace.layers[LAYER].loads
    assert loads[inspector.module.expert] == max(loads)

    routing = tab(inspector, RoutingPanel)

    def routed():
        figure = settled(routing)._plots[0].figure
        return routing._inputs.value, sum(figure.data[0].y) // 3, figure.layout.title.text.partition("(")[2]

    assert routed() == ("the traced text", 32, "traced text)")
    assert routing._plots[0].figure.data[0].y == loads
    inspector.hidden_states = torch.randn(5, 64)
    assert routed() == ("your hidden states", 5, "")
    routing._inputs.value = "seeded noise"
    panel._views._layers._on_click(1, 0)
    assert routed() == ("seeded noise", 2048, "seeded inputs)")

    error = inspector.trace.output_error(inspector.module, to="mxfp4")
    assert f"<b>{percent(error.whole_expert)}</b>" in tab(inspector, RequantPanel)._views._output.html

    inspector.load(model)
    assert (settled(inspector).trace, panel.result, "perplexity" in html_of(panel)) == (None, None, False)
    assert "Run the Trace tab" in html_of(tab(inspector, RequantPanel))
    assert "the traced text" not in tab(inspector, RoutingPanel)._inputs.options


def test_requant_takes_the_traced_recipe_and_works_on_an_expert_that_no_token_reached(model):
    inspector = settled(Inspector(model))
    views = traced(tab(inspector, TracePanel), tokens=2, mode="mxfp4", recipe="ocp")._views
    views._experts._on_click(inspector.trace.layers[LAYER].loads.index(0), LAYER)
    requant = tab(inspector, RequantPanel)
    shown = html_of(requant)
    assert requant._views.results.study.subject.recipe == "ocp"
    assert ("No token of the traced text reached" in shown, "SQNR" in shown) == (True, True)
