"""The whole sentences that the engines print.

A finding's `expect` is only the part of an error by which logs are matched: the part that no model, size or release
changes. By itself it can start or stop in mid-sentence, so it is shown inside its sentence.
"""

import re

from moe_inspector.findings import Finding

# «» is around the `expect`, and <> around what varies.
SENTENCES = (
    # Python, torch and Triton
    "The size of tensor a (<size>) «must match the size of tensor b» (<size>) at non-singleton dimension <number>",
    "«Sizes of tensors must match» except in dimension <number>.",
    "shape '<shape>' «is invalid for input of size» <size>",
    "'<class>' «object has no attribute '<key>'»",
    "type «fp8e4nv not supported» in this architecture.",
    "«UnquantizedLinearMethod.create_weights() missing» <arguments>",
    "argument <flag>: «invalid choice»: <value>",
    "argument <flag>: «ignored explicit argument» <value>",
    "argument <flag>: «expected one argument»",
    "«invalid literal for int()» with base 10: <text>",
    # Both engines
    "«Cannot find any of ['activation_scheme']» in the model's quantization config.",
    "The block-wise quantization «only supports dynamic activation scheme» for now, but got <name> activation scheme.",
    "«The export key should be included» in the configurations of Quark quantized model",
    "«Weight input_size_per_partition = <size> is not divisible by» weight quantization block_k = <multiple>.",
    "«Weight input_size_per_partition = <size> is not divisible by weight quantization block_k» = <multiple>.",
    "«Weight output_partition_size = <size> is not divisible by» weight quantization block_n = <multiple>.",
    "«The output_size of gate's and up's weight = <size> is not divisible by» weight quantization block_n = "
    "<multiple>.",
    "<what> = <size> «is not divisible by weight quantization block_n» = <multiple>.",
    "<what> = <size> «is not divisible by weight quantization block_»<n or k> = <multiple>.",
    "«Detected some but not all shards of» <layer> are quantized.",
    "«Found different quantization schemes for» <projections> in <layer>.",
    "«Found different quantization schemes for the shards of» <layer>.",
    "«Found a different quantization configuration» for <projections> in <layer>.",
    "«Found a different quantization configuration for» <projections> in <layer>.",
    "«All MoE projections need to have same» quantization scheme but found multiple",
    "«All MoE projections need to have same quantization scheme» but found multiple",
    "«Mixed quant_algo within fused layer» <layer>: <algorithms>.",
    "«Downcasting not allowed»: target.dtype=<type>, loaded_weight.dtype=<type>",
    "<type> «is not supported for quantization method» <method>.",
    "<type> «is not supported for quantization method awq».",
    "«Unknown quantization method»: <method>.",
    "«Cannot find the config file for» <method>",
    "«Unsupported packing_format»: <format>, currently only support <formats>.",
    # SGLang
    "FlashInfer MegaMOE «currently requires an SM100-family CUDA device» for all supported quantization formats.",
    "«FlashInfer MegaMOE currently supports only» <formats>; got quantization=<method>.",
    "<backend> «is not validated for» <architecture>.",
    "<what needs> «--attn-dp-size equal to --tp-size»",
    "moe_a2a_backend='pplx' «requires attention DP with at least 2» groups (--attn-dp-size >= 2).",
    "DeepEP v2 MoE «has not validated fused shared experts» yet.",
    "--moe-a2a-backend «deepep_v2 requires 128x128 blockwise FP8» or 1x32 MXFP8 experts with dynamic activation "
    "scaling or unquantized BF16 experts, but this layer <reason>.",
    "--moe-a2a-backend «megamoe needs a CUDA SM90 GPU» (block-FP8 experts) or an SM100-class GPU (MXFP4 / NVFP4 "
    "experts); it runs DeepGEMM kernels over CUDA symmetric memory.",
    "<model> «with MegaMoE requires» <setting>.",
    "«MXFP4 Marlin requires SM90»<or later ones>.",
    "Quark MXFP4 MoE «currently requires the AITER runner»; got <runner>.",
    "The <scheme> Fused MoE scheme is «implemented only for NPU» for now.",
    "«For Fused MoE layers, only »<formats> is supported",
    "«The Triton WNA16 MoE backend only supports» symmetric INT4 group quantization with group_size=32 or 128 and no "
    "actorder.",
    "«For quantized MoE models, please make sure» (moe_intermediate_size=<width> / moe_tp_size=<ranks>) % "
    "weight_block_size_n=<multiple> == 0 where moe_tp_size is equal to tp_size (<tp>) divided by ep_size (<ep>).",
    "Mxfp4FlashinferCutlassMoEMethod requires hidden_size and intermediate_size_per_partition «to be multiples of 128» "
    "(got hidden=<size>, intermediate=<share>).",
    "«NVFP4 Marlin MoE requires» intermediate_size_per_partition % 64 == 0, got <share>.",
    "«Current platform does not support NVFP4» quantization",
    "«The intermediate size required padding», but padding is also implemented for gated activations",
    "«HashTopK + apply_routed_scaling_factor_on_output is not supported» with fused shared experts; pass "
    "--disable-shared-experts-fusion.",
    "<backend> «does not support fused shared experts»",
    "<model> shared expert fusion «currently supports exactly one» shared expert because checkpoint weight remapping "
    "maps it into a single fused MoE expert slot.",
    "DeepSeek V4 shared-experts fusion «expects exactly one shared» expert, but got n_shared_experts=<number>.",
    "«Unable to find matching target for» <layer> in the compressed-tensors config.",
    "Weight output_size_per_partition = <size> «is not divisible by  min_thread_n» = <multiple>.",
    "Currently, «only 4-bit weight quantization is supported» for AWQ, but got <number> bits.",
    "«ModelOptFp8Config only supports regular FP8 quantization», but found <method>.",
    "<layer> requires «consistent quant config for» <its parts>",
    "tp_size «must be divisible by number of nodes»",
    "«moe_dense_tp_size only supports» None, 1, or tp_size currently",
    "--dp-size <number> with --attn-dp-size <number>: data-parallel «replicas combined with attention data "
    "parallelism» are not supported.",
    "The expert parallel size «must be 1 or the same as the tensor parallel size»",
    "«Expert parallel is not supported when using triton» kernels",
    "FP8/MXFP8 Cutlass MoE is «only supported with ep_size == 1»",
    "«moe_runner_backend=aiter is not supported»: <reason>; use --moe-runner-backend triton.",
    "Parameter <tensor> «not found in params_dict»",
    "Mobius <kind> «destination is missing»: <tensor>",
    "<number> «routed-expert tensors were not loaded» (sample: <tensors>).",
    "«Some parameters are not loaded»: <parameters>",
    "«parallel topology is inconsistent» (set by <source>): <what does not divide>",
    "«Intern-S2-Mobius does not support: <kind>» parallelism (<its flag> must be 1).",
    # vLLM
    "<format> MoE backend <backend> «does not support the deployment configuration» since <reason>.",
    "The quantization method <method> is deprecated and will be removed in future versions of vLLM. «To bypass, set "
    "`--allow-deprecated-quantization`».",
    "If tensor parallel world size «does not divide num_groups», then num_groups must equal 1.",
    "«No valid attention backend found» for <device> with <settings>.",
    "«FP8 KV cache is not supported by the Triton» <kind> backend on <GPU> (compute capability <number>); native FP8 "
    "(fp8e4nv) requires SM89+.",
    "Unquantized Moe Backend «FlashInfer TRTLLM requires bfloat16 weights»",
    "DeepSeek V4 «MegaMoE currently requires expert parallel».",
    "moe_backend='<backend>' «is not supported for <kind> MoE. Expected one of» <backends>.",
    "«No compressed-tensors compatible scheme was found» for layer_name=<layer>, <its schemes>",
    "Weight input_size_per_partition=<share> is not divisible by group_size=<multiple>. This happens when "
    "tensor_parallel_size splits the layer input into shards that are «not a whole number of quant groups».",
    "Unsupported model when «in features size is not multiple of 16»",
    "The Quark «OCP MX shared expert cannot be tensor-parallelized»: intermediate size <width> with TP size <ranks> "
    "produces a partition of <share>, which is not divisible by the OCP MX group size <multiple>.",
    "OCP MX linear layer <layer> has an input size per partition of <share>, which «must be divisible by the OCP MX "
    "group size» <multiple>.",
    "CompressedTensors «WNA16 MoE with static group scales» requires the MoE intermediate size per tensor-parallel "
    "partition (<share>) to be divisible by group_size (<multiple>).",
    "«For INT8 Fused MoE layers», we require channelwise, dynamic per token quantization.",
    "«For FP8 Fused MoE layers», only per-tensor, per-channel and per-block scales for weights and activations are "
    "supported.",
    "«For Fused MoE layers, only format»: pack-quantized and bits: <widths> is supported but got <what it found>",
    "«Block-aligned FP8 TP sharding requires» <multiple>-aligned global expert dimensions, pure TP, and no LoRA or "
    "expert bias.",
    "FP8 <backend> «TP loading uses complete checkpoint blocks»: local allocation <size>, without weight "
    "requantization.",
    "«No <kind> MoE backend supports» the deployment configuration.",
    "«FP8 MoE block scales refined from» <block> to <block> to fit the TP-sharded intermediate size <size>.",
    "CompressedTensors «WNA16 MoE requires hidden_size» (<size>) to be divisible by group_size (<group>).",
    "intermediate_size_per_partition=<share> «must be divisible by 256»",
    "«MXFP8 MoE requires» <its sizes> divisible by 32, got <sizes>.",
    "<what> «are not supported with data parallelism»",
    "«Fused shared experts must be enabled for all MoE layers»; found <number> enabled and <number> disabled layers.",
    "Quantization method specified in the model config (<method>) «does not match the quantization method specified "
    "in the» `quantization` argument (<method>).",
    "«ModelOpt currently only supports»: <algorithms> quantizations in vLLM.",
    "«Unknown ModelOpt quant algo»: <algorithm>",
    "<method> «quantization is currently not supported in» <platform>.",
    "The quantization method <method> «is not supported for the current GPU. Minimum capability»: <number>.",
    "«Bfloat16 is only supported on GPUs» with compute capability of at least 8.0.",
    "Layer <layer> «has no parameter» <name> for checkpoint weight <tensor>",
    "«There is no module or parameter named» <tensor> in <model>",
    "Total number of attention heads (<width>) «must be divisible by tensor parallel size» (<ranks>).",
    "«EPLB currently only supports even distribution» of experts across ranks.",
    "«Humming WNA16 checkpoint schema requires» AutoAWQConfig, AutoGPTQConfig or QuantizationArgs, got <config>.",
    "Model architecture <name> was supported in vLLM until <release>, and «is not supported anymore».",
    "GPTQ group activation ordering «(desc_act=True) is no longer supported».",
    "Compressed-tensors «group/dynamic activation ordering» (actorder=<kind>) is no longer supported.",
    "«Sparsity support has been removed» from compressed-tensors.",
)
_VARIES = re.compile(r"<([a-zA-Z][a-zA-Z ]*)>")


def expected_sentence(finding: Finding) -> str:
    """What the engine will print, with the finding's numbers filled in. Empty if that is not known."""
    numbers, expect = finding.numbers, finding.expect or ""
    known = {"multiple": numbers.multiple, "ranks": numbers.ranks}
    if isinstance(numbers.found, int) and numbers.ranks:
        known |= {"width": numbers.found, "share": numbers.found // numbers.ranks}

    def filled(text: str) -> str:
        return _VARIES.sub(lambda match: str(known.get(match[1]) or match[0]), text)

    for sentence in SENTENCES:
        before, part, after = re.split("[«»]", sentence)
        if re.fullmatch(r"\S+".join(map(re.escape, _VARIES.split(part)[::2])), expect):
            return filled(before) + expect + filled(after)
    return expect
