"""All the findings about one launch, before any fix is looked for."""

from collections.abc import Iterator
from typing import NamedTuple

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.checks.rule import rules_in
from moe_inspector.checks.wording import listing
from moe_inspector.engines.fitting import misfit
from moe_inspector.engines.launch import Launch
from moe_inspector.engines.pipeline import plan_load
from moe_inspector.engines.regrading import regrade
from moe_inspector.engines.scope import LaunchScope
from moe_inspector.engines.target import Target
from moe_inspector.model.findings import Finding

RULES = "moe_inspector.engines.rules"
_WEIGHING = "weights-exceed-memory"


class Judgement(NamedTuple):
    launch: Launch
    findings: list[Finding]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def is_tight(self) -> bool:
        return any(finding.rule == _WEIGHING for finding in self.findings)

    def gaps(self) -> Iterator[str]:
        launch = self.launch
        yield from launch.unsettled
        if unmodelled := launch.options.unmodelled():
            yield f"flags that we do not model: {listing(unmodelled)}"
        yield f"limits inside {launch.engine.title}'s compiled kernels, its installed libraries, and the KV cache"


def judge(checkpoint: Checkpoint, own_findings: list[Finding], target: Target, *, weigh: bool = True) -> Judgement:
    """Weighing takes a third of the time, and a search for errors can do without it."""
    launch = plan_load(checkpoint, target)
    misfits = [(slot, found) for slot in launch.slots if (found := misfit(launch, slot))]
    regraded, unexplained = regrade(own_findings, launch, misfits)
    scope = LaunchScope(launch, unexplained)
    rules = [rule for rule in rules_in(RULES) if weigh or rule.id != _WEIGHING]
    return Judgement(launch, regraded + [finding for rule in rules for finding in rule.run(scope)])
