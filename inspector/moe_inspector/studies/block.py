"""How 32 consecutive weights are stored, and how other formats would quantize them with an outlier among them."""

import math
from dataclasses import dataclass

import torch

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.codecs.absmax import finite_peak
from moe_inspector.codecs.encode import ENCODINGS
from moe_inspector.codecs.matrix import CodedMatrix
from moe_inspector.codecs.mx import MX_GROUP
from moe_inspector.codecs.recipes import RECIPES
from moe_inspector.kernels.dequant import dequantize
from moe_inspector.kernels.quantized import Quantized
from moe_inspector.model import Module, Progress, Scheme, UsageError, no_progress
from moe_inspector.weights.synthetic import real_or_synthetic

TARGETS = ("mxfp4", "nvfp4", "fp8-block", "int4-g128")
_TILE = 128


@dataclass(frozen=True, eq=False)
class LoadedMatrix:
    """A module's weights in memory, from which blocks are cut. `synthetic` says that they are seeded noise."""

    module: Module
    synthetic: bool
    source: Quantized
    band_peaks: torch.Tensor
    """The largest finite magnitude in each band of 128 rows."""


@dataclass(frozen=True)
class Encoded:
    """A block's bytes, codes and decoded values in one scheme, with every scale and zero point that applies to it."""

    scheme: Scheme
    data: bytes
    codes: list[int]
    values: list[float]
    scales: list[float]
    scale_bytes: bytes
    zero_points: list[float]
    global_scale: float | None


@dataclass(frozen=True, eq=False)
class Block:
    """Up to 32 consecutive weights of one row of a matrix, as they are stored."""

    matrix: LoadedMatrix
    row: int
    columns: range
    stored: Encoded
    peaks_around: dict[str, float]
    """For each target format, the largest magnitude outside the block that affects the block's scale."""


@dataclass(frozen=True)
class BlockConversion:
    """A block quantized to one target format, with the error of the weights other than the outlier."""

    encoded: Encoded
    error: float
    """The RMS error of those other weights, divided by their RMS."""
    error_before: float
    """The same error when no outlier is inserted."""
    zeroed: int
    """How many of those other weights were not zero and became zero."""


@dataclass(frozen=True, eq=False)
class BlockStudy:
    """A block's values, with the outlier if one was inserted, and their conversion to each target format."""

    block: Block
    values: list[float]
    position: int
    outlier: float | None
    conversions: list[BlockConversion]
    recipe: str


def load_matrix(checkpoint: Checkpoint, module: Module, progress: Progress = no_progress) -> LoadedMatrix:
    source = real_or_synthetic(checkpoint, module)
    if 0 in source.shape:
        raise UsageError(f"{module.name} is empty.")
    peaks = []
    for top in range(0, source.shape[0], _TILE):
        progress(top, source.shape[0])
        peaks.append(finite_peak(source.rows(slice(top, top + _TILE)).dequantize()))
    return LoadedMatrix(module, not checkpoint.has_weights, source, torch.stack(peaks))


def cut_block(matrix: LoadedMatrix, row: int, index: int) -> Block:
    """Take the `index`-th block of 32 weights from a row. The last block may be short."""
    source, (height, width) = matrix.source, matrix.source.shape
    columns = range(index * MX_GROUP, min((index + 1) * MX_GROUP, width))
    if not 0 <= row < height or index < 0 or not columns:
        raise UsageError(f"A {height} x {width} matrix has no block {index} in row {row}.")
    band_index, line = divmod(row, _TILE)
    band = source.rows(slice(row - line, row - line + _TILE)).dequantize()
    band[line, columns.start : columns.stop] = 0
    left = columns.start // _TILE * _TILE
    tile, peaks = band[:, left : left + _TILE].abs(), matrix.band_peaks.clone()
    peaks[band_index] = finite_peak(band)
    around = {"nvfp4": float(peaks.max()), "fp8-block": float(tile.max()), "int4-g128": float(tile[line].max())}
    return Block(matrix, row, columns, _excerpt(source.rows(slice(row, row + 1)), columns), around)


def study_block(block: Block, *, outlier: float | None = None, position: int = 0, recipe: str = "quark") -> BlockStudy:
    """Quantize a block to each target format, and measure the error.

    With `outlier`, the value at `position` first becomes that many times the block's largest magnitude.
    """
    if not 0 <= position < len(block.columns):
        raise UsageError(f"This block has positions 0 to {len(block.columns) - 1}, not {position}.")
    before = torch.tensor(block.stored.values)
    after = before.clone()
    if outlier is not None:
        after[position] = outlier * (float(finite_peak(before)) or 1.0)
    conversions = []
    for target in TARGETS:
        plain = _encode(block, before, target, recipe)
        encoded = plain if outlier is None else _encode(block, after, target, recipe)
        pairs, plain_pairs = (_neighbours(block.stored, each, position) for each in (encoded, plain))
        zeroed = sum(old != 0 and new == 0 for old, new in pairs)
        conversions.append(BlockConversion(encoded, _relative_error(pairs), _relative_error(plain_pairs), zeroed))
    return BlockStudy(block, after.tolist(), position, outlier, conversions, recipe)


def _encode(block: Block, values: torch.Tensor, target: str, recipe: str) -> Encoded:
    """Quantize a block. The weights that share its scale matter only through their peak, so only that is passed on."""
    around = torch.tensor([block.peaks_around.get(target, 0.0)])
    row = values if target in ("mxfp4", "nvfp4") else torch.cat((values, around))
    peak = torch.maximum(finite_peak(values), around[0])
    return _excerpt(ENCODINGS[target].encode(row[None], RECIPES[recipe], peak), range(len(values)))


def _excerpt(row: CodedMatrix, columns: range) -> Encoded:
    scheme, span = row.scheme, slice(columns.start, columns.stop)
    codes = row.unpacked_codes()[0, span]
    held = row.codes[0, span.start // 2 : (span.stop + 1) // 2] if scheme.bits == 4 else codes
    if not scheme.quantized:
        codes = codes.view(torch.int16 if codes.element_size() == 2 else torch.int32).long() & (1 << scheme.bits) - 1
    width = scheme.block_on(row.shape)[1]
    owners = [column // width for column in columns] if row.group_index is None else row.group_index[span].tolist()
    groups, scales = list(dict.fromkeys(owners)), row.block_scales()
    return Encoded(
        scheme=scheme,
        data=_bytes(held),
        codes=codes.tolist(),
        values=dequantize(row)[0, span].tolist(),
        scales=[] if scales is None else scales[0, groups].tolist(),
        scale_bytes=b"" if row.scales is None else _bytes(row.scales[0, groups]),
        zero_points=[] if row.zero_points is None else row.zero_points[0, groups].tolist(),
        global_scale=None if row.global_scale is None else float(row.global_scale),
    )


def _bytes(values: torch.Tensor) -> bytes:
    return bytes(values.clone(memory_format=torch.contiguous_format).view(torch.uint8).tolist())


def _neighbours(old: Encoded, new: Encoded, position: int) -> list[tuple[float, float]]:
    return [pair for index, pair in enumerate(zip(old.values, new.values, strict=True)) if index != position]


def _relative_error(pairs: list[tuple[float, float]]) -> float:
    size = math.hypot(*(old for old, _ in pairs))
    return math.hypot(*(new - old for old, new in pairs)) / size if size else 0.0
