"""What an engine's rule looks at."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from moe_inspector.checks.wording import finding, sentence, where
from moe_inspector.engines.fitting import Misfit
from moe_inspector.engines.launch import Launch, Remark, Slot
from moe_inspector.model.findings import Finding, Severity
from moe_inspector.model.module import Group

Misfits = list[tuple[Slot, Misfit]]


@dataclass(frozen=True)
class LaunchScope:
    launch: Launch
    misfits: Misfits
    """Those that no finding about the checkpoint explains."""

    def where(self, groups: Sequence[Group]) -> str:
        return where(groups, self.launch.sizes.experts)

    def remarks(self, rule: str, severity: Severity = "error") -> Iterator[Finding]:
        """What the pipeline ran into, with the modules that it concerns."""
        found: dict[Remark, list[Group]] = {remark: [] for remark in self.launch.remarks}
        for slot in self.launch.slots:
            if slot.buffer.remark is not None:
                found.setdefault(slot.buffer.remark, []).append(slot.group)
        for remark, groups in found.items():
            if remark.rule == rule:
                message = sentence(f"{self.where(groups)}: {remark.message}") if groups else remark.message
                made = finding(severity, groups, message, fix=remark.fix, outcome=remark.outcome)
                yield replace(made, expect=remark.expect or None, citation=remark.citation)

    def misfits_of(self, *kinds: str, fix: str) -> Iterator[Finding]:
        causes: dict[tuple[object, ...], Misfits] = defaultdict(list)
        for slot, misfit in self.misfits:
            if misfit.kind in kinds:
                # The parts of a conflict differ in scheme by definition, and are still one cause.
                schemes = () if misfit.kind == "conflict" else (slot.spec.weights, slot.group.scheme)
                causes[slot.group.stack, misfit.kind, misfit.fix, schemes].append((slot, misfit))
        for found in causes.values():
            groups = [slot.group for slot, _ in found]
            made = finding("error", groups, sentence(f"{self.where(groups)}:"), fix=found[0][1].fix or fix)
            yield with_misfit(made, self.launch, found)


def with_misfit(made: Finding, launch: Launch, misfits: Misfits) -> Finding:
    """Told by the module at which the engine stops: a crash if there is one, and the first by name."""
    _, first = min(misfits, key=lambda pair: (pair[1].outcome != "crash", pair[0].group.layer or 0, pair[0].group.leaf))
    message = f"{made.message} {launch.engine.title} {first.account}."
    return replace(
        made, severity="error", outcome=first.outcome, message=message, expect=first.expect, citation=first.citation
    )
