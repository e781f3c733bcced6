"""A module's logical shape, after unpacking, is not what the config's sizes give.

A tensor larger than its buffer stops the load. An expert smaller than its buffer is padded with zeros and no
message. Only sizes that the config settles are compared.
"""

from collections.abc import Iterator

from moe_inspector.checks.scope import Scope, by_cause
from moe_inspector.checks.wording import finding, listing, sentence, where
from moe_inspector.model.findings import Finding
from moe_inspector.model.module import Group

FRAGMENTS = ("size mismatch for",)
REMEDY = "Use the config.json that belongs to these weights."


def check(scope: Scope) -> Iterator[Finding]:
    checkpoint = scope.checkpoint

    def expected(group: Group) -> tuple[int, ...] | None:
        if group.role in ("embedding", "head") and group.stack == "main" and group.layer is None:
            sizes = checkpoint.architecture
            if sizes.family and sizes.hidden_size and sizes.vocab_size and group.is_matrix:
                return max(sizes.vocab_size, group.shape[0]), sizes.hidden_size
        return checkpoint.blueprint.shape_of(group.role, group.projection)

    def role_if_wrong(group: Group) -> str | None:
        is_known = group.stored is not None and group.in_language_model and group.is_matrix
        return (
            group.role
            if is_known and ".indexer." not in group.name and expected(group) not in (None, group.shape)
            else None
        )

    for _, groups in by_cause(scope.groups, role_if_wrong):
        examples = listing((f"{g.leaf} is {list(g.shape)}, not {list(expected(g) or ())}" for g in groups), most=3)
        yield finding(
            "error",
            groups,
            sentence(
                f"{where(groups, checkpoint.architecture.experts)}: the shapes contradict config.json: {examples}."
            ),
            fix="Use the config.json that belongs to these weights, or correct its sizes.",
        )
