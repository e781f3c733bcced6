"""The plain functions behind the Requant and Routing tabs."""

import json

import pytest
import torch
from safetensors.torch import load_file

import moe_inspector as mi
from moe_inspector.codecs.encode import ENCODINGS
from moe_inspector.codecs.recipes import RECIPES
from moe_inspector.model.scheme import MXFP8
from moe_inspector.studies.requant import study_requant
from moe_inspector.studies.requant_views import look_closely
from moe_inspector.studies.router import Router, load_router
from moe_inspector.studies.routing import study_routing
from moe_inspector.studies.split import split_for, ways_of
from moe_inspector_widgets import selection
from tests.builders import LINEARS, moe, quark
from tests.packers import compressed_tensors

NOISE = torch.randn(256, 384, generator=torch.Generator().manual_seed(0))


def test_the_widgets_offer_every_format_and_recipe():
    assert (set(selection.TARGET_FORMATS), set(selection.RECIPE_NAMES)) == (set(ENCODINGS), set(RECIPES))
    assert all(selection.takes_recipe(name) == each.takes_recipe for name, each in ENCODINGS.items())


@pytest.mark.parametrize("to", selection.TARGET_FORMATS)
def test_a_close_look_counts_every_weight_and_finds_the_outlier(to):
    values = NOISE[:200, :300].clone()
    values[150, 290:292] = torch.tensor([1000.0, 613.0])
    source = mi.Quantized(scheme=mi.Scheme("fp32"), shape=(200, 300), codes=values)
    close = look_closely(source, mi.requantize(values, to=to, backend="reference").quantized)
    assert close.usage.code_counts.sum() == close.usage.value_counts.sum() == 200 * 300
    assert divmod(int(close.tile_errors.argmax()), close.tile_errors.shape[1]) == (
        150 // close.tile[0],
        290 // close.tile[1],
    )


def test_a_result_is_converted_first_and_sharded_after():
    result = mi.requantize(torch.zeros(8, 3072), backend="reference").quantized
    stacked = moe(layout="stacked").open()
    down, up = stacked.expert(1, 0, "down"), stacked.expert(1, 0, "up")
    assert split_for(result, down, 4) == ([8, 384], [8, 24], None)
    assert split_for(result, up, 4) == ([2, 1536], [2, 96], None)
    assert "cuts a block of 32" in split_for(result, down, 64).problem
    assert split_for(result, stacked.expert(1, 0, "gate_up"), 8).problem == "4 does not split 8 ways"


def test_a_launch_cuts_experts_less_with_ep_and_never_cuts_a_router():
    checkpoint, launch = moe().open(), mi.Target(engine="sglang", gpu="h100", tp=4, ep=2)
    names = ("mlp.experts.3.down_proj", "self_attn.o_proj", "mlp.gate")
    modules = [checkpoint.modules[f"model.layers.1.{name}"] for name in names]
    assert [ways_of(checkpoint, module, launch) for module in modules] == [2, 4, 1]
    assert [ways_of(checkpoint, module, 4) for module in modules] == [4, 4, 1]


@pytest.mark.parametrize("to", selection.TARGET_FORMATS)
def test_a_saved_result_opens_again_and_is_never_overwritten(tmp_path, to):
    result, path = mi.requantize(NOISE, to=to, backend="reference").quantized, tmp_path / "one.safetensors"
    result.save(path, name="m")
    saved = path.read_bytes()
    assert all(name.startswith("m.weight") for name in load_file(path))
    if result.scheme.integer:  # Words do not show their bit width without a config.
        config = {"quantization_config": compressed_tensors(group=result.scheme.block[1])}
        (tmp_path / "config.json").write_text(json.dumps(config))
    assert torch.equal(mi.read(mi.open(path), "m").dequantize(), result.dequantize())
    with pytest.raises(mi.Error, match="never overwritten"):
        result.save(path, name="other")
    assert path.read_bytes() == saved
    assert {file.name for file in tmp_path.iterdir()} - {"config.json"} == {path.name}


def test_gain_shows_the_shrinking_that_sqnr_hides():
    checkpoint = moe(hidden=512, width=256).store(LINEARS, MXFP8).declare(quark(MXFP8)).open()
    study = study_requant(checkpoint, checkpoint.expert(1, 0, "down"), overlay="all recipes", backend="reference")
    by_recipe = {version.recipe: version.figures for version in study.versions}
    cuda, rocm = by_recipe["sglang-cuda"], by_recipe["sglang-rocm"]
    assert study.synthetic
    assert cuda.gain < 0.96 < rocm.gain
    assert abs(cuda.sqnr_db - rocm.sqnr_db) < 1


def test_a_routing_study_uses_the_checkpoints_own_router(tmp_path):
    model, name = moe(), "model.layers.1.mlp.gate"
    study = study_routing(load_router(mi.open(model.write(tmp_path, seeded=True)), name), NOISE[:, :128] / 8)
    expected = (NOISE[:, :128] @ torch.from_numpy(model.values(name)).T).topk(2).indices
    assert study.load.tolist() == torch.bincount(expected.flatten()).tolist()
    assert (study.seeded_inputs, study.router.synthetic) == (False, False)


def test_dead_experts_margins_and_what_a_last_column_implementation_does():
    router = Router(mi.Routing(top_k=1, scoring="sigmoid", shared=2), torch.eye(4), None, None, synthetic=False)
    logits = torch.tensor([[2.0, 0.0, -1.0, -1.0], [0.0, 0.5, -1.0, -1.0]])
    study = study_routing(router, logits, backend="reference")
    assert study.dead_experts == [2, 3]
    torch.testing.assert_close(study.margins, torch.tensor([2.0, 0.5]).sigmoid() - 0.5)
    assert study.routes.ids.tolist() == [[0, 4, 5], [1, 4, 5]]
    assert study.last_column_only.ids[:, :2].tolist() == [[0, 1], [1, 0]]
    with pytest.raises(mi.Error, match=r"shape \[..., 4\]"):
        study_routing(router, torch.zeros(2, 5))
