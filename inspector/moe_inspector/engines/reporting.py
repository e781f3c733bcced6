"""A report on one launch."""

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.checks.run import gaps, worst_first
from moe_inspector.engines.judging import Judgement, judge
from moe_inspector.engines.remedies import with_remedies
from moe_inspector.engines.target import Target
from moe_inspector.model.findings import Finding, Report


def report_on_launch(checkpoint: Checkpoint, own_findings: list[Finding], target: Target, unread: list[str]) -> Report:
    judgement = judge(checkpoint, own_findings, target)
    return as_report(judgement._replace(findings=with_remedies(judgement, own_findings)), unread)


def as_report(judgement: Judgement, unread: list[str]) -> Report:
    launch = judgement.launch
    crashes_first = sorted(worst_first(judgement.findings), key=lambda f: (f.severity, f.outcome) != ("error", "crash"))
    return Report(
        checkpoint=launch.checkpoint,
        target=launch.target,
        findings=crashes_first,
        not_checked=[*gaps(launch.checkpoint), *judgement.gaps(), *unread],
        unsettled=launch.unsettled,
    )
