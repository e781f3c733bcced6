"""What a sweep records of one matrix, and of several pooled."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from moe_inspector.model import Projection, Role, Stack

PLACE = ("name", "stack", "layer", "role", "expert", "projection")
FIGURES = ("sqnr_db", "gain", "relative_error", "max_error", "weights", "not_finite")


@dataclass(frozen=True, kw_only=True)
class Place:
    """Identifies one matrix of a checkpoint. Each field means what it does in a Module."""

    name: str
    stack: Stack
    layer: int | None
    role: Role
    expert: int | None
    projection: Projection | None


@dataclass(frozen=True, kw_only=True)
class ErrorFigures:
    """The error between original values x and quantized values q. The ratios are NaN when nothing was measured."""

    sqnr_db: float
    """10 log10(sum x^2 / sum (q - x)^2). Infinite when nothing changed."""
    gain: float
    """sum x q / sum x^2: below 1, the weights shrank."""
    relative_error: float
    """|q - x| / |x|, in the Frobenius norm."""
    max_error: float
    weights: int
    """The number of weights that were measured."""
    not_finite: int
    """The number of weights that were left out because of a NaN or an infinity."""
    _sums: tuple[float, float, float] = field(repr=False)

    @property
    def rms(self) -> float:
        """The root mean square of x."""
        return math.sqrt(self._sums[0] / max(self.weights, 1))

    @property
    def rms_error(self) -> float:
        """The root mean square of q - x."""
        return math.sqrt(self._sums[1] / max(self.weights, 1))

    @staticmethod
    def of(
        signal: float, noise: float, drift: float, max_error: float, weights: int, not_finite: int
    ) -> "ErrorFigures":
        """Compute the figures from signal = sum x^2, noise = sum (q - x)^2 and drift = sum x (q - x)."""
        ratio = math.nan if not weights else noise / signal if signal else math.inf if noise else 0.0
        return ErrorFigures(
            sqnr_db=-10 * math.log10(ratio) if ratio else math.inf,
            gain=math.nan if not weights else 1 + drift / signal if signal else 1.0,
            relative_error=math.sqrt(ratio),
            max_error=max_error,
            weights=weights,
            not_finite=not_finite,
            _sums=(signal, noise, drift),
        )


@dataclass(frozen=True, kw_only=True)
class MatrixRow(ErrorFigures, Place):
    """One measured matrix. Gate and up are one row where they are stored as one."""

    scheme: str
    """The name of the scheme that it is stored in."""
    is_suspect: bool = False
    """Whether it is much further from the original than its scheme should put it."""
    cause: int | None = None
    """The position in `Sweep.causes` of the finding that explains that."""
    fallback: str | None = field(default=None, repr=False, compare=False)
    """The warning, if the GPU could not be used for this matrix."""


@dataclass(frozen=True, kw_only=True)
class Skipped(Place):
    """A matrix that a sweep could not measure, with the reason."""

    reason: str


def pool(parts: Iterable[ErrorFigures]) -> ErrorFigures:
    """Combine error figures as if the parts were one matrix. This is not the mean of their decibels."""
    parts = list(parts)
    signal, noise, drift = (sum(part._sums[n] for part in parts) for n in range(3))
    weights, not_finite = sum(part.weights for part in parts), sum(part.not_finite for part in parts)
    return ErrorFigures.of(
        signal, noise, drift, max((part.max_error for part in parts), default=0.0), weights, not_finite
    )


def by_badness(row: ErrorFigures) -> tuple[bool, float]:
    """A sort key that puts the worst row first. A NaN among the weights is worse than any rounding error."""
    return not row.not_finite, math.inf if math.isnan(row.sqnr_db) else row.sqnr_db


def values(record: object, names: Iterable[str]) -> dict[str, Any]:
    """The named attributes of a record, as a dict."""
    return {name: getattr(record, name) for name in names}
