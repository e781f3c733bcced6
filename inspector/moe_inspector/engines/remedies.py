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

_MOST_CHANGES = 3


class Remedy(NamedTuple):
    changes: tuple[str, ...]
    result: Judgement


def with_remedies(first: Judgement, own_findings: list[Finding]) -> list[Finding]:
    """Each error that a change to the launch removes gets that change as its fix, with whatever is still left."""
    incurable = {
        finding.message for finding in own_findings if finding.severity == "error" and finding.stack != "draft"
    }
    if all(any(error.message.startswith(message) for message in incurable) for error in first.errors):
        return first.findings
    best = Remedy((), first)
    while best.result.errors and len(best.changes) < _MOST_CHANGES:
        if (better := _best_step(best, own_findings)) is None:
            break
        best = better
    left = _causes(best.result)
    return [
        replace(
            finding,
            fix=_advice(best, finding),
            command=best.result.launch.target.command(first.launch.checkpoint.source),
        )
        if finding.severity == "error" and _cause(finding) not in left
        else finding
        for finding in first.findings
    ]


def _best_step(so_far: Remedy, own_findings: list[Finding]) -> Remedy | None:
    """The first change that leaves no error and fits in memory; failing that, the one that leaves the fewest."""
    launch, before = so_far.result.launch, _causes(so_far.result)
    steps = []
    for words, target in _changes(launch):
        result = judge(launch.checkpoint, own_findings, target)
        # A change that only takes the launch beyond what we can check is no fix.
        if _causes(result) < before and set(result.launch.unsettled) <= set(launch.unsettled):
            steps.append(Remedy((*so_far.changes, words), result))
            if not result.errors and not _is_tight(result):
                break
    return min(steps, key=lambda step: (len(_causes(step.result)), _is_tight(step.result)), default=None)


def _changes(launch: Launch) -> Iterator[Change]:
    return chain(launch.engine.changes(launch), _other_splits(launch))


def _other_splits(launch: Launch) -> Iterator[Change]:
    target, engine = launch.target, launch.engine
    replicas = launch.options.count(engine.dp_flag) if engine.ep_is_switch else 1
    sizes = [target.tp, *(tp for tp in (64, 32, 16, 8, 4, 2, 1) if tp < target.tp)]
    for tp in sizes:
        splits = [1, tp * replicas] if engine.ep_is_switch else [ep for ep in range(1, tp + 1) if tp % ep == 0]
        for ep in sorted(set(splits), key=lambda ep: (ep != target.ep, ep)):
            words = [f"--{engine.tp_flag} {tp}"] * (tp != target.tp)
            if engine.ep_is_switch and (ep > 1) != (target.ep > 1):
                words.append(f"--{engine.ep_flag}" if ep > 1 else f"no --{engine.ep_flag}")
            elif not engine.ep_is_switch and ep != target.ep:
                words.append(f"--{engine.ep_flag} {ep}")
            if words:
                with suppress(UsageError):
                    yield Change(f"use {' and '.join(words)}", launch.options.changed(tp=tp, ep=ep))


def _cause(finding: Finding) -> tuple[str, str, str]:
    """The same across launches. A rule that reports each role apart has a cause for each."""
    role = finding.groups[0].role if finding.groups and finding.rule in ("split-block", "no-kernel") else ""
    return finding.rule, finding.stack, role


def _causes(judgement: Judgement) -> set[tuple[str, str, str]]:
    return set(map(_cause, judgement.errors))


def _is_tight(judgement: Judgement) -> bool:
    return any(finding.rule == "weights-exceed-memory" for finding in judgement.findings)


def _advice(remedy: Remedy, finding: Finding) -> str:
    steps = " and ".join(remedy.changes)
    advice = f"{steps[0].upper()}{steps[1:]}."
    if errors := remedy.result.errors:
        advice += f" That alone is not enough: {errors[0].message}"
    elif _is_tight(remedy.result):
        advice += " The weights may then not fit in memory."
    shared = [group for group in finding.groups if finding.rule == "shared-unlike-routed"]
    routed = next(iter(remedy.result.launch.groups("routed", stack=finding.stack)), None)
    if shared and routed and routed.scheme and routed.scheme.quantized:
        advice += f" To keep fusion, requantize the shared expert to {routed.scheme}, which loses precision."
    return advice
