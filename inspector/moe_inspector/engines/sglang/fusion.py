"""Whether SGLang fuses the shared expert, in the order in which it decides."""

from moe_inspector.engines.launch import Fusion, Launch, Remark
from moe_inspector.engines.pipeline import reader_of
from moe_inspector.engines.reading import reading_of
from moe_inspector.engines.sglang.flags import ENFORCE, UNFUSE, all_to_all
from moe_inspector.engines.sglang.gates import Gate
from moe_inspector.engines.sglang.method import runner
from moe_inspector.engines.sglang.models import record_of

_RESOLVE = "srt/layers/moe/utils.py::resolve_shared_experts_config"
_OVERRIDES = "srt/arg_groups/overrides.py"
_UNFUSING_RUNNERS = ("flashinfer_trtllm", "flashinfer_cutedsl", "experimental_sgl_trtllm", "lora_")


def decide_fusion(launch: Launch, stack: str) -> Fusion:
    options, model = launch.options, record_of(launch.model)
    gate, chosen = model.gate, runner(launch)
    if gate is None:
        return Fusion(0, "this architecture never does", model.loader.partition("::")[0])
    if not options.has("enable-waterfill"):
        if options.has(UNFUSE):
            return Fusion(0, f"--{UNFUSE} is set", _RESOLVE)
        if chosen.startswith(_UNFUSING_RUNNERS):
            return Fusion(0, f"the MoE runner is {chosen}", f"{_OVERRIDES}::_moe_runner_fusion_disable")
        if all_to_all(launch) in ("flashinfer", "flashinfer_megamoe", "deepep_v2"):
            return Fusion(
                0, f"the all-to-all backend is {all_to_all(launch)}", f"{_OVERRIDES}::_a2a_fusion_adjustments"
            )
    if reason := _refusal(launch, gate, stack):
        return Fusion(0, reason, gate.citation)
    count = max(1, launch.sizes.shared_experts)
    if count > 1 and stack == "main":
        launch.remarks.append(_too_many(launch, gate, count))
    if model.hashes_tokens and chosen == "flashinfer_mxfp4" and launch.settings.get("num_hash_layers") != 0:
        launch.refuse(
            "flag-conflict",
            "Fusion is on, but with the runner flashinfer_mxfp4 the layers that route by token id cannot fuse.",
            fix=f"Drop --{ENFORCE}.",
            expect="HashTopK + apply_routed_scaling_factor_on_output is not supported",
            citation="srt/layers/moe/hash_topk.py::HashTopK.__init__",
        )
    if chosen == "hpc_ops" and stack == "main":
        launch.refuse(
            "flag-conflict",
            "Fusion is on, and the runner hpc_ops takes no fused shared expert.",
            fix=f"Add --{UNFUSE}.",
            expect="does not support fused shared experts",
            citation="srt/layers/moe/moe_runner/hpc_ops.py::_check_runner_config_supported",
        )
    probes = gate.asks_config and launch.method == "quark"
    looks_at = "compares them only in layer 0 and in the draft" if probes else "does not compare them"
    return Fusion(count, "nothing in its gate refuses", gate.citation, looks_at)


def _refusal(launch: Launch, gate: Gate, stack: str) -> str | None:
    enforced = launch.options.has(ENFORCE, "enable-waterfill")
    if gate.asks_config and (veto := _veto(launch, stack)):
        return veto
    if gate.enforce == "required" and not enforced:
        return f"this architecture needs --{ENFORCE}"
    if gate.enforce == "skips the conditions" and enforced:
        return None
    return next(filter(None, (condition(launch) for condition in gate.conditions)), None)


def _veto(launch: Launch, stack: str) -> str | None:
    if launch.method not in ("quark", "modelopt_fp4"):
        return None
    declaration = launch.declaration
    drafts = ("mtp.", *(f"model.layers.{launch.sizes.layers + n}." for n in range(min(launch.sizes.draft_layers, 8))))
    entries = declaration.skips.patterns
    if launch.method == "quark" and stack == "main":
        entries = tuple(entry for entry in entries if not entry.startswith(drafts))
    if any("shared_expert" in entry and "shared_expert_gate" not in entry for entry in entries):
        return "the config exempts a shared expert"
    if launch.method != "quark":
        return None
    reading = reading_of(declaration, reader_of(launch))
    probed = (
        [f"model.layers.{launch.sizes.layers}"]
        if stack == "draft"
        else ["model.layers.0", "model.language_model.layers.0"]
    )
    for layer in probed:
        routed = reading.by_name(f"{layer}.mlp.experts.0.gate_proj", "routed")
        shared = (
            reading.by_name(f"{layer}.mlp.{name}.gate_proj", "shared") for name in ("shared_experts", "shared_expert")
        )
        if any(spec != routed for spec in shared):
            return f"the config gives shared and routed experts different schemes in {layer}"
    return None


def _too_many(launch: Launch, gate: Gate, count: int) -> Remark:
    fix = f"Add --{UNFUSE}. Editing the count in the config would change the model."
    if gate.rocm_takes_many and launch.gpu.rocm:
        experts = launch.sizes.experts
        message = (
            f"SGLang fuses {count} shared experts, but copies the one stored shared MLP into slot {experts} "
            f"and never fills slot {experts + 1}."
        )
        return Remark("too-many-shared-experts", message, fix, "", record_of(launch.model).loader, "silent")
    platform = " on CUDA" if gate.rocm_takes_many else ""
    message = f"Fusion is on and the model has {count} shared experts, but SGLang can fuse only 1{platform}."
    return Remark("too-many-shared-experts", message, fix, gate.too_many.format(count=count), gate.citation)
