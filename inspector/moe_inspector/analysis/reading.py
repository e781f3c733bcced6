"""Read one matrix from a checkpoint, whichever way its exporter packed it."""

from collections.abc import Callable
from functools import partial

import torch

from moe_inspector.analysis.tensors import load_part
from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.codecs.quantized import Quantized
from moe_inspector.codecs.unpacking import unpack
from moe_inspector.model.errors import SourceError, UsageError, no_weights
from moe_inspector.model.module import Module


def read(
    checkpoint: Checkpoint,
    module: Module | str,
    *,
    expert: int | None = None,
    device: torch.device | str | None = None,
) -> Quantized:
    """Read one module's bytes and nothing else. Of stacked experts, `expert` picks one.

    Raises NoWeights for a snapshot or a lone config.
    """
    whole = checkpoint.modules[module.name if isinstance(module, Module) else module]
    wanted = module if isinstance(module, Module) else whole
    if not checkpoint.has_weights:
        raise no_weights(checkpoint.source)
    load: Callable[..., torch.Tensor] = partial(load_part, checkpoint, whole, expert=_which_expert(wanted, expert))
    quantized = decode_module(whole, load)
    if wanted.projection != whole.projection and whole.storage is not None:
        quantized = quantized.rows(half_rows(whole, wanted.projection))
    if device is None:
        return quantized
    try:
        return quantized.to(device)
    except (RuntimeError, AssertionError) as error:
        raise UsageError(f"The device {device!r} cannot be used: {str(error).splitlines()[0]}") from None


def half_rows(fused: Module, projection: str | None) -> slice:
    """Where the gate or the up projection lies in a fused one."""
    is_up, half = int(projection == "up"), fused.shape[0] // 2
    if fused.storage is not None and fused.storage.interleaved:
        return slice(is_up, None, 2)
    return slice(is_up * half, (is_up + 1) * half)


def _which_expert(module: Module, expert: int | None) -> int | None:
    if expert is not None and module.expert not in (None, expert):
        raise UsageError(f"{module.name} is expert {module.expert}, not expert {expert}.")
    if module.experts is None:
        if expert is not None and module.expert is None:
            raise UsageError(f"{module.name} holds no experts, so there is no expert {expert}.")
        return None
    expert = module.expert if expert is None else expert
    if expert is None or expert not in range(module.experts):
        raise UsageError(f"{module.name} stacks {module.experts} experts. Pass expert=0 to {module.experts - 1}.")
    return int(expert)


def decode_module(module: Module, load: Callable[..., torch.Tensor]) -> Quantized:
    scheme, storage = module.stored, module.storage
    tensors = ", ".join(map(str, module.tensors))
    if scheme is None or storage is None:
        raise SourceError(f"{module.name} is damaged, or in a format that we cannot decode: {tensors}.")
    if not module.is_matrix:
        raise UsageError(f"{module.name} is not a matrix: its shape is {list(module.shape)}.")
    if storage.contradiction or (scheme.quantized and scheme.block is None):
        raise SourceError(f"{module.name} cannot be decoded: {storage.contradiction or 'it has no scales'}.")
    parts = {part.key: part for part in module.tensors}
    try:
        return unpack(scheme, storage, (module.shape[0], module.shape[1]), lambda key: load(parts[key]))
    except (RuntimeError, IndexError, KeyError, ValueError, TypeError) as error:
        raise SourceError(f"{module.name} cannot be decoded: its tensors do not fit together ({tensors}).") from error
