"""The two samples that have weights."""

import shlex
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import moe_inspector as mi
from moe_inspector.sources.bundled import SAMPLES_WITH_WEIGHTS, original_of, sample_names, sample_path
from moe_inspector.studies.router import load_router
from moe_inspector.studies.trace import check_command

ORIGINAL, EXPORT = "sample:tiny-moe", "sample:tiny-moe-nonsense"
FAULTY_LAYER = 3


def test_only_the_export_has_an_original():
    assert {name: original_of(f"sample:{name}") for name in sample_names() if original_of(f"sample:{name}")} == {
        "tiny-moe-nonsense": ORIGINAL
    }
    assert original_of("tiny-moe-nonsense") is None


def test_they_are_small():
    assert sum(file.stat().st_size for name in SAMPLES_WITH_WEIGHTS for file in sample_path(name).iterdir()) < 2.7e6


def test_the_values_of_the_original_are_sound():
    assert mi.check(ORIGINAL, values=True).findings == []


def test_the_fault_is_traced_named_and_undone(tmp_path):
    before = mi.trace(EXPORT, against=ORIGINAL)
    assert before.worst_layer.layer == FAULTY_LAYER
    assert "--against=sample:tiny-moe" in check_command(before)
    assert before.perplexity > 1.5 * before.original_perplexity

    plan = mi.repair(EXPORT, against=ORIGINAL)
    [finding] = plan.before.findings
    assert (finding.rule, finding.severity, list(finding.layers)) == ("unlike-original", "error", [FAULTY_LAYER])
    assert "nibbles" in finding.message

    written = plan.write(tmp_path / "repaired")
    assert (written.after.findings, written.lossy) == ([], False)
    assert mi.trace(written.written).perplexity < 1.1 * before.original_perplexity


def test_the_export_is_the_original_rounded_by_torchao_but_for_the_swapped_nibbles():
    from torchao.prototype.mx_formats.config import ScaleCalculationMode
    from torchao.prototype.mx_formats.mx_tensor import to_mx

    original, export = (load_file(sample_path(name) / "model.safetensors") for name in SAMPLES_WITH_WEIGHTS)
    swapped = set()
    for name, weight in original.items():
        if name in export:
            assert torch.equal(export[name], weight)
            continue
        scales, codes = to_mx(weight.float(), torch.float4_e2m1fn_x2, 32, ScaleCalculationMode.EVEN)
        assert torch.equal(export[f"{name}_scale"], scales.view(torch.uint8))
        if not torch.equal(stored := export[f"{name}_packed"], codes):
            assert torch.equal(stored << 4 | stored >> 4, codes)
            swapped.add(name.partition(".mlp.")[0])
    assert swapped == {f"model.layers.{FAULTY_LAYER}"}


def test_suggested_commands_run_and_write_into_the_working_directory(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, *arguments = shlex.split(mi.check(EXPORT, against=ORIGINAL).repair_command)
    assert run(*arguments)[0] == 0
    assert [path.name for path in tmp_path.iterdir()] == ["tiny-moe-nonsense-repaired"]


def test_no_launch_names_a_sample_as_its_model():
    command = mi.repair(ORIGINAL, mi.Target(engine="vllm", gpu="h100")).command
    assert shlex.split(command)[:3] == ["vllm", "serve", "MODEL"]


def test_a_sample_is_never_written_to(tmp_path):
    plan, folder = mi.repair(ORIGINAL), sample_path("tiny-moe")
    with pytest.raises(mi.Error, match="never written to"):
        plan.write(folder / "copy")
    copy = Path(plan.write(tmp_path / "copy").written)
    assert not any((copy / file.name).samefile(file) for file in folder.iterdir())


def test_our_topk_routes_a_text_as_transformers_does_with_the_trained_biases():
    original = mi.open(ORIGINAL)
    trace = mi.trace(original)
    for module in original.routers:
        router = load_router(original, module.name)
        _, ids = mi.topk(router.logits(trace.hidden_states(module.layer)), router.routing, bias=router.ranking_bias)
        assert ids.flatten().bincount().tolist() == [*trace.layers[module.layer].loads, trace.tokens]


def test_a_sample_lends_its_tokenizer():
    assert mi.trace(ORIGINAL, text="The borrow checker", tokenizer=EXPORT).tokens > 2
