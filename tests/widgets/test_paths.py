import pytest

from moe_inspector.model import UsageError
from moe_inspector.render.base.screen import START_VARIABLE
from moe_inspector_widgets.paths import typed_path, typed_source


@pytest.fixture
def start(tmp_path, monkeypatch):
    (tmp_path / "org" / "my model").mkdir(parents=True)
    monkeypatch.setenv(START_VARIABLE, str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("typed", ["org/my model", " org/my model\n", '"org/my model"', "'~/org/my model/' "])
def test_a_path_as_it_is_copied_starts_where_the_command_was_run(start, typed):
    assert typed_source(typed) == str(start / "org" / "my model")
    assert typed_path(typed) == start / "org" / "my model"


@pytest.mark.parametrize("typed", ["org/another", "sample:mobius-healthy", "", "~no-such-user/model", "a\0b"])
def test_a_source_that_is_not_on_the_disk_is_left_as_it_is(start, typed):
    assert typed_source(typed) == typed


@pytest.mark.parametrize(
    ("typed", "words"),
    [("", "Name the file"), (" '' ", "Name the file"), ("~nobody-at-all/a.csv", "no user's home"), ("~a.csv", "./~a")],
)
def test_a_name_that_names_no_file_is_refused(start, typed, words):
    with pytest.raises(UsageError, match=words):
        typed_path(typed)
