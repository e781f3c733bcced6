"""From an exporter's tensors to the one layout of Quantized."""

from collections.abc import Callable

import torch

from moe_inspector.codecs.packings import unpack_stream
from moe_inspector.codecs.quantized import Quantized, pack_nibbles
from moe_inspector.model.scheme import Scheme
from moe_inspector.model.storage import Storage

Load = Callable[[str], torch.Tensor]


def unpack(scheme: Scheme, storage: Storage, shape: tuple[int, int], load: Load) -> Quantized:
    """`load` gives a stored tensor by its key, with dtypes of a byte or less as uint8."""
    stored = load(storage.codes)
    if not scheme.quantized:
        return Quantized(scheme=scheme, shape=shape, codes=stored.T.contiguous() if storage.transposed else stored)
    grid = scheme.grid_on(shape)

    def per_block(values: torch.Tensor) -> torch.Tensor:
        return (values.reshape(grid[::-1]).T if storage.transposed else values.reshape(grid)).contiguous()

    global_scale = load(storage.global_scale).float().reshape(()) if storage.global_scale else None
    return Quantized(
        scheme=scheme,
        shape=shape,
        codes=_codes(stored, scheme, storage, shape),
        scales=per_block(load(storage.scales)) if storage.scales else None,
        zero_points=per_block(_unsigned(load(storage.zero_points), scheme, storage)) if storage.zero_points else None,
        global_scale=1 / global_scale if global_scale is not None and storage.divide_by_global_scale else global_scale,
    )


def _codes(stored: torch.Tensor, scheme: Scheme, storage: Storage, shape: tuple[int, int]) -> torch.Tensor:
    if storage.packing == "none":
        codes = stored
    else:
        codes = (
            unpack_stream(stored.T, scheme.bits).T
            if storage.packing == "columns"
            else unpack_stream(stored, scheme.bits)
        )
    codes = _unsigned((codes.T if storage.transposed else codes)[: shape[0], : shape[1]], scheme, storage)
    return (pack_nibbles(codes) if scheme.bits == 4 else codes).contiguous()


def _unsigned(codes: torch.Tensor, scheme: Scheme, storage: Storage) -> torch.Tensor:
    """Flipping the sign bit of a two's complement number adds 2^(bits - 1)."""
    return codes.to(torch.uint8) ^ 1 << scheme.bits - 1 if storage.twos_complement else codes
