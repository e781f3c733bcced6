"""What vLLM allocates for each scheme, and what its kernels ask of a rank's share."""

import math
from dataclasses import replace

from moe_inspector.dialects.declaration import Spec
from moe_inspector.engines.launch import Buffer, Launch, Need, Remark
from moe_inspector.engines.naming import usual_buffer
from moe_inspector.engines.vllm.flags import uses_aiter
from moe_inspector.engines.vllm.models import record_of
from moe_inspector.model.module import Group
from moe_inspector.model.scheme import Scheme

_Q = "model_executor/layers/quantization"
_ORACLE = "model_executor/layers/fused_moe/oracle"
_CT_MOE = f"{_Q}/compressed_tensors/compressed_tensors_moe/compressed_tensors_moe"
_GATE_AND_UP = "The output_size of gate's and up's weight = {size} is not divisible by"


def allocate(launch: Launch, spec: Spec, group: Group) -> Buffer:
    scheme = spec.weights
    if scheme is None or not scheme.quantized or scheme.block is None:
        return Buffer()
    buffer = usual_buffer(launch, scheme)
    if _is_weight_only(launch, scheme):
        buffer = replace(buffer, reads_input_scales=False)
    if group.role != "routed":
        return replace(buffer, needs=_linear_needs(launch, scheme, group))
    if scheme.integer:
        return _integer_experts(launch, spec, scheme, buffer)
    if _is_weight_only(launch, scheme):
        message = f"{launch.gpu} has no {scheme.element} arithmetic, so vLLM runs a weight-only kernel."
        place = (
            f"{_ORACLE}/fp8.py::select_fp8_moe_backend"
            if scheme.bits == 8
            else f"{_ORACLE}/nvfp4.py::select_nvfp4_moe_backend"
        )
        buffer = replace(buffer, remark=Remark("kernel-fallback", message, "None is needed.", "", place, "fallback"))
    return _fp8_experts(launch, scheme, buffer) if scheme.bits == 8 else _fp4_experts(launch, scheme, buffer)


def _is_weight_only(launch: Launch, scheme: Scheme) -> bool:
    least = 100 if scheme.global_scale else 89 if scheme.element == "fp8_e4m3" else 0
    return not launch.gpu.rocm and launch.gpu.capability < least


def _linear_needs(launch: Launch, scheme: Scheme, group: Group) -> tuple[Need, ...]:
    step = (scheme.block or (1, 1))[1]
    if step <= 1 or getattr(launch.ways, group.role, 1) == 1 or group.role in record_of(launch.model).pads:
        return ()
    if scheme.element == "fp8_e4m3":
        expect = "Weight input_size_per_partition = {size} is not divisible by weight quantization block_k"
        return (Need(step, "the FP8 block", "crash", expect, f"{_Q}/utils/fp8_utils.py::validate_fp8_block_shape"),)
    return (
        Need(step, "the quantization group", "crash", "", "distributed/utils.py::verify_group_size_divides_partition"),
    )


def _fp8_experts(launch: Launch, scheme: Scheme, buffer: Buffer) -> Buffer:
    step = max(scheme.block or (1,))
    if step <= 1:
        return buffer
    whole = Need(step, "the FP8 block", "crash", _GATE_AND_UP, f"{_Q}/utils/fp8_utils.py::validate_fp8_block_shape_moe")
    width = (launch.sizes.expert_width or 0) // launch.ways.routed
    if launch.method != "fp8" or width % step == 0:
        return replace(buffer, needs=(whole,))
    if launch.options.text("moe-backend", "auto") not in ("auto", "triton"):
        return replace(buffer, padding=step)
    refined = math.gcd(step, width, launch.sizes.hidden_size or 0)
    if refined < 32:
        return replace(buffer, needs=(whole,))
    if _is_weight_only(launch, scheme) or uses_aiter(launch):
        need = whole._replace(
            expect="No FP8 MoE backend supports", citation=f"{_ORACLE}/fp8.py::select_fp8_moe_backend"
        )
        return replace(buffer, needs=(need,), remark=None)
    message = (
        f"A rank's {width} is no multiple of {step}, so vLLM refines the scales to {refined}x{refined} and runs Triton."
    )
    place = f"{_ORACLE}/fp8.py::refine_fp8_moe_block_shape"
    return replace(
        buffer,
        remark=Remark(
            "kernel-fallback", message, "None is needed.", "FP8 MoE block scales refined from", place, "fallback"
        ),
    )


def _fp4_experts(launch: Launch, scheme: Scheme, buffer: Buffer) -> Buffer:
    if launch.method == "mxfp4":
        return replace(buffer, padding=128)
    step = (scheme.block or (1, 1))[1]
    return replace(buffer, needs=(Need(step, "the FP4 group", "silent", "", launch.engine.expert_loader),))


def _integer_experts(launch: Launch, spec: Spec, scheme: Scheme, buffer: Buffer) -> Buffer:
    group = max(1, (scheme.block or (1, 1))[1])
    if launch.method in ("gptq", "awq"):
        place = f"{_Q}/moe_wna16.py::create_weights"
        return replace(
            buffer, needs=(Need(min(group, 32), "the smallest group of moe_wna16", "crash", "AssertionError", place),)
        )
    if launch.method == "compressed-tensors" and spec.activations and scheme.bits == 4:
        place = f"{_CT_MOE}_w4a8_fp8.py::__init__"
        if group != 128:
            message = f"vLLM's W4A8 kernel takes groups of 128, and these are groups of {group}."
            expect = "Only group size 128 supported for W4A8 MoE"
            return replace(
                buffer, remark=Remark("no-kernel", message, "Quantize again with groups of 128.", expect, place)
            )
        return replace(
            buffer, needs=(Need(256, "the tile of the W4A8 kernel", "crash", "must be divisible by 256", place),)
        )
    expect = "WNA16 MoE with static group scales"
    return replace(
        buffer, needs=(Need(group, "the quantization group", "crash", expect, f"{_CT_MOE}_wna16.py::create_weights"),)
    )
