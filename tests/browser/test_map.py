import pytest

from moe_inspector.model.scheme import BF16, MXFP4
from tests.builders import LINEARS, moe, quark

pytestmark = pytest.mark.browser

EXPERTS = ".mi-expert-map"
PLOT_WITH_BAD_LUCK = """
import os
from moe_inspector.render.figures.base import bars, figure
from moe_inspector_widgets.plot import Plot

class Unlucky(Plot):
    damaged = [b"throw new Error('damaged');"] * 3
    def send(self, message, buffers=None):
        if os.path.exists({connected!r}):
            super().send(message, [self.damaged.pop()] if buffers and self.damaged else buffers)

plot = Unlucky()
plot.show(figure([bars([0, 1], [1, 2], "red", "")], title="Two <b>bars</b>"))
plot
"""


def test_a_click_near_a_ring_opens_that_expert_beside_the_map_and_keys_move_on(show, expect, tmp_path):
    model = moe(layers=12, experts=384).store(LINEARS, MXFP4).declare(quark(MXFP4))
    for odd in ("2.*.experts.17", "9.*.experts.217", "11.*.experts.17"):
        model = model.store(f"*.layers.{odd}.*", BF16)
    screen = show(model.write(tmp_path))
    expect(screen(".mi-finding").first).to_contain_text("expert 17 in layers 2, 11 and routed expert 217 in layer 9")
    heading, outline = screen(".mi-details .mi-heading"), screen(f"{EXPERTS} .mi-outline")

    ring = screen(f"{EXPERTS} .scatter:last-child .point").nth(1)
    ring.scroll_into_view_if_needed()
    box = ring.bounding_box()
    screen.page.mouse.click(box["x"] + box["width"] / 2 + 9, box["y"] + box["height"] / 2 - 3)
    expect(heading).to_contain_text("routed expert 217, layer 9")
    expect(outline).to_have_attribute("data-first", "217")
    expect(screen(".mi-module")).to_be_in_viewport(ratio=1)
    assert heading.bounding_box()["x"] > box["x"]

    for key in ("ArrowRight", "ArrowUp", "Shift+ArrowLeft"):
        screen.page.keyboard.press(key)
    expect(heading).to_contain_text("routed expert 208, layer 8")
    for key in ("Enter", "Enter"):
        screen.page.keyboard.press(key)
    expect(heading).to_contain_text("routed expert 17, layer 11")

    screen.root.get_by_label("Map of layers by role").press("ArrowDown")
    expect(heading).to_contain_text("shared, layer 11")
    expect(outline).to_have_count(0)


def test_a_plot_says_that_it_is_loading_and_gets_over_a_lost_and_a_damaged_library(lab, expect, tmp_path):
    lab.page.evaluate(
        """() => Object.assign(globalThis[Symbol.for("moe-inspector.library")] ?? {}, {Plotly: null, requests: 0})"""
    )
    plot = lab.run(PLOT_WITH_BAD_LUCK.format(connected=str(tmp_path / "connected"))).get_by_label("Two bars")
    expect(plot).to_have_text("Loading the plot…")
    (tmp_path / "connected").touch()
    plot.get_by_role("button", name="Try again").click()
    expect(plot.locator(".bars .point")).to_have_count(2)
    expect(plot).not_to_contain_text("Loading")
