"""Triage answers what came last, and says what that is."""

import pytest

import moe_inspector as mi
from moe_inspector_widgets import TriagePanel
from moe_inspector_widgets.entry import PasteBox
from tests.logs import SIZE, sglang_log, traceback
from tests.widgets.test_repair import FLAGSHIP, html_of, is_dimmed, settled

LOG = sglang_log(traceback(f"RuntimeError: {SIZE}"))


@pytest.fixture
def explained():
    panel = settled(TriagePanel(FLAGSHIP, log=LOG))
    assert panel._selection.target.tp == 4
    return panel


def test_another_log_dims_the_answer_and_then_takes_back_the_last_ones_launch(explained):
    explained._paste.value = "ValueError: something else"
    assert is_dimmed(explained._columns[1])
    explained._paste.submit()
    assert (settled(explained)._selection.target, is_dimmed(explained._columns[1])) == (None, False)
    assert SIZE not in html_of(explained)


def test_a_snapshot_that_cannot_be_read_leaves_no_answer(explained):
    explained._take(b'{"model_type": ', "cut.json")
    assert "cut.json" in str(settled(explained)._status.error)
    assert (explained._causes.html, explained._reply.html, explained._selection.target) == ("", "", None)


def test_a_causes_button_brings_back_the_logs_launch(explained):
    selection, of_log = explained._selection, explained._selection.target
    selection.update(report=mi.check(selection.checkpoint, mi.Target(engine="vllm", gpu="h100")))
    explained._mark("shared-unlike-routed")
    assert (selection.target, selection.finding.severity) == (of_log, "error")


def test_an_upload_with_a_piece_missing_is_never_taken():
    files = []
    box = PasteBox("Log", "Explain", lambda: None, lambda data, name: files.append(data))
    for start, piece in [(0, b"ab"), (4, b"ef"), (0, b"uv"), (2, b"wx")]:
        box._receive({"type": "piece", "upload": 1, "name": "log", "size": 4, "start": start}, [memoryview(piece)])
    assert files == [b"uvwx"]
