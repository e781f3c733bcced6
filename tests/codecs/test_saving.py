"""What `Quantized.save` writes, as the formats' own libraries read it."""

import json
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

import moe_inspector as mi
from moe_inspector import Scheme
from moe_inspector.codecs.encode import encode_as
from moe_inspector.kernels.quantized import as_quantized
from moe_inspector.model import FP8_BLOCK, MXFP4, NVFP4, WHOLE
from tests.codecs.schemes import WRITTEN, gaussian
from tests.packers import compressed_tensors, integers


@pytest.fixture
def saved(tmp_path):
    def tensors_of(matrix, dialect):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.safetensors"
        matrix.save(path, name="m", dialect=dialect)
        return {name[2:]: tensor for name, tensor in load_file(path).items()}

    return tensors_of


def quantized(values, scheme):
    return as_quantized(encode_as(values, scheme))


def arguments_for(scheme):
    """The scheme as compressed-tensors declares it."""
    rows, columns = scheme.block
    if columns == WHOLE:
        grain = {"strategy": "tensor" if rows == WHOLE else "channel"}
    elif rows == 1:
        grain = {"strategy": "tensor_group" if scheme.global_scale else "group", "group_size": columns}
    else:
        grain = {"strategy": "block", "block_structure": [rows, columns]}
    coded = {"e8m0": torch.uint8, "fp8_e4m3": torch.float8_e4m3fn}.get(scheme.scale)
    kind = "int" if scheme.integer else "float"
    return {"type": kind, "num_bits": scheme.bits, "symmetric": not scheme.zero_point, "scale_dtype": coded} | grain


def read_with_compressed_tensors(tensors, scheme):
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.quantization import QuantizationScheme

    formats = {"mxfp4": "mxfp4-pack-quantized", "nvfp4": "nvfp4-pack-quantized", "mxfp8": "mxfp8-quantized"}
    usual = "pack" if "weight_packed" in tensors else "int" if scheme.integer else "float"
    compressor = BaseCompressor.get_value_from_registry(formats.get(scheme.name, f"{usual}-quantized"))
    declared = QuantizationScheme(targets=["Linear"], weights=arguments_for(scheme))
    assert set(tensors) == set(compressor.compression_param_names(declared)), scheme.describe()
    return compressor.decompress(tensors, declared)["weight"]


def test_compressed_tensors_reads_every_scheme_and_gets_our_values(saved):
    for scheme in WRITTEN["compressed-tensors"]:
        matrix = quantized(gaussian(136, 256), scheme)
        theirs = read_with_compressed_tensors(saved(matrix, "compressed-tensors"), scheme)
        # It multiplies in the type that it returns, and NVFP4 takes it more than one product.
        tolerance = 2**-7 if scheme == NVFP4 else 0
        ours = matrix.dequantize().to(theirs.dtype)
        torch.testing.assert_close(theirs, ours, rtol=tolerance, atol=0, msg=scheme.describe())


def test_transformers_runs_a_model_of_our_packed_integers_as_it_runs_their_values(saved, tmp_path):
    from transformers import Qwen3MoeConfig, Qwen3MoeForCausalLM

    sizes = {"hidden_size": 64, "moe_intermediate_size": 32, "num_attention_heads": 4, "num_experts_per_tok": 2}
    folder, tokens = tmp_path / "model", torch.arange(16)[None]
    torch.manual_seed(0)
    Qwen3MoeForCausalLM(Qwen3MoeConfig(vocab_size=16, num_hidden_layers=1, num_experts=2, **sizes)).save_pretrained(
        folder
    )
    config, values = json.loads((folder / "config.json").read_text()), load_file(folder / "model.safetensors")
    packed = {name: tensor for name, tensor in values.items() if not name.endswith("_proj.weight")}
    for name in values.keys() - packed.keys():
        matrix = quantized(values[name], Scheme("int4", (1, 32), "fp32"))
        values[name] = matrix.dequantize()
        packed |= {name.replace("weight", key): part for key, part in saved(matrix, "compressed-tensors").items()}

    def logits(tensors, **keys):
        save_file(tensors, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(config | keys))
        return Qwen3MoeForCausalLM.from_pretrained(folder)(tokens).logits

    declared = compressed_tensors(quantization_status="compressed")
    assert torch.equal(logits(packed, quantization_config=declared), logits(values))


