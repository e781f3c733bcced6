"""A module's stored tensors, as torch tensors."""

import math
from typing import Protocol

import torch

from moe_inspector.model.errors import SourceError
from moe_inspector.model.module import Module
from moe_inspector.model.storage import Part
from moe_inspector.sources.contents import Contents

_DTYPES = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "I64": torch.int64,
    "I32": torch.int32,
    "U32": torch.int32,
    "I16": torch.int16,
}


class Opened(Protocol):
    """A Checkpoint, or an excerpt of one."""

    contents: Contents


def load_part(checkpoint: Opened, module: Module, part: Part, expert: int | None = None) -> torch.Tensor:
    """One tensor, or of a stacked one only this expert's bytes. Dtypes of a byte or less come as uint8."""
    one = part if expert is None else part.of_one(module.experts)
    pieces = 1 if one is part else module.experts or 1
    data = checkpoint.contents.read(module.name + part.suffix, piece=(expert or 0) % pieces, pieces=pieces)
    raw = torch.frombuffer(bytearray(data), dtype=torch.uint8) if data else torch.empty(0, dtype=torch.uint8)
    values = raw.view(_DTYPES.get(part.dtype, torch.uint8))
    shape = (*one.shape[:-1], one.shape[-1] // 2) if part.dtype == "F4" and one.shape else one.shape
    if values.numel() != math.prod(shape):
        raise SourceError(f"{module.name}{part.suffix} cannot be read as {part.dtype} {list(part.shape)}.")
    return values.reshape(shape)
