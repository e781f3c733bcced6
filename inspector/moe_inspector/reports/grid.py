"""Which TP x EP load, on each engine."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.engines.target.gpus import find_gpu
from moe_inspector.engines.target.options import Options
from moe_inspector.engines.target.overrides import as_launched
from moe_inspector.engines.target.target import COMMAND_LINES, Target, command_line_of, origin_of, written_like
from moe_inspector.model import Progress
from moe_inspector.reports.assessment import Assessment
from moe_inspector.reports.run import assess_launches

USUAL_TP = (1, 2, 4, 8, 16)


def usual_targets(gpu: str, env: Mapping[str, str] | None = None, tp: int = 1) -> list[Target]:
    """Each engine with no flags. On ROCm, SGLang gets AITER unless `env` says otherwise: its MXFP4 experts need it."""
    variables = ({"SGLANG_USE_AITER": "1"} if find_gpu(gpu).rocm else {}) | dict(env or {})
    return [
        Target(
            engine=name,
            gpu=gpu,
            tp=tp,
            env={k: v for k, v in variables.items() if k in command_line_of(name).variables},
        )
        for name in COMMAND_LINES
    ]


def grid(checkpoint: Checkpoint, base: Target, tps: Sequence[int] = USUAL_TP) -> Iterator[Assessment]:
    """A report for each way to split `base` over the ranks."""
    options, has_experts = Options(base), as_launched(checkpoint, base).architecture.experts
    splits = [(tp, ep) for tp in sorted({*tps, base.tp}) for ep in (options.expert_splits(tp) if has_experts else [1])]
    own = base.tp, base.ep
    targets = [base if sizes == own else options.changed(tp=sizes[0], ep=sizes[1]) for sizes in sorted({*splits, own})]
    return assess_launches(checkpoint, targets)


def grids_around(checkpoint: Checkpoint, gpu: str, target: Target | None, progress: Progress) -> Iterator[Assessment]:
    """Each engine's grid on this GPU. That of the target's engine has its flags, and has the target as a cell."""
    for usual in usual_targets(gpu):
        for launch in grid(checkpoint, target if target and target.engine == usual.engine else usual):
            progress(0, 0)
            yield launch


def is_grid_for(launches: Sequence[Assessment], gpu: str, target: Target | None) -> bool:
    """Whether these launches hold the target. Without one, they must be the usual ones on this GPU."""
    cells = [launch.target for launch in launches if launch.target]
    if target is None:
        return bool(cells) and all(cell.gpu == gpu and _is_usual(cell) for cell in cells)
    # Equal targets may be written in different ways, as a shell command or in Python.
    return any(cell == target and cell.command() == target.command() for cell in cells)


def on_gpu(target: Target, gpu: str) -> Target:
    """The same launch on another GPU. One with only the usual variables gets those that are usual there."""
    env = _usual_variables(target.engine, gpu) if _is_usual(target) else target.env
    return written_like(origin_of(target), replace(target, gpu=gpu, env=env))


def _is_usual(target: Target) -> bool:
    return not target.flags and target.env == _usual_variables(target.engine, target.gpu)


def _usual_variables(engine: str, gpu: str) -> Mapping[str, str]:
    return next(usual.env for usual in usual_targets(gpu) if usual.engine == engine)
