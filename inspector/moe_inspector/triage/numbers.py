"""What the numbers and names in an error say, with no checkpoint to look at."""

import re
from collections.abc import Callable

_Decoder = Callable[[re.Match[str], int | None], str]
_SIZES = r"tensor a \((\d{1,12})\) must match the size of tensor b \((\d{1,12})\)"


def _sizes(found: re.Match[str], tp: int | None) -> str:
    slot, tensor = int(found[1]), int(found[2])
    if tensor == 2 * slot:
        width = (
            f"at TP {tp}, a matrix {tensor * tp} wide"
            if tp
            else f"a matrix {tensor * 4} wide at TP 4, or {tensor * 2} at TP 2"
        )
        return (
            f"{slot} against {tensor} is packed against unpacked: the slot holds two 4-bit values a byte, and the "
            f"tensor has one value an element, as FP8 and BF16 do. If the axis is cut over the ranks, that is {width}. "
            "The usual cause is an FP8 or BF16 shared expert that is fused beside 4-bit routed experts."
        )
    if slot == 2 * tensor:
        return (
            f"{slot} against {tensor} is unpacked against packed: the tensor is 4-bit and the slot is not, so the "
            "engine reads the config as exempting this module or as declaring 8 bits."
        )
    return f"The slot has {slot} and the tensor {tensor}: the config's sizes or its group size are not the tensors'."


def _shard(found: re.Match[str], tp: int | None) -> str:
    whole = f" At TP {tp} without EP, that is a width of {int(found[1]) * tp}." if tp else ""
    return f"A rank's share is {found[1]}, and the block is {found[2]}.{whole}"


_DECODERS: tuple[tuple[str, _Decoder], ...] = (
    (_SIZES, _sizes),
    (r"= (\d{1,12}) is not divisible by weight quantization block_\w = (\d+)", _shard),
    (r"(?:got|bits ?=) ?(\d+)", lambda found, _: f"These weights have {found[1]} bits."),
    (r"num_fused_shared_experts > 1 \((\d+)\)", lambda found, _: f"This model has {found[1]}."),
    (
        r"Unknown quantization method: gptq|\(gptq\) does not match.*\(moe_wna16\)",
        lambda *_: (
            "SGLang takes GPTQ only at 4 or 8 bits, so a checkpoint of 2 or 3 bits ends here. "
            "Without moe_wna16, so does an asymmetric one."
        ),
    ),
    (
        r"weight_scale'? not found in params_dict",
        lambda *_: (
            "Here the checkpoint says weight_scale, where the loader's block-FP8 layers have weight_scale_inv, "
            "or are built unquantized."
        ),
    ),
    (
        r"::_pad_tp_chunks|in _pad_tp_chunks",
        lambda *_: (
            "This is the padding of Quark MXFP4 experts, which was given a tensor that is not packed. The usual "
            "cause is an FP8 or BF16 shared expert that is fused beside them."
        ),
    ),
)


def decode(evidence: str, tp: int | None) -> str:
    return " ".join(decoder(found, tp) for pattern, decoder in _DECODERS if (found := re.search(pattern, evidence)))


def packed_against_unpacked(error: str) -> str | None:
    """The gist of a size error in which one number is twice the other."""
    found = re.search(_SIZES, error)
    gist = _sizes(found, None).partition(":")[0] if found else ""
    return gist if "packed" in gist else None
