"""Which TP x EP load, on each engine."""

from collections.abc import Iterator, Mapping, Sequence

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.checks.run import find_faults
from moe_inspector.engines.engine import ENGINES, find_engine
from moe_inspector.engines.gpus import find_gpu
from moe_inspector.engines.judging import judge
from moe_inspector.engines.options import Options
from moe_inspector.engines.overrides import as_launched
from moe_inspector.engines.reporting import as_report
from moe_inspector.engines.target import Target
from moe_inspector.model.findings import Report

USUAL_TP = (1, 2, 4, 8, 16)


def usual_targets(gpu: str, env: Mapping[str, str] | None = None, tp: int = 1) -> list[Target]:
    """Each engine with no flags. On ROCm, SGLang gets AITER unless `env` says otherwise: its MXFP4 experts need it."""
    variables = ({"SGLANG_USE_AITER": "1"} if find_gpu(gpu).rocm else {}) | dict(env or {})
    return [
        Target(
            engine=name, gpu=gpu, tp=tp, env={k: v for k, v in variables.items() if k in find_engine(name).variables}
        )
        for name in ENGINES
    ]


def grid(checkpoint: Checkpoint, base: Target, tps: Sequence[int] = USUAL_TP) -> Iterator[Report]:
    """A report for each split of `base`. Their fixes are the rules' own: `check` looks for smaller ones."""
    options, launched = Options(base), as_launched(checkpoint, base)
    own_findings = find_faults(launched)
    for tp in sorted({*tps, base.tp}):
        for ep in options.expert_splits(tp) if launched.architecture.experts else [1]:
            yield as_report(judge(launched, own_findings, options.changed(tp=tp, ep=ep)), ["tensor values"])
