"""The facts that the rows of any engine may ask about. `it` is a Situation."""

from itertools import chain

from moe_inspector.dialects.modelopt import flattened
from moe_inspector.engines.common.architectures import ARCHITECTURE_FACTS
from moe_inspector.engines.plan.launch import Glossary, Launch, Situation
from moe_inspector.engines.plan.records import RequiredKey
from moe_inspector.engines.plan.shards import split_size
from moe_inspector.model import Role


def _widths(launch: Launch, role: Role) -> tuple[int, ...]:
    groups = chain(launch.groups(role), launch.groups(role, stack="bank"))
    return tuple(sorted({split_size(group) for group in groups if group.is_matrix and group.projection}))


def _kv_heads_split_badly(it: Situation) -> bool:
    """Fewer KV heads than ranks are replicated, so one of the two numbers has to divide the other."""
    heads, ranks = it["kv_heads"], it["attention_ways"]
    return bool(heads and it.launch.settings.size("kv_lora_rank") is None and heads % ranks and ranks % heads)


def _missing_key(it: Situation) -> RequiredKey | None:
    """A checkpoint with an auto_map brings its own config class, which may have a default for the key."""
    settings = it.launch.settings
    if settings.get("auto_map"):
        return None
    return next((key for key in it.launch.model.required_keys if not settings.states(key.name)), None)


def _is_foreign(launch: Launch, path: str) -> bool:
    own = {name.rstrip("/").lower() for name in (launch.target.model, launch.checkpoint.source) if name}
    return bool(path) and path.rstrip("/").lower() not in own


def _loads_other_copy(it: Situation) -> bool:
    if (other := it["other_copy"]) is None:
        return False
    given = (flag for flag in it.launch.options.given if (flag.name or flag.spelling.lstrip("-")) == "load-format")
    asked = ["auto", *((flag.value or "").lower() for flag in given)][-1]
    is_mistral = it["prefers_mistral_copy"] if asked == "auto" else asked == "mistral"
    return bool(is_mistral) == bool(other.format == "mistral")


