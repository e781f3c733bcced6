"""Details of one quantized matrix beside what it was made from: code usage, values, and error by tile."""

from dataclasses import dataclass

import torch

from moe_inspector.codecs.elements import value_table
from moe_inspector.kernels.quantized import Quantized
from moe_inspector.model import Progress, no_progress

_MOST_TILES = (64, 128)
_ROWS_AT_ONCE = 512
_VALUE_BINS = 240
_LARGEST_BLOCK = 128


@dataclass(frozen=True, eq=False)
class CodeUsage:
    """How often each code is used, and a histogram of the values before, in units of their new block's scale."""

    code_values: torch.Tensor
    code_counts: torch.Tensor
    value_edges: torch.Tensor
    value_counts: torch.Tensor


@dataclass(frozen=True, eq=False)
class CloseLook:
    """The error by tile of one matrix, and its codes."""

    tile: tuple[int, int]
    tile_errors: torch.Tensor
    """The largest error in each tile of the matrix, so that a lone outlier shows."""
    usage: CodeUsage | None
    """None if the matrix is not quantized, or if a code's value differs from block to block."""


def look_closely(before: Quantized, after: Quantized, progress: Progress = no_progress) -> CloseLook:
    """Compare a matrix with its quantized form, a band of rows at a time."""
    before, after, (rows, columns) = before.to("cpu"), after.to("cpu"), after.shape
    block = (side if side <= _LARGEST_BLOCK else 1 for side in after.scheme.block_on(after.shape))
    down, across = (
        side * -(-size // (side * most)) for size, side, most in zip(after.shape, block, _MOST_TILES, strict=True)
    )
    step, usage, tiles = down * -(-_ROWS_AT_ONCE // down), _unused(after), []
    for start in range(0, rows, step):
        progress(start, rows)
        old, new = before.rows(slice(start, start + step)).dequantize(), after.rows(slice(start, start + step))
        if usage is not None:
            bound, codes = float(usage.value_edges[-1]), new.unpacked_codes().flatten()
            usage.code_counts.add_(torch.bincount(codes, minlength=len(usage.code_counts)))
            scaled = (old / new.step_sizes()).nan_to_num(nan=2 * bound)
            usage.value_counts.add_(torch.histc(scaled, _VALUE_BINS, -bound, bound))
        errors = (new.dequantize() - old).abs().nan_to_num(nan=0.0, posinf=0.0)
        tiles.append(torch.nn.functional.max_pool2d(errors[None], (down, across), ceil_mode=True)[0])
    return CloseLook((down, min(across, columns)), torch.cat(tiles), usage)


def _unused(matrix: Quantized) -> CodeUsage | None:
    scheme, levels = matrix.scheme, 1 << matrix.scheme.bits
    if not scheme.quantized or matrix.zero_points is not None:
        return None
    if (values := matrix.codebook) is None:
        values = torch.arange(levels).float() - levels // 2 if scheme.integer else value_table(scheme.element)
    bound = 4 / 3 * float(values[values.isfinite()].abs().max())
    edges = torch.linspace(-bound, bound, _VALUE_BINS + 1)
    return CodeUsage(values, torch.zeros(len(values), dtype=torch.int64), edges, torch.zeros(_VALUE_BINS))
