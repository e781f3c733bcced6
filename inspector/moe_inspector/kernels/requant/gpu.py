"""Fused requant to MXFP4 with Triton, for CUDA and ROCm alike.

Formats are decoded and rounded on their bits. sm_80 has no E4M3 type, and Triton's interpreter, which runs
the tests where there is no GPU, converts narrow floats wrongly.
"""

from contextlib import nullcontext

import torch
import triton
import triton.language as tl

from moe_inspector.codecs.encode import MX_GROUP, Encoding
from moe_inspector.codecs.quantized import Quantized
from moe_inspector.codecs.recipes import Recipe
from moe_inspector.kernels.requant.operands import as_mxfp4, empty_mxfp4, operand, scale_carry
from moe_inspector.kernels.requant.stats import BINS, Stats, Totals, bins_per_unit, summarize

TILING = {"TILE_ROWS": 32, "TILE_GROUPS": 4, "BINS": BINS, "HISTOGRAMS": 64}
"""Tiles add their counts into one of several histograms, so that fewer atomics meet at an address."""
LAUNCH_OPTIONS = {"num_warps": 4, "enable_fp_fusion": False}


@triton.jit
def _as_float(bits: tl.tensor) -> tl.tensor:
    return bits.to(tl.float32, bitcast=True)


@triton.jit
def _as_bits(values: tl.tensor) -> tl.tensor:
    return values.to(tl.int32, bitcast=True)


@triton.jit
def _decode_e4m3(stored: tl.tensor) -> tl.tensor:
    codes = stored.to(tl.int32)
    fields = codes & 0x7F
    as_normal = _as_float((fields << 20) + ((127 - 7) << 23))
    # Read as normal, a subnormal m / 8 x 2^-6 comes out as (1 + m / 8) x 2^-7. This lowers only those.
    magnitude = _as_bits(tl.minimum(as_normal, as_normal + as_normal - 0.015625))
    return _as_float(tl.where(fields == 0x7F, 0x7FC00000, magnitude) | ((codes & 0x80) << 24))


@triton.jit
def _decode_scales(stored: tl.tensor) -> tl.tensor:
    if stored.dtype == tl.uint8:
        codes = stored.to(tl.int32)
        # 2^-127 is a float32 denormal, and the same mantissa bit turns code 255 into NaN.
        scales = _as_float((codes << 23) | tl.where((codes == 0) | (codes == 255), 1 << 22, 0))
    else:
        scales = stored
    return scales


