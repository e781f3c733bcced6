"""Whether vLLM fuses the shared expert. It is opt-in and ROCm only, and judged from the config for each layer."""

from moe_inspector.engines.launch import Fusion, Launch
from moe_inspector.engines.pipeline import spec_for
from moe_inspector.engines.vllm.flags import FUSION, uses_aiter
from moe_inspector.engines.vllm.models import record_of

_COMPATIBLE = "model_executor/layers/quantization/utils/config_utils.py::is_shared_expert_quant_fse_compatible"
_ALL_LAYERS = "model_executor/layers/fused_moe/utils.py::is_model_fused_shared_expert_compatible"


def decide_fusion(launch: Launch, stack: str) -> Fusion:
    model = record_of(launch.model)
    if model.fuses == "never":
        return Fusion(0, "this architecture never does", model.loader.partition("::")[0])
    if not (launch.gpu.rocm and launch.options.is_on(FUSION)):
        return Fusion(0, f"it needs ROCm and {FUSION}=1", _ALL_LAYERS)
    if not uses_aiter(launch) if model.fuses == "with aiter" else launch.ways.experts > 1:
        return Fusion(0, f"this architecture fuses only {model.fuses}", _ALL_LAYERS)
    weights = launch.declaration.default.weights
    is_block_fp8 = launch.method == "fp8" and weights and weights.block and min(weights.block) > 0
    has_fp4_experts = "routed" in launch.declaration.role_defaults
    if has_fp4_experts or not (is_block_fp8 or launch.method in (None, "quark", "modelopt_mxfp8")):
        return Fusion(0, f"it does not fuse under this {launch.method} config", _COMPATIBLE)
    routed = {group.layer: spec_for(launch, group) for group in launch.groups("routed", stack=stack)}
    unlike = {g.layer for g in launch.groups("shared", stack=stack) if spec_for(launch, g) != routed.get(g.layer)}
    if not unlike:
        return Fusion(
            max(1, launch.sizes.shared_experts), f"{FUSION} is set", _COMPATIBLE, "compares only what the config says"
        )
    if unlike != set(routed):
        launch.refuse(
            "flag-conflict",
            f"{FUSION} is set, but the config lets only {len(routed) - len(unlike)} of {len(routed)} MoE layers fuse.",
            fix=f"Unset {FUSION}.",
            expect="Fused shared experts must be enabled for all MoE layers",
            citation=_ALL_LAYERS,
        )
    return Fusion(0, "the config gives shared and routed experts different schemes", _COMPATIBLE)
