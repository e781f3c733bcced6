"""Take the README's pictures from `moe-inspector lab` in Chromium.

python -m scripts.pictures            # replaces those in docs/images
python -m scripts.pictures FOLDER     # every tab instead, in both themes and at two sizes, to look them over
"""

import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from tests.browser.lab import launch_chromium, run_lab_command
from tests.browser.screen import Screen, expect
from tests.logs import SIZE, sglang_log, traceback

IMAGES = Path(__file__).parents[1] / "docs" / "images"
IN_THE_README = {"map-launched": "will-not-load", "map-values": "talks-nonsense", "bits-block": "learn-the-formats"}
SIZES = ((1366, 768), (1920, 1080))
REDRAW_MS = 1200


def scenes(screen: Screen) -> Iterator[str]:
    """Work the inspector, and name each state that is worth a picture."""

    def press(words: str) -> None:
        screen(f"button:text-is('{words}')").first.click()

    def visit(tab: str, shows: str, *, by_pressing: str = "") -> None:
        screen.open_tab(tab)
        if by_pressing:
            press(by_pressing)
        screen(shows).first.wait_for()

    screen.traces(".mi-layer-map")
    yield "map"
    visit("Launch", ".mi-grid")
    screen("button[data-value='sglang 4 1']").click()
    expect(screen(".mi-header")).to_contain_text("TP 4")
    yield "launch"
    visit("Map", ".mi-finding.mi-error")
    yield "map-launched"
    screen.click_cell(".mi-expert-map", 77, 20)
    yield "map-expert"
    visit("Repair", ".mi-plan-verdict")
    yield "repair"
    visit("Triage", "textarea")
    screen("textarea").fill(sglang_log(traceback(f"RuntimeError: {SIZE}")))
    press("Explain")
    expect(screen(".mi-reply")).to_contain_text("Cause:")
    yield "triage"

    source = screen.root.get_by_label("Source", exact=True)
    source.fill("sample:tiny-moe-nonsense")
    source.press("Enter")
    expect(screen(".mi-header")).to_contain_text("4 layers")
    visit("Map", ".mi-finding.mi-error", by_pressing="Check values")
    screen(".mi-finding.mi-error p").first.click()
    yield "map-values"
    visit("Repair", ".mi-checklist")
    yield "repair-values"
    visit("Trace", ".mi-trace-layers .point", by_pressing="Run")
    yield "trace"
    visit("Sweep", ".mi-error-histogram .js-plotly-plot", by_pressing="Run")
    yield "sweep"
    visit("Requant", ".mi-tiles")
    yield "requant-against"
    screen.choose("Measure", "requant to nvfp4")
    screen.choose("Module", "attention: q_proj")
    screen.choose("Overlay", "4-bit formats")
    yield "requant"
    visit("Routing", ".mi-tiles")
    yield "routing"
    visit("Bits", ".mi-field", by_pressing="One number")
    yield "bits-number"
    visit("Bits", ".mi-block .point", by_pressing="One block")
    for _ in range(5):
        screen.root.get_by_role("slider", name="Outlier").press("ArrowRight")
    yield "bits-block"
    visit("Bits", ".mi-word", by_pressing="Packing")
    yield "bits-packing"


def come_to_rest(screen: Screen) -> None:
    screen.page.mouse.move(0, 0)
    screen.page.wait_for_timeout(REDRAW_MS)
    screen.settle()
    screen.page.wait_for_timeout(REDRAW_MS)


def main(folder: Path | None) -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        launch_chromium() as chromium,
        run_lab_command(Path(home), chromium) as lab,
    ):
        screen, themes = Screen.at(lab.page.locator(".mi-inspector")), ["light", "dark"]
        for scene in scenes(screen):
            come_to_rest(screen)
            if folder is None:
                if scene in IN_THE_README:
                    screen.root.screenshot(path=IMAGES / f"{IN_THE_README[scene]}.png")
                continue
            for theme, (width, height) in product(themes, SIZES):
                lab.set_theme(theme)
                lab.page.set_viewport_size({"width": width, "height": height})
                lab.page.wait_for_timeout(REDRAW_MS)
                lab.page.screenshot(path=folder / f"{scene}-{width}-{theme}.png")
            themes.reverse()


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
