"""The figures of a trace, against those worked out from transformers' whole model."""

import gc
import json
import math

import pytest
import torch
from torchao.prototype.mx_formats.mx_tensor import to_dtype, to_mx

import moe_inspector as mi
from moe_inspector.render.figures.trace import layers_figure
from moe_inspector.render.studies.trace.words import blame
from moe_inspector.studies.trace import check_command
from tests.faults import edit, swap_gate_and_up
from tests.forward.models import IDS, their_logits, trace, whole_model
from tests.tiny_models import saved


def scaled(name, factor):
    return lambda tensors: tensors[name].mul_(factor)


def divergence(original, changed):
    p, q = (logits[:-1].log_softmax(-1) for logits in (original, changed))
    return float(torch.nn.functional.kl_div(q, p, log_target=True, reduction="batchmean"))


def calls_of(model, modules):
    """Each module's arguments, keywords and output in one run."""
    calls = []
    for module in modules:
        module.register_forward_hook(lambda _, *call: calls.append(call), with_kwargs=True)
    their_logits(model)
    return calls[: len(modules)]


def rounded(matrix):
    scales, codes = to_mx(matrix.contiguous(), torch.float4_e2m1fn_x2, 32)
    return to_dtype(codes, scales, torch.float4_e2m1fn_x2, 32, torch.float32)


def with_mxfp4_experts(folder, sparing=()):
    model = whole_model(folder)
    for at, layer in enumerate(model.model.layers):
        for stack in () if at in sparing else layer.mlp.experts.parameters():
            stack.copy_(torch.stack([rounded(matrix) for matrix in stack]))
    return model


@pytest.fixture(scope="module")
def mixtral(tmp_path_factory):
    return saved("mixtral", tmp_path_factory.mktemp("mixtral"), intermediate_size=32)


def test_alone_it_gives_perplexity_sizes_and_loads(original):
    found, model = trace(original), whole_model(original)
    assert found.perplexity == pytest.approx(float(model(IDS[None], labels=IDS[None]).loss.exp()), rel=1e-5)
    assert (found.tokens, found.kl, found.not_finite, found.worst_layer) == (40, None, None, None)
    for row, (_, _, output) in zip(found.layers, calls_of(model, model.model.layers), strict=True):
        assert row.peak == pytest.approx(float(output.abs().max()), rel=1e-4)
        assert row.rms == pytest.approx(float(output[0].square().mean(1).sqrt().quantile(0.5)), rel=1e-4)
    assert found.layers[0].loads == ()
    calls = calls_of(model, [layer.mlp.experts for layer in model.model.layers[1:]])
    for row, ((states, ids, _), _, _) in zip(found.layers[1:], calls, strict=True):
        assert list(row.loads) == ids.flatten().bincount(minlength=8).tolist()
        torch.testing.assert_close(found.hidden_states(row.layer), states, rtol=1e-3, atol=1e-4)


def test_a_broken_layer_is_blamed_and_the_later_ones_are_not(original, copy):
    found = trace(edit(copy, swap_gate_and_up), against=original)
    exact, broken = whole_model(original), whole_model(copy)
    theirs, ours = their_logits(exact), their_logits(broken)
    assert found.kl == pytest.approx(divergence(theirs, ours), rel=1e-4)
    assert found.top1_agreement == pytest.approx(float((theirs.argmax(1) == ours.argmax(1))[:-1].float().mean()))
    assert found.original_perplexity == pytest.approx(trace(original).perplexity)
    arguments, keywords, output = calls_of(exact, exact.model.layers)[1]
    errors = (broken.model.layers[1](*arguments, **keywords) - output).norm(dim=-1) / output.norm(dim=-1)
    assert [row.added_error for row in found.layers] == pytest.approx(
        [0, float(errors.square().mean().sqrt()), 0, 0], rel=1e-4, abs=0
    )
    assert found.worst_layer.layer == 1
    assert min(row.carried_error for row in found.layers[1:]) > 0.01
    assert [row.rerouted and row.rerouted > 0 for row in found.layers] == [None, 0, True, True]


