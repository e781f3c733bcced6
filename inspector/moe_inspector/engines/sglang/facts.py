"""The facts that SGLang's rows ask about, beside the common ones. `it` is a Situation."""

import dataclasses
from collections.abc import Iterator

from moe_inspector.dialects.compressed_tensors import targets_in_file_order
from moe_inspector.dialects.declaration import Declaration, Spec
from moe_inspector.dialects.matching import Names
from moe_inspector.dialects.modelopt import flattened
from moe_inspector.engines.common.facts import COMMON_FACTS
from moe_inspector.engines.plan.launch import Glossary, Launch, Situation
from moe_inspector.engines.sglang.all_to_all import ALL_TO_ALL_FACTS
from moe_inspector.engines.sglang.method import DETECTED, FLAG_AGREES, LEAST_CAPABILITY, QUANTIZES_ONLINE, RUNNER
from moe_inspector.engines.sglang.module_facts import MODULE_FACTS
from moe_inspector.engines.target.sglang import ENFORCE, MORE_IGNORED
from moe_inspector.model import MXFP4, Group, Role, Scheme
from moe_inspector.sources.configs import MODELOPT_FILE

_DISPATCHABLE = {("fp8", "fp8_e4m3", (128, 128)), ("mxfp8", "fp8_e4m3", (1, 32))}


def _asked(it: Situation) -> str:
    """The value of --quantization, once SGLang has applied the model's own defaults."""
    given = it.launch.options.text("quantization")
    if given == "modelopt" and it["resolves_modelopt"] and it["dialect"] == "modelopt":
        return str(it["detected"])
    is_copied = it["copies_method"] and it["cuda_generation"] == 10 and it["dialect"] not in (None, "modelopt")
    return str(it["dialect"]) if is_copied and not given else given.replace("unquant", "")


def _dtype(it: Situation) -> str:
    """SGLang runs a float32 model, and one whose config names no type, in float16."""
    given = it.launch.options.text("dtype", "auto")
    chosen = str(it.launch.settings.get("dtype", "torch_dtype")) if given == "auto" else given
    return "bfloat16" if chosen == "bfloat16" else "float16"


def _built(launch: Launch, *roles: Role) -> Iterator[tuple[Group, Scheme | None]]:
    """The modules of these roles, each with the scheme that SGLang builds it in."""
    return ((group, launch.spec_for(group).weights) for group in launch.groups(*roles))


def _plain_layers(launch: Launch, role: Role) -> set[int | None]:
    return {group.layer for group, scheme in _built(launch, role) if scheme and not scheme.quantized}


def _prefers_mistral_copy(it: Situation) -> bool:
    """As srt/arg_groups/model_path_hook.py::is_mistral_native_format decides."""
    path, other = (it.launch.target.model or it.launch.checkpoint.source).lower(), it["other_copy"]
    is_named = any(name in path for name in ("mistral-large-3", "mistral-small-4", "leanstral"))
    return is_named or (other.format == "hf" and not other.present)


def _exempts_shared(it: Situation) -> bool:
    """For the main layers, Quark's method passes over the entries about the draft."""
    sizes = it.launch.sizes
    drafts = ("mtp.", *(f"model.layers.{sizes.layers + n}." for n in range(min(sizes.draft_layers, 8))))
    passed_over = drafts if it["method"] == "quark" and it.stack == "main" else ()
    entries = (entry for entry in it.launch.declaration.skips.patterns if not entry.startswith(passed_over))
    return any("shared_expert" in entry and "shared_expert_gate" not in entry for entry in entries)


def _unlike_probed_layer(it: Situation) -> str | None:
    """Quark's method compares shared and routed experts in one layer only, whether or not that layer has experts."""
    read, last = it.launch.reading.by_name, it.launch.sizes.layers
    for layer in (
        [f"model.layers.{last}"] if it.stack == "draft" else ["model.layers.0", "model.language_model.layers.0"]
    ):
        shared = {read(f"{layer}.mlp.{name}.gate_proj", "shared") for name in ("shared_experts", "shared_expert")}
        if shared != {read(f"{layer}.mlp.experts.0.gate_proj", "routed")}:
            return layer
    return None


def _by_headers(it: Situation) -> Declaration:
    """The config with FP4 routed experts, unless the stored ones are FP8."""
    declaration = it.launch.declaration
    fp4: dict[Role, Spec] = {"routed": Spec(MXFP4, declaration.default.activations, any_scale_type=True)}
    is_fp4 = it["routed_scheme"] is not None and it["routed_scheme"].bits != 8
    if is_fp4 == it["has_fp4_experts"] or not it["has_headers"]:
        return declaration
    return dataclasses.replace(declaration, role_defaults=fp4 if is_fp4 else {})


