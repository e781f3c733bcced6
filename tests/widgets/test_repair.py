"""The Repair panel's states that a browser cannot hold still, and what leads to it."""

import html
import re
import shlex
import threading

import pytest
from typer.testing import CliRunner

import moe_inspector as mi
from moe_inspector.cli import app
from moe_inspector.model.scheme import BF16, MXFP4
from moe_inspector.render.base.screen import START_VARIABLE
from moe_inspector.render.report.fixed_launch import fixed_launch
from moe_inspector_widgets import Inspector, RepairPanel
from moe_inspector_widgets.panels import repair
from tests.builders import LINEARS, moe, quark

FLAGSHIP = "sample:minimax-m3-quark-fp8-shared"
LAUNCH = mi.Target(engine="sglang", gpu="mi355x", tp=4, env={"SGLANG_USE_AITER": "1"})
HEALTHY = moe().store(LINEARS, MXFP4).declare(quark(MXFP4))
ODD_EXPERT = HEALTHY.store("*.layers.2.*.experts.1.*", BF16)


def html_of(widget):
    return getattr(widget, "html", "") + "".join(map(html_of, getattr(widget, "children", ())))


def is_dimmed(widget):
    return "mi-stale" in widget._dom_classes


def settled(widget):
    widget.wait()
    return widget


def lossy_panel(panel):
    panel._lossy.value = True
    return settled(panel)


def test_a_plan_for_other_controls_is_dimmed_cannot_be_written_and_goes_on_cancel(tmp_path, monkeypatch):
    panel = lossy_panel(RepairPanel(ODD_EXPERT.write(tmp_path / "model", seeded=True)))
    assert not panel._writer.folder.disabled

    release = threading.Event()
    monkeypatch.setattr(repair, "plan_for", lambda *_, **__: release.wait())
    panel._lossy.value = False
    assert (panel.plan, panel._writer.folder.disabled, is_dimmed(panel._columns[0])) == (None, True, True)
    panel._status.cancel()
    release.set()
    assert "Requantize" not in html_of(panel)


def test_an_original_restores_what_is_lost_and_one_that_cannot_be_opened_leaves_no_plan(tmp_path):
    original = moe().write(tmp_path / "original", seeded=True)
    panel = settled(RepairPanel(moe().without("*.layers.2.*.experts.1.*").write(tmp_path / "model", seeded=True)))
    assert not panel.plan.ok
    panel._original.value = str(original)
    assert settled(panel).plan.ok
    assert panel.plan.before.has_values
    assert f"--against={original}" in html_of(panel)

    panel._original.value = str(tmp_path / "nowhere")
    assert settled(panel).plan is None
    assert "nowhere does not exist" in html_of(panel)
    assert "Restore" not in html_of(panel)


def test_the_command_on_show_writes_what_the_button_writes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    panel = lossy_panel(RepairPanel(ODD_EXPERT.write(tmp_path / "my <b>model", seeded=True)))
    panel._writer.folder.value = "by hand"
    assert f"Writes {tmp_path / 'by hand'}" in html_of(panel)
    assert "<b>model" not in html_of(panel)
    [command] = re.findall('data-copy="moe-inspector ([^"]*)"', html_of(panel))
    assert CliRunner().invoke(app, shlex.split(html.unescape(command))).exit_code == 0

    panel._writer.folder.value = "by button"
    panel._writer.folder.submit()
    assert settled(panel).plan.written == tmp_path / "by button"
    by_hand, by_button = ((tmp_path / name / "model.safetensors").read_bytes() for name in ("by hand", "by button"))
    assert by_hand == by_button

    panel._writer.folder.value = "elsewhere"
    assert panel.plan.written is None
    assert "mi-done" not in html_of(panel)


@pytest.mark.parametrize(
    ("typed", "words"), [("", "Name the folder"), ("  ", "Name the folder"), ("~nobody/x", "is no user's home folder")]
)
def test_a_name_that_is_no_folder_is_refused_in_words(tmp_path, typed, words):
    panel = lossy_panel(RepairPanel(ODD_EXPERT.write(tmp_path / "model", seeded=True)))
    panel._writer.folder.value = typed
    assert words in html.unescape(html_of(panel._writer))
    panel._writer.folder.submit()
    assert words in str(settled(panel)._writer.status.error)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_typed_folder_starts_with_the_lab_and_the_offered_one_is_beside_the_source(tmp_path, monkeypatch):
    ODD_EXPERT.write(tmp_path / "model", seeded=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(START_VARIABLE, str(tmp_path / "start"))
    writer = lossy_panel(RepairPanel("model"))._writer
    assert writer.path == tmp_path / "model-repaired"
    writer.folder.value = " 'fixed' "
    assert writer.path == tmp_path / "start" / "fixed"


def test_the_opened_result_is_launched_from_its_own_folder(tmp_path):
    source = ODD_EXPERT.write(tmp_path / "model", seeded=True)
    inspector = settled(Inspector(source, mi.Target.from_command(f"vllm serve {source} --seed 7", gpu="mi355x")))
    inspector._selection.open_tab("Repair")
    writer = lossy_panel(inspector._panels[2])._writer
    writer.folder.submit()
    settled(inspector)
    writer._open("")
    report = settled(inspector).report
    assert report.source == f"{source}-repaired"
    assert report.target.command(report.source).startswith(f"vllm serve {source}-repaired ")
    assert "--seed 7" in report.target.command(report.source)


def test_a_fixed_launch_says_when_it_does_not_work_by_itself():
    assert "repaired copy" in fixed_launch(mi.check(FLAGSHIP, LAUNCH)).caveat

    uneven = mi.Target(engine="vllm", gpu="h100", tp=3)
    assert fixed_launch(mi.check(moe().open(), uneven)).caveat == ""
    incomplete = moe().without("*.layers.2.*.experts.1.*").open()
    assert "missing-experts" in fixed_launch(mi.check(incomplete, uneven)).caveat


@pytest.mark.parametrize("show", [mi.Report.to_html, mi.Report._repr_html_])
def test_a_static_report_gives_the_command_that_repairs(show):
    report = mi.check(FLAGSHIP, LAUNCH)
    assert report.repair_command in html.unescape(show(report))
    assert "<button" not in show(report)


def test_a_plan_shows_itself_with_every_way_and_no_button():
    plan = mi.repair(FLAGSHIP, LAUNCH, allow_lossy=True)
    page = html.unescape(plan._repr_html_())
    assert [step.text for way in (plan, *plan.alternatives) for step in way.steps if step.text not in page] == []
    assert (plan.command in page, page.count("<img"), "<button" in page) == (True, 2, False)
