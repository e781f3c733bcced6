"""What stops SGLang as it starts, other than a buffer that does not fit."""

from dataclasses import replace

from moe_inspector.dialects.compressed_tensors import is_class_name, targets_in_file_order
from moe_inspector.dialects.matching import Names
from moe_inspector.engines.launch import Launch
from moe_inspector.engines.pipeline import reader_of, spec_for
from moe_inspector.engines.reading import reading_of
from moe_inspector.engines.refusals import common_refusals
from moe_inspector.engines.sglang.flags import ENFORCE, MORE_IGNORED, UNMODELLED_VARIABLES, all_to_all
from moe_inspector.engines.sglang.method import choose_method
from moe_inspector.engines.sglang.models import record_of

_KERNEL_CONFIG = "srt/arg_groups/moe_hook.py::handle_moe_kernel_config"
_TRTLLM = ("fp8", "mxfp8", "modelopt_fp4", "modelopt_mixed", "nvfp4_online")
_RUNNER_METHODS = {
    "flashinfer_cutlass": ("modelopt_fp4", "modelopt_fp8", "modelopt_mixed"),
    "flashinfer_cutedsl": ("modelopt_fp4", "modelopt_mixed", "nvfp4_online"),
    "flashinfer_trtllm": (*_TRTLLM, "modelopt_fp8", "compressed-tensors"),
    "flashinfer_trtllm_routed": (*_TRTLLM, "minimax_m3_nvfp4"),
}
_NOT_BY_ROW = ("g_idx", "weight_shape", "weight_global_scale", "input_global_scale")


def start(launch: Launch) -> str | None:
    """The quantization method, with a remark for each thing that stops the start."""
    launch.remarks += common_refusals(launch, "srt/layers/quantization")
    launch.method = choose_method(launch)
    _apply_variables(launch)
    for check in (_runner_flags, _dispatched_scheme, _activation, _config_keys, _joined_attention, _untargeted_mlp):
        check(launch)
    return launch.method


def _apply_variables(launch: Launch) -> None:
    env, declaration = launch.target.env, launch.declaration
    if launch.method in ("fp8", "mxfp8") and env.get(MORE_IGNORED):
        entries = filter(None, map(str.strip, env[MORE_IGNORED].split(",")))
        launch.declaration = replace(declaration, skips=Names([*declaration.skips.patterns, *entries]))
    for name in UNMODELLED_VARIABLES:
        if name in env:
            launch.cannot_tell(f"what {name} changes")


def _runner_flags(launch: Launch) -> None:
    """These tests see the flags alone: the checkpoint's method is not known yet."""
    chosen, asked = launch.options.text("moe-runner-backend"), launch.options.text("quantization")
    ep, tp = launch.ways.experts, launch.target.tp

    def refuse(message: str, expect: str) -> None:
        fix = "Drop --moe-runner-backend."
        launch.refuse("flag-conflict", message, fix=fix, expect=expect, citation=_KERNEL_CONFIG)

    if asked not in ("", "unquant", "modelopt", *_RUNNER_METHODS.get(chosen, (asked,))):
        refuse(f"The runner {chosen} does not take --quantization {asked}.", f"Invalid quantization '{asked}'")
    if chosen in ("flashinfer_cutlass", "flashinfer_cutedsl") and ep not in (1, tp):
        refuse(
            f"The runner {chosen} needs an EP of 1 or {tp}, not {ep}.",
            "must be 1 or the same as the tensor parallel size",
        )
    if chosen == "triton_kernel" and launch.method == "mxfp4" and ep > 1:
        launch.refuse(
            "flag-conflict",
            f"The runner triton_kernel takes mxfp4 only with EP 1, not {ep}. It stops at the first forward pass.",
            fix="Drop --moe-runner-backend.",
            expect="Expert parallel is not supported when using triton",
            citation="srt/layers/quantization/mxfp4.py::Mxfp4MoEMethod.apply",
        )
    if all_to_all(launch) == "deepep_v2" and launch.options.has(ENFORCE):
        launch.refuse(
            "flag-conflict",
            f"The all-to-all backend deepep_v2 refuses --{ENFORCE}.",
            fix=f"Drop --{ENFORCE}.",
            expect="has not validated fused shared experts",
            citation="srt/arg_groups/moe_hook.py::handle_a2a_moe",
        )
    if chosen == "cutlass" and asked in ("fp8", "mxfp8") and ep > 1:
        refuse(f"The runner cutlass takes {asked} only with EP 1, not {ep}.", "only supported with ep_size == 1")


