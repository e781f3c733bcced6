"""Flags, and options in a config, that vLLM refuses while it reads them."""

from collections.abc import Iterator
from typing import Any

from moe_inspector.dialects.declaration import Declaration
from moe_inspector.engines.launch import Launch, Remark
from moe_inspector.engines.refusals import common_refusals, unsupported
from moe_inspector.engines.vllm.models import DROPPED

_Q = "model_executor/layers/quantization"
_CT = f"{_Q}/compressed_tensors/compressed_tensors.py"
_FOREIGN_FLAGS = {
    "--ep-size": "Use --enable-expert-parallel, which spans all the ranks.",
    "--disable-shared-experts-fusion": "Drop it. vLLM fuses the shared expert only when a variable asks for that.",
}


def config_refusals(launch: Launch) -> Iterator[Remark]:
    declaration, name = launch.declaration, launch.sizes.name or ""
    if name in DROPPED and launch.options.text("model-impl") != "transformers":
        yield unsupported(
            f"vLLM has dropped {name}.",
            f"Use vLLM {DROPPED[name]} or older.",
            "is not supported anymore",
            "model_executor/models/registry.py::_raise_for_unsupported",
        )
    if declaration.method in ("gptq", "awq"):
        yield from _widths(declaration)
    checks = {"gptq": _gptq, "compressed-tensors": _compressed_tensors}
    if check := checks.get(declaration.method or ""):
        yield from check(declaration.raw)
    yield from common_refusals(launch, _Q)
    yield from _foreign_flags(launch)


def objects_in(value: Any) -> dict[str, dict[str, Any]]:
    """The members of an untrusted JSON object that are objects themselves."""
    return {key: item for key, item in value.items() if isinstance(item, dict)} if isinstance(value, dict) else {}


def _foreign_flags(launch: Launch) -> Iterator[Remark]:
    for flag in launch.options.unmodelled():
        if fix := _FOREIGN_FLAGS.get(flag):
            message = f"vLLM has no flag {flag}."
            yield Remark(
                "flag-conflict", message, fix, f"unrecognized arguments: {flag}", "engine/arg_utils.py::add_cli_args"
            )


def _widths(declaration: Declaration) -> Iterator[Remark]:
    bits, is_gptq = declaration.raw.get("bits"), declaration.method == "gptq"
    if not isinstance(bits, int):
        return
    constructor = f"{_Q}/auto_{declaration.method}.py::__init__"
    expect = f"Unsupported quantization config: bits={bits}" if is_gptq else f"Unsupported num_bits = {bits}"
    if bits not in ((4, 8) if is_gptq else (4,)):
        widths = "4 or 8" if is_gptq else "4"
        message = f"The weights are {declaration.method} of {bits} bits, and vLLM takes {widths}."
        fix = f"Quantize the source model again at {widths} bits."
        yield Remark("unsupported-bits", message, fix, expect, constructor)
    elif is_gptq and declaration.raw.get("sym") is False:
        message = "The GPTQ weights are asymmetric (sym is false), and vLLM takes only symmetric ones."
        yield unsupported(message, "Quantize again with sym true.", expect, constructor)


def _gptq(raw: dict[str, Any]) -> Iterator[Remark]:
    rules = {key: rule for key, rule in objects_in(raw.get("dynamic")).items() if not key.startswith("-:")}
    places = [("The config", raw), *((f"The dynamic rule {key!r}", raw | rule) for key, rule in rules.items())]
    for place, settings in places:
        if settings.get("desc_act") and (size := settings.get("group_size", -1)) != -1:
            yield unsupported(
                f"{place} has desc_act with groups of {size}, which vLLM no longer takes.",
                "Quantize again with desc_act false, or serve it with SGLang.",
                "(desc_act=True) is no longer supported",
                f"{_Q}/utils/gptq_utils.py::normalize_and_validate_gptq_desc_act",
            )
            return


def _compressed_tensors(raw: dict[str, Any]) -> Iterator[Remark]:
    groups = objects_in(raw.get("config_groups")).values()
    orders = {str(objects_in(group).get("weights", {}).get("actorder")).lower() for group in groups}
    if orders & {"group", "dynamic"}:
        yield unsupported(
            "The weights' groups follow activation order (actorder is group or dynamic), which vLLM no longer takes.",
            'Quantize again with actorder "weight", or with none.',
            "group/dynamic activation ordering",
            f"{_CT}::_quantization_scheme_map_from_config",
        )
    if objects_in(raw).get("sparsity_config", {}).get("targets"):
        yield unsupported(
            "The config has a sparsity_config with targets, which vLLM no longer takes.",
            "Use a dense export.",
            "Sparsity support has been removed",
            f"{_CT}::_parse_sparsity_config",
        )
