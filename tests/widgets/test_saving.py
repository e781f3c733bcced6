"""What the Save buttons write, where, and what they say. Each format's own library reads the file."""

import csv
import os
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import moe_inspector as mi
from moe_inspector.render.base.screen import START_VARIABLE
from moe_inspector_widgets import RequantPanel, SweepPanel
from moe_inspector_widgets.selection import TARGET_FORMATS
from tests.builders import moe
from tests.codecs.test_saving import read_with_compressed_tensors
from tests.widgets.test_repair import html_of, settled

MODEL, NAME = moe(layers=2, experts=2, hidden=256, width=128), "model.layers.1.mlp.experts.1.up_proj"


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setenv(START_VARIABLE, str(tmp_path))
    return tmp_path


@pytest.fixture
def panel(start):
    return settled(RequantPanel(MODEL.write(start / "model", seeded=True), module=NAME))


def save(panel, name=None):
    bar = panel._views.saving
    if name is not None:
        bar.file.value = name
    bar.button.click()
    settled(panel)
    return html_of(bar)


def read_with_torchao(tensors, scheme):
    from torchao.prototype.mx_formats.mx_tensor import to_dtype
    from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor

    codes, scales = tensors["weight"], tensors["weight_scale"]
    if scheme.global_scale:
        return NVFP4Tensor(codes, scales, 16, torch.float32, tensors["weight_scale_2"]).dequantize(torch.float32)
    return to_dtype(codes, scales.view(torch.float8_e8m0fnu), torch.float4_e2m1fn_x2, 32, torch.float32)


def read_with_transformers(tensors, scheme):
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize

    return Fp8Dequantize(None).convert(tensors)["weight"]


READERS = {
    "compressed-tensors": read_with_compressed_tensors,
    "fp8": read_with_transformers,
    "modelopt": read_with_torchao,
    "quark": read_with_torchao,
}


@pytest.mark.parametrize("to", TARGET_FORMATS)
def test_a_library_reads_what_save_wrote_in_each_layout_on_offer(panel, start, to):
    panel._measure.value = to
    views, expected = settled(panel)._views, mi.requantize(torch.from_numpy(MODEL.values(NAME)), to=to).quantized
    assert "compressed-tensors" in views._dialect.options
    for dialect in views._dialect.options:
        views._dialect.value = dialect
        path = start / views.saving.file.value
        assert f"Saved {path}" in save(panel)
        tensors = {name.removeprefix(f"{NAME}."): tensor for name, tensor in load_file(path).items()}
        theirs = READERS[dialect](tensors, expected.scheme)
        # Some return BF16, and NVFP4 takes more than one product.
        tolerance = (2**-7 if theirs.dtype == torch.bfloat16 else 1e-6) * (to == "nvfp4")
        torch.testing.assert_close(theirs, expected.dequantize().to(theirs.dtype), rtol=tolerance, atol=0)


@pytest.mark.skipif(not os.environ.get("EXPORTERS_PYTHON"), reason="run `make exporters`, and then `make test`")
def test_quark_and_modelopt_read_what_save_wrote_in_their_layouts(panel, start):
    saved = {}
    for to, dialect in (("mxfp4", "quark"), ("nvfp4", "modelopt")):
        panel._measure.value = to
        assert settled(panel)._views._dialect.value == dialect
        saved[to] = start / panel._views.saving.file.value
        save(panel)
    script = Path(__file__).with_name("exporters_decode.py")
    subprocess.run([os.environ["EXPORTERS_PYTHON"], script, *saved.values()], check=True)
    for to, path in saved.items():
        expected = mi.requantize(torch.from_numpy(MODEL.values(NAME)), to=to).quantized.dequantize().float()
        torch.testing.assert_close(
            load_file(f"{path}.decoded")["weight"], expected, rtol=1e-6 * (to == "nvfp4"), atol=0
        )


def test_the_name_on_offer_is_free_and_follows_the_module_and_the_format(panel, start):
    bar = panel._views.saving
    assert (bar.file.value, f"Into {start}<" in html_of(bar)) == (f"{NAME[6:]}-mxfp4-quark.safetensors", True)
    save(panel)
    assert "never overwritten" in save(panel)
    panel._measure.value = "nvfp4"
    assert "Saved" not in html_of(settled(panel))
    assert bar.file.value == f"{NAME[6:]}-nvfp4.safetensors"
    panel._measure.value = "mxfp4"
    settled(panel)
    assert bar.file.value.endswith("-quark-2.safetensors")
    (start / "out").mkdir()
    assert f"Saved {start}/out/mine" in save(panel, ' "out/mine" ')
    panel._measure.value = "mxfp8"
    settled(panel)
    assert bar.file.value == f"{start}/out/{NAME[6:]}-mxfp8-quark.safetensors"
    assert f"Saved {start}/{NAME[6:]}-mxfp8" in save(panel, ".")


def test_a_bad_name_is_answered_and_nothing_is_written(panel, start):
    (start / "link").symlink_to(start / "model")
    before = set(start.rglob("*"))
    for name, words in {
        "": "Name the file",
        "   ": "Name the file",
        "~nobody-here/x": "no user&#39;s home folder",
        "missing/x": "there is no folder",
        "x" * 300: "cannot be written",
        "model/x.safetensors": "never written to",
        "link/x.safetensors": "never written to",
        "model": "never written to",
    }.items():
        assert words in save(panel, name), name
        assert "mi-stale" not in panel._dom_classes
    assert set(start.rglob("*")) == before


def test_from_inside_the_source_a_file_beside_it_is_offered(tmp_path, monkeypatch):
    folder = moe(layout="stacked").write(tmp_path / "model", seeded=True)
    monkeypatch.setenv(START_VARIABLE, str(folder))
    checkpoint = mi.open(folder)
    panel = settled(RequantPanel(checkpoint, module=checkpoint.expert(1, 2, "up")))
    save(panel)
    [path] = tmp_path.glob("*.safetensors")
    assert "model.layers.1.mlp.experts.2.up_proj.weight" in load_file(path)


def test_noise_is_not_saved():
    bar = settled(RequantPanel(moe().open()))._views.saving
    assert (bar.button.disabled, "Seeded noise is not saved" in html_of(bar)) == (True, True)


def test_a_sweeps_file_says_what_was_swept(start):
    panel = SweepPanel(MODEL.write(start / "model", seeded=True))
    panel._measure.value = "nvfp4"
    panel._run.click()
    assert f"Saved {start}/model-nvfp4.csv" in save(settled(panel))
    line = next(csv.DictReader((start / "model-nvfp4.csv").read_text().splitlines()))
    assert list(line)[-6:] == ["sampled", "reason", "source", "to", "recipe", "against"]
    assert list(line.values())[-4:] == [str(start / "model"), "nvfp4", "", ""]
    assert ("quark" in html_of(panel._views), '"recipe": null' in panel.result.to_json()) == (False, True)
