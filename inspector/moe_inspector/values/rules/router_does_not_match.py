"""A layer's router does not match its experts.

An expert sees only tokens that point along its row of the router, so its gate comes to lean that way. The statistic is
the z-score of an expert's closeness to its own row, among its closeness to all rows. It is
[well above zero](values.md#without-the-original) in a trained layer, and about zero if the experts are in another
order, as when they were stacked by name, 10 before 2.

It warns if the experts clearly match other rows than their own, which shows even if every layer has it, and of a few
experts that have clearly changed places. A router that matches no expert is reported only in an inner layer, where the
others match. It abstains with fewer than 8 experts, and where routing is by token id.
"""

from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

import torch

from moe_inspector.findings import Finding, Rule, listing
from moe_inspector.findings.exhibits import Matches
from moe_inspector.values.rules import gate_up_look_swapped
from moe_inspector.values.scope import ValueScope
from moe_inspector.values.structure.looking import confirmed
from moe_inspector.values.structure.matrices import FEWEST_LAYERS, Block
from moe_inspector.values.structure.routers import beyond_chance
from moe_inspector.values.structure.traits import CLOSER, Traits, traits_of, unexplained_traits
from moe_inspector.values.structure.wording import as_grid, blame, grouped

_MATCHING, _LOOSE = 3.0, 1.0
_EXPERTS, _CLOSER_LOOKS, _SHOWN = 64, 4, 48


class _Routing(NamedTuple):
    """Each tensor has one entry for each expert that was read."""

    experts: list[int]
    matches: torch.Tensor
    own: torch.Tensor
    best: torch.Tensor
    best_rows: list[int]

    @property
    def is_loose(self) -> bool:
        return float(self.own.median()) < _LOOSE

    @property
    def is_permuted(self) -> bool:
        is_one_each = 2 * len(set(self.best_rows)) > len(self.best_rows)
        return self.is_loose and is_one_each and float(self.best.median()) > beyond_chance(self.matches.shape[1])

    @property
    def strays(self) -> dict[int, int]:
        """The experts that clearly belong to another row, whose own expert has strayed too, each with that row."""
        is_stray = (self.best > 1.5 * beyond_chance(self.matches.shape[1])) & (self.own < self.best / 4)
        rows = {e: row for e, row, stray in zip(self.experts, self.best_rows, is_stray.tolist(), strict=True) if stray}
        while len(closed := {expert: row for expert, row in rows.items() if row in rows}) < len(rows):
            rows = closed
        return rows


def check(scope: ValueScope) -> Iterator[Finding]:
    by_table = {(group.stack, group.layer) for group in scope.checkpoint.groups if group.role == "router_table"}
    for stack in unexplained_traits(scope):
        routed = ((block, _routing(traits)) for block, traits in stack.items())
        yield from _of_layers(scope, {b: each for b, each in routed if each and (b.stack, b.layer) not in by_table})


def _of_layers(scope: ValueScope, layers: dict[Block, _Routing]) -> Iterator[Finding]:
    matching = [own for each in layers.values() if (own := float(each.own.median())) >= _MATCHING]
    have_peers = len(matching) >= FEWEST_LAYERS - 1 and 3 * len(matching) >= 2 * len(layers)

    def fault(block: Block, routing: _Routing | None) -> str | None:
        if routing is None or not routing.is_loose:
            return "strays" if routing and routing.strays else None
        return "order" if routing.is_permuted or (have_peers and not block.is_at_an_end) else None

    def holds(block: Block) -> bool:
        experts = sorted({*layers[block].strays, *layers[block].experts[:_EXPERTS]})
        return fault(block, _routing(traits_of(scope, block, experts, CLOSER))) is not None

    for kind, suspects in grouped(layers, lambda block: fault(block, layers[block])).items():
        if kind and (faulty := confirmed(suspects, holds, _CLOSER_LOOKS)):
            first = layers[faulty[0]]
            experts = {block: layers[block].strays if kind == "strays" else None for block in faulty}
            matrices = [each for block in faulty for each in block.matrices(experts=experts[block])]
            yield blame(scope, matrices, _problem(first, matching), _exhibit(first, faulty[0]))


def _routing(traits: Traits) -> _Routing | None:
    if traits.matches is None:
        return None
    experts, best = [expert or 0 for expert in traits.experts], traits.matches.max(1)
    return _Routing(
        experts, traits.matches, traits.matches[range(len(experts)), experts], best.values, best.indices.tolist()
    )


def _problem(routing: _Routing, matching: list[float]) -> str:
    places = [at for at, expert in enumerate(routing.experts) if routing.is_loose or expert in routing.strays]
    own, best = float(routing.own[places].median()), float(routing.best[places].median())
    start = f"they do not match the router. The z-score of an expert's gate with its own row is {own:.1f}"
    if routing.is_loose and not routing.is_permuted:
        cause = "the router is another layer's, or that the experts are in another order"
        return f"{start}, against {median(matching):.1f} in the other layers. That suggests that {cause}"
    moved = [at for at in places if routing.experts[at] != routing.best_rows[at]]
    clearest = sorted(moved, key=lambda at: -float(routing.best[at]))[:3]
    examples = listing(f"expert {routing.experts[at]} fits row {routing.best_rows[at]}" for at in sorted(clearest))
    by_name = sorted(range(routing.matches.shape[1]), key=str)
    is_by_name = 2 * sum(by_name[routing.experts[at]] == routing.best_rows[at] for at in moved) > len(moved)
    order = "the order of their names, 10 before 2" if is_by_name else "another order"
    return f"{start}, against {best:.1f} with the best row ({examples}). That suggests that they are stored in {order}"


def _exhibit(routing: _Routing, block: Block) -> Matches:
    """The rows are those of the experts shown, so that a healthy layer would show a diagonal."""
    places = sorted(
        sorted(range(len(routing.experts)), key=lambda at: routing.experts[at] not in routing.strays)[:_SHOWN]
    )
    grid = routing.matches[places][:, [routing.experts[at] for at in places]]
    whose = "each expert" if len(places) == routing.matches.shape[1] else f"each of {len(places)} experts"
    caption = (
        f"How close {whose} of layer {block.layer} is to each row of the router. A healthy layer shows a diagonal."
    )
    return Matches(
        caption, "expert", "router row", "z-score", as_grid(grid.tolist()), tuple(routing.experts[at] for at in places)
    )


RULE = Rule(__name__, check, after=gate_up_look_swapped.RULE.with_earlier)