def _activation_order(launch: Launch) -> bool:
    """Whether any group of a compressed-tensors config has an actorder that SGLang does not take for static."""
    groups = launch.declaration.raw.get("config_groups")
    weights = (
        (group.get("weights") for group in groups.values() if isinstance(group, dict))
        if isinstance(groups, dict)
        else ()
    )
    return any(each.get("actorder") not in (None, False, "static") for each in weights if isinstance(each, dict))


def _finds_mxfp4(it: Situation) -> bool:
    targets = {} if it.launch.declaration.problem else targets_in_file_order(it["config"])
    by_class = (targets[name].weights for name in ("FusedMoE", "Linear") if name in targets)
    return "mxfp4" in str(it["packed_format"]) or MXFP4 in by_class


def _lacks_cache_key(it: Situation) -> bool:
    """Whether ModelOpt's config says nothing about the KV cache and has no side file to fall back on."""
    has_side_file = any(each.file == MODELOPT_FILE for each in it.launch.checkpoint.declarations)
    return not (has_side_file or {"kv_cache_quant_algo", "kv_cache_scheme"} & flattened(it["config"]).keys())


def _with_more_ignored(it: Situation, entries: str) -> Declaration:
    more = filter(None, map(str.strip, entries.split(",")))
    return dataclasses.replace(it.launch.declaration, skips=Names([*it.launch.declaration.skips.patterns, *more]))


