"""What vLLM does differently for each architecture. To add one, add a record."""

from dataclasses import dataclass, replace
from typing import Literal

from moe_inspector.engines.plan.config_reading import Renames
from moe_inspector.engines.plan.records import Model, RequiredKey

# Without these, DeepSeek-V2's router is a softmax with no bias. transformers saves neither.
_DEEPSEEK_ROUTER = "model_executor/models/deepseek_v2.py::DeepseekV2MoE"
TOPK_METHOD = RequiredKey("topk_method", "noaux_tc", _DEEPSEEK_ROUTER)
SCORING_FUNC = RequiredKey("scoring_func", "sigmoid", _DEEPSEEK_ROUTER)


@dataclass(frozen=True, kw_only=True)
class VllmModel(Model):
    """The fields that only vLLM's tables ask about."""

    fuses: Literal["never", "with aiter", "without ep"] = "never"
    """What it needs, besides the variable that asks for fusion."""
    replicates_shared: bool = False
    """Sequence-parallel MoE keeps the shared expert whole."""
    guards_mx_shared: bool = False
    """A Quark MX shared expert that TP would cut within a block is kept whole under EP, and refused without."""
    ignores_by_suffix: bool = False
    """Under block FP8, an entry of the ignore list matches the last parts of a name."""
    stacks: Literal["never", "by the general names", "by its own names"] = "by its own names"
    """How its loader takes stacked experts."""
    fixed_activation: str | None = None
    """The experts' activation, if the config does not decide it."""
    has_mega_moe: bool = False
    """It has a class of its own for DeepGEMM's MegaMoE."""
    assumes_fp4_experts: bool = False
    """Under fp8, its routed experts are FP4 unless the top level of the config says otherwise."""
    sparse_attention: bool = False
    """An indexer chooses the tokens that latent attention looks at."""
    needs_triton_attention: bool = False
    """Before Hopper, only Triton has its attention's sinks or head sizes."""
    copies_kv_heads: bool = True
    """With more ranks than KV heads, several ranks hold the same one."""
    keys_are_values: bool = False
    """Some layers have no v_proj."""
    tower_follows_config: bool = False
    """The vision tower's linears are built quantized unless the config exempts them."""
    head_follows_config: bool = False
    """So is lm_head, under ModelOpt's methods."""
    asked_names: Renames | None = None
    """From a stored name to the one that it looks up in the config, if it does not rename the config's lists too."""
    own_method: str | None = None
    """The dialect that a method of its own takes over, whatever --quantization says."""
    has_deepseek_draft: bool = False
    """Its draft looks each tensor up in a dict, and asks the config about its head as layers.N.head."""


def _model(file: str, *classes: str) -> VllmModel:
    return VllmModel(
        classes=classes,
        loader=f"{file if '/' in file else f'model_executor/models/{file}'}.py::load_weights",
        stray_text="There is no module or parameter named",
        stray_expert_text="has no parameter",
        checks_absences="norms",
        plain_linears=("shared_expert_gate", "indexer.weights_proj"),
    )


def _by_hand(model: VllmModel) -> VllmModel:
    """Its loader looks each tensor up in a dict."""
    return replace(model, stray_text="KeyError", stray_expert_text="")


def _lenient(model: VllmModel) -> VllmModel:
    """Its loader passes over what it cannot place."""
    return replace(model, stray_expert="silent", stray_other="silent")


def _fusing(file: str, *classes: str) -> VllmModel:
    return replace(_model(file, *classes), fuses="with aiter", replicates_shared=True, checks_draft=True)


def _drafting(model: VllmModel) -> VllmModel:
    return replace(
        model, has_deepseek_draft=True, head_follows_config=True, plain_linears=(*model.plain_linears, "eh_proj")
    )


def _qwen_next(file: str, *classes: str) -> VllmModel:
    return replace(
        _fusing(file, *classes),
        tp_at_most_experts=True,
        guards_mx_shared=True,
        more_linears=("in_proj_ba", "in_proj_b", "in_proj_a"),
        stacks="by the general names",
        tower_follows_config=True,
    )


def _deepseek(file: str, *classes: str) -> VllmModel:
    return replace(
        _drafting(_by_hand(_fusing(file, *classes))), stacks="never", required_keys=(TOPK_METHOD, SCORING_FUNC)
    )


def _glm(model: VllmModel) -> VllmModel:
    return replace(_drafting(model), replicates_shared=False, checks_draft=False)