@triton.jit
def _round_to_e2m1(magnitudes: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The nearest codes, without a sign, and their values."""
    clamped = tl.minimum(magnitudes, 6.0)
    # At 2^22 times a value's own binade, float32 is as coarse as E2M1: adding that does the rounding.
    binade = tl.maximum(_as_bits(clamped) >> 23, 127)
    coarse = _as_float((binade + 22) << 23)
    rounded = clamped + coarse
    return (_as_bits(rounded) & 7) + 2 * (binade - 127), rounded - coarse


@triton.jit
def _store_totals(
    totals_ptr: tl.tensor, before: tl.tensor, growth: tl.tensor, scale_codes: tl.tensor, skipped: tl.tensor
) -> None:
    # The scale joins in float64, where no square overflows or vanishes.
    scale = ((scale_codes.to(tl.int64) + (1023 - 127)) << 52).to(tl.float64, bitcast=True)
    tl.store(totals_ptr, tl.sum(tl.sum(before * before, 2).to(tl.float64) * scale * scale))
    tl.store(totals_ptr + 1, tl.sum(tl.sum(growth * growth, 2).to(tl.float64) * scale * scale))
    tl.store(totals_ptr + 2, tl.sum(tl.sum(before * growth, 2).to(tl.float64) * scale * scale))
    tl.store(totals_ptr + 3, tl.sum(tl.sum((before > 6.0).to(tl.int32), 2)).to(tl.float64))
    tl.store(totals_ptr + 4, tl.sum(skipped).to(tl.float64))
    tl.store(totals_ptr + 5, tl.max(tl.max(tl.abs(growth), 2).to(tl.float64) * scale))


@triton.jit
def _count(histogram_ptr: tl.tensor, positions: tl.tensor, BINS: tl.constexpr) -> None:
    # tl.floor may flush a negative denormal to zero, which would move it up a bin.
    truncated = positions.to(tl.int32)
    bins = truncated - (truncated.to(tl.float32) > positions).to(tl.int32) + BINS // 2
    counts = tl.histogram(tl.reshape(bins, [bins.numel]), BINS)
    tl.atomic_add(histogram_ptr + tl.arange(0, BINS), counts.to(tl.int64), mask=counts > 0, sem="relaxed")


@triton.jit
def requantize_tile(
    source_ptr: tl.tensor,
    source_scales_ptr: tl.tensor,
    codes_ptr: tl.tensor,
    scales_ptr: tl.tensor,
    totals_ptr: tl.tensor,
    histograms_ptr: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    block_rows: tl.tensor,
    block_columns: tl.tensor,
    carry: tl.tensor,
    bin_density: tl.tensor,
    SCALE_PER_GROUP: tl.constexpr,
    MEASURE: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_GROUPS: tl.constexpr,
    BINS: tl.constexpr,
    HISTOGRAMS: tl.constexpr,
) -> None:
    """One tile to MXFP4, as (rows, groups, 32). SCALE_PER_GROUP: no group straddles two source blocks."""
    tile = tl.program_id(0).to(tl.int64)
    groups = tl.cdiv(tl.cast(columns, tl.int64), 32)
    tiles_across = tl.cdiv(groups, TILE_GROUPS)
    row = tile // tiles_across * TILE_ROWS + tl.arange(0, TILE_ROWS)[:, None, None]
    group = tile % tiles_across * TILE_GROUPS + tl.arange(0, TILE_GROUPS)[None, :, None]
    column = group * 32 + tl.arange(0, 32)[None, None, :]
    group_inside = (row < rows) & (group < groups)
    inside = (row < rows) & (column < columns)

    stored = tl.load(source_ptr + row * columns + column, mask=inside, other=0)
    if stored.dtype == tl.uint8:
        row_scales_ptr = source_scales_ptr + row // block_rows * tl.cdiv(tl.cast(columns, tl.int64), block_columns)
        if SCALE_PER_GROUP:
            source_scales = tl.load(row_scales_ptr + group * 32 // block_columns, mask=group_inside, other=0)
        else:
            source_scales = tl.load(row_scales_ptr + column // block_columns, mask=inside, other=0)
        bits = tl.where(inside, _as_bits(_decode_e4m3(stored) * _decode_scales(source_scales)), 0)
    elif stored.dtype == tl.int16:
        bits = stored.to(tl.int32) << 16
    else:
        bits = stored

    # Compared as integers, magnitudes keep their order, and NaN tops infinity.
    peak = tl.max(bits & 0x7FFFFFFF, 2, keep_dims=True)
    finite = peak < 0x7F800000
    scale_codes = tl.maximum(((tl.where(finite, peak, 0) + carry) >> 23) - 2, 0)
    tl.store(scales_ptr + row * groups + group, tl.where(finite, scale_codes, 255).to(tl.uint8), group_inside)

    bits = tl.where(finite, bits, 0)
    before = _as_float(bits & 0x7FFFFFFF) * _as_float((254 - scale_codes) << 23)
    codes, after = _round_to_e2m1(before)
    even, odd = tl.split(tl.reshape(codes | ((bits >> 28) & 8), [TILE_ROWS, TILE_GROUPS, 16, 2]))
    byte = (row * groups + group) * 16 + tl.arange(0, 16)[None, None, :]
    tl.store(codes_ptr + byte, (even | (odd << 4)).to(tl.uint8), group_inside)

    if MEASURE:
        growth = after - before
        skipped = tl.where(finite, 0, tl.minimum(columns - group * 32, 32))
        group_scales = tl.reshape(scale_codes, [TILE_ROWS, TILE_GROUPS])
        _store_totals(totals_ptr + tile * 6, before, growth, group_scales, skipped)
        errors = tl.where(bits < 0, -growth, growth)
        _count(histograms_ptr + tile % HISTOGRAMS * BINS, errors * bin_density, BINS)


def requantize(source: Quantized, encoding: Encoding, recipe: Recipe, stats: bool) -> tuple[Quantized, Stats | None]:
    rows, columns = source.shape
    stored = operand(source)
    codes, scales = empty_mxfp4(source)
    tiles = triton.cdiv(rows, TILING["TILE_ROWS"]) * triton.cdiv(scales.shape[1], TILING["TILE_GROUPS"])
    totals = codes.new_empty((tiles if stats else 1, 6), dtype=torch.float64)
    # Without statistics the kernel reads no histogram, so none is cleared.
    allocate = codes.new_zeros if stats else codes.new_empty
    histograms = allocate((TILING["HISTOGRAMS"], BINS), dtype=torch.int64)
    if tiles:
        with torch.cuda.device(source.device) if source.device.type == "cuda" else nullcontext():
            requantize_tile[(tiles,)](
                stored.bits,
                stored.scales,
                codes,
                scales,
                totals,
                histograms,
                rows,
                columns,
                *stored.block,
                scale_carry(recipe),
                bins_per_unit(encoding.error_bound),
                SCALE_PER_GROUP=stored.block[1] % MX_GROUP == 0 or stored.block[1] == columns,
                MEASURE=stats,
                **TILING,
                **LAUNCH_OPTIONS,
            )
    result = as_mxfp4(codes, scales, source.shape)
    if not stats:
        return result, None
    signal, noise, drift, clipped, skipped = totals[:, :5].sum(dim=0).tolist()
    return result, summarize(
        Totals(
            signal=signal,
            noise=noise,
            drift=drift,
            max_error=float(totals[:, 5].max()) if tiles else 0.0,
            clipped=int(clipped),
            skipped=int(skipped),
            histogram=histograms.sum(dim=0),
        ),
        source.shape,
        encoding.error_bound,
    )
