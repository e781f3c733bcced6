"""What happens when a group of tensors meets its slot."""

from typing import Literal, NamedTuple

from moe_inspector.engines.launch import Launch, Slot
from moe_inspector.engines.pipeline import reader_of
from moe_inspector.model.findings import Outcome
from moe_inspector.model.module import Group, Module
from moe_inspector.model.scheme import Scheme

_SIZE_ERROR = "The size of tensor a ({}) must match the size of tensor b ({}) at non-singleton dimension 1"
_WORD_KEYS = ("weight_packed", "qweight")
_ROW_PARALLEL = ("down", "o_proj", "out_proj", "dense", "wo_b")
_REPLICATED = ("q_a_proj", "kv_a_proj_with_mqa", "wq_a")


class Misfit(NamedTuple):
    kind: Literal["conflict", "unfilled", "shape", "cast", "stray"]
    outcome: Outcome
    account: str
    """What the engine does, as the rest of a sentence that starts with its name."""
    expect: str | None
    citation: str
    fix: str = ""


def is_cut_along_inputs(module: Module) -> bool:
    return module.projection in _ROW_PARALLEL


def split_size(group: Group) -> int:
    """The length of the axis that tensor parallelism cuts."""
    if is_cut_along_inputs(group):
        return group.shape[1]
    return group.shape[0] // 2 if group.projection == "gate_up" else group.shape[0]


def shard_shape(slot: Slot, scheme: Scheme, codes: str = "weight") -> list[int]:
    """One rank's share of one matrix, in the elements that hold it: bytes or 32-bit words if it is packed."""
    (rows, columns), ways = slot.group.shape, 1 if slot.group.projection in _REPLICATED else slot.ways
    rows, columns = (rows, columns // ways) if is_cut_along_inputs(slot.group) else (rows // ways, columns)
    word = 32 if codes in _WORD_KEYS and scheme.integer else max(8, scheme.bits)
    return [rows, columns * scheme.bits // word]


def misfit(launch: Launch, slot: Slot) -> Misfit | None:
    group, built, held = slot.group, slot.spec.weights, slot.group.scheme
    if slot.conflict is not None:
        account = "reads the config differently for the parts of this buffer, and stops"
        return Misfit("conflict", "crash", account, slot.conflict or None, reader_of(launch).citation)
    if built is None or held is None or not group.is_matrix or (held.quantized and held.block is None):
        return None
    if slot.fused and slot.buffer.converts and held.element == "fp8_e4m3" and _scales_are(group, "F32", "F8_E8M0"):
        return None
    if slot.spec.allows(held):
        return _scale_misfit(launch, slot) if held.quantized else None
    codes = group.storage.codes if group.storage else slot.buffer.codes if held.quantized else "weight"
    if codes != slot.buffer.codes:
        account = f"builds it as {built}, so {codes} has no destination and {slot.buffer.codes} is never filled"
        return _stray(launch, slot, "unfilled", account, codes)
    return _copy_misfit(launch, slot, built, held)


def _copy_misfit(launch: Launch, slot: Slot, built: Scheme, held: Scheme) -> Misfit | None:
    room, tensor = (shard_shape(slot, scheme, slot.buffer.codes) for scheme in (built, held))
    place = launch.engine.expert_loader if slot.among_experts else launch.engine.linear_loader
    if room != tensor:
        account = f"copies a rank's {tensor} of {held} {slot.group.leaf} into a slot of {room} for {built}"
        expect = _SIZE_ERROR.format(room[1], tensor[1])
        if slot.buffer.padded_misfit and split_size(slot.group) // slot.ways % slot.buffer.padding:
            expect, place = slot.buffer.padded_misfit
        return Misfit("shape", "crash", account, expect if slot.among_experts else "AssertionError", place)
    if not built.quantized:
        return _stray(
            launch,
            slot,
            "cast",
            f"builds it unquantized, casts the {held} codes, and has no place for their scales",
            _scale_key(slot.group),
        )
    if not held.quantized:
        return Misfit(
            "cast",
            "silent",
            f"casts the {held} values to {built.element}, under a scale that nothing fills",
            None,
            place,
        )
    if found := _scale_misfit(launch, slot):
        return found
    ours, theirs = (list(scheme.grid_on(slot.group.shape)) for scheme in (built, held))
    if ours != theirs:
        return Misfit("shape", "crash", f"allocates {ours} scales for {built}, and is given {theirs}", None, place)
    return None


def _scale_misfit(launch: Launch, slot: Slot) -> Misfit | None:
    group, buffer = slot.group, slot.buffer
    if group.storage is None or group.storage.scales is None or not buffer.scales:
        return None
    name, wanted = group.storage.scales, buffer.scales[0]
    bytes_for_floats = buffer.scale_bytes is False and _scales_are(group, "U8")
    retyping = " and store them as F8_E8M0 or F32, since it would take U8 bytes for numbers" * bytes_for_floats
    # A stacked tensor's companions are named by each model's own loader.
    if name not in buffer.scales and launch.model is None:
        launch.cannot_tell(f"whether this model's loader takes {name} for {wanted}")
    elif name not in buffer.scales and group.experts is None:
        account = f"looks for {wanted}, so each {name} tensor is dropped and the scales are never filled"
        return _stray(launch, slot, "stray", account, name)._replace(fix=f"Rename {name} to {wanted}{retyping}.")
    place = launch.engine.expert_loader if slot.among_experts else launch.engine.linear_loader
    if bytes_for_floats or (buffer.scale_bytes and _scales_are(group, "F8_E8M0")):
        account = f"copies the E8M0 {name} into a buffer of another type by value, not by its bits"
        return Misfit(
            "cast", "silent", account, None, place, f"Store {name} as {'U8' if buffer.scale_bytes else 'F32'}."
        )
    return None


def _stray(launch: Launch, slot: Slot, kind: Literal["unfilled", "cast", "stray"], account: str, key: str) -> Misfit:
    model = launch.model
    if model is None:
        return Misfit(kind, "silent", f"{account}; it may also stop there", None, launch.engine.linear_loader)
    if model.stray_gate_up and not slot.among_experts and slot.group.projection in ("gate", "up"):
        return Misfit(kind, "crash", account, model.stray_gate_up, model.loader)
    reaction = model.stray_expert if slot.among_experts else model.stray_other
    text = (slot.among_experts and model.stray_expert_text) or model.stray_text
    expect = text.replace("{name}", f"{slot.group.name}.{key}") if reaction != "silent" else None
    return Misfit(kind, "crash" if reaction == "crash" else "silent", account, expect or None, model.loader)


def _scale_key(group: Group) -> str:
    return (group.storage and group.storage.scales) or "weight_scale"


def _scales_are(group: Group, *dtypes: str) -> bool:
    scales = group.part(_scale_key(group))
    return scales is not None and scales.dtype in dtypes
