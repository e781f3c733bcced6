"""A shared expert is stored, and the config says that there is none.

An engine builds the layer without it. It stops at its tensors, or skips them and leaves it out of every token's sum.
"""

from collections.abc import Iterator

from moe_inspector.checks.scope import Scope
from moe_inspector.checks.wording import finding, layers_of
from moe_inspector.families.sizes import SHARED_KEYS, denies_shared_experts
from moe_inspector.model.findings import Finding


def check(scope: Scope) -> Iterator[Finding]:
    settings = scope.checkpoint.settings
    groups = [group for group in scope.with_role("shared") if group.stack == "main"]
    if groups and settings.family.name and denies_shared_experts(settings):
        key = settings.key_of(*SHARED_KEYS)
        yield finding(
            "error",
            groups,
            f"{key} is 0, but a shared expert is stored in {layers_of(groups)}.",
            fix=f"Set {key} as in the source model's config.json.",
        )
