"""The facts that vLLM's rows ask about, beside the common ones. `it` is a Situation."""

import math
from typing import Any, NamedTuple

from moe_inspector.dialects.modelopt import flattened
from moe_inspector.engines.common.facts import COMMON_FACTS
from moe_inspector.engines.plan.launch import Glossary, Situation
from moe_inspector.engines.target.vllm import AITER, AITER_MOE, DEEP_GEMM, FLASHINFER_INT4, FUSE_SHARED
from moe_inspector.engines.vllm.backends import EXPERT_KIND, MEGA_MOE, REASON_TO_REFUSE
from moe_inspector.engines.vllm.method import LEAST_CAPABILITY, ONLINE_FP8, SYNONYMS
from moe_inspector.engines.vllm.models import DROPPED
from moe_inspector.engines.vllm.oddities import ODDITY_FACTS
from moe_inspector.engines.vllm.quark import WHY_UNKNOWN
from moe_inspector.model import WHOLE, UsageError

_LINEAR_HEADS = ("linear_num_key_heads", "linear_num_value_heads")
_ACTIVATIONS = {"gelu_pytorch_tanh": "gelu_tanh", "swish": "silu", "swigluoai": "swigluoai_uninterleave"}
"""vLLM's names for those that a config calls otherwise."""


class _OrderedGroups(NamedTuple):
    """A place in a GPTQ config that asks for groups in activation order."""

    place: str
    size: object


def _objects_in(value: Any) -> dict[str, dict[str, Any]]:
    """The members of an untrusted JSON object that are objects themselves."""
    return {key: item for key, item in value.items() if isinstance(item, dict)} if isinstance(value, dict) else {}


def _ordered_groups(it: Situation) -> _OrderedGroups | None:
    rules = {key: rule for key, rule in _objects_in(it["config"].get("dynamic")).items() if not key.startswith("-:")}
    places = {"The config": it["config"]} | {
        f"The dynamic rule {key!r}": it["config"] | rule for key, rule in rules.items()
    }
    ordered = (
        _OrderedGroups(place, keys.get("group_size", -1)) for place, keys in places.items() if keys.get("desc_act")
    )
    return next((each for each in ordered if each.size != -1), None)


def _physical_experts(it: Situation) -> int:
    redundant = str(it.launch.options.json("eplb-config").get("num_redundant_experts", 0))
    if not (redundant.isdecimal() and len(redundant) < 10):
        raise UsageError(f"num_redundant_experts must be a whole number, not {redundant!r}.")
    return it.launch.sizes.experts and it.launch.sizes.experts + int(redundant)


def _tp_cuts_mx_shared(it: Situation) -> bool:
    is_guarded = it["guards_mx_shared"] and it["dialect"] == "quark"
    schemes = (it.launch.spec_for(group).weights for group in it.launch.groups("shared") if is_guarded)
    is_mx = any(scheme and scheme.scale == "e8m0" and scheme.block == (1, 32) for scheme in schemes)
    return is_mx and (it.launch.sizes.shared_width or 0) % (32 * it.launch.target.tp) != 0


def _misses_marlin(it: Situation, group: int) -> bool:
    """Whether GPTQ or AWQ experts with groups of this size go to moe_wna16."""
    is_misshapen = group not in (WHOLE, 32, 64, 128) or it["rank_width"] % group or it["hidden_size"] % 128
    return bool(it["rocm"] or is_misshapen or it["asked"] == "moe_wna16")


def _unlike_layers(it: Situation) -> set[int | None]:
    """The layers in which the config gives the shared expert another scheme than the routed ones."""
    routed = {group.layer: it.launch.spec_for(group) for group in it.launch.groups("routed", stack=it.stack)}
    return {g.layer for g in it.launch.groups("shared", stack=it.stack) if it.launch.spec_for(g) != routed.get(g.layer)}


def _kv_cache_dtype(it: Situation) -> str:
    """Without the flag, a ModelOpt config decides."""
    asked = it.launch.options.text("kv-cache-dtype", "auto")
    if asked != "auto" or it["dialect"] != "modelopt":
        return asked
    keys = flattened(it["config"])
    is_fp8 = _objects_in(keys).get("kv_cache_scheme", {}).get("num_bits") == 8
    return "fp8" if is_fp8 or keys.get("kv_cache_quant_algo") == "FP8" else asked


def _activation(it: Situation) -> str:
    named = str(it.launch.settings.get("mlp_hidden_act", "hidden_activation", "hidden_act") or "silu")
    return str(it["fixed_activation"] or _ACTIVATIONS.get(named, named))


def _has_plain_experts(it: Situation) -> bool:
    schemes = (it.launch.spec_for(group).weights for group in it.launch.groups("routed"))
    return any(each and not each.quantized for each in schemes)


