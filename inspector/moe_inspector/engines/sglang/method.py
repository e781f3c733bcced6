"""Which quantization method and which MoE runner SGLang picks."""

from moe_inspector.dialects.declaration import UNKNOWN, Declaration
from moe_inspector.dialects.modelopt import flattened
from moe_inspector.engines.launch import Launch
from moe_inspector.engines.sglang.flags import all_to_all
from moe_inspector.engines.sglang.models import record_of
from moe_inspector.model.scheme import MXFP4

_VERIFY = "srt/configs/model_config.py::_verify_quantization"
_LEAST_CAPABILITY = {
    **dict.fromkeys(["compressed-tensors", "quark", "moe_wna16"], 70),
    "awq": 75,
    **dict.fromkeys(["fp8", "mxfp4", "modelopt_fp4", "modelopt_mixed", "awq_marlin", "gptq_marlin"], 80),
    "modelopt_fp8": 89,
    "w4afp8": 90,
    "mxfp8": 100,
}
_ON_ROCM = {"awq", "fp8", "mxfp8", "mxfp4", "compressed-tensors", "quark", "auto-round"}
_CONVERSIONS = {"fp8": ("modelopt_fp4", "nvfp4_online"), "compressed-tensors": ("w8a8_fp8", "w8a8_int8")}
_MARLIN_GROUPS = (-1, 32, 64, 128)


def choose_method(launch: Launch) -> str | None:
    asked = launch.options.text("quantization").replace("unquant", "")
    found = _detect(launch)
    if found is None or asked == "quark_mxfp4" or asked in _CONVERSIONS.get(found, ()):
        if asked:
            launch.cannot_tell(f"quantizing while loading, with --quantization {asked}")
            launch.declaration = Declaration(default=UNKNOWN)
        return asked or None
    if asked and not _accepts(launch, asked, found):
        _refuse_flag(launch, asked, found)
        return found
    method = found if asked in ("", "modelopt", "gptq") else asked
    _verify(launch, method)
    return method


def runner(launch: Launch) -> str:
    chosen, gpu = launch.options.text("moe-runner-backend", "auto"), launch.gpu
    if chosen != "auto":
        return chosen
    model, is_local = record_of(launch.model), all_to_all(launch) == "none"
    if model.runs_fp4_on_flashinfer and is_local and not gpu.rocm and gpu.capability >= 90 and _has_mxfp4(launch):
        return "flashinfer_mxfp4"
    if launch.method == "mxfp8" and not gpu.rocm:
        return model.mxfp8_runner
    weights = launch.declaration.default.weights
    is_int4 = launch.method == "compressed-tensors" and weights is not None and weights.name == "int4-g32"
    is_listed = launch.method in model.trtllm_methods or (is_int4 and model.trtllm_int4)
    return model.trtllm_runner if gpu.blackwell and gpu.capability < 110 and is_local and is_listed else "auto"


def _has_mxfp4(launch: Launch) -> bool:
    return launch.method == "fp8" and next((g.scheme for g in launch.groups("routed")), None) == MXFP4


def _detect(launch: Launch) -> str | None:
    declaration, gpu = launch.declaration, launch.gpu
    weights = declaration.default.weights
    if declaration.method == "modelopt":
        algorithm = _algorithm(declaration)
        if algorithm == "MIXED_PRECISION":
            has_nvfp4 = any(spec.weights and spec.weights.global_scale for spec in declaration.specs)
            return "modelopt_mixed" if has_nvfp4 else "w4afp8"
        return "modelopt_fp4" if "FP4" in algorithm else "mxfp8" if algorithm == "MXFP8" else "modelopt_fp8"
    if weights and weights.block and gpu.capability >= 80 and weights.block[1] in _MARLIN_GROUPS:
        if (
            declaration.method == "gptq"
            and weights.bits in (4, 8)
            and not weights.zero_point
            and "desc_act" in declaration.raw
        ):
            return "gptq_marlin"
        if declaration.method == "awq" and not gpu.rocm and weights.bits == 4 and weights.zero_point:
            return "awq_marlin"
    return declaration.method


def _algorithm(declaration: Declaration) -> str:
    return str(flattened(declaration.raw).get("quant_algo")).upper()


