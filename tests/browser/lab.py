"""A real JupyterLab in headless Chromium, for tests and for scripts that take screenshots.

with start_lab(tmp_dir) as lab:
    lab.run("Inspector(source)").screenshot(path="inspector.png")
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
from playwright.sync_api import Browser, Locator, Page, sync_playwright

PATIENCE_SECONDS = int(os.environ.get("LAB_PATIENCE_SECONDS", "120"))
SCRATCH_NOTEBOOK = "scratch.ipynb"
LATE = "[anywidget] Failed to initialize model."
"""What anywidget logs on a busy machine. Our widgets recover from it, so it is no error of theirs."""
SERVER_FLAGS = (
    "--no-browser",
    "--ip=127.0.0.1",
    "--port=0",
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
    "--LabApp.expose_app_in_browser=True",
    "--JupyterNotebookApp.expose_app_in_browser=True",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
)


def find_chromium() -> str | None:
    names = (
        [os.environ["CHROMIUM"]] if os.environ.get("CHROMIUM") else ["chromium", "chromium-browser", "google-chrome"]
    )
    return next(filter(None, map(shutil.which, names)), None)


class Lab:
    """One page of JupyterLab, and what went wrong on it."""

    def __init__(self, page: Page) -> None:
        self.page = page
        self.url = ""
        self.folder = Path()
        self.console_errors: list[str] = []
        self.outside_requests: list[str] = []
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("console", self._note_message)
        page.on("pageerror", lambda error: self._note_error(str(error)))
        page.on("request", self._note_request)

    def visit(self, url: str) -> None:
        self.url = url
        self.page.goto(url)
        self.page.wait_for_function("() => window.jupyterapp !== undefined")
        self.page.evaluate("async () => { await jupyterapp.restored; jupyterapp.shell.collapseLeft(); }")

    def open_notebook(self, path: str | Path) -> None:
        """Open a notebook, by its path from the server's folder, and wait for its kernel."""
        self.page.evaluate(
            """async path => {
                const panel = await jupyterapp.commands.execute("docmanager:open", {path});
                await panel.context.ready;
                await panel.sessionContext.ready;
                jupyterapp.shell.activateById(panel.id);
            }""",
            str(path),
        )
        self.page.wait_for_function("path => jupyterapp.shell.currentWidget?.context?.path === path", arg=str(path))
        self.wait_until_idle()

    def wait_until_idle(self) -> None:
        self.page.wait_for_function(
            "() => jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )

    def run(self, code: str) -> Locator:
        """Replace the first cell of the open notebook with `code`, run it to its end, and return its output."""
        self.page.evaluate(
            """async code => {
                const notebook = jupyterapp.shell.currentWidget.content;
                notebook.activeCellIndex = 0;
                notebook.activeCell.model.sharedModel.setSource(code);
                await jupyterapp.commands.execute("notebook:run-cell");
            }""",
            code,
        )
        return self.page.locator(".jp-NotebookPanel:not(.lm-mod-hidden) .jp-Cell-outputArea").first

    def set_theme(self, theme: str) -> None:
        name = {"light": "JupyterLab Light", "dark": "JupyterLab Dark"}[theme]
        self.page.evaluate("theme => jupyterapp.commands.execute('apputils:change-theme', {theme})", name)
        self.page.wait_for_function("name => document.body.dataset.jpThemeName === name", arg=name)
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def _note_message(self, message) -> None:
        if message.type == "error":
            self._note_error(message.text)

    def _note_error(self, text: str) -> None:
        if LATE not in text:
            self.console_errors.append(text)

    def _note_request(self, request) -> None:
        address = urlsplit(request.url)
        if address.scheme in ("http", "https") and address.hostname != "127.0.0.1":
            self.outside_requests.append(request.url)


@contextmanager
def start_lab(folder: str | Path, chromium: Browser | None = None) -> Iterator[Lab]:
    """JupyterLab on an empty notebook. It serves `folder`, and keeps its own state there."""
    folder = Path(folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    write_notebook(folder / SCRATCH_NOTEBOOK)
    with (
        serve([sys.executable, "-m", "jupyterlab", "--allow-root"], folder) as url,
        nullcontext(chromium) if chromium else launch_chromium() as browser,
        browse(browser, url) as lab,
    ):
        lab.folder = folder
        lab.open_notebook(SCRATCH_NOTEBOOK)
        yield lab


@contextmanager
def run_lab_command(folder: Path, chromium: Browser, *arguments: str, **variables: str) -> Iterator[Lab]:
    """The page of `moe-inspector lab` run in `folder`, on a laptop's screen, with JupyterLab's own default settings."""
    command = [str(Path(sys.executable).with_name("moe-inspector")), "lab", *arguments, "--folder=work", "--"]
    with (
        serve(command, folder, declines_news=False, **variables) as url,
        chromium.new_context(viewport={"width": 1366, "height": 768}) as context,
    ):
        lab = Lab(context.new_page())
        lab.page.on("dialog", lambda dialog: dialog.accept())
        lab.page.goto(url)
        yield lab


def write_notebook(path: Path, code: str = "") -> None:
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, path)


@contextmanager
def serve(command: Sequence[str], folder: Path, *, declines_news: bool = True, **variables: str) -> Iterator[str]:
    """Run a command that starts JupyterLab in `folder`, and yield the address that it would open in a browser."""
    state = folder / ".jupyter"
    state.mkdir(exist_ok=True)
    token = secrets.token_hex(16)
    folders = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    folders += ["JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR"]
    environment = os.environ | {name: str(state / name) for name in folders} | {"JUPYTER_TOKEN": token} | variables
    if declines_news:
        _decline_news(state / "JUPYTERLAB_SETTINGS_DIR")
    log = state / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, *SERVER_FLAGS], cwd=folder, env=environment, stdout=output, stderr=subprocess.STDOUT
        )
    try:
        yield _wait_for_address(server, state / "JUPYTER_RUNTIME_DIR", log)
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    """Playwright allows one of these at a time in a thread."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=["--disable-gpu"])


@contextmanager
def browse(chromium: Browser, url: str) -> Iterator[Lab]:
    with chromium.new_context(viewport={"width": 1280, "height": 1000}) as context:
        lab = Lab(context.new_page())
        lab.visit(url)
        yield lab


def _decline_news(settings: Path) -> None:
    """The question would cover a corner of the page."""
    answer = settings / "@jupyterlab" / "apputils-extension" / "notification.jupyterlab-settings"
    answer.parent.mkdir(parents=True, exist_ok=True)
    answer.write_text(json.dumps({"fetchNews": "false"}))


def _wait_for_address(server: subprocess.Popen, runtime: Path, log: Path) -> str:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        # The server may say that it runs before it has written the whole of this file.
        for record in runtime.glob("jpserver-*.json") if "is running at" in log.read_text() else ():
            with suppress(json.JSONDecodeError):
                running = json.loads(record.read_text())
                return f"{running['url']}?token={running['token']}"
        time.sleep(0.2)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")
