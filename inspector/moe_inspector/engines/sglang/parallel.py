"""How SGLang spreads a model over its ranks."""

from moe_inspector.engines.launch import Launch, Ways
from moe_inspector.engines.sglang.flags import all_to_all
from moe_inspector.engines.sglang.models import record_of
from moe_inspector.engines.splitting import require, require_enough_experts, require_kv_heads, require_widths

_TOPOLOGY = "srt/runtime_context.py::_validate_parallel"
_SERVER_ARGS = "srt/arg_groups/validation_hook.py::check_server_args"
_EXPERTS = "srt/layers/moe/fused_moe_triton/layer.py::FusedMoE.__init__"
_ATTENTION = "srt/layers/linear.py::QKVParallelLinear.__init__"


def split(launch: Launch) -> Ways:
    options, tp, model = launch.options, launch.target.tp, record_of(launch.model)
    dispatches = all_to_all(launch) not in ("none", "ascend_tp")
    ep = tp if dispatches else launch.target.ep
    attention_dp = options.count("dp-size") if options.has("enable-dp-attention") else options.count("attn-dp-size")
    attention_groups, expert_groups = attention_dp * options.count("attn-cp-size"), ep * options.count("moe-dp-size")
    for groups in {attention_groups, expert_groups}:
        require(launch, "TP", tp, groups, expect="parallel topology is inconsistent", citation=_TOPOLOGY)
    is_whole = model.replicates_shared and (dispatches or options.is_on("SGLANG_SHARED_EXPERT_TP1"))
    ways = Ways(
        attention=max(1, tp // attention_groups),
        dense=options.count("moe-dense-tp-size", tp),
        shared=1 if is_whole else tp,
        routed=max(1, tp // expert_groups),
        experts=ep,
    )
    experts = launch.sizes.experts + options.count("ep-num-redundant-experts", 0)
    require(launch, "The number of experts", experts, ep, expect="AssertionError", citation=_EXPERTS)
    require(
        launch, "The number of heads", launch.sizes.heads, ways.attention, expect="AssertionError", citation=_ATTENTION
    )
    require_kv_heads(launch, ways.attention, _ATTENTION)
    if model.output_groups:
        groups_of_heads, place = launch.settings.size(model.output_groups), model.loader.partition("::")[0]
        expect = "is invalid for input of size"
        require(launch, model.output_groups, groups_of_heads, ways.attention, expect=expect, citation=place)
    require_widths(launch, ways, ("routed", "dense"), _EXPERTS)
    require_enough_experts(launch)
    _require_agreeing_flags(launch, ep)
    return ways


def _require_agreeing_flags(launch: Launch, ep: int) -> None:
    options, tp, model = launch.options, launch.target.tp, record_of(launch.model)
    if (ranks := tp * options.count("pp-size")) % (nodes := options.count("nnodes")):
        launch.refuse(
            "uneven-split",
            f"TP x PP ({ranks}) cannot be split evenly over {nodes} nodes.",
            fix="Choose a number of nodes that divides it.",
            expect="must be divisible by number of nodes",
            citation=_SERVER_ARGS,
        )
    if model.tp_only and (ep > 1 or options.count("pp-size") > 1):
        launch.refuse(
            "flag-conflict",
            f"SGLang runs {launch.sizes.name} with tensor parallelism only.",
            fix="Drop expert and pipeline parallelism.",
            expect=model.tp_only,
            citation="srt/arg_groups/model_hook.py::handle_model_specific_adjustments",
        )
    if (dense := options.count("moe-dense-tp-size", tp)) not in (1, tp):
        launch.refuse(
            "flag-conflict",
            f"--moe-dense-tp-size is {dense}, and SGLang takes only 1 or the TP of {tp}.",
            fix="Use --moe-dense-tp-size 1, or drop it.",
            expect="moe_dense_tp_size only supports",
            citation=_SERVER_ARGS,
        )
    if min(options.count("dp-size"), options.count("attn-dp-size")) > 1 and not options.has("enable-dp-attention"):
        launch.refuse(
            "flag-conflict",
            "--dp-size makes whole replicas, which SGLang does not combine with --attn-dp-size.",
            fix="Drop one of them.",
            expect="replicas combined with attention data parallelism",
            citation="srt/arg_groups/parallel_hook.py::handle_data_parallelism",
        )
