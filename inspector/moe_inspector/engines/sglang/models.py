"""What SGLang does differently for each architecture. To add one, add a record."""

from dataclasses import dataclass, replace

from moe_inspector.engines.launch import Model
from moe_inspector.engines.sglang import gates
from moe_inspector.engines.sglang.gates import Gate

_NOT_FOUND = "Parameter {name} not found in params_dict"
_ONLY_ONE = "Only 1 fused shared expert is supported"
_MODELOPT = ("modelopt_fp8", "modelopt_fp4", "modelopt_mixed")


@dataclass(frozen=True, kw_only=True)
class SglangModel(Model):
    gate: Gate | None = None
    """None where the shared expert always stays a separate MLP."""
    trtllm_methods: tuple[str | None, ...] = ()
    """The methods for which runner auto becomes flashinfer_trtllm on SM100."""
    replicates_shared: bool = False
    """An all-to-all backend or SGLANG_SHARED_EXPERT_TP1 keeps the unfused shared expert whole."""
    tp_only: str | None = None
    """Its error for expert or pipeline parallelism."""


def _gate(file: str, *conditions: gates.Condition) -> Gate:
    return Gate(citation=f"srt/models/{file}.py::shared_experts_fusion_disable_reason", conditions=conditions)


_DEEPSEEK_GATE = replace(
    _gate(
        "deepseek_v2",
        gates.one_shared_expert,
        gates.deepseek_expert_count,
        gates.recent_gpu(),
        gates.no_expert_parallelism_on_cuda,
        gates.no_all_to_all("deepep", "deepep_v2", "mooncake", "mori", "pplx"),
        gates.no_overlap,
        gates.no_method("w4afp8"),
        gates.no_packed_int4,
    ),
    asks_config=True,
    enforce="skips the conditions",
)
_DEEPSEEK = SglangModel(
    classes=("DeepseekV3ForCausalLM", "KimiK25ForConditionalGeneration", "GlmMoeDsaForCausalLM"),
    loader="srt/models/deepseek_common/deepseek_weight_loader.py::do_load_weights",
    stray_expert="warning",
    stray_other="warning",
    stray_text="{name} not found in params_dict",
    tp_at_most_experts=True,
    gate=_DEEPSEEK_GATE,
    trtllm_methods=(None, "fp8", *_MODELOPT),
    replicates_shared=True,
    plain_draft_methods=("modelopt_fp4",),
)
_GLM = SglangModel(
    classes=("Glm4MoeForCausalLM",),
    loader="srt/models/glm4_moe.py::load_weights",
    stray_expert="silent",
    stray_other="silent",
    tp_at_most_experts=True,
    gate=_gate(
        "glm4_moe",
        gates.recent_gpu(),
        gates.no_expert_parallelism_on_cuda,
        gates.no_all_to_all("deepep", "mori"),
        gates.no_method("w4afp8"),
    ),
    trtllm_methods=(None, "modelopt_fp4"),
)
_QWEN = SglangModel(
    classes=("Qwen3MoeForCausalLM", "Qwen3VLMoeForConditionalGeneration"),
    loader="srt/models/qwen3_moe.py::load_weights",
    stray_expert="silent",
    stray_other="silent",
    tp_at_most_experts=True,
    trtllm_methods=(None, "fp8", "modelopt_fp4", "modelopt_mixed"),
)
_QWEN_GATE = Gate(
    citation="srt/models/qwen2_moe.py::can_fuse_shared_expert",
    conditions=(gates.cuda_or_aiter, gates.same_width, gates.no_all_to_all("deepep", "deepep_v2", "mori")),
    asks_config=True,
    too_many="currently supports exactly one",
)


def _plain(file: str, *classes: str) -> SglangModel:
    return SglangModel(classes=classes, loader=f"srt/models/{file}.py::load_weights", stray_text="KeyError")


