"""What SGLang allocates for each scheme, and what its kernels ask of a rank's share."""

from dataclasses import replace

from moe_inspector.dialects.declaration import Spec
from moe_inspector.engines.launch import Buffer, Launch, Need, Remark
from moe_inspector.engines.naming import usual_buffer
from moe_inspector.engines.sglang.flags import uses_aiter
from moe_inspector.engines.sglang.method import runner
from moe_inspector.engines.sglang.models import record_of
from moe_inspector.model.findings import NO_FIX
from moe_inspector.model.module import Group
from moe_inspector.model.scheme import MXFP4, MXFP8, WHOLE, Scheme

_Q = "srt/layers/quantization"
_FP8 = f"{_Q}/fp8.py"
_QUARK_MXFP4 = f"{_Q}/quark/schemes/quark_w4a4_mxfp4_moe.py"
_PACKED = f"{_Q}/compressed_tensors/schemes/compressed_tensors_wNa16_moe.py::create_weights"
_CHOOSE_CT = f"{_Q}/compressed_tensors/compressed_tensors.py::get_moe_scheme"
_ANOTHER = "Use another GPU, or an export in another format."
_OTHER_FORMAT = "Export again in another format, or with these modules unquantized."
_FOUR_OR_EIGHT = "Quantize the source model again at 4 or 8 bits."


def allocate(launch: Launch, spec: Spec, group: Group) -> Buffer:
    scheme = spec.weights
    if scheme is None or not scheme.quantized or scheme.block is None:
        return Buffer()
    buffer = usual_buffer(launch, scheme)
    if launch.method == "quark" and scheme.element == "fp8_e4m3" and scheme.block[1] != WHOLE:
        # DeepSeek's loader renames weight_scale, which helps only outside the MLPs.
        model = record_of(launch.model)
        aliases = ("weight_scale",) if model.joins_attention and group.role == "attention" else model.scale_aliases
        buffer = replace(buffer, scales=("weight_scale_inv", *aliases), scale_bytes=False)
    if launch.method == "modelopt_mixed" and scheme == MXFP8:
        buffer = replace(buffer, scales=("weight_scale_inv",))  # It hands these to the fp8 method.
    if group.role != "routed":
        return replace(buffer, needs=_linear_needs(launch, scheme, group), remark=_linear_remark(launch, spec, scheme))
    if (methods := record_of(launch.model).expert_methods) and launch.method not in methods:
        if launch.method not in ("awq", "moe_wna16"):
            launch.cannot_tell(f"{launch.method} experts built as separate linears")
        return buffer
    if launch.method == "quark" and scheme.element != "fp8_e4m3":
        return _quark_fp4_experts(launch, spec, scheme, buffer)
    if scheme.integer:
        return _integer_experts(launch, spec, scheme, buffer)
    return (
        _fp8_experts(launch, spec, scheme, buffer) if scheme.bits == 8 else _fp4_experts(launch, spec, scheme, buffer)
    )


def _linear_remark(launch: Launch, spec: Spec, scheme: Scheme) -> Remark | None:
    choose = f"{_Q}/compressed_tensors/compressed_tensors.py::_get_scheme_from_parts"
    message = f"SGLang has no {launch.method} linear for {scheme}."
    if launch.method == "quark" and scheme.element != "fp8_e4m3" and (scheme != MXFP4 or spec.activations is None):
        place = f"{_Q}/quark/quark.py::_get_scheme_from_config"
        return Remark("no-kernel", message, _OTHER_FORMAT, "No quark compatible scheme was found", place)
    if launch.method != "compressed-tensors":
        return None
    if scheme in (MXFP4, MXFP8):
        return Remark("no-kernel", message, _OTHER_FORMAT, "No compressed-tensors compatible scheme was found", choose)
    if scheme.integer and spec.activations is None:
        if scheme.bits not in (4, 8):
            return Remark("unsupported-bits", message, _FOUR_OR_EIGHT, "CompressedTensorsW4A16Sparse24", choose)
        if launch.gpu.rocm:
            message = "SGLang runs packed integer linears only through Marlin, which its ROCm build lacks."
            place = f"{_Q}/compressed_tensors/schemes/compressed_tensors_wNa16.py::process_weights_after_loading"
            return Remark("no-kernel", message, _ANOTHER, "name 'gptq_marlin_repack' is not defined", place)
    return None


def _linear_needs(launch: Launch, scheme: Scheme, group: Group) -> tuple[Need, ...]:
    step = max(scheme.block or (1,))
    if step <= 1 or group.role in record_of(launch.model).pads:
        return ()
    if scheme.element == "fp8_e4m3":
        side = "input_size_per_partition" if group.role == "attention" else "output_partition_size"
        return (
            Need(
                step,
                "the FP8 block",
                "crash",
                f"Weight {side} = {{size}} is not divisible by",
                f"{_FP8}::validate_block_quant_shapes",
            ),
        )
    if getattr(launch.ways, group.role, 1) == 1:
        return ()
    return (Need(step, "the quantization group", "crash", "", "srt/layers/linear.py::RowParallelLinear.__init__"),)


