"""Each argument of each public call gets values of the wrong kind. The call may accept one, or raise mi.Error."""

import io
from pathlib import Path

import pytest
import torch

import moe_inspector as mi
import moe_inspector_widgets as widgets
from tests.builders import moe

WRONG = [
    None, True, -1, 2.5, "", " ", "no such thing", "a\0b", "~nobody/x", "x" * 5000, b"bytes", [], ["x"], [None],
    {"a": 1}, (1, 2), object(), Path("no/such/folder/file"), Path("~nobody/x"), io.StringIO("text"), {1, 2},
]  # fmt: skip
MODULE = "model.layers.1.mlp.experts.down_proj"


def calls(folder):
    """Each call, with arguments that work."""
    checkpoint, target = mi.open(folder), mi.Target(engine="sglang", gpu="h100")
    matrix = mi.requantize(torch.ones(4, 32), backend="reference").quantized
    options = {"backend": "reference", "progress": lambda done, total: None}
    return {
        "open": (mi.open, {"source": folder, "revision": None}),
        "check": (mi.check, {"checkpoint": checkpoint, "target": target, "values": True, "progress": print}),
        "plan": (mi.plan, {"checkpoint": checkpoint, "gpu": "h100", "tp": [1], "env": {}}),
        "explain": (mi.explain, {"log": "KeyError", "checkpoint": checkpoint, "target": target, "gpu": "h100"}),
        "snapshot": (mi.snapshot, {"checkpoint": checkpoint, "path": "snapshot.json"}),
        "diff": (mi.diff, {"a": checkpoint, "b": checkpoint}),
        "Target": (mi.Target, {"engine": "vllm", "gpu": "h100", "tp": 1, "ep": 1, "flags": (), "env": {}}),
        "from_command": (mi.Target.from_command, {"text": "vllm serve a/b", "gpu": "h100"}),
        "command": (target.command, {"source": None}),
        "expert": (checkpoint.expert, {"layer": 1, "expert": 0, "projection": "down", "stack": "main"}),
        "modules": (lambda name: checkpoint.modules[name], {"name": MODULE}),
        "Scheme": (lambda **given: mi.Scheme(**given).describe(), {"element": "int4"}),
        "read": (mi.read, {"checkpoint": checkpoint, "module": MODULE, "expert": 0, "device": "cpu"}),
        "requantize": (mi.requantize, {"source": matrix, "to": "nvfp4", "recipe": "ocp", "backend": "reference"}),
        "save": (matrix.save, {"path": "matrix.safetensors", "name": "module"}),
        "to": (matrix.to, {"device": "cpu"}),
        "sweep": (mi.sweep, {"checkpoint": checkpoint, "to": "mxfp4", "recipe": "ocp", "executor": None, **options}),
        "sweep against": (mi.sweep, {"checkpoint": checkpoint, "against": checkpoint}),
        "worst": (mi.sweep(checkpoint, against=checkpoint).worst, {"n": 3}),
        "Routing": (mi.Routing, {"top_k": 1, "scoring": "sigmoid", "groups": 1, "scaling": 1.0, "shared": 0}),
        "topk": (
            mi.topk,
            {"logits": torch.ones(2, 4), "routing": mi.Routing(top_k=1), "bias": None, "real_tokens": 1}
            | {"backend": "reference"},
        ),
        "Inspector": (widgets.Inspector, {"source": checkpoint, "target": None, "revision": None}),
        "MapPanel": (widgets.MapPanel, {"source": checkpoint, "target": None, "module": MODULE}),
        "TriagePanel": (widgets.TriagePanel, {"source": checkpoint, "log": ""}),
        "DiffPanel": (widgets.DiffPanel, {"a": checkpoint, "b": checkpoint}),
        "NumberPanel": (widgets.NumberPanel, {"element": "bf16"}),
    }


def raise_what_a_widget_shows(result):
    """A widget catches the errors of its background work, to show them."""
    if hasattr(result, "wait"):
        result.wait()
        if result._status.error is not None:
            raise result._status.error


def test_a_wrong_argument_raises_nothing_but_our_error(tmp_path, monkeypatch):
    folder, escaped = moe(layout="stacked", layers=2).write(tmp_path / "model", seeded=True), []
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path / "out")
    for name, (call, working) in calls(folder).items():
        call(**working)
        for argument, value in ((argument, value) for argument in working for value in WRONG):
            for written in Path().iterdir():
                written.unlink()
            try:
                raise_what_a_widget_shows(call(**working | {argument: value}))
            except mi.Error:
                continue
            except Exception as error:
                escaped.append(f"{name}({argument}={value!r:.30}): {error!r:.100}")
    assert not escaped, "\n".join(escaped)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: mi.plan("sample:mobius-healthy", gpu="h100", tp=4), "tp must be a list of sizes"),
        (lambda: mi.check("sample:mobius-healthy", "vllm serve a/b"), "Target.from_command"),
        (lambda: mi.explain(io.StringIO("KeyError")), "binary mode"),
        (lambda: mi.read("sample:mobius-healthy", "lm_head"), "moe_inspector.open"),
        (lambda: mi.open("sample:mobius-healthy").expert(0, torch.arange(8), "down"), "expert must be a whole number"),
    ],
)
def test_the_message_says_what_would_work(call, words):
    with pytest.raises(mi.Error, match=words):
        call()


@pytest.mark.parametrize(
    "option", ["module", "expert", "finding", "to", "recipe", "against_original", "trace_alone", "tab"]
)
def test_an_inspector_refuses_a_pick_of_the_wrong_type(option):
    with pytest.raises(mi.Error, match=r"\['x'\]|list"):
        widgets.Inspector("sample:mobius-healthy", **{option: ["x"]})