MODELS = (
    _DEEPSEEK,
    replace(_DEEPSEEK, classes=("DeepseekV32ForCausalLM",), gate=replace(_DEEPSEEK_GATE, conditions=(gates.never,))),
    replace(
        _DEEPSEEK,
        classes=("DeepseekV2ForCausalLM",),
        gate=replace(_DEEPSEEK_GATE, conditions=(gates.never,)),
        trtllm_methods=(),
    ),
    replace(
        _DEEPSEEK,
        classes=("DeepseekV4ForCausalLM",),
        loader="srt/models/deepseek_v4.py::load_weights",
        scale_aliases=("scale",),
        trtllm_methods=(),
        gate=replace(
            _gate("deepseek_v4", gates.no_expert_parallelism),
            asks_config=True,
            enforce="required",
            too_many="expects exactly one shared",
        ),
    ),
    _plain("kimi_k3", "KimiK3ForConditionalGeneration"),
    _GLM,
    replace(
        _GLM,
        classes=("Glm4MoeLiteForCausalLM",),
        loader="srt/models/glm4_moe_lite.py::load_weights",
        gate=_gate("glm4_moe_lite", gates.recent_gpu(None), gates.one_shared_expert, gates.no_expert_parallelism),
        trtllm_methods=(),
    ),
    replace(
        _GLM,
        classes=("Glm4vMoeForConditionalGeneration",),
        loader="srt/models/glm4v_moe.py::load_weights",
        gate=replace(
            _gate("glm4v_moe", gates.recent_gpu(None), gates.no_expert_parallelism, gates.no_all_to_all("deepep")),
            too_many=_ONLY_ONE,
        ),
        trtllm_methods=(),
    ),
    _QWEN,
    replace(_plain("qwen2_moe", "Qwen2MoeForCausalLM"), tp_at_most_experts=True),
    replace(
        _plain("qwen3_next", "Qwen3NextForCausalLM"),
        tp_at_most_experts=True,
        gate=_QWEN_GATE,
        trtllm_methods=_QWEN.trtllm_methods,
    ),
    replace(
        _QWEN,
        classes=("Qwen3_5MoeForConditionalGeneration", "Qwen3_5MoeForCausalLM"),
        loader="srt/models/qwen3_5.py::load_weights",
        gate=replace(_QWEN_GATE, conditions=(gates.aiter_only, *_QWEN_GATE.conditions)),
    ),
    SglangModel(
        classes=("InternS2MobiusForConditionalGeneration",),
        loader="srt/models/interns2_mobius.py::_load_mobius_weights_strict",
        stray_text="destination is missing",
        checks_absences="always",
        tp_only="Intern-S2-Mobius does not support: ",
    ),
    _plain("minimax_m2", "MiniMaxM2ForCausalLM"),
    SglangModel(
        classes=("MiniMaxM3SparseForCausalLM", "MiniMaxM3SparseForConditionalGeneration"),
        loader="srt/models/minimax_m3_vl.py::_load_llm_weight",
        stray_expert="silent",
        stray_other="warning",
        stray_text=_NOT_FOUND,
        gate=replace(
            _gate(
                "minimax_m3",
                gates.no_method("modelopt_mixed"),
                gates.recent_gpu(95),
                gates.no_expert_parallelism,
                gates.no_all_to_all("deepep"),
            ),
            too_many=_ONLY_ONE,
        ),
    ),
    _plain("bailing_moe", "BailingMoeForCausalLM", "BailingMoEForCausalLM", "BailingMoeV2ForCausalLM"),
    replace(
        _plain("bailing_moe_v3", "BailingMoeV3ForCausalLM"),
        pads=("shared",),
        gate=replace(
            _gate(
                "bailing_moe_v3",
                gates.no_all_to_all(),
                gates.recent_gpu(),
                gates.no_method("w4afp8"),
                gates.no_fp4_experts,
                gates.ignored_alike,
                gates.same_width,
                gates.whole_blocks,
            ),
            too_many="num_fused_shared_experts > 1 ({count}) is not supported on CUDA platform",
            rocm_takes_many=True,
        ),
    ),
    _plain("mixtral", "MixtralForCausalLM"),
    _plain("mllama4", "Llama4ForConditionalGeneration", "Llama4ForCausalLM"),
    _plain("gpt_oss", "GptOssForCausalLM"),
    _plain("granitemoe", "GraniteMoeForCausalLM"),
    _plain("granitemoehybrid", "GraniteMoeHybridForCausalLM"),
)
_GENERAL = SglangModel(classes=(), loader="")


def record_of(model: Model | None) -> SglangModel:
    return model if isinstance(model, SglangModel) else _GENERAL