def test_the_worst_expert_is_the_broken_one(original, copy):
    loads = trace(original).layers[2].loads
    expert = min((load, at) for at, load in enumerate(loads) if load)[1]
    row = trace(edit(copy, scaled(f"model.layers.2.mlp.experts.{expert}.up_proj.weight", 3)), against=original).layers[
        2
    ]
    assert row.worst_expert == expert
    assert row.expert_errors == pytest.approx([row.expert_errors[expert] * (at == expert) for at in range(8)], abs=1e-4)
    exact, broken = (
        calls_of(m, [m.model.layers[2].mlp.experts, m.model.layers[2]]) for m in map(whole_model, (original, copy))
    )
    sums, lengths = exact[0][2], exact[1][2][0].norm(dim=1, keepdim=True)
    due = ((broken[0][2] - sums) / lengths).norm() / (sums / lengths).norm()
    assert row.expert_errors[expert] == pytest.approx(float(due), rel=1e-3)


def test_rounding_alone_blames_nothing(original):
    found = trace(original, against=original, text=IDS.repeat(3))
    assert (found.kl, found.embedding_error, found.head_error, found.worst_layer) == (0, 0, 0, None)
    assert {(row.added_error, row.carried_error, row.worst_expert) for row in found.layers} == {(0, 0, None)}


@pytest.mark.parametrize(
    ("module", "words"), [("model.embed_tokens", "The embedding adds"), ("lm_head", "The final norm and the head add")]
)
def test_a_fault_outside_the_layers_is_not_blamed_on_one(original, copy, module, words):
    edit(edit(copy, scaled(f"{module}.weight", 1.5)), scaled("model.layers.1.self_attn.o_proj.weight", 1.01))
    found = trace(copy, against=original)
    assert sorted([found.embedding_error, found.head_error]) == pytest.approx([0, 0.5], abs=1e-4)
    assert found.worst_layer is None
    assert blame(found).startswith(f"{words} an error of 50.0%")
    assert "--values" in check_command(found)


def test_a_rotated_residual_stream_is_no_fault(original, copy):
    order = torch.randperm(64, generator=torch.Generator().manual_seed(0))

    def permute(tensors):
        for name, tensor in tensors.items():
            if name.endswith(("o_proj.weight", "down_proj.weight")):
                tensors[name] = tensor[order]
            elif not name.endswith("bias"):
                tensors[name] = tensor[..., order].contiguous()

    found = trace(edit(copy, permute), against=original)
    assert (found.kl, found.worst_layer, check_command(found)) == (0, None, None)
    assert "a rotation of the original's" in blame(found)
    assert found._repr_html_()
    assert layers_figure(found).data


def test_a_changed_router_reroutes_tokens(original, copy):
    edit(copy, lambda tensors: tensors["model.layers.3.mlp.gate.weight"][0].neg_())
    routes = [
        calls_of(m, [m.model.layers[3].mlp.experts])[0][0][1].sort().values for m in map(whole_model, (original, copy))
    ]
    changed = float((routes[0] != routes[1]).any(dim=1).float().mean())
    assert 0 < changed < 1
    assert [row.rerouted for row in trace(copy, against=original).layers] == pytest.approx([None, 0, 0, changed])


def test_a_requant_in_memory_is_that_of_torchao_and_so_is_the_gain(mixtral):
    found, exact = trace(mixtral, to="mxfp4", recipe="ocp", keep=2), their_logits(whole_model(mixtral))
    assert found.kl == pytest.approx(divergence(exact, their_logits(with_mxfp4_experts(mixtral))), rel=1e-3)
    spared = with_mxfp4_experts(mixtral, sparing=found.keep.layers)
    assert len(found.keep.layers) == 2
    assert found.keep.kl == pytest.approx(divergence(exact, their_logits(spared)), rel=1e-3)
    assert found.keep.kl < found.kl
    assert found.keep.extra_bytes == 2 * 8 * 3 * 32 * 64 * (4 - 17 / 32)


def test_layers_can_be_kept_by_their_own_divergence(mixtral):
    found, exact = trace(mixtral, to="mxfp4", recipe="ocp", keep_by="kl"), their_logits(whole_model(mixtral))
    models = (with_mxfp4_experts(mixtral, sparing={0, 1, 2, 3} - {layer}) for layer in range(4))
    due = [divergence(exact, their_logits(model)) for model in models]
    assert [row.kl for row in found.layers] == pytest.approx(due, rel=1e-3)
    assert found.keep.layers == (due.index(max(due)),)
    assert "KL alone" in found._repr_html_()


