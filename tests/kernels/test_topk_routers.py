"""`topk` against the router modules of transformers."""

import pytest
import torch
from transformers import DeepseekV3Config, GraniteMoeConfig, Qwen3MoeConfig
from transformers.models.deepseek_v3.modeling_deepseek_v3 import DeepseekV3TopkRouter
from transformers.models.granitemoe.modeling_granitemoe import GraniteMoeTopKRouter
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeTopKRouter

from moe_inspector.kernels.topk import topk
from moe_inspector.model.routing import Routing

HIDDEN = 64


def deepseek_v3():
    config = DeepseekV3Config(
        hidden_size=HIDDEN,
        n_routed_experts=256,
        num_experts_per_tok=8,
        n_group=8,
        topk_group=4,
        norm_topk_prob=True,
        routed_scaling_factor=2.5,
    )
    routing = Routing(
        top_k=8, scoring="sigmoid", groups=8, top_groups=4, group_score="top2", renormalize=True, scaling=2.5
    )
    return DeepseekV3TopkRouter(config), routing


def qwen3_moe(renormalize=True):
    config = Qwen3MoeConfig(hidden_size=HIDDEN, num_experts=128, num_experts_per_tok=8, norm_topk_prob=renormalize)
    return Qwen3MoeTopKRouter(config), Routing(top_k=8, renormalize=renormalize)


def qwen3_moe_without_renormalising():
    return qwen3_moe(renormalize=False)


def granite():
    config = GraniteMoeConfig(hidden_size=HIDDEN, num_local_experts=40, num_experts_per_tok=8)
    return GraniteMoeTopKRouter(config), Routing(top_k=8, renormalize=True)


def by_id(weights, ids):
    """Some routers leave the order of their columns open."""
    ids, order = ids.long().sort(dim=1)
    return weights.gather(1, order), ids


@pytest.mark.parametrize("build", [deepseek_v3, qwen3_moe, qwen3_moe_without_renormalising, granite])
@torch.no_grad()
def test_picks_the_experts_and_weights_of_the_real_router(backend, build):
    router, routing = build()
    generator = torch.Generator().manual_seed(0)
    router.weight.normal_(std=0.2, generator=generator)
    bias = getattr(router, "e_score_correction_bias", None)
    if bias is not None:
        bias.normal_(std=0.1, generator=generator)
    logits, *expected = router(torch.randn(500, HIDDEN, generator=generator))

    weights, ids = by_id(*topk(logits, routing, bias=bias, backend=backend))

    expected_weights, expected_ids = by_id(*expected)
    assert torch.equal(ids, expected_ids)
    torch.testing.assert_close(weights, expected_weights, rtol=2e-6, atol=0)
