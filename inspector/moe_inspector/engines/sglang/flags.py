"""SGLang's flags and variables, and the changes to them that can cure a launch."""

from collections.abc import Iterator

from moe_inspector.engines.flags import Flags
from moe_inspector.engines.launch import Change, Launch

UNFUSE, ENFORCE = "disable-shared-experts-fusion", "enforce-shared-experts-fusion"
FLAGS = Flags(
    valued=(
        "model-path model",
        "tp-size tensor-parallel-size",
        "ep-size expert-parallel-size ep",
        "pp-size pipeline-parallel-size",
        "dp-size data-parallel-size",
        "attn-dp-size attention-data-parallel-size",
        "attn-cp-size attention-context-parallel-size",
        "moe-dp-size moe-data-parallel-size",
        "moe-dense-tp-size",
        "ep-num-redundant-experts",
        "nnodes",
        "quantization",
        "moe-runner-backend",
        "moe-a2a-backend",
        "json-model-override-args",
        "speculative-algorithm",
        "speculative-draft-model-path speculative-draft-model",
        "config",
    ),
    switches=(
        UNFUSE,
        ENFORCE,
        "enable-dp-attention",
        "enable-waterfill",
        "enable-two-batch-overlap",
        "enable-single-batch-overlap",
    ),
    harmless=(
        *["host", "port", "api-key", "served-model-name", "trust-remote-code", "mem-fraction-static", "context-length"],
        *["chunked-prefill-size", "max-running-requests", "tool-call-parser", "reasoning-parser", "chat-template"],
        *["dist-init-addr", "node-rank", "log-level", "enable-metrics", "disable-radix-cache", "watchdog-timeout"],
        *["speculative-num-steps", "speculative-eagle-topk", "speculative-num-draft-tokens"],
        *["quantization-param-path", "pp-max-micro-batch-size"],
    ),
)
MORE_IGNORED = "SGLANG_FP8_IGNORED_LAYERS"
UNMODELLED_VARIABLES = (
    "SGLANG_DSV4_FP4_EXPERTS",
    "SGLANG_DSV4_FP4_DEQUANT",
    "SGLANG_FORCE_MXFP8_BLOCK_CONVERT",
    "SGLANG_INT4_WEIGHT",
)
VARIABLES = ("SGLANG_USE_AITER", "SGLANG_AITER_K3_OPT", "SGLANG_SHARED_EXPERT_TP1", MORE_IGNORED, *UNMODELLED_VARIABLES)


def uses_aiter(launch: Launch) -> bool:
    return launch.gpu.rocm and launch.options.is_on("SGLANG_USE_AITER")


def all_to_all(launch: Launch) -> str:
    chosen = launch.options.text("moe-a2a-backend", "none")
    return "deepep" if launch.options.has("enable-waterfill") and chosen != "megamoe" else chosen


def loads_draft(launch: Launch) -> bool:
    options = launch.options
    if options.has("config"):
        launch.cannot_tell("the flags in the --config file")
    algorithm = options.text("speculative-algorithm")
    is_own = bool(algorithm) and launch.drafts_from_itself(options.text("speculative-draft-model-path"))
    return is_own and algorithm in ("eagle", "nextn")


def changes(launch: Launch) -> Iterator[Change]:
    options = launch.options
    for flag in (ENFORCE, "quantization", "moe-runner-backend"):
        if options.has(flag):
            yield Change(f"drop --{flag}", options.changed(drop=[flag]))
    if not options.has(UNFUSE):
        yield Change(f"add --{UNFUSE}", options.changed(add=[f"--{UNFUSE}"]))
    if launch.gpu.rocm and not uses_aiter(launch):
        yield Change("set SGLANG_USE_AITER=1", options.changed(env={"SGLANG_USE_AITER": "1"}))
    if not options.has("quantization") and launch.declaration.method in ("gptq", "awq"):
        yield Change("add --quantization moe_wna16", options.changed(add=["--quantization", "moe_wna16"]))
    if launch.loads_draft:
        speculative = [flag.name for flag in options.given if flag.name and flag.name.startswith("speculative")]
        yield Change("drop the --speculative flags", options.changed(drop=speculative))
    if not options.has("moe-dense-tp-size") and launch.ways.dense > 1:
        yield Change("add --moe-dense-tp-size 1", options.changed(add=["--moe-dense-tp-size", "1"]))
    if launch.ways.shared > 1:
        yield Change("set SGLANG_SHARED_EXPERT_TP1=1", options.changed(env={"SGLANG_SHARED_EXPERT_TP1": "1"}))
