"""Fused requant to MXFP4 with Numba, one group of 32 to a vector.

Each row is decoded into a float32 buffer that stays in cache, and encoded from there. So a new source
needs only a decoder, a new target only an encoder, and one compiled function serves every pair.
"""

from collections.abc import Callable
from operator import add
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from moe_inspector.codecs.elements import value_table
from moe_inspector.codecs.encode import Encoding
from moe_inspector.codecs.mx import E8M0_NAN, MX_GROUP
from moe_inspector.codecs.quantized import Quantized
from moe_inspector.codecs.recipes import Recipe
from moe_inspector.kernels.requant.operands import as_mxfp4, empty_mxfp4, operand, scale_carry
from moe_inspector.kernels.requant.stats import BINS, Stats, Totals, bins_per_unit, summarize
from moe_inspector.kernels.threads import compiled, over_rows
from moe_inspector.kernels.vectors import F32, F64, I8, I16, I32, Memory, Vector, vectorized

Array = NDArray[Any]

# Bit patterns of float32.
SIGN, MAGNITUDE, EXPONENT = -0x80000000, 0x7FFFFFFF, 0x7F800000
ONE, SIX = 0x3F800000, 0x40C00000

SIGNAL, NOISE, DRIFT, CLIPPED, MAX_ERROR, TOTALS = range(6)
TOTAL_LANES = 4
E8M0_VALUES = value_table("e8m0").numpy()


def _e4m3_decoder(lanes: int) -> Any:
    def decode_e4m3(source: Memory, offset: Vector, scale: Vector, values: Memory, column: Vector) -> None:
        codes = (source + offset).load(I8, lanes).to(I32)
        fields = codes & 0x7F
        as_normal = ((fields << 20) + ((127 - 7) << 23)).view(F32)
        # Read as normal, a subnormal m / 8 x 2^-6 comes out as (1 + m / 8) x 2^-7. The correction
        # lowers only those, and makes no float32 denormal, which would be slow.
        magnitude = as_normal.min(as_normal + as_normal - 2.0**-6).where(fields < 0x7F, float("nan"))
        (values + column).store((magnitude.view(I32) | (codes & SIGN)).view(F32) * scale)

    return vectorized(decode_e4m3)


def _float_decoder(lane: Any, lanes: int) -> Any:
    def decode_float(source: Memory, offset: Vector, values: Memory, column: Vector) -> None:
        (values + column).store((source + offset).load(lane, lanes).to(I32) << (32 - lane.width))

    return vectorized(decode_float)


_e4m3_group, _e4m3_one = _e4m3_decoder(MX_GROUP), _e4m3_decoder(1)
_bf16_group, _bf16_one = _float_decoder(I16, MX_GROUP), _float_decoder(I16, 1)
_fp32_group, _fp32_one = _float_decoder(I32, MX_GROUP), _float_decoder(I32, 1)


@vectorized
def _peak_bits(values: Memory, group: Vector) -> Vector:
    """Compared as integers, magnitudes keep their order, and NaN tops infinity."""
    return ((values + group * MX_GROUP).load(I32, MX_GROUP) & MAGNITUDE).fold(Vector.max)


