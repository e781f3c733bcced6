import ast
import json
import shutil
from pathlib import Path

import pytest

import moe_inspector as mi
from moe_inspector.render.base.screen import START_VARIABLE, TABS, VIEW_KEY
from moe_inspector.sources.bundled import DEFAULT_SAMPLE, sample_path
from moe_inspector.sources.opening import open_pasted
from moe_inspector.steps.edited import Edited
from moe_inspector_widgets import DiffPanel, Inspector, MapPanel
from moe_inspector_widgets.keeping import CellRun, Kept, decode
from moe_inspector_widgets.reviving import Arguments, with_arguments
from moe_inspector_widgets.view import Launch, View, python_for

FROZEN = json.loads((Path(__file__).parents[1] / "fixtures" / "view-format-1.json").read_text())
SMALL = "sample:bailing-v3-two-shared-experts"
TOKEN = "hf_" + "a1B2c3" * 6


def settled(inspector):
    inspector.wait()
    return inspector


def press(widget, action, value=""):
    widget._handle_custom_msg({"action": action, "value": value}, [])


def typed(inspector, text):
    inspector._source.box._receive({"value": str(text)}, [])
    return settled(inspector)


def record_of(inspector):
    """What the page would write into the cell's metadata."""
    return json.loads(json.dumps(inspector._view_button.kept.get("record")))


def revived(record, **arguments):
    return settled(Inspector._from_kept(with_arguments(decode(record), Arguments(**arguments))))


def run_python(text):
    *imports, call = ast.parse(text).body
    names = {}
    exec(compile(ast.Module(imports, []), "view", "exec"), names)
    return settled(eval(compile(ast.Expression(call.value), "view", "eval"), names))


@pytest.fixture
def mine(tmp_path):
    return Path(shutil.copy(sample_path("bailing-v3-two-shared-experts"), tmp_path / "mine.json"))


@pytest.fixture
def run_in_cell(monkeypatch):
    """Show an inspector as a cell with this record in its metadata would."""

    def show(record, inspector):
        monkeypatch.setattr(CellRun, "current", lambda: CellRun(None, {VIEW_KEY: record}, False))
        inspector._repr_mimebundle_()
        return settled(inspector)

    return show


def test_a_view_of_the_first_format_opens():
    inspector = revived(FROZEN)
    selection = inspector._selection
    assert (inspector.checkpoint.source, selection.original.source) == (DEFAULT_SAMPLE, "sample:mobius-healthy")
    assert (selection.target.tp, selection.target.gpu, selection.target.env) == (4, "mi355x", {"SGLANG_USE_AITER": "1"})
    assert (inspector.module.layer, inspector.module.expert, selection.finding.rule) == (7, 5, "shared-unlike-routed")
    assert (selection.to, selection.recipe) == ("mxfp8", "ocp")
    assert [panel.title for panel in inspector._panels] == list(TABS)
    assert inspector._panels[inspector._tabs.selected_index].title == "Repair"
    assert (selection.compares, selection.trace_alone) == (False, True)
    assert 'data-value="Launch">Dry run' in inspector._notes.html
    assert "was pasted" in inspector._notes.html


def test_the_python_and_the_record_give_the_same_view_whatever_its_strings(mine):
    hostile = mine.rename(mine.with_name("a'b\"\\ \n<b>{0}$(x) '''+print(1)+''' \u202e.json"))
    command = f'HF_TOKEN={TOKEN} uv run vllm serve x -tp 2 --api-key {TOKEN} --served-model-name "it\'s; )"'
    target = mi.Target.from_command(command, gpu="h100")
    name = next(name for name, module in mi.open(hostile).modules.items() if module.expert == 3)
    first = settled(Inspector(hostile, target, original=SMALL, module=name, to="mxfp8", recipe="ocp", tab="triage"))
    press(first._view_button, "python")
    python, record = python_for(first._keeper.view()), record_of(first)
    assert TOKEN not in python + json.dumps(record) + first._view_button.html
    assert "<b>{0}" not in first._view_button.html
    for again in (run_python(python), revived(record)):
        selection = again._selection
        assert (again.checkpoint.source, selection.original.source, again.module.name) == (str(hostile), SMALL, name)
        assert (selection.to, selection.recipe, selection.tab) == ("mxfp8", "ocp", "Triage")
        assert selection.target.command() == target.command()
        assert record_of(again)["view"] == record["view"]


