import pytest

from moe_inspector.sources.bundled import sample_path
from tests.logs import SIZE, sglang_log, traceback

pytestmark = pytest.mark.browser

GPU = ".widget-dropdown:has(label:text-is('GPU')) select"


def test_a_command_is_typed_on_several_lines_and_never_outlives_its_meaning(show, expect):
    screen = show("sample:bailing-v3-two-shared-experts")
    screen.open_tab("Launch")
    command, header = screen.root.get_by_label("Command", exact=True), screen(".mi-header .mi-verdict")
    expect(command).to_be_visible()
    at_first = command.bounding_box()["height"]
    command.press_sequentially("export A=1")
    command.press("Shift+Enter")
    command.press_sequentially("sglang serve x \\\n--tp 4 --disable-shared-experts-fusion\n")
    expect(header).to_contain_text("h100, TP 4: loads")
    expect(command).to_have_value("export A=1\nsglang serve x \\\n--tp 4 --disable-shared-experts-fusion")
    assert command.bounding_box()["height"] > at_first

    screen.choose("GPU", "h200")
    expect(header).to_contain_text("h200, TP 4")
    expect(screen(".mi-grid caption")).to_contain_text(["on h200", "on h200"])
    expect(screen(".mi-grid .mi-selected")).to_have_attribute("data-value", "sglang 4 1")

    command.fill("sglang serve x --tp many")
    command.press("Enter")
    expect(screen(".mi-aside .mi-failure")).to_contain_text("many")
    expect(header).not_to_contain_text("TP 4")
    expect(screen(".mi:has(> .mi-grids)")).to_have_css("opacity", "0.4")

    screen.choose("or a sample", "moe-gptq-3bit")
    expect(command).to_have_value("")
    expect(screen(".mi-failure")).to_have_count(0)


def test_triage_answers_what_came_last_whatever_its_size_and_launch_follows(show, expect, tmp_path):
    screen, log = show("sample:moe-gptq-3bit"), tmp_path / "server.log"
    log.write_text(f"INFO {'heartbeat ' * 100}\n" * 11_000 + sglang_log(traceback(f"RuntimeError: {SIZE}")))
    assert log.stat().st_size > 10 * 2**20
    screen.open_tab("Triage")

    def upload(path):
        with screen.page.expect_file_chooser() as chooser:
            screen("button:text-is('Upload a file')").click()
        chooser.value.set_files(path)

    upload(log)
    expect(screen(".mi-subject")).to_contain_text("About the log in server.log")
    expect(screen(".mi-causes")).to_contain_text(SIZE)

    upload(sample_path("minimax-m3-quark-fp8-shared"))
    expect(screen(".mi-subject")).to_contain_text("not about a log")
    expect(screen(".mi-reply")).not_to_contain_text(SIZE)
    screen("button:has-text('against this checkpoint')").click()
    expect(screen(".mi-reply")).to_contain_text("Cause: shared-unlike-routed")

    screen.open_tab("Launch")
    expect(screen(".mi-grid .mi-selected")).to_have_text("crashes")
    expect(screen(".mi-header .mi-verdict")).to_contain_text(f"on {screen(GPU).input_value()}, TP 4")

    screen.open_tab("Triage")
    upload(sample_path("minimax-m3-quark-fp8-shared"))
    expect(screen(".mi-subject")).to_contain_text("not about a log")


def test_a_dropped_file_and_a_huge_paste_are_uploaded_and_an_empty_or_cancelled_one_is_not(lab, expect):
    from tests.browser.screen import Screen

    code = "from moe_inspector_widgets import TriagePanel\nTriagePanel('sample:moe-gptq-3bit')"
    screen, log = Screen.at(lab.run(code).locator(".mi-panel")), sglang_log(traceback(f"RuntimeError: {SIZE}"))
    drop = """(box, [text, name]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], name));
        box.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
    }"""
    screen("textarea").evaluate(drop, ["", "empty.log"])
    expect(screen(".mi-upload")).to_have_text("empty.log is empty.")
    # In the same task as the drop, so that the upload cannot end first.
    cancel = "box => box.closest('.mi-entry').querySelector('.mi-upload button').click()"
    screen("textarea").evaluate(f"(box, file) => {{ ({drop})(box, file); ({cancel})(box); }}", [log, "cancelled.log"])
    expect(screen(".mi-upload")).to_have_text("The upload was cancelled.")
    screen("textarea").evaluate(drop, [log, "<b>dropped</b>.log"])
    expect(screen(".mi-subject")).to_contain_text("About the log in <b>dropped</b>.log")

    lab.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    lab.page.evaluate("text => navigator.clipboard.writeText(text)", "INFO heartbeat\n" * 20_000 + log)
    screen("textarea").press("ControlOrMeta+v")
    expect(screen(".mi-subject")).to_contain_text("a long paste")
    expect(screen(".mi-causes")).to_contain_text(SIZE)
