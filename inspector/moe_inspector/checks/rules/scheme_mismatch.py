"""A module is stored in another quantized scheme than the config declares.

The bit width, the group or block size, or the type of the scales differs. Engines size their buffers from the
config, so the tensors do not fit or are decoded wrongly. Quark can cause this by itself: it saves the keys of
`layer_quant_config` sorted, although the first match decides.
"""

from collections.abc import Iterator

from moe_inspector.checks.scope import Scope, by_cause
from moe_inspector.checks.wording import finding, listing, sentence, where
from moe_inspector.model.findings import Finding
from moe_inspector.model.module import Group
from moe_inspector.model.scheme import Scheme

AFTER = ("side-file-contradiction", "missing-scales", "shapes-contradict", "expert-unlike-siblings", "gate-unlike-up")


def check(scope: Scope) -> Iterator[Finding]:
    declaration = scope.checkpoint.declaration
    for (declared, stored), groups in by_cause(scope.groups, _disagreement):
        subject = where(groups, scope.checkpoint.architecture.experts)
        entries = [declaration.read(group.name, group.role).entry for group in groups]
        by = f" by {listing((repr(entry) for entry in entries if entry), most=3)}" if any(entries) else ""
        yield finding(
            "error",
            groups,
            sentence(
                f"{subject}: declared {declared.describe()}{by}, but stored as {stored.describe()}. "
                f"For example {groups[0].leaf} has {listing(map(str, groups[0].tensors))}."
            ),
            fix=f"Declare {stored} for these modules in {declaration.file}, or export them again as {declared}.",
        )


def _disagreement(group: Group) -> tuple[Scheme, Scheme] | None:
    declared, stored = group.declared, group.stored
    if declared and stored and declared.quantized and stored.quantized and declared != stored and stored.block:
        return declared, stored
    return None