@pytest.mark.parametrize(
    "target",
    [
        mi.Target(engine="vllm", gpu="h100", tp=4, ep=4, flags=["--enforce-eager"], env={"VLLM_USE_V1": "1"}),
        mi.Target.from_command("docker run -e A=1 image sglang serve --model-path /m --tp 8 --ep 2", gpu="mi355x"),
        mi.Target.from_command("from vllm import LLM\nLLM('m', tensor_parallel_size=2)", gpu="b200"),
    ],
    ids=["made", "container", "python"],
)
def test_a_launch_comes_back_as_it_was_written(target):
    again = Launch.of(target).target()
    assert (str(again), again.env, again.command()) == (str(target), target.env, target.command())


def test_a_program_gets_what_it_asks_for_and_the_screen_gets_the_kept_view(mine, run_in_cell):
    record = record_of(typed(settled(Inspector(SMALL)), mine))
    again = settled(Inspector(SMALL))
    assert again.checkpoint.source == SMALL
    assert run_in_cell(record, again).checkpoint.source == str(mine)
    press(again._notes, "reset")
    assert (settled(again).checkpoint.source, again._notes.html) == (SMALL, "")
    assert run_in_cell(record, Inspector(SMALL, tab="Triage")).checkpoint.source == SMALL


def test_the_commands_source_and_tab_win_and_the_same_source_keeps_its_view():
    kept = decode(FROZEN)
    assert with_arguments(kept, Arguments(SMALL, "Bits")) == Kept(View(source=SMALL, tab="Bits"), kept.call)
    assert with_arguments(kept, Arguments(DEFAULT_SAMPLE)) == kept
    assert with_arguments(decode({}), Arguments()).view == View(source=DEFAULT_SAMPLE)


@pytest.mark.parametrize(
    ("record", "problem"),
    [
        (FROZEN | {"format": 2, "view": []}, "needs a later release"),
        (FROZEN | {"view": {"source": ["x"]}}, "Expected `str | null`"),
        (FROZEN | {"view": {"source": SMALL, "tab": "__class__"}}, "no tab named"),
        (FROZEN | {"view": {"source": SMALL, "to": "fp3"}}, "no format named"),
        ("print(1)", "Expected `object`"),
        (None, "Expected `object`"),
    ],
)
def test_a_record_that_cannot_be_read_says_why(record, problem):
    assert problem in decode(record).problem


def test_a_record_that_cannot_be_read_is_replaced_only_on_request():
    inspector = revived(FROZEN | {"format": 2}, source=SMALL)
    inspector._selection.open_tab("Triage")
    assert ("later release" in inspector._notes.html, record_of(inspector)) == (True, None)
    press(inspector._notes, "replace")
    assert record_of(inspector)["view"]["tab"] == "Triage"


def test_a_view_outlives_a_folder_that_has_moved(mine, tmp_path):
    view = {"source": str(tmp_path / "gone" / mine.name), "original": "/gone", "module": "absent", "tab": "Triage"}
    inspector = revived(FROZEN | {"view": view})
    assert "gone/mine.json does not exist" in inspector._status.html
    assert ("still kept" in inspector._header.html, record_of(inspector)) == (True, None)
    kept = record_of(typed(inspector, mine))["view"]
    assert (kept["source"], kept["original"], kept["tab"]) == (str(mine), "/gone", "Triage")
    assert "original is left out. /gone does not exist" in inspector._notes.html
    assert "module is left out" in inspector._notes.html


def test_a_pasted_checkpoint_is_not_taken_for_the_file_of_its_name(mine, monkeypatch):
    monkeypatch.chdir(mine.parent)
    inspector = settled(Inspector(mi.Checkpoint(open_pasted(mine.read_bytes(), mine.name))))
    press(inspector._view_button, "python")
    assert "has no path" in inspector._view_button.html
    assert "was pasted" in revived(record_of(inspector))._notes.html


def test_a_paste_leaves_the_kept_folder_and_launch(mine):
    inspector = settled(Inspector(mine, mi.Target(engine="vllm", gpu="h100", tp=2)))
    inspector.load(mi.Checkpoint(open_pasted(mine.read_bytes(), "pasted")))
    again = revived(record_of(settled(inspector)))
    assert (again.checkpoint.source, again.report.target.tp, "was pasted" in again._notes.html) == (str(mine), 2, True)
    assert "was_pasted" not in record_of(again)["view"]


def test_an_edited_checkpoint_is_not_taken_for_its_source():
    plain = mi.open(SMALL)
    edited = plain.with_config(plain.config | {"num_experts_per_tok": 1})
    assert record_of(settled(Inspector(edited)))["view"].get("source") is None
    assert Edited.untouched(plain).with_configs({}).contents.address is None
    assert plain.contents.address == SMALL


@pytest.mark.parametrize(
    ("options", "mode"),
    [({}, "alone"), ({"to": "mxfp4"}, "mxfp4"), ({"to": "nvfp4", "trace_alone": True}, "alone")],
)
def test_the_kind_of_trace_is_part_of_the_view(options, mode):
    first = settled(Inspector(SMALL, tab="Trace", **options))
    for inspector in (first, revived(record_of(first)), run_python(python_for(first._keeper.view()))):
        assert inspector._panels[TABS.index("Trace")]._inputs.mode.value == mode


