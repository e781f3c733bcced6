"""Decodes saved matrices with Quark and ModelOpt, in the Python that has them.

python exporters_decode.py SAVED...     # writes SAVED.decoded beside each
"""

import runpy
import sys
from pathlib import Path

import quark
import torch
from modelopt.torch.quantization.qtensor import NVFP4QTensor
from safetensors.torch import load_file, save_file

# Importing it would first compile Quark's C++ kernels, which this file does not use.
QUARK = runpy.run_path(str(Path(quark.__file__).parent / "torch/kernel/mx/triton.py"))


def decode(weight, weight_scale, weight_scale_2=None):
    if weight_scale_2 is None:
        return QUARK["upcast_from_mxfp_torch"](weight, weight_scale, torch.float32, axis=-1)
    packed = NVFP4QTensor((weight.shape[0], 2 * weight.shape[1]), torch.float32, weight)
    return packed.dequantize(scale=weight_scale, double_scale=weight_scale_2, block_sizes={-1: 16})


for path in sys.argv[1:]:
    tensors = {name.rpartition(".")[2]: tensor for name, tensor in load_file(path).items()}
    save_file({"weight": decode(**tensors).contiguous()}, f"{path}.decoded")
