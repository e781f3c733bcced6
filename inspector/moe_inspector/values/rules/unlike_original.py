"""The values are not those of the original that `--against` names.

Each matrix is judged against the error that rounding these very weights to its scheme would give. It may fall short of
that by an [allowance](values.md#with-the-original), which is wider where the other layers show a noisier quantizer such
as GPTQ. Less is reported only where undoing a mistake proves it. An unquantized tensor may differ by the rounding of
BF16 or FP16, and a router's float32 bias by nothing. Where that bias is stored in 16 bits, it is a warning.

The finding names the mistake and gives the SQNR as stored and with the mistake undone. What no mistake explains is an
error all the same, which says where the damage lies. Experts that are reordered with their router, and hidden units
that are reordered alike in gate, up and down, compute the same and are info. So is an export that differs by design.

Without `--all`, damage to a few rows of one matrix can go unseen. Activation scales have nothing to be compared with.
"""

from moe_inspector.findings import Rule
from moe_inspector.values.comparing.compare import compare
from moe_inspector.values.comparing.misplaced import CAUSES
from moe_inspector.values.comparing.misplaced_scales import SCALES_MISPLACED
from moe_inspector.values.comparing.mistakes.catalogue import MISTAKES

_MOVES = {cause.name: cause.words for cause in (*CAUSES, SCALES_MISPLACED)}
_WORDS = _MOVES | {name: mistake.words for name, mistake in MISTAKES.items()}
_ROWS = (f"| `{name}` | {words} |" for name, words in _WORDS.items())
__doc__ = "\n".join([__doc__ or "", "| Mistake | What it looks like |", "|---|---|", *_ROWS, ""])

RULE = Rule(__name__, compare)
