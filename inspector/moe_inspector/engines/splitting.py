"""Divisibility that both engines ask for."""

from moe_inspector.engines.fitting import split_size
from moe_inspector.engines.launch import Launch, Ways

_FIX = "Choose parallel sizes that divide it."
_NOUNS = {"routed": "a routed expert", "shared": "the shared expert", "dense": "the dense MLP"}


def require(launch: Launch, what: str, size: int | None, parts: int, *, expect: str, citation: str) -> None:
    if size and size % parts:
        message = f"{what} ({size}) cannot be split evenly over {parts} ranks."
        launch.refuse("uneven-split", message, fix=_FIX, expect=expect, citation=citation)


def require_kv_heads(launch: Launch, ranks: int, citation: str) -> None:
    """Fewer KV heads than ranks are replicated, so one number has to divide the other."""
    heads = launch.sizes.kv_heads
    if heads and launch.settings.size("kv_lora_rank") is None and heads % ranks and ranks % heads:
        message = f"Of {heads} KV heads and {ranks} ranks, neither number divides the other."
        launch.refuse("uneven-split", message, fix=_FIX, expect="AssertionError", citation=citation)


def require_widths(launch: Launch, ways: Ways, roles: tuple[str, ...], citation: str) -> None:
    for role in roles:
        widths = {
            split_size(g)
            for stack in ("main", "bank")
            for g in launch.groups(role, stack=stack)
            if g.is_matrix and g.projection
        }
        for width in sorted(widths):
            require(
                launch,
                f"The width of {_NOUNS[role]}",
                width,
                getattr(ways, role),
                expect="AssertionError",
                citation=citation,
            )


def require_enough_experts(launch: Launch) -> None:
    model, tp, experts = launch.model, launch.target.tp, launch.sizes.experts
    if model and model.tp_at_most_experts and 0 < experts < tp:
        launch.refuse(
            "uneven-split",
            f"TP {tp} is more than the {experts} experts.",
            fix=f"Use a TP of at most {experts}.",
            expect=f"Tensor parallel size {tp} is greater than the number of experts {experts}",
            citation=model.loader.partition("::")[0],
        )
