"""Where a declaration lives, and which dialect reads it."""

from collections.abc import Callable
from dataclasses import replace

import msgspec

from moe_inspector.dialects import fp8, quark
from moe_inspector.dialects.declaration import UNKNOWN, Declaration
from moe_inspector.families.settings import Settings
from moe_inspector.sources.configs import CONFIG
from moe_inspector.sources.contents import Json

DIALECTS: dict[str, Callable[[Json], Declaration]] = {
    "fp8": fp8.parse,
    "mxfp8": fp8.parse,
    "quark": quark.parse,
}


def read_declarations(configs: dict[str, Json], settings: Settings) -> list[Declaration]:
    """Each file's declaration, in the order that engines look for one. Never empty."""
    if CONFIG not in configs:
        return [Declaration(default=UNKNOWN)]
    raw = configs[CONFIG].get("quantization_config") or settings.get("quantization_config", "compression_config")
    return [_parse(raw, CONFIG, settings) if raw else Declaration()]


def _parse(raw: object, file: str, settings: Settings) -> Declaration:
    if not isinstance(raw, dict):
        return Declaration(method="unknown", file=file, default=UNKNOWN, problem="it is not a JSON object")
    method = str(raw.get("quant_method") or "unknown").lower()
    if method not in DIALECTS:
        return Declaration(method=method, file=file, raw=raw, default=UNKNOWN)
    try:
        # DeepSeek-V4 keeps expert_dtype outside the quantization config.
        parsed = DIALECTS[method]({"expert_dtype": settings.get("expert_dtype")} | raw | {"quant_method": method})
    except msgspec.ValidationError as error:
        parsed = Declaration(default=UNKNOWN, problem=str(error).replace("`", "").replace("$.", ""))
    return replace(parsed, method=method, file=file, raw=raw)
