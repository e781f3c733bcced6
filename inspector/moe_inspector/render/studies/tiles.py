"""A study's headline numbers, each with what it means."""

from typing import NamedTuple

from moe_inspector.render.base.html import fragment
from moe_inspector.studies.routing import RoutingStudy

_REROUTED = "The share of tokens that get another set of experts."


class Tile(NamedTuple):
    """One headline number, with its label and a sentence that explains it."""

    name: str
    value: str
    meaning: str


def routing_tiles(study: RoutingStudy) -> str:
    routing, load = study.router.routing, study.load.float()
    given = "What this router was given in the trace." if study.traced_inputs else "Your hidden states."
    tiles = [
        Tile("tokens", f"{len(study.routes.ids):,}", "Seeded Gaussian noise." if study.seeded_inputs else given),
        Tile("busiest expert", f"{float(load.max() / load.mean()):.2f} x even", "Its load over an even share."),
        Tile("dead experts", str(len(study.dead_experts)), "Experts that got no token."),
        Tile("rerouted by BF16 logits", f"{study.bf16_logits.changed:.2%}", _REROUTED),
        Tile(f"rerouted by {study.router_format} router", f"{study.quantized_router.changed:.2%}", _REROUTED),
        Tile(f"time on {study.backend}", duration(study.seconds), "TopK alone, without the router's matmul."),
    ]
    settings = [f"{routing.scoring} scores", f"top {routing.top_k} of {len(load)}"]
    settings += [f"from {routing.top_groups} of {routing.groups} groups"] * (routing.groups > 1)
    settings += ["ranked with a bias"] * (study.router.ranking_bias is not None)
    settings += ["renormalised"] * routing.renormalize + [f"scaled by {routing.scaling:g}"] * (routing.scaling != 1)
    notes = [f"The checkpoint's settings: {', '.join(settings)}."]
    if study.router.synthetic:
        notes.append("This source holds no weights, so the router is seeded Gaussian noise, with no bias.")
    if study.seeded_inputs:
        notes.append("The inputs are seeded noise, not text. For real loads, trace a text or give hidden_states.")
    return fragment("tiles", tiles=tiles, notes=[" ".join(notes)], warning=study.fallback)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
