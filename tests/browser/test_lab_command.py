import json
import shutil
import sys
from pathlib import Path

import pytest

from moe_inspector.cli.lab import INSPECTOR_NOTEBOOK
from moe_inspector.sources.bundled import sample_path

pytestmark = pytest.mark.browser


def test_the_command_shows_the_source_and_never_runs_an_edited_notebook(chromium, tmp_path):
    from tests.browser.lab import browse, serve

    shutil.copy(sample_path("deepseek-v3-fp8"), tmp_path / "relative.json")
    foreign_kernel = tmp_path / "foreign" / "kernels" / "python3"
    foreign_kernel.mkdir(parents=True)
    (foreign_kernel / "kernel.json").write_text(json.dumps({"argv": ["false"], "display_name": "", "language": ""}))
    command = [str(Path(sys.executable).with_name("moe-inspector")), "lab", "relative.json", "--folder=work", "--"]

    with serve(command, tmp_path, JUPYTER_PATH=str(tmp_path / "foreign")) as url, browse(chromium, url) as lab:
        traceback = lab.page.locator("[data-mime-type='application/vnd.jupyter.stderr']", has_text="Traceback")
        shown = lab.page.locator(".mi-inspector", has_text="layers").or_(traceback)
        assert "61 layers" in shown.first.inner_text()

        lab.page.evaluate("() => jupyterapp.commands.execute('docmanager:save')")
        lab.page.goto("about:blank")
        notebook = tmp_path / "work" / INSPECTOR_NOTEBOOK
        document = json.loads(notebook.read_text())
        document["cells"][-1].update(source="edited = True", outputs=[])
        document["cells"].insert(0, {"cell_type": "code", "id": "probe", "source": "", "outputs": [], "metadata": {}})
        document["cells"][0]["execution_count"] = None
        notebook.write_text(json.dumps(document))
        lab.visit(url)
        lab.open_notebook(INSPECTOR_NOTEBOOK)
        lab.page.wait_for_timeout(2000)
        assert "False" in lab.run("'edited' in globals()").inner_text()
