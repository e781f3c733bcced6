"""The phrases that findings are made of: lists of names, layer ranges, and what a group of modules is called."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from moe_inspector.model import Group, Role, Scheme, Stack, numbered

_LAYER_NOUNS: dict[Stack, str] = {
    "main": "layer",
    "draft": "draft layer",
    "bank": "bank",
    "vision": "vision layer",
    "other": "layer",
}
_ROLE_NOUNS: dict[Role, str] = {
    "routed": "routed experts",
    "shared": "shared expert",
    "dense": "dense MLP",
    "attention": "attention",
    "router": "the router",
}
_MOST_PLACES = 4


def listing(words: Iterable[str], most: int = 6) -> str:
    """The distinct words with commas between, and "and 3 more" past `most` of them."""
    distinct = list(dict.fromkeys(words))
    return ", ".join(distinct[:most]) + (f" and {len(distinct) - most} more" if len(distinct) > most else "")


def layers_of(groups: Sequence[Group]) -> str:
    """For example "layers 3-59". Empty for modules outside the layers."""
    layers = [group.layer for group in groups if group.layer is not None]
    return numbered(_LAYER_NOUNS[groups[0].stack], layers) if layers else ""


def where(groups: Sequence[Group], experts: int = 0) -> str:
    """For example "attention (o_proj) in layers 20-22". Experts are named by id unless all `experts` are there.

    Each expert that is named is meant in each layer that follows it: "routed expert 17 in layers 2, 11 and routed
    expert 94 in layer 46".
    """
    by_layer: dict[tuple[Stack, int | None], list[Group]] = defaultdict(list)
    for group in groups:
        by_layer[group.stack, group.layer].append(group)
    alike: dict[frozenset[int], list[Group]] = defaultdict(list)
    for members in by_layer.values():
        alike[_singled_out(members, experts)] += members
    if len(alike) < 2:
        return _where_alike(groups, experts)
    # Layers in which no expert is singled out come first, so that they are never among those only counted.
    parts = [alike[ids] for ids in sorted(alike, key=bool)]
    named = parts if len(parts) <= _MOST_PLACES + 1 else parts[:_MOST_PLACES]
    phrases = [_where_alike(part, experts) for part in named]
    if rest := [group for part in parts[len(named) :] for group in part]:
        count = len({(group.stack, group.layer, expert) for group in rest for expert in group.ids})
        phrases.append(f"{count:,} more experts in {layers_of(rest)}")
    return f"{', '.join(phrases[:-1])} and {phrases[-1]}"


def _singled_out(groups: Sequence[Group], experts: int) -> frozenset[int]:
    """The ids of these experts, unless they are all that there are."""
    ids = frozenset(expert for group in groups for expert in group.ids)
    return ids if len(ids) < experts else frozenset()


def _where_alike(groups: Sequence[Group], experts: int) -> str:
    by_role: dict[Role, list[Group]] = defaultdict(list)
    for group in groups:
        by_role[group.role].append(group)
    phrases = []
    for role, members in by_role.items():
        names = listing(group.leaf for group in members)
        ids = _singled_out(members, experts)
        noun = numbered("routed expert", ids) if ids else _ROLE_NOUNS.get(role)
        held = {group.projection for group in members}
        is_whole_mlp = "down" in held and not held.isdisjoint({"up", "gate_up"})
        if noun is None:
            phrases.append(names)
        else:
            phrases.append(noun if is_whole_mlp else f"{noun} ({names})")
    return " in ".join(filter(None, [listing(phrases), layers_of(groups)]))


def told_apart(one: Scheme | None, other: Scheme | None) -> tuple[str, str]:
    """The short names of two unlike schemes, or their full descriptions where the short names are the same."""
    if one and other and one.name == other.name:
        return one.describe(), other.describe()
    return one.name if one else "unknown", other.name if other else "unknown"


def sentence(text: str) -> str:
    """Capitalised, unless it starts with a name from the checkpoint."""
    starts_with_word = text.startswith(
        ("routed ", "shared ", "dense ", "attention ", "the ", "layer", "draft ", "bank")
    )
    return text[0].upper() + text[1:] if starts_with_word else text