def test_all_also_covers_attention_and_dense_layers(original):
    experts, everything = (trace(original, to="nvfp4", quantize=each, keep=0) for each in ("experts", "all"))
    assert experts.layers[0].added_error < 1e-5 < 0.01 < everything.layers[0].added_error
    assert (experts.keep, experts.recipe) == (None, None)


def test_an_experts_output_error_is_measured_on_its_own_tokens(mixtral):
    found, model = trace(mixtral), whole_model(mixtral)
    experts = model.model.layers[2].mlp.experts
    (states, ids, _), _, _ = calls_of(model, [experts])[0]
    expert, checkpoint = int(ids[0, 0]), mi.open(mixtral)
    inputs = states[(ids == expert).any(dim=1)]

    def output(gate_up, down):
        gate, up = (inputs @ gate_up.T).chunk(2, dim=1)
        return (torch.nn.functional.silu(gate) * up) @ down.T

    gate_up, down = experts.gate_up_proj[expert], experts.down_proj[expert]
    exact = output(gate_up, down)
    due = [float((output(each, rounded(down)) - exact).norm() / exact.norm()) for each in (gate_up, rounded(gate_up))]
    error = found.output_error(checkpoint.expert(2, expert, "down"), to="mxfp4", recipe="ocp", backend="reference")
    assert (error.tokens, [error.this_matrix, error.whole_expert]) == (len(inputs), pytest.approx(due, rel=1e-3))
    with pytest.raises(mi.Error, match="not one routed expert"):
        found.output_error(checkpoint.modules["lm_head"], to="mxfp4")


@pytest.mark.parametrize(
    ("module", "layer"),
    [
        ("model.embed_tokens", None),
        ("model.layers.0.mlp.up_proj", 0),
        ("model.layers.2.self_attn.v_proj", 2),
        ("model.layers.3.post_attention_layernorm", 3),
        ("model.norm", None),
        ("lm_head", None),
    ],
)
def test_the_first_value_that_is_not_finite_is_placed(original, copy, module, layer):
    found = trace(edit(copy, scaled(f"{module}.weight", math.nan)), against=original)
    assert (found.not_finite.layer, found.not_finite.module, found.not_finite.token) == (layer, module, 0)
    document = json.loads(found.to_json())
    assert (document["perplexity"], document["kl"], document["top1_agreement"]) == (None, None, None)
    with pytest.raises(mi.Error, match=f"stop being finite in {module}"):
        trace(original, against=copy)


def test_an_expert_that_is_not_finite_is_named_with_its_first_token(original, copy):
    model = whole_model(original)
    ids = calls_of(model, [model.model.layers[1].mlp.experts])[0][0][1]
    first, expert = max((int((ids == each).any(dim=1).nonzero()[0]), each) for each in ids.unique().tolist())
    found = trace(edit(copy, scaled(f"model.layers.1.mlp.experts.{expert}.down_proj.weight", math.inf)))
    assert first > 0
    assert (found.not_finite.expert, found.not_finite.token) == (expert, first)
    assert (found.worst_layer.layer, found.worst_layer.worst_expert) == (1, expert)


def test_notes_say_what_the_figures_leave_out(copy):
    def change(tensors):
        tensors["model.layers.1.mlp.adapter.weight"] = torch.ones(4, 4)
        tensors["model.layers.1.self_attn.o_proj.bias"] = torch.ones(64)
        tensors["model.layers.2.self_attn.o_proj.bias"] = torch.zeros(64)
        tensors["model.layers.2.self_attn.o_proj.weight"] *= 1e6

    notes = " ".join(trace(edit(copy, change), text=IDS[:2]).notes)
    for words in ("compute is float32", "2 tokens are few", "No token reached", "in layer 2, which would overflow"):
        assert words in notes
    assert "no use for model.layers.1.mlp.adapter.weight and 1 more in" in notes


def test_progress_counts_layers_and_a_cancelled_trace_leaves_no_file(original, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    seen = []
    found = trace(original, to="mxfp4", progress=lambda *step: seen.append(step))
    assert list(dict.fromkeys(seen)) == [(done, 12) for done in range(13)]
    assert len(list(tmp_path.glob("moe-inspector-trace-*"))) == 1
    del found

    def cancel(done, _total):
        if done == 6:
            raise RuntimeError("stop")

    with pytest.raises(RuntimeError, match=r"^stop$"):
        trace(original, against=original, progress=cancel)
    gc.collect()
    assert not list(tmp_path.glob("moe-inspector-trace-*"))
