"""What a check returns."""

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from moe_inspector.model.module import Group

if TYPE_CHECKING:
    from moe_inspector.checkpoint.checkpoint import Checkpoint
    from moe_inspector.engines.target import Target

Severity = Literal["error", "warning", "info"]
Outcome = Literal["crash", "silent", "fallback"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")
REPORT_FORMAT = 1
NO_FIX = "None is needed."


class Finding(Struct, frozen=True, kw_only=True):
    """One cause, with the numbers that prove it and the smallest change that helps."""

    rule: str
    severity: Severity
    """error: will not load, or will be silently wrong. warning: loads, but worth knowing. info: a fact."""
    outcome: Outcome | None = None
    stack: str = "main"
    layers: list[int] = []
    modules: list[str] = []
    """Name patterns, such as "model.layers.{3..4}.mlp.shared_experts.down_proj"."""
    message: str
    fix: str
    expect: str | None = None
    """What the engine will say."""
    citation: str | None = None
    """The engine's file and function, as "path::function"."""
    command: str | None = None
    """The launch command with the fix applied."""
    groups: tuple[Group, ...] = ()
    """The modules behind those patterns, which the map marks. Those that are missing have no tensors."""

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__struct_fields__ if name != "groups"}

    def __repr__(self) -> str:
        return f"<Finding {self.severity} {self.rule}: {self.message!r}>"


@dataclass(frozen=True, kw_only=True)
class Report:
    """Every finding, the worst first, and what could not be checked."""

    checkpoint: "Checkpoint" = field(repr=False, compare=False)
    target: "Target | None" = None
    findings: list[Finding]
    not_checked: list[str]
    unsettled: list[str] = field(default_factory=list)
    """The part of `not_checked` that keeps us from saying that the target loads."""

    @property
    def source(self) -> str:
        return self.checkpoint.source

    @property
    def ok(self) -> bool:
        """Whether no error was found. `not_checked` says how far that goes."""
        return not any(finding.severity == "error" for finding in self.findings)

    @property
    def outcome(self) -> str | None:
        """What the target will do: "loads", "crashes", "silently wrong" or "not checked". None without a target."""
        outcomes = {finding.outcome for finding in self.findings if finding.severity == "error"}
        if self.target is None:
            return None
        if outcomes:
            return "crashes" if "crash" in outcomes else "silently wrong"
        return "not checked" if self.unsettled else "loads"

    @property
    def verdict(self) -> str:
        """One line: "2 errors, 1 warning", or "No fault found"."""
        counts = {level: sum(f.severity == level for f in self.findings) for level in ("error", "warning")}
        words = [f"{n} {level}{'s' * (n > 1)}" for level, n in counts.items() if n]
        if self.target is not None:
            return f"{self.target}: {self.outcome}" + f" ({', '.join(words)})" * bool(words)
        return ", ".join(words) or "No fault found"

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": REPORT_FORMAT,
            "source": self.source,
            "target": self.target.to_dict() if self.target else None,
            "outcome": self.outcome,
            "findings": [finding.to_dict() for finding in self.findings],
            "not_checked": self.not_checked,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def to_html(self) -> str:
        """One page, with the map, that opens offline."""
        from moe_inspector.render.page import report_page

        return report_page(self)

    def to_markdown(self) -> str:
        """To paste into an issue."""
        from moe_inspector.render.markdown import report_markdown

        return report_markdown(self)

    def _repr_html_(self) -> str:
        from moe_inspector.render.page import report_snippet

        return report_snippet(self)
