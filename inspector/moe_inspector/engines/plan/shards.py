"""How tensor parallelism cuts a matrix, and the shape of one rank's shard of it."""

from moe_inspector.engines.plan.records import Slot
from moe_inspector.model import Group, Module, Scheme

_WORD_KEYS = ("weight_packed", "qweight")
_ROW_PARALLEL = ("down", "o_proj", "out_proj", "dense", "wo_b")
_REPLICATED = ("q_a_proj", "kv_a_proj_with_mqa", "wq_a")


def is_cut_along_inputs(module: Module) -> bool:
    return module.projection in _ROW_PARALLEL


def is_replicated(module: Module) -> bool:
    """Whether every rank holds the whole matrix."""
    return module.role == "router" or module.projection in _REPLICATED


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
