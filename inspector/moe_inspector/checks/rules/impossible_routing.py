"""The config asks the router for a choice that it cannot make.

Each token is to get more experts than a layer has, or the experts do not divide into the config's groups. Pruning
causes both, when only the number of experts is changed.
"""

from collections.abc import Iterator

from moe_inspector.checks.scope import Scope
from moe_inspector.checks.wording import finding
from moe_inspector.families.settings import EXPERT_KEYS
from moe_inspector.families.sizes import GROUP_KEYS, TOP_K_KEYS
from moe_inspector.model.findings import Finding

AFTER = ("missing-experts",)


def check(scope: Scope) -> Iterator[Finding]:
    routing, settings, sizes = scope.checkpoint.routing, scope.checkpoint.settings, scope.checkpoint.architecture
    routers = [group for group in scope.with_role("router") if group.stack != "draft"]
    # With no routed experts left in scope, their count is itself the fault.
    if routing is None or sizes.family is None or not scope.with_role("routed"):
        return
    count = f"{settings.key_of(*EXPERT_KEYS)} is {sizes.experts}"
    if routing.top_k > sizes.experts:
        key = settings.key_of(*TOP_K_KEYS)
        message = f"{key} is {routing.top_k}, but {count}: there are too few experts to choose from."
        yield finding("error", routers, message, fix=f"Set {key} to {sizes.experts} or less.", outcome="crash")
    elif sizes.experts % routing.groups:
        key = settings.key_of(*GROUP_KEYS)
        message = f"{key} is {routing.groups}, but {count}: the experts do not form groups of one size."
        fix = f"Set {key} to a divisor of {sizes.experts}, which changes the routing."
        yield finding("error", routers, message, fix=fix, outcome="crash")
