"""What only SGLang's source shows, and whether a fix passes."""

import pytest

import moe_inspector as mi
from tests.test_sglang_loader import checkpoint


def check(name, gpu="h100", **launch):
    return mi.check(checkpoint(name), mi.Target(engine="sglang", gpu=gpu, **launch))


@pytest.mark.parametrize(("ep", "outcome"), [(1, "loads"), (2, "crashes")])
def test_the_triton_kernel_runner_has_no_expert_parallelism(ep, outcome):
    assert check("gpt-oss-120b-mxfp4", tp=2, ep=ep, flags=("--moe-runner-backend", "triton_kernel")).outcome == outcome


@pytest.mark.parametrize(("override", "is_missing"), [("{}", True), ('{"moe_layer_freq": 1}', False)])
def test_a_required_key_may_come_from_the_override_flag(override, is_missing):
    report = check("export-compressed-tensors-w4a16-as-written", flags=("--json-model-override-args", override))
    assert any(finding.rule == "config-key-required" for finding in report.findings) == is_missing


def test_an_unknown_architecture_is_not_held_to_one_runners_tile():
    flags = ("--json-model-override-args", '{"architectures": ["UnheardOfForCausalLM"]}')
    assert check("minimax-m2-nvfp4", "b200", tp=16, flags=flags).outcome == "not checked"
