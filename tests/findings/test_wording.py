"""A place in words names exactly the experts that are meant."""

import pytest

from moe_inspector.findings import where
from tests.builders import moe

ALL = tuple(range(8))
ROUTED = [group for group in moe(layers=9, experts=8).open().groups if group.role == "routed"]


@pytest.mark.parametrize(
    ("experts", "words"),
    [
        ({1: (2, 5), 3: (2, 5)}, "routed experts 2, 5 in layers 1, 3"),
        ({1: (2,), 3: (2,), 4: (5,)}, "routed expert 2 in layers 1, 3 and routed expert 5 in layer 4"),
        ({1: (2,), 2: ALL}, "routed experts in layer 2 and routed expert 2 in layer 1"),
        ({1: ALL[:4], 2: ALL[4:]}, "routed experts 0-3 in layer 1 and routed experts 4-7 in layer 2"),
        (
            {layer: (layer,) for layer in range(1, 8)},
            "routed expert 1 in layer 1, routed expert 2 in layer 2, routed expert 3 in layer 3, "
            "routed expert 4 in layer 4 and 3 more experts in layers 5-7",
        ),
    ],
)
def test_each_expert_is_named_with_its_own_layers(experts, words):
    assert where([group.narrowed(experts[group.layer]) for group in ROUTED if group.layer in experts], 8) == words
