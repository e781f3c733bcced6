"""flags -> method -> fusion -> a slot for each group of tensors that the engine reads."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.checkpoint.resolving import is_linear
from moe_inspector.dialects.declaration import PLAIN, Spec
from moe_inspector.engines.launch import Buffer, Fusion, Launch, Slot
from moe_inspector.engines.reading import FUSED_NAMES, Reader, reading_of
from moe_inspector.engines.target import Target
from moe_inspector.model.module import Group

_AS_EXPORTED = Reader(citation="", experts="first expert")


def plan_load(checkpoint: Checkpoint, target: Target) -> Launch:
    launch = Launch(checkpoint, target)
    engine = launch.engine
    if launch.model is None:
        name = launch.sizes.name or "a config without `architectures`"
        launch.cannot_tell(f"what {engine.title} does for {name} in particular: only the general rules ran")
    if not checkpoint.has_headers:
        launch.cannot_tell("whether the tensors fit their slots: there are no headers")
    launch.ways = engine.split(launch)
    launch.loads_draft = engine.loads_draft(launch)
    launch.method = engine.choose_method(launch)
    stacks = ["main", "draft"] if launch.loads_draft else ["main"]
    launch.fusions = {stack: _fusion(launch, stack) for stack in stacks}
    launch.slots = _with_conflicts(launch, list(_slots(launch)))
    return launch


def reader_of(launch: Launch) -> Reader:
    reader = launch.engine.adapt_reader(
        launch, launch.engine.readers.get(launch.declaration.method or "", _AS_EXPORTED)
    )
    if launch.model and launch.model.unmapped and launch.method in ("compressed-tensors", "modelopt_mixed"):
        return replace(reader, unmapped=launch.model.unmapped)
    return reader


def spec_for(launch: Launch, group: Group) -> Spec:
    """The scheme that the engine builds this module in, were it not fused."""
    if group.role == "router" and not (launch.model and launch.model.router_follows_config):
        return PLAIN
    if group.stack == "draft" and launch.model and launch.method in launch.model.plain_draft_methods:
        return PLAIN
    return reading_of(launch.declaration, reader_of(launch)).spec_of(group)


def _fusion(launch: Launch, stack: str) -> Fusion:
    if not any(launch.groups("shared", stack=stack)):
        return Fusion(0, "there is no shared expert")
    if launch.model is None:
        return Fusion(None, "we have no record of this architecture")
    return launch.engine.decide_fusion(launch, stack)


def _slots(launch: Launch) -> Iterator[Slot]:
    ways, buffers = launch.ways, dict[tuple[Spec, str, str], Buffer]()
    routed = {(g.stack, g.layer): g for g in reversed(launch.checkpoint.groups) if g.role == "routed"}
    for group in filter(launch.reads, launch.checkpoint.groups):
        if not (is_linear(group) or (group.role == "router" and group.is_matrix and launch.model)):
            continue
        fusion = launch.fusions.get(group.stack)
        if group.role == "shared" and fusion and fusion.slots is None:
            continue
        host = routed.get((group.stack, group.layer)) if group.role == "shared" and fusion and fusion.slots else None
        owner = host or group
        spec = spec_for(launch, owner)
        if spec.weights is None:
            launch.cannot_tell("modules whose declared scheme we cannot read")
            continue
        if (key := (spec, owner.role, owner.stack)) not in buffers:
            buffers[key] = launch.engine.allocate(launch, spec, owner)
        yield Slot(group, spec, buffers[key], getattr(ways, owner.role, 1), fused=host is not None)


def _with_conflicts(launch: Launch, slots: list[Slot]) -> list[Slot]:
    def buffer_name(slot: Slot) -> str:
        group = slot.group
        if group.role == "routed":
            return f"{group.stack} {group.layer} experts"
        parent = group.name.rpartition(".")[0]
        return f"{parent}.{FUSED_NAMES[group.leaf]}" if group.leaf in FUSED_NAMES else group.name

    kinds = defaultdict(set)
    for slot in slots:
        kinds[buffer_name(slot)].add(slot.spec.weights and slot.spec.weights.kind)
    reader = reader_of(launch)
    return [
        replace(slot, conflict=reader.expert_conflict if slot.among_experts else reader.linear_conflict)
        if len(kinds[buffer_name(slot)]) > 1
        else slot
        for slot in slots
    ]
