"""What SGLang does differently for each architecture. To add one, add a record."""

from dataclasses import replace

from moe_inspector.engines.plan.config_reading import Renames
from moe_inspector.engines.plan.records import RequiredKey
from moe_inspector.engines.plan.tables import FirstOf, Row
from moe_inspector.engines.sglang import gates
from moe_inspector.engines.sglang.gates import Gate
from moe_inspector.engines.sglang.model_fields import SglangModel

_NOT_FOUND = "Parameter {name} not found in params_dict"
_ONLY_ONE = "Only 1 fused shared expert is supported"
_ROUTED = "flashinfer_trtllm_routed"
_MODELOPT = ("modelopt_fp8", "modelopt_fp4", "modelopt_mixed")
NUMBERED_EXPERTS: Renames = ((r"\.w1$", ".gate_proj"), (r"\.w3$", ".up_proj"), (r"\.w2$", ".down_proj"))
_V4_NAMES: Renames = (
    *NUMBERED_EXPERTS,
    (r"^layers\.", "model.layers."),
    (r"\.attn\.", ".self_attn."),
    (r"\.ffn\.", ".mlp."),
    (r"self_attn\.(wq_a|wkv)$", "self_attn.wqkv_a"),
)
_SHARED_GATE = ("shared_expert_gate",)
_BOTH_FUSED = ("gate_up_proj", "qkv_proj")
_SCALED_STACKS = ("", "_scale", "_scale_inv")
_DEEPEP_V2, _MEGA_MOE = "deepep_v2", "flashinfer_megamoe"
_INNER_MODEL = ("language_model.",)
_LAYER_NUMBER = "invalid literal for int()"
_OPTIONAL = ("bias", "k_scale", "v_scale")


def _gate(file: str, *conditions: Row | FirstOf) -> Gate:
    return Gate(citation=f"srt/models/{file}.py::shared_experts_fusion_disable_reason", conditions=conditions)


_DEEPSEEK_GATE = replace(
    _gate(
        "deepseek_v2",
        gates.ONE_SHARED_EXPERT,
        gates.DEEPSEEK_EXPERT_COUNT,
        gates.recent_gpu(),
        gates.NO_EXPERT_PARALLELISM_ON_CUDA,
        gates.no_all_to_all(*gates.DEEPEP_LIKE),
        gates.NO_OVERLAP,
        gates.no_method("w4afp8"),
        gates.NO_PACKED_INT4,
    ),
    asks_config=True,
    enforce="skips the conditions",
)
_DEEPSEEK = SglangModel(
    classes=("GlmMoeDsaForCausalLM",),
    loader="srt/models/deepseek_common/deepseek_weight_loader.py::do_load_weights",
    stray_expert="warning",
    stray_other="warning",
    stray_text="not found in params_dict",
    tp_at_most_experts=True,
    gate=_DEEPSEEK_GATE,
    trtllm_methods=(None, "fp8", *_MODELOPT),
    trtllm_int4=True,
    replicates_shared=True,
    joins_attention=True,
    silu_check="srt/models/deepseek_v2.py::DeepseekV2MoE.__init__",
    stray_gate_up="KeyError",
    unmapped=("gate_up_proj",),
    plain_draft_methods=("modelopt_fp4",),
    built_names=(),
    draft_name="model.decoder",
    renames_draft_entries="for layer 61",
    more_linears=("indexer.wq_b",),
    never_quantized=("indexer.weights_proj", "eh_proj"),
    copies_method=True,
    stacked_suffixes=("", "_scale"),
    shared_needs=("weight", "qweight", "weight_packed"),
    all_to_alls=(_DEEPEP_V2, _MEGA_MOE),
    skips_extra_layers=True,
)
_LAYER_FREQUENCY = (RequiredKey("moe_layer_freq", 1, "srt/models/deepseek_v2.py::_is_layer_sparse"),)
_ROUTING_KEYS = (
    RequiredKey("topk_method", "noaux_tc", "srt/models/deepseek_v2.py::MoEGate"),
    RequiredKey("scoring_func", "sigmoid", "srt/models/deepseek_v2.py::DeepseekV2MoE"),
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
        gates.NO_EXPERT_PARALLELISM_ON_CUDA,
        gates.no_all_to_all("deepep", "mori"),
        gates.no_method("w4afp8"),
    ),
    trtllm_methods=(None, "modelopt_fp4"),
    stacked_suffixes=(),
)
_QWEN = SglangModel(
    classes=("Qwen3MoeForCausalLM",),
    loader="srt/models/qwen3_moe.py::load_weights",
    stray_expert="silent",
    stray_other="silent",
    tp_at_most_experts=True,
    trtllm_methods=(None, "fp8", "modelopt_fp4", "modelopt_mixed"),
    built_names=(),
    copies_method=True,
    stacked_suffixes=(),
    all_to_alls=(_DEEPEP_V2, _MEGA_MOE),
    lacks_mega_fallback=True,
)
_QWEN_VL = replace(
    _QWEN,
    classes=("Qwen3VLMoeForConditionalGeneration",),
    loader="srt/models/qwen3_vl_moe.py::load_weights",
    stray_expert="crash",
    stray_expert_text="KeyError",
    skipped_strays=(*_OPTIONAL, "weight_scale", "input_scale"),
    stacked_suffixes=_SCALED_STACKS,
    splits_stacked=True,
    all_to_alls=(),
    skips_extra_layers=True,
)
_QWEN_GATE = Gate(
    citation="srt/models/qwen2_moe.py::can_fuse_shared_expert",
    conditions=(gates.CUDA_OR_AITER, gates.SAME_WIDTH, gates.no_all_to_all("deepep", "deepep_v2", "mori")),
    asks_config=True,
    too_many="currently supports exactly one",
)
_QWEN_3_5 = replace(
    _QWEN_VL,
    classes=("Qwen3_5MoeForConditionalGeneration",),
    loader="srt/models/qwen3_5.py::load_weights",
    gate=replace(_QWEN_GATE, conditions=(gates.AITER_ONLY, *_QWEN_GATE.conditions)),
    more_linears=("in_proj_a", "in_proj_b"),
    plain_linears=_SHARED_GATE,
    skips_stacked_strays=True,
    required_keys=(RequiredKey("full_attention_interval", 4, "srt/configs/qwen3_next.py::layers_block_type"),),
)


