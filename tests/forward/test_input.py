"""Texts and tokenizers as people bring them, and checkpoints that cannot be traced."""

import json
import os
import shutil

import numpy as np
import pytest
import torch

import moe_inspector as mi
from moe_inspector.forward.text import DEFAULT_TEXT
from moe_inspector.kernels import backends
from moe_inspector.weights.windows import WeightReader
from tests.faults import edit
from tests.forward.models import IDS, configure, trace
from tests.sources.mock_hub import REPO, SECOND
from tests.sources.test_hub import fresh_cache, hub  # noqa: F401
from tests.tiny_models import VOCABULARY, save_tokenizer, saved

TEXT = "a river\nrises"
TEXT_IDS = [VOCABULARY[character] for character in TEXT]


def without_tokenizer(folder):
    for file in folder.glob("tokenizer*"):
        file.unlink()
    return folder


def test_a_text_a_file_and_token_ids_agree(original, tmp_path):
    from_windows = "\ufeff" + TEXT.replace("\n", "\r\n")
    (tmp_path / "notepad.txt").write_bytes(from_windows.encode())
    (tmp_path / "ids.json").write_text(json.dumps(TEXT_IDS))
    texts = [
        tmp_path / "ids.json",
        TEXT,
        from_windows,
        tmp_path / "notepad.txt",
        TEXT_IDS,
        np.array(TEXT_IDS),
        torch.tensor([TEXT_IDS]),
    ]
    assert len({trace(original, text=text).perplexity for text in texts}) == 1
    assert trace(original, text=TEXT, tokens=3).perplexity == trace(original, text=TEXT_IDS[:3]).perplexity


def test_the_default_text_fills_the_default_number_of_tokens(original):
    assert len(DEFAULT_TEXT.read_text(encoding="utf-8").split(" ")) > trace(original, text=None).tokens == 256


def test_a_tokenizer_can_be_borrowed(original, copy, tmp_path):
    due, lender = trace(original, text=TEXT).perplexity, save_tokenizer(tmp_path / "only a tokenizer")
    with pytest.raises(mi.Error, match=r"has no tokenizer.*--tokenizer"):
        trace(without_tokenizer(copy), text=TEXT)
    for options in ({"tokenizer": lender}, {"tokenizer": lender / "tokenizer.json"}, {"against": original}):
        # A comparison runs a batch of two, whose sums round otherwise.
        assert trace(copy, text=TEXT, **options).perplexity == pytest.approx(due, rel=1e-5)


def test_weights_and_a_tokenizer_come_from_the_hub(original, copy, hub):  # noqa: F811
    shutil.copytree(original, hub.root / SECOND)
    hub.refs["main"] = SECOND
    due = trace(original, text=TEXT).perplexity
    assert trace(REPO, text=TEXT).perplexity == due
    assert trace(without_tokenizer(copy), text=TEXT, tokenizer=REPO).perplexity == due


def test_a_full_gpu_gives_way_to_the_cpu_unless_it_was_asked_for(original, monkeypatch):
    due, read, failures = trace(original).perplexity, WeightReader.matrix, []

    def filling(reader, group, expert):
        if group.layer == 2 and failures:
            raise failures.pop()
        return read(reader, group, expert)

    monkeypatch.setattr(backends, "choose", lambda name, home: ("gpu" if name == "auto" else name, home))
    monkeypatch.setattr(WeightReader, "matrix", filling)
    failures.append(torch.OutOfMemoryError("CUDA out of memory"))
    with pytest.warns(RuntimeWarning, match="memory is full"):
        found = trace(original, backend="auto")
    assert (found.perplexity, "memory is full" in found.notes[-1]) == (due, True)
    failures.append(torch.OutOfMemoryError("CUDA out of memory"))
    with pytest.raises(mi.Error, match="memory is full"):
        trace(original, backend="gpu")


