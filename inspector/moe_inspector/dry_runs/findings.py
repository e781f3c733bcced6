"""Puts what the loader did into ordinary findings: one for its exception, and one for each kind of sign."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from moe_inspector.checks.fixes import convert_to, declare
from moe_inspector.dialects.declaration import Declaration
from moe_inspector.dry_runs.places import Place, Places
from moe_inspector.dry_runs.rules import loader_stops, parameter_unfilled, tensor_dropped
from moe_inspector.dry_runs.running import Observed
from moe_inspector.dry_runs.signs import Sign
from moe_inspector.engines.rules import slot_cast
from moe_inspector.findings import CopyFromOriginal, Finding, Fix, RenameTensors, listing, new_finding
from moe_inspector.model import Group, Scheme, fold
from moe_inspector.model.storage import CODE_KEYS
from moe_inspector.probes.records import Failure, Load
from moe_inspector.triage.causes import cause_of
from moe_inspector.triage.diagnosis import Cause
from moe_inspector.triage.logs.incidents import Frame, Incident
from moe_inspector.triage.logs.launch import Launch

_LONGEST_QUOTE = 400
_DOING = {
    "arguments": "as it reads its arguments",
    "config": "as it reads the config",
    "building": "as it builds the model",
    "loading": "as it loads the weights",
    "repacking": "as it prepares the loaded weights for its kernels",
}


class Seen(NamedTuple):
    """A finding of the dry run, with what it takes to match it to one that we predicted."""

    finding: Finding
    account: str
    """What the engine did, as a sentence."""
    places: Sequence[Place]
    is_usual: bool = False
    """Whether healthy checkpoints show this too. It is then no finding by itself."""
    cause: Cause | None = None


def cause_of_failure(observed: Observed, failure: Failure) -> Cause | None:
    """What `explain` would make of this error in a log."""
    frames = tuple(Frame(file, function, source) for file, function, _, source in failure.frames)
    headline, *more = failure.error.splitlines()
    target = observed.target
    launch = Launch(engine=target.engine, version=None).replaced_by(target)
    return cause_of(Incident(headline, tuple(more), frames, is_exception=True), launch)


def crash_of(observed: Observed, load: Load, failure: Failure) -> Seen:
    places = [Places(observed.checkpoint).of_tensor(failure.tensor)] if failure.tensor else []
    error, cause = shortened(failure.error), cause_of_failure(observed, failure)
    doing = f"as it loads {failure.tensor}" if failure.tensor else _DOING[load.stage]
    doing += " for the draft" * load.is_draft + f" on rank {load.rank}" * (load.rank > 0)
    file, function, line, source = failure.frames[-1] if failure.frames else ("", "", 0, "")
    is_telling = not source.startswith("raise") and not source.endswith("(")
    raised_at = f", at {file}:{line}" + f" ({source[:120]})" * is_telling if file else ""
    account = f"{observed.release} stops {doing}{raised_at}."
    known = cause if cause and not cause.guess else None
    made = new_finding(
        "error",
        [group for place in places for group in place.groups],
        f"In the dry run, {account}" + (f" {known.message}" if known else ""),
        fix=cause.remedy if cause and cause.remedy.steps else loader_stops.RULE.remedy,
        outcome="crash",
    )
    finding = replace(
        made,
        rule=known.rule if known else loader_stops.RULE.id,
        stack="draft" if load.is_draft else made.stack,
        layers=made.layers or (cause.layers if cause else []),
        expect=error,
        citation=f"{file}::{function}" if file else None,
    )
    return Seen(finding, account, places, cause=cause)


def findings_of(signs: list[Sign], observed: Observed) -> Iterator[Seen]:
    """Tensors that were dropped from a module with another fault belong to that fault's finding."""
    causes: dict[tuple[object, ...], list[Sign]] = defaultdict(list)
    harmed: dict[str, tuple[object, ...]] = {}
    for sign in sorted(signs, key=lambda sign: sign.rule is tensor_dropped.RULE):
        cause: tuple[object, ...] = sign.rule, sign.harm, sign.place.stack, sign.account
        names = [group.name_of("*") for group in sign.place.groups]
        if sign.rule is tensor_dropped.RULE:
            cause = next((harmed[name] for name in names if name in harmed and sign.harm != "usual"), cause)
        elif sign.harm == "harmful":
            harmed |= dict.fromkeys(names, cause)
        causes[cause].append(sign)
    return (_finding_of(alike, observed) for alike in causes.values())


def _finding_of(signs: list[Sign], observed: Observed) -> Seen:
    first, places = signs[0], [sign.place for sign in signs]
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for sign in signs:
        names[sign.account][sign.place.name] = None
    deeds = ", and ".join(deed.format(listing(fold(named), most=3)) for deed, named in names.items())
    account = f"{observed.release} {deeds}."
    groups = list({(group.name, group.ids): group for place in places for group in place.groups}.values())
    is_harmful = first.harm == "harmful"
    made = new_finding(
        "error" if is_harmful else "warning",
        groups,
        f"In the dry run, {account} It raises no error.",
        fix=_fix(signs, groups, observed.checkpoint.declaration),
        outcome="silent" if is_harmful else None,
    )
    layers = sorted({place.layer for place in places if place.layer is not None}) or made.layers
    finding = replace(made, rule=first.rule.id, stack=first.place.stack, layers=layers)
    return Seen(finding, account, places, is_usual=first.harm == "usual")


def _fix(signs: list[Sign], groups: list[Group], declaration: Declaration) -> Fix:
    rule, schemes = signs[0].rule, {group.stored for group in groups}
    wanted, dropped = (
        {sign.place.key for sign in signs if sign.rule is each}
        for each in (parameter_unfilled.RULE, tensor_dropped.RULE)
    )
    if len(wanted) == len(dropped) == 1 and wanted | dropped == {"weight_scale", "weight_scale_inv"}:
        return Fix.of(RenameTensors(dropped.pop(), wanted.pop()))
    if rule is parameter_unfilled.RULE and not dropped:
        return Fix.of(CopyFromOriginal(what="the tensors for these parameters"))
    is_built_otherwise = rule is slot_cast.RULE or (wanted and dropped)
    if not is_built_otherwise or len(schemes) != 1 or (stored := schemes.pop()) is None:
        return rule.remedy
    if not all(declaration.read(group.name, group.role).spec.allows(stored) for group in groups):
        return Fix.of(declare(stored, declaration))
    # The config is right about them, so the engine does not go by it for these modules.
    is_built_plain = (
        stored.quantized and any(sign.place.key not in CODE_KEYS for sign in signs) and wanted <= {"weight"}
    )
    return Fix.of(*convert_to(Scheme("bf16"), groups, declaration)) if is_built_plain else rule.remedy


def shortened(error: str) -> str:
    """An error on one line. A long one ends with a whole sentence, if its first is not too long."""
    text = " ".join(error.split())
    if len(text) <= _LONGEST_QUOTE:
        return text
    sentences, stop, _ = text[:_LONGEST_QUOTE].rpartition(". ")
    return f"{sentences}." if stop else f"{text[:_LONGEST_QUOTE]}…"
