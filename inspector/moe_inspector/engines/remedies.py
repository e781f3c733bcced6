"""The smallest change to a launch that passes when it is checked again."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from moe_inspector.engines.judging import Judgement, judge
from moe_inspector.engines.launch import Change, Launch
from moe_inspector.model.errors import UsageError
from moe_inspector.model.findings import Finding

_MOST_STEPS = 3
_USUAL_TP = (64, 32, 16, 8, 4, 2, 1)
Cause = tuple[str, str, str]


class Step(NamedTuple):
    words: str
    result: Judgement


def with_remedies(first: Judgement, own_findings: list[Finding]) -> list[Finding]:
    """Each error that a change to the launch removes gets that change as its fix, and is told what is still left."""
    incurable = tuple(f.message for f in own_findings if f.severity == "error" and f.stack != "draft")
    if all(error.message.startswith(incurable) for error in first.errors):
        return first.findings
    steps: list[Step] = []
    while len(steps) < _MOST_STEPS and (step := _best_step(steps[-1].result if steps else first, own_findings)):
        steps.append(step)
    return [_with_advice(finding, steps) if finding.severity == "error" else finding for finding in first.findings]


def _best_step(so_far: Judgement, own_findings: list[Finding]) -> Step | None:
    """The first change that leaves no error and fits in memory; failing that, the one that leaves the fewest."""
    launch, before = so_far.launch, _causes(so_far)
    steps = []
    for words, target in chain(launch.engine.changes(launch), _other_splits(launch)) if before else ():
        result = judge(launch.checkpoint, own_findings, target)
        # A change that only takes the launch beyond what we can check is no fix.
        if _causes(result) < before and set(result.launch.unsettled) <= set(launch.unsettled):
            steps.append(Step(words, result))
            if not result.errors and (not result.is_tight or so_far.is_tight):
                break
    return min(steps, key=lambda step: (len(_causes(step.result)), step.result.is_tight), default=None)


def _other_splits(launch: Launch) -> Iterator[Change]:
    target, engine = launch.target, launch.engine
    for tp in [target.tp, *(tp for tp in _USUAL_TP if tp < target.tp)]:
        splits = launch.options.expert_splits(tp)
        nearest = splits[-1] if target.ep > splits[-1] else target.ep
        for ep in sorted(splits, key=lambda ep: (ep != nearest, ep)):
            words = [f"--{engine.tp_flag} {tp}"] * (tp != target.tp)
            if engine.ep_is_switch and (ep > 1) != (target.ep > 1):
                words.append(f"--{engine.ep_flag}" if ep > 1 else f"no --{engine.ep_flag}")
            elif not engine.ep_is_switch and ep != target.ep:
                words.append(f"--{engine.ep_flag} {ep}")
            if words:
                with suppress(UsageError):
                    yield Change(f"use {' and '.join(words)}", launch.options.changed(tp=tp, ep=ep))


def _cause(finding: Finding) -> Cause:
    """The same across launches. A rule that reports each role apart has a cause for each."""
    role = finding.groups[0].role if finding.groups and finding.rule in ("split-block", "no-kernel") else ""
    return finding.rule, finding.stack, role


def _causes(judgement: Judgement) -> set[Cause]:
    return set(map(_cause, judgement.errors))


def _with_advice(finding: Finding, steps: list[Step]) -> Finding:
    own = next((step for step in steps if _cause(finding) not in _causes(step.result)), None)
    if own is None:
        return finding
    last = steps[-1].result
    advice = [f"{own.words[0].upper()}{own.words[1:]}."]
    if others := [step.words for step in steps if step is not own]:
        advice.append(f"For the other errors, also {' and '.join(others)}.")
    if last.errors:
        advice.append(f"That alone is not enough. {last.errors[0].message}")
    elif last.is_tight:
        advice.append("The weights may not fit in memory.")
    routed = next(iter(last.launch.groups("routed", stack=finding.stack)), None)
    if finding.rule == "shared-unlike-routed" and routed and routed.scheme and routed.scheme.quantized:
        advice.append(f"To keep fusion, requantize the shared expert to {routed.scheme}, which loses precision.")
    elif finding.rule == "too-many-shared-experts":
        advice.append("Editing the count in the config would change the model.")
    return replace(finding, fix=" ".join(advice), command=last.launch.target.command(last.launch.checkpoint.model_path))
