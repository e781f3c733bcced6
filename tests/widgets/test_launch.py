"""Launch shows the selection's target, whoever set it, and nothing else."""

import re
import threading

import pytest

import moe_inspector as mi
from moe_inspector import api
from moe_inspector.render.base.screen import START_VARIABLE
from moe_inspector_widgets import Inspector, LaunchPanel
from moe_inspector_widgets.panels import launch
from moe_inspector_widgets.paths import typed_program
from tests.builders import moe
from tests.widgets.test_repair import HEALTHY, html_of, is_dimmed, settled
from tests.widgets.test_values import tab

MODEL = moe(layers=2)


def gpus_on_show(panel):
    return {panel._gpu.value, *re.findall(r"\d on (\w+)", html_of(panel))}


def chosen_cells(panel):
    return re.findall(r'aria-pressed="true"[^>]*data-value="([^"]*)"', panel._grids.html)


def pasted(panel, text):
    panel._command.value = text
    panel._command.submit()
    return settled(panel)


@pytest.mark.parametrize(
    "target",
    [
        mi.Target(engine="sglang", gpu="mi355x", tp=4, flags="--disable-shared-experts-fusion"),
        mi.Target(engine="sglang", gpu="a100", tp=6, ep=4),
        mi.Target(engine="vllm", gpu="b200", tp=2, ep=4, flags="--data-parallel-size 2"),
    ],
)
def test_a_panel_alone_keeps_its_launch_through_every_control(target):
    panel = settled(LaunchPanel(MODEL.open(), target))
    panel._command.submit()
    assert settled(panel)._selection.target == target
    assert panel._command.value == target.command(panel._selection.checkpoint.model_path)
    assert chosen_cells(panel) == [f"{target.engine} {target.tp} {target.ep}"]

    panel._gpu.value = "h200"
    moved = settled(panel)._selection.target
    assert (moved.tp, moved.ep, moved.flags, gpus_on_show(panel)) == (target.tp, target.ep, target.flags, {"h200"})


def test_a_launch_that_is_set_or_forgotten_elsewhere_shows_everywhere():
    inspector = settled(Inspector(MODEL.open()))
    panel, selection = tab(inspector, LaunchPanel), inspector._selection
    pasted(panel, "vllm serve x --seed 7")
    selection.update(report=api.check(inspector.checkpoint, mi.Target(engine="sglang", gpu="mi300x", tp=2)))
    assert gpus_on_show(settled(panel)) == {"mi300x"}
    assert ("sglang" in panel._command.value, "--seed" in html_of(panel)) == (True, False)

    selection.update(report=api.check(inspector.checkpoint))
    assert (panel._command.value, chosen_cells(settled(panel)), gpus_on_show(panel)) == ("", [], {"mi300x"})


def test_a_gpu_that_was_guessed_for_one_checkpoint_does_not_outlive_it_but_a_chosen_one_does():
    inspector = settled(Inspector(HEALTHY.open()))
    panel = tab(inspector, LaunchPanel)
    assert gpus_on_show(panel) == {"mi355x"}
    inspector.load(MODEL.open())
    assert gpus_on_show(tab(settled(inspector), LaunchPanel)) == {"h100"}
    panel._gpu.value = "b200"
    settled(inspector).load(MODEL.open())
    assert gpus_on_show(tab(settled(inspector), LaunchPanel)) == {"b200"}


def test_a_cell_keeps_the_grids_and_its_usual_variables_follow_the_gpu():
    panel = settled(LaunchPanel(MODEL.open()))
    launches = panel._launches
    panel._click_launch("sglang 2 2")
    assert (chosen_cells(settled(panel)), panel._launches is launches) == (["sglang 2 2"], True)
    panel._gpu.value = "mi300x"
    assert settled(panel)._command.value.startswith("SGLANG_USE_AITER=1 ")


def test_an_edit_dims_the_answer_and_a_bad_command_takes_it_away():
    panel = pasted(LaunchPanel(MODEL.open()), "vllm serve x -tp 2")
    assert (panel._command.value, is_dimmed(panel._main)) == ("vllm serve x -tp 2", False)
    panel._command.value = "ls -l"
    assert is_dimmed(panel._main)
    assert is_dimmed(panel._aside)

    pasted(panel, "ls -l")
    assert (panel._selection.target, panel._command.value, chosen_cells(panel)) == (None, "ls -l", [])
    assert isinstance(panel._checking.error, mi.Error)
    assert is_dimmed(panel._main)


def test_a_cancelled_plan_leaves_no_grid_and_check_brings_it(monkeypatch):
    panel, release = settled(LaunchPanel(MODEL.open())), threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(launch, "grids_around", lambda *_: release.wait() and [])
        panel._gpu.value = "b200"
        panel._checking.wait()
        panel._status.press_cancel()
        release.set()
    assert (panel._grids.html, "Press Check" in html_of(panel)) == ("", True)
    panel._command.submit()
    assert gpus_on_show(settled(panel)) == {"b200"}
    assert "TP 16" in panel._grids.html


def test_a_cancelled_check_puts_the_gpu_back(monkeypatch):
    panel, release = settled(LaunchPanel(MODEL.open(), mi.Target(engine="vllm", gpu="a100"))), threading.Event()
    monkeypatch.setattr(launch, "on_gpu", lambda *_: release.wait() and None)
    panel._gpu.value = "b200"
    panel._checking.press_cancel()
    release.set()
    assert gpus_on_show(settled(panel)) == {"a100"}


def test_the_python_box_takes_names_as_a_terminal_would(tmp_path, monkeypatch):
    monkeypatch.setenv(START_VARIABLE, str(tmp_path))
    (tmp_path / ".venv").mkdir()
    typed = ["", "  ", "python3", ".venv", " 'env/bin/python' "]
    meant = [None, None, "python3", str(tmp_path / ".venv"), str(tmp_path / "env/bin/python")]
    assert [typed_program(text, "Python") for text in typed] == meant
    with pytest.raises(mi.Error, match="no user's home folder"):
        typed_program("~nobody/python", "Python")
