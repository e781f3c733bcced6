"""Round to nearest with float or E4M3 scales: each block's largest magnitude lands on the largest code."""

import torch

from moe_inspector.codecs.elements import decode
from moe_inspector.codecs.encode import encode_elements, magnitudes
from moe_inspector.codecs.quantized import Quantized, pack_nibbles
from moe_inspector.model.scheme import Scheme


def encode_absmax(values: torch.Tensor, scheme: Scheme) -> Quantized:
    """A float32 matrix in a symmetric scheme."""
    shape = (values.shape[0], values.shape[1])
    (rows, columns), (down, across) = scheme.block_on(shape), scheme.grid_on(shape)
    padded = torch.nn.functional.pad(values, (0, across * columns - shape[1], 0, down * rows - shape[0]))
    blocks = padded.reshape(down, rows, across, columns)
    middle = 1 << (scheme.bits - 1)
    largest = middle - 1 if scheme.integer else float(magnitudes(scheme.element)[-1])
    scales = steps = blocks.abs().amax(dim=(1, 3)) / largest
    global_scale = None
    if scheme.scale == "e8m0":
        scales = (steps.log2().ceil() + 127).clamp(0, 254).to(torch.uint8)
        steps = decode(scales, "e8m0")
    elif scheme.scale == "fp8_e4m3":
        global_scale = steps.max() / float(magnitudes("fp8_e4m3")[-1])
        scales = encode_elements(steps / global_scale, "fp8_e4m3")
        steps = decode(scales, "fp8_e4m3") * global_scale
    scaled = (blocks / steps[:, None, :, None]).nan_to_num().reshape(padded.shape)[: shape[0], : shape[1]]
    if scheme.integer:
        codes = (scaled.round().clamp(-middle, largest) + middle).to(torch.uint8)
    else:
        codes = encode_elements(scaled, scheme.element)
    return Quantized(
        scheme=scheme,
        shape=shape,
        codes=pack_nibbles(codes) if scheme.bits == 4 else codes.contiguous(),
        scales=scales,
        global_scale=global_scale,
    )
