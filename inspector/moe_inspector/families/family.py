"""What a family fixes in code rather than in its config."""

from typing import Literal

from msgspec import Struct

SPLIT = (("gate_proj", "gate"), ("up_proj", "up"), ("down_proj", "down"))
NUMBERED = (("w1", "gate"), ("w3", "up"), ("w2", "down"))
FUSED = (("gate_up_proj", "gate_up"), ("down_proj", "down"))
UNGATED = SPLIT[1:]
Projections = tuple[tuple[str, str], ...]


class Family(Struct, frozen=True, kw_only=True):
    """The names are the usual ones, for drawing a lone config. With headers, the file's own layout counts."""

    name: str | None
    """None where we rely on the naming patterns, and trust only the sizes that every family spells alike."""
    classes: tuple[str, ...] = ()
    """How its `architectures` entries begin."""
    model_types: tuple[str, ...] = ()

    layers: str = "model.layers"
    block: str = "mlp"
    router: str = "gate"
    experts: str = "experts"
    expert_projections: Projections = SPLIT
    stacked: bool = False
    shared: str = "mlp.shared_experts"
    shared_projections: Projections = SPLIT
    dense: str = "mlp"
    dense_projections: Projections = SPLIT
    draft_layers: str | None = None
    """Where the draft lives, unless it is numbered on from the last layer."""
    draft_mlp: Literal["experts", "dense"] | None = "experts"
    """None where the config does not say what a draft layer holds."""
    banks: str | None = None

    attention: Literal["grouped", "latent"] | None = None
    """None where layers differ, or their shapes do not follow from the config alone."""
    transposed: bool = False
    """Stacked experts are (in, out). Asked only when their shapes cannot tell."""
    interleaved: bool = False
    interleaved_names: tuple[str, ...] = ()
    """Gate and up are interleaved only in tensors of these names."""
    dense_key: str = "intermediate_size"
    dense_beside_experts: bool = False
    mlp_in_every_layer: bool = True
    uniform_experts: bool = True
    """Every routed expert has the config's count and width."""
    shared_width_is_total: bool | None = True
    """The config's shared width is for all the shared experts, not for each. None where loaders disagree."""
    plain_router: bool = True
    """Routing can describe its router."""
    defaults: dict[str, object] = {}
    """Values that the family's code assumes when the config lacks the key."""
