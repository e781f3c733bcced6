"""The tensor names that both engines expect of each dialect."""

from moe_inspector.engines.launch import Buffer, Launch
from moe_inspector.model.scheme import WHOLE, Scheme


def usual_buffer(launch: Launch, scheme: Scheme) -> Buffer:
    dialect = launch.declaration.method
    aliases = launch.model.scale_aliases if launch.model else ()
    if dialect in ("gptq", "awq", "auto-round"):
        return Buffer(codes="qweight", scales=("scales",))
    if dialect == "mxfp4":
        return Buffer(codes="blocks")
    if dialect == "bitsandbytes":
        return Buffer()
    if dialect in ("fp8", "mxfp8") and not scheme.global_scale:
        in_blocks = scheme.block is not None and scheme.block[1] != WHOLE
        return Buffer(scales=("weight_scale_inv", *aliases) if in_blocks else ("weight_scale", *aliases))
    is_packed = dialect == "compressed-tensors" and (
        scheme.bits < 8 or (scheme.integer and launch.declaration.raw.get("format") != "int-quantized")
    )
    return Buffer(codes="weight_packed" if is_packed else "weight", scales=("weight_scale", *aliases))
