"""How vLLM spreads a model over its ranks. Expert parallelism keeps experts whole, and nothing else."""

from moe_inspector.engines.launch import Launch, Ways
from moe_inspector.engines.pipeline import spec_for
from moe_inspector.engines.splitting import require, require_enough_experts, require_kv_heads, require_widths
from moe_inspector.engines.vllm.models import record_of
from moe_inspector.model.errors import UsageError

_VERIFY = "config/model.py::verify_with_parallel_config"


def split(launch: Launch) -> Ways:
    tp, ep, dp = launch.target.tp, launch.target.ep, launch.options.count("data-parallel-size")
    is_whole = (record_of(launch.model).replicates_shared and min(tp, ep, dp) > 1) or (
        ep > 1 and _cuts_mx_shared(launch)
    )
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
    if launch.options.has("enable-eplb"):
        _require_balance(launch)
    return ways


def _cuts_mx_shared(launch: Launch) -> bool:
    if not record_of(launch.model).guards_mx_shared or launch.declaration.method != "quark":
        return False
    schemes = (spec_for(launch, group).weights for group in launch.groups("shared"))
    is_mx = any(scheme and scheme.scale == "e8m0" and scheme.block == (1, 32) for scheme in schemes)
    return is_mx and (launch.sizes.shared_width or 0) % (32 * launch.target.tp) != 0


def _require_balance(launch: Launch) -> None:
    if launch.target.ep == 1:
        launch.refuse(
            "flag-conflict",
            "--enable-eplb needs expert parallelism over more than one rank.",
            fix="Add --enable-expert-parallel, or drop --enable-eplb.",
            expect="enable_expert_parallel must be True to use EPLB",
            citation="config/parallel.py::_validate_parallel_config",
        )
        return
    redundant = str(launch.options.json("eplb-config").get("num_redundant_experts", 0))
    if not (redundant.isdecimal() and len(redundant) < 10):
        raise UsageError(f"num_redundant_experts must be a whole number, not {redundant!r}.")
    require(
        launch,
        "The number of experts, with EPLB's redundant ones",
        launch.sizes.experts and launch.sizes.experts + int(redundant),
        launch.target.ep,
        expect="EPLB currently only supports even distribution",
        citation="model_executor/layers/fused_moe/layer.py::FusedMoEFactory",
    )
