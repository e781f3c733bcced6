"""Which kernel takes integer experts, and what it asks of a rank's share."""

from dataclasses import replace

from moe_inspector.dialects.declaration import Spec
from moe_inspector.engines.launch import Buffer, Launch, Need, Remark
from moe_inspector.engines.vllm.fp8_experts import fallback
from moe_inspector.model.scheme import WHOLE, Scheme

_Q = "model_executor/layers/quantization"
_SELECT = "model_executor/layers/fused_moe/oracle/int_wna16.py::select_wna16_moe_backend"
CT_MOE = f"{_Q}/compressed_tensors/compressed_tensors_moe/compressed_tensors_moe"


def misses_marlin(launch: Launch, group: int) -> bool:
    """Whether GPTQ or AWQ experts go to moe_wna16."""
    width = (launch.sizes.expert_width or 0) // launch.ways.routed
    is_misshapen = group not in (WHOLE, 32, 64, 128) or width % group or (launch.sizes.hidden_size or 0) % 128
    return launch.gpu.rocm or bool(is_misshapen) or launch.options.text("quantization") == "moe_wna16"


def integer_experts(launch: Launch, spec: Spec, scheme: Scheme, buffer: Buffer) -> Buffer:
    group = (scheme.block or (1, WHOLE))[1]
    if launch.method in ("gptq", "awq"):
        return _marlin_or_wna16(launch, group, buffer)
    if launch.method != "compressed-tensors":
        launch.cannot_tell(f"vLLM's kernels for {scheme} experts under {launch.method}")
        return buffer
    if spec.activations is None:
        return _weight_only(launch, scheme, max(1, group), buffer)
    if scheme.bits == 4 and not spec.activations.integer:
        return _w4a8(scheme, group, buffer)
    if scheme.bits != 8:
        launch.cannot_tell(f"vLLM's kernels for {scheme} experts with {spec.activations} activations")
    elif spec.static or scheme.block != (1, WHOLE):
        message = "vLLM takes int8 experts only with a scale for each channel and dynamic activations."
        expect = "Unsupported FusedMoe scheme" if spec.static or group != WHOLE else "For INT8 Fused MoE layers"
        remark = Remark("no-kernel", message, "Quantize again that way.", expect, f"{CT_MOE}.py::get_moe_method")
        return replace(buffer, remark=remark)
    return buffer


def _marlin_or_wna16(launch: Launch, group: int, buffer: Buffer) -> Buffer:
    if not misses_marlin(launch, group):
        return replace(buffer, padding=max(64, group))
    smallest = max(1, min(group, 32))
    need = Need(
        smallest, "the smallest group of moe_wna16", "crash", "AssertionError", f"{_Q}/moe_wna16.py::create_weights"
    )
    message = f"Marlin does not take this launch on {launch.gpu.name}, so vLLM runs moe_wna16."
    remark = fallback(message, "Falling back to Moe WNA16 kernels", f"{_Q}/auto_{launch.method}.py::get_quant_method")
    return replace(buffer, needs=(need,), remark=None if launch.options.text("quantization") == "moe_wna16" else remark)


def _weight_only(launch: Launch, scheme: Scheme, group: int, buffer: Buffer) -> Buffer:
    place = f"{CT_MOE}_wna16.py::create_weights"
    need = Need(group, "the quantization group", "crash", "WNA16 MoE with static group scales", place)
    if (hidden := launch.sizes.hidden_size or 0) % group:
        message, fix = (
            f"The hidden size, {hidden}, is no multiple of the group, {group}.",
            "Quantize again with a group that divides it.",
        )
        return replace(buffer, remark=Remark("no-kernel", message, fix, "WNA16 MoE requires hidden_size", place))
    buffer, message = replace(buffer, needs=(need,)), f"Only the Humming kernels take experts of {scheme.bits} bits"
    if scheme.bits in (4, 8):
        return buffer
    if not launch.gpu.rocm and launch.gpu.capability >= 75:
        return replace(buffer, remark=fallback(f"{message}, so vLLM runs those.", "", _SELECT))
    message, fix = f"{message}, and they do not run on {launch.gpu}.", "Quantize the source model again at 4 or 8 bits."
    return replace(buffer, remark=Remark("unsupported-bits", message, fix, "No WNA16 MoE backend supports", _SELECT))


def _w4a8(scheme: Scheme, group: int, buffer: Buffer) -> Buffer:
    file = f"{CT_MOE}_w4a8_fp8.py"
    if group == 128 and not scheme.zero_point:
        need = Need(256, "the tile of the W4A8 kernel", "crash", "must be divisible by 256", f"{file}::create_weights")
        return replace(buffer, needs=(need,))
    message = f"vLLM's W4A8 kernel takes symmetric groups of 128, and these are {scheme}, in groups of {group}."
    expect = "" if scheme.zero_point else "Only group size 128 supported for W4A8 MoE"
    fix = "Quantize again with symmetric groups of 128."
    return replace(buffer, remark=Remark("no-kernel", message, fix, expect, f"{file}::__init__"))
