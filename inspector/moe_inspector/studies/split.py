"""What tensor parallelism makes of one matrix."""

from typing import TYPE_CHECKING, NamedTuple

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.engines.plan.pipeline import plan_load
from moe_inspector.engines.plan.shards import is_cut_along_inputs, is_replicated
from moe_inspector.engines.target.options import Options
from moe_inspector.engines.target.target import Target
from moe_inspector.engines.verdict.judge import ENGINES
from moe_inspector.model import Module
from moe_inspector.steps.launch import apply_to_launch, splits_at

if TYPE_CHECKING:
    from moe_inspector.kernels.quantized import Quantized


class Split(NamedTuple):
    """The shapes of one tensor-parallel rank's codes and scales, and why the matrix cannot be split, if it cannot."""

    codes: list[int]
    scales: list[int]
    problem: str | None


def with_tp(target: Target, tp: int) -> Target:
    """The same launch on another number of ranks, with the nearest EP that goes with it."""
    return apply_to_launch(next(splits_at(Options(target), tp)), target)


def ways_of(checkpoint: Checkpoint, module: Module, launch: Target | int) -> int:
    """Over how many ranks a matrix is cut, under a launch or a bare TP size. With EP, that can be fewer than TP."""
    if is_replicated(module):
        return 1
    ways = launch if isinstance(launch, int) else launch.tp
    if isinstance(launch, Target):
        slots = plan_load(ENGINES[launch.engine], checkpoint, launch).slots
        ways = next((slot.ways for slot in slots if slot.group.name_of(module.expert) == module.name), ways)
    # Ranks beyond the number of KV heads get copies.
    return min(ways, checkpoint.architecture.kv_heads or ways) if module.projection in ("k_proj", "v_proj") else ways


def split_for(matrix: "Quantized", module: Module, ways: int) -> Split:
    """The shapes of one rank's tensors, when the whole matrix is converted first and then cut."""
    axis = int(is_cut_along_inputs(module))
    size = matrix.shape[axis] // (2 if module.projection == "gate_up" else 1)
    block = matrix.scheme.block_on(matrix.shape)[axis]
    codes, scales = list(matrix.codes.shape), list(matrix.scheme.grid_on(matrix.shape))
    codes[axis], scales[axis] = codes[axis] // ways, scales[axis] // ways
    if size % ways:
        return Split(codes, scales, f"{size} does not split {ways} ways")
    cuts_a_block = ways > 1 and size // ways % block
    return Split(codes, scales, f"{size} / {ways} = {size // ways} cuts a block of {block}" if cuts_a_block else None)
