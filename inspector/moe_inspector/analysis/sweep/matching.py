"""Which matrices of the original checkpoint a matrix was made from, whatever the two layouts and names."""

from collections import defaultdict
from itertools import takewhile

from moe_inspector.analysis.sweep.matrices import Matrix, matrices
from moe_inspector.analysis.sweep.rows import Skipped
from moe_inspector.checkpoint.checkpoint import Checkpoint

_Key = tuple[str, int | None, str, int | None, str | None]
_ALIASES = {"wq": "q_proj", "wk": "k_proj", "wv": "v_proj", "wo": "o_proj", "out_proj": "o_proj"} | {
    "wq_a": "q_a_proj",
    "wq_b": "q_b_proj",
    "wkv_a": "kv_a_proj_with_mqa",
    "wkv_b": "kv_b_proj",
}


class Counterparts:
    def __init__(self, checkpoint: Checkpoint, ours: list[Matrix], original: Checkpoint) -> None:
        self.matched: dict[Matrix, list[Matrix]] = {}
        """One original for each projection that the matrix holds, so two for a fused gate and up."""
        self.unmatched: list[Skipped] = []
        """From both checkpoints."""
        theirs = matrices(original)
        homes, rivals = _by_key(original, theirs), _by_key(checkpoint, ours)
        seen: set[Matrix | None] = set()
        for matrix in ours:
            found = [_mutual(matrix, rivals[key], homes.get(key, [])) for key in _keys(checkpoint, matrix)]
            seen.update(found)
            if None in found:
                self._skip(matrix, f"It has no counterpart in {original.source}.")
            elif reason := next(filter(None, (_misfit(matrix, other) for other in found if other)), None):
                self._skip(matrix, reason)
            else:
                self.matched[matrix] = [other for other in found if other]
        for matrix in theirs:
            if matrix not in seen:
                self._skip(matrix, f"It is only in {original.source}.")

    def _skip(self, matrix: Matrix, reason: str) -> None:
        self.unmatched.append(Skipped(**vars(matrix.place), reason=reason))


def _keys(checkpoint: Checkpoint, matrix: Matrix) -> list[_Key]:
    group, layers = matrix.group, checkpoint.architecture.layers
    layer = group.layer
    if group.stack == "draft" and layer is not None and layer >= layers:  # Others number their drafts from 0.
        layer -= layers
    name = _ALIASES.get(group.projection or "", group.projection)
    return [
        (group.stack, layer, group.role, matrix.expert, n) for n in (["gate", "up"] if name == "gate_up" else [name])
    ]


def _by_key(checkpoint: Checkpoint, found: list[Matrix]) -> dict[_Key, list[Matrix]]:
    index = defaultdict(list)
    for matrix in found:
        for key in _keys(checkpoint, matrix):
            index[key].append(matrix)
    return index


def _mutual(matrix: Matrix, rivals: list[Matrix], candidates: list[Matrix]) -> Matrix | None:
    """A layer may have two blocks of one role. Then names decide, and each side must prefer the other."""
    other = _closest(matrix, candidates)
    return other if other is not None and _closest(other, rivals) is matrix else None


def _closest(matrix: Matrix, candidates: list[Matrix]) -> Matrix | None:
    if len(candidates) < 2:
        return next(iter(candidates), None)

    def shared_tail(other: Matrix) -> int:
        parts = zip(*(m.name.split(".")[-2::-1] for m in (matrix, other)), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], parts)))

    best, second, *_ = sorted(candidates, key=shared_tail, reverse=True)
    return best if shared_tail(best) > shared_tail(second) else None


def _misfit(ours: Matrix, theirs: Matrix) -> str | None:
    """A damaged module has no shape, and reading it gives the better reason."""
    if not (ours.group.is_matrix and theirs.group.is_matrix) or _one_projection(ours) == _one_projection(theirs):
        return None
    return f"Its shape {list(ours.group.shape)} does not fit the original's {list(theirs.group.shape)}."


def _one_projection(matrix: Matrix) -> tuple[float, int]:
    rows, columns = matrix.group.shape
    return rows / (2 if matrix.group.projection == "gate_up" else 1), columns
