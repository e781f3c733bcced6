import re

import pytest

pytestmark = pytest.mark.browser

NAMELESS = re.compile(r"^\s*- (?:button|textbox|combobox|checkbox|spinbutton|slider|radio|tab|link)(?! \")\b.*", re.M)
CONTROLS = "input, select, textarea, button, summary, a[href], [data-action], [data-copy], [role=slider]"
UNREACHED = """(root, controls) => [...root.querySelectorAll(controls)]
    .filter((each) => each.checkVisibility() && !each.disabled && each.tabIndex < 0)
    .map((each) => each.outerHTML)"""
CELLS = "() => jupyterapp.shell.currentWidget.content.widgets.map(({ model }) => model.type)"


def assert_labelled_and_reached(screen):
    screen.settle()
    assert NAMELESS.findall(screen.root.aria_snapshot()) == []
    assert screen.root.evaluate(UNREACHED, CONTROLS) == []


def test_every_tab_is_reached_by_keys_and_names_its_controls(show, expect):
    screen = show("sample:tiny-moe-nonsense")
    press = screen.page.keyboard.press
    titles = screen(".lm-TabBar-tab").all_inner_texts()
    answers = {
        "Map": ".mi-layer-map .hm", "Launch": ".mi-grid", "Repair": ".mi-plan-verdict", "Requant": ".mi-tiles",
        "Sweep": ".mi-worst tr", "Trace": ".mi-trace-layers .point", "Routing": ".mi-tiles",
        "Bits": ".widget-toggle-button", "Triage": ".mi-reply",
    }  # fmt: skip
    assert titles == list(answers)
    for title in titles:
        screen(".lm-TabBar-tab.lm-mod-current").focus()
        if title != titles[0]:
            press("ArrowRight")
            press("Enter")
        expect(screen(".lm-TabBar-tab.lm-mod-current")).to_have_text(title)
        if title in ("Sweep", "Trace"):
            screen("button:text-is('Run'):enabled").press("Enter")
        screen(answers[title]).first.wait_for()
        assert_labelled_and_reached(screen)

    screen.open_tab("Bits")
    for part, answer in (("One number", ".mi-field"), ("One block", ".mi-block .point"), ("Packing", ".mi-word")):
        screen(f"button:has-text('{part}')").press("Space")
        screen(answer).first.wait_for()
        assert_labelled_and_reached(screen)


def test_keys_go_to_the_control_and_not_to_the_notebook(lab, expect):
    output = lab.run("from moe_inspector_widgets import NumberPanel\nNumberPanel()")
    cells, formats = lab.page.evaluate(CELLS), output.get_by_label("Format")
    expect(output.locator(".mi-field button")).to_have_count(4)
    formats.focus()
    lab.page.keyboard.press("ArrowDown")
    expect(output.locator(".mi-field button")).to_have_count(8)
    lab.page.keyboard.press("b")
    expect(output.locator(".mi-field button")).to_have_count(16)
    assert lab.page.evaluate(CELLS) == cells

    with lab.page.expect_request(lambda request: request.method == "PUT" and "/api/contents/" in request.url):
        lab.page.keyboard.press("Control+s")
