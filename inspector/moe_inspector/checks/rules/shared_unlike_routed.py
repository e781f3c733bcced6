"""A layer's shared expert is in another scheme than its routed experts.

The checkpoint is valid, but an engine that fuses the shared expert into the routed experts' buffer then crashes
or computes garbage. Two different quantized schemes are a warning. A shared expert that is declared unquantized
is common and only pointed at. Every MoE layer is compared, and the draft is judged apart.
"""

from collections import Counter
from collections.abc import Iterator

from moe_inspector.checks.scope import Scope, by_cause, by_layer
from moe_inspector.checks.wording import finding, layers_of
from moe_inspector.model.findings import Finding
from moe_inspector.model.module import Group
from moe_inspector.model.scheme import Scheme

AFTER = ("missing-scales", "shapes-contradict", "gate-unlike-up", "stored-unquantized")


def check(scope: Scope) -> Iterator[Finding]:
    sizes = scope.checkpoint.architecture
    routed = {home: _commonest(groups) for home, groups in by_layer(scope.with_role("routed")).items()}

    def difference(shared: Group) -> tuple[Scheme, Scheme] | None:
        is_banked = shared.stack == "main" and shared.layer is not None and sizes.banks
        theirs = routed.get(("bank", sizes.bank_of(shared.layer or 0)) if is_banked else (shared.stack, shared.layer))
        ours = shared.scheme
        if ours is None or theirs is None or ours.kind == theirs.kind:
            return None
        return ours, theirs

    for (ours, theirs), groups in by_cause(scope.with_role("shared"), difference):
        yield finding(
            "warning" if ours.quantized and theirs.quantized else "info",
            groups,
            f"In {layers_of(groups)} the shared expert is {ours.describe()}, but the routed experts are "
            f"{theirs.describe()}. They cannot share one buffer.",
            fix="Launch with shared-expert fusion off (SGLang: --disable-shared-experts-fusion)"
            + (f", or requantize the shared expert to {theirs}, which loses precision." if theirs.quantized else "."),
        )


def _commonest(groups: list[Group]) -> Scheme | None:
    votes: Counter[Scheme | None] = Counter()
    for group in groups:
        votes[group.scheme] += group.count
    return votes.most_common(1)[0][0]
