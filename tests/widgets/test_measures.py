"""What the tabs that measure share, and what they do with a result that is no longer the one asked for."""

import threading
from importlib.util import find_spec

import pytest
import torch

import moe_inspector as mi
from moe_inspector.kernels import backends
from moe_inspector.studies import requant, routing
from moe_inspector_widgets import BitsPanel, Inspector, RequantPanel, RoutingPanel, SweepPanel, TracePanel
from tests.builders import moe
from tests.traceable import DAMAGED, damaged, write_model
from tests.widgets.test_repair import html_of, settled
from tests.widgets.test_trace import is_dimmed
from tests.widgets.test_values import tab


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(write_model(tmp_path_factory.mktemp("model")))


def run(panel):
    panel._run.click()
    return settled(panel)


def test_what_is_set_in_the_selection_or_in_any_tab_shows_in_all(model):
    inspector = settled(Inspector(model))
    inspector._selection.update(to="int4-g32", recipe="ocp", backend="reference")
    requant, sweep, routing = (tab(inspector, kind) for kind in (RequantPanel, SweepPanel, RoutingPanel))
    trace = tab(inspector, TracePanel)._inputs
    groups = {
        "int4-g32": ("mxfp8", "nvfp4", "fp8-block", "mxfp4"),
        "ocp": ("quark", "sglang-rocm", "ocp", "sglang-cuda"),
        "reference": ("cpu", "auto", "cpu", "reference"),
    }
    controls = [
        (requant._measure, sweep._measure, routing._format, trace.mode),
        (requant._recipe, sweep._recipe, routing._recipe, trace.recipe),
        (requant._device, sweep._device, routing._device, trace.device),
    ]
    for linked, (first, values) in zip(controls, groups.items(), strict=True):
        assert {control.value for control in linked} == {first}
        for control, value in zip(linked, values, strict=True):
            control.value = value
            assert {each.value for each in linked} == {value}
    trace.tokens.value = 8
    assert (
        run(tab(inspector, TracePanel)).result.recipe == run(tab(inspector, SweepPanel)).result.recipe == "sglang-cuda"
    )
    study = tab(inspector, RequantPanel)._views.results.study
    assert (study.subject.recipe, study.run.backend) == ("sglang-cuda", "reference")


def test_the_worst_row_against_an_original_has_one_figure_everywhere(model, tmp_path):
    inspector = settled(Inspector(damaged(model, tmp_path / "export", factor=1.125)))
    sweep = tab(inspector, SweepPanel)
    sweep._measure.value, sweep._original.value = "against", model
    figure = f"{run(settled(sweep)).result.worst(1)[0].sqnr_db:.2f} dB"
    assert (inspector.module.name, figure in sweep._views._picked.html) == (DAMAGED, True)
    assert sweep._views._histogram.figure.data[0].name == f"stored: {figure}"

    sweep._measure.value = "nvfp4"
    assert (is_dimmed(sweep), "other settings" in html_of(sweep)) == (True, True)
    sweep._views._open_requant("")
    requant = tab(inspector, RequantPanel)
    assert (figure in requant._views._tiles.html, requant._original.value) == (True, model)
    assert requant._views.saving.button.disabled
    assert not is_dimmed(tab(inspector, SweepPanel))

    tab(inspector, RequantPanel)._original.value = f"{model}/nowhere"
    assert ("does not exist" in html_of(settled(requant)), figure in html_of(requant)) == (True, False)
    requant._original.value = f"{model}/"
    assert figure in html_of(settled(requant))
    inspector.load(model)
    assert (settled(inspector)._selection.compares, sweep.result, figure in html_of(inspector)) == (False, None, False)


def test_a_sweep_is_dimmed_for_as_long_as_an_input_that_counts_differs(model):
    panel = run(SweepPanel(model))
    for control, other in ((panel._measure, "mxfp8"), (panel._recipe, "ocp"), (panel._sample, False)):
        before, control.value = control.value, other
        assert is_dimmed(panel)
        control.value = before
        assert not is_dimmed(panel)
    panel._device.value = "reference"
    assert not is_dimmed(panel)


def test_a_matrix_that_the_sample_left_out_is_measured_when_it_is_clicked(tmp_path):
    panel = run(SweepPanel(moe(layers=2, experts=100, hidden=32, width=32).write(tmp_path, seeded=True)))
    expert = min(set(range(100)) - {row.expert for row in panel.result.rows})
    panel._views._plot._on_click(expert, 1)
    shown = settled(panel)._views._picked.html
    assert (f"experts.{expert}.down_proj" in shown, "not in the sweep" in shown) == (True, True)


def test_the_split_follows_the_launch_and_the_launch_follows_the_split(model):
    launch = mi.Target(engine="sglang", gpu="h100", tp=2)
    assert "one rank of 2" in html_of(settled(RequantPanel(model, launch)))
    inspector = settled(Inspector(model, launch))
    panel = tab(inspector, RequantPanel)
    study, panel._views.split.tp.value = panel._views.results.study, 1
    assert (inspector.report.target.tp, "one rank of 1" in html_of(settled(panel))) == (1, True)
    tab(inspector, SweepPanel)
    inspector._selection.update(report=mi.check(inspector.checkpoint, mi.Target(engine="vllm", gpu="h100", tp=3)))
    assert "one rank of 3" in html_of(tab(inspector, RequantPanel))
    assert (panel._views.split.tp.value, panel._views.results.study) == (3, study)


