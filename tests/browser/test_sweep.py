import csv
import shutil
from importlib.util import find_spec

import pytest

from moe_inspector.sources.bundled import sample_path

pytestmark = pytest.mark.browser


def box(screen, label):
    return screen(f".widget-text:has(label:text-is('{label}')) input")


def test_a_sweeps_row_opens_beside_it_and_its_question_goes_along_to_requant(show, expect, tmp_path):
    screen = show(shutil.copytree(sample_path("tiny-moe-nonsense"), tmp_path / "export"))
    screen.open_tab("Sweep")
    screen.choose("Measure", "against the original")
    box(screen, "Original").fill("sample:tiny-moe")
    screen("button:text-is('Run')").click()
    second = screen(".mi-worst tr[data-value='1']")
    expect(screen(".mi-worst .mi-selected")).to_have_attribute("data-value", "0")
    name, _, figure = second.locator("td").all_inner_texts()[:3]
    second.click()
    expect(screen(".mi-picked")).to_contain_text(name)
    expect(screen(".mi-error-histogram .legendtext")).to_have_text(f"stored: {figure}")
    worst, histogram = (screen(each).bounding_box() for each in (".mi-worst", ".mi-error-histogram"))
    assert histogram["y"] + histogram["height"] - worst["y"] < worst["height"] + 360

    box(screen, "File").fill(str(tmp_path / "mine.csv"))
    screen("button:text-is('Save CSV')").click()
    expect(screen(".mi-save")).to_contain_text(f"Saved {tmp_path}/mine.csv")
    row = next(csv.DictReader((tmp_path / "mine.csv").read_text().splitlines()))
    assert (row["source"], row["against"], row["recipe"]) == (str(tmp_path / "export"), "sample:tiny-moe", "")

    screen("button:text-is('Open in Requant')").click()
    expect(screen(".mi-tiles:has-text('largest error')")).to_contain_text(figure)
    box(screen, "Original").fill("./nowhere")
    box(screen, "Original").press("Enter")
    expect(screen(".mi-failure")).to_contain_text("nowhere")
    expect(screen(".mi-tiles")).to_have_count(0)
    screen.choose("Measure", "requant to mxfp4")
    expect(screen(".mi-panel")).to_contain_text("holds the stored values exactly")
    screen.choose("Measure", "requant to nvfp4")
    expect(screen(".mi-error-histogram")).to_contain_text("Error of nvfp4")

    screen.open_tab("Sweep")
    expect(screen(".mi-panel.mi-stale")).to_contain_text("for other settings")
    screen("button:text-is('Run')").click()
    expect(screen(".mi-panel")).to_contain_text("requantized to nvfp4.")
    screen.click_cell(".mi-sweep-map", 3, 2)
    expect(screen(".mi-picked")).to_contain_text("layers.2.mlp.experts.3.")

    screen.choose("or a sample", "mobius-healthy")
    expect(screen(".mi-header")).to_contain_text("Mobius")
    screen.open_tab("Sweep")
    expect(screen("button:text-is('Run')")).to_be_disabled()
    expect(screen(".mi-worst tr")).to_have_count(0)


def test_formats_are_overlaid_and_enter_saves_and_answers_beside_the_button(show, expect, tmp_path):
    screen = show("sample:tiny-moe")
    screen.open_tab("Requant")
    screen.choose("Overlay", "4-bit formats")
    expect(screen(".mi-error-histogram .legendtext")).to_contain_text(["mxfp4", "nvfp4", "int4-g128"])
    screen("label:has-text('Log scale') input").check()
    expect(screen(".mi-error-histogram .ytick")).to_contain_text(["0.1%", "1%"])

    file, answer = box(screen, "File"), screen(".mi-save .mi-status")
    expect(file).to_have_value("layers.1.mlp.experts.0.down_proj-mxfp4-quark.safetensors")
    file.fill("  ")
    file.press("Enter")
    expect(answer.get_by_role("alert")).to_have_text("Name the file to write.")
    file.fill(f"{tmp_path}/")
    file.press_sequentially("typed.safetensors")
    file.press("Enter")
    expect(answer).to_have_text(f"Saved {tmp_path}/typed.safetensors")
    assert [path.name for path in tmp_path.iterdir()] == ["typed.safetensors"]
    assert abs(answer.bounding_box()["y"] - screen(".mi-save button").bounding_box()["y"]) < 50


HELD_REQUANT = """
import threading
from unittest.mock import patch
import moe_inspector as mi
from moe_inspector.kernels import backends
from moe_inspector.studies import requant
from moe_inspector_widgets import RequantPanel

def held_for_nvfp4(*arguments, study=requant.study_requant, **options):
    while options["to"] == "nvfp4":
        options["progress"](0, 1)
        threading.Event().wait(0.02)
    return study(*arguments, **options)

patch.object(requant, "study_requant", held_for_nvfp4).start()
patch.dict("os.environ", TRITON_INTERPRET="0").start()
patch.object(backends, "why_no_gpu", lambda: "there is none").start()
RequantPanel("sample:tiny-moe", mi.Target(engine="sglang", gpu="h100", tp=2))
"""


def test_a_cancelled_or_failed_requant_leaves_no_result_and_the_error_names_the_control(lab, expect):
    from tests.browser.screen import Screen

    screen = Screen.at(lab.run(HELD_REQUANT).locator(".mi-panel"))
    try:
        expect(screen(".mi-table")).to_contain_text("one rank of 2")
        screen.choose("Measure", "requant to nvfp4")
        screen("button:text-is('Cancel')").click()
        expect(screen("button:text-is('Run again')")).to_be_visible()
        expect(screen(".mi-tiles, .mi-table, .mi-save")).to_have_count(0)

        screen.choose("Measure", "requant to mxfp8")
        expect(screen("button:text-is('Save')")).to_be_enabled()
        if find_spec("triton"):
            screen.choose("Device", "GPU")
            expect(screen(".mi-failure")).to_have_text("The GPU cannot be used: there is none. Set Device to CPU.")
            expect(screen(".mi-tiles, .mi-table, .mi-save")).to_have_count(0)
    finally:
        lab.run("patch.stopall()")
