"""The config declares a module quantized, but it is stored as plain floats.

An engine allocates the declared scheme. A packed buffer then refuses the tensor; an FP8 buffer takes it by a
cast, with a scale that nothing ever fills. Routers, embeddings, heads and vision towers are not reported:
exporters leave them alone without saying so.
"""

from collections.abc import Iterator

from moe_inspector.checks.scope import Scope, by_cause
from moe_inspector.checks.wording import finding, listing, sentence, where
from moe_inspector.model.findings import Finding
from moe_inspector.model.module import Group
from moe_inspector.model.scheme import Scheme

AFTER = ("side-file-contradiction", "stale-quantization-config", "expert-unlike-siblings", "gate-unlike-up")
FRAGMENTS = ("was never loaded (still NaN)",)
REMEDY = "Add the module to the config's ignore list, or quantize it."


def check(scope: Scope) -> Iterator[Finding]:
    declaration = scope.checkpoint.declaration
    for declared, groups in by_cause(scope.groups, _unmet_promise):
        subject = where(groups, scope.checkpoint.architecture.experts)
        stored = listing(str(group.stored) for group in groups)
        yield finding(
            "error",
            groups,
            sentence(f"{subject}: declared {declared.describe()}, but stored as {stored}."),
            fix=f"Add these modules to {declaration.skip_key} in {declaration.file}, or quantize them.",
        )


def _unmet_promise(group: Group) -> Scheme | None:
    if group.declared and group.declared.quantized and group.stored and not group.stored.quantized:
        return group.declared
    return None
