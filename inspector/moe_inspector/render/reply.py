"""An explanation as a reply to its reporter, in Markdown."""

from typing import TYPE_CHECKING

from moe_inspector.engines.engine import ENGINES, find_engine
from moe_inspector.render.markdown import code, escape, finding_details, folded, signature

if TYPE_CHECKING:
    from moe_inspector.triage.explanation import Explanation


def reply_markdown(explanation: "Explanation") -> str:
    blocks = [f"**{escape(explanation.verdict)}**"]
    for cause in explanation.causes:
        blocks += [f"> {code(cause.evidence)}", escape(cause.message), f"**Fix:** {escape(cause.fix)}"]
    if explanation.error and not explanation.causes:
        blocks.append(f"> {code(explanation.error)}")
    blocks += map(escape, explanation.notes)
    if explanation.ask:
        blocks.append(
            "\n".join(["To take it further, please send:", *(f"- {question}" for question in explanation.ask)])
        )
    details = [f"- Launch: {code(explanation.command)}"] if explanation.command else []
    if report := explanation.report:
        details.append(f"- {escape(report.verdict)}")
        details += [line for finding in report.findings for line in finding_details(finding, in_full=True)]
    if details:
        blocks.append(folded("Details", details))
    engines = " and ".join(f"{engine.title} {engine.version}" for engine in map(find_engine, ENGINES))
    return "\n\n".join([*blocks, signature(f", which models {engines}")]) + "\n"