def _fp8_experts(launch: Launch, spec: Spec, scheme: Scheme, buffer: Buffer) -> Buffer:
    gpu, step = launch.gpu, max(scheme.block or (1,))
    if not gpu.rocm and gpu.capability < 89 and runner(launch) != "marlin":
        message = (
            f"SGLang's Triton kernel for fp8 experts does not compile for {gpu}; only linears fall back to Marlin."
        )
        return replace(
            buffer, remark=Remark("no-kernel", message, _ANOTHER, "fp8e4nv not supported", f"{_FP8}::Fp8MoEMethod")
        )
    if launch.method == "compressed-tensors" and (spec.activations is None or scheme == MXFP8):
        message = f"SGLang has no scheme for {'MXFP8' if scheme == MXFP8 else 'weight-only FP8'} experts."
        return replace(buffer, remark=Remark("no-kernel", message, _ANOTHER, "Unsupported FusedMoe scheme", _CHOOSE_CT))
    if step <= 1:
        return buffer
    if launch.method == "fp8" and uses_aiter(launch) and scheme.block == (128, 128):
        return replace(buffer, padding=128)
    if runner(launch).startswith("flashinfer_trtllm"):
        late = "srt/model_executor/model_runner_components/moe_ep_setup.py::check_quantized_moe_compatibility"
        return replace(
            buffer, needs=(Need(step, "the FP8 block", "crash", "For quantized MoE models, please make sure", late),)
        )
    expect = "The output_size of gate's and up's weight = {size} is not divisible by"
    return replace(buffer, needs=(Need(step, "the FP8 block", "crash", expect, f"{_FP8}::create_fp8_moe_weight_"),))


def _fp4_experts(launch: Launch, spec: Spec, scheme: Scheme, buffer: Buffer) -> Buffer:
    if remark := _mxfp4_marlin_refusal(launch):
        return replace(buffer, remark=remark)
    if launch.method in ("fp8", "mxfp8"):
        if runner(launch) == "flashinfer_mxfp4" and launch.gpu.capability in (90, 120):
            place = f"{_Q}/mxfp4_flashinfer_cutlass_moe.py::create_weights"
            tile = Need(128, "the tile of the MXFP4 kernel", "crash", "to be multiples of 128", place)
            buffer = replace(buffer, needs=(tile,))
        converts = "requantizes the fused shared expert to MXFP4 as it loads"
        return replace(buffer, converts=converts, scale_bytes=None)
    if not scheme.global_scale:
        return buffer
    group = Need(16, "the NVFP4 group", "silent", "", launch.engine.expert_loader)
    if launch.gpu.blackwell:
        if runner(launch).startswith("flashinfer_trtllm"):
            return buffer  # Each rank takes a padded share, so no group is cut.
        if launch.model is None:
            return buffer  # Its defaults may pick that runner, and experts without a gate are padded too.
        if runner(launch) == "marlin" or launch.method == "compressed-tensors":
            return replace(buffer, needs=(group,))
        place = f"{_Q}/modelopt_quant.py::process_weights_after_loading"
        return replace(
            buffer,
            needs=(Need(64, "the tile of the NVFP4 kernel", "crash", "The intermediate size required padding", place),),
        )
    place = f"{_Q}/modelopt_quant.py::ModelOptNvFp4FusedMoEMethod.__init__"
    if launch.method != "compressed-tensors" and runner(launch) not in ("auto", "marlin"):
        message = f"The runner {runner(launch)} computes NVFP4 only on Blackwell."
        return replace(
            buffer,
            remark=Remark(
                "no-kernel", message, "Drop --moe-runner-backend.", "Current platform does not support NVFP4", place
            ),
        )
    if launch.method == "compressed-tensors":
        place = f"{_Q}/compressed_tensors/schemes/compressed_tensors_w4a16_nvfp4_moe.py::process_weights_after_loading"
        group = Need(64, "the tile of the Marlin kernel", "crash", "NVFP4 Marlin MoE requires", place)
    message = f"{launch.gpu} has no FP4 arithmetic, so SGLang runs the weight-only Marlin kernel."
    fallback = Remark("kernel-fallback", message, NO_FIX, "", place, "fallback")
    return replace(buffer, needs=(group,), reads_input_scales=False, remark=fallback)


def _mxfp4_marlin_refusal(launch: Launch) -> Remark | None:
    if runner(launch) != "marlin" or launch.method not in ("mxfp4", "fp8"):
        return None
    generations, file = ((9, 10, 12), "mxfp4") if launch.method == "mxfp4" else ((9, 12), "mxfp4_marlin_moe")
    if not launch.gpu.rocm and launch.gpu.capability // 10 in generations:
        return None
    message = f"The runner marlin does not take these MXFP4 experts on {launch.gpu}."
    place = f"{_Q}/{file}.py::process_weights_after_loading"
    return Remark("no-kernel", message, "Drop --moe-runner-backend.", "MXFP4 Marlin requires SM90", place)