def test_routings_layer_and_expert_are_the_selections(model):
    inspector = settled(Inspector(model))
    inspector._selection.pick_module(inspector.checkpoint.expert(1, 3, "up"))
    panel = tab(inspector, RoutingPanel)
    panel._layer.label = "3"
    assert inspector.module.name == "model.layers.3.mlp.experts.3.up_proj"
    study = settled(panel)._study
    panel._plots[0]._on_click(6, 0)
    assert (inspector.module.name, panel._expert.value) == ("model.layers.3.mlp.experts.6.up_proj", 6)
    assert (panel._study, panel._plots[0].figure.data[-1].x) == (study, (6,))
    inspector._selection.pick_module(inspector.checkpoint.modules["model.layers.0.mlp.up_proj"])
    panel._layer.label = "2"
    assert inspector.module.name == "model.layers.2.mlp.gate"


def test_bits_opens_on_the_module_that_is_selected_and_follows_the_recipe(model):
    panel = settled(BitsPanel(model, module=DAMAGED))
    assert DAMAGED in html_of(panel)
    panel._selection.update(recipe="ocp")
    assert "the ocp recipe" in html_of(settled(panel))


@pytest.mark.parametrize(
    ("kind", "home", "name"), [(RequantPanel, requant, "study_requant"), (RoutingPanel, routing, "study_routing")]
)
def test_cancel_leaves_no_old_result_and_a_way_to_go_on(model, monkeypatch, kind, home, name):
    panel, release = settled(kind(model)), threading.Event()
    with monkeypatch.context() as patched:
        patched.setattr(home, name, lambda *_, **__: release.wait())
        panel._selection.update(to="nvfp4")
        job = panel._status._task.job
        panel._status.press_cancel()
        release.set()
        job.join()
    assert ("Cancelled" in html_of(panel), "mi-tiles" in html_of(panel), "rank" in html_of(panel)) == (
        True,
        False,
        False,
    )
    assert panel._again.layout.display is None
    panel._again.click()
    assert ("mi-tiles" in html_of(settled(panel)), panel._again.layout.display) == (True, "none")


def on_the_gpu(kind, source):
    panel = settled(kind(source))
    (panel._inputs.device if kind is TracePanel else panel._device).value = "gpu"
    return run(panel) if kind in (SweepPanel, TracePanel) else settled(panel)


needs_triton = pytest.mark.skipif(find_spec("triton") is None, reason="Triton is not installed")


@needs_triton
@pytest.mark.parametrize("kind", [RequantPanel, SweepPanel, TracePanel, RoutingPanel])
def test_a_gpu_that_is_not_there_names_the_control_and_leaves_no_result(model, monkeypatch, kind):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setattr(backends, "why_no_gpu", lambda: "torch sees no CUDA or ROCm device")
    shown = html_of(on_the_gpu(kind, model))
    assert "The GPU cannot be used: torch sees no CUDA or ROCm device. Set Device to CPU." in shown
    assert ("backend" in shown, "mi-tiles" in shown) == (False, False)


@needs_triton
def test_the_device_control_runs_the_triton_kernels_and_they_give_the_cpus_results(tmp_path, monkeypatch):
    """Without a GPU, in Triton's interpreter."""
    folder = moe(layers=1, dense=0, experts=2, hidden=32, width=32).write(tmp_path, seeded=True)
    monkeypatch.setattr(routing, "TOKENS", 8)

    ours, theirs = (
        panel._views.results.study for panel in (on_the_gpu(RequantPanel, folder), settled(RequantPanel(folder)))
    )
    assert (ours.run.backend, ours.run.agrees) == ("gpu", True)
    assert torch.equal(ours.histogram.counts, theirs.histogram.counts)

    study = on_the_gpu(RoutingPanel, folder)._study
    assert (study.backend, study.load.tolist()) == ("gpu", settled(RoutingPanel(folder))._study.load.tolist())

    from moe_inspector.kernels.requant import gpu

    calls, measure = [], gpu.measure
    monkeypatch.setattr(gpu, "measure", lambda *arguments: calls.append(1) or measure(*arguments))
    sweep = on_the_gpu(SweepPanel, folder).result
    assert len(calls) == sweep.total
    assert sweep.pooled.sqnr_db == pytest.approx(mi.sweep(folder, to="mxfp4", backend="cpu").pooled.sqnr_db, abs=1e-4)


@needs_triton
def test_a_trace_decodes_with_the_triton_kernel_and_gives_the_cpus_result(monkeypatch):
    from moe_inspector.kernels.dequant import gpu

    calls, decode = [], gpu.dequantize
    monkeypatch.setattr(gpu, "dequantize", lambda *arguments: calls.append(1) or decode(*arguments))
    results = {}
    for device in ("cpu", "gpu"):
        panel = TracePanel("sample:tiny-moe-nonsense")
        panel._inputs.device.value, panel._inputs.tokens.value = device, 4
        results[device] = run(panel).result.perplexity
        assert bool(calls) == (device == "gpu")
    assert results["gpu"] == pytest.approx(results["cpu"], rel=1e-4)
