"""Joins our model's report with a dry run. Where they disagree about loading, the dry run wins."""

import dataclasses
from collections.abc import Iterator

from msgspec.structs import replace

from moe_inspector.dry_runs.findings import Seen, shortened
from moe_inspector.dry_runs.judging import doubt_about, seen_in
from moe_inspector.dry_runs.proofs import find_proofs
from moe_inspector.dry_runs.running import Observed
from moe_inspector.dry_runs.unseen import is_beyond_loader
from moe_inspector.engines import rules as engine_rules
from moe_inspector.engines.target.target import command_line_of
from moe_inspector.findings import Finding, Fix, ids_of, listing, rules_in
from moe_inspector.reports.assessment import Assessment, DryRun
from moe_inspector.reports.run import crashes_first

_PREDICTIONS = ids_of(*rules_in(engine_rules))


def with_dry_run(model: Assessment, observed: Observed) -> Assessment:
    notes, not_checked = list(_left_out(observed)), list(_not_run(observed))
    if (doubt := doubt_about(observed)) and observed.failure:
        said = shortened(observed.failure.error).removesuffix(".")
        reason = f"what {observed.release} really does, because {doubt} ({said})"
        notes.insert(0, f"The dry run gave no verdict, because {doubt}. Our model alone says: {model.outcome}.")
        return dataclasses.replace(
            model,
            findings=[replace(each, outcome=None) if each.severity == "error" else each for each in model.findings],
            not_checked=[reason, *model.not_checked],
            unsettled=[reason, *model.unsettled],
            dry_run=DryRun(observed.version, False, tuple(notes)),
        )
    unsettled = [f"what {flag} makes the engine load" for flag in observed.arguments.replacing_the_load]
    if flags := observed.loads[0].unknown_flags:
        unsettled.append(f"whether {observed.title}'s server takes {listing(flags)}")
    findings = crashes_first(_joined(model.findings, seen_in(observed), observed))
    kept = [gap for gap in model.not_checked if gap not in model.blind_spots]
    report = dataclasses.replace(
        model,
        findings=findings,
        not_checked=[*unsettled, *not_checked, *kept],
        unsettled=unsettled,
        blind_spots=[],
        dry_run=DryRun(observed.version, True, ()),
    )
    notes.insert(0, _comparison(model, report, observed))
    return dataclasses.replace(report, dry_run=DryRun(observed.version, True, tuple(notes)))


def _joined(predicted: list[Finding], seen: list[Seen], observed: Observed) -> Iterator[Finding]:
    """One finding for each cause: ours where the dry run bears it out, since ours has the cause and a tried fix."""
    open_to_test = [each for each in predicted if each.severity == "error" and not is_beyond_loader(each, observed)]
    proofs, unexplained = find_proofs(open_to_test, seen)
    for finding in predicted:
        if proof := proofs.get(id(finding)):
            yield _confirmed(finding, proof)
        elif finding in open_to_test and _was_passed(finding, observed):
            yield _overruled(finding, observed)
        else:
            yield finding
    yield from (each.finding for each in unexplained if not each.is_usual)


def _confirmed(finding: Finding, proof: Seen) -> Finding:
    outcome = proof.finding.outcome or "silent"
    verdict = "bears this out" if finding.outcome in (None, outcome) else "overrules how this ends"
    is_crash = outcome == "crash"
    return replace(
        finding,
        outcome=outcome,
        message=f"{finding.message} The dry run {verdict}: {proof.account}" + " It raises no error." * (not is_crash),
        expect=proof.finding.expect if is_crash else None if finding.outcome == "crash" else finding.expect,
        citation=finding.citation if finding.outcome == outcome else proof.finding.citation or finding.citation,
    )


def _was_passed(finding: Finding, observed: Observed) -> bool:
    """Whether the engine came past the point where this would have shown."""
    last = observed.loads[-1]
    if last.failure is None or (last.is_draft and finding.stack != "draft"):
        return True
    is_about_start = finding.rule in _PREDICTIONS and finding.outcome == "crash" and not finding.groups
    return is_about_start and last.stage == "repacking" and finding.stack != "draft"


def _overruled(finding: Finding, observed: Observed) -> Finding:
    calm = replace(finding, outcome=None, expect=None, command=None)
    if finding.rule in _PREDICTIONS:
        message = f"The dry run overrules this, since {observed.release} got past it. We expected: {finding.message}"
        return replace(calm, severity="info", message=message).with_fix(Fix())
    message = f"{finding.message} The dry run overrules that: {observed.release} loads it without fault."
    return replace(calm, severity="warning", message=message)


def _comparison(model: Assessment, report: Assessment, observed: Observed) -> str:
    ranks = sorted({load.rank for load in observed.loads})
    ran = f"A dry run of {observed.release} went through rank{'s' * (len(ranks) > 1)} {listing(map(str, ranks))}"
    ran += " and the draft" * observed.loads[-1].is_draft
    ours = f"our model of {command_line_of(observed.target.engine).release}"
    if model.outcome == "not checked":
        return f"{ran}. By itself, {ours} could not tell."
    if model.outcome != report.outcome:
        return f"{ran}. It overrules {ours}, which says: {model.outcome}."
    if any(finding.in_kernel and finding.severity == "error" for finding in report.findings) and not observed.failure:
        return f"{ran}. A loader runs no kernel, so faults inside kernels come from {ours}."
    return f"{ran}, and agrees with {ours}."


def _left_out(observed: Observed) -> Iterator[str]:
    arguments = observed.arguments
    names = [*(given.spelling or "a stray word" for given in arguments.left_out), *arguments.left_out_variables]
    if names:
        yield (
            "The dry run leaves out what could load code, names a file or a host, or is not about loading: "
            f"{listing(names, most=40)}."
        )


def _not_run(observed: Observed) -> Iterator[str]:
    last = observed.loads[-1]
    if last.failure:
        yield f"what {observed.title} would do after its first error"
    if observed.ranks.passed_over:
        yield f"{observed.ranks.passed_over} more ranks, whose experts are stored in yet other ways"
    yield from dict.fromkeys(f"in the dry run, {what}" for load in observed.loads for what in load.not_run)
    yield "in the dry run, the tokenizer, the kernels, the forward pass and any other rank"
