"""A checkpoint's own findings, as they bear on one launch. They keep their rule ids."""

from collections import defaultdict

from msgspec.structs import replace

from moe_inspector.checks.run import excuse_draft
from moe_inspector.checks.wording import about, layers_of
from moe_inspector.engines.launch import Launch, Slot
from moe_inspector.engines.scope import Misfits, with_misfit
from moe_inspector.model.findings import NO_FIX, Finding

_HARMLESS_IF_IT_FITS = {"stored-unquantized", "stored-quantized", "ignore-too-broad", "scheme-mismatch"}
_ONLY_WORRIES = {"shared-unlike-routed", "quantized-router", "attention-unlike", "down-unlike-up"}
_ABOUT_SCHEMES = {
    *_HARMLESS_IF_IT_FITS,
    *_ONLY_WORRIES,
    "expert-unlike-siblings",
    "gate-unlike-up",
    "missing-quantization-config",
    "packing-mismatch",
    "side-file-contradiction",
    "stale-quantization-config",
}
_UNNOTICED_ABSENCES = {"missing-experts", "missing-modules", "missing-layers", "missing-draft"}


def regrade(findings: list[Finding], launch: Launch, misfits: Misfits) -> tuple[list[Finding], Misfits]:
    """The findings, and the misfits that none of them explains."""
    slots: dict[str, list[Slot]] = defaultdict(list)
    for slot in launch.slots:
        slots[slot.group.name_of("*")].append(slot)
    regraded = []
    # An error explains a misfit sooner than a warning about the same modules does.
    for finding in sorted(findings, key=lambda finding: finding.severity != "error"):
        names = {group.name_of("*") for group in finding.groups}
        own = [(s, m) for s, m in misfits if s.group.name_of("*") in names and _explains(finding, s, m.kind)]
        if own:
            regraded.append(_with_consequence(finding, launch, own))
            explained = {_buffer_of(slot) for slot, misfit in own if misfit.kind == "conflict"}
            mine = {id(slot) for slot, _ in own}
            misfits = [(s, m) for s, m in misfits if id(s) not in mine and _buffer_of(s) not in explained]
        else:
            regraded.append(_without_misfit(finding, launch, [slot for name in names for slot in slots[name]]))
    return [replace(finding, citation=finding.citation or _loader_of(launch)) for finding in regraded], misfits


def _buffer_of(slot: Slot) -> tuple[object, ...]:
    return slot.group.stack, slot.group.layer, slot.group.role, slot.conflict


def _explains(finding: Finding, slot: Slot, kind: str) -> bool:
    if finding.rule == "shared-unlike-routed":
        return slot.fused
    if finding.rule in _ONLY_WORRIES and kind == "stray":
        return False
    return finding.rule in _ABOUT_SCHEMES and (finding.severity == "error" or finding.rule in _ONLY_WORRIES)


def _with_consequence(finding: Finding, launch: Launch, misfits: Misfits) -> Finding:
    groups = [slot.group for slot, _ in misfits]
    if finding.rule in _ONLY_WORRIES and sorted({group.layer or 0 for group in groups}) != finding.layers:
        finding = replace(
            about(finding, groups), message=f"{finding.message} This launch meets it in {layers_of(groups)}."
        )
    if finding.rule == "shared-unlike-routed":
        finding = replace(finding, message=f"{finding.message} This launch fuses them:")
    return with_misfit(finding, launch, misfits)


def _without_misfit(finding: Finding, launch: Launch, slots: list[Slot]) -> Finding:
    title = launch.engine.title

    def amended(note: str, **changes: object) -> Finding:
        return replace(finding, message=f"{finding.message} {note}", **changes)

    if finding.stack == "draft" and not launch.loads_draft:
        return excuse_draft(finding)
    if finding.rule == "shared-unlike-routed" and slots:
        if converts := next((slot.buffer.converts for slot in slots if slot.fused), None):
            return amended(f"{title} {converts}, which loses precision.", severity="warning", outcome="fallback")
        if not any(slot.fused for slot in slots):
            return amended("This launch keeps them apart.", severity="info", fix=NO_FIX)
    if finding.severity != "error":
        return finding
    fit = all(slot.group.scheme and slot.spec.allows(slot.group.scheme) for slot in slots)
    if finding.rule in _HARMLESS_IF_IT_FITS and slots and fit:
        return amended(f"{title} builds them as they are stored all the same.", severity="warning", outcome=None)
    if finding.rule == "missing-input-scales" and slots and not any(s.buffer.reads_input_scales for s in slots):
        return amended(
            f"On {launch.gpu.name}, {title} runs a kernel that never reads them.", severity="warning", outcome=None
        )
    return _with_usual_outcome(finding, launch)


def _with_usual_outcome(finding: Finding, launch: Launch) -> Finding:
    if finding.outcome is not None:
        return finding
    checks = launch.model and launch.model.notices_absences(launch, finding)
    is_unnoticed = finding.rule in _UNNOTICED_ABSENCES and not checks
    return replace(finding, outcome="silent" if is_unnoticed else "crash")


def _loader_of(launch: Launch) -> str:
    return launch.model.loader if launch.model else launch.engine.linear_loader
