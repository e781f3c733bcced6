"""A side file, such as hf_quant_config.json, declares other schemes than config.json.

Engines believe config.json. If the tensors agree with the side file, config.json is stale and that is an error.
If they agree with config.json, the side file only misleads, which is a warning.
"""

from collections.abc import Iterator

from moe_inspector.checkpoint.resolving import is_linear
from moe_inspector.checks.scope import Scope
from moe_inspector.checks.wording import finding, listing, where
from moe_inspector.dialects.declaration import Declaration, Spec
from moe_inspector.dialects.matching import BadPattern
from moe_inspector.model.findings import Finding
from moe_inspector.model.module import Group


def check(scope: Scope) -> Iterator[Finding]:
    main, *sides = scope.checkpoint.declarations
    for side in sides:
        try:
            differing = {
                group: spec for group in filter(is_linear, scope.groups) if (spec := _other(group, main, side))
            }
        except BadPattern:
            continue
        vindicated = [
            g for g, spec in differing.items() if g.stored and g.stored != g.declared and spec.allows(g.stored)
        ]
        # A side file of another dialect may describe only the part that its exporter touched.
        disputed = [
            g
            for g, spec in differing.items()
            if side.method == main.method or (spec.weights and spec.weights.quantized)
        ]
        if not (groups := vindicated or disputed):
            continue
        ours = listing(str(group.declared) for group in groups)
        theirs = listing(str(differing[group].weights) for group in groups)
        said = f"{main.file} declares {ours} ({main.method}), but {side.file} declares {theirs} ({side.method})"
        said += f", for {where(groups)}"
        if vindicated:
            yield finding(
                "error",
                groups,
                f"{said}, and the tensors agree with {side.file}. Engines read {main.file} first.",
                fix=f"Remove the stale quantization_config from {main.file}, or make it agree with {side.file}.",
            )
        else:
            yield finding(
                "warning",
                groups,
                f"{said}. Engines read {main.file} first.",
                fix=f"Remove {side.file}, or make it agree with {main.file}.",
            )


def _other(group: Group, main: Declaration, side: Declaration) -> Spec | None:
    ours, theirs = (declaration.read(group.name, group.role).spec for declaration in (main, side))
    return theirs if ours.weights and theirs.weights and ours.weights.kind != theirs.weights.kind else None
