"""Other exporters' tensors and configs, for the builder."""

from moe_inspector import Scheme
from tests.builders import scaled


def integers(bits=4, group=32, zero_point=False):
    return Scheme(f"int{bits}", (1, group), "fp16", zero_point)


def gptq_words(shape, scheme):
    (rows, columns), groups = shape, shape[1] // scheme.block[1]
    return {
        ".qweight": ("I32", (columns * scheme.bits // 32, rows)),
        ".scales": ("F16", (groups, rows)),
        ".qzeros": ("I32", (groups, rows * scheme.bits // 32)),
    }


def awq_words(shape, scheme):
    return gptq_words(shape, scheme) | {".qweight": ("I32", (shape[1], shape[0] * scheme.bits // 32))}


def packed_words(shape, scheme):
    return {
        ".weight_packed": ("I32", (shape[0], shape[1] * scheme.bits // 32)),
        ".weight_scale": ("F16", (shape[0], shape[1] // scheme.block[1])),
    }


def modelopt_nvfp4(shape, scheme):
    return scaled(shape, scheme) | {".weight_scale_2": ("F32", ()), ".input_scale": ("F32", ())}


def lacking(suffix, packing=scaled):
    return lambda shape, scheme: {key: part for key, part in packing(shape, scheme).items() if key != suffix}


def gptq(bits=4, group=32, **keys):
    return {"quant_method": "gptq", "bits": bits, "group_size": group, "sym": True, "desc_act": False} | keys


def awq(group=32, **keys):
    return {"quant_method": "awq", "bits": 4, "group_size": group, "zero_point": True, "version": "gemm"} | keys


def compressed_tensors(bits=4, group=32, ignore=("lm_head", r"re:.*mlp\.gate$"), **keys):
    weights = {"type": "int", "num_bits": bits, "strategy": "group", "group_size": group, "symmetric": True}
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    config = {"quant_method": "compressed-tensors", "format": "pack-quantized", "config_groups": groups}
    return config | {"ignore": list(ignore)} | keys


def modelopt(algorithm="NVFP4", ignore=("lm_head",), **keys):
    return {"quant_method": "modelopt", "quant_algo": algorithm, "ignore": list(ignore)} | keys
