"""One block's errors, bytes and values, as tables."""

import math

from moe_inspector.render.base.html import fragment
from moe_inspector.render.studies.number import spell, spell_briefly
from moe_inspector.studies.block import BlockStudy, Encoded

_SHARED_BY = {
    "mxfp4": "these 32 values",
    "nvfp4": "16 values (and the global one by the matrix)",
    "fp8-block": "a 128 x 128 tile",
    "int4-g128": "128 values of the row",
}


def block_summary(study: BlockStudy) -> str:
    """An HTML table of each format's scale and error on the block."""
    rows = [(each, _SHARED_BY[each.encoded.scheme.name], _scale(each.encoded)) for each in study.conversions]
    return fragment("block", study=study, block=study.block, rows=rows, recipe=study.recipe)


def block_bytes(study: BlockStudy) -> str:
    """An HTML table of the block's bytes, as stored and in each format."""
    return fragment(
        "block_bytes", rows=[(name, each, _scale(each) + _zero_point(each)) for name, each in _columns(study)]
    )


def block_values(study: BlockStudy) -> str:
    """An HTML table of the block's codes and values, as stored and in each format."""
    return fragment("block_values", study=study, columns=_columns(study), spell=spell_briefly)


def _columns(study: BlockStudy) -> list[tuple[str, Encoded]]:
    return [("stored: ", study.block.stored), *(("", each.encoded) for each in study.conversions)]


def _scale(encoded: Encoded) -> str:
    words = " and ".join(map(_spell_scale, encoded.scales)) or "none"
    return words if encoded.global_scale is None else f"{words}, times a global {_spell_scale(encoded.global_scale)}"


def _spell_scale(scale: float) -> str:
    fraction, exponent = math.frexp(scale)
    return f"2^{exponent - 1} = {spell(scale)}" if fraction == 0.5 else spell_briefly(scale)


def _zero_point(encoded: Encoded) -> str:
    points = encoded.zero_points or [1 << encoded.scheme.bits - 1] * encoded.scheme.integer
    return "; zero at code " + ", ".join(f"{point:g}" for point in points) if points else ""
