import pytest

import moe_inspector as mi
from moe_inspector.model.scheme import BF16, MXFP4
from tests.builders import LINEARS, moe, quark
from tests.logs import SIZE, sglang_log, traceback

pytestmark = pytest.mark.browser

LEFT_PLAIN = moe().store(LINEARS, MXFP4).declare(quark(MXFP4)).store("*.layers.2.*.o_proj", BF16)
FOLDER = ".mi-write input"
WRITE = "button:text-is('Write')"
# Keeps a write reporting progress for as long as a file exists.
HOLD = """
import os, time
from moe_inspector.repairs.running import Meter
def held(meter, nbytes, advance=Meter.advance):
    advance(meter, nbytes)
    while meter.done and os.path.exists({gate!r}):
        advance(meter, 0)
        time.sleep(0.02)
Meter.advance = held
"""


@pytest.fixture
def planned(show, expect, tmp_path):
    def planned(setup=""):
        screen = show(LEFT_PLAIN.write(tmp_path / "model", shards=2, seeded=True), setup)
        screen(".mi-finding:has-text('stored-unquantized') button:text-is('Repair')").click()
        expect(screen(".mi-before")).to_contain_text("1 error")
        expect(screen(".mi-after")).to_contain_text("No fault found")
        return screen

    return planned


def test_from_a_finding_past_a_refused_folder_to_the_opened_result(planned, expect, tmp_path):
    screen, result = planned(), tmp_path / "model-repaired"
    expect(screen(".mi-diff")).to_contain_text("exclude")
    screen("label:has-text('Allow lossy steps') input").check()
    screen(".mi-way:has-text('Requantize')").click()
    expect(screen(".mi-way.mi-selected .mi-to-do .mi-badge")).to_have_text("lossy")
    expect(screen(FOLDER)).to_have_value(str(result))

    screen(FOLDER).fill(str(tmp_path / "model" / "inside"))
    expect(screen(".mi-repair-command")).to_contain_text("model/inside --allow-lossy")
    screen(WRITE).click()
    expect(screen(".mi-write .mi-failure")).to_contain_text("is read and never written to")
    assert not (tmp_path / "model" / "inside").exists()

    screen(FOLDER).fill(" ")
    screen(FOLDER).press("Enter")
    expect(screen(".mi-write .mi-failure")).to_have_text("Name the folder to write.")

    # Typed faster than the kernel hears of it: Enter must still mean the whole name.
    screen(FOLDER).fill(str(tmp_path))
    screen(FOLDER).press_sequentially("/model-repaired\n")
    expect(screen(".mi-done:has-text('Requantize')")).to_contain_text(" dB")
    expect(screen(".mi-done:has-text('Requantize')")).not_to_contain_text("expect")
    assert mi.check(result).ok

    screen("button:text('Open the result')").click()
    expect(screen(".mi-header .mi-verdict")).to_have_text("No fault found")
    expect(screen("input[type=text]").first).to_have_value(str(result))
    assert screen.traces(".mi-layer-map")


def test_a_cancelled_write_leaves_no_folder_and_writing_again_finishes_it(planned, expect, tmp_path):
    gate, result = tmp_path / "gate", tmp_path / "model-repaired"
    gate.touch()
    screen = planned(HOLD.format(gate=str(gate)))
    screen(WRITE).click()
    expect(screen(".mi-write .mi-busy")).to_contain_text("%")
    expect(screen("label:has-text('Allow lossy steps') input")).to_be_disabled()

    # The button stays down for longer than the progress bar takes to be drawn again.
    screen(".mi-write button:text('Cancel')").click(delay=500)
    expect(screen(".mi-write")).to_contain_text("again resumes")
    assert not result.exists()

    gate.unlink()
    screen(WRITE).click()
    expect(screen(".mi-written")).to_contain_text(str(result))
    assert mi.check(result).ok


def test_an_explained_log_gives_the_command_and_leads_to_both_ways(show, expect):
    screen = show()
    screen.open_tab("Triage")
    screen("textarea").fill(sglang_log(traceback(f"RuntimeError: {SIZE}")))
    screen("button:text-is('Explain')").click()
    expect(screen(".mi-causes .mi-repair-command")).to_contain_text("moe-inspector repair MODEL")
    screen(".mi-causes button:text-is('Repair')").click()
    expect(screen(".mi-before")).to_contain_text("crashes")
    expect(screen(".mi-after")).to_contain_text("TP 4: loads")
    expect(screen(".mi-launch")).to_contain_text("--disable-shared-experts-fusion")
    expect(screen(".mi-write")).to_contain_text("This sample holds no weights")
    expect(screen(WRITE)).to_be_disabled()

    screen("label:has-text('Allow lossy steps') input").check()
    screen(".mi-way:has-text('Requantize')").click()
    expect(screen(".mi-repair-command")).to_contain_text("--allow-lossy --way 2")
    expect(screen(".mi-launch")).not_to_contain_text("--disable-shared-experts-fusion")
