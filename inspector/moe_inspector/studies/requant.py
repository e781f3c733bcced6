"""The error of one matrix: requantized to another format, or as it is stored against its original."""

import math
import time
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import torch

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.codecs.encode import ENCODINGS
from moe_inspector.codecs.recipes import RECIPES
from moe_inspector.kernels.backends import run_on
from moe_inspector.kernels.quantized import Quantized
from moe_inspector.kernels.requant import requantize
from moe_inspector.model import Module, Progress, UsageError, no_progress
from moe_inspector.studies.histogram import ErrorHistogram, count_errors
from moe_inspector.studies.originals import read_original
from moe_inspector.sweeps.rows import ErrorFigures, pool
from moe_inspector.sweeps.tasks import differences, figures_of
from moe_inspector.weights.reading import read
from moe_inspector.weights.synthetic import real_or_synthetic

CHECKED_ROWS = 128
Overlay = Literal["nothing", "4-bit formats", "all formats", "all recipes"]
_STEPS = 4


@dataclass(frozen=True, eq=False)
class Version:
    """One quantized form of a matrix, and its error against the study's baseline."""

    matrix: Quantized
    figures: ErrorFigures
    recipe: str | None = None
    clipped: int | None = None
    """How many weights lay beyond what their block can hold. None for the stored matrix, where that is not known."""

    @property
    def is_stored(self) -> bool:
        return self.clipped is None

    @property
    def bits_per_weight(self) -> float:
        """With the scales and zero points."""
        matrix = self.matrix
        extras = (each.nbytes for each in (matrix.scales, matrix.global_scale) if each is not None)
        zero_points = 0 if matrix.zero_points is None else matrix.zero_points.numel() * matrix.scheme.bits
        return matrix.scheme.bits + (8 * sum(extras) + zero_points) / math.prod(matrix.shape)


class KernelRun(NamedTuple):
    """How the requant itself went."""

    backend: str
    seconds: float
    """The time of the kernel and its statistics, without reading, copying or compiling."""
    agrees: bool | None
    """Whether the first rows are the reference's, byte for byte. None when the reference itself ran."""


@dataclass(frozen=True, eq=False)
class RequantStudy:
    """Versions of one matrix, each measured against the same baseline."""

    module: Module
    synthetic: bool
    against: str | None
    """The original that the baseline is from. Without one, the baseline is the stored matrix."""
    baseline: Quantized
    versions: tuple[Version, ...]
    """First what was asked for: the requant, or with an original the stored matrix. Then the overlay."""
    histogram: ErrorHistogram
    """In units of the baseline's RMS, unless all of that is zero."""
    run: KernelRun | None
    fallback: str | None = None
    """The warning, if the GPU could not be used."""

    @property
    def subject(self) -> Version:
        return self.versions[0]

    @property
    def by_recipe(self) -> bool:
        return _differ_by_recipe(self.versions)


def study_requant(
    checkpoint: Checkpoint,
    module: Module,
    *,
    to: str = "mxfp4",
    recipe: str = "quark",
    against: Checkpoint | None = None,
    overlay: Overlay = "nothing",
    backend: str = "auto",
    progress: Progress = no_progress,
) -> RequantStudy:
    """Measure a requant of one module, or the module as it is stored `against` its original. The figures are a sweep's.

    The overlay's formats or recipes are made from the same baseline, so from the original if there is one. A source
    without weights gets seeded Gaussian ones, and cannot be compared with an original.
    """
    progress(0, _STEPS)
    stored = real_or_synthetic(checkpoint, module) if against is None else read(checkpoint, module)
    if 0 in stored.shape:
        raise UsageError(f"{module.name} is empty.")
    baseline = stored if against is None else read_original(checkpoint, module, against)
    wanted = _overlaid(overlay, to if against is None else stored.scheme.name, recipe)
    if against is None:
        wanted = list(dict.fromkeys([(to, _if_used(recipe, to)), *wanted]))

    def convert(name: str, device: torch.device) -> tuple[list[Version], KernelRun | None]:
        progress(1, _STEPS)
        source = baseline.to(device)
        first, run = _timed(source, *wanted[0], name) if against is None else (_as_stored(stored, baseline), None)
        versions = [first]
        for each in wanted[int(against is None) :]:
            progress(2, _STEPS)
            versions.append(_requantized(source, *each, name)[0])
        return versions, run

    ran = run_on(backend if wanted else "reference", baseline.device, convert)
    versions = tuple(replace(each, matrix=each.matrix.to("cpu")) for each in ran.value[0])
    histogram = count_errors(
        baseline,
        [each.matrix for each in versions],
        unit=(unit := versions[0].figures.rms or 1.0),
        spread=max(each.figures.rms_error for each in versions) / unit,
        outward=_differ_by_recipe(versions),  # Recipes differ mostly in which way they round.
        progress=lambda *_: progress(3, _STEPS),
    )
    named = None if against is None else against.source
    return RequantStudy(
        module, not checkpoint.has_weights, named, baseline, versions, histogram, ran.value[1], ran.fallback
    )


def _differ_by_recipe(versions: tuple[Version, ...]) -> bool:
    return len({each.recipe for each in versions} - {None}) > 1


def _if_used(recipe: str, to: str) -> str | None:
    return recipe if to in ENCODINGS and ENCODINGS[to].takes_recipe else None


def _overlaid(overlay: Overlay, to: str, recipe: str) -> list[tuple[str, str | None]]:
    if overlay == "all recipes":
        return [(to, each) for each in RECIPES if _if_used(each, to)]
    widths = {"nothing": (), "4-bit formats": (4,), "all formats": (4, 8)}[overlay]
    return [(name, _if_used(recipe, name)) for name, each in ENCODINGS.items() if each.scheme.bits in widths]


def _as_stored(stored: Quantized, original: Quantized) -> Version:
    return Version(stored, pool(differences(stored, original)))


def _requantized(source: Quantized, to: str, recipe: str | None, backend: str) -> tuple[Version, str]:
    result = requantize(source, to=to, recipe=recipe or "quark", backend=backend)
    assert result.stats is not None
    return Version(result.quantized, figures_of(result.stats), recipe, result.stats.clipped), result.backend


def _timed(source: Quantized, to: str, recipe: str | None, backend: str) -> tuple[Version, KernelRun]:
    top = source.rows(slice(CHECKED_ROWS))
    fused, plain = (_requantized(top, to, recipe, name)[0].matrix for name in (backend, "reference"))
    started = time.perf_counter()
    version, ran_on = _requantized(source, to, recipe, backend)
    seconds = time.perf_counter() - started  # Fetching the statistics has waited for the GPU.
    return version, KernelRun(ran_on, seconds, None if ran_on == "reference" else _same_bytes(fused, plain))


def _same_bytes(ours: Quantized, theirs: Quantized) -> bool:
    pairs = ((ours.codes, theirs.codes), (ours.scales, theirs.scales))
    return all(a is not None and b is not None and torch.equal(a, b) for a, b in pairs)
