"""One number's bits, formula and rounding, in words."""

import math

from moe_inspector.codecs.elements import FLOAT_FORMATS
from moe_inspector.render.base.html import fragment
from moe_inspector.studies.number import Rounding, finite_values, kind_of

_KINDS = {
    "normal": "A normal number: a leading 1 is implied, and is not stored.",
    "subnormal": "Subnormal: the exponent bits are all 0, so the leading 1 becomes 0 and the exponent counts as 1. "
    "Subnormals fill the gap around zero in even steps.",
    "zero": "Zero: exponent and mantissa are all 0. The sign bit still counts, so there is a +0 and a -0.",
    "infinity": "Infinity: the exponent bits are all 1 and the mantissa is 0. The formula does not apply.",
    "nan": "NaN, not a number: this code is reserved. The formula does not apply, and it is not on the number line.",
}
_OUTCOMES = {
    "exact": "The format holds this value exactly.",
    "nearest": "It rounds to the nearer neighbour.",
    "tie": "A tie: it lies halfway, so it goes to the even code, the one whose last bit is 0.",
    "underflow": "Underflow: zero is nearer than the smallest subnormal, so the value is lost.",
    "saturated": "Out of range: it saturates at the last finite value. A plain cast may give infinity or NaN instead.",
    "overflow": "Overflow: it is too large, and becomes infinity.",
    "up": "A scale rounds up here, so that its block cannot clip. Some MX recipes round down, and do clip.",
}


def spell(value: float) -> str:
    """A number with every digit that it takes to give it back, or NaN, or a signed infinity."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "-∞" if value < 0 else "∞"
    return repr(float(value)).removesuffix(".0")


def spell_briefly(value: float) -> str:
    """A number in full if eight digits hold it. Otherwise it has four, and is marked as rounded."""
    return spell(value) if not math.isfinite(value) or float(f"{value:.8g}") == value else f"≈{value:.4g}"


def bits_view(element: str, code: int) -> str:
    """HTML that shows a code's bit fields and value. Each bit is a button whose `flip` action sends its position."""
    number_format, kind = FLOAT_FORMATS[element], kind_of(element, code)
    sign, exponent, mantissa = number_format.fields(code)
    low, high = number_format.mantissa_bits, number_format.mantissa_bits + number_format.exponent_bits
    fields = [
        ("sign", high, number_format.bits, sign),
        ("exponent", low, high, exponent),
        ("mantissa", 0, low, mantissa),
    ]
    values = finite_values(element)
    return fragment(
        "number",
        fields=[
            (name, [(place, code >> place & 1) for place in reversed(range(start, stop))], value)
            for name, start, stop, value in fields
            if stop > start
        ],
        format=number_format,
        code=f"0x{code:0{-(-number_format.bits // 4)}X}",
        sign=sign,
        exponent=exponent,
        mantissa=mantissa,
        kind=kind,
        value=spell(number_format.decode(code)),
        words=_KINDS[kind] if low or kind == "nan" else "Only an exponent: every code is a power of two, none is zero.",
        count=len(values),
        least=spell(next(value for value in values if value > 0)),
        largest=spell(values[-1]),
    )


def rounding_view(rounding: Rounding) -> str:
    """HTML that shows a typed number's neighbours in the format, what it rounds to, and why."""
    error = spell(rounding.error) if rounding.outcome != "exact" else "0"
    if rounding.error and math.isfinite(rounding.error):
        error = f"{rounding.error:+.4g} ({100 * abs(rounding.error / rounding.typed):.3g}%)"
    below, above = ("none" if value is None else spell(value) for value in (rounding.below, rounding.above))
    row = [spell(rounding.typed), below, above, spell(rounding.value), error]
    headings = ["you typed", "neighbour below", "neighbour above", "stored as", "error"]
    return fragment("rounding", headings=headings, rows=[row], note="", words=_OUTCOMES[rounding.outcome])
