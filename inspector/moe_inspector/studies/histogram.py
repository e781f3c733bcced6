"""The errors of several versions of one matrix, counted in one set of bins.

A kernel's own histogram is in units of each block's scale, and NVFP4's scales are smaller than MXFP4's. It shows how
well a format uses its codes, and cannot show which of two formats is nearer to the weights.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from moe_inspector.kernels.quantized import Quantized
from moe_inspector.model import Progress, no_progress

_BINS_TO_REACH = 30
_BINS_A_SIDE = 6 * _BINS_TO_REACH
_DEVIATIONS = 3.3
_WEIGHTS_AT_ONCE = 1 << 18


@dataclass(frozen=True, eq=False)
class ErrorHistogram:
    """Counts of (new value - old value) / unit. Errors that are not finite are left out."""

    unit: float
    reach: float
    """How far from zero the bulk of the errors lies. The bins go further."""
    edges: torch.Tensor
    """float64, from -inf to inf. A bin includes its lower edge, and zero is in the centre of the middle one."""
    counts: torch.Tensor
    """int64, (versions, bins)."""
    is_outward: bool
    """Whether each error takes the sign of its old value into account, so that it is negative if that shrank."""

    def shares_beyond(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The positive edges, and for each version the share of its errors that lie beyond each, on either side."""
        middle = self.counts.shape[1] // 2
        by_size = self.counts[:, middle + 1 :] + self.counts[:, :middle].flip(1)
        beyond = by_size.flip(1).cumsum(1).flip(1).double()
        return self.edges[middle + 1 : -1], beyond / self.counts.sum(1, keepdim=True).clamp(min=1)


def count_errors(
    baseline: Quantized,
    versions: Sequence[Quantized],
    *,
    unit: float,
    spread: float,
    outward: bool = False,
    progress: Progress = no_progress,
) -> ErrorHistogram:
    """Count every weight of each version. `spread` is the largest RMS error among them, in units of `unit`."""
    # In steps of two, so that formats of one bit width keep the same axis when they are seen one after the other.
    reach = 2.0 ** math.ceil(math.log2(_DEVIATIONS * spread)) if 0 < spread < math.inf else 0.5
    width, (rows, columns) = reach / _BINS_TO_REACH, baseline.shape
    outer = _BINS_A_SIDE + 1
    counts = torch.zeros(len(versions), 2 * outer + 1, dtype=torch.int64)
    step = max(1, _WEIGHTS_AT_ONCE // columns)
    for start in range(0, rows, step):
        progress(start, rows)
        band = slice(start, start + step)
        before = baseline.rows(band).dequantize().double()
        for tally, version in zip(counts, versions, strict=True):
            places = version.rows(band).dequantize().double().sub_(before).div_(unit * width)
            places = (places.where(before >= 0, -places) if outward else places).flatten()
            if not math.isfinite(places.sum()):
                places = places[places.isfinite()]
            bins = places.add_(outer + 0.5).clamp_(0, 2 * outer).to(torch.int16)
            tally += torch.bincount(bins, minlength=len(tally)).cpu()
    edges = (torch.arange(-outer, outer + 2, dtype=torch.float64) - 0.5) * width
    edges[0], edges[-1] = -math.inf, math.inf
    return ErrorHistogram(unit, reach, edges, counts, outward)
