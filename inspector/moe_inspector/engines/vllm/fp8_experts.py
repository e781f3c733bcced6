"""Which kernel takes FP8 experts, and what becomes of a block that a rank's share cuts through."""

import math
from dataclasses import replace

from moe_inspector.engines.launch import Buffer, Launch, Need, Remark
from moe_inspector.engines.vllm.flags import pins_deep_gemm, uses_aiter
from moe_inspector.model.findings import NO_FIX
from moe_inspector.model.scheme import WHOLE, Scheme

_Q = "model_executor/layers/quantization"
_ORACLE = "model_executor/layers/fused_moe/oracle/fp8.py"
_SELECT = f"{_ORACLE}::select_fp8_moe_backend"
_PINNED = "does not support the deployment configuration"
_GATE_AND_UP = "The output_size of gate's and up's weight = {size} is not divisible by"
_UNMODELLED = ("cutlass", "flashinfer_trtllm", "flashinfer_cutlass", "humming", "hpc")


def fp8_experts(launch: Launch, scheme: Scheme, buffer: Buffer) -> Buffer:
    step = max(scheme.block or (1,))
    if scheme.block == (1, 32):
        return _mxfp8(launch, buffer)
    if refusal := _method_refusal(launch, scheme) or _backend_refusal(launch, step):
        return replace(buffer, remark=refusal)
    if step <= 1:
        return buffer
    whole = Need(step, "the FP8 block", "crash", _GATE_AND_UP, f"{_Q}/utils/fp8_utils.py::validate_fp8_block_shape_moe")
    width = (launch.sizes.expert_width or 0) // launch.ways.routed
    if launch.method != "fp8" or width % step == 0:
        return replace(buffer, needs=(whole,))
    return _cut_blocks(launch, buffer, whole, width)


def _mxfp8(launch: Launch, buffer: Buffer) -> Buffer:
    file = {"quark": "quark/quark_moe", "compressed-tensors": ""}.get(launch.method or "", "modelopt")
    if not file:
        return replace(buffer, needs=(Need(32, "the MX block", "crash", "", launch.engine.expert_loader),))
    need = Need(32, "the MX block", "crash", "MXFP8 MoE requires", f"{_Q}/{file}.py::create_weights")
    return replace(buffer, needs=(need,))


def _method_refusal(launch: Launch, scheme: Scheme) -> Remark | None:
    if launch.method != "modelopt" or scheme.block == (WHOLE, WHOLE):
        return None
    message = f"vLLM's method for ModelOpt FP8 experts has room for one scale a matrix, and these are {scheme}."
    fix = "Export the experts as per-tensor FP8, or with compressed-tensors."
    return Remark("no-kernel", message, fix, "", f"{_Q}/modelopt.py::ModelOptFp8MoEMethod.create_weights")


def _backend_refusal(launch: Launch, step: int) -> Remark | None:
    """A backend that is asked for never falls back."""
    gpu, backend = launch.gpu, launch.options.text("moe-backend", "auto").replace("-", "_")
    cause = f"--moe-backend {backend}"
    if backend == "auto" and pins_deep_gemm(launch):
        backend, cause = "deep_gemm", "a DeepGEMM variable that is set to 1"
    runs = {
        "auto": True,
        "triton": gpu.rocm or gpu.capability >= 89,
        "marlin": not gpu.rocm,
        "aiter": gpu.rocm,
        "deep_gemm": not gpu.rocm and gpu.capability >= 90 and step == 128,
    }
    if backend in _UNMODELLED:
        launch.cannot_tell(f"whether the {backend} backend takes these experts")
    elif backend not in runs:
        message, expect = f"vLLM has no {backend} backend for FP8 experts.", "is not supported for FP8 MoE"
        return Remark("no-kernel", message, "Drop --moe-backend.", expect, f"{_ORACLE}::map_fp8_backend")
    elif not runs[backend]:
        message = f"{cause} pins them to {backend}, which does not take this scheme on {gpu}."
        return Remark("no-kernel", message, "Let vLLM choose the backend.", _PINNED, _SELECT)
    return None


def _cut_blocks(launch: Launch, buffer: Buffer, whole: Need, width: int) -> Buffer:
    """Only Triton takes finer blocks. With another backend named, each rank loads whole blocks and pads."""
    step, hidden, backend = whole.multiple, launch.sizes.hidden_size or 0, launch.options.text("moe-backend", "auto")
    refined = math.gcd(step, width, hidden)
    if backend != "auto" and (backend != "triton" or refined < 32) and launch.ways.routed > 1:
        place = f"{_ORACLE}::pad_tp_shard_to_weight_blocks"
        if (launch.sizes.expert_width or 0) % step or hidden % step or launch.options.has("enable-lora"):
            need = whole._replace(expect="Block-aligned FP8 TP sharding requires", citation=place)
            return replace(buffer, needs=(need,))
        message = f"A rank's {width} is no multiple of {step}, so vLLM pads it to {math.ceil(width / step) * step}."
        remark = fallback(message, "TP loading uses complete checkpoint blocks", place)
        return replace(buffer, padding=step, remark=remark)
    if refined < 32:
        return replace(buffer, needs=(whole,))
    is_pinned = backend != "triton" and (backend != "auto" or pins_deep_gemm(launch) or uses_aiter(launch))
    if is_pinned or (not launch.gpu.rocm and launch.gpu.capability < 89):
        need = whole._replace(expect=_PINNED if is_pinned else "No FP8 MoE backend supports", citation=_SELECT)
        return replace(buffer, needs=(need,), remark=None)
    message = f"A rank's {width} is no multiple of {step}, so vLLM refines the blocks to {refined} and runs Triton."
    place = f"{_ORACLE}::refine_fp8_moe_block_shape"
    return replace(buffer, remark=fallback(message, "FP8 MoE block scales refined from", place))


def fallback(message: str, expect: str, citation: str) -> Remark:
    return Remark("kernel-fallback", message, NO_FIX, expect, citation, "fallback")
