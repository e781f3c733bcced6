"""Which files a repaired checkpoint has: its shards, configs and index, and what comes along from the source."""

import json
from collections.abc import Iterable
from contextlib import suppress
from posixpath import normpath
from typing import NamedTuple

from moe_inspector.model import SourceError
from moe_inspector.repairs.inputs import Inputs
from moe_inspector.repairs.packing import shard_task
from moe_inspector.repairs.record import RECORD_FILE
from moe_inspector.repairs.tasks import Copy, FileTask
from moe_inspector.sources.bundled import is_sample
from moe_inspector.sources.configs import CONFIG, SIDE_FILES, read_json
from moe_inspector.sources.contents import LOST, ByteRange, Json, Store
from moe_inspector.sources.files.copies import MISTRAL_CONFIG, MISTRAL_PREFIX
from moe_inspector.sources.files.foreign import format_of
from moe_inspector.sources.files.unfinished import is_partial
from moe_inspector.sources.header import read_shard
from moe_inspector.steps.edited import Edited
from moe_inspector.steps.shards import Layout, lay_out

_NAMES_OF_COPY = {"mistral": (MISTRAL_PREFIX, MISTRAL_CONFIG), "hf": ("model-", "model.safetensors")}
_OTHER_WEIGHTS = ("pytorch_model", MISTRAL_PREFIX, "model")
_LEAST_LINKED_BYTES = 64 << 20
"""For weights that are not the checkpoint's shards, such as those in a subfolder."""


class Inventory(NamedTuple):
    tasks: list[FileTask]
    left_out: dict[str, str]
    """The source's files that do not come along, each with the reason."""


def take_inventory(edited: Edited, inputs: Inputs) -> Inventory:
    layout, source, store = lay_out(edited), edited.source.contents, inputs.store("source")
    tasks = [
        _carried(shard.file, inputs, may_link=True) if shard.is_unchanged else shard_task(shard, edited, inputs)
        for shard in layout.shards
    ]
    documents = {
        name: config
        for name, config in edited.contents.configs.items()
        if json.dumps(config) != json.dumps(source.configs.get(name))  # As texts, since true == 1 and NaN != NaN.
    }
    if layout.new_index:
        documents[layout.new_index] = _index(layout, edited, store)
    tasks += [json_task(name, document) for name, document in documents.items()]
    settled = {
        normpath(name)
        for name in (RECORD_FILE, *(shard.file for shard in source.shards), *(task.name for task in tasks))
    }
    is_edited = (
        bool(documents)
        or source.configs.keys() != edited.contents.configs.keys()
        or not all(shard.is_unchanged for shard in layout.shards)
    )
    left_out = {}
    for name in sorted(inputs.sizes.keys() - settled):
        size = inputs.sizes[name]
        if size is None:
            left_out[name] = "it cannot be read"
        elif is_partial(name):
            left_out[name] = "it is an unfinished download"
        elif is_edited and (reason := _why_stale(name, edited, store)):
            left_out[name] = reason
        else:
            is_weights = name.endswith(".safetensors") or format_of(name) is not None
            tasks.append(_carried(name, inputs, may_link=is_weights and size >= _LEAST_LINKED_BYTES))
    return Inventory(tasks, left_out)


def json_task(name: str, document: Json) -> FileTask:
    data = (json.dumps(document, indent=2) + "\n").encode()
    return FileTask(name, len(data), data)


def _carried(name: str, inputs: Inputs, *, may_link: bool) -> FileTask:
    store, stamps = inputs.store("source"), inputs.use([("source", name)])
    size = inputs.sizes.get(name) or store.head(name, 1).file_size  # An index may name a shard as ./name.
    whole = Copy(0, "source", ByteRange(name, 0, size))
    # Through a link, an edit of the result would change the installed sample.
    twin = store.path_of(name) if may_link and not is_sample(inputs.contents["source"].label) else None
    return FileTask(name, size, copies=[whole], stores=inputs.stores, stamps=stamps, twin=twin)


def _index(layout: Layout, edited: Edited, store: Store) -> Json:
    old: Json = {}
    with suppress(SourceError):
        old = read_json(store, index) if (index := edited.source.contents.index) else {}
    tables: dict[str, Json] = {key: value for key, value in old.items() if isinstance(value, dict)}
    metadata, listed = tables.get("metadata", {}), tables.get("weight_map", {})
    files = {name: shard.file for shard in layout.shards for name in shard.tensors}
    # A tensor that is listed but nowhere stored stays listed until a step drops it, or its loss would be hidden.
    files |= {
        name: listed[name] for name, entry in edited.contents.tensors.items() if entry.dtype == LOST and name in listed
    }
    total = layout.bytes_to_write + layout.bytes_linked
    return old | {"metadata": metadata | {"total_size": total}, "weight_map": dict(sorted(files.items()))}


def _why_stale(name: str, edited: Edited, store: Store) -> str | None:
    """Why an engine that found this file beside the repaired ones could load something unrepaired."""
    source = edited.source.contents
    if "/" in name or name == source.index:
        return None
    if name.lower() in (CONFIG, *SIDE_FILES):
        before, after = source.configs.get(name.lower()), edited.contents.configs.get(name.lower())
        return None if json.dumps(before) == json.dumps(after) else "a step removes or replaces it"
    if source.other_copy and name.startswith(_NAMES_OF_COPY[source.other_copy.format]):
        is_copy = True
    elif name.endswith(".safetensors"):
        if (shard := read_shard(store, name)[0]) is None:
            return "it is damaged, and no shard of the checkpoint"
        # A draft or a file of scales that the index does not name has modules of its own, and comes along.
        is_copy = 2 * len(_modules(shard.entries) & _modules(source.tensors)) > len(_modules(shard.entries))
    else:
        is_copy = name.startswith(_OTHER_WEIGHTS) and (name.endswith(".index.json") or format_of(name) is not None)
    return "it belongs to another copy of the weights, which is not repaired" if is_copy else None


def _modules(tensors: Iterable[str]) -> set[str]:
    return {name.rpartition(".")[0] for name in tensors}
