"""The stored scheme, inferred from headers. The config only breaks ties that headers cannot."""

from moe_inspector.dialects.layouts import nibbles, scaled, words
from moe_inspector.dialects.layouts.evidence import Evidence, Stored

__all__ = ["Evidence", "Stored", "infer"]

_RECOGNISERS = (nibbles.bitsandbytes, nibbles.blocks, nibbles.down_columns, words.recognise, scaled.recognise)


def infer(evidence: Evidence) -> Stored:
    for recognise in _RECOGNISERS:
        if stored := recognise(evidence):
            return stored
    return Stored(None, None, ())
