"""What the two fused kernels read and write. They check no bounds, so every shape is settled here."""

from dataclasses import dataclass

import torch

from moe_inspector.codecs.elements import FORMATS
from moe_inspector.codecs.encode import MX_GROUP
from moe_inspector.codecs.quantized import Quantized
from moe_inspector.codecs.recipes import Recipe
from moe_inspector.model.errors import UsageError
from moe_inspector.model.scheme import BF16, MXFP4, Scheme

_PLAIN = {torch.bfloat16: BF16, torch.float16: Scheme("fp16")}


def checked(source: Quantized | torch.Tensor) -> Quantized:
    """Any source as a Quantized whose tensors fit its shape."""
    if isinstance(source, torch.Tensor):
        return _from_tensor(source)
    if not isinstance(source, Quantized):
        raise UsageError(f"source must be a Quantized or a float tensor, not {type(source).__name__}.")
    scheme, (rows, columns) = source.scheme, source.shape
    if scheme.quantized and source.codes.dtype != torch.uint8:
        raise UsageError(f"{scheme.name} codes must be uint8, not {source.codes.dtype}.")
    expected = {
        "codes": (source.codes, (rows, -(-columns // 2) if scheme.bits == 4 else columns)),
        "scales": (source.scales, scheme.grid_on(source.shape)),
    }
    for name, (tensor, shape) in expected.items():
        if tensor is not None and tensor.shape != shape:
            raise UsageError(
                f"A {[rows, columns]} matrix in {scheme.name} needs {name} of shape {list(shape)}, "
                f"not {list(tensor.shape)}."
            )
    return source


def _from_tensor(tensor: torch.Tensor) -> Quantized:
    if tensor.ndim != 2:
        raise UsageError(f"source must be a matrix, (out, in), not of shape {list(tensor.shape)}.")
    if not tensor.is_floating_point() or tensor.dtype == torch.float4_e2m1fn_x2:
        raise UsageError(f"source must hold one float per weight, not {tensor.dtype}.")
    if tensor.is_meta or tensor.layout != torch.strided:
        raise UsageError("source must be a dense tensor with values, not a sparse or meta one.")
    rows, columns = tensor.shape
    scheme = _PLAIN.get(tensor.dtype, Scheme("fp32"))
    return Quantized(scheme=scheme, shape=(rows, columns), codes=tensor.detach())


@dataclass(frozen=True)
class Operand:
    """A contiguous matrix in one of the three forms that the kernels decode."""

    bits: torch.Tensor
    """uint8 for E4M3, int16 for BF16, int32 for float32."""
    scales: torch.Tensor
    """float32, or uint8 for E8M0. Read only for E4M3."""
    block: tuple[int, int]


def operand(source: Quantized) -> Operand:
    """The source as it is stored if the kernels can decode that, and otherwise dequantized."""
    scheme, codes = source.scheme, source.codes
    simple = all(extra is None for extra in (source.global_scale, source.group_index, source.codebook))
    if simple and scheme.element == "fp8_e4m3" and source.scales is not None:
        is_e8m0 = scheme.scale == "e8m0" and source.scales.dtype == torch.uint8
        scales = source.scales if is_e8m0 else source.block_scales()
        if scales is not None:
            return Operand(codes.contiguous(), scales.detach().contiguous(), scheme.block_on(source.shape))
    is_plain = simple and source.scales is None and codes.dtype in (torch.bfloat16, torch.float32)
    values = (codes if is_plain else source.dequantize()).detach().resolve_neg().contiguous()
    bits = values.view(torch.int16 if values.dtype == torch.bfloat16 else torch.int32)
    return Operand(bits, values.new_ones((1, 1), dtype=torch.float32), source.shape)


def scale_carry(recipe: Recipe) -> int:
    """Added to a float32's bits, this carries into the exponent just when the recipe doubles the scale."""
    return round((2 - recipe.doubling_point(FORMATS[MXFP4.element])) * (1 << 23))


def empty_mxfp4(source: Quantized) -> tuple[torch.Tensor, torch.Tensor]:
    """Codes and scales for a kernel to fill, with room for a whole last group."""
    rows, groups = MXFP4.grid_on(source.shape)
    codes = torch.empty((rows, groups * MX_GROUP // 2), dtype=torch.uint8, device=source.device)
    return codes, codes.new_empty((rows, groups))


def as_mxfp4(codes: torch.Tensor, scales: torch.Tensor, shape: tuple[int, int]) -> Quantized:
    cropped = codes[:, : -(-shape[1] // 2)].contiguous()
    return Quantized(scheme=MXFP4, shape=shape, codes=cropped, scales=scales)
