"""Convert a matrix to another format, and measure the error in the same pass."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TypeVar

import torch

from moe_inspector.codecs.encode import ENCODINGS
from moe_inspector.codecs.quantized import Quantized
from moe_inspector.codecs.recipes import RECIPES
from moe_inspector.kernels.backends import choose
from moe_inspector.kernels.requant.operands import checked
from moe_inspector.kernels.requant.stats import Stats
from moe_inspector.model.errors import BackendUnavailable, UsageError

__all__ = ["Requantized", "Stats", "requantize"]

Choice = TypeVar("Choice")


@dataclass(frozen=True, eq=False)
class Requantized:
    quantized: Quantized
    """On the source's device."""
    stats: Stats | None
    backend: str
    """What ran: reference, cpu or gpu."""


def requantize(
    source: Quantized | torch.Tensor,
    *,
    to: str = "mxfp4",
    recipe: str = "quark",
    stats: bool = True,
    backend: str = "auto",
) -> Requantized:
    """Requantize a Quantized or a 2-D float tensor. Every backend gives the same bytes and histogram.

    The cpu and gpu backends read E4M3 (any block, float or E8M0 scales, so MXFP8 too), BF16 and float32
    as stored, and make no float copy of the matrix. Any other source is converted to float32 first.

    The bytes are those of torchao's `to_mx`, with "ocp" its FLOOR and "quark" its EVEN, except that:

    - A group with a NaN or an infinity gets the NaN scale (255) and zero codes, so all of it decodes
      to NaN. The statistics leave it out and count it in `skipped`.
    - A group so small that its scale is 2^-127 (byte 0) is divided by just that. torchao divides by
      2^-126, which halves the decoded values.
    - If the width is no multiple of 32, each row ends in a short group. An odd width leaves the last
      high nibble zero.

    A group of zeros gets scale byte 0, and a value that rounds to zero keeps its sign. "quark" rounds
    magnitudes from 1.75 x 2^127 up to 2^128, which float32 cannot hold. An empty matrix gives an empty
    result. A source that is not contiguous is copied in its own type; none is ever written to.

    The histogram bins (q - x) / scale, with the scale of the weight's new group: see `Stats`.

    Raises UsageError for a wrong argument, and BackendUnavailable if the backend cannot run.
    """
    matrix = checked(source)
    encoding, rules = _named("to", to, ENCODINGS), _named("recipe", recipe, RECIPES)
    name, device = choose(backend, matrix.device)
    if encoding.scheme.name != "mxfp4" or recipe.startswith("sglang"):
        name = "reference"
    try:
        kernel = import_module(f"{__name__}.{name}")
    except ImportError as error:
        raise BackendUnavailable(f'The {name} backend cannot run: {error}. Use backend="reference".') from error
    quantized, measured = kernel.requantize(matrix.to(device), encoding, rules, bool(stats))
    return Requantized(quantized.to(matrix.device), measured, name)


def _named(argument: str, name: str, choices: Mapping[str, Choice]) -> Choice:
    if not isinstance(name, str) or name not in choices:
        raise UsageError(f"{argument} must be one of {', '.join(choices)}, not {name!r}.")
    return choices[name]
