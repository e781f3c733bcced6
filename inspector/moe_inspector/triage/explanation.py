"""A log's causes, as far as the log and perhaps the checkpoint tell them."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.checks.run import find_faults
from moe_inspector.engines.overrides import as_launched
from moe_inspector.engines.reporting import report_on_launch
from moe_inspector.engines.target import Target
from moe_inspector.model.findings import Report
from moe_inspector.triage.locating import likeliest_launch, likeness
from moe_inspector.triage.log import Log
from moe_inspector.triage.numbers import decode, packed_against_unpacked
from moe_inspector.triage.recognising import Sighting, outside_cause, sightings

EXPLANATION_FORMAT = 1
_LONGEST_QUOTE = 400
_SNAPSHOT = "the output of `moe-inspector snapshot MODEL -o snapshot.json`, which holds no weights"


@dataclass(frozen=True, kw_only=True)
class Cause:
    rule: str
    message: str
    fix: str
    layers: list[int]
    """Empty without a checkpoint."""
    evidence: str
    """The line of the log."""


@dataclass(frozen=True, kw_only=True)
class Explanation:
    causes: list[Cause]
    error: str | None
    """The exception that a cause was found for, or else the first that stopped the engine."""
    model: str | None
    engine: str | None
    command: str | None
    """The launch, as far as the log gives it."""
    notes: list[str]
    ask: list[str]
    """What to ask the reporter for."""
    report: Report | None = field(default=None, repr=False)
    """The checkpoint's whole report, for the launch that ends in this error."""

    @property
    def verdict(self) -> str:
        if self.causes:
            return f"Cause: {', '.join(cause.rule for cause in self.causes)}"
        return "The error is not recognised as a fault of the checkpoint or its launch"

    def to_dict(self) -> dict[str, Any]:
        rest = {
            name: getattr(self, name) for name in ("verdict", "error", "model", "engine", "command", "notes", "ask")
        }
        return {"format": EXPLANATION_FORMAT, "causes": list(map(asdict, self.causes)), **rest}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def to_markdown(self) -> str:
        """A reply to paste into the issue."""
        from moe_inspector.render.reply import reply_markdown

        return reply_markdown(self)

    def _repr_markdown_(self) -> str:
        return self.to_markdown()


def explain_log(log: Log, checkpoint: Checkpoint | None, given: Target | None) -> Explanation:
    seen, outside, stated = sightings(log), outside_cause(log), given or log.target
    if outside and not any("Error" in sighting.evidence for sighting in seen):
        # Warnings did not stop this launch.
        notes = [f"Apart from that, the log has a warning: {sighting.evidence[:_LONGEST_QUOTE]}" for sighting in seen]
        seen, notes = [], [outside, *notes]
    else:
        notes = []
    report = None
    if checkpoint is not None and seen and (target := likeliest_launch(checkpoint, log, seen, given)):
        launched = as_launched(checkpoint, target)
        report = report_on_launch(launched, find_faults(launched), target, ["tensor values"])
        notes.append(_assumptions(log, checkpoint, target, given))
    elif checkpoint is not None and seen:
        notes.append(f"We found no launch of {checkpoint.source} that ends this way. Is it the same checkpoint?")
    causes = {cause.rule: cause for cause in (_cause(s, report, given.tp if given else log.tp) for s in seen)}
    errors = log.errors()
    error = next(
        (error for error in errors if any(error in sighting.evidence for sighting in seen)),
        errors[0] if errors else None,
    )
    return Explanation(
        causes=list(causes.values()),
        error=error and error[:_LONGEST_QUOTE],
        model=stated.model if stated else None,
        engine=stated.engine if stated else log.engine,
        command=stated.command() if stated else None,
        notes=notes,
        ask=_questions(log, bool(seen), checkpoint is not None or outside is not None) if report is None else [],
        report=report,
    )


def _assumptions(log: Log, checkpoint: Checkpoint, target: Target, given: Target | None) -> str:
    note = f"This is worked out for {checkpoint.source} under {target}"
    open_points = [point for point, said in (("the GPU", log.gpu), ("the launch flags", log.target)) if said is None]
    if open_points and not given:
        note += f", a guess, since the log does not give {' or '.join(open_points)}"
    stated = given or log.target
    if stated and stated.model not in (None, checkpoint.source):
        note += f". The log's model is {stated.model}"
    return f"{note}."


def _cause(sighting: Sighting, report: Report | None, tp: int | None) -> Cause:
    rule, quote = sighting.rule, sighting.evidence[:_LONGEST_QUOTE]
    best = max(report.findings if report else (), key=lambda finding: likeness(finding, sighting), default=None)
    if best is None or report is None or report.target is None or not likeness(best, sighting):
        message = f"{rule.summary} {decode(sighting.evidence, tp)}".strip()
        return Cause(rule=rule.id, message=message, fix=rule.remedy, layers=[], evidence=quote)
    message = best.message
    if best.expect and best.expect in sighting.evidence and (packing := packed_against_unpacked(best.expect)):
        message += f" {packing} at TP {report.target.tp}."
    return Cause(rule=best.rule, message=message, fix=best.fix, layers=best.layers, evidence=quote)


def _questions(log: Log, recognised: bool, needs_no_snapshot: bool) -> list[str]:
    wanted = {
        "the whole log, from the start to the first traceback": not recognised,
        "the launch command, with the variables set for it": log.target is None,
        "the engine's version": not recognised,
        "the GPUs, and how many": log.gpu is None,
        _SNAPSHOT: not needs_no_snapshot,
    }
    return [question for question, is_open in wanted.items() if is_open]
