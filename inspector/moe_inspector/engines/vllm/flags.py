"""vLLM's flags and variables, and the changes to them that can cure a launch."""

from collections.abc import Iterator

from moe_inspector.engines.flags import Flags
from moe_inspector.engines.launch import Change, Launch

AITER, FUSION = "VLLM_ROCM_USE_AITER", "VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS"
FLAGS = Flags(
    valued=(
        "model",
        "tensor-parallel-size tp",
        "data-parallel-size dp",
        "pipeline-parallel-size pp",
        "quantization q",
        "moe-backend",
        "hf-overrides",
        "speculative-config sc",
        "eplb-config",
        "config",
        "dtype",
        "model-impl",
    ),
    switches=(
        "enable-expert-parallel ep",
        "no-enable-expert-parallel",
        "enable-eplb",
        "enable-lora",
        "allow-deprecated-quantization",
    ),
    harmless=(
        *[
            "host",
            "port",
            "api-key",
            "served-model-name",
            "trust-remote-code",
            "gpu-memory-utilization",
            "max-model-len",
        ],
        *["max-num-seqs", "max-num-batched-tokens", "tool-call-parser", "reasoning-parser", "chat-template"],
        *["enable-auto-tool-choice", "enable-prefix-caching", "no-enable-prefix-caching", "enforce-eager"],
    ),
)
_DEEP_GEMM = ("VLLM_USE_DEEP_GEMM", "VLLM_MOE_USE_DEEP_GEMM")
VARIABLES = (AITER, "VLLM_ROCM_USE_AITER_MOE", FUSION, *_DEEP_GEMM)


def pins_deep_gemm(launch: Launch) -> bool:
    """Both variables default to 1, but only setting one rules out the other backends."""
    is_set = any(name in launch.target.env for name in _DEEP_GEMM)
    return is_set and all(launch.options.is_on(name, "1") for name in _DEEP_GEMM)


def uses_aiter(launch: Launch) -> bool:
    options = launch.options
    return (
        launch.gpu.gfx in ("gfx942", "gfx950")
        and options.is_on(AITER)
        and options.is_on("VLLM_ROCM_USE_AITER_MOE", "1")
    )


def loads_draft(launch: Launch) -> bool:
    if launch.options.has("config"):
        launch.cannot_tell("the flags in the --config file")
    if launch.options.has("model-impl") and launch.options.text("model-impl") not in ("auto", "vllm"):
        launch.cannot_tell("the model code that --model-impl selects")
    if launch.options.has("enable-lora"):
        launch.cannot_tell("the kernels that LoRA needs")
    speculation = launch.options.json("speculative-config")
    draft = str(speculation.get("model") or "")
    is_own = draft not in ("ngram", "[ngram]") and launch.drafts_from_itself(draft)
    return is_own and str(speculation.get("method", "")).endswith("mtp")


def changes(launch: Launch) -> Iterator[Change]:
    options = launch.options
    for flag in ("quantization", "moe-backend", "dtype"):
        if options.has(flag):
            yield Change(f"drop --{flag}", options.changed(drop=[flag]))
    if options.is_on(FUSION):
        yield Change(f"unset {FUSION}", options.changed(env={FUSION: None}))
    if pins_deep_gemm(launch):
        names = [name for name in _DEEP_GEMM if name in launch.target.env]
        yield Change(f"unset {' and '.join(names)}", options.changed(env=dict.fromkeys(names)))
    if launch.loads_draft:
        yield Change("drop --speculative-config", options.changed(drop=["speculative-config"]))
