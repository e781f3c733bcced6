"""Which quantization method vLLM picks."""

from moe_inspector.dialects.declaration import UNKNOWN, Declaration
from moe_inspector.dialects.modelopt import flattened
from moe_inspector.engines.launch import Launch

_Q = "model_executor/layers/quantization"
_VERIFY = "config/model.py::_verify_quantization"
_LEAST_CAPABILITY = {
    **dict.fromkeys(["gptq", "auto-round"], 60),
    **dict.fromkeys(["compressed-tensors", "quark"], 70),
    **dict.fromkeys(["fp8", "awq", "modelopt_fp4", "modelopt_mixed"], 75),
    **dict.fromkeys(["modelopt", "modelopt_mxfp8", "mxfp8", "mxfp4"], 80),
}
_MODELOPT = {
    **dict.fromkeys(["FP8", "FP8_PER_CHANNEL_PER_TOKEN", "FP8_PB_WO"], "modelopt"),
    **dict.fromkeys(["NVFP4", "W4A16_NVFP4"], "modelopt_fp4"),
    "MXFP8": "modelopt_mxfp8",
    "MIXED_PRECISION": "modelopt_mixed",
}
_SYNONYMS = {"gptq": ("gptq_marlin", "auto_gptq", "moe_wna16"), "awq": ("awq_marlin", "auto_awq", "moe_wna16")}
_ANOTHER = "Use an export in another format."


def choose_method(launch: Launch) -> str | None:
    declared, asked = launch.declaration.method, launch.options.text("quantization")
    if declared is None:
        if asked:
            launch.cannot_tell(f"quantizing while loading, with --quantization {asked}")
            launch.declaration = Declaration(default=UNKNOWN)
        return asked or None
    algorithm = str(flattened(launch.declaration.raw).get("quant_algo")).upper()
    method = _MODELOPT.get(algorithm, "") if declared == "modelopt" else declared
    if not method:
        message, citation = f"vLLM does not read ModelOpt's {algorithm}.", f"{_Q}/modelopt.py::from_config"
        launch.refuse(
            "unsupported-method", message, fix=_ANOTHER, expect="ModelOpt currently only supports", citation=citation
        )
    elif asked and asked not in (method, declared, *_SYNONYMS.get(declared, ())):
        launch.refuse(
            "flag-conflict",
            f"--quantization is {asked}, but the checkpoint's method is {method}.",
            fix="Drop --quantization.",
            expect="does not match the quantization method specified in the",
            citation=_VERIFY,
        )
    _verify(launch, method or declared)
    _verify_integers(launch)
    return method or declared


def _verify(launch: Launch, method: str) -> None:
    if method in ("bitsandbytes", "gguf", "mlx"):
        message = f"vLLM has no {method} method built in."
        launch.refuse(
            "unsupported-method", message, fix=_ANOTHER, expect="Unknown quantization method", citation=_VERIFY
        )
    elif method not in _LEAST_CAPABILITY or method == "auto-round":
        launch.cannot_tell(f"vLLM's method for {method}")
    elif launch.gpu.capability < _LEAST_CAPABILITY[method]:
        launch.refuse(
            "unsupported-method",
            f"vLLM runs {method} from compute capability {_LEAST_CAPABILITY[method] / 10}, and this is {launch.gpu}.",
            fix="Use another GPU, or an export in another format.",
            expect="is not supported for the current GPU. Minimum capability",
            citation="config/vllm.py::_get_quantization_config",
        )


def _verify_integers(launch: Launch) -> None:
    declaration = launch.declaration
    weights, is_gptq = declaration.default.weights, declaration.method == "gptq"
    if declaration.method not in ("gptq", "awq") or weights is None or weights.block is None:
        return
    constructor = f"{_Q}/auto_{declaration.method}.py::__init__"
    expect = (
        f"Unsupported quantization config: bits={weights.bits}" if is_gptq else f"Unsupported num_bits = {weights.bits}"
    )
    if weights.bits not in ((4, 8) if is_gptq else (4,)):
        widths = "4 or 8" if is_gptq else "4"
        message = f"The weights are {declaration.method} of {weights.bits} bits, and vLLM takes {widths}."
        fix = f"Quantize the source model again at {widths} bits."
        launch.refuse("unsupported-bits", message, fix=fix, expect=expect, citation=constructor)
    elif is_gptq and weights.zero_point:
        message = "The GPTQ weights are asymmetric (sym is false), and vLLM takes only symmetric ones."
        launch.refuse(
            "unsupported-method", message, fix="Quantize again with sym true.", expect=expect, citation=constructor
        )
    if is_gptq and declaration.raw.get("desc_act") and weights.block[1] > 0:
        launch.refuse(
            "unsupported-method",
            f"The config has desc_act with groups of {weights.block[1]}, which vLLM no longer takes.",
            fix="Quantize again with desc_act false, or serve it with SGLang.",
            expect="(desc_act=True) is no longer supported",
            citation=f"{_Q}/utils/gptq_utils.py::normalize_and_validate_gptq_desc_act",
        )
