"""`repair` from end to end: the plan, what it writes, and what it says."""

import json
import os
import shlex

import pytest
import torch
from safetensors.torch import load_file, save_file
from typer.testing import CliRunner

import moe_inspector as mi
from moe_inspector.cli import app
from moe_inspector.dry_runs.judging import loader_outcome
from moe_inspector.dry_runs.running import run_all
from moe_inspector.model.scheme import BF16, FP8_BLOCK
from moe_inspector.repairing import chosen_way
from tests import tiny_minimax
from tests.builders import LINEARS, fp8, moe
from tests.repairs.folders import files_in, state_of
from tests.tiny_minimax import AITER, SAMPLE

PLAIN = moe(layers=3, hidden=256, width=128).configure(architectures=["Glm4MoeForCausalLM"])
BLOCKS = PLAIN.store(LINEARS, FP8_BLOCK, scale_name="weight_scale_inv").declare(fp8())
ODD_EXPERT = BLOCKS.store("*.2.*.experts.3.*", BF16)
SHARED = "language_model.model.layers.1.block_sparse_moe.shared_experts.down_proj"


def command(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False, env={"COLUMNS": "300"})
    return result.exit_code, result.output


def kinds(plan):
    return [step.kind for step in plan.steps]


def test_both_ways_out_of_the_minimax_sample_load():
    plan = mi.repair(SAMPLE, AITER, allow_lossy=True)
    [other] = plan.alternatives
    assert kinds(plan) == ["add-flag", "rename-tensors", "retype-tensors"]
    assert kinds(other) == ["declare-scheme", "rename-tensors", "retype-tensors", "requantize"]
    assert [(way.after.outcome, way.after.fits, way.lossy) for way in (plan, other)] == [
        ("loads", True, False),
        ("loads", True, True),
    ]
    assert "shared expert" in plan.steps[1].text
    assert ["--disable-shared-experts-fusion" in way.command for way in (plan, other)] == [True, False]
    assert (plan.config_diff, "shared_experts" in other.config_diff) == ("", True)


@pytest.fixture(scope="module")
def minimax(tmp_path_factory):
    source = tiny_minimax.write(tmp_path_factory.mktemp("minimax") / "source")
    plan = mi.repair(source, AITER, allow_lossy=True)
    return source, [chosen_way(plan, way).write(source.with_name(f"way-{way}")) for way in (1, 2)]


def test_a_tiny_minimax_is_repaired_both_ways_and_keeps_its_values(minimax):
    source, (unfused, requantized) = minimax
    before, same, rounded = (
        mi.read(mi.open(folder), SHARED).dequantize() for folder in (source, unfused.written, requantized.written)
    )
    assert mi.check(source, AITER).outcome == "crashes"
    assert (unfused.after.outcome, requantized.after.outcome) == ("loads", "loads")
    assert torch.equal(before, same)
    decibels = 20 * torch.log10(before.norm() / (before - rounded).norm())
    assert requantized.steps[-1].sqnr_db == pytest.approx(float(decibels), abs=0.1)
    assert f"SQNR {requantized.steps[-1].sqnr_db:.1f} dB" in requantized.steps[-1].text
    assert mi.Target.from_command(unfused.command, gpu="mi355x").model == str(unfused.written)


@pytest.mark.skipif(not os.environ.get("SGLANG_PYTHON"), reason="set SGLANG_PYTHON to a Python that has SGLang")
def test_sglang_takes_both_repairs_of_a_tiny_minimax_with_nothing_dropped(minimax):
    source, ways = minimax
    launches = [(mi.open(source), AITER), (mi.open(source), ways[0].after.target)]
    launches += [(mi.open(way.written), way.after.target) for way in ways]
    runs = run_all(launches, os.environ["SGLANG_PYTHON"])
    assert list(map(loader_outcome, runs)) == ["crashes", "silently wrong", "loads", "loads"]
    assert [any(load.dropped for load in run.loads) for run in runs[1:]] == [True, False, False]


def test_lossy_steps_are_named_but_not_taken_unasked(tmp_path):
    source = ODD_EXPERT.write(tmp_path / "source", seeded=True)
    plan = mi.repair(source)
    assert (plan.steps, plan.alternatives, plan.ok) == ((), [], False)
    assert "(--allow-lossy), there is a way that gets further: Requantize routed expert 3" in plan.notes[-1]
    with pytest.raises(mi.Error, match=r"Nothing was written.*--allow-lossy"):
        plan.write(tmp_path / "result")
    assert command("repair", source, "-o", tmp_path / "result")[0] == 1
    assert not (tmp_path / "result").exists()


