"""Where a router sends tokens, and how easily it changes its mind."""

import time
from dataclasses import dataclass

import torch

from moe_inspector.analysis.router import Router
from moe_inspector.analysis.synthetic import gaussian
from moe_inspector.kernels.backends import choose
from moe_inspector.kernels.topk import topk
from moe_inspector.model.errors import UsageError
from moe_inspector.model.progress import Progress, no_progress

TOKENS = 2048


@dataclass(frozen=True, eq=False)
class RoutingStudy:
    router: Router
    seeded_inputs: bool
    tokens: int
    backend: str
    seconds: float
    load: torch.Tensor
    """Tokens per routed expert."""
    changed: float
    """The share of tokens that get another set of experts when the logits are rounded to BF16."""
    weight_errors: torch.Tensor
    """The change in weight of each expert that is chosen both times."""


def study_routing(
    router: Router,
    hidden_states: torch.Tensor | None = None,
    *,
    backend: str = "auto",
    progress: Progress = no_progress,
) -> RoutingStudy:
    progress(0, 2)
    experts, width = router.weight.shape
    name, device = choose(backend, router.weight.device)
    logits = router.logits(gaussian((TOKENS, width), "hidden states") if hidden_states is None else hidden_states)
    if not len(logits):
        raise UsageError("The hidden states hold no tokens.")
    bias = None if router.ranking_bias is None else router.ranking_bias.to(device)

    def route(values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        weights, ids = topk(values.to(device), router.routing, bias=bias, backend=name)
        return weights[:, : router.routing.top_k].cpu(), ids[:, : router.routing.top_k].long().cpu()

    progress(1, 2)
    rounded_weights, rounded_ids = route(logits.bfloat16().float())
    started = time.perf_counter()
    weights, ids = route(logits)
    seconds = time.perf_counter() - started
    in_both = rounded_ids[:, :, None] == ids[:, None, :]
    return RoutingStudy(
        router=router,
        seeded_inputs=hidden_states is None,
        tokens=len(logits),
        backend=name,
        seconds=seconds,
        load=torch.bincount(ids.flatten(), minlength=experts),
        changed=float((~in_both.any(dim=2).all(dim=1)).float().mean()),
        weight_errors=(rounded_weights[:, :, None] - weights[:, None, :])[in_both],
    )