def test_the_page_is_told_when_a_report_can_be_had_again():
    inspector = settled(Inspector(SMALL))
    before = inspector._view_button.kept
    assert "text/html" not in typed(inspector, "./absent")._repr_mimebundle_()
    press(inspector._header, "back")
    assert "text/html" in inspector._repr_mimebundle_()
    assert inspector._view_button.kept != before


@pytest.mark.parametrize("is_in_the_kernels_folder", [False, True])
def test_every_widget_finds_a_relative_path_in_the_same_place(mine, monkeypatch, is_in_the_kernels_folder):
    monkeypatch.setenv(START_VARIABLE, str(mine.parent))
    (kernels := mine.parent / "kernel").mkdir()
    monkeypatch.chdir(kernels)
    meant = shutil.copy(mine, kernels) if is_in_the_kernels_folder else str(mine)
    inspector, panel, diff = settled(Inspector(mine.name)), MapPanel(mine.name), DiffPanel(SMALL, mine.name).diff
    opened = inspector.checkpoint, panel._selection.checkpoint, diff.after.checkpoint
    assert {checkpoint.contents.address for checkpoint in opened} == {meant}


def test_the_source_box_starts_where_the_command_was_run_and_hides_a_verdict_that_it_outdates(mine, monkeypatch):
    monkeypatch.setenv(START_VARIABLE, str(mine.parent))
    inspector = typed(settled(Inspector(SMALL)), " 'mine.json' ")
    assert (inspector._source.box.value, inspector.checkpoint.source) == (str(mine), str(mine))
    inspector._selection.update(report=mi.check(inspector.checkpoint, mi.Target(engine="vllm", gpu="h100", tp=2)))

    assert "Type a folder" in typed(inspector, "  ")._status.html
    assert "mi-verdict" in inspector._header.html

    assert f"starts at {mine.parent}" in typed(inspector, "absent")._status.html
    assert ("mi-verdict" in inspector._header.html, inspector._tabs.layout.display) == (False, "none")
    assert record_of(inspector)["view"]["source"] == inspector.checkpoint.source == str(mine)
    press(inspector._header, "back")
    assert (inspector._source.box.value, inspector._tabs.layout.display) == (str(mine), None)

    before = inspector.checkpoint
    assert typed(inspector, mine).checkpoint is not before
    assert inspector.report.target.tp == 2


def test_a_sample_brings_its_original_unless_the_user_has_cleared_it():
    inspector = settled(Inspector("sample:tiny-moe-nonsense"))
    assert inspector._selection.original.source == "sample:tiny-moe"
    inspector._selection.set_original(None)
    assert run_python(python_for(inspector._keeper.view()))._selection.original is None


def test_results_are_named_and_come_back_with_one_click_each():
    view = {"source": "sample:tiny-moe-nonsense", "measured": ["values", "sweep"]}
    inspector = revived(FROZEN | {"view": view})
    assert (inspector.report.ok, record_of(inspector)["view"]["measured"]) == (True, ["values", "sweep"])
    for tab in ("Map", "Sweep"):
        assert ("the verdict lacks" in inspector._notes.html) == (tab == "Map")
        assert f'data-action="run" data-value="{tab}"' in inspector._notes.html
        press(inspector._notes, "run", tab)
        inspector.wait()
    assert (inspector.report.ok, inspector._notes.html) == (False, "")
    assert record_of(inspector)["view"]["measured"] == ["values", "sweep"]


def test_a_run_that_no_one_watches_waits_for_the_report(monkeypatch):
    monkeypatch.setattr("moe_inspector_widgets.inspector._PATIENCE_SECONDS", 0)
    monkeypatch.setattr(CellRun, "current", lambda: CellRun(None, {}, True))
    assert "mi-map" in Inspector()._repr_mimebundle_()["text/html"]


def test_an_option_that_does_not_exist_is_refused():
    with pytest.raises(mi.Error, match="no tab named 'Bots'"):
        Inspector(tab="Bots")


@pytest.mark.parametrize("is_edited", [False, True])
def test_the_python_says_if_it_leaves_out_an_original_with_no_path(is_edited):
    original = mi.open(SMALL)
    inspector = settled(Inspector(SMALL, original=original.with_config(original.config) if is_edited else original))
    press(inspector._view_button, "python")
    shown = inspector._view_button.html
    assert ("leave it out" in shown, "original=" in shown.replace("against_original=", "")) == (
        is_edited,
        not is_edited,
    )