def _dispatched_scheme(launch: Launch) -> None:
    if all_to_all(launch) != "deepep_v2":
        return
    taken = {("fp8", "fp8_e4m3", (128, 128)), ("mxfp8", "fp8_e4m3", (1, 32))}
    for group in launch.groups("routed"):
        built = spec_for(launch, group).weights
        if built and built.quantized and (launch.method, built.element, built.block) not in taken:
            launch.refuse(
                "flag-conflict",
                f"The all-to-all backend deepep_v2 takes unquantized experts, or 128x128 FP8 or MXFP8 under their "
                f"own methods. These are {built} under {launch.method}.",
                fix="Use --moe-a2a-backend deepep.",
                expect="deepep_v2 requires 128x128 blockwise FP8",
                citation="srt/layers/moe/fused_moe_triton/layer.py::_validate_deepep_v2_quant_method",
            )
            return


def _activation(launch: Launch) -> None:
    model, activation = record_of(launch.model), launch.settings.get("hidden_act")
    if model.silu_check and activation not in (None, "silu"):
        launch.refuse(
            "no-kernel",
            f"hidden_act is {activation!r}, and SGLang builds this architecture only with silu.",
            fix='If the model was trained with SiLU, set hidden_act to "silu". Otherwise use another engine.',
            expect="Only silu is supported for now",
            citation=model.silu_check,
        )


def _config_keys(launch: Launch) -> None:
    if launch.settings.get("auto_map"):
        return  # The checkpoint's own config class may have defaults.
    for key, usual, citation in record_of(launch.model).required_keys:
        if launch.settings.get(key) is None:
            launch.refuse(
                "config-key-required",
                f"SGLang reads {key}, which neither this config nor transformers' class for it has.",
                fix=f'Add "{key}": {usual} to config.json.',
                expect=f"object has no attribute '{key}'",
                citation=citation,
            )


def _joined_attention(launch: Launch) -> None:
    """The loader concatenates each tensor of q_a_proj with its twin, which is right only for those laid out by row."""
    model = record_of(launch.model)
    for group in launch.groups("attention") if model.joins_attention else ():
        if group.leaf != "q_a_proj" or not (built := spec_for(launch, group).weights) or not built.quantized:
            continue
        odd = [key for key in _NOT_BY_ROW if (part := group.part(key)) and part.shape]
        if odd or (group.part("qweight") and launch.method == "gptq_marlin"):
            launch.refuse(
                "unsupported-method",
                f"SGLang joins the tensors of q_a_proj and kv_a_proj_with_mqa end to end, and the joined "
                f"{(odd or ['qweight'])[0]} of {built} does not fit its buffer.",
                fix="Export again with q_a_proj and kv_a_proj_with_mqa unquantized.",
                expect="AssertionError" if odd else "Sizes of tensors must match",
                citation=model.loader,
            )
            return


def _untargeted_mlp(launch: Launch) -> None:
    reader, declaration = reader_of(launch), launch.declaration
    if launch.method != "compressed-tensors" or not reader.unmapped or declaration.problem:
        return
    if any(map(is_class_name, targets_in_file_order(declaration.raw))):
        return
    reading = reading_of(declaration, reader)
    for group in launch.groups("dense"):
        name = f"{group.name.rpartition('.')[0]}.gate_up_proj"
        if group.leaf == "gate_proj" and name.startswith("model.layers.") and not reading.mentions(name):
            launch.refuse(
                "unsupported-method",
                f"SGLang asks the config about {name}, and it is neither a target nor ignored.",
                fix="Name gate_up_proj wherever the config names gate_proj and up_proj.",
                expect=f"Unable to find matching target for {name}",
                citation="srt/layers/quantization/compressed_tensors/utils.py::find_matched_target",
            )
            return
