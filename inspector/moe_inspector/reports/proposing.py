"""From the plans that the search has found to what a user reads: steps in order and in words, and notes."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.engines.target.target import Target
from moe_inspector.findings import (
    LaunchStep,
    ModuleStep,
    RebuildQuantizationConfig,
    RemoveQuantizationConfig,
    RoundingStep,
    Step,
)
from moe_inspector.reports.assessment import Assessment
from moe_inspector.reports.proposal import Proposal
from moe_inspector.reports.run import ValueFindings, assessment_of
from moe_inspector.steps.edited import Edited
from moe_inspector.steps.origins import Loss
from moe_inspector.steps.planning.attempt import Attempt
from moe_inspector.steps.planning.plans import find_plans
from moe_inspector.steps.planning.ways import changes_checkpoint, tier_of, with_modules_in_words


def propose(
    source: Checkpoint,
    target: Target | None,
    value_findings: ValueFindings,
    original: Checkpoint | None,
    *,
    allow_lossy: bool,
) -> list[Proposal]:
    """Every good way, the best first."""
    start = Attempt.start(source, target, value_findings.findings, original)
    plans, before = find_plans(start, allow_lossy=allow_lossy), assessment_of(start, value_findings)
    common = [*plans.obstacles, *([_about_lossy(plans.withheld, plans.offered[0])] if plans.withheld else [])]
    return [
        Proposal(
            before=before,
            after=before if plan is start else _in_memory(assessment_of(plan, value_findings), plan.edited),
            steps=as_shown(plan.steps, plan.edited),
            notes=tuple(dict.fromkeys([*_caveats(plan), *common])),
            way=way,
            edited=plan.edited,
        )
        for way, plan in enumerate(plans.offered, 1)
    ]


def as_shown(steps: Sequence[Step], edited: Edited, losses: Mapping[int, Loss] | None = None) -> tuple[Step, ...]:
    """Sorted by cost, with steps that differ only in their modules made one. `losses` count as `edited.steps` do."""
    modules: dict[Step, tuple[str, ...]] = {}
    for step in _without_undone_edits(steps):
        modules[_bare(step)] = modules.get(_bare(step), ()) + getattr(step, "modules", ())
    shown = []
    for bare, names in modules.items():
        step = structs.replace(bare, modules=tuple(dict.fromkeys(names))) if names else bare
        loss = sum((loss for at, loss in (losses or {}).items() if _bare(edited.steps[at]) == bare), Loss())
        if isinstance(step, RoundingStep) and math.isfinite(loss.sqnr):
            step = structs.replace(step, sqnr_db=round(loss.sqnr, 2))
        shown.append(with_modules_in_words(step, edited.source, edited.checkpoint))
    return tuple(sorted(shown, key=tier_of))


def with_losses(proposal: Proposal, losses: Mapping[int, Loss]) -> tuple[Step, ...]:
    launch = (step for step in proposal.steps if isinstance(step, LaunchStep))
    return as_shown([*launch, *proposal.edited.steps], proposal.edited, losses)


def _without_undone_edits(steps: Sequence[Step]) -> list[Step]:
    """What a config said about some modules is of no interest once a later step has removed or replaced it."""
    kept: list[Step] = []
    for step in steps:
        if isinstance(step, RemoveQuantizationConfig | RebuildQuantizationConfig):
            kept = [
                each for each in kept if not (isinstance(each, ModuleStep) and getattr(each, "file", "") == step.file)
            ]
        kept.append(step)
    return kept


def _bare(step: Step) -> Step:
    return structs.replace(step, modules=()) if isinstance(step, ModuleStep) else step


def _in_memory(report: Assessment, edited: Edited) -> Assessment:
    """The source's shards do not hold the edited tensors, so nobody may read weights through this report."""
    if not edited.steps:
        return report
    headers = copy.copy(report.checkpoint)
    headers.contents, headers.has_weights = replace(headers.contents, store=None, shards=[]), False
    return replace(report, checkpoint=headers)


def _caveats(plan: Attempt) -> Iterator[str]:
    """What the rules say of the steps that were taken. A note about a way that was not taken is left out."""
    for finding, steps in plan.moves:
        is_own_way = steps == finding.steps and (changes_checkpoint(steps) or not finding.remedy.alternative)
        if is_own_way and finding.remedy.note:
            yield finding.remedy.note


def _about_lossy(withheld: Attempt, best: Attempt) -> str:
    steps = " ".join(step.text for step in as_shown(withheld.steps, withheld.edited) if step.lossy)
    gets_further = any(finding.severity == "error" for finding in best.findings) or not best.steps
    way = "a way that gets further" if gets_further else "another way"
    return f"If you allow lossy steps (--allow-lossy), there is {way}: {steps}"
