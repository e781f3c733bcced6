"""One colour for each scheme, the same everywhere. The hues are Okabe and Ito's and Paul Tol's, which stay
apart for colour-blind readers; greys mean unquantized."""

from moe_inspector.model import Scheme

_UNKNOWN = "unknown"
_BY_NAME = {
    "bf16": "#aeb4bc",
    "fp16": "#c9c3b8",
    "fp32": "#7d858f",
    "mxfp4": "#0072b2",
    "nvfp4": "#009e73",
    "mxfp8": "#ddcc77",
    "fp8-block": "#56b4e9",
    "fp8-channel": "#e69f00",
    "fp8-tensor": "#999933",
    "int4-g32": "#aa4499",
    "int4-g32-asym": "#aa4499",
    "int4-g64": "#8c7ad6",
    "int4-g64-asym": "#8c7ad6",
    _UNKNOWN: "#55504a",
}
_BY_BITS = {2: "#661100", 3: "#882255", 4: "#cc79a7", 6: "#44aa99", 8: "#b5651d"}
SEVERITY_COLOURS = {"error": "#d7263d", "warning": "#e08a00", "info": "#3d7fd6"}
SEVERITY_MARKS = {"error": "X", "warning": "!", "info": "i"}
SEVERITY_SIGNS = {"error": "✖", "warning": "▲", "info": "●"}
POSITIVE, NEGATIVE = "#e66100", "#2b87d6"
LIGHT, DARK = "#ffffff", "#111111"
"""A mark on the map has both, or else a light edge and a strong colour, so that it shows on any scheme's colour."""


def name_of(scheme: Scheme | None) -> str:
    return scheme.name if scheme else _UNKNOWN


def colour_of(scheme: Scheme | None) -> str:
    return _BY_NAME.get(name_of(scheme)) or _BY_BITS.get(scheme.bits if scheme else 0, "#332288")


def ink_on(colour: str) -> str:
    """The colour in which text can be read on this one."""
    red, green, blue = ((level / 255) ** 2.2 for level in bytes.fromhex(colour[1:]))
    return DARK if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.19 else LIGHT
