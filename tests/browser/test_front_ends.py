"""Background work reaches the screen outside JupyterLab, and where what a thread sends is dropped."""

import pytest

pytestmark = pytest.mark.browser

# Colab passes on only what the kernel sends while it runs a cell or answers the page.
DROP_WHAT_THREADS_SEND = """
import traceback
import ipywidgets

def send_only_in_answer(widget, message, buffers=None, send=ipywidgets.Widget._send):
    if any(frame.f_code.co_name in ("run_cell", "comm_msg") for frame, _ in traceback.walk_stack(None)):
        send(widget, message, buffers)

ipywidgets.Widget._send = send_only_in_answer
"""
# The second source opens only once its progress has been seen, and so after the cell has ended.
INSPECT = """
import threading
import ipywidgets
from moe_inspector import api
from moe_inspector_widgets import Inspector

seen, real_open = threading.Event(), api.open
inspector = Inspector()
inspector.wait()
api.open = lambda *arguments, **options: seen.wait() and real_open(*arguments, **options)
inspector.load("sample:bailing-v3-two-shared-experts")
release = ipywidgets.Button(description="Release")
release.on_click(lambda _: seen.set())
ipywidgets.VBox([release, inspector])
"""


def run_in_notebook_7(page):
    page.wait_for_function(
        "() => window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
    )
    page.evaluate("() => jupyterapp.commands.execute('notebook:run-all-cells')")


@pytest.mark.parametrize(
    ("route", "start", "setup"),
    [("notebooks", run_in_notebook_7, DROP_WHAT_THREADS_SEND), ("voila/render", lambda page: None, "")],
    ids=["Notebook 7, dropping what threads send", "Voila"],
)
def test_a_slow_source_and_a_launch_grid_arrive(lab, chromium, expect, route, start, setup):
    from tests.browser.lab import Lab, write_notebook
    from tests.browser.screen import Screen

    name = f"{route.partition('/')[0]}.ipynb"
    write_notebook(lab.folder / name, setup + INSPECT)
    with chromium.new_context() as context:
        page = Lab(context.new_page()).page
        page.goto(lab.url.replace("?", f"{route}/{name}?"))
        start(page)
        screen = Screen.at(page.locator(".mi-inspector"))
        expect(screen(".mi-busy")).to_contain_text("Opening")
        page.get_by_role("button", name="Release").click()
        expect(screen(".mi-header")).to_contain_text("Bailing")
        assert screen.traces(".mi-layer-map")

        screen.open_tab("Launch")
        screen("button[data-value='sglang 4 1']").click()
        expect(screen(".mi-header .mi-verdict")).to_contain_text("TP 4: crashes")
