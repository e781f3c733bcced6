"""Which quantization method vLLM picks."""

from moe_inspector.dialects.declaration import UNKNOWN, Declaration
from moe_inspector.dialects.modelopt import flattened
from moe_inspector.engines.launch import Launch
from moe_inspector.engines.vllm.refusals import config_refusals

_Q = "model_executor/layers/quantization"
_VERIFY = "config/model.py::_verify_quantization"
_QUANT_CONFIG = "config/vllm.py::_get_quantization_config"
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
_SYNONYMS = {name: (f"{name}_marlin", f"auto_{name}", "marlin", "moe_wna16") for name in ("gptq", "awq")}
_DEPRECATED = ("fbgemm_fp8", "fp_quant")
_NOT_ON_ROCM = ("moe_wna16", "humming", "experts_int8", "fp_quant", "int8_per_channel_weight_only", "nvfp4_per_token")
_BUILT_IN = {
    *_LEAST_CAPABILITY,
    *_DEPRECATED,
    *_NOT_ON_ROCM,
    *["inc", "torchao", "gptq_marlin", "auto_gptq", "awq_marlin", "auto_awq", "gpt_oss_mxfp4", "deepseek_v4_fp8"],
    *["fp8_per_tensor", "fp8_per_block", "fp8_per_channel", "online"],
}
_ANOTHER = "Use an export in another format."


def choose_method(launch: Launch) -> str | None:
    declared, asked = launch.declaration.method, launch.options.text("quantization")
    launch.remarks += config_refusals(launch)
    if declared is None and asked:
        launch.cannot_tell(f"quantizing while loading, with --quantization {asked}")
        launch.declaration = Declaration(default=UNKNOWN)
    method = _resolve(launch, declared, asked) if declared else asked or None
    if method:
        _verify_name(launch, "moe_wna16" if asked == "moe_wna16" and method in _SYNONYMS else method)
        _verify_gpu(launch, method)
    _verify_dtype(launch, method)
    return method


def _resolve(launch: Launch, declared: str, asked: str) -> str:
    algorithm = str(flattened(launch.declaration.raw).get("quant_algo")).upper()
    method = _MODELOPT.get(algorithm, "") if declared == "modelopt" else declared
    if not method:
        message, citation = f"vLLM does not read ModelOpt's {algorithm}.", f"{_Q}/modelopt.py::from_config"
        launch.refuse(
            "unsupported-method", message, fix=_ANOTHER, expect="ModelOpt currently only supports", citation=citation
        )
    elif asked and asked not in (method, declared, *_SYNONYMS.get(declared, ())):
        if asked in ("humming", "gpt_oss_mxfp4", "deepseek_v4_fp8", "modelopt_mxfp8", "inc"):
            launch.cannot_tell(f"whether --quantization {asked} takes over a {method} checkpoint")
        # These ModelOpt methods claim their checkpoints whatever the flag says.
        elif declared != "modelopt" or algorithm.startswith("FP8_"):
            launch.refuse(
                "flag-conflict",
                f"--quantization is {asked}, but the checkpoint's method is {method}.",
                fix="Drop --quantization.",
                expect="does not match the quantization method specified in the",
                citation=_VERIFY,
            )
    return method or declared


def _verify_name(launch: Launch, method: str) -> None:
    if method not in _BUILT_IN:
        message = f"vLLM has no {method} method built in."
        fix = "Use an export in another format, or a plugin that adds the method."
        launch.refuse("unsupported-method", message, fix=fix, expect="Unknown quantization method", citation=_VERIFY)
        launch.declaration = Declaration(default=UNKNOWN)
    elif launch.gpu.rocm and method in _NOT_ON_ROCM:
        launch.refuse(
            "unsupported-method",
            f"vLLM does not allow {method} on ROCm.",
            fix=_ANOTHER,
            expect="quantization is currently not supported in",
            citation="platforms/interface.py::verify_quantization",
        )
    elif method in _DEPRECATED and not launch.options.has("allow-deprecated-quantization"):
        launch.refuse(
            "unsupported-method",
            f"vLLM has deprecated {method}.",
            fix="Add --allow-deprecated-quantization.",
            expect="is deprecated and will be removed in future versions",
            citation=_VERIFY,
        )


def _verify_gpu(launch: Launch, method: str) -> None:
    if method not in _LEAST_CAPABILITY or method == "auto-round":
        launch.cannot_tell(f"vLLM's method for {method}")
    elif launch.gpu.capability < _LEAST_CAPABILITY[method]:
        launch.refuse(
            "unsupported-method",
            f"vLLM runs {method} from compute capability {_LEAST_CAPABILITY[method] / 10}, and this is {launch.gpu}.",
            fix="Use another GPU, or an export in another format.",
            expect="is not supported for the current GPU. Minimum capability",
            citation=_QUANT_CONFIG,
        )


def _verify_dtype(launch: Launch, method: str | None) -> None:
    dtype = launch.options.text("dtype", "auto")
    taken = {"auto", "bfloat16"} if method == "mxfp4" else {"auto", "bfloat16", "float16", "half"}
    if dtype == "bfloat16" and launch.gpu.capability < 80:
        message, expect = f"--dtype is bfloat16, which {launch.gpu} lacks.", "Bfloat16 is only supported on GPUs"
        citation = "platforms/cuda.py::check_if_supports_dtype"
    elif method in ("mxfp4", "fp8", "gptq", "awq") and dtype not in taken:
        message, expect = (
            f"vLLM does not run {method} with --dtype {dtype}.",
            "is not supported for quantization method",
        )
        citation = _QUANT_CONFIG
    else:
        return
    launch.refuse("flag-conflict", message, fix="Drop --dtype.", expect=expect, citation=citation)
