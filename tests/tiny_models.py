"""Tiny models built by transformers, and what they say about themselves."""

import re
import string

import pytest
import tokenizers
import torch
import transformers
from transformers.models.auto import modeling_auto

import moe_inspector as mi
from moe_inspector.studies.router import load_router

# No two widths are alike, so that a size read from the wrong key shows.
SIZES = {
    "num_hidden_layers num_layers n_layers depth encoder_layers decoder_layers": 4,
    "hidden_size d_model embed_dim out_hidden_size text_hidden_size": 64,
    "intermediate_size ffn_hidden_size": 48,
    "moe_intermediate_size expert_ffn_hidden_size expert_intermediate_size": 24,
    "shared_expert_intermediate_size moe_shared_expert_intermediate_size shared_intermediate_size share_expert_dim": 40,
    "intermediate_size_mlp dense_intermediate_size": 56,
    "n_routed_experts num_local_experts num_experts moe_num_experts": 8,
    "num_experts_per_tok num_experts_per_token moe_topk moe_top_k moe_k top_k_experts": 3,
    "num_attention_heads n_heads num_heads encoder_attention_heads mamba_n_heads": 4,
    "num_key_value_heads kv_n_heads": 2,
    "vocab_size vocab_size_per_layer_input unpadded_vocab_size": 128,
    "n_group num_expert_group n_shared_experts num_shared_experts zero_expert_num": 2,
    "topk_group first_k_dense_replace num_dense_layers": 1,
    "head_dim kv_lora_rank q_lora_rank o_lora_rank v_head_dim": 32,
    "enable_moe_block": True,
    "pad_token_id": 0,
}
_SIZES = {key: value for keys, value in SIZES.items() for key in keys.split()}
_PROJECTIONS = ("gate", "up", "down")
_UNKNOWN = "\N{REPLACEMENT CHARACTER}"
VOCABULARY = {character: id for id, character in enumerate(string.printable + _UNKNOWN)}


def _shrink(values):
    depth = values.get("num_hidden_layers") or len(values.get("layers_block_type") or ())
    small = {}
    for key, value in values.items():
        if key in _SIZES:
            small[key] = [_SIZES[key]] * min(len(value), 4) if isinstance(value, list) else _SIZES[key]
        elif key == "per_layer_config":
            continue
        elif isinstance(value, dict) and key.endswith("config"):
            small[key] = _shrink(value)
        elif isinstance(value, list) and len(value) == depth > 4:
            small[key] = value[:2] + value[-2:]
        else:
            small[key] = value
    return small


def build(model_type, **changes):
    defaults = transformers.AutoConfig.for_model(model_type)
    config = type(defaults).from_dict(_shrink(defaults.to_dict()) | changes)
    names = (
        modeling_auto.MODEL_MAPPING_NAMES
        | modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        | modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    )
    kind = getattr(transformers, names[model_type])
    with torch.device("meta"):
        model = kind(config)
    assert model.num_parameters() < 60_000_000, "not tiny"
    model.to_empty(device="cpu").tie_weights()
    torch.manual_seed(0)
    for tensor in model.state_dict().values():
        tensor.normal_(0, 0.2) if tensor.is_floating_point() else tensor.zero_()
    return model.eval()


def saved(model_type, folder, *, with_tokenizer=False, **changes):
    model = build(model_type, **changes)
    with torch.no_grad():
        # Norms near one let every layer matter, as it does in a trained model.
        for name, parameter in model.named_parameters():
            parameter += "norm" in name
    model.save_pretrained(folder)
    return save_tokenizer(folder) if with_tokenizer else folder


def save_tokenizer(folder):
    """Each character is a token."""
    characters = tokenizers.Tokenizer(tokenizers.models.BPE(VOCABULARY, [], unk_token=_UNKNOWN))
    transformers.PreTrainedTokenizerFast(tokenizer_object=characters).save_pretrained(folder)
    return folder


def expert_blocks(model):
    """Layer -> the module that holds its router and its experts."""
    return {
        int(found[1]): module
        for name, module in model.named_modules()
        if hasattr(module, "experts")
        and isinstance(module.experts, torch.nn.Module)
        and not re.search("talker|mtp|vis", name)
        and (found := re.search(r"(?:layers|blocks)\.(\d+)", name))
    }


def own_weights(experts, expert):
    """Projection -> (out, in)."""
    if not isinstance(getattr(experts, "down_proj", None), torch.Tensor):
        return {}
    is_transposed = experts.down_proj.shape[1] < experts.down_proj.shape[2]
    matrices = {
        name: getattr(experts, f"{name}_proj")[expert]
        for name in ("gate_up", *_PROJECTIONS)
        if hasattr(experts, f"{name}_proj")
    }
    matrices = {name: matrix.T if is_transposed else matrix for name, matrix in matrices.items()}
    if (fused := matrices.pop("gate_up", None)) is not None:
        is_interleaved = "GptOss" in type(experts).__name__
        matrices["gate"], matrices["up"] = (fused[::2], fused[1::2]) if is_interleaved else fused.chunk(2)
    return matrices


class _Routed(Exception):
    pass


def own_routing(block, tokens):
    """Each token's weight for each expert, caught on its way into the experts."""

    def catch(_, args, kwargs):
        raise _Routed(*args, *kwargs.values())

    kind = type(block).__name__
    if kind.startswith("Longcat"):
        return spread(*block.router(tokens)[1:])
    if kind.startswith("Llama4"):
        return torch.nn.functional.pad(block.router(tokens)[0], (0, 8))
    with block.experts.register_forward_pre_hook(catch, with_kwargs=True), pytest.raises(_Routed) as caught:
        block(tokens[None])
    return spread(*sorted(caught.value.args[1:3], key=lambda tensor: not tensor.is_floating_point()))


def spread(weights, ids):
    return torch.zeros(len(ids), 16).scatter(1, ids.long(), weights.float())


def our_routing(ckpt, layer, tokens):
    group = next(group for group in ckpt.routers if (group.stack, group.layer) == ("main", layer))
    router = load_router(ckpt, group.name)
    weights, ids = mi.topk(router.logits(tokens), router.routing, bias=router.ranking_bias, backend="reference")
    return spread(weights[:, : router.routing.top_k], ids[:, : router.routing.top_k])
