import json
import shutil
from contextlib import contextmanager

import pytest

from moe_inspector.cli.lab import INSPECTOR_NOTEBOOK
from moe_inspector.sources.bundled import sample_path

pytestmark = pytest.mark.browser

OTHER_FILE = "notes.txt"
SECRET = "sk-0123456789abcdefghijklmnop"
NOTEBOOK = "jupyterapp.shell.currentWidget"
ASKED_A_DEAD_KERNEL = "Cannot send"


@contextmanager
def lab_command(chromium, folder, *arguments):
    from tests.browser.lab import run_lab_command

    # On a slow machine, an autosave would come between the test's own writes and reads of the file.
    settings = folder / ".jupyter/JUPYTERLAB_SETTINGS_DIR/@jupyterlab/docmanager-extension/plugin.jupyterlab-settings"
    settings.parent.mkdir(parents=True, exist_ok=True)
    settings.write_text(json.dumps({"autosave": False}))
    with run_lab_command(folder, chromium, *arguments, JUPYTER_PATH=str(folder / "foreign")) as lab:
        yield lab
        assert (set(lab.console_errors) - {ASKED_A_DEAD_KERNEL}, lab.outside_requests) == (set(), [])


def saved(page, path):
    """Save, and return the file's first cell. A "File Changed" dialog would keep it from ending."""
    page.evaluate(f"() => {{ window.isSaved = false; {NOTEBOOK}.context.save().then(() => (isSaved = true)); }}")
    page.wait_for_function("() => isSaved")
    return json.loads(path.read_text())["cells"][0]


def wait_until_kept(page, field, value):
    view = f"{NOTEBOOK}.model.cells.get(0).getMetadata('moe_inspector').view"
    page.wait_for_function(f"([field, value]) => {view}?.[field] === value", arg=[field, value])


def wait_for_report(page, text):
    """Wait until a save would write a report with this text in it."""
    outputs = f"{NOTEBOOK}.model.toJSON().cells[0].outputs"
    page.wait_for_function(f"text => {outputs}.some(({{data}}) => data?.['text/html']?.includes(text))", arg=text)


def is_layout_with_other_file(response):
    request = response.request
    return "/api/workspaces/" in request.url and f'"current":"editor:{OTHER_FILE}"' in (request.post_data or "")


def pick_tab(page, title):
    page.locator(".mi-inspector .lm-TabBar-tab", has_text=title).click()
    wait_until_kept(page, "tab", title)


def run_first_cell(page, code):
    page.evaluate(
        f"""code => {{
            {NOTEBOOK}.content.activeCellIndex = 0;
            {NOTEBOOK}.content.activeCell.model.sharedModel.setSource(code);
            return jupyterapp.commands.execute("notebook:run-cell");
        }}""",
        code,
    )


