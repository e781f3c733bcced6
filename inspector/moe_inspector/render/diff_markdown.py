"""A diff to paste into an issue."""

from moe_inspector.model.changes import Change, Diff
from moe_inspector.render.changes import describe, sections
from moe_inspector.render.markdown import code, escape, folded, signature

_MOST_SHOWN = 5
_MOST_FOLDED = 50


def diff_markdown(diff: Diff) -> str:
    blocks = [f"**{diff.verdict}** from {code(diff.before.source)} to {code(diff.after.source)}"]
    for heading, changes in sections(diff).items():
        blocks += [f"**{heading}**", "\n".join(map(_item, changes[:_MOST_SHOWN]))]
        if rest := changes[_MOST_SHOWN:]:
            cut = [f"- and {len(rest) - _MOST_FOLDED} more"] * (len(rest) > _MOST_FOLDED)
            blocks.append(folded(f"{len(rest)} more", [*map(_item, rest[:_MOST_FOLDED]), *cut]))
    return "\n\n".join([*blocks, f"Not compared: {escape('; '.join(diff.not_compared))}", signature()]) + "\n"


def _item(change: Change) -> str:
    return f"- {code(change.subject)}: {escape(describe(change))}"
