"""A report to paste into an issue: the verdict first, the details folded, and the version stated."""

from collections.abc import Iterator

from moe_inspector.engines.common.sentences import expected_sentence
from moe_inspector.findings import Finding
from moe_inspector.render.base import summary
from moe_inspector.render.base.markdown import code, details_block, escape, fix_markdown, signature
from moe_inspector.reports.assessment import Assessment

_MOST_SHOWN = 5


def report_markdown(report: Assessment) -> str:
    checkpoint = report.checkpoint
    faults = [finding for finding in report.findings if finding.severity != "info"][:_MOST_SHOWN]
    blocks = [
        f"**{escape(report.verdict)}** for {code(report.source)}",
        *map(escape, [*report.notes, *summary.memory(report)]),
        escape(" · ".join([summary.title(checkpoint), *summary.facts(checkpoint)])),
        *(f"**{f.severity}** `{f.rule}`: {escape(f.message)}\n\n{fix_markdown(f.remedy)}" for f in faults),
    ]
    blocks += [f"To repair it: {code(report.repair_command)}"] if report.repair_command else []
    details = [line for finding in report.findings for line in finding_details(finding, in_full=finding not in faults)]
    details += [f"- Not checked: {escape(gap)}" for gap in report.not_checked]
    details += [f"- {escape(note)}" for note in summary.notes(checkpoint) if note not in report.notes]
    return "\n\n".join([*blocks, details_block("Details", details), signature()]) + "\n"


def finding_details(finding: Finding, *, in_full: bool) -> Iterator[str]:
    """Yield a finding's lines for the Details list. Only `in_full` adds its message and its fix."""
    outcome = f" ({finding.outcome})" if finding.outcome else ""
    yield f"- {finding.severity} `{finding.rule}`{outcome}" + f": {escape(finding.message)}" * in_full
    for heading, steps in finding.remedy.ways if in_full else ():
        yield from [f"  - {heading}:", *(f"    {number}. {escape(step.text)}" for number, step in enumerate(steps, 1))]
    yield from [f"  - {escape(finding.remedy.note)}"] if in_full and finding.remedy.note else ()
    yield from (f"  - {code(pattern)}" for pattern in finding.modules[:12])
    quoted = {"Expect": expected_sentence(finding), "Launch": finding.command, "Source": finding.citation}
    for label, text in quoted.items():
        if text:
            yield f"  - {label}: {code(text)}"
