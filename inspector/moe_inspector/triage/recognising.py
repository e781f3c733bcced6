"""Which rules a log's errors belong to, by the fragments and frames that the rules carry."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from moe_inspector.checks.rule import Rule, rules_in
from moe_inspector.checks.run import RULES as CHECKPOINT_RULES
from moe_inspector.engines.judging import RULES as ENGINE_RULES
from moe_inspector.triage.log import Log

_NOT_THE_CHECKPOINT = {
    ("out of memory", "OutOfMemoryError", "Not enough memory", "No available memory", "Free memory on device"): (
        "The GPU or the host ran out of memory. Use more GPUs or a shorter context, or change the share of memory "
        "that the engine takes."
    ),
    ("NCCL error", "ncclSystemError", "ncclUnhandled", "ncclInternalError", "DistBackendError", "operation timeout"): (
        "The ranks failed to talk to each other (NCCL). Look at the network, the drivers and /dev/shm, and for an "
        "earlier error on another rank."
    ),
}
# Loaders skip these in healthy checkpoints.
_HARMLESS = re.compile(r"(?:[qkv]_scale|kv_scale|inv_freq|_cached|\.bias|g_idx|mtp\.\S*)'? (?:not found|is not found)")


class Sighting(NamedTuple):
    rule: Rule
    evidence: str


def sightings(log: Log) -> list[Sighting]:
    """One for each rule. A line goes to the rule whose fragment covers most of it."""
    rules = (*rules_in(CHECKPOINT_RULES), *rules_in(ENGINE_RULES))
    by_line: dict[str, Rule] = {}
    fragments = [(fragment, rule) for rule in rules for fragment in rule.fragments]
    for fragment, rule in sorted(fragments, key=lambda pair: -len(pair[0])):
        line = next((line for line in log.complaints_with(fragment) if _counts(log, line, fragment)), None)
        if line is not None:
            by_line.setdefault(line, rule)
    framed = list(_by_frame(log, rules))
    # The same line with its frame says more.
    found = [
        Sighting(rule, line) for line, rule in by_line.items() if not any(s.evidence.startswith(line) for s in framed)
    ]
    found += framed
    found.sort(key=lambda sighting: "Error" not in sighting.evidence)
    first_of_rule: dict[str, Sighting] = {}
    for sighting in found:
        first_of_rule.setdefault(sighting.rule.id, sighting)
    return list(first_of_rule.values())


def outside_cause(log: Log) -> str | None:
    """A failure of the machine."""
    return next((text for marks, text in _NOT_THE_CHECKPOINT.items() if any(m in log.text for m in marks)), None)


def _counts(log: Log, line: str, fragment: str) -> bool:
    if _HARMLESS.search(line) or line.startswith(("raise ", 'f"', '"')):
        return False
    if "size of tensor" in fragment or "size mismatch" in fragment:
        # torch says the same of any two tensors, in a forward pass too.
        _, frames = next(log.tracebacks(fragment))
        return not frames or any("load" in frame.partition("::")[2].split()[0] for frame in frames[-4:])
    return True


def _by_frame(log: Log, rules: tuple[Rule, ...]) -> Iterator[Sighting]:
    """A bare AssertionError or a KeyError says nothing itself."""
    for error in ("AssertionError", "KeyError"):
        signs = [(sign.partition(" ")[2], rule) for rule in rules for sign in rule.frames if sign.startswith(error)]
        for line, frames in log.tracebacks(error):
            if frames and (rule := next((rule for sign, rule in signs if re.search(sign, frames[-1])), None)):
                place = "/".join(frames[-1].partition(" ")[0].split("/")[-2:])
                yield Sighting(rule, f"{line} in {place}")