def _quark_fp4_experts(launch: Launch, spec: Spec, scheme: Scheme, buffer: Buffer) -> Buffer:
    if scheme != MXFP4 or spec.activations is None:
        message = f"SGLang's Quark experts are MXFP4 with quantized inputs, or FP8; these are {scheme}."
        remark = Remark(
            "no-kernel", message, _ANOTHER, "Unsupported FusedMoe scheme", f"{_Q}/quark/quark.py::get_moe_scheme"
        )
        return replace(buffer, remark=remark)
    if runner(launch) not in ("auto", "aiter"):
        message = f"SGLang runs Quark MXFP4 experts only on the runner aiter, not on {runner(launch)}."
        expect, place = "currently requires the AITER runner", f"{_QUARK_MXFP4}::create_moe_runner"
        return replace(buffer, remark=Remark("no-kernel", message, "Drop --moe-runner-backend.", expect, place))
    if not uses_aiter(launch):
        message = "SGLang runs Quark MXFP4 experts only through AITER, on ROCm with SGLANG_USE_AITER=1."
        place = f"{_QUARK_MXFP4}::process_weights_after_loading"
        return replace(
            buffer, remark=Remark("no-kernel", message, _ANOTHER, "name 'e8m0_shuffle' is not defined", place)
        )
    if launch.gpu.capability != 95:
        launch.cannot_tell(f"whether AITER's MXFP4 kernels run on {launch.gpu}")
    misfit = ("AssertionError", f"{_QUARK_MXFP4}::_pad_tp_chunks")
    padding = 1 if launch.options.is_on("SGLANG_AITER_K3_OPT") else 256
    return replace(
        buffer, padding=padding, padded_misfit=misfit, needs=(Need(32, "the MXFP4 group", "crash", *misfit),)
    )


def _triton_refuses(launch: Launch, scheme: Scheme) -> bool:
    return runner(launch) == "triton" and not launch.gpu.rocm and scheme.name not in ("int4-g32", "int4-g128")


def _integer_experts(launch: Launch, spec: Spec, scheme: Scheme, buffer: Buffer) -> Buffer:
    group, inputs = max(1, (scheme.block or (1, 1))[1]), spec.activations
    if launch.method in ("moe_wna16", "awq_marlin"):
        place = f"{_Q}/moe_wna16.py::create_weights"
        if launch.method == "moe_wna16" and group == 1:
            message = "moe_wna16 takes a group size of -1 literally, and asks for a buffer of negative size."
            return replace(buffer, remark=Remark("no-kernel", message, "Drop --quantization.", "", place))
        return replace(
            buffer, needs=(Need(min(group, 32), "the smallest group of moe_wna16", "crash", "AssertionError", place),)
        )
    if launch.method == "gptq_marlin" and launch.ways.routed > 1 and group > 1:
        launch.cannot_tell(
            "GPTQ experts that are cut over ranks: the buffer for down_proj's scales does not match a rank's groups. "
            "EP equal to TP avoids the cut"
        )
    remark = None
    if launch.method == "awq":
        message = "SGLang's plain awq method builds experts unquantized, so qweight has no destination."
        remark = Remark("no-kernel", message, _ANOTHER, "", f"{_Q}/awq/awq.py::AWQConfig.get_quant_method", "silent")
    elif launch.method == "compressed-tensors" and inputs and inputs.integer:
        remark = Remark(
            "no-kernel",
            "SGLang runs experts with int8 inputs only on NPUs.",
            _ANOTHER,
            "implemented only for NPU",
            _CHOOSE_CT,
        )
    elif launch.method == "compressed-tensors" and scheme.bits not in (4, 8):
        message = f"SGLang's packed experts have 4 or 8 bits, not {scheme.bits}."
        remark = Remark(
            "unsupported-bits",
            message,
            _FOUR_OR_EIGHT,
            "For Fused MoE layers, only ",
            _PACKED,
        )
    elif launch.method == "compressed-tensors" and not inputs and _triton_refuses(launch, scheme):
        message = f"The runner triton takes symmetric int4 in groups of 32 or 128, not {scheme}."
        expect = "The Triton WNA16 MoE backend only supports"
        remark = Remark("no-kernel", message, "Drop --moe-runner-backend.", expect, _CHOOSE_CT)
    elif inputs and scheme.bits == 4 and group != 128:
        message = f"SGLang's W4A8 kernel always assumes groups of 128, and these are groups of {group}."
        place = "srt/layers/moe/cutlass_w4a8_moe.py::cutlass_w4a8_moe"
        remark = Remark("no-kernel", message, "Quantize again with groups of 128.", "", place, "silent")
    return replace(buffer, remark=remark, needs=(Need(group, "the quantization group", "silent", "", _PACKED),))
