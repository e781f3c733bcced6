"""What vLLM does differently for each architecture. To add one, add a record."""

from dataclasses import dataclass, replace
from typing import Literal

from moe_inspector.engines.launch import Model


@dataclass(frozen=True, kw_only=True)
class VllmModel(Model):
    fuses: Literal["never", "with aiter", "without ep"] = "never"
    """What it needs, besides the variable that asks for fusion."""
    replicates_shared: bool = False
    """Sequence-parallel MoE keeps the shared expert whole."""


def _model(file: str, *classes: str) -> VllmModel:
    return VllmModel(
        classes=classes,
        loader=f"{file if '/' in file else f'model_executor/models/{file}'}.py::load_weights",
        stray_text="There is no module or parameter named",
        checks_absences="unquantized",
    )


def _fusing(file: str, *classes: str) -> VllmModel:
    return replace(_model(file, *classes), fuses="with aiter", replicates_shared=True, checks_draft=True)


MODELS = (
    _fusing(
        "deepseek_v2",
        "DeepseekV2ForCausalLM",
        "DeepseekV3ForCausalLM",
        "DeepseekV32ForCausalLM",
        "GlmMoeDsaForCausalLM",
        "KimiK25ForConditionalGeneration",
    ),
    replace(
        _fusing("models/deepseek_v4/nvidia/model", "DeepseekV4ForCausalLM"), scale_aliases=("scale",), pads=("shared",)
    ),
    _model("models/kimi_k3/nvidia/model", "KimiK3ForConditionalGeneration"),
    replace(_fusing("glm4_moe", "Glm4MoeForCausalLM", "Glm4vMoeForConditionalGeneration"), replicates_shared=False),
    _model("glm4_moe_lite", "Glm4MoeLiteForCausalLM"),
    replace(_model("qwen2_moe", "Qwen2MoeForCausalLM"), tp_at_most_experts=True),
    replace(
        _model("qwen3_moe", "Qwen3MoeForCausalLM", "Qwen3VLMoeForConditionalGeneration"),
        tp_at_most_experts=True,
        router_follows_config=True,
    ),
    replace(_fusing("qwen3_next", "Qwen3NextForCausalLM"), tp_at_most_experts=True),
    replace(_fusing("qwen3_5", "Qwen3_5MoeForConditionalGeneration", "Qwen3_5MoeForCausalLM"), tp_at_most_experts=True),
    replace(_model("interns2_mobius", "InternS2MobiusForConditionalGeneration"), tp_at_most_experts=True),
    replace(_model("minimax_m2", "MiniMaxM2ForCausalLM"), tp_at_most_experts=True),
    replace(
        _model(
            "models/minimax_m3/nvidia/model", "MiniMaxM3SparseForCausalLM", "MiniMaxM3SparseForConditionalGeneration"
        ),
        fuses="without ep",
    ),
    _model("bailing_moe", "BailingMoeForCausalLM", "BailingMoeV2ForCausalLM"),
    replace(_model("bailing_moe_v3", "BailingMoeV3ForCausalLM"), pads=("shared", "dense")),
    _model("mixtral", "MixtralForCausalLM"),
    _model("llama4", "Llama4ForConditionalGeneration", "Llama4ForCausalLM"),
    _model("gpt_oss", "GptOssForCausalLM"),
    _model("granitemoe", "GraniteMoeForCausalLM"),
    _model("granitemoehybrid", "GraniteMoeHybridForCausalLM"),
)
_GENERAL = VllmModel(classes=(), loader="")


def record_of(model: Model | None) -> VllmModel:
    return model if isinstance(model, VllmModel) else _GENERAL
