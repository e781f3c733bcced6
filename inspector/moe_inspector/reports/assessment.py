"""The result of a check as plain data. `moe_inspector.Report` adds the ways to show it."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.engines.memory.footprint import Footprint
from moe_inspector.engines.target.target import Target
from moe_inspector.findings import Finding
from moe_inspector.reports.reading import Reading
from moe_inspector.sources.bundled import is_sample
from moe_inspector.steps.planning.ways import changes_checkpoint, is_automatic, is_lossy
from moe_inspector.steps.repaired_name import repair_command

REPORT_FORMAT = 1


class DryRun(NamedTuple):
    """What a report says of its dry run, beside the findings."""

    version: str
    """That of the engine which ran."""
    is_settled: bool
    """False if the dry run could not start, or its own pretence failed."""
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """Every finding, the worst first, and what could not be checked."""

    checkpoint: Checkpoint = field(repr=False, compare=False)
    target: Target | None = None
    findings: list[Finding]
    not_checked: list[str]
    unsettled: list[str] = field(default_factory=list)
    """The part of `not_checked` that keeps us from saying that the target loads."""
    blind_spots: list[str] = field(default_factory=list, repr=False)
    """The part of `not_checked` that a dry run would settle."""
    has_values: bool = False
    """Whether tensor values were read."""
    reading: Reading | None = None
    """How much of them."""
    dry_run: DryRun | None = None
    footprint: Footprint | None = None
    """What the target needs of its GPUs."""

    @property
    def source(self) -> str:
        return self.checkpoint.source

    @property
    def ok(self) -> bool:
        """Whether no error was found. `not_checked` says how far that goes."""
        return not any(finding.severity == "error" for finding in self.findings)

    @property
    def outcome(self) -> str | None:
        """What the target will do: "loads", "crashes", "silently wrong" or "not checked". None without a target.

        It is also "not checked" where an error was found, but not whether the engine stops at it or runs on.
        """
        outcomes = {finding.outcome for finding in self.findings if finding.severity == "error"}
        if self.target is None:
            return None
        if "crash" in outcomes:
            return "crashes"
        if "silent" in outcomes:
            return "silently wrong"
        return "not checked" if outcomes or self.unsettled else "loads"

    @property
    def fits(self) -> bool | None:
        """Whether the weights and a KV cache fit in the GPUs' memory. None without a target, or if we cannot tell."""
        return self.footprint.fits if self.footprint else None

    @property
    def kv_tokens(self) -> int | None:
        """About how many tokens the KV cache of one rank holds. None without a target, or if we cannot tell."""
        return self.footprint.kv_tokens if self.footprint else None

    @property
    def version(self) -> str | None:
        """The release of the engine that the verdict is about: the one that a dry run ran, or the one that we model."""
        return self.dry_run.version if self.dry_run else self.target.version if self.target else None

    @property
    def evidence(self) -> list[str]:
        """What was read beside the config: "headers", "dry run" and "values". Empty if tensors were not checked."""
        has_dry_run = self.dry_run is not None and self.dry_run.is_settled
        return ["headers"] * self.checkpoint.has_headers + ["dry run"] * has_dry_run + ["values"] * self.has_values

    @property
    def caveat(self) -> str | None:
        """The sentence that every output shows if tensors were not checked. None if they were."""
        if self.checkpoint.has_headers:
            return None
        checked = "their names in the index" if self.checkpoint.contents.tensors else "the config"
        return f"Tensors were not checked, only {checked}."

    @property
    def config_allows(self) -> bool:
        """Whether only the lack of tensor headers keeps us from saying that the target loads."""
        return self.ok and not self.checkpoint.has_headers and len(self.unsettled) == 1

    @property
    def notes(self) -> list[str]:
        """What a reader has to know about the source and the dry run before trusting the verdict."""
        # A sample's note only describes it, and goes with the map.
        of_source = filter(None, [self.caveat, None if is_sample(self.source) else self.checkpoint.contents.note])
        return [
            *of_source,
            *([self.reading.note] if self.reading else ()),
            *(self.dry_run.notes if self.dry_run else ()),
        ]

    @property
    def repair_command(self) -> str | None:
        """The command that writes a repaired copy. None if no fix that works changes the checkpoint."""
        mendable = [finding for finding in self.findings if finding.is_repairable and finding.severity == "error"]
        ways = [[steps for _, steps in finding.remedy.ways if is_automatic(steps)] for finding in mendable]
        if not any(changes_checkpoint(steps) for each in ways for steps in each[:1]):
            return None
        options = ["--allow-lossy"] * any(all(map(is_lossy, each)) for each in ways)
        return repair_command(self.checkpoint, self.target, *options, *(self.reading.options if self.reading else ()))

    @property
    def verdict(self) -> str:
        """One line: "2 errors, 1 warning", or "No fault found"."""
        counts = {level: sum(f.severity == level for f in self.findings) for level in ("error", "warning")}
        words = [f"{n} {level}{'s' * (n > 1)}" for level, n in counts.items() if n]
        if self.target is not None:
            words = ["the config allows it"] * self.config_allows + words
            launch = str(self.target).replace(self.target.version, self.version or "", 1)
            lack = self.footprint and self.footprint.lack
            too_big = f", {'but' if self.outcome == 'loads' else 'and'} {lack}" if lack else ""
            return f"{launch}: {self.outcome}{too_big}" + f" ({', '.join(words)})" * bool(words)
        return ", ".join(words) or "No fault found" + " in the config" * (not self.checkpoint.has_headers)

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": REPORT_FORMAT,
            "source": self.source,
            "target": self.target.to_dict() | {"version": self.version} if self.target else None,
            "outcome": self.outcome,
            "fits": self.fits,
            "kv_tokens": self.kv_tokens,
            "findings": [finding.to_dict() for finding in self.findings],
            "not_checked": self.not_checked,
            "evidence": self.evidence,
            "values_read": self.reading and self.reading.to_dict(),
            "notes": self.notes,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict())