FACTS: Glossary = {
    **COMMON_FACTS,
    **MODULE_FACTS,
    **ALL_TO_ALL_FACTS,
    "prefers_mistral_copy": _prefers_mistral_copy,
    "lacks_cache_key": _lacks_cache_key,
    # Flags and variables
    "asked": _asked,
    "asked_in_words": lambda it: (
        f"--quantization {it['asked']}"
        if "quantization" in it["flags"]
        else f"the method {it['asked']}, which SGLang takes from the config on {it['gpu']}"
    ),
    "dtype": _dtype,
    "aiter": lambda it: it["rocm"] and it.launch.options.is_on("SGLANG_USE_AITER"),
    "aiter_mxfp4_padding": lambda it: 1 if it.launch.options.is_on("SGLANG_AITER_K3_OPT") else 256,
    "chosen_runner": lambda it: it.launch.options.text("moe-runner-backend", "auto"),
    "enforced": lambda it: ENFORCE in it["flags"] or "enable-waterfill" in it["flags"],
    "speculative_flags": lambda it: tuple(flag for flag in it["flags"] if flag.startswith("speculative")),
    "speculates": lambda it: it.launch.options.text("speculative-algorithm") in ("eagle", "nextn"),
    "draft_path": lambda it: (
        it.launch.options.text("speculative-algorithm") and it.launch.options.text("speculative-draft-model-path")
    ),
    "cuda_generation": lambda it: None if it["rocm"] else it["capability"] // 10,
    # Parallel sizes. An all-to-all backend dispatches tokens to whole experts, which makes EP equal to TP.
    "dispatches": lambda it: it["all_to_all"] not in ("none", "ascend_tp"),
    "ep": lambda it: it["tp"] if it["dispatches"] else it.launch.target.ep,
    "attention_dp": lambda it: it.launch.options.count(
        "dp-size" if "enable-dp-attention" in it["flags"] else "attn-dp-size"
    ),
    "attention_groups": lambda it: it["attention_dp"] * it.launch.options.count("attn-cp-size"),
    "expert_groups": lambda it: it["ep"] * it.launch.options.count("moe-dp-size"),
    "physical_experts": lambda it: it["experts"] + it.launch.options.count("ep-num-redundant-experts", 0),
    "output_group_count": lambda it: it.launch.settings.size(it["output_groups"]),
    "mamba_sizes": lambda it: tuple(size for size in map(it.launch.settings.size, it["mamba_keys"]) if size != 1),
    "ranks": lambda it: it["tp"] * it["pp"],
    "nodes": lambda it: it.launch.options.count("nnodes"),
    "nodes_divide_ranks": lambda it: it["ranks"] % it["nodes"] == 0,
    "fewer_nodes": lambda it: max(nodes for nodes in range(1, it["nodes"]) if it["ranks"] % nodes == 0),
    "ep_is_one_or_tp": lambda it: it["ep"] in (1, it["tp"]),
    "dense_is_whole_or_cut_by_tp": lambda it: it["dense_ways"] in (1, it["tp"]),
    # The method and the runner, from the tables in method.py
    "detected": lambda it: it.first(DETECTED),
    "quantizes_online": lambda it: it.first(QUANTIZES_ONLINE),
    "flag_agrees": lambda it: it.first(FLAG_AGREES),
    "runner": lambda it: it.first(RUNNER),
    "asks_for_its_own_method": lambda it: it["asked"] in (it["detected"], it["dialect"]),
    "least_capability": lambda it: (
        (94 if it["rocm"] and it["method"] == "mxfp8" else LEAST_CAPABILITY.get(it["method"], 0)) / 10
    ),
    "gpu_is_too_old": lambda it: it["capability"] / 10 < it["least_capability"],
    "prefers_trtllm": lambda it: (
        (it["asked"] if it["asked"] and it["copies_method"] else it["method"]) in it["trtllm_methods"]
        or (it["trtllm_int4"] and (it["method"], it["default_name"]) == ("compressed-tensors", "int4-g32"))
    ),
    "experts_are_linears": lambda it: it.launch.experts_are_linears,
    "is_linear": lambda it: it.role != "routed" or it["experts_are_linears"],
    # The configs
    "config_by_headers": _by_headers,
    "expert_order": lambda it: _activation_order(it.launch),
    "default_name": lambda it: str(it["default"]),
    "act_order": lambda it: it["config"].get("desc_act"),
    "packing_format": lambda it: it["config"].get("packing_format"),
    "lists_nvfp4": lambda it: any(spec.weights and spec.weights.global_scale for spec in it.launch.declaration.specs),
    "config_with_more_ignored": lambda it: _with_more_ignored(it, it["variables"][MORE_IGNORED]),
    "config_without_qkv": lambda it: _with_more_ignored(it, "qkv_proj"),
    "finds_mxfp4": _finds_mxfp4,
    "hidden_act": lambda it: it.launch.settings.get("hidden_act"),
    "hidden_act_path": lambda it: it.launch.settings.path_of("hidden_act"),
    "activation_is_silu": lambda it: it["hidden_act"] == "silu",
    "hash_layers": lambda it: it.launch.settings.get("num_hash_layers"),
    # The modules
    "routed_scheme": lambda it: next((group.scheme for group in it.launch.groups("routed")), None),
    "has_plain_experts": lambda it: _plain_layers(it.launch, "routed") and it["asked"] != "fp8",
    "checks_whole_blocks": lambda it: (
        it["weight_block_size"]
        and it.launch.settings.size("moe_intermediate_size")
        and not it.launch.options.is_on("SGLANG_SHARED_EXPERT_TP1")
    ),
    "rank_cuts_128": lambda it: it["rank_width"] % 128,
    "undispatchable": lambda it: next(
        (
            s
            for _, s in _built(it.launch, "routed")
            if s and s.quantized and (it["method"], s.element, s.block) not in _DISPATCHABLE
        ),
        None,
    ),
    # Fusion. The gate is the model's own test, from gates.py.
    "gate_asks_config": lambda it: it["gate"].asks_config,
    "gate_enforce": lambda it: it["gate"].enforce,
    "gate_takes_many_on_rocm": lambda it: it["gate"].rocm_takes_many,
    "gate_refusal": lambda it: it.first(it["gate"].conditions),
    "skips_gate": lambda it: it["enforced"] and it["gate_enforce"] == "skips the conditions",
    "too_many_error": lambda it: it["gate"].too_many.format(count=it["fused_experts"]),
    "second_shared_slot": lambda it: it["experts"] + 1,
    "exempts_shared": _exempts_shared,
    "unlike_probed_layer": _unlike_probed_layer,
    "exempts_only_shared": lambda it: _plain_layers(it.launch, "shared") - _plain_layers(it.launch, "routed"),
    "shared_as_wide_as_routed": lambda it: (
        len({g.shape[1:] for g in it.launch.groups("shared", "routed") if g.projection == "down"}) == 1
    ),
    "ignored_alike_in_layer_0": lambda it: (
        len(
            {
                it.launch.declaration.skips.find(f"model.layers.0.mlp.{name}.gate_proj") is None
                for name in ("shared_experts", "experts.0")
            }
        )
        == 1
    ),
    "fits_marlin": lambda it: it["rank_width"] % max(64, it["group"]) == 0 and it["expert_activation"] != "gelu",
    "rank_cuts_default_block": lambda it: it["default_block"] and it["rank_width"] % abs(it["default_block"][0]),
    "moe_sizes": lambda it: (it["hidden_size"], it.launch.sizes.expert_width, it["experts"], it.launch.sizes.top_k),
    "all_experts_in_blocks_of_128": lambda it: all(
        s and s.block == (128, 128) for _, s in _built(it.launch, "shared", "routed")
    ),
    "all_experts_mxfp4": lambda it: {scheme for _, scheme in _built(it.launch, "shared", "routed")} == {MXFP4},
}
