import json
import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

import moe_inspector as mi
from moe_inspector.cli import app, jupyter, notebooks
from moe_inspector.cli.lab import INSPECTOR_NOTEBOOK
from moe_inspector.render.base.screen import START_VARIABLE, VIEW_KEY
from moe_inspector.sources.bundled import DEFAULT_SAMPLE, bundled

ORIGINAL = bundled("notebooks") / INSPECTOR_NOTEBOOK
CONFIG = {"model_type": "mixtral", "num_hidden_layers": 2, "num_local_experts": 4, "num_experts_per_tok": 2}


@pytest.fixture
def folder(tmp_path):
    return tmp_path.resolve() / "home" / "moe-inspector-notebooks"


@pytest.fixture
def launch(tmp_path, folder, monkeypatch):
    """Run the command up to the start of the server, and return the notebook, arguments and flags that it would get."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(folder.parent))
    monkeypatch.setenv(START_VARIABLE, "")
    monkeypatch.setenv("MOE_INSPECTOR_SOURCE", "")
    monkeypatch.delenv("MOE_INSPECTOR_NOTEBOOKS", raising=False)
    served = []
    monkeypatch.setattr(jupyter, "serve", lambda *given: served.append(given))

    def run(*arguments):
        result = CliRunner().invoke(app, ["lab", *arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return served.pop()

    return run


@pytest.fixture
def checkpoint(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "config.json").write_text(json.dumps(CONFIG))
    return tmp_path.resolve() / "model"


def first_cell(notebook: Path) -> dict:
    return json.loads(notebook.read_text())["cells"][0]


def change_first_cell(notebook: Path, **fields) -> None:
    document = json.loads(notebook.read_text())
    document["cells"][0].update(fields)
    notebook.write_text(json.dumps(document))


def test_opens_a_copy_of_the_notebook(launch, folder):
    assert launch() == (folder / INSPECTOR_NOTEBOOK, {"source": None, "tab": None}, [])
    assert first_cell(folder / INSPECTOR_NOTEBOOK) == first_cell(ORIGINAL)


def test_the_notebook_by_itself_has_the_same_default():
    assert f'source = "{DEFAULT_SAMPLE}"\n' in first_cell(ORIGINAL)["source"]


@pytest.mark.parametrize("source", [[], ["sample:mobius-healthy"]])
def test_flags_reach_jupyter_with_or_without_a_source(launch, source):
    _, opened, flags = launch(*source, "--", "--port", "9000")
    assert ([opened["source"]], flags) == (source or [None], ["--port", "9000"])


def test_a_relative_source_is_made_absolute(launch, checkpoint):
    assert launch("model", "--tab", "bITS")[1] == {"source": str(checkpoint), "tab": "Bits"}
    assert os.environ[START_VARIABLE] == str(checkpoint.parent)
    assert os.environ["MOE_INSPECTOR_SOURCE"] == str(checkpoint)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["./absent"], "does not exist"),
        (["--tab", "Bots"], "The tabs are: Map"),
        (["model", "--folder", "model"], "never written to"),
        (["model", "--folder", "model/notes"], "never written to"),
        (["model/config.json", "--folder", "model/notes"], "never written to"),
        (["--folder", "model/config.json"], "cannot be written"),
        (["--", "--notebook-dir=model"], "--folder"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_is_written(launch, checkpoint, tmp_path, arguments, message):
    with pytest.raises(mi.Error, match=message):
        launch(*arguments)
    assert not list(tmp_path.rglob("*.ipynb"))


def test_a_config_in_the_home_folder_opens(launch, folder):
    folder.parent.mkdir()
    (folder.parent / "config.json").write_text(json.dumps(CONFIG))
    assert launch("~/config.json")[0].parent == folder


@pytest.mark.parametrize(
    "edit",
    [
        lambda path: change_first_cell(path, source="mine = 1", metadata={}),
        lambda path: path.write_text("<<<<<<< ours"),
    ],
)
def test_a_notebook_with_no_inspector_is_kept_and_one_fresh_copy_opens(launch, folder, edit):
    edited = launch()[0]
    edit(edited)
    before = edited.read_bytes()
    assert launch()[0] == launch()[0] == folder / "1-inspect-a-checkpoint-2.ipynb"
    assert edited.read_bytes() == before


def test_the_newest_copy_opens_though_an_older_one_has_since_kept_a_view(launch):
    older = launch()[0]
    change_first_cell(older, source="Inspector(os.environ['MOE_INSPECTOR_SOURCE'])", metadata={})
    newest = launch()[0]
    change_first_cell(older, metadata={VIEW_KEY: {"format": 1}})
    assert launch()[0] == newest != older
    assert os.environ["MOE_INSPECTOR_SOURCE"] == DEFAULT_SAMPLE


@pytest.mark.parametrize("change", [{"execution_count": 2, "outputs": []}, {"source": "Inspector('mine')"}])
def test_a_notebook_that_was_run_or_edited_opens_as_it_is(launch, change):
    notebook = launch()[0]
    change_first_cell(notebook, **change)
    before = notebook.read_bytes()
    assert launch()[0] == notebook
    assert notebook.read_bytes() == before


def test_an_unedited_copy_from_an_older_release_is_refreshed_and_keeps_its_view(launch, folder, tmp_path):
    older = tmp_path / INSPECTOR_NOTEBOOK
    older.write_bytes(ORIGINAL.read_bytes())
    change_first_cell(older, source="older = 1")
    copy = notebooks.copy_with_inspector(older, folder)
    change_first_cell(copy, metadata={VIEW_KEY: {"format": 1}})
    assert launch()[0] == copy
    assert first_cell(copy)["source"] == first_cell(ORIGINAL)["source"]
    assert first_cell(copy)["metadata"][VIEW_KEY] == {"format": 1}
