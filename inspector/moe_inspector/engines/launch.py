"""One launch of one checkpoint, and the records that the steps of an engine's pipeline fill it with."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.dialects.declaration import Declaration, Spec
from moe_inspector.engines.options import Options
from moe_inspector.engines.target import Target
from moe_inspector.model.findings import Finding, Outcome
from moe_inspector.model.module import Group

Stray = Literal["silent", "warning", "crash"]


@dataclass(frozen=True, kw_only=True)
class Model:
    """What one engine does differently for some architectures."""

    classes: tuple[str, ...]
    loader: str
    """The file and function that this record was read from."""
    stray_expert: Stray = "crash"
    stray_other: Stray = "crash"
    """What the loader does with a tensor that has no parameter."""
    stray_text: str = ""
    """Its message then, with {name} for the tensor."""
    stray_gate_up: str | None = None
    """Its error for such a tensor of a gate or up linear, if it stops at those alone."""
    unmapped: tuple[str, ...] = ()
    """The fused names whose parts it does not know, under the methods that leave this to the model."""
    stray_expert_text: str = ""
    """The message for an expert's tensor, if it is another."""
    router_follows_config: bool = False
    scale_aliases: tuple[str, ...] = ()
    """More names under which it takes block scales."""
    pads: tuple[str, ...] = ()
    """The roles whose shards it pads to whole blocks."""
    tp_at_most_experts: bool = False
    checks_absences: Literal["never", "norms", "always"] = "never"
    """When it stops at a parameter that no tensor has filled. "norms": only in an unquantized model,
    and not for a module that has a quant method, as even unquantized linears and experts do."""
    checks_draft: bool = False
    plain_draft_methods: tuple[str, ...] = ()
    """The methods under which the draft is built unquantized."""

    def notices_absences(self, launch: "Launch", finding: Finding) -> bool:
        if self.checks_absences == "always" or (finding.stack == "draft" and self.checks_draft):
            return True
        only_matrices = finding.rule != "missing-layers" and all(group.role != "norm" for group in finding.groups)
        return self.checks_absences == "norms" and launch.method is None and not only_matrices


class Ways(NamedTuple):
    """Over how many ranks each role's matrices are cut, and over how many the experts are dealt out."""

    attention: int
    dense: int
    shared: int
    routed: int
    experts: int


class Fusion(NamedTuple):
    slots: int | None
    """How many shared experts go into the routed experts' buffers. None when we cannot tell."""
    reason: str
    citation: str = ""
    looks_at: str = ""
    """What the engine compares before it fuses."""


class Need(NamedTuple):
    """A rank's share of an MLP's width, or of a projection's inputs, has to be a multiple of this."""

    multiple: int
    of_what: str
    outcome: Outcome
    expect: str
    citation: str


class Remark(NamedTuple):
    """Something that a step of the pipeline has run into, for the rule with this id to report."""

    rule: str
    message: str
    fix: str
    expect: str
    citation: str
    outcome: Outcome = "crash"


@dataclass(frozen=True, kw_only=True)
class Buffer:
    """What an engine allocates for one scheme."""

    codes: str = "weight"
    scales: tuple[str, ...] = ()
    """The names under which it takes the scales, its own first."""
    scale_bytes: bool | None = None
    """Whether the scales' parameter holds raw E8M0 bytes or floats, where a copy would convert between them."""
    needs: tuple[Need, ...] = ()
    padding: int = 1
    """A rank's width is rounded up to a multiple of this."""
    padded_misfit: tuple[str, str] | None = None
    """The error and its place, if a tensor of the wrong size fails elsewhere once it is padded."""
    reads_input_scales: bool = True
    converts: str | None = None
    """What it says when it requantizes a fused FP8 shared expert as it loads."""
    remark: Remark | None = None


@dataclass(frozen=True)
class Slot:
    """Where one group of tensors goes."""

    group: Group
    spec: Spec
    buffer: Buffer
    ways: int
    fused: bool = False
    conflict: str | None = None
    """The engine's error, if it reads the config differently for the parts of one buffer."""

    @property
    def among_experts(self) -> bool:
        return self.fused or self.group.role == "routed"


class Change(NamedTuple):
    words: str
    """An instruction that can follow "To fix it,": "add --flag"."""
    target: Target


class Launch:
    """Each step of the pipeline sets its attribute, and may use those of the steps before it."""

    ways: Ways
    loads_draft: bool
    method: str | None
    fusions: dict[str, Fusion]
    slots: list[Slot]

    def __init__(self, checkpoint: Checkpoint, target: Target) -> None:
        self.checkpoint, self.target, self.sizes = checkpoint, target, checkpoint.architecture
        self.settings = checkpoint.settings
        self.options = Options(target)
        self.engine, self.gpu = self.options.engine, self.options.gpu
        self.model = next((model for model in self.engine.models if self.sizes.name in model.classes), None)
        # Without a flag, both engines look in these two files and in no other.
        seen = (d for d in checkpoint.declarations if d.file in ("config.json", "hf_quant_config.json"))
        self.declaration: Declaration = next(
            seen, checkpoint.declaration if self.options.has("quantization") else Declaration()
        )
        self.remarks: list[Remark] = []
        self.unsettled: list[str] = []
        """What keeps us from saying that it loads."""

    def refuse(self, rule: str, message: str, *, fix: str, expect: str, citation: str) -> None:
        self.remarks.append(Remark(rule, message, fix, expect, citation))

    def cannot_tell(self, what: str) -> None:
        if what not in self.unsettled:
            self.unsettled.append(what)

    def drafts_from_itself(self, path: str | None) -> bool:
        """Whether a draft at this path is the checkpoint's own. We have not seen any other."""
        own = {name.rstrip("/").lower() for name in (self.target.model, self.checkpoint.source) if name}
        if path and path.rstrip("/").lower() not in own:
            self.cannot_tell("the draft model, which is another checkpoint")
            return False
        return True

    def reads(self, group: Group) -> bool:
        return group.stack in ("main", "bank") or (group.stack == "draft" and self.loads_draft)

    def groups(self, *roles: str, stack: str = "main") -> Iterable[Group]:
        return (group for group in self.checkpoint.groups if group.role in roles and group.stack == stack)
