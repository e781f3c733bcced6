"""A module is stored quantized, but the config leaves it unquantized.

An engine allocates a plain weight and has nowhere to put the scales. It stops, or it drops them and runs on the
raw codes. The usual cause is an entry of the ignore list that names the module, or matches more than was meant.
"""

from collections.abc import Iterator

from moe_inspector.checks.scope import Scope, by_cause
from moe_inspector.checks.wording import finding, listing, sentence, where
from moe_inspector.model.findings import Finding
from moe_inspector.model.module import Group
from moe_inspector.model.scheme import Scheme

AFTER = (
    "side-file-contradiction",
    "missing-quantization-config",
    "ignore-too-broad",
    "expert-unlike-siblings",
    "gate-unlike-up",
)
FRAGMENTS = ("There is no module or parameter named",)
REMEDY = "Make the config's ignore list name exactly the modules that are stored unquantized."


def check(scope: Scope) -> Iterator[Finding]:
    declaration = scope.checkpoint.declaration
    for stored, groups in by_cause(scope.groups, _undeclared):
        readings = [declaration.read(group.name, group.role) for group in groups]
        entries = listing((repr(reading.entry) for reading in readings if reading.skipped), most=3)
        subject = where(groups, scope.checkpoint.architecture.experts)
        cause = f"{declaration.skip_key} exempts it ({entries})" if entries else "the config declares no scheme"
        yield finding(
            "error",
            groups,
            sentence(f"{subject}: stored as {stored.describe()}, but {cause}."),
            fix=f"Remove or narrow {entries} in {declaration.file}."
            if entries
            else f"Declare {stored} for these modules in {declaration.file}.",
        )


def _undeclared(group: Group) -> Scheme | None:
    if group.declared and not group.declared.quantized and group.stored and group.stored.quantized:
        return group.stored.kind
    return None
