"""Requant one step at a time: dequantize, encode, compare."""

import torch

from moe_inspector.codecs.elements import decode
from moe_inspector.codecs.encode import MX_GROUP, Encoding, magnitudes
from moe_inspector.codecs.quantized import Quantized
from moe_inspector.codecs.recipes import Recipe
from moe_inspector.kernels.requant.stats import BINS, Stats, bins_per_unit, summarize


def requantize(source: Quantized, encoding: Encoding, recipe: Recipe, stats: bool) -> tuple[Quantized, Stats | None]:
    values = source.dequantize()
    result = encoding.encode(values, encoding.scheme, recipe)
    return result, measure(values, result, encoding.error_bound) if stats else None


def measure(values: torch.Tensor, result: Quantized, error_bound: float) -> Stats:
    """Compare float32 values with their MX encoding."""
    element, block_scales = result.scheme.element, result.block_scales()
    assert block_scales is not None
    scales = block_scales.repeat_interleave(MX_GROUP, dim=1)[:, : values.shape[1]]
    finite = scales.isfinite()
    scales = scales[finite]

    # In units of the group's scale, as the encoder saw them.
    before = (values[finite] / scales).double()
    after = decode(result.unpacked_codes()[finite], element).double()
    bins = ((after - before) * bins_per_unit(error_bound)).floor().long() + BINS // 2

    weights, errors = before * scales, (after - before) * scales
    return summarize(
        signal=float(weights @ weights),
        noise=float(errors @ errors),
        drift=float(weights @ errors),
        max_error=float(errors.abs().max()) if len(errors) else 0.0,
        clipped=int((before.abs() > float(magnitudes(element)[-1])).sum()),
        skipped=int((~finite).sum()),
        histogram=torch.bincount(bins.clamp(0, BINS - 1), minlength=BINS),
        weights=values.numel(),
        error_bound=error_bound,
    )
