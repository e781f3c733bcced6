"""How long the screen takes to answer a click, under `moe-inspector lab` in Chromium, on DeepSeek-V3's headers.

The time runs from the click to the frame that shows the last change it causes, or the progress line if it starts
background work. The peer is a bare ipywidgets button that changes a label. Exits 1 if an answer takes over 200 ms.

    python -m benchmarks.clicks
"""

import argparse
import random
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from playwright.sync_api import Locator

from benchmarks.check_speed import build
from tests.browser.lab import Lab, launch_chromium, run_lab_command
from tests.browser.screen import Screen

LIMIT_MS = 200
LOADING_MS = 3000
"""How long JupyterLab is given to finish loading itself, after the map is drawn."""
ROUTED_ROW, FIRST_MOE_LAYER, LAYERS, EXPERTS = 3, 3, 61, 256
PEER = """
import ipywidgets
button, label = ipywidgets.Button(description="Press"), ipywidgets.HTML()
button.on_click(lambda _: setattr(label, "value", label.value + "."))
ipywidgets.VBox([button, label])
"""
WATCH = """root => {
    const QUIET_MS = 1000;
    globalThis.answered = new Promise((resolve) => addEventListener("pointerdown", ({ timeStamp: pressed }) => {
        let painted = null, timer = setTimeout(end, 5 * QUIET_MS);
        const changes = new MutationObserver((records) => {
            if (records.every(({ target }) => target.closest?.(".hoverlayer, .modebar"))) return;
            if ([...root.querySelectorAll(".mi-busy")].some((line) => line.offsetParent)) changes.disconnect();
            clearTimeout(timer);
            // A timer that is set in a frame's callback runs once that frame is painted.
            requestAnimationFrame(() => setTimeout(() => {
                painted = performance.now() - pressed;
                clearTimeout(timer);
                timer = setTimeout(end, QUIET_MS);
            }));
        });
        changes.observe(root, { subtree: true, childList: true, attributes: true, characterData: true });
        function end() { changes.disconnect(); resolve(painted); }
    }, { once: true, capture: true }));
}"""


def milliseconds(root: Locator, click: Callable[[], None]) -> float:
    root.evaluate(WATCH)
    click()
    if (taken := root.page.evaluate("() => answered")) is None:
        raise RuntimeError("The click changed nothing.")
    return taken


def measure(lab: Lab, rounds: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = defaultdict(list)
    screen, draw = Screen.at(lab.page.locator(".mi-inspector")), random.Random(0)
    screen.traces(".mi-layer-map")
    lab.page.wait_for_timeout(LOADING_MS)
    titles = screen(".lm-TabBar-tab").all_inner_texts()

    def note(name: str, click: Callable[[], None]) -> None:
        times[name].append(milliseconds(screen.root, click))
        screen.settle()

    for visit in range(rounds):
        for row in (ROUTED_ROW, 0, ROUTED_ROW + 1, ROUTED_ROW):
            layer = draw.randrange(FIRST_MOE_LAYER, LAYERS)
            note("a layer's cell", partial(screen.click_cell, ".mi-layer-map", layer, row))
        for _ in range(3):
            place = draw.randrange(EXPERTS), draw.randrange(LAYERS - FIRST_MOE_LAYER)
            note("an expert's cell", partial(screen.click_cell, ".mi-expert-map", *place))
        for title in (*titles[1:], titles[0]):
            note(
                f"tab {title}" + ", first visit" * (visit == 0 and title != titles[0]), partial(screen.open_tab, title)
            )

    peer = lab.run(PEER)
    for _ in range(5):
        times["peer: a bare button"].append(milliseconds(peer, peer.locator("button.widget-button").click))
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=4)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder, launch_chromium() as chromium:
        (source := Path(folder, "DeepSeek-V3")).mkdir()
        build(source, 1)
        with run_lab_command(Path(folder), chromium, str(source)) as lab:
            times = measure(lab, rounds)
    peer = statistics.median(times["peer: a bare button"])
    print(f"{'click':28}{'median':>10}{'slowest':>10}{'times the peer':>16}")
    for name, taken in sorted(times.items()):
        median = statistics.median(taken)
        print(f"{name:28}{median:7.0f} ms{max(taken):7.0f} ms{median / peer:16.1f}")
    slow = sum(each > LIMIT_MS for taken in times.values() for each in taken)
    print(f"{slow} of {sum(map(len, times.values()))} clicks took over {LIMIT_MS} ms.")
    return int(slow > 0)


if __name__ == "__main__":
    sys.exit(main())
