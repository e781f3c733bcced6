import pytest

pytestmark = pytest.mark.browser

SLOW_WIDGETS = """
import ipywidgets
from moe_inspector.render.figures.base import bars, figure
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.plot import Plot

DELAY = "await new Promise((resolve) => setTimeout(resolve, 2500));"
class SlowMarkup(Markup):
    _esm = DELAY + Markup._esm
class SlowPlot(Plot):
    _esm = DELAY + Plot._esm

words, plot = SlowMarkup(press=lambda _: setattr(words, "html", "pressed")), SlowPlot()
words.html = "<button data-action='press'>Press</button>"
plot.show(figure([bars([0, 1], [1, 2], "red", "")]))
ipywidgets.VBox([words, plot])
"""


def test_widgets_that_miss_anywidgets_deadline_catch_up_and_stay_live(lab, expect):
    output = lab.run(SLOW_WIDGETS)
    output.locator("button:text-is('Press')").click()
    expect(output.locator(".mi")).to_have_text("pressed")
    expect(output.locator(".bars .point")).to_have_count(2)
    assert lab.console_errors == []


HELD_PANEL = """
from unittest.mock import patch
from moe_inspector import Target
from moe_inspector_widgets import LaunchPanel, markup, status

HOLD = "await globalThis.released;"
with patch.object(markup.Markup, "_esm", HOLD + markup.Markup._esm):
    with patch.object(status.Status, "_esm", HOLD + status.Status._esm):
        panel = LaunchPanel("sample:bailing-v3-two-shared-experts", Target(engine="sglang", gpu="b200", tp=4))
panel
"""
SAYS_LOADING = "panel => getComputedStyle(panel, '::before').content.includes('Loading')"


def test_a_panel_says_that_it_is_loading_until_its_modules_arrive_and_then_shows_its_launch(lab, expect):
    from tests.browser.lab import LATE

    lab.page.evaluate("() => void (globalThis.released = new Promise((resolve) => (globalThis.release = resolve)))")
    with lab.page.expect_event("pageerror", lambda error: LATE in str(error)):
        panel = lab.run(HELD_PANEL).locator(".mi-panel")
        assert panel.evaluate(SAYS_LOADING)
    lab.page.evaluate("() => release()")
    expect(panel.locator(".mi-grid .mi-selected")).to_have_attribute("data-value", "sglang 4 1")
    expect(panel.locator(".mi-chosen")).to_contain_text("b200, TP 4: crashes")
    assert not panel.evaluate(SAYS_LOADING)


def test_a_panel_that_cannot_be_made_says_why_in_one_line(lab, expect):
    output = lab.run("from moe_inspector_widgets import MapPanel\nMapPanel('/no/such/folder')")
    expect(output).to_contain_text("SourceError: /no/such/folder does not exist")
    assert "Traceback" not in output.inner_text()


def test_an_inspector_that_was_put_away_comes_back_live_with_one_click(lab, show, expect):
    from tests.browser.screen import Screen

    show("sample:bailing-v3-two-shared-experts").open_tab("Triage")
    show("sample:mobius-healthy", setup="first = inspector").traces(".mi-layer-map")
    screen = Screen.at(lab.run("import ipywidgets\nipywidgets.VBox([first])").locator(".mi-inspector"))
    screen("button:text-is('Show it again')").click()
    expect(screen(".lm-mod-current")).to_have_text("Triage")
    screen.open_tab("Map")
    screen.traces(".mi-layer-map")
    screen.open_tab("Launch")
    screen("button[data-value='sglang 4 1']").click()
    expect(screen(".mi-header")).to_contain_text("TP 4")
