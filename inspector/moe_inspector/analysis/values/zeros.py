"""Finding a matrix of zeros from its scales, so that only a suspect's codes are read."""

import numpy as np

from moe_inspector.analysis.values.ranges import Reader
from moe_inspector.analysis.values.scales import Scales

# Exporters clamp the scale of a block of zeros to an epsilon. auto-round's, 1e-5, is the largest for whole matrices.
_EPSILON = 1.1e-5
_PROBE_BYTES = 4096
_WITHOUT_SIGNS = {"fp4_e2m1": 0x77, "fp8_e4m3": 0x7F, "fp8_e5m2": 0x7F}
_MIDPOINTS = {2: 0xAA, 4: 0x88, 8: 0x80}


def is_suspect(scales: Scales) -> bool:
    """Blocks of zeros all get the same scale, whichever the exporter picks for them."""
    if scales.kind != "weight" or scales.lowest != scales.highest:
        return False
    return scales.count > 2 or scales.largest <= _EPSILON or scales.largest == 1


def weights_are_zero(reader: Reader, scales: Scales) -> bool:
    group = scales.group
    codes = group.part(group.storage.codes) if group.storage else None
    if codes is None:
        return False
    pieces = group.experts if group.experts and scales.expert is not None else 1
    span = reader.locate(group.name_of(scales.expert) + codes.suffix, (scales.expert or 0) % pieces, pieces)
    if span is None:
        return False
    # A healthy matrix gives itself away in its first bytes.
    middle = min(span.end, span.start + _PROBE_BYTES)
    for run in (span._replace(end=middle), span._replace(start=middle)):
        if not all(_hold_zeros(data, scales) for _, data in reader.stream([run])):
            return False
    return span.file not in reader.skipped


def _hold_zeros(data: memoryview, scales: Scales) -> bool:
    scheme, storage = scales.group.stored, scales.group.storage
    if scheme is None or storage is None:
        return False
    codes = np.frombuffer(data, np.uint8)
    is_offset = scheme.element == "nf4" or (scheme.integer and (scheme.zero_point or not storage.twos_complement))
    if not is_offset:
        return not (codes & _WITHOUT_SIGNS.get(scheme.element, 0xFF)).any()
    is_constant = bool((codes == codes[0]).all())
    is_midpoint = not scheme.zero_point and int(codes[0]) == _MIDPOINTS.get(scheme.bits)
    return is_constant and (is_midpoint or scales.largest <= _EPSILON)
