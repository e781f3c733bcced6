"""What a requant cost, from totals that one pass over the weights can collect."""

import math
from dataclasses import dataclass, field

import torch

BINS = 256


@dataclass(frozen=True, eq=False, kw_only=True)
class Stats:
    """The error between source values x and their new values q. Groups that are not finite are left out."""

    sqnr_db: float
    """10 log10(sum x^2 / sum (q - x)^2). Infinite when nothing changed, NaN when nothing was measured."""
    gain: float
    """sum x q / sum x^2: below 1, the weights shrank. 1 when all are zero, NaN when nothing was measured."""
    max_error: float
    """The largest |q - x|."""
    clipped: int
    """How many weights lay beyond the largest value that their group can hold."""
    count: int
    """How many weights were measured."""
    skipped: int
    """How many were not, because their group holds a NaN or an infinity."""
    histogram: torch.Tensor = field(repr=False)
    """256 int64 counts of (q - x) / scale, where scale is that of the weight's new group. On the CPU."""
    edges: torch.Tensor = field(repr=False)
    """257 float64 bin edges, from -2 to 2 for MXFP4, which no error exceeds. A bin holds its lower edge."""


def bins_per_unit(error_bound: float) -> float:
    return BINS / (2 * error_bound)


def summarize(
    *,
    signal: float,
    noise: float,
    drift: float,
    max_error: float,
    clipped: int,
    skipped: int,
    histogram: torch.Tensor,
    weights: int,
    error_bound: float,
) -> Stats:
    """Stats from signal = sum x^2, noise = sum (q - x)^2 and drift = sum x (q - x).

    Kernels treat padding and skipped weights as zeros, so those are taken out of the histogram here.
    """
    count = weights - skipped
    histogram = histogram.to("cpu", copy=True)
    histogram[BINS // 2] -= histogram.sum() - count
    sqnr_db = 10 * math.log10(signal / noise) if noise else math.inf
    gain = 1 + drift / signal if signal else 1.0
    return Stats(
        sqnr_db=sqnr_db if count else math.nan,
        gain=gain if count else math.nan,
        max_error=max_error,
        clipped=clipped,
        count=count,
        skipped=skipped,
        histogram=histogram,
        edges=(torch.arange(BINS + 1, dtype=torch.float64) - BINS // 2) / bins_per_unit(error_bound),
    )