COMMON_FACTS: Glossary = {
    **ARCHITECTURE_FACTS,
    # The launch
    "engine": lambda it: it.launch.title,
    "gpu": lambda it: it.launch.gpu,
    "rocm": lambda it: it.launch.gpu.rocm,
    "blackwell": lambda it: it.launch.gpu.blackwell,
    "capability": lambda it: it.launch.gpu.capability,
    "flags": lambda it: it.launch.options.names,
    "variables": lambda it: it.launch.target.env,
    "asked": lambda it: it.launch.options.text("quantization"),
    "method": lambda it: it.launch.method,
    # Each engine says which draft it is asked for, and whether it runs the checkpoint's own draft layers.
    "foreign_draft": lambda it: _is_foreign(it.launch, it["draft_path"]),
    "loads_draft": lambda it: it["speculates"] and not it["foreign_draft"],
    # Parallel sizes. "Ways" is over how many ranks a matrix is cut.
    "tp": lambda it: it.launch.target.tp,
    "pp": lambda it: it.launch.options.count(it.launch.engine.command_line.pp_flag),
    "dp": lambda it: it.launch.options.count(it.launch.engine.command_line.dp_flag),
    "ep": lambda it: it.launch.ways.experts,
    "attention_ways": lambda it: it.launch.ways.attention,
    "dense_ways": lambda it: it.launch.ways.dense,
    "shared_ways": lambda it: it.launch.ways.shared,
    "routed_ways": lambda it: it.launch.ways.routed,
    "rank_width": lambda it: (it.launch.sizes.expert_width or 0) // it.launch.ways.routed,
    "tp_exceeds_experts": lambda it: 0 < it["experts"] < it["tp"],
    "kv_heads_split_badly": _kv_heads_split_badly,
    # The model. The fields of its Model record are facts too.
    "architecture": lambda it: it.launch.sizes.name or "a config without `architectures`",
    "has_record": lambda it: it.launch.model.classes,
    "model_file": lambda it: it.launch.model.loader.partition("::")[0],
    "has_headers": lambda it: it.launch.checkpoint.has_headers,
    "missing_key": _missing_key,
    "missing_key_path": lambda it: it.launch.settings.path_of(it["missing_key"].name),
    "missing_key_value": lambda it: it["missing_key"].usual_value,
    # A folder may hold the model twice. Each engine says whether it takes Mistral's copy by itself.
    "other_copy": lambda it: it.launch.checkpoint.contents.other_copy,
    "loads_other_copy": _loads_other_copy,
    "experts": lambda it: it.launch.sizes.experts,
    "shared_experts": lambda it: it.launch.sizes.shared_experts,
    "heads": lambda it: it.launch.sizes.heads,
    "kv_heads": lambda it: it.launch.sizes.kv_heads,
    "hidden_size": lambda it: it.launch.sizes.hidden_size or 0,
    "routed_widths": lambda it: _widths(it.launch, "routed"),
    "shared_widths": lambda it: _widths(it.launch, "shared"),
    "dense_widths": lambda it: _widths(it.launch, "dense"),
    # The quantization config. "Default" is its scheme for the modules that no entry names.
    "dialect": lambda it: it.launch.declaration.method,
    "config": lambda it: it.launch.declaration.raw,
    "config_file": lambda it: it.launch.declaration.file,
    "config_prefix": lambda it: it.launch.declaration.path_of(""),
    "algorithm": lambda it: str(flattened(it["config"]).get("quant_algo")).upper(),
    "activation_scheme": lambda it: it["config"].get("activation_scheme"),
    "weight_block_size": lambda it: it["config"].get("weight_block_size"),
    "export": lambda it: it["config"].get("export"),
    "packed_format": lambda it: it["config"].get("format"),
    "default": lambda it: it.launch.declaration.default.weights,
    "default_bits": lambda it: it["default"] and it["default"].bits,
    "default_block": lambda it: it["default"] and it["default"].block,
    "default_group": lambda it: it["default_block"] and it["default_block"][1],
    "default_in_blocks": lambda it: it["default_block"] and min(it["default_block"]) > 0,
    "default_asymmetric": lambda it: it["default"] and it["default"].zero_point,
    "has_fp4_experts": lambda it: "routed" in it.launch.declaration.role_defaults,
    "has_input_scales": lambda it: any(group.part("input_scale") for group in it.launch.checkpoint.groups),
    # The stack whose fusion is being decided
    "stack": lambda it: it.stack,
    "has_shared": lambda it: any(it.launch.groups("shared", stack=it.stack)),
    "fusable_experts": lambda it: max(1, it["shared_experts"]),
    "fused_experts": lambda it: it.launch.fusions[it.stack].slots or 0,
    # The modules whose buffer is being allocated
    "role": lambda it: it.role,
    "role_ways": lambda it: getattr(it.launch.ways, it.role, 1),
    "role_is_padded": lambda it: it.role in it["pads"],
    "scheme": lambda it: it.spec.weights,
    "scheme_name": lambda it: it["scheme"].name,
    "element": lambda it: it["scheme"].element,
    "bits": lambda it: it["scheme"].bits,
    "integer": lambda it: it["scheme"].integer,
    "asymmetric": lambda it: it["scheme"].zero_point,
    "global_scale": lambda it: it["scheme"].global_scale,
    "scale_type": lambda it: it["scheme"].scale,
    "block": lambda it: it["scheme"].block,
    "block_rows": lambda it: it["block"][0],
    "block_columns": lambda it: it["block"][1],
    "block_size": lambda it: max(it["block"]),
    "group": lambda it: max(1, it["block_columns"]),
    "wna16_group": lambda it: min(it["group"], 32),  # moe_wna16 halves a group until it fits, down to 32.
    "activations": lambda it: it.spec.activations,
    "integer_activations": lambda it: it.spec.activations and it.spec.activations.integer,
    "static_activations": lambda it: it.spec.static,
}
