"""The streamed model against transformers' own, loaded whole."""

import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import moe_inspector as mi
from moe_inspector.forward.streaming import matrices
from moe_inspector.weights.windows import WeightReader
from tests.faults import edit
from tests.forward.models import IDS, assert_same_logits, configure, our_logits, their_logits, trace, whole_model
from tests.tiny_models import saved

LATENT = {"num_key_value_heads": 4, "head_dim": 16, "qk_rope_head_dim": 16}
ARCHITECTURES = {
    "deepseek_v3": LATENT,
    "gpt_oss": {"sliding_window": 8},
    "qwen3_moe": {},
    "qwen3_5_moe": {},
    "glm4_moe": {},
    "glm_moe_dsa": LATENT,
    "mixtral": {},
    "granitemoe": {"tie_word_embeddings": True},
    "llama4_text": {},
    "minimax_m3_vl_text": {},
    "nemotron_h": {},
    "jetmoe": {},
    "llama": {},
}
EXPORTS = sorted((Path(__file__).parents[3] / "shared" / "exports").glob("*/"))


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_logits_are_those_of_from_pretrained(model_type, tmp_path):
    folder = saved(model_type, tmp_path, **ARCHITECTURES[model_type])
    assert_same_logits(our_logits(folder), their_logits(whole_model(folder)))


def test_matrices_too_large_to_read_whole_give_the_same_logits(original, monkeypatch):
    for name, value in {"_WEIGHTS_READ_WHOLE": 2000, "_WEIGHTS_IN_A_BAND": 500, "_BLOCK_ROWS": 7}.items():
        monkeypatch.setattr(matrices, name, value)
    assert_same_logits(our_logits(original), their_logits(whole_model(original)))


@pytest.mark.parametrize(
    ("to", "dialect"),
    [("mxfp4", "quark"), ("nvfp4", "modelopt"), ("int4-g32", "gptq"), ("int4-g32", "awq"), ("fp8-block", "fp8")],
)
def test_a_quantized_checkpoint_gives_the_logits_of_its_decoded_weights(to, dialect, tmp_path):
    sizes = {"moe_intermediate_size": 32, "intermediate_size": 96}
    decoded, packed = (saved("qwen3_moe", tmp_path / name, **sizes) for name in ("decoded", "packed"))
    stored = load_file(decoded / "model.safetensors")
    chosen = [name for name in stored if re.search(r"layers\.1\..*_proj\.weight", name)]
    results = {name: mi.requantize(stored[name], to=to, backend="reference").quantized for name in chosen}

    def pack(tensors):
        for name, quantized in results.items():
            del tensors[name]
            quantized.save(tmp_path / name, name=name.removesuffix(".weight"), dialect=dialect)
            tensors.update(load_file(tmp_path / name))

    settings = {"quant_method": dialect, "bits": 4, "group_size": 32, "weight_block_size": [128, 128]}
    checkpoint = mi.open(configure(edit(packed, pack), quantization_config=settings))
    values = {name: mi.read(checkpoint, name.removesuffix(".weight")).dequantize() for name in chosen}
    assert all(0 < (values[name] - stored[name]).norm() < 0.2 * stored[name].norm() for name in chosen)
    edit(decoded, lambda tensors: tensors.update({name: each.contiguous() for name, each in values.items()}))
    assert_same_logits(our_logits(packed), their_logits(whole_model(decoded)))


def test_gpt_oss_with_its_experts_stored_one_by_one(tmp_path):
    folder = saved("gpt_oss", tmp_path)
    theirs = their_logits(whole_model(folder)).clone()

    def take_apart(tensors):
        for name in [name for name in tensors if ".experts." in name]:
            block, _, leaf = name.rpartition(".")
            kind = "bias" if leaf.endswith("bias") else "weight"
            for expert, values in enumerate(tensors.pop(name)):
                rows = values if kind == "bias" else values.T
                parts = {"down": rows} if leaf.startswith("down") else {"gate": rows[::2], "up": rows[1::2]}
                for projection, part in parts.items():
                    tensors[f"{block}.{expert}.{projection}_proj.{kind}"] = part.contiguous().clone()

    assert_same_logits(our_logits(edit(folder, take_apart)), theirs)


def test_a_scale_of_a_modules_input_is_applied(original, copy):
    def smooth(tensors):
        for module in ("model.layers.1.self_attn.o_proj", "model.layers.2.mlp.experts.3.down_proj"):
            scale = torch.linspace(0.25, 4, tensors[f"{module}.weight"].shape[1])
            tensors[f"{module}.weight"] /= scale
            tensors[f"{module}.pre_quant_scale"] = scale

    assert_same_logits(our_logits(edit(copy, smooth)), their_logits(whole_model(original)))


def test_each_expert_that_tokens_reach_is_read_once_and_no_other(original, copy, monkeypatch):
    reads, read = Counter(), WeightReader.matrix

    def counting(reader, group, expert):
        if group.role == "routed" and reader.checkpoint.source == str(copy):
            reads[group.layer, expert] += 1
        return read(reader, group, expert)

    monkeypatch.setattr(WeightReader, "matrix", counting)
    found = trace(copy, against=original, text=IDS[:2])
    reached = {(row.layer, expert) for row in found.layers for expert, load in enumerate(row.loads) if load}
    assert len(reached) < 3 * 8
    assert reads == dict.fromkeys(reached, len(["gate", "up", "down"]))


def test_every_backend_gives_the_same_figures(tmp_path, backend):
    folder = saved("mixtral", tmp_path, num_hidden_layers=1, intermediate_size=32)
    ours, plain = (trace(folder, to="mxfp4", text=IDS[:2], backend=each) for each in (backend, "reference"))
    assert ours.kl == pytest.approx(plain.kl, rel=1e-2)
    assert ours.perplexity == pytest.approx(plain.perplexity, rel=1e-4)


@pytest.mark.skipif(not EXPORTS, reason="The exporters' whole checkpoints are too large for the repository")
@pytest.mark.parametrize("export", EXPORTS, ids=lambda folder: folder.name)
def test_a_real_export_gives_the_logits_of_its_decoded_weights(export, tmp_path):
    checkpoint, stored = mi.open(export), load_file(export / "model.safetensors")
    original = export.with_name("bf16-" + checkpoint.config["model_type"].replace("_", "-"))

    def decoded(name):
        module = checkpoint.modules.get(name.removesuffix(".weight"))
        if module is None or not module.stored.quantized:
            return stored[name].float()
        if module.experts is None:
            return mi.read(checkpoint, module).dequantize()
        return torch.stack([mi.read(checkpoint, module, expert=each).dequantize().T for each in range(module.experts)])

    shutil.copyfile(original / "config.json", tmp_path / "config.json")
    tensors = {name: decoded(name).contiguous() for name in mi.open(original).contents.tensors}
    save_file(tensors, tmp_path / "model.safetensors")
    assert_same_logits(our_logits(export, IDS[:12]), their_logits(whole_model(tmp_path), IDS[:12]))
