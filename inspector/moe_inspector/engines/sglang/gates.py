"""The conditions that SGLang's models put on shared-expert fusion. Each gives its reason to refuse, or None."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from moe_inspector.engines.launch import Launch
from moe_inspector.engines.pipeline import spec_for
from moe_inspector.engines.sglang.flags import all_to_all, uses_aiter
from moe_inspector.model.scheme import MXFP4, Scheme

Condition = Callable[[Launch], str | None]
DEEPEP_LIKE = ("deepep", "deepep_v2", "mooncake", "mori", "pplx")


@dataclass(frozen=True, kw_only=True)
class Gate:
    citation: str
    conditions: tuple[Condition, ...]
    asks_config: bool = False
    """Whether the quantization config may veto."""
    enforce: Literal["ignored", "skips the conditions", "required"] = "ignored"
    too_many: str = "AssertionError"
    """Its error for more than one shared expert, with {count}."""
    rocm_takes_many: bool = False


def never(launch: Launch) -> str:
    return "this architecture does not fuse by default"


def one_shared_expert(launch: Launch) -> str | None:
    return None if launch.sizes.shared_experts == 1 else "there is more than one shared expert"


def deepseek_expert_count(launch: Launch) -> str | None:
    experts = launch.sizes.experts
    is_known = experts == 256 or (experts == 384 and launch.method == "quark")
    return None if is_known else f"it fuses beside 256 experts (384 with Quark), not {experts}"


def recent_gpu(least_on_rocm: int | None = 94) -> Condition:
    def condition(launch: Launch) -> str | None:
        least = least_on_rocm if launch.gpu.rocm else 80
        return None if least and launch.gpu.capability >= least else f"it does not fuse on {launch.gpu}"

    return condition


def no_expert_parallelism(launch: Launch) -> str | None:
    return "expert parallelism is on" if launch.ways.experts > 1 else None


def no_expert_parallelism_on_cuda(launch: Launch) -> str | None:
    return None if launch.gpu.rocm else no_expert_parallelism(launch)


def no_expert_parallelism_without_own_slots(launch: Launch) -> str | None:
    """DeepEP and its kin give each rank a slot for the shared expert."""
    return None if all_to_all(launch) in (*DEEPEP_LIKE, "megamoe") else no_expert_parallelism(launch)


def no_all_to_all(*backends: str) -> Condition:
    def condition(launch: Launch) -> str | None:
        chosen = all_to_all(launch)
        is_refused = chosen in backends if backends else chosen != "none"
        return f"the all-to-all backend is {chosen}" if is_refused else None

    return condition


def no_overlap(launch: Launch) -> str | None:
    overlaps = launch.options.has("enable-two-batch-overlap", "enable-single-batch-overlap")
    return "batch overlap is on" if overlaps else None


def no_method(*methods: str) -> Condition:
    return lambda launch: f"the method is {launch.method}" if launch.method in methods else None


def no_packed_int4(launch: Launch) -> str | None:
    weights = launch.declaration.default.weights
    is_int4 = launch.method == "compressed-tensors" and weights is not None and weights.element == "int4"
    return "the linears are compressed-tensors int4" if is_int4 else None


def same_width(launch: Launch) -> str | None:
    widths = {group.shape[1:] for group in launch.groups("shared", "routed") if group.projection == "down"}
    return None if len(widths) == 1 else "the shared expert is not as wide as a routed one"


def no_fp4_experts(launch: Launch) -> str | None:
    return "the routed experts are FP4" if "routed" in launch.declaration.role_defaults else None


def ignored_alike(launch: Launch) -> str | None:
    if launch.method != "compressed-tensors":
        return None
    block, skips = "model.layers.0.mlp", launch.declaration.skips
    shared, routed = (skips.find(f"{block}.{name}.gate_proj") is None for name in ("shared_experts", "experts.0"))
    return None if shared == routed else "the ignore list treats shared and routed experts differently in layer 0"


def whole_blocks(launch: Launch) -> str | None:
    weights, width = launch.declaration.default.weights, launch.sizes.expert_width or 0
    is_cut = (
        launch.method == "fp8" and weights and weights.block and width // launch.ways.routed % abs(weights.block[0])
    )
    return "a rank's share of an expert is no whole number of blocks" if is_cut else None


def cuda_or_aiter(launch: Launch) -> str | None:
    return aiter_only(launch) if launch.gpu.rocm else None


def aiter_only(launch: Launch) -> str | None:
    return None if uses_aiter(launch) else "it needs ROCm with SGLANG_USE_AITER=1"


def no_plain_shared_beside_nvfp4(launch: Launch) -> str | None:
    if launch.method != "modelopt_fp4":
        return None
    plain_shared, plain_routed = (
        {layer for layer, scheme in _built(launch, role) if scheme and not scheme.quantized}
        for role in ("shared", "routed")
    )
    return "the config exempts a shared expert but not its routed experts" if plain_shared - plain_routed else None


def cuda_or_validated_launch(launch: Launch) -> str | None:
    if not launch.gpu.rocm:
        return None
    sizes, tp = launch.sizes, launch.target.tp
    if tp not in (4, 8) or launch.ways.routed != tp or all_to_all(launch) != "none":
        return "on ROCm it fuses only at a plain TP of 4 or 8"
    if (launch.settings.size("hidden_size"), sizes.expert_width, sizes.experts, sizes.top_k) != (4096, 2048, 288, 8):
        return "on ROCm it fuses only for one model's sizes"
    schemes = {scheme for _, scheme in _built(launch, "shared", "routed")}
    in_blocks = launch.method == "fp8" and all(scheme and scheme.block == (128, 128) for scheme in schemes)
    if in_blocks or (launch.method == "quark" and schemes == {MXFP4}):
        return None
    return "on ROCm it fuses only if all the experts are 128x128 FP8 or Quark MXFP4"


def _built(launch: Launch, *roles: str) -> set[tuple[int | None, Scheme | None]]:
    """Each layer with the schemes that the config gives these roles in it."""
    return {(group.layer, spec_for(launch, group).weights) for group in launch.groups(*roles)}
