"""Float matrices to codes and scales, in plain torch: the definition that the fused kernels must match."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch

from moe_inspector.codecs.elements import FORMATS, decode, value_table
from moe_inspector.codecs.quantized import Quantized, pack_nibbles
from moe_inspector.codecs.recipes import Recipe
from moe_inspector.model.scheme import MXFP4, Scheme

MX_GROUP = 32
E8M0_BIAS = 127
E8M0_NAN = 255


@cache
def magnitudes(element: str) -> torch.Tensor:
    """The finite values from zero up. Each one's position is its code."""
    positive = value_table(element).chunk(2)[0]
    return positive[positive.isfinite()]


def encode_elements(values: torch.Tensor, element: str) -> torch.Tensor:
    """The nearest code to each float32, as uint8. Ties go to the even code, and large values saturate."""
    grid = magnitudes(element).to(values.device)
    midpoints = (grid[:-1] + grid[1:]) / 2
    magnitude = values.abs().contiguous()
    ties_down = torch.bucketize(magnitude, midpoints, out_int32=True)
    ties_up = torch.bucketize(magnitude, midpoints, out_int32=True, right=True)
    codes = torch.where(ties_down % 2 == 0, ties_down, ties_up).to(torch.uint8)
    return codes | values.signbit().to(torch.uint8) << (FORMATS[element].bits - 1)


def mx_scales(peaks: torch.Tensor, element: str, recipe: Recipe) -> torch.Tensor:
    """The E8M0 code for each group, given its largest magnitude."""
    top_exponent = math.floor(math.log2(magnitudes(element)[-1]))
    # frexp's fraction lies in [0.5, 1). The clamp gives a group of zeros the smallest scale.
    fraction, exponent = torch.frexp(peaks.clamp(min=torch.finfo(torch.float32).tiny))
    doubled = 2 * fraction >= recipe.doubling_point(FORMATS[element])
    codes = (exponent - 1 - top_exponent + doubled + E8M0_BIAS).clamp(min=0)
    return torch.where(peaks.isfinite(), codes, E8M0_NAN).to(torch.uint8)


def encode_mx(values: torch.Tensor, scheme: Scheme, recipe: Recipe) -> Quantized:
    """A float32 matrix in an MX format: each 32 neighbours in a row share a power-of-two scale."""
    rows, columns = values.shape
    padded = torch.nn.functional.pad(values, (0, -columns % MX_GROUP))
    groups = padded.reshape(rows, padded.shape[1] // MX_GROUP, MX_GROUP)
    scales = mx_scales(groups.abs().amax(dim=-1), scheme.element, recipe)
    scaled = groups / decode(scales, "e8m0")[..., None]
    scaled[scales == E8M0_NAN] = 0
    codes = encode_elements(scaled, scheme.element).flatten(1)[:, :columns]
    return Quantized(
        scheme=scheme,
        shape=(rows, columns),
        codes=pack_nibbles(codes) if scheme.bits == 4 else codes.contiguous(),
        scales=scales,
    )


@dataclass(frozen=True)
class Encoding:
    """A scheme that we can write."""

    scheme: Scheme
    encode: Callable[[torch.Tensor, Scheme, Recipe], Quantized]
    error_bound: float
    """A power of two that no weight's error exceeds, in units of its block's scale."""


ENCODINGS = {encoding.scheme.name: encoding for encoding in (Encoding(MXFP4, encode_mx, error_bound=2.0),)}
