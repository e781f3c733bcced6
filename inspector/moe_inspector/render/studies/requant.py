"""The error of one matrix in words: its headline numbers, and what they do and do not say."""

import math
from collections.abc import Iterator

from moe_inspector.model import expected_sqnr
from moe_inspector.render.base.html import fragment
from moe_inspector.render.studies.sweep import brief_name, decibels
from moe_inspector.render.studies.tiles import Tile, duration
from moe_inspector.studies.requant import CHECKED_ROWS, RequantStudy, Version
from moe_inspector.sweeps.causes import is_far_below
from moe_inspector.sweeps.result import Sweep
from moe_inspector.sweeps.rows import MatrixRow

_AGREEMENT = {True: "same bytes", False: "DIFFERENT BYTES", None: "is the reference"}


def subject_name(study: RequantStudy) -> str:
    subject = study.subject
    recipe = f" ({subject.recipe})" if subject.recipe else ""
    return f"{'the stored ' * subject.is_stored}{subject.matrix.scheme}{recipe}"


def baseline_name(study: RequantStudy) -> str:
    return "the original" if study.against else f"the stored {study.baseline.scheme}"


def origin(study: RequantStudy) -> str:
    """The end of a figure's title."""
    return " (synthetic weights)" * study.synthetic


def version_name(study: RequantStudy, version: Version) -> str:
    """What tells this version from the study's others."""
    if version.is_stored:
        return "stored"
    return str(version.recipe if study.by_recipe else version.matrix.scheme)


def requant_tiles(study: RequantStudy) -> str:
    figures, clipped, module = study.subject.figures, study.subject.clipped, study.module
    tiles = [
        Tile("SQNR", decibels(figures), "Signal power over error power. Each extra bit gives about 6 dB."),
        Tile("gain", f"{figures.gain:.4f}", "Below 1, the weights shrank on average."),
        Tile("largest error", f"{figures.max_error:.3g}", "In the weights' own units."),
    ]
    if clipped is not None:
        tiles += [Tile("clipped", f"{clipped / max(figures.weights, 1):.2%}", "Weights beyond what a block can hold.")]
    if run := study.run:
        tiles += [Tile(f"time on {run.backend}", duration(run.seconds), "The kernel and its statistics alone.")]
        tiles += [Tile("vs. reference", _AGREEMENT[run.agrees], f"On the first {CHECKED_ROWS} rows.")]
    stored = study.subject.matrix if study.against else study.baseline
    about = f"{' x '.join(map(str, module.shape))}, {stored.scheme.describe()}"
    about += f", against {study.against}" * bool(study.against)
    name = module.name + f", expert {module.expert}" * bool(module.experts)
    return fragment("tiles", tiles=tiles, notes=[f"{name}: {about}.", *_caveats(study)], warning=study.fallback)


def picked_html(study: RequantStudy, sweep: Sweep, row: MatrixRow | None, *, linked: bool) -> str:
    """The figures of a matrix that was picked in a sweep, and its cause. `row` is None if it was not swept."""
    figures = study.subject.figures
    notes = ["It was not in the sweep, and has been read just now."] * (row is None)
    notes += [sweep.causes[row.cause].message] if row and row.cause is not None else []
    return fragment(
        "sweep_picked",
        name=brief_name(study.module),
        sqnr=decibels(figures),
        figures=figures,
        notes=notes,
        linked=linked,
    )


def _caveats(study: RequantStudy) -> Iterator[str]:
    figures, scheme = study.subject.figures, study.subject.matrix.scheme
    if study.synthetic:
        yield "This source holds no weights, so the values are seeded Gaussian noise in that shape and scheme."
    if figures.not_finite:
        rest = f"{figures.sqnr_db:.2f} dB" if math.isfinite(figures.sqnr_db) else "no figure"
        yield f"{figures.not_finite:,} weights are left out for a NaN or an infinity. The others give {rest}."
    if study.against:
        if is_far_below(figures, study.module) and scheme.quantized and not figures.not_finite:
            due = expected_sqnr(scheme, study.module.shape) or 0
            yield f"That is far below the {due:.0f} dB that {scheme} should give. The Map can check the values."
    elif figures.sqnr_db == math.inf:
        yield (
            f"{scheme} holds the stored values exactly, so this requant loses nothing more. That does not make them "
            "right: to see what they have lost already, measure against the original."
        )
    elif study.baseline.scheme.quantized and not study.synthetic:
        yield f"This error comes on top of what {study.baseline.scheme} has lost already."
