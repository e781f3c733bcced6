"""A Quantized as safetensors, under the names that exporters use."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from safetensors.torch import save as to_bytes

from moe_inspector.model.errors import UsageError
from moe_inspector.sources.writing import write_new

if TYPE_CHECKING:
    from moe_inspector.codecs.quantized import Quantized

_CODE_TYPES = {"fp4_e2m1": torch.uint8, "fp8_e4m3": torch.float8_e4m3fn, "int4": torch.int32}


def save(matrix: "Quantized", path: str | os.PathLike[str], name: str) -> None:
    scheme, codes, scales = matrix.scheme, matrix.codes.cpu(), matrix.scales
    extras = (matrix.zero_points, matrix.group_index, matrix.codebook)
    if scheme.element not in _CODE_TYPES or scales is None or any(extra is not None for extra in extras):
        raise UsageError(f"Only what requantize makes can be saved, not this {scheme}.")
    if scheme.integer:
        codes = torch.nn.functional.pad(codes, (0, -codes.shape[1] % 4))
    tensors = {
        "weight_packed" if scheme.integer else "weight": codes.contiguous().view(_CODE_TYPES[scheme.element]),
        "weight_scale_inv" if scheme.name == "fp8-block" else "weight_scale": (
            scales.view(torch.float8_e4m3fn) if scheme.scale == "fp8_e4m3" else scales
        ),
    }
    if matrix.global_scale is not None:
        tensors["weight_scale_2"] = matrix.global_scale
    if scheme.integer:
        tensors["weight_shape"] = torch.tensor(matrix.shape)
    named = {f"{name}.{key}": tensor.cpu().contiguous() for key, tensor in tensors.items()}
    write_new(Path(path).expanduser(), to_bytes(named, metadata={"format": "pt", "scheme": scheme.describe()}))
