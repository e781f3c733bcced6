"""How vLLM reads each dialect's lists."""

from moe_inspector.dialects.matching import Kind, exact_or_regex, glob, substring
from moe_inspector.engines.reading import Reader, globs_in_file_order, in_file_order

_Q = "model_executor/layers/quantization"
_SOME_SHARDS = "Detected some but not all shards of"
_DIFFERENT = "Found different quantization schemes for the shards of"


def _exact(entry: str) -> list[tuple[Kind, str]]:
    return [("exact", entry)]


_FP8 = Reader(
    citation=f"{_Q}/utils/quant_utils.py::is_layer_skipped",
    skips=_exact,
    experts="any child",
    linear_conflict=_SOME_SHARDS,
)
_MODELOPT = Reader(
    citation=f"{_Q}/modelopt.py::is_layer_excluded",
    skips=lambda entry: substring(entry) + glob(entry),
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
        entries=globs_in_file_order,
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
        follows_headers=lambda declaration: not declaration.skips.patterns,
        linear_conflict=_SOME_SHARDS,
    ),
    "gptq": Reader(
        citation=f"{_Q}/utils/gptq_utils.py::is_layer_gptq_quantized",
        follows_headers=lambda declaration: not declaration.raw.get("modules_in_block_to_quantize"),
        linear_conflict=_SOME_SHARDS,
    ),
}
