"""What vLLM allocates for each scheme, and what its kernels ask of a rank's share."""

from dataclasses import replace

from moe_inspector.dialects.declaration import Spec
from moe_inspector.engines.launch import Buffer, Launch, Need, Remark
from moe_inspector.engines.naming import usual_buffer
from moe_inspector.engines.vllm.fp8_experts import fallback, fp8_experts
from moe_inspector.engines.vllm.integer_experts import CT_MOE, integer_experts
from moe_inspector.engines.vllm.models import record_of
from moe_inspector.model.module import Group
from moe_inspector.model.scheme import WHOLE, Scheme

_Q = "model_executor/layers/quantization"
_ORACLE = "model_executor/layers/fused_moe/oracle"
_CUT_BLOCK = (
    "Weight input_size_per_partition = {size} is not divisible by weight quantization block_k",
    f"{_Q}/utils/fp8_utils.py::validate_fp8_block_shape",
)
_CUT_GROUP = {
    "awq": ("The input size is not aligned with the quantized weight shape", f"{_Q}/auto_awq.py::create_weights"),
    "compressed-tensors": (
        "not a whole number of quant groups",
        "distributed/utils.py::verify_group_size_divides_partition",
    ),
}
_CUT_NVFP4 = "in features size is not multiple of 16", f"{_Q}/modelopt.py::KNvfp4Static"
_CUT_MX_SHARED = (
    "OCP MX shared expert cannot be tensor-parallelized",
    "model_executor/models/qwen3_next.py::_should_replicate_misaligned_shared_expert",
)


def allocate(launch: Launch, spec: Spec, group: Group) -> Buffer:
    scheme = spec.weights
    if scheme is None or not scheme.quantized or scheme.block is None:
        return Buffer()
    buffer = usual_buffer(launch, scheme)
    if launch.declaration.method == "mxfp8":  # It hands these to ModelOpt's method.
        buffer = replace(buffer, scales=("weight_scale", *record_of(launch.model).scale_aliases))
    if _is_weight_only(launch, scheme):
        buffer = replace(buffer, reads_input_scales=False)
    if group.role != "routed":
        return replace(buffer, needs=_linear_needs(launch, scheme, group))
    is_fp8 = scheme.element == "fp8_e4m3" and scheme.block != (1, 32)
    if not is_fp8 and (backend := launch.options.text("moe-backend", "auto")) != "auto":
        launch.cannot_tell(f"whether the {backend} backend takes these experts")
    if scheme.integer:
        return integer_experts(launch, spec, scheme, buffer)
    if is_fp8 and launch.method == "compressed-tensors" and spec.activations is None:
        return replace(buffer, remark=_weight_only_fp8(scheme))
    if _is_weight_only(launch, scheme):
        message = f"{launch.gpu} has no {scheme.element} arithmetic, so vLLM runs a weight-only kernel."
        name = "fp8" if scheme.bits == 8 else "nvfp4"
        buffer = replace(buffer, remark=fallback(message, "", f"{_ORACLE}/{name}.py::select_{name}_moe_backend"))
    return fp8_experts(launch, scheme, buffer) if scheme.bits == 8 else _fp4_experts(launch, scheme, buffer)


def _is_weight_only(launch: Launch, scheme: Scheme) -> bool:
    least = 100 if scheme.global_scale else 89 if scheme.element == "fp8_e4m3" else 0
    return not launch.gpu.rocm and launch.gpu.capability < least


def _weight_only_fp8(scheme: Scheme) -> Remark:
    """Scales by channel send it down the branch for packed integers."""
    expect = "For Fused MoE layers, only format" if scheme.block == (1, WHOLE) else "Unsupported FusedMoe scheme"
    message = "vLLM has no method for compressed-tensors FP8 experts whose activations are not quantized."
    fix = "Declare dynamic FP8 input_activations for them, which needs no calibration."
    return Remark("no-kernel", message, fix, expect, f"{CT_MOE}.py::get_moe_method")


def _linear_needs(launch: Launch, scheme: Scheme, group: Group) -> tuple[Need, ...]:
    (rows, step), model = scheme.block or (1, 1), record_of(launch.model)
    if step <= 1 or getattr(launch.ways, group.role, 1) == 1:
        return ()
    if scheme.element == "fp8_e4m3" and rows > 1:
        return () if group.role in model.pads else (Need(step, "the FP8 block", "crash", *_CUT_BLOCK),)
    failure = "", launch.engine.linear_loader
    if scheme.integer:
        failure = _CUT_GROUP.get(launch.method or "", failure)
    elif scheme.global_scale and launch.declaration.method == "modelopt":
        failure = _CUT_NVFP4
    elif launch.method == "quark" and scheme.scale == "e8m0" and group.role == "shared" and model.guards_mx_shared:
        failure = _CUT_MX_SHARED
    return (Need(step, "the quantization group", "crash", *failure),)


def _fp4_experts(launch: Launch, scheme: Scheme, buffer: Buffer) -> Buffer:
    # Some ROCm kernels round up to 256, so this is the least that MXFP4 costs.
    if launch.method == "mxfp4":
        return replace(buffer, padding=128)
    need = Need((scheme.block or (1, 1))[1], "the FP4 group", "silent", "", launch.engine.expert_loader)
    if scheme.global_scale:
        return replace(buffer, needs=(need,), padding=64 if _is_weight_only(launch, scheme) else 1)
    return replace(buffer, needs=(need,), padding=128 if launch.method == "fp8" else 1)