def test_the_command_that_check_suggests_repairs_the_checkpoint(tmp_path):
    source = ODD_EXPERT.write(tmp_path / "my model", seeded=True)
    target = mi.Target(
        engine="sglang", gpu="h100", flags=["--served-model-name", "it's $mine"], env={"SGLANG_USE_AITER": "0"}
    )
    report, before = mi.check(source, target), state_of(source)
    assert all(
        report.repair_command in text
        for text in (command("check", source, "--gpu=h100", "--launch", target.command())[1], report.to_markdown())
    )
    program, verb, *words = shlex.split(report.repair_command)
    status, printed = command(verb, "--format=json", *words)
    plan = json.loads(printed)
    assert (program, status, plan["written"], plan["after"]["outcome"]) == (
        "moe-inspector",
        0,
        f"{source}-repaired",
        "loads",
    )
    assert mi.Target.from_command(plan["command"], gpu="h100").flags[-1] == "it's $mine"
    assert state_of(source) == before


def test_lost_weights_are_said_to_be_gone_and_come_back_from_the_original(tmp_path):
    original = BLOCKS.write(tmp_path / "original", seeded=True)
    source = BLOCKS.without("*.2.*.experts.3.*").write(tmp_path / "source", seeded=True)
    lost = mi.repair(source, allow_lossy=True)
    assert (lost.ok, lost.steps, "gone" in " ".join(lost.notes)) == (False, (), True)
    assert mi.check(source).repair_command is None
    restored = mi.repair(source, against=original).write(tmp_path / "result")
    assert (kinds(restored), restored.ok, restored.after.evidence) == (
        ["copy-from-original"],
        True,
        ["headers", "values"],
    )
    assert not mi.diff(original, restored.written).changes


def test_a_lost_draft_comes_back_from_an_original_that_has_one_and_is_never_written_off(tmp_path):
    whole = moe(layers=2, draft=1).add("model.layers.2.eh_proj", 128, 256)
    original = whole.write(tmp_path / "original", seeded=True)
    source = whole.without("*.layers.2.*").write(tmp_path / "source", seeded=True)
    plan = mi.repair(source, against=original)
    assert (kinds(plan), plan.alternatives, plan.after.findings) == (["copy-from-original"], [], [])
    assert (mi.repair(source).steps, mi.repair(source, against=source).steps) == ((), ())


def test_what_can_be_mended_is_mended_beside_what_cannot(tmp_path):
    source = BLOCKS.without("*.2.*.experts.3.*").write(tmp_path / "source", seeded=True)
    tensors = load_file(source / "model.safetensors")
    save_file({f"_orig_mod.{name}": tensor.clone() for name, tensor in tensors.items()}, source / "model.safetensors")
    status, printed = command("repair", source, "-o", tmp_path / "result")
    assert (status, "1 step leaves 1 error" in printed) == (1, True)
    assert [finding.rule for finding in mi.check(tmp_path / "result").findings] == ["missing-experts"]


def test_a_change_to_the_launch_alone_gives_the_same_checkpoint(tmp_path):
    source = BLOCKS.write(tmp_path / "source", seeded=True)
    target = mi.Target.from_command("vllm serve /elsewhere --tensor-parallel-size 3", gpu="h100")
    plan = mi.repair(source, target)
    assert (kinds(plan), plan.bytes_to_write, "/elsewhere" in plan.command) == (["set-parallelism"], 0, True)
    written = plan.write(tmp_path / "result")
    assert files_in(source).items() < files_in(written.written).items()
    assert mi.Target.from_command(written.command, gpu="h100").model == str(written.written)


def test_a_plan_gives_no_way_to_read_weights_that_do_not_exist_yet(tmp_path):
    plan = mi.repair(ODD_EXPERT.write(tmp_path, seeded=True), allow_lossy=True)
    with pytest.raises(mi.NoWeights):
        mi.read(plan.after.checkpoint, "model.layers.2.mlp.experts.3.down_proj")


def test_the_outputs_show_the_steps_the_diff_and_the_other_way(tmp_path):
    source = BLOCKS.store("*.o_proj", BF16).configure(zz="<b>hf_" + "a1B2" * 9).write(tmp_path)
    for form in ("text", "markdown"):
        status, printed = command("repair", source, "--allow-lossy", f"--format={form}")
        assert status == 0
        for words in ("1. Exempt attention (o_proj) in layers 0-2", "+    ", "--way 2", "dB", "Nothing was written"):
            assert words in printed
        assert "a1B2" not in printed
    chosen = json.loads(command("repair", source, "--allow-lossy", "--way=2", "--format=json")[1])
    assert (chosen["way"], chosen["steps"][0]["lossy"], chosen["alternatives"][0]["way"]) == (2, True, 1)
    with pytest.raises(mi.Error, match=r"There is only way 1, and no way 2\. If you allow lossy steps"):
        command("repair", source, "--way=2")


def test_a_reply_leads_to_the_repair_if_the_checkpoint_is_at_fault():
    mismatch = (
        "RuntimeError: The size of tensor a (384) must match the size of tensor b (768) at non-singleton dimension 1"
    )
    assert "moe-inspector repair MODEL -o MODEL-repaired --engine sglang" in mi.explain(mismatch, SAMPLE).to_markdown()
    assert mi.explain("KeyError: 'layers.3.mlp.down_proj.weight_scale'").repair_command.startswith("moe-inspector")
    assert mi.explain("OSError: [Errno 98] Address already in use").repair_command is None
