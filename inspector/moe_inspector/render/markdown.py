"""Markdown to paste into an issue: the verdict first, the details folded, the versions stated."""

import html
import re
from collections.abc import Iterator
from importlib.metadata import version

from moe_inspector.model.findings import NO_FIX, Finding, Report
from moe_inspector.model.printable import printable
from moe_inspector.render import summary

# An underscore inside a word is no emphasis, and names are easier to read and to search for without backslashes.
_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_LINKED_BY_GITHUB = re.compile(r"[@#](?=\w)|:(?=//)")
_MOST_SHOWN = 5


def escape(text: object) -> str:
    """Text that stays text on GitHub: no tag, table cell, code span, link or mention comes of it."""
    escaped = _SPECIAL.sub(r"\\\g<0>", html.escape(printable(text), quote=False))
    return _LINKED_BY_GITHUB.sub(r"\g<0>&#8203;", escaped)


def code(text: str) -> str:
    is_tame = re.fullmatch(r"[^`<|@]+", printable(text))
    return f"`{printable(text)}`" if is_tame else f"<code>{escape(text)}</code>"


def folded(title: str, lines: list[str]) -> str:
    return f"<details><summary>{title}</summary>\n\n" + "\n".join(lines) + "\n\n</details>"


def signature(more: str = "") -> str:
    return f"<sub>moe-inspector {version('moe-inspector')}{more}</sub>"


def report_markdown(report: Report) -> str:
    checkpoint = report.checkpoint
    faults = [finding for finding in report.findings if finding.severity != "info"][:_MOST_SHOWN]
    blocks = [
        f"**{escape(report.verdict)}** for {code(report.source)}",
        escape(" · ".join([summary.title(checkpoint), *summary.facts(checkpoint)])),
        *(f"**{f.severity}** `{f.rule}`: {escape(f.message)}\n\n**Fix:** {escape(f.fix)}" for f in faults),
    ]
    details = [line for finding in report.findings for line in finding_details(finding, in_full=finding not in faults)]
    details += [f"- Not checked: {escape(gap)}" for gap in report.not_checked]
    details += [f"- {escape(note)}" for note in summary.notes(checkpoint)]
    return "\n\n".join([*blocks, folded("Details", details), signature()]) + "\n"


def finding_details(finding: Finding, *, in_full: bool) -> Iterator[str]:
    outcome = f" ({finding.outcome})" if finding.outcome else ""
    yield f"- {finding.severity} `{finding.rule}`{outcome}" + f": {escape(finding.message)}" * in_full
    if in_full and finding.fix != NO_FIX:
        yield f"  - Fix: {escape(finding.fix)}"
    yield from (f"  - {code(pattern)}" for pattern in finding.modules[:12])
    for label, text in (("Expect", finding.expect), ("Launch", finding.command), ("Source", finding.citation)):
        if text:
            yield f"  - {label}: {code(text)}"
