"""One cause of trouble in a checkpoint or a launch: where it is, the numbers that prove it, and its fix."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, get_args

from msgspec import Struct, structs

from moe_inspector.findings.exhibits import Exhibit
from moe_inspector.findings.fix import NO_FIX, Fix
from moe_inspector.findings.steps.base import Step
from moe_inspector.model import Group, Scheme, Stack, fold

Severity = Literal["error", "warning", "info"]
Outcome = Literal["crash", "silent", "fallback"]
"""What an engine does about it: it stops, it runs and answers wrongly, or it runs correctly in a slower way."""
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
_JSON_KEYS = (
    "rule", "severity", "outcome", "stack", "layers", "modules", "message", "fix", "expect", "citation", "command",
)  # fmt: skip


class Numbers(Struct, frozen=True, kw_only=True, repr_omit_defaults=True):
    """The values that a finding's message puts into words. Code reads these, and never the message."""

    expected: Scheme | float | tuple[int, ...] | None = None
    """The scheme, count or shape that the config, the sibling modules or the engine call for."""
    found: Scheme | float | tuple[int, ...] | None = None
    """What is there instead."""
    ranks: int | None = None
    """Over how many ranks the size that was found is split."""
    multiple: int | None = None
    """What each rank's share has to be a multiple of."""
    slot_shape: tuple[int, ...] | None = None
    tensor_shape: tuple[int, ...] | None = None
    """One rank's buffer and the tensor that does not fit it, both counted in stored elements."""
    slot_scheme: Scheme | None = None
    tensor_scheme: Scheme | None = None


class Finding(Struct, frozen=True, kw_only=True):
    """One cause, with the numbers that prove it and the smallest change that helps."""

    rule: str
    """The id of the rule that found it."""
    severity: Severity
    """error: will not load, or will be silently wrong. warning: loads, but worth knowing. info: a fact."""
    outcome: Outcome | None = None
    """None where it is not known, or where the engine is not affected."""
    stack: Stack = "main"
    layers: list[int] = []
    modules: list[str] = []
    """Name patterns, such as "model.layers.{3..4}.mlp.shared_experts.down_proj"."""
    message: str
    numbers: Numbers = Numbers()
    remedy: Fix = Fix()
    fix: str = NO_FIX
    """The remedy in words. `with_fix` changes the two together."""
    expect: str | None = None
    """A part of what the engine will say, by which its log can be searched."""
    citation: str | None = None
    """The engine's file and function, as "path::function"."""
    command: str | None = None
    """The launch command with the fix applied."""
    in_kernel: bool = False
    """Whether it shows only when a kernel runs. The engine's loader passes it, so a dry run cannot overrule it."""
    exhibit: Exhibit | None = None
    """The numbers for a picture of the evidence, in a finding about values."""
    is_shortage: bool = False
    """Whether it says that the launch does not fit in the GPUs' memory."""
    is_repairable: bool = False
    """Whether a way of its fix has been tried, works, and takes no person. `repair` can then take it."""
    groups: tuple[Group, ...] = ()
    """The modules behind those patterns, which the map marks. Those that are missing have no tensors."""

    def __post_init__(self) -> None:
        if self.fix != self.remedy.text:  # A program may give a finding a fix in words alone.
            structs.force_setattr(self, "remedy", Fix() if self.fix == NO_FIX else Fix.by_hand(self.fix))

    @property
    def steps(self) -> tuple[Step, ...]:
        """What to do, in order."""
        return self.remedy.steps

    def with_fix(self, fix: Fix) -> "Finding":
        fix = fix.for_modules(self.modules)
        return structs.replace(self, remedy=fix, fix=fix.text)

    def about(self, groups: Sequence[Group]) -> "Finding":
        """The same finding, pointing at these modules."""
        stack: Stack = "main" if any(group.stack == "main" for group in groups) or not groups else groups[0].stack
        layers = sorted({group.layer for group in groups if group.layer is not None and group.stack == stack})
        return structs.replace(self, stack=stack, layers=layers, modules=patterns_of(groups), groups=tuple(groups))

    def to_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in _JSON_KEYS} | {"steps": [step.to_dict() for step in self.steps]}

    def __repr__(self) -> str:
        return f"<Finding {self.severity} {self.rule}: {self.message!r}>"


def new_finding(
    severity: Severity,
    groups: Sequence[Group],
    message: str,
    *,
    fix: Fix = Fix(),
    outcome: Outcome | None = None,
    **numbers: Any,
) -> Finding:
    """How a rule makes a finding. `numbers` are the fields of Numbers, and the rule's id is added as it runs."""
    made = Finding(rule="", severity=severity, outcome=outcome, message=message, numbers=Numbers(**numbers))
    return made.about(groups).with_fix(fix)


def patterns_of(groups: Iterable[Group]) -> list[str]:
    """The modules' names, folded into as few patterns as will do."""
    return fold(dict.fromkeys(group.pattern for group in groups))
