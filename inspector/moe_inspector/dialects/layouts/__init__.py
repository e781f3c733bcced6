"""The stored scheme, inferred from headers. The config only breaks ties that headers cannot."""

from moe_inspector.dialects.layouts import scaled
from moe_inspector.dialects.layouts.evidence import Evidence, Stored

__all__ = ["Evidence", "Stored", "infer"]

_RECOGNISERS = (scaled.recognise,)


def infer(evidence: Evidence) -> Stored:
    for recognise in _RECOGNISERS:
        if stored := recognise(evidence):
            return stored
    return Stored(None, None, ())
