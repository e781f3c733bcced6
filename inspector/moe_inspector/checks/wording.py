"""The words that findings share."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from moe_inspector.model.findings import Finding, Outcome, Severity
from moe_inspector.model.module import Group
from moe_inspector.model.patterns import fold, numbered

_LAYER_NOUNS = {
    "main": "layer",
    "draft": "draft layer",
    "bank": "bank",
    "vision": "vision layer",
    "other": "layer",
}
_ROLE_NOUNS = {
    "routed": "routed experts",
    "shared": "shared expert",
    "dense": "dense MLP",
    "attention": "attention",
    "router": "the router",
}


def finding(
    severity: Severity,
    groups: Sequence[Group],
    message: str,
    *,
    fix: str,
    outcome: Outcome | None = None,
) -> Finding:
    return about(Finding(rule="", severity=severity, outcome=outcome, message=message, fix=fix), groups)


def about(made: Finding, groups: Sequence[Group]) -> Finding:
    """The finding, pointing at these modules."""
    stack = "main" if any(group.stack == "main" for group in groups) or not groups else groups[0].stack
    return replace(
        made,
        stack=stack,
        layers=sorted({g.layer for g in groups if g.layer is not None and g.stack == stack}),
        modules=fold(dict.fromkeys(group.pattern for group in groups)),
        groups=tuple(groups),
    )


def listing(words: Iterable[str], most: int = 6) -> str:
    distinct = list(dict.fromkeys(words))
    return ", ".join(distinct[:most]) + (f" and {len(distinct) - most} more" if len(distinct) > most else "")


def layers_of(groups: Sequence[Group]) -> str:
    """For example "layers 3-59". Empty for modules outside the layers."""
    layers = [group.layer for group in groups if group.layer is not None]
    return numbered(_LAYER_NOUNS[groups[0].stack], layers) if layers else ""


def where(groups: Sequence[Group], experts: int = 0) -> str:
    """For example "attention (o_proj) in layers 20-22". Experts are named by id unless all `experts` are there."""
    by_role: dict[str, list[Group]] = defaultdict(list)
    for group in groups:
        by_role[group.role].append(group)
    phrases = []
    for role, members in by_role.items():
        names = listing(group.leaf for group in members)
        ids = {expert for group in members for expert in group.ids}
        noun = numbered("routed expert", ids) if 0 < len(ids) < experts else _ROLE_NOUNS.get(role)
        held = {group.projection for group in members}
        is_whole_mlp = "down" in held and not held.isdisjoint({"up", "gate_up"})
        if noun is None:
            phrases.append(names)
        else:
            phrases.append(noun if is_whole_mlp else f"{noun} ({names})")
    return " in ".join(filter(None, [listing(phrases), layers_of(groups)]))


def sentence(text: str) -> str:
    """Capitalised, unless it starts with a name from the checkpoint."""
    starts_with_word = text.startswith(
        ("routed ", "shared ", "dense ", "attention ", "the ", "layer", "draft ", "bank")
    )
    return text[0].upper() + text[1:] if starts_with_word else text