def _plain(file: str, *classes: str) -> SglangModel:
    return SglangModel(classes=classes, loader=f"srt/models/{file}.py::load_weights", stray_text="KeyError")


def _lenient(file: str, *classes: str) -> SglangModel:
    """A loader that passes over what it has no parameter for."""
    return replace(_plain(file, *classes), stray_expert="silent", stray_other="silent")


_GEMMA = replace(
    _lenient("gemma4_mm", "Gemma4ForConditionalGeneration"),
    built_names=((r"(?<!\.moe)\.experts\b", ".moe.experts"),),
    stacked_suffixes=_SCALED_STACKS,
    trtllm_methods=("modelopt_fp4",),
    expert_activation="gelu",
    resolves_modelopt=True,
    tower_linears=("_proj.linear", "embedding_projection"),
)
MODELS = (
    replace(_DEEPSEEK, renames_draft_entries="under Quark"),
    replace(
        _DEEPSEEK, classes=("KimiK25ForConditionalGeneration",), strips=_INNER_MODEL, built_names=None, all_to_alls=()
    ),
    replace(_DEEPSEEK, classes=("DeepseekV3ForCausalLM",), required_keys=_LAYER_FREQUENCY + _ROUTING_KEYS),
    replace(
        _DEEPSEEK,
        classes=("DeepseekV32ForCausalLM",),
        all_to_alls=(_MEGA_MOE,),
        gate=replace(_DEEPSEEK_GATE, conditions=(gates.NEVER,)),
    ),
    replace(
        _DEEPSEEK,
        classes=("DeepseekV2ForCausalLM",),
        gate=replace(_DEEPSEEK_GATE, conditions=(gates.NEVER,)),
        trtllm_methods=(),
        trtllm_int4=False,
        copies_method=False,
        all_to_alls=(_MEGA_MOE,),
        required_keys=_LAYER_FREQUENCY,
    ),
    replace(
        _DEEPSEEK,
        classes=("DeepseekV4ForCausalLM",),
        loader="srt/models/deepseek_v4.py::load_weights",
        scale_aliases=("scale",),
        stray_expert="silent",
        trtllm_int4=False,
        joins_attention=False,
        unmapped=(),
        built_names=_V4_NAMES,
        maps_entries_under=("quark",),
        renames_packed=True,
        more_linears=(),
        never_quantized=(),
        copies_method=False,
        stacked_suffixes=None,
        lacks_mega_fallback=True,
        runs_fp4_on_flashinfer=True,
        hashes_tokens=True,
        output_groups="o_groups",
        trtllm_methods=(),
        gate=replace(
            _gate("deepseek_v4", gates.NO_EXPERT_PARALLELISM_WITHOUT_OWN_SLOTS),
            asks_config=True,
            enforce="required",
            too_many="expects exactly one shared",
        ),
    ),
    replace(
        _lenient("kimi_k3", "KimiK3ForConditionalGeneration"),
        strips=_INNER_MODEL,
        all_to_alls=(_MEGA_MOE,),
        stray_gate_up="KeyError",
        skips_extra_layers=True,
        renames_packed=True,
    ),
    replace(
        _GLM,
        unmapped=_BOTH_FUSED,
        silu_check="srt/models/glm4_moe.py::Glm4MoeSparseMoeBlock.__init__",
        built_names=(),
        draft_name="model.decoder",
        copies_method=True,
        shared_needs=("weight",),
        plain_draft_methods=("modelopt_fp4",),
        never_quantized=("eh_proj",),
        all_to_alls=(_MEGA_MOE,),
    ),
    replace(
        _GLM,
        classes=("Glm4MoeLiteForCausalLM",),
        unmapped=("gate_up_proj", "fused_qkv_a_proj"),
        loader="srt/models/glm4_moe_lite.py::load_weights",
        gate=_gate("glm4_moe_lite", gates.recent_gpu(None), gates.ONE_SHARED_EXPERT, gates.NO_EXPERT_PARALLELISM),
        trtllm_methods=(),
    ),
    replace(
        _GLM,
        classes=("Glm4vMoeForConditionalGeneration",),
        unmapped=_BOTH_FUSED,
        loader="srt/models/glm4v_moe.py::load_weights",
        strips=_INNER_MODEL,
        gate=replace(
            _gate("glm4v_moe", gates.recent_gpu(None), gates.NO_EXPERT_PARALLELISM, gates.no_all_to_all("deepep")),
            too_many=_ONLY_ONE,
        ),
        trtllm_methods=(),
    ),
    replace(
        _lenient("glm5_next", "Glm5NextForConditionalGeneration"),
        scale_aliases=("weight_scale",),
        copies_method=True,
        all_to_alls=(_DEEPEP_V2,),
        trtllm_methods=_DEEPSEEK.trtllm_methods,
        trtllm_int4=True,
        replicates_shared=True,
        tp_at_most_experts=True,
        gate=_gate(
            "glm5_next",
            gates.ONE_SHARED_EXPERT,
            gates.NO_PLAIN_SHARED_BESIDE_NVFP4,
            gates.NO_EXPERT_PARALLELISM,
            gates.recent_gpu(95),
            gates.no_all_to_all("deepep"),
            gates.CUDA_OR_AITER,
            gates.CUDA_OR_VALIDATED_LAUNCH,
        ),
    ),
    _QWEN,
    replace(_QWEN_VL, unmapped=_BOTH_FUSED, loses_model_entries=True),
    replace(
        _plain("qwen2_moe", "Qwen2MoeForCausalLM"),
        plain_linears=_SHARED_GATE,
        stray_other="silent",
        skips_extra_layers=True,
        unmapped=_BOTH_FUSED,
        built_names=(),
        stacked_suffixes=(),
        all_to_alls=(_MEGA_MOE,),
        lacks_mega_fallback=True,
        tp_at_most_experts=True,
    ),
    replace(
        _plain("qwen3_next", "Qwen3NextForCausalLM"),
        tp_at_most_experts=True,
        gate=_QWEN_GATE,
        trtllm_methods=_QWEN.trtllm_methods,
        built_names=(),
        more_linears=("in_proj_ba",),
        plain_nvfp4_qkv=True,
        plain_linears=_SHARED_GATE,
        copies_method=True,
        stacked_suffixes=(),
        lacks_mega_fallback=True,
    ),
    _QWEN_3_5,
    replace(_QWEN_3_5, classes=("Qwen3_5MoeForCausalLM",), built_names=None),
    SglangModel(
        classes=("InternS2MobiusForConditionalGeneration",),
        loader="srt/models/interns2_mobius.py::_load_mobius_weights_strict",
        stray_text="destination is missing",
        checks_absences="always",
        tp_only="Intern-S2-Mobius does not support: ",
    ),
    replace(
        _lenient("minimax_m2", "MiniMaxM2ForCausalLM"),
        built_names=NUMBERED_EXPERTS,
        stacked_suffixes=(),
        tp_at_most_experts=True,
        trtllm_methods=("modelopt_fp4",),
        trtllm_runner=_ROUTED,
    ),
    SglangModel(
        classes=("MiniMaxM3SparseForCausalLM", "MiniMaxM3SparseForConditionalGeneration"),
        loader="srt/models/minimax_m3_vl.py::_load_llm_weight",
        stray_expert="silent",
        stray_other="warning",
        stray_text=_NOT_FOUND,
        tp_at_most_experts=True,
        forgives_router=True,
        mxfp8_runner="deep_gemm",
        more_linears=("index_q_proj", "index_k_proj", "index_v_proj", "index_o_proj"),
        trtllm_methods=("modelopt_mixed",),
        trtllm_runner=_ROUTED,
        gate=replace(
            _gate(
                "minimax_m3",
                gates.no_method("modelopt_mixed"),
                gates.recent_gpu(95),
                gates.NO_EXPERT_PARALLELISM,
                gates.no_all_to_all("deepep"),
            ),
            too_many=_ONLY_ONE,
        ),
    ),
    replace(
        _lenient("bailing_moe", "BailingMoeForCausalLM", "BailingMoEForCausalLM", "BailingMoeV2ForCausalLM"),
        unmapped=("gate_up_proj",),
    ),
    replace(
        _lenient("bailing_moe_v3", "BailingMoeV3ForCausalLM"),
        prefix_error=_LAYER_NUMBER,
        pads=("shared",),
        runs_fp4_on_flashinfer=True,
        gate=replace(
            _gate(
                "bailing_moe_v3",
                gates.no_all_to_all(),
                gates.recent_gpu(),
                gates.no_method("w4afp8"),
                gates.NO_FP4_EXPERTS,
                gates.IGNORED_ALIKE,
                gates.SAME_WIDTH,
                gates.WHOLE_BLOCKS,
            ),
            too_many="num_fused_shared_experts > 1 ({count}) is not supported on CUDA platform",
            rocm_takes_many=True,
        ),
    ),
    replace(
        _plain("mixtral", "MixtralForCausalLM"),
        stray_other="silent",
        skips_extra_layers=True,
        stacked_suffixes=(),
        built_names=NUMBERED_EXPERTS,
        unmapped=("qkv_proj",),
        stray_qkv="KeyError",
        expert_methods=("fp8", "compressed-tensors", "gptq_marlin", "awq_marlin", "quark_int4fp8_moe"),
    ),
    replace(
        _plain("mllama4", "Llama4ForConditionalGeneration"),
        stacked_suffixes=("", "_weight_scale", "_weight_scale_2", "_input_scale"),
        permutes_queries=True,
    ),
    _GEMMA,
    replace(
        _GEMMA, classes=("Gemma4ForCausalLM",), loader="srt/models/gemma4_causal.py::load_weights", built_names=None
    ),
    replace(
        _lenient("nemotron_h", "NemotronHForCausalLM"),
        more_linears=("mixer.in_proj",),
        trtllm_methods=(None, *_MODELOPT),
        expert_activation="relu2",
        mamba_keys=("mamba_num_heads", "n_groups"),
        resolves_modelopt=True,
        all_to_alls=(_MEGA_MOE,),
    ),
    replace(_lenient("gpt_oss", "GptOssForCausalLM"), fatal_strays=("blocks",), loads_whole_stacks=True),
    _plain("granitemoe", "GraniteMoeForCausalLM"),
    _plain("granitemoehybrid", "GraniteMoeHybridForCausalLM"),
)