def test_no_code_of_the_checkpoint_runs(original, copy, tmp_path):
    (copy / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = dict.fromkeys(("AutoConfig", "AutoModelForCausalLM"), "own.Own")
    configure(copy, auto_map=classes, attn_implementation="someone/kernel", _attn_implementation="someone/kernel")
    assert trace(copy, text=TEXT).perplexity == trace(original, text=TEXT).perplexity
    own = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", None]}}
    (copy / "tokenizer_config.json").write_text(json.dumps(own))
    (copy / "tokenizer.json").rename(copy / "tokenizer.model")
    with pytest.raises(mi.Error, match=r"tokenizer of .* cannot be used"):
        trace(copy, text=TEXT)
    with pytest.raises(mi.Error, match=r"OwnForCausalLM cannot be traced: transformers [\d.]+ does not have it"):
        trace(configure(copy, model_type="own", architectures=["OwnForCausalLM"]))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("model_type", ["own", "mixtral"])
def test_the_class_counts_and_not_a_borrowed_model_type(original, copy, model_type):
    assert trace(configure(copy, model_type=model_type)).perplexity == trace(original).perplexity


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"text": " \n"}, "text is empty"),
        ({"text": "a"}, "at least 2 tokens"),
        ({"text": [1, 500]}, "token 500, but the vocabulary .* ends at 127"),
        ({"text": [1, -1]}, "token -1"),
        ({"text": [1.5, 2]}, "whole numbers"),
        ({"text": ["the", "river"]}, "whole numbers"),
        ({"text": [[1, 2], [3, 4]]}, "one sequence"),
        ({"text": 7}, "text must be"),
        ({"tokens": 1}, "at least 2"),
        ({"text": TEXT, "tokenizer": "nowhere"}, "neither a folder nor a Hub id"),
        ({"text": TEXT, "tokenizer": " "}, "A folder or a Hub id is needed, not ' '"),
        ({"to": "fp5"}, "to must be one of"),
        ({"to": "mxfp4", "against": "x"}, "not both"),
        ({"to": "mxfp4", "keep": 3}, "less than the 3 layers"),
        ({"to": "mxfp4", "quantize": "some"}, "experts or all"),
        ({"to": "mxfp4", "keep_by": "luck"}, "error or kl"),
        ({"keep": 1}, "no format"),
        ({"against": "sample:deepseek-v3-fp8"}, "holds no weights"),
        ({"backend": "tpu"}, "backend must be"),
    ],
)
def test_a_wrong_argument_is_named(original, options, words):
    with pytest.raises(mi.Error, match=words):
        trace(original, **options)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "latin-1"])
def test_a_file_in_another_encoding_is_refused(original, tmp_path, encoding):
    (tmp_path / "text").write_text(TEXT + " é" * (encoding == "latin-1"), encoding=encoding)
    with pytest.raises(mi.Error, match="Save it as UTF-8"):
        trace(original, text=tmp_path / "text")


ROTATION = {"config_groups": {"R4": {"type": "hadamard", "apply": [{"targets": ["down_proj"], "location": "input"}]}}}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"num_hidden_layers": 10**9}, "1,000,000,000 layers, but 4 are stored"),
        ({"moe_intermediate_size": 25}, r"is \[24, 64\].* by the config an expert's gate_up is \[50, 64\]"),
        ({"num_key_value_heads": 4}, r"k_proj.weight is stored as \[32, 64\], but by the config it is \[64, 64\]"),
        ({"hidden_act": "nothing"}, "transformers cannot build Glm4MoeForCausalLM"),
        ({"quantization_config": {"quant_method": "compressed-tensors", "transform_config": ROTATION}}, "rotate"),
    ],
)
def test_a_config_that_does_not_fit_is_named(copy, keys, words):
    with pytest.raises(mi.Error, match=words):
        trace(configure(copy, **keys))


@pytest.mark.parametrize(
    ("lost", "words"),
    [
        ("model.layers.2.mlp.gate.e_score_correction_bias", "needs model.layers.2.mlp.gate.e_score_correction_bias"),
        ("model.layers.1.mlp.experts.{}.up_proj.weight", r"reaches expert \d of layer 1, whose up is not stored"),
    ],
)
def test_a_lost_tensor_is_never_made_up(original, copy, lost, words):
    loads = trace(original).layers[1].loads
    with pytest.raises(mi.Error, match=words):
        trace(edit(copy, lambda tensors: tensors.pop(lost.format(loads.index(max(loads))))))


def test_codes_without_their_scales_are_not_taken_for_weights(copy):
    name = "model.layers.1.self_attn.q_proj.weight"
    edit(copy, lambda tensors: tensors.update({name: tensors[name].to(torch.float8_e4m3fn)}))
    with pytest.raises(mi.Error, match="q_proj cannot be decoded: it has no scales"):
        trace(copy)


def test_a_shard_that_is_short_or_changes_is_an_error(copy):
    shard = copy / "model.safetensors"
    with pytest.raises(mi.Error, match="has changed since it was opened"):
        trace(copy, progress=lambda *_: os.utime(shard, (1, 1)))
    os.truncate(shard, shard.stat().st_size - 8)
    with pytest.raises(mi.Error, match=r"model.safetensors of .* cannot be read: it is damaged"):
        trace(copy)


def test_another_model_cannot_be_the_original(original, tmp_path):
    with pytest.raises(mi.Error, match="it has 2 layers, not 4"):
        trace(original, against=saved("glm4_moe", tmp_path, num_hidden_layers=2), text=IDS)
