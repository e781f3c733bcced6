"""Write docs/rules.md from the rules' docstrings: python docs/generate_rules.py"""

from pathlib import Path

import moe_inspector.checks.rules
import moe_inspector.dry_runs.rules
import moe_inspector.engines.rules
import moe_inspector.triage.rules
import moe_inspector.values.rules
from moe_inspector.findings.rule import rules_in

PAGE = Path(__file__).with_name("rules.md")
PACKAGES = [
    ("Config and headers", "Every `check` runs these.", moe_inspector.checks.rules),
    ("Engines", "A launch adds these, and can change how severe the findings above are.", moe_inspector.engines.rules),
    (
        "Dry runs",
        "A [dry run](dry-run.md) adds these. Where it knows the cause, it reports under that cause's own rule.",
        moe_inspector.dry_runs.rules,
    ),
    (
        "Values",
        "`check --values`, `mi.check(checkpoint, values=True)` and the Map tab's **Check values** button add these. "
        "They read [scales and weights](values.md), so they need a folder or a Hub id.",
        moe_inspector.values.rules,
    ),
    ("Logs", "`explain` names these beside the rules above. No check can find them.", moe_inspector.triage.rules),
]
INTRODUCTION = """# Rules

Every finding is made by one rule, and carries its id. This page says what each rule finds, why that matters, and what
it cannot see.

An `error` will not load, or will be silently wrong. A `warning` loads, but is worth knowing. An `info` is a fact.
A fault in the draft (MTP) layers is a warning, because only speculative decoding loads them.

`python docs/generate_rules.py` writes this page from the rules' docstrings."""


def page() -> str:
    blocks = [INTRODUCTION]
    for title, lead, package in PACKAGES:
        rules = sorted(rules_in(package), key=lambda rule: rule.id)
        rows = [f"| [`{rule.id}`](#{rule.id}) | {rule.summary} |" for rule in rules]
        blocks += [f"## {title}", lead, "\n".join(["| Rule | Finds |", "|---|---|", *rows])]
        blocks += [f"### {rule.id}\n\n{rule.manual.strip()}" for rule in rules]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
