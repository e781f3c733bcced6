"""From a matrix to its layer's router, and back."""

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.model import Group, Module


def router_for(checkpoint: Checkpoint, module: Module | None) -> Group | None:
    """The router of this module's layer, or of the bank that the layer uses. Failing that, the first."""
    routers = {(router.stack, router.layer): router for router in checkpoint.routers}
    bank = checkpoint.architecture.bank_of(module.layer or 0) if module else None
    own = routers.get((module.stack, module.layer)) or routers.get(("bank", bank)) if module else None
    return own or next(iter(routers.values()), None)


def same_in_layer_of(checkpoint: Checkpoint, router: Module, module: Module | None, expert: int | None) -> Group:
    """The matrices like `module` in this router's layer, or those of `expert` if one is given. Or else the router's."""
    beside = [g for g in checkpoint.groups if g.is_matrix and (g.stack, g.layer) == (router.stack, router.layer)]
    role = "routed" if expert is not None else module and module.role
    wanted = module.expert if module and expert is None else expert

    def likeness(group: Group) -> tuple[bool, ...]:
        if group.role != role:
            return False, group.name == router.name
        return True, not group.ids or wanted in group.ids, module is not None and group.leaf == module.leaf

    return max(beside, key=likeness)
