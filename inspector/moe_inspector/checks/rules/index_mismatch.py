"""The index disagrees with the shards.

It cannot be read, lists a tensor that its shard does not hold, omits one, or names a file outside the folder; or
two shards hold the same tensor. A tensor that is only left out of the index is a warning, because engines read
whole shards.
"""

from collections.abc import Iterator

from moe_inspector.checks.scope import Scope
from moe_inspector.checks.wording import finding, listing
from moe_inspector.model.findings import Finding


def check(scope: Scope) -> Iterator[Finding]:
    for damage in scope.checkpoint.contents.damage:
        if damage.kind not in ("index", "unlisted"):
            continue
        tensors = f": {listing(sorted(damage.tensors), most=2)}" if damage.tensors else ""
        yield finding(
            "error" if damage.kind == "index" else "warning",
            scope.holders(damage.tensors),
            f"{damage.file} {damage.problem}{tensors}.",
            fix="Take the index and all shards from one export, or write the index again from the shards.",
        )