_M3 = replace(
    _model("models/minimax_m3/nvidia/model", "MiniMaxM3SparseForCausalLM", "MiniMaxM3SparseForConditionalGeneration"),
    scale_aliases=("weight_scale_inv",),
)
MODELS = (
    _deepseek("deepseek_v2", "DeepseekV2ForCausalLM", "DeepseekV3ForCausalLM", "KimiK25ForConditionalGeneration"),
    replace(
        _deepseek("models/deepseek_v32/nvidia/model", "DeepseekV32ForCausalLM", "GlmMoeDsaForCausalLM"),
        sparse_attention=True,
        more_linears=("indexer.wq_b",),
    ),
    replace(
        _by_hand(_fusing("models/deepseek_v4/nvidia/model", "DeepseekV4ForCausalLM")),
        scale_aliases=("scale",),
        pads=("shared",),
        has_mega_moe=True,
        own_method="fp8",
        assumes_fp4_experts=True,
        more_linears=("attn.wkv", "attn.wo_a"),
    ),
    _by_hand(_model("models/kimi_k3/nvidia/model", "KimiK3ForConditionalGeneration")),
    _glm(_fusing("glm4_moe", "Glm4MoeForCausalLM")),
    replace(_glm(_fusing("glm4_moe", "Glm4vMoeForConditionalGeneration")), assumes=("text_config.use_qk_norm",)),
    _glm(_by_hand(_fusing("glm4_moe_lite", "Glm4MoeLiteForCausalLM"))),
    replace(_model("qwen2_moe", "Qwen2MoeForCausalLM"), tp_at_most_experts=True, head_follows_config=True),
    replace(
        _model("qwen3_moe", "Qwen3MoeForCausalLM", "Qwen3VLMoeForConditionalGeneration"),
        tp_at_most_experts=True,
        router_follows_config=True,
        head_follows_config=True,
        stacks="by the general names",
        tower_follows_config=True,
    ),
    _qwen_next("qwen3_next", "Qwen3NextForCausalLM"),
    replace(
        _qwen_next("qwen3_5", "Qwen3_5MoeForConditionalGeneration", "Qwen3_5MoeForCausalLM"), head_follows_config=True
    ),
    replace(_model("interns2_mobius", "InternS2MobiusForConditionalGeneration"), tp_at_most_experts=True),
    replace(
        _model("minimax_m2", "MiniMaxM2ForCausalLM"),
        tp_at_most_experts=True,
        head_follows_config=True,
        asked_names=((r"\.block_sparse_moe\.", ".mlp."),),
    ),
    replace(_lenient(_M3), fuses="without ep", tp_at_most_experts=True),
    _model("bailing_moe", "BailingMoeForCausalLM", "BailingMoeV2ForCausalLM"),
    replace(
        _lenient(_model("bailing_moe_v3", "BailingMoeV3ForCausalLM")), pads=("shared", "dense"), ignores_by_suffix=True
    ),
    replace(_model("mixtral", "MixtralForCausalLM"), head_follows_config=True),
    replace(_by_hand(_model("llama4", "Llama4ForConditionalGeneration", "Llama4ForCausalLM")), replicates_shared=True),
    replace(
        _by_hand(_model("gpt_oss", "GptOssForCausalLM")),
        fixed_activation="swigluoai",
        needs_triton_attention=True,
        copies_kv_heads=False,
        own_method="mxfp4",
    ),
    replace(
        _model("gemma4", "Gemma4ForCausalLM", "Gemma4ForConditionalGeneration"),
        stacks="by the general names",
        needs_triton_attention=True,
        keys_are_values=True,
        tower_follows_config=True,
    ),
    replace(_model("nemotron_h", "NemotronHForCausalLM"), more_linears=("mixer.in_proj",), replicates_shared=True),
    _model("granitemoe", "GraniteMoeForCausalLM"),
    _by_hand(_model("granitemoehybrid", "GraniteMoeHybridForCausalLM")),
    _model("olmoe", "OlmoeForCausalLM"),
    replace(_model("ernie45_moe", "Ernie4_5_MoeForCausalLM"), tp_at_most_experts=True),
)
DROPPED = {
    **dict.fromkeys(
        ["MiniMaxText01ForCausalLM", "MiniMaxM1ForCausalLM", "MiniMaxVL01ForConditionalGeneration"], "0.23.0"
    ),
    **dict.fromkeys(["Grok1ModelForCausalLM", "Grok1ForCausalLM"], "0.24.0"),
    "ArcticForCausalLM": "0.28.0",
}
"""The last version that had each. Dropped classes that transformers has are left out: its backend may take them."""