def _round_to_e2m1(values: Memory, group: Vector, scale_code: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """Codes and sign bits; then, in units of the scale, the magnitudes before and after rounding."""
    bits = (values + group * MX_GROUP).load(I32, MX_GROUP)
    inverse_scale = ((scale_code.to(I32) * -1 + 254) << 23).view(F32)
    before = (bits & MAGNITUDE).view(F32) * inverse_scale
    clamped = before.view(I32).min(SIX)
    # At 2^22 times a value's own binade, float32 is as coarse as E2M1: adding that does the rounding.
    binade = (clamped & EXPONENT).max(ONE)
    coarse = (binade + (22 << 23)).view(F32)
    rounded = clamped.view(F32) + coarse
    signs = bits & SIGN
    codes = ((rounded.view(I32) & 7) + ((binade - ONE) >> 22)) | (signs >> 28)
    return codes, signs, before, rounded - coarse


def _pack_nibbles(codes: Vector) -> Vector:
    pairs = codes.to(I8).view(I16)
    return (pairs | (pairs >> 4)).to(I8)


@vectorized
def _encode_group(values: Memory, group: Vector, scale_code: Vector, packed: Memory) -> None:
    codes, *_ = _round_to_e2m1(values, group, scale_code)
    (packed + group * (MX_GROUP // 2)).store(_pack_nibbles(codes))


@vectorized
def _encode_and_measure_group(
    values: Memory,
    group: Vector,
    scale_code: Vector,
    packed: Memory,
    totals: Memory,
    bins: Memory,
    bin_density: Vector,
) -> None:
    codes, signs, before, after = _round_to_e2m1(values, group, scale_code)
    (packed + group * (MX_GROUP // 2)).store(_pack_nibbles(codes))

    growth = after - before
    error = (growth.view(I32) ^ signs).view(F32)
    positions = (error * bin_density).floor().to(I32) + BINS // 2
    (bins + group * MX_GROUP).store(positions.to(I8))

    # The scale joins in float64, where no square overflows or vanishes.
    scale = ((scale_code + (1023 - 127)) << 52).view(F64)

    def tally(total: int, combine: Callable[..., Vector], terms: Vector, unit: Vector | float) -> None:
        (totals + total * TOTAL_LANES).accumulate(combine, terms.fold(combine, TOTAL_LANES).to(F64) * unit)

    tally(SIGNAL, add, before * before, scale * scale)
    tally(NOISE, add, growth * growth, scale * scale)
    tally(DRIFT, add, before * growth, scale * scale)
    tally(CLIPPED, add, (before > 6.0).to(I32), -1.0)
    tally(MAX_ERROR, Vector.max, (growth.view(I32) & MAGNITUDE).view(F32), scale)


@compiled
def _decode_e4m3_row(codes: Array, scale_bytes: Array, is_e8m0: bool, block_columns: int, values: Array) -> None:
    columns = len(codes)
    float_scales = scale_bytes[: 0 if is_e8m0 else len(scale_bytes)].view(np.float32)
    for block, start in enumerate(range(0, columns, block_columns)):
        scale = E8M0_VALUES[scale_bytes[block]] if is_e8m0 else float_scales[block]
        column, stop = start, min(start + block_columns, columns)
        # A vector may run over into the next block, which then overwrites it.
        while column < stop and column + MX_GROUP <= columns:
            _e4m3_group(codes, column, scale, values, column)
            column += MX_GROUP
        while column < stop:
            _e4m3_one(codes, column, scale, values, column)
            column += 1


@compiled
def _decode_float_row(row_bytes: Array, item_size: int, values: Array) -> None:
    columns = len(row_bytes) // item_size
    whole = columns - columns % MX_GROUP
    for column in range(0, whole, MX_GROUP):
        if item_size == 2:
            _bf16_group(row_bytes, 2 * column, values, column)
        else:
            _fp32_group(row_bytes, 4 * column, values, column)
    for column in range(whole, columns):
        if item_size == 2:
            _bf16_one(row_bytes, 2 * column, values, column)
        else:
            _fp32_one(row_bytes, 4 * column, values, column)


@compiled
def _choose_scales(values: Array, columns: int, carry: int, scales: Array) -> int:
    """Fill one row's scales. Groups that are not finite are zeroed; returns how many weights they held."""
    skipped = 0
    for group in range(len(scales)):
        peak = _peak_bits(values, group)
        scales[group] = max(((peak + carry) >> 23) - 2, 0)
        if peak >= EXPONENT:
            scales[group] = E8M0_NAN
            for column in range(group * MX_GROUP, min((group + 1) * MX_GROUP, columns)):
                values[column] = 0
                skipped += 1
    return skipped


@compiled
def _count(bins: Array, histograms: Array) -> None:
    """Neighbours go to different histograms, so that equal bins do not wait for each other."""
    for quad in range(len(bins) // 4):
        for lane in range(4):
            histograms[lane, bins[4 * quad + lane]] += 1


@compiled
def _requantize_rows(
    rows: tuple[int, int],
    source_bytes: Array,
    item_size: int,
    scale_bytes: Array,
    is_e8m0: bool,
    block: tuple[int, int],
    carry: int,
    codes: Array,
    scales: Array,
    measure: bool,
    bin_density: np.float32,
    values: Array,
    bins: Array,
    totals: Array,
    histograms: Array,
) -> int:
    columns, groups = source_bytes.shape[1] // item_size, scales.shape[1]
    skipped = 0
    for row in range(rows[0], rows[1]):
        if item_size == 1:
            _decode_e4m3_row(source_bytes[row], scale_bytes[row // block[0]], is_e8m0, block[1], values)
        else:
            _decode_float_row(source_bytes[row], item_size, values)
        packed, row_scales = codes[row], scales[row]
        skipped += _choose_scales(values, columns, carry, row_scales)
        # The modulus turns the NaN scale into a finite one, under which its zeroed group stays zero.
        if measure:
            for group in range(groups):
                scale_code = np.int64(row_scales[group]) % E8M0_NAN
                _encode_and_measure_group(values, group, scale_code, packed, totals, bins, bin_density)
            _count(bins, histograms)
        else:
            for group in range(groups):
                _encode_group(values, group, np.int64(row_scales[group]) % E8M0_NAN, packed)
    return skipped


def _bytes(matrix: torch.Tensor) -> Array:
    # Flattening first clears the odd strides that torch allows on an axis of length one.
    flat = matrix.numpy().reshape(-1).view(np.uint8)
    return flat.reshape(matrix.shape[0], matrix.shape[1] * matrix.element_size())


def requantize(source: Quantized, encoding: Encoding, recipe: Recipe, stats: bool) -> tuple[Quantized, Stats | None]:
    rows, columns = source.shape
    stored = operand(source)
    codes, scales = empty_mxfp4(source)
    padded_columns = scales.shape[1] * MX_GROUP

    def work(first: int, stop: int) -> tuple[Array, Array, int]:
        totals, histograms = np.zeros((TOTALS, TOTAL_LANES)), np.zeros((4, BINS), np.int64)
        skipped = _requantize_rows(
            (first, stop),
            _bytes(stored.bits),
            stored.bits.element_size(),
            _bytes(stored.scales),
            stored.scales.dtype == torch.uint8,
            (stored.block[0], stored.block[1]),
            scale_carry(recipe),
            codes.numpy(),
            scales.numpy(),
            stats,
            np.float32(bins_per_unit(encoding.error_bound)),
            np.zeros(padded_columns, np.float32),
            np.empty(padded_columns, np.uint8),
            totals,
            histograms,
        )
        return totals, histograms, skipped

    all_totals, all_histograms, skipped = zip(*over_rows(work, rows, columns), strict=True)
    result = as_mxfp4(codes, scales, source.shape)
    if not stats:
        return result, None
    totals = np.hstack(all_totals)
    return result, summarize(
        Totals(
            signal=float(totals[SIGNAL].sum()),
            noise=float(totals[NOISE].sum()),
            drift=float(totals[DRIFT].sum()),
            max_error=float(totals[MAX_ERROR].max()),
            clipped=int(totals[CLIPPED].sum()),
            skipped=sum(skipped),
            histogram=torch.from_numpy(np.vstack(all_histograms).sum(axis=0)),
        ),
        source.shape,
        encoding.error_bound,
    )
