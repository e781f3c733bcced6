"""The records of a load plan: what an engine knows about an architecture, and the buffers that it allocates."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from moe_inspector.dialects.declaration import Spec
from moe_inspector.engines.plan.effects import Need, Problem
from moe_inspector.model import Group, Role

Reaction = Literal["silent", "warning", "crash"]


class RequiredKey(NamedTuple):
    """A config key that a model reads, and for which the engine has no default that suits it."""

    name: str
    usual_value: int | str
    citation: str


@dataclass(frozen=True, kw_only=True)
class Model:
    """What one engine's code does differently for some architectures. Each field is also a fact for its tables."""

    classes: tuple[str, ...] = ()
    """The names in a config's `architectures`. Empty in the record that stands in for an unknown architecture."""
    loader: str = ""
    """The file and function that this record was read from."""
    stray_expert: Reaction = "crash"
    stray_other: Reaction = "crash"
    """What the loader does with a stray tensor, one that has no parameter: an expert's, and any other."""
    stray_text: str = ""
    """Its message then, with {name} for the tensor."""
    stray_expert_text: str = ""
    """The message for an expert's tensor, if that is another."""
    stray_gate_up: str | None = None
    """Its error for a stray tensor of a gate or up linear, if it stops at those alone."""
    stray_qkv: str | None = None
    """The same for q_proj, k_proj and v_proj."""
    skipped_strays: tuple[str, ...] = ()
    """The last parts of the names of stray tensors that it passes over, whatever it does with others."""
    skips_stacked_strays: bool = False
    """So it does with those of stacked experts."""
    skips_extra_layers: bool = False
    """So it does with layers past the config's last one."""
    fatal_strays: tuple[str, ...] = ()
    """The last parts of the names of stray tensors that it stops at, although it passes over others."""
    prefix_error: str | None = None
    """Its error for a prefix too many, if it stops at that and not at other stray tensors."""
    strips: tuple[str, ...] = ()
    """The parts that it takes out of a tensor's name, however often they occur."""
    forgives_router: bool = False
    """It only logs a router of the wrong shape."""
    unmapped: tuple[str, ...] = ()
    """Fused modules, such as gate_up_proj, for which the model does not tell the quantization method their parts."""
    router_follows_config: bool = False
    """The router is built quantized unless the config exempts it."""
    more_linears: tuple[str, ...] = ()
    """How the names end of further modules, such as in_proj_ba, that it builds as the quantization config says."""
    plain_linears: tuple[str, ...] = ()
    """How the names end of those that it builds unquantized, whatever the config says."""
    scale_aliases: tuple[str, ...] = ()
    """More names under which the loader takes block scales."""
    pads: tuple[Role, ...] = ()
    """The roles whose shards are padded to whole blocks."""
    required_keys: tuple[RequiredKey, ...] = ()
    tp_at_most_experts: bool = False
    checks_absences: Literal["never", "norms", "always"] = "never"
    """When it stops at a parameter that no tensor has filled. "norms": only in an unquantized model,
    and not for a module that has a quant method, as even unquantized linears and experts do."""
    checks_draft: bool = False
    """It stops if the draft's tensors are missing."""
    plain_draft_methods: tuple[str, ...] = ()
    """The methods under which the draft is built unquantized."""
    expert_methods: tuple[str, ...] = ()
    """If set, another class takes over under any other method, and its experts are separate linears."""
    tried_modules: tuple[str, ...] = ()
    """If set, the record speaks only for checkpoints that have no other kinds of modules, and not for their drafts."""
    assumes: tuple[str, ...] = ()
    """Config keys and tensors that its code takes for granted, although transformers does not save them."""


class Ways(NamedTuple):
    """Over how many ranks each role's matrices are cut. `experts` is over how many whole experts are dealt out."""

    attention: int
    dense: int
    shared: int
    routed: int
    experts: int


@dataclass(frozen=True, kw_only=True)
class Buffer:
    """The parameters that an engine allocates for modules of one role and scheme, and what its kernel asks of them."""

    codes: str = "weight"
    """The name of the parameter that holds the weights."""
    scale: str | None = None
    """The name of the parameter that holds the scales. None where we do not know it."""
    aliases: tuple[str, ...] = ()
    """Other names under which the loader takes the scales."""
    spare: tuple[str, ...] = ()
    """Parameters that are allocated even if the config does not call for them."""
    float_scales: bool = False
    """The scales' parameter holds floats, so raw E8M0 bytes would be copied in as the numbers 0 to 255."""
    byte_scales: bool = False
    """The scales' parameter holds bytes, so powers of two that are typed as E8M0 would be rounded to whole numbers."""
    need: Need | None = None
    padding: int = 1
    """A rank's width is rounded up to a multiple of this."""
    padded_misfit: tuple[str, str] | None = None
    """The error and its citation, if a tensor of the wrong size fails elsewhere once it is padded."""
    reads_input_scales: bool = True
    input_scales_start_at_one: bool = False
    """So an input scale that is not stored leaves 1 in its place, and not whatever the memory held."""
    refuses_casts: tuple[str, ...] = ()
    """The linears, by the last part of their names, whose loader stops rather than cast to a narrower type."""
    converts: str | None = None
    """Set if the engine requantizes a fused FP8 shared expert as it loads. The words follow the engine's name."""
    problem: Problem | None = None


@dataclass(frozen=True)
class Slot:
    """Where one group of modules is loaded to."""

    group: Group
    spec: Spec
    """The scheme that the engine builds, by its own reading of the config."""
    buffer: Buffer
    ways: int
    """Over how many ranks each matrix is cut."""
    fused: bool = False
    """This is a shared expert that goes into the routed experts' buffer."""
    conflict: str | None = None
    """The engine's error, if it reads the config differently for the parts of one buffer."""

    @property
    def among_experts(self) -> bool:
        return self.fused or self.group.role == "routed"