@pytest.mark.parametrize("dialect", ["fp8", "mxfp8"])
def test_transformers_reads_fine_grained_fp8_and_gets_our_values(saved, dialect):
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize

    for scheme in (scheme for scheme in WRITTEN[dialect] if scheme.block != (WHOLE, WHOLE)):
        matrix = quantized(gaussian(256, 384), scheme)
        theirs = Fp8Dequantize(None).convert(saved(matrix, dialect))["weight"]
        assert torch.equal(theirs, matrix.dequantize().to(theirs.dtype)), scheme.describe()


def test_transformers_reads_gpt_oss_blocks_and_gets_our_values(saved):
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    matrix = quantized(gaussian(48, 96), MXFP4)
    theirs = convert_moe_packed_tensors(**saved(matrix, "mxfp4"), dtype=torch.float32)
    assert torch.equal(theirs, matrix.dequantize().T[None])


@pytest.mark.parametrize("dialect", ["modelopt", "quark"])
def test_torchao_reads_nvfp4_and_gets_our_values(saved, dialect):
    from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor

    matrix = quantized(gaussian(48, 96), NVFP4)
    tensors = saved(matrix, dialect)
    theirs = NVFP4Tensor(tensors["weight"], tensors["weight_scale"], 16, torch.float32, tensors["weight_scale_2"])
    torch.testing.assert_close(theirs.dequantize(torch.float32), matrix.dequantize(), rtol=1e-6, atol=0)


def test_scales_take_the_exporters_type_unless_it_would_round_them(saved):
    matrix = mi.requantize(gaussian(32, 128), to="int4-g32", backend="reference").quantized
    assert torch.equal(saved(matrix, "gptq")["scales"].T, matrix.scales)
    assert saved(replace(matrix, scales=matrix.scales.half().float()), "gptq")["scales"].dtype == torch.float16


def test_shuffled_columns_are_saved_only_where_their_order_has_a_place(saved):
    order = torch.arange(64, dtype=torch.int32) % 2
    matrix = replace(quantized(gaussian(32, 64), integers()), group_index=order)
    assert torch.equal(saved(matrix, "compressed-tensors")["weight_g_idx"], order)
    with pytest.raises(mi.Error, match=r"shuffled columns\. .*: compressed-tensors, gptq, gptq_v2\.$"):
        saved(matrix, "awq")


def test_gptq_v1_refuses_a_zero_point_of_zero_and_names_v2(saved):
    matrix = quantized(gaussian(32, 64), integers(zero_point=True))
    matrix.zero_points[3, 1] = 0
    with pytest.raises(mi.Error, match=r"zero point of 0\. .*gptq_v2"):
        saved(matrix, "gptq")


@pytest.mark.parametrize(
    ("scheme", "shape", "dialect", "message"),
    [
        (FP8_BLOCK, (8, 32), "awq", "awq has no way to store fp8-block .*: compressed-tensors, fp8, modelopt, quark"),
        (integers(3), (8, 40), "gptq", "do not fill whole 32-bit words. .*: compressed-tensors.$"),
        (integers(3), (32, 32), None, "without a dialect.*gptq"),
        (Scheme("int5", (8, 8), "fp32"), (8, 32), "quark", "No dialect can hold it"),
        (MXFP4, (8, 32), "gguf", "dialect must be one of auto-round, .*, not 'gguf'"),
        (MXFP4, (8, 32), 4, "dialect must be"),
    ],
)
def test_a_refusal_names_the_dialects_that_would_do_and_leaves_no_file(tmp_path, scheme, shape, dialect, message):
    with pytest.raises(mi.Error, match=message):
        quantized(gaussian(*shape), scheme).save(tmp_path / "m.safetensors", dialect=dialect)
    assert not list(tmp_path.iterdir())