def _says_symmetric(it: Situation) -> bool:
    """Whether every entry of a Quark config with blocks of this size has the key, for which vLLM has no default."""
    entries = [it["config"].get("global_quant_config"), *_objects_in(it["config"].get("layer_quant_config")).values()]
    weights = (_objects_in(entry).get("weight", {}) for entry in entries)
    alike = (
        each for each in weights if each.get("qscheme") == "per_block" and each.get("block_size") == [*it["block"]]
    )
    return all(each.get("symmetric") is True for each in alike)


def _refined_scales_overflow(it: Situation) -> bool:
    """Each stored scale is repeated for the finer blocks, also that of a last block which the matrix only starts."""

    def overflows(size: int, ways: int) -> bool:
        repeated = math.ceil(size / it["block_size"]) * it["block_size"] // it["refined_block"]
        return bool(repeated // ways > size // ways // it["refined_block"])

    return overflows(it.launch.sizes.expert_width or 0, it["routed_ways"]) or overflows(it["hidden_size"], 1)


def _pinned(it: Situation) -> str:
    """The variables pin only FP8 experts."""
    if it["backend"] != "auto" or it["expert_kind"] != "FP8":
        return str(it["backend"])
    return "deep_gemm" if it["pins_deep_gemm"] else "aiter" if it["aiter"] else "auto"


FACTS: Glossary = {
    **COMMON_FACTS,
    **ODDITY_FACTS,
    # Flags and variables
    "unknown_flags": lambda it: it.launch.options.unmodelled(),
    "dtype": lambda it: it.launch.options.text("dtype", "auto"),
    "model_impl": lambda it: it.launch.options.text("model-impl", "auto"),
    "backend": lambda it: it.launch.options.text("moe-backend", "auto").lower().replace("-", "_"),
    "gfx": lambda it: it["gpu"].gfx,
    "kv_cache_dtype": _kv_cache_dtype,
    "aiter": lambda it: (
        it["gpu"].gfx in ("gfx942", "gfx950")
        and it.launch.options.is_on(AITER)
        and it.launch.options.is_on(AITER_MOE, "1")
    ),
    "asks_for_fusion": lambda it: it.launch.options.is_on(FUSE_SHARED),
    # Both of DeepGEMM's variables default to 1, but only setting one rules out the other backends.
    "deep_gemm_variables": lambda it: tuple(name for name in DEEP_GEMM if name in it["variables"]),
    "pins_deep_gemm": lambda it: (
        it["deep_gemm_variables"] and all(it.launch.options.is_on(name, "1") for name in DEEP_GEMM)
    ),
    "speculation": lambda it: it.launch.options.json("speculative-config"),
    "drafts_by_ngram": lambda it: it["speculation"].get("model") in ("ngram", "[ngram]"),
    "draft_path": lambda it: "" if it["drafts_by_ngram"] else str(it["speculation"].get("model") or ""),
    "speculates": lambda it: not it["drafts_by_ngram"] and str(it["speculation"].get("method", "")).endswith("mtp"),
    # Parallel sizes
    "ranks": lambda it: it["tp"] * it["dp"],
    "mamba_groups": lambda it: it.launch.settings.size("mamba_num_heads") and it.launch.settings.size("n_groups"),
    "linear_heads": lambda it: tuple(filter(None, map(it.launch.settings.size, _LINEAR_HEADS))),
    "physical_experts": _physical_experts,
    "tp_cuts_mx_shared": _tp_cuts_mx_shared,
    # model_loader/default_loader.py::_prepare_weights looks for one consolidated shard.
    "prefers_mistral_copy": lambda it: (
        it["has_headers"] if it["other_copy"].format == "hf" else it["other_copy"].present
    ),
    # The method
    "last_version": lambda it: DROPPED.get(it["architecture"]),
    "flag_agrees": lambda it: it["asked"] in ("", it["method"], it["dialect"], *SYNONYMS.get(it["dialect"], ())),
    "has_own_method": lambda it: it["own_method"] == it["dialect"],
    "method_name": lambda it: it["asked"] if it["asked"] == "moe_wna16" and it["method"] in SYNONYMS else it["method"],
    "least_capability": lambda it: LEAST_CAPABILITY[it["method"]] / 10,
    "gpu_is_too_old": lambda it: it["capability"] < LEAST_CAPABILITY[it["method"]],
    "quantizes_online": lambda it: it["dialect"] is None and it["asked"] in ONLINE_FP8,
    # The model
    "activation": _activation,
    "renormalizes": lambda it: (routing := it.launch.checkpoint.routing) and routing.renormalize,
    "plain_softmax": lambda it: (
        (routing := it.launch.checkpoint.routing) and routing.scoring == "softmax" and not routing.renormalize
    ),
    "attends_with_triton": lambda it: (
        it["needs_triton_attention"] or (it.launch.settings.size("kv_lora_rank") and not it["sparse_attention"])
    ),
    "has_expert_bias": lambda it: any(group.part("bias") for group in it.launch.groups("routed")),
    "has_expert_zero_points": lambda it: any(group.part("weight_zero_point") for group in it.launch.groups("routed")),
    "role_is_gated": lambda it: any(group.projection == "gate" for group in it.launch.groups(it.role)),
    "has_plain_experts": _has_plain_experts,
    # The config
    "states_expert_dtype": lambda it: "expert_dtype" in it.launch.checkpoint.config,
    "first_biased_layer": lambda it: next((group.layer for group in it.launch.groups("router_bias")), None),
    "says_symmetric": _says_symmetric,
    "why_unknown_to_quark": lambda it: it.first(WHY_UNKNOWN),
    "config_bits": lambda it: bits if isinstance(bits := it["config"].get("bits"), int) else None,
    "says_asymmetric": lambda it: it["config"].get("sym") is False,
    "packing_format": lambda it: str(it["config"].get("packing_format") or "auto_round:auto_gptq"),
    "ordered_groups": _ordered_groups,
    "activation_orders": lambda it: {
        str(_objects_in(group).get("weights", {}).get("actorder")).lower()
        for group in _objects_in(it["config"].get("config_groups")).values()
    },
    "sparse_targets": lambda it: _objects_in(it["config"]).get("sparsity_config", {}).get("targets"),
    "lists_quantized_modules": lambda it: it["config"].get("modules_in_block_to_quantize"),
    "lists_layers": lambda it: it.launch.declaration.entries.patterns,
    "default_misses_marlin": lambda it: _misses_marlin(it, it["default_group"]),
    # Fusion
    "unlike_layers": _unlike_layers,
    "moe_layers": lambda it: {group.layer for group in it.launch.groups("routed", stack=it.stack)},
    "every_layer_is_unlike": lambda it: it["unlike_layers"] == it["moe_layers"],
    "moe_layer_count": lambda it: len(it["moe_layers"]),
    "alike_layer_count": lambda it: len(it["moe_layers"]) - len(it["unlike_layers"]),
    "shared_has_scalars": lambda it: any(
        not part.shape for group in it.launch.groups("shared", stack=it.stack) for part in group.tensors
    ),
    # Kernels. A weight-only kernel decodes the weights, for a GPU that cannot compute in their format.
    "weight_only": lambda it: (
        not it["rocm"] and it["capability"] < (100 if it["global_scale"] else 89 if it["element"] == "fp8_e4m3" else 0)
    ),
    "misses_marlin": lambda it: _misses_marlin(it, it["block_columns"]),
    "marlin_padding": lambda it: max(64, it["group"]),
    "group_divides_hidden_size": lambda it: it["hidden_size"] % it["group"] == 0,
    "fp8_but_not_mx": lambda it: it["element"] == "fp8_e4m3" and it["block"] != (1, 32),
    "lacks_fp8_activations": lambda it: (
        it["fp8_but_not_mx"] and it["method"] == "compressed-tensors" and not it["activations"]
    ),
    "input_element": lambda it: it["activations"] and it["activations"].element,
    "static_by_tensor": lambda it: it["block"] == (WHOLE, WHOLE) and it["static_activations"],
    "inputs_match_weights": lambda it: (
        not it["activations"] or (it["block"] == (WHOLE, WHOLE)) == (it["activations"].block == (WHOLE, WHOLE))
    ),
    # Backends
    "expert_kind": lambda it: it.first(EXPERT_KIND),
    "pinned": _pinned,
    "flashinfer_int4": lambda it: it.launch.options.is_on(FLASHINFER_INT4),
    "reason_to_refuse": lambda it: it.first(REASON_TO_REFUSE),
    "runs_mega_moe": lambda it: it["has_mega_moe"] and it["backend"] == MEGA_MOE,
    # FP8 blocks that a rank's share cuts through
    "rank_cuts_block": lambda it: it["rank_width"] % it["block_size"],
    "refined_block": lambda it: math.gcd(it["block_size"], it["rank_width"], it["hidden_size"]),
    "refined_scales_overflow": _refined_scales_overflow,
    "joined_grid_has_room": lambda it: all(
        2 * (width % it["block_rows"]) > it["block_rows"] for width in it[f"{it.role}_widths"]
    ),
    "padded_width": lambda it: math.ceil(it["rank_width"] / it["block_size"]) * it["block_size"],
    "pads_blocks": lambda it: (
        it["backend"] != "auto" and (it["backend"] != "triton" or it["refined_block"] < 32) and it["routed_ways"] > 1
    ),
    "can_pad_blocks": lambda it: (
        "enable-lora" not in it["flags"]
        and math.gcd(it.launch.sizes.expert_width or 0, it["hidden_size"]) % it["block_size"] == 0
    ),
    "triton_is_ruled_out": lambda it: (
        it["backend"] != "triton" and (it["backend"] != "auto" or it["pins_deep_gemm"] or it["aiter"])
    ),
}
