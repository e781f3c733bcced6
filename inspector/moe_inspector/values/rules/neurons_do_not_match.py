"""The rows of an expert's up projection do not match the columns of its down projection.

Training lines up what a neuron reads with what it writes. The statistic is the squared cosine of up's row and down's
column, as a multiple of that between unrelated neurons. It is [well above 1](values.md#without-the-original) in trained
experts, and 1 once weights have moved. Swapped nibbles, another order of the codes in a word, interleaved gate and up,
and transposes all do that.

The known orders are tried, and one that brings the match back is named, even if every layer has the fault. Otherwise it
takes other layers, or for a single expert its siblings, that show the structure. Random weights show none, and nor does
an export that rotates down's inputs. A transpose in every layer cannot be seen without the original.
"""

from collections.abc import Iterator
from statistics import median

from moe_inspector.findings import Finding, Rule
from moe_inspector.findings.exhibits import Series
from moe_inspector.values.rules import weights_copied
from moe_inspector.values.scope import ValueScope
from moe_inspector.values.structure.looking import confirmed
from moe_inspector.values.structure.matrices import FEWEST_LAYERS, Block, Explained
from moe_inspector.values.structure.neurons import best_rearrangement
from moe_inspector.values.structure.traits import CLOSER, FIRST, Traits, read_neurons, traits_of, unexplained_traits
from moe_inspector.values.structure.wording import blame, by_layer, grouped

_TRAINED, _LOOSE, _CHANCE = 4.0, 2.0, 1.3
_FAINT = 0.08
"""The share of the others' alignment beyond chance below which it counts as gone."""
_EXPERTS, _CLOSER_LOOKS = 6, 6
_MEASURE = "alignment of up and down"
_MOVED = "weights have moved within the matrices, as by a transpose or another packing"


def check(scope: ValueScope) -> Iterator[Finding]:
    for stack in unexplained_traits(scope):
        yield from _of_layers(scope, stack)
        yield from _of_experts(
            scope, {block: traits for block, traits in stack.items() if traits.alignment >= _TRAINED}
        )


def _of_layers(scope: ValueScope, stack: dict[Block, Traits]) -> Iterator[Finding]:
    loose = [block for block, traits in stack.items() if traits.alignment < _LOOSE]
    trained = [traits.alignment for traits in stack.values() if traits.alignment >= _TRAINED]
    usual = median(trained) if len(trained) >= FEWEST_LAYERS - 1 else None

    def is_gone(block: Block) -> bool:
        first, closer = stack[block], traits_of(scope, block, stack[block].experts[:_EXPERTS], CLOSER)
        return (closer.alignment - 1) / closer.hidden < _FAINT * ((usual or 1) - 1) / first.hidden

    undone = {b: best_rearrangement(read_neurons(scope, b, stack[b].experts[:_EXPERTS], FIRST)) for b in loose}
    causes = {block: name for block, (restored, name) in undone.items() if restored >= _TRAINED}
    if usual and len(trained) >= len(loose) - len(causes):
        causes |= dict.fromkeys(confirmed([b for b in loose if b not in causes], is_gone, _CLOSER_LOOKS), _MOVED)
    for cause, faulty in grouped(causes, causes.__getitem__).items():
        found, restored = stack[faulty[0]].alignment, undone[faulty[0]][0]
        healthy = f"{usual or 0:.1f} in the other layers" if cause == _MOVED else f"{restored:.1f} when put back"
        caption = "How well up's rows line up with down's columns in each layer. Unrelated weights give 1."
        exhibit = by_layer(_MEASURE, {block: traits.alignment for block, traits in stack.items()}, faulty, caption)
        matrices = [each for block in faulty for each in block.matrices()]
        yield blame(scope, matrices, _problem(found, healthy, cause), exhibit, expected=usual or restored, found=found)


def _of_experts(scope: ValueScope, stack: dict[Block, Traits]) -> Iterator[Finding]:
    """An idle expert has no structure either, but it has shrunk, or is one of many."""
    explained = Explained(scope.explained)
    suspects = []
    for block, traits in stack.items():
        is_full_size = (traits.size / traits.size.median()).log2().abs() < 0.5
        places = ((traits.alignments[1] < _CHANCE) & is_full_size).nonzero().flatten().tolist()
        sound = explained.sound_experts(block)
        suspects += [
            (block, at) for at in places if traits.experts[at] in sound and 4 * len(places) <= len(traits.experts)
        ]

    def is_gone(suspect: tuple[Block, int]) -> bool:
        block, at = suspect
        return traits_of(scope, block, [stack[block].experts[at]], CLOSER).alignment < _CHANCE

    if not (faulty := grouped(confirmed(suspects, is_gone, 4 * _CLOSER_LOOKS), lambda suspect: suspect[0])):
        return
    experts = {block: [stack[block].experts[at] for _, at in each] for block, each in faulty.items()}
    block, at = next(iter(faulty.values()))[0]
    traits, values = stack[block], stack[block].alignments[1].tolist()
    restored, cause = best_rearrangement(read_neurons(scope, block, experts[block][:1], FIRST))
    cause = cause if restored >= _TRAINED else f"{_MOVED}, or that they were never trained"
    caption = f"How well up's rows line up with down's columns in layer {block.layer}. Unrelated weights give 1."
    shown, odd = (tuple(expert or 0 for expert in each) for each in (traits.experts, experts[block]))
    yield blame(
        scope,
        [each for block in experts for each in block.matrices(experts=experts[block])],
        _problem(values[at], f"{traits.alignment:.1f} in the other experts", cause),
        Series(caption, "expert", _MEASURE, shown, tuple(values), odd),
        expected=traits.alignment,
        found=values[at],
    )


def _problem(found: float, healthy: str, cause: str) -> str:
    return (
        f"up's rows do not match down's columns. Their squared cosine is {found:.1f} times that of unrelated neurons, "
        f"against {healthy}. That suggests that {cause}"
    )


RULE = Rule(__name__, check, after=weights_copied.RULE.with_earlier)
