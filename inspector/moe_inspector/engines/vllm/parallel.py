"""How vLLM spreads a model over its ranks. Expert parallelism keeps experts whole, and nothing else."""

from moe_inspector.engines.launch import Launch, Ways
from moe_inspector.engines.splitting import require, require_enough_experts, require_kv_heads, require_widths
from moe_inspector.engines.vllm.models import record_of

_VERIFY = "config/model.py::verify_with_parallel_config"


def split(launch: Launch) -> Ways:
    tp, ep, dp = launch.target.tp, launch.target.ep, launch.options.count("data-parallel-size")
    is_whole = record_of(launch.model).replicates_shared and min(tp, ep, dp) > 1
    ways = Ways(attention=tp, dense=tp, shared=1 if is_whole else tp, routed=1 if ep > 1 else tp * dp, experts=ep)
    require(
        launch,
        "The number of heads",
        launch.sizes.heads,
        tp,
        expect="must be divisible by tensor parallel size",
        citation=_VERIFY,
    )
    require_kv_heads(launch, tp, "model_executor/layers/linear.py::QKVParallelLinear.__init__")
    require_widths(launch, ways, ("routed",), "model_executor/layers/fused_moe/config.py::FusedMoEConfig.__post_init__")
    require_widths(launch, ways, ("shared", "dense"), "distributed/utils.py::ensure_divisibility")
    require_enough_experts(launch)
    return ways
