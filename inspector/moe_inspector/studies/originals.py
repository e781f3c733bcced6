"""The original of one matrix, however the two checkpoints name, stack or fuse it."""

import torch
from msgspec.structs import replace

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.checkpoint.pairing import pair_modules
from moe_inspector.kernels.quantized import Quantized
from moe_inspector.model import Module, NotFound, Scheme, SourceError
from moe_inspector.weights.reading import read


def read_original(checkpoint: Checkpoint, module: Module, original: Checkpoint) -> Quantized:
    """The matrix of `original` that this one was made from, with its rows in this one's order."""
    found = {
        new.projection: replace(old.member(module.expert), expert=module.expert)
        for old, new, experts in pair_modules(original, checkpoint)
        if old and new and module.expert in experts and new.name_of(module.expert) == module.name
    }
    wanted = ["gate", "up"] if module.projection == "gate_up" else [module.projection]
    if not found.keys() >= set(wanted):
        raise NotFound(f"{module.name} has no counterpart in {original.source}.")
    parts = [read(original, part) for projection in wanted for key, part in found.items() if key == projection]
    if any((part.shape[0] * len(parts), part.shape[1]) != module.shape for part in parts):
        shapes = " and ".join(str(list(part.shape)) for part in parts)
        raise SourceError(f"{module.name} is {list(module.shape)}, which does not fit the original's {shapes}.")
    if len(parts) == 1:
        return parts[0]
    is_interleaved = module.storage is not None and module.storage.interleaved
    values = torch.stack([part.dequantize() for part in parts], dim=int(is_interleaved)).flatten(0, 1)
    return Quantized(scheme=Scheme("fp32"), shape=(len(values), values.shape[1]), codes=values)