def test_a_view_survives_reloads_restarts_and_the_server(chromium, tmp_path):
    from tests.browser.lab import PATIENCE_SECONDS
    from tests.browser.screen import expect

    mine, path = tmp_path / "mine.json", tmp_path / "work" / INSPECTOR_NOTEBOOK
    shutil.copy(sample_path("bailing-v3-two-shared-experts"), mine)
    foreign_kernel = tmp_path / "foreign" / "kernels" / "python3"
    foreign_kernel.mkdir(parents=True)
    (foreign_kernel / "kernel.json").write_text(json.dumps({"argv": ["false"], "display_name": "", "language": ""}))
    code = (
        "from moe_inspector_widgets import Inspector\nopen('ran', 'a').write('x')\nInspector('sample:mobius-healthy')"
    )

    with lab_command(chromium, tmp_path) as lab:
        page = lab.page
        header, source = page.locator(".mi-inspector .mi-header"), page.get_by_label("Source", exact=True)
        expect(page.locator(".mi-inspector .mi-fix").first).to_be_in_viewport(ratio=1)
        page.wait_for_function("() => jupyterapp.shell.leftCollapsed")
        assert not page.evaluate("jupyterapp.hasPlugin('@jupyterlab/apputils-extension:announcements')")

        # An edited cell wins. What is then opened in the Source box survives running it again.
        run_first_cell(page, code)
        expect(header).to_contain_text("Mobius")
        wait_until_kept(page, "source", "sample:mobius-healthy")
        saved(page, path)
        source.fill("mine.json")
        source.press("Enter")
        wait_until_kept(page, "source", str(mine))
        pick_tab(page, "Launch")
        command = page.locator(".mi-inspector textarea").locator("visible=true")
        command.fill(f"sglang serve x --tp 4 --api-key {SECRET}")
        command.press("Enter")
        expect(header).to_contain_text("TP 4")
        pick_tab(page, "Map")
        run_first_cell(page, code)
        expect(page.locator(".mi-view-note")).to_contain_text("before you ran it")
        expect(source).to_have_value(str(mine))

        # A second browser tab gets the live inspector, note and all, though it was never saved. Both can save.
        second = page.context.new_page()
        second.set_default_timeout(PATIENCE_SECONDS * 1000)
        second.goto(page.url)
        expect(second.locator(".mi-view-note")).to_contain_text("before you ran it")
        pick_tab(second, "Repair")
        saved(second, path)
        second.close()
        wait_until_kept(page, "tab", "Repair")
        pick_tab(page, "Launch")
        wait_for_report(page, "TP 4")
        cell = saved(page, path)
        assert cell["metadata"]["moe_inspector"]["view"]["tab"] == "Launch"
        assert ["TP 4" in "".join(output["data"]["text/html"]) for output in cell["outputs"]] == [True]
        assert [text for text in (SECRET, "widget-view", "Mobius") if text in json.dumps(cell)] == []

        page.evaluate(f"() => {NOTEBOOK}.sessionContext.restartKernel()")
        expect(page.locator(".mi-view-note")).to_have_count(0)
        expect(page.locator(".mi-inspector .lm-mod-current")).to_have_text("Launch")
        expect(source).to_have_value(str(mine))
        pick_tab(page, "Map")

    with lab_command(chromium, tmp_path, "--tab", "triage") as lab:
        page = lab.page
        tab = page.locator(".mi-inspector .lm-mod-current")
        expect(page.get_by_label("Source", exact=True)).to_have_value(str(mine))
        expect(tab).to_have_text("Triage")
        wait_until_kept(page, "tab", "Triage")
        pick_tab(page, "Launch")
        saved(page, path)

        # With a new kernel and a new page, the user stays where they were, and --tab does not win again.
        page.evaluate(f"() => {NOTEBOOK}.sessionContext.shutdown()")
        (path.parent / OTHER_FILE).touch()
        with page.expect_response(is_layout_with_other_file):
            page.evaluate("path => void jupyterapp.commands.execute('docmanager:open', {path})", OTHER_FILE)
        page.wait_for_url(f"**/{OTHER_FILE}*")
        page.reload()
        page.wait_for_function("() => window.jupyterapp !== undefined")
        page.evaluate("async () => void (await jupyterapp.restored)")
        expect(page.locator(".jp-FileBrowser.jp-mod-restoring")).to_have_count(0)
        page.wait_for_function(f"path => {NOTEBOOK}?.context?.path === path", arg=OTHER_FILE)
        lab.open_notebook(INSPECTOR_NOTEBOOK)
        expect(tab).to_have_text("Launch")
        expect(page.locator(".mi-inspector .mi-header")).to_contain_text("TP 4")

        # Someone else's edit is still a conflict.
        path.write_text(path.read_text().replace("How to read the screen", "My notes"))
        page.evaluate(f"() => void {NOTEBOOK}.context.save()")
        expect(page.locator(".jp-Dialog")).to_contain_text("File Changed")

    assert (tmp_path / "work" / "ran").read_text() == "xx"
    assert [each.name for each in path.parent.glob("1-*")] == [INSPECTOR_NOTEBOOK]
