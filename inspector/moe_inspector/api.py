"""The public functions that need only headers. Array libraries are imported only to check values."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, BinaryIO

from moe_inspector.engines.target.target import Target
from moe_inspector.model import (
    WEIGHT_PACKAGES,
    Progress,
    UsageError,
    no_progress,
    require_packages,
    require_type,
    whole_number,
)
from moe_inspector.reports.run import ValueFindings, assess
from moe_inspector.results import Checkpoint, Diff, Explanation, Report
from moe_inspector.sources.opening import Source, open_source
from moe_inspector.sources.snapshot import dump_snapshot
from moe_inspector.sources.writing import new_path, write_new


def open(source: Source, *, revision: str | None = None) -> Checkpoint:
    """Read a checkpoint's config and tensor headers, and none of its weights.

    `source` is a folder, a .safetensors, index or config file, a Hub id or URL, a snapshot, or "sample:NAME".
    """
    return Checkpoint(open_source(source, revision))


def check(
    checkpoint: Checkpoint | Source,
    target: Target | None = None,
    *,
    values: bool = False,
    against: Checkpoint | Source | None = None,
    sample: bool = True,
    executor: Executor | None = None,
    dry_run: bool = False,
    python: str | os.PathLike[str] | None = None,
    progress: Progress = no_progress,
) -> Report:
    """Find what is wrong with a checkpoint, by itself or when launched as `target`.

    `values` also reads its scales and a sample of its weights, calling `progress(done, total)`, and raises NoWeights if
    it has none. `against` compares them with the original's. Without `sample`, all are read, on `executor` if given.
    Either implies `values`.
    `dry_run` also runs the engine's real loader on the headers. `python` is the one that has the engine, if this one
    does not.
    """
    require_target(target)
    require_dry_run_options(target, dry_run, python)
    require_value_options(sample, executor)
    checkpoint = as_checkpoint(checkpoint)
    found = None
    if values or against is not None or not sample:
        original = None if against is None else as_checkpoint(against)
        found = read_values(checkpoint, progress, original, sample=sample, executor=executor)
    report = report_on(checkpoint, target, found)
    return with_dry_run(report, checkpoint, python, progress) if dry_run else report


def bytes_to_fetch(
    checkpoint: Checkpoint | Source, *, against: Checkpoint | Source | None = None, sample: bool = True
) -> int:
    """The most bytes that a check of values with these arguments fetches from the Hub. It is 0 if all is on disk."""
    require_value_options(sample)
    require_full_install()
    from moe_inspector.values.cost import budget_for

    original = None if against is None else as_checkpoint(against)
    return int(budget_for(as_checkpoint(checkpoint), original, sample=sample).nbytes)


def plan(
    checkpoint: Checkpoint | Source, *, gpu: str, tp: Sequence[int] | None = None, env: Mapping[str, str] | None = None
) -> list[Report]:
    """A report for each TP x EP on each engine. On ROCm, SGLANG_USE_AITER is 1 unless `env` says otherwise."""
    from moe_inspector.reports.grid import USUAL_TP, grid, usual_targets

    require_type("tp", tp, Iterable | None, "a list of sizes, such as [4, 8]")
    require_type("env", env or None, Mapping | None, "a mapping of names to values")
    sizes = [
        Target(engine="sglang", gpu=gpu, tp=whole_number("tp", size)).tp for size in (() if tp is None else tp)
    ] or USUAL_TP
    checkpoint = as_checkpoint(checkpoint)
    return [
        Report(**vars(each)) for base in usual_targets(gpu, env, min(sizes)) for each in grid(checkpoint, base, sizes)
    ]


def snapshot(checkpoint: Checkpoint | Source, path: str | os.PathLike[str]) -> None:
    """Write the configs and tensor headers to a new file, which `open` reads. It holds no weights or local paths."""
    write_new(new_path(path), dump_snapshot(as_checkpoint(checkpoint).contents).encode())


def diff(a: Checkpoint | Source, b: Checkpoint | Source) -> Diff:
    """What changed from `a` to `b`: config keys, schemes, shapes, tensors, damage and findings. Reads no weights."""
    from moe_inspector.diffs.run import compare

    return Diff(**vars(compare(check(a), check(b))))


def explain(
    log: str | os.PathLike[str] | BinaryIO,
    checkpoint: Checkpoint | Source | None = None,
    target: Target | None = None,
    *,
    gpu: str | None = None,
) -> Explanation:
    """From an engine's log to its cause. `log` is the text itself, a Path, or a binary file.

    With the checkpoint, the layers are named. `target`, or just `gpu`, settles what the log leaves open.
    """
    from moe_inspector.triage.explanation import explain_log
    from moe_inspector.triage.logs.log import open_log

    require_target(target)
    found = explain_log(open_log(log, gpu), None if checkpoint is None else as_checkpoint(checkpoint), target)
    fields: dict[str, Any] = vars(found) | {"report": found.report and Report(**vars(found.report))}
    return Explanation(**fields)


def require_target(target: Target | None) -> None:
    require_type("target", target, Target | None, "a Target, which Target.from_command makes from a command")


def as_checkpoint(source: Checkpoint | Source) -> Checkpoint:
    return source if isinstance(source, Checkpoint) else open(source)


def read_values(
    checkpoint: Checkpoint,
    progress: Progress,
    original: Checkpoint | None = None,
    *,
    sample: bool = True,
    executor: Executor | None = None,
) -> ValueFindings:
    require_full_install()
    from moe_inspector.values.run import check_values

    require_type("progress", progress, Callable, "a function of (done, total)")
    return check_values(checkpoint, original, sample=sample, executor=executor, progress=progress)


def require_full_install() -> None:
    require_packages("Checking values", *WEIGHT_PACKAGES)


def require_value_options(sample: bool, executor: Executor | None = None) -> None:
    require_type("sample", sample, bool, "True or False")
    if executor is not None:
        require_type("executor.submit", getattr(executor, "submit", None), Callable, "a method, as in any Executor")


def require_dry_run_options(target: Target | None, dry_run: bool, python: str | os.PathLike[str] | None) -> None:
    require_type("python", python, str | os.PathLike | None, "the path of a Python")
    if dry_run and target is None:
        raise UsageError("A dry run needs a target: the GPU, with the engine or a launch command.")
    if python is not None and not dry_run:
        raise UsageError("A Python is named only for a dry run, and none was asked for.")


def with_dry_run(
    report: Report, checkpoint: Checkpoint, python: str | os.PathLike[str] | None, progress: Progress
) -> Report:
    from moe_inspector.dry_runs.run import ask_engine

    require_type("progress", progress, Callable, "a function of (done, total)")
    target = report.target
    return Report(**vars(ask_engine(checkpoint, target, python, progress)(report))) if target else report


def report_on(checkpoint: Checkpoint, target: Target | None, value_findings: ValueFindings | None) -> Report:
    """A check that takes over what an earlier reading of the values found, so that they are read only once."""
    return Report(**vars(assess(checkpoint, target, value_findings or ValueFindings())))