def _bits(launch: Launch) -> int | None:
    """Of a GPTQ or AWQ checkpoint."""
    weights = launch.declaration.default.weights
    return weights.bits if weights and launch.declaration.method in ("gptq", "awq") else None


def _accepts(launch: Launch, asked: str, found: str) -> bool:
    declared = launch.declaration.method
    if asked == "moe_wna16":
        in_order = not launch.declaration.raw.get("desc_act")
        return (declared == "gptq" and _bits(launch) in (4, 8) and in_order) or (
            declared == "awq" and _bits(launch) == 4
        )
    return asked in (found, declared) or (declared == "modelopt" and asked.startswith("modelopt"))


def _refuse_flag(launch: Launch, asked: str, found: str) -> None:
    expect = (
        f"Quantization method specified in the model config ({launch.declaration.method}) does not match the "
        f"quantization method specified in the `quantization` argument ({asked})"
    )
    if _bits(launch) not in (None, 4, 8):
        _refuse_bits(launch, expect)
        return
    message = f"--quantization is {asked}, but the checkpoint's method is {found}."
    launch.refuse("flag-conflict", message, fix="Drop --quantization.", expect=expect, citation=_VERIFY)


def _refuse_bits(launch: Launch, expect: str) -> None:
    widths = "4" if launch.declaration.method == "awq" else "4 or 8"
    launch.refuse(
        "unsupported-bits",
        f"The weights are {launch.declaration.method} of {_bits(launch)} bits. Marlin and moe_wna16 take {widths}, "
        "and SGLang has no other kernel for them.",
        fix=f"Quantize the source model again at {widths} bits.",
        expect=expect,
        citation=_VERIFY,
    )


def _verify(launch: Launch, method: str) -> None:
    gpu = launch.gpu
    least = 94 if method == "mxfp8" and gpu.rocm else _LEAST_CAPABILITY.get(method, 0)

    def refuse(message: str, expect: str, citation: str = _VERIFY) -> None:
        fix = "Use another GPU, or an export in another format."
        launch.refuse("unsupported-method", message, fix=fix, expect=expect, citation=citation)

    if method == "awq" and _bits(launch) not in (None, 4):
        _refuse_bits(launch, "only 4-bit weight quantization is supported")
    elif method == "gptq" and _bits(launch) not in (None, 4, 8):
        _refuse_bits(launch, "Unknown quantization method: gptq")
    elif method == "gptq":
        refuse(
            "SGLang runs GPTQ only through Marlin: on CUDA, symmetric, with desc_act in the config, "
            "in groups of 32, 64 or 128.",
            "Unknown quantization method: gptq",
        )
    elif gpu.rocm and method == "mxfp4" and gpu.capability != 95:
        refuse(f"On ROCm, SGLang runs mxfp4 only on gfx950, not on {gpu}.", "Unknown quantization method: mxfp4")
    elif gpu.rocm and method not in _ON_ROCM:
        refuse(f"SGLang does not run {method} on ROCm.", f"{method} quantization is currently not supported in ROCm")
    elif gpu.capability < least:
        refuse(
            f"SGLang runs {method} from compute capability {least / 10}, and this is {gpu}.",
            f"The quantization method {method} is not supported for the current GPU",
            "srt/model_loader/loader.py::_get_quantization_config",
        )
    elif method == "modelopt_fp8" and (algorithm := _algorithm(launch.declaration)) != "FP8":
        refuse(
            f"SGLang reads ModelOpt's FP8, MXFP8 and NVFP4, but not {algorithm}.",
            "ModelOptFp8Config only supports regular FP8 quantization",
            "srt/layers/quantization/modelopt_quant.py::ModelOptFp8Config.from_config",
        )
    elif method == "auto-round" and launch.declaration.raw.get("packing_format") == "auto_round":
        refuse(
            "SGLang reads AutoRound's GPTQ and AWQ packings, but not its own.",
            "Unsupported packing_format: auto_round",
            "srt/layers/quantization/auto_round.py::AutoRoundConfig.__init__",
        )
    elif method not in _LEAST_CAPABILITY or method == "w4afp8":
        launch.cannot_tell(f"SGLang's {method} method")
