"""Find the launch that ends in a log's error, and with it the modules at fault."""

from collections.abc import Iterator
from contextlib import suppress

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.checks.run import find_faults
from moe_inspector.engines.grid import usual_targets
from moe_inspector.engines.judging import judge
from moe_inspector.engines.overrides import as_launched
from moe_inspector.engines.target import Target
from moe_inspector.model.errors import UsageError
from moe_inspector.model.findings import Finding
from moe_inspector.triage.log import Log
from moe_inspector.triage.recognising import Sighting

_USUAL_GPUS = ("h100", "mi355x", "b200", "a100")
_USUAL_TP = (4, 8, 2, 1, 16, 32)
_SCHEME_FAULTS = {
    "stored-unquantized", "stored-quantized", "scheme-mismatch", "shared-unlike-routed", "expert-unlike-siblings",
    "gate-unlike-up", "ignore-too-broad", "packing-mismatch", "side-file-contradiction", "stale-quantization-config",
    "missing-quantization-config", "quantized-router", "attention-unlike", "down-unlike-up", "slot-unfilled",
    "slot-shape-mismatch", "slot-conflict", "shape-unlike-config", "tensor-without-destination", "extra-layers",
}  # fmt: skip
_KINDRED = (
    _SCHEME_FAULTS,
    {"unsupported-bits", "unsupported-method", "flag-conflict"},
    {"missing-modules", "missing-layers", "missing-experts", "missing-bank", "no-expert-bank"},
)
_SAME_TEXT, _SAME_RULE, _SAME_KIND = 3, 2, 1


def likeness(finding: Finding, sighting: Sighting) -> int:
    """How well a predicted error fits the one in the log. 0 if it does not."""
    if finding.severity != "error":
        return 0
    evidence, expect = sighting.evidence, finding.expect or ""
    function = (finding.citation or "").rpartition(":")[2]
    # A bare error is known only by the function that raises it.
    mark = function if expect in ("", "AssertionError", "KeyError") else expect
    if mark and mark in evidence:
        return _SAME_TEXT
    if finding.rule == sighting.rule.id:
        return _SAME_RULE
    kindred = any({finding.rule, sighting.rule.id} <= kind for kind in _KINDRED)
    is_crash = "Error" in evidence or "size of" in evidence
    return _SAME_KIND if kindred and (finding.outcome == "crash") == is_crash else 0


def likeliest_launch(checkpoint: Checkpoint, log: Log, seen: list[Sighting], given: Target | None) -> Target | None:
    """What the log leaves open is tried in the usual ways. None if no launch ends in such an error."""
    best, best_score = None, (0, 0)
    launched = as_launched(checkpoint, stated) if (stated := given or log.target) else checkpoint
    own_findings = find_faults(launched)
    for target in [given] if given else _candidates(log):
        with suppress(UsageError):
            errors = judge(launched, own_findings, target, weigh=False).errors
            fit = sum(max((likeness(error, sighting) for error in errors), default=0) for sighting in seen)
            # An engine stops at its first crash, so a launch that has others is a worse guess.
            others = sum(e.outcome == "crash" and not any(likeness(e, s) for s in seen) for e in errors)
            if fit and (fit, -others) > best_score:
                best, best_score = target, (fit, -others)
            if best_score == (_SAME_TEXT * len(seen), 0):
                break
    return best


def _candidates(log: Log) -> Iterator[Target]:
    stated = log.target
    possible = [tp for tp in _USUAL_TP if tp > max(log.ranks, default=0)]
    for tp in [stated.tp] if stated else dict.fromkeys(filter(None, [log.tp, *possible])):
        for gpu in [log.gpu] if log.gpu else _USUAL_GPUS:
            for usual in usual_targets(gpu, log.env, tp):
                if log.engine in (None, usual.engine):
                    yield Target(engine=usual.engine, gpu=gpu, flags=log.flags, env=usual.env) if stated else usual
