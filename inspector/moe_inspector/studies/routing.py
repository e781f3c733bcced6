"""Where a router sends tokens, and how much rounding its logits or its weights changes that."""

import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from msgspec import structs

from moe_inspector.kernels.backends import Ran, run_on
from moe_inspector.kernels.requant import requantize
from moe_inspector.kernels.topk import reference, topk
from moe_inspector.model import Progress, Routing, UsageError, no_progress
from moe_inspector.studies.router import Router
from moe_inspector.weights.synthetic import gaussian

TOKENS = 2048


class Routes(NamedTuple):
    """Each token's expert weights and expert ids, as `topk` returns them."""

    weights: torch.Tensor
    ids: torch.Tensor


class Disturbance(NamedTuple):
    """How routing changes when the logits or the router's weights lose precision."""

    changed: float
    """The share of tokens that get another set of experts."""
    weight_errors: torch.Tensor
    """The change in weight of each expert that is chosen both times."""


@dataclass(frozen=True, eq=False)
class RoutingStudy:
    """One router's choices on a batch of tokens, its load per expert, and its sensitivity to lower precision."""

    router: Router
    seeded_inputs: bool
    traced_inputs: bool
    """Whether the inputs are what this router was given in a trace."""
    backend: str
    seconds: float
    routes: Routes
    load: torch.Tensor
    """The number of tokens that each routed expert gets."""
    margins: torch.Tensor
    """For each token, how far the last expert chosen ranks above the first left out."""
    bf16_logits: Disturbance
    router_format: str
    quantized_router: Disturbance
    last_column_only: Routes | None
    """The faulty routes that `last_column_only` computes, where there are several shared experts."""
    fallback: str | None = None
    """The warning, if the GPU could not be used."""

    @property
    def dead_experts(self) -> list[int]:
        return [expert for expert, tokens in enumerate(self.load.tolist()) if not tokens]


def study_routing(
    router: Router,
    hidden_states: torch.Tensor | None = None,
    *,
    traced: bool = False,
    router_format: str = "fp8-block",
    recipe: str = "quark",
    backend: str = "auto",
    progress: Progress = no_progress,
) -> RoutingStudy:
    """Route hidden states, or seeded noise, and again with BF16 logits and with the router in `router_format`."""
    progress(0, 3)
    routing, (experts, width) = router.routing, router.weight.shape
    inputs = gaussian((TOKENS, width), "hidden states") if hidden_states is None else hidden_states
    logits = router.logits(inputs)
    if not len(logits):
        raise UsageError("The hidden states hold no tokens.")

    def route(values: torch.Tensor) -> Ran[Routes]:
        def on(name: str, device: torch.device) -> Routes:
            weights, ids = topk(values.to(device), routing, bias=router.ranking_bias, backend=name)
            return Routes(weights.cpu(), ids.long().cpu())

        return run_on(backend, values.device, on)

    progress(1, 3)
    rounded = route(logits.bfloat16().float()).value
    started = time.perf_counter()
    timed = route(logits)
    routes, seconds = timed.value, time.perf_counter() - started
    progress(2, 3)
    coarse = requantize(router.weight, to=router_format, recipe=recipe, stats=False, backend="reference").quantized
    with_coarse_router = route(replace(router, weight=coarse.dequantize()).logits(inputs)).value
    return RoutingStudy(
        router=router,
        seeded_inputs=hidden_states is None,
        traced_inputs=traced,
        backend=timed.backend,
        seconds=seconds,
        routes=routes,
        load=torch.bincount(routes.ids[:, : routing.top_k].flatten(), minlength=experts),
        margins=margins(logits, routing, router.ranking_bias),
        bf16_logits=_disturbance(routes, rounded, routing.top_k),
        router_format=router_format,
        quantized_router=_disturbance(routes, with_coarse_router, routing.top_k),
        last_column_only=last_column_only(logits, routing, router.ranking_bias),
        fallback=timed.fallback,
    )


def margins(logits: torch.Tensor, routing: Routing, bias: torch.Tensor | None) -> torch.Tensor:
    """For each token, how far the last expert chosen ranks above the first left out.

    The result is empty if no expert of the kept groups is left out.
    """
    choice = reference.choice_values(logits, reference.score(logits, routing.scoring), bias)
    ranked = choice.gather(1, reference.rank_experts(choice, routing)[:, routing.top_k - 1 : routing.top_k + 1])
    return (ranked[:, :-1] - ranked[:, 1:]).flatten()


def last_column_only(logits: torch.Tensor, routing: Routing, bias: torch.Tensor | None) -> Routes | None:
    """The routes that SGLang's torch path gives with several fused shared experts. None where that cannot arise.

    That path was written for one shared expert. With more, it still overwrites only the last column, with a random one
    of them, and routed experts fill the other shared columns.
    """
    tokens, experts = logits.shape
    routed = routing.top_k + routing.shared - 1
    if routing.shared < 2 or routed > experts // routing.groups * routing.top_groups:
        return None
    weights, ids = reference.route(logits, structs.replace(routing, top_k=routed, shared=1), bias)
    ids[:, -1] += torch.randint(routing.shared, (tokens,), generator=torch.Generator().manual_seed(0), dtype=ids.dtype)
    return Routes(weights, ids.long())


def _disturbance(before: Routes, after: Routes, top_k: int) -> Disturbance:
    in_both = after.ids[:, :top_k, None] == before.ids[:, None, :top_k]
    errors = (after.weights[:, :top_k, None] - before.weights[:, None, :top_k])[in_both]
    return Disturbance(float((~in_both.any(dim=2).all(dim=1)).float().mean()), errors)
