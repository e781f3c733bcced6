"""From faulty scales to findings."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from moe_inspector.analysis.values.scales import Scales
from moe_inspector.analysis.values.scan import Scan
from moe_inspector.checks.wording import finding, sentence, where
from moe_inspector.model.findings import Finding, Severity

Key = TypeVar("Key", bound=Hashable)
FIXES = {
    "weight": "Compare the shard's checksum with its source. If they agree, quantize these modules again.",
    "global": "Quantize these modules again, from weights that are finite and not all zero.",
    "input": "Calibrate again with data that reaches every expert, or use dynamic activation scales.",
}


def by_cause(scales: Iterable[Scales], cause: Callable[[Scales], Key | None]) -> list[tuple[Key, list[Scales]]]:
    """The scales that have a cause, gathered by it. Each stack is judged apart."""
    gathered: dict[tuple[str, Key], list[Scales]] = defaultdict(list)
    for each in scales:
        if (key := cause(each)) is not None:
            gathered[each.group.stack, key].append(each)
    return [(key, members) for (_, key), members in gathered.items()]


def share(faulty: Sequence[Scales], count: Callable[[Scales], int], state: str) -> str:
    """For example "3 of 512 weight scales are zero, first in model.layers.1.mlp.down_proj.weight_scale"."""
    bad, total, first = sum(map(count, faulty)), sum(each.count for each in faulty), faulty[0]
    amount = f"the {first.kind} scale is" if total == 1 else f"{bad:,} of {total:,} {first.kind} scales are"
    if bad == 1 < total:
        amount = f"1 of {total:,} {first.kind} scales is"
    return f"{amount} {state}, {'first ' * (len(faulty) > 1)}in {first.name}"


def blame(scan: Scan, severity: Severity, faulty: Sequence[Scales], problem: str, *, fix: str) -> Finding:
    experts: dict[str, set[int]] = defaultdict(set)
    for each in faulty:
        if each.expert is not None:
            experts[each.group.name].add(each.expert)
    groups = {each.group.name: each.group for each in faulty}
    ids = {name: tuple(sorted(experts[name])) for name in groups}
    # A stacked tensor is one module, but the message still names its experts.
    subject = where([replace(g, ids=ids[name]) for name, g in groups.items()], scan.checkpoint.architecture.experts)
    return finding(
        severity,
        [group.narrowed(ids[name]) if group.ids else group for name, group in groups.items()],
        sentence(f"{subject}: {problem}."),
        fix=fix,
        outcome="silent" if severity == "error" else None,
    )
