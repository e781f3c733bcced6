"""How vLLM reads each dialect's lists."""

from dataclasses import replace

from moe_inspector.dialects.declaration import Declaration
from moe_inspector.dialects.matching import Kind, Names, exact_or_regex, glob, is_literal, substring
from moe_inspector.engines.launch import Launch
from moe_inspector.engines.reading import Reader, block_of, globs_in_file_order, in_file_order
from moe_inspector.engines.vllm.integer_experts import misses_marlin
from moe_inspector.engines.vllm.models import record_of

_Q = "model_executor/layers/quantization"
_SOME_SHARDS = "Detected some but not all shards of"
_DIFFERENT = "Found different quantization schemes for the shards of"


def _exact(entry: str) -> list[tuple[Kind, str]]:
    return [("exact", entry)]


def _suffix(entry: str) -> list[tuple[Kind, str]]:
    return [("ending", entry)]


def _quark_keys(declaration: Declaration) -> Declaration:
    """A key without a star has to contain the module's name, so one expert's key decides for its whole layer."""

    def style(key: str) -> list[tuple[Kind, str]]:
        return glob(key) if "*" in key else _exact(key) + _exact(block_of(key) if ".experts." in key else key)

    ordered = globs_in_file_order(declaration)
    return replace(ordered, entries=Names(ordered.entries.patterns, style))


def _lending_to_experts(declaration: Declaration) -> Declaration:
    """Routed experts that quantized_layers leaves out take the algorithm of a listed shared expert beside them."""
    specs = dict(zip(declaration.entries.patterns, declaration.specs, strict=True))
    if not all(map(is_literal, specs)):
        return declaration
    listed = {block_of(key) for key in specs if ".experts" in key}
    for key, spec in list(specs.items()):
        parent, shared, _ = key.partition(".shared_expert")
        if shared and f"{parent}.experts" not in listed:
            specs.setdefault(f"{parent}.experts", spec)
    return replace(declaration, entries=Names(specs, lambda key: [("parent", key)]), specs=tuple(specs.values()))


def adapt_reader(launch: Launch, reader: Reader) -> Reader:
    declaration = launch.declaration
    block = declaration.default.weights.block if declaration.default.weights else None
    if declaration.method == "fp8" and block and min(block) > 0 and record_of(launch.model).ignores_by_suffix:
        return replace(reader, skips=_suffix)
    if declaration.method == "gptq" and block and misses_marlin(launch, block[1]):
        return replace(reader, experts="default")  # moe_wna16 never looks at `dynamic`.
    if declaration.method == "modelopt" and declaration.entries.patterns:
        return replace(reader, entries=_lending_to_experts, linear_conflict="Mixed quant_algo within fused layer")
    return reader


_FP8 = Reader(
    citation=f"{_Q}/utils/quant_utils.py::is_layer_skipped",
    skips=_exact,
    skips_fused_name=True,
    experts="any child",
    linear_conflict=_SOME_SHARDS,
)
_MODELOPT = Reader(
    citation=f"{_Q}/modelopt.py::is_layer_excluded",
    skips=lambda entry: substring(entry) + glob(entry),
    skips_fused_name=True,
    experts="any child",
    linear_conflict=_SOME_SHARDS,
)
READERS = {
    "fp8": _FP8,
    "mxfp8": _MODELOPT,
    "modelopt": _MODELOPT,
    "quark": Reader(
        citation=f"{_Q}/quark/quark.py::_find_matched_config",
        skips=exact_or_regex,
        entries=_quark_keys,
        experts="any child",
        linear_conflict=_DIFFERENT,
        expert_conflict="Found a different quantization configuration for",
    ),
    "compressed-tensors": Reader(
        citation=f"{_Q}/compressed_tensors/compressed_tensors_moe/compressed_tensors_moe.py::get_moe_method",
        entries=in_file_order,
        experts="first expert",
        linear_conflict=_DIFFERENT,
        expert_conflict="All MoE projections need to have same quantization scheme",
    ),
    "awq": Reader(
        citation=f"{_Q}/auto_awq.py::get_quant_method",
        skips=substring,
        skips_fused_name=True,
        follows_headers=lambda declaration: not declaration.skips.patterns,
        linear_conflict=_SOME_SHARDS,
    ),
    "gptq": Reader(
        citation=f"{_Q}/utils/gptq_utils.py::is_layer_gptq_quantized",
        follows_headers=lambda declaration: not declaration.raw.get("modules_in_block_to_quantize"),
        linear_conflict=_SOME_SHARDS,
    ),
}
