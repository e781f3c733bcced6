"""What opening a source yields, wherever it lives."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple, Protocol

from msgspec import DecodeError, Meta, Struct, json

from moe_inspector.model.errors import NoWeights, SourceError, no_weights

Json = dict[str, Any]
Size = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_MAX_STATE_BYTES = 4096
LOST = "?"
"""The dtype of a tensor that the index names, but whose header cannot be read."""


class Entry(Struct, gc=False):
    """A tensor's line in a safetensors header."""

    dtype: str = LOST
    shape: Annotated[tuple[Size, ...], Meta(max_length=32)] | None = None
    data_offsets: tuple[Size, Size] | None = None


class _State(Struct):
    shape: tuple[Size, Size]


class Damage(Struct, frozen=True):
    """A fault in the files themselves."""

    kind: Literal["missing", "damaged", "index", "unlisted"]
    file: str
    problem: str
    """The rest of a sentence that starts with the file's name."""
    tensors: tuple[str, ...] = ()


class Chunk(NamedTuple):
    data: bytes
    file_size: int


class Store(Protocol):
    """Files that can be read in part. Methods raise FileNotFoundError for a file that is not there."""

    readers: int
    """How many reads are worth running at once."""

    def names(self) -> list[str]:
        """The files at the top level."""

    def peek(self, name: str, start: int, length: int) -> Chunk:
        """Up to `length` bytes of a config or a header, which a store may cache."""

    def read(self, name: str, start: int, length: int) -> bytes:
        """Up to `length` bytes of tensor data."""


class Shard(NamedTuple):
    file: str
    data_start: int
    entries: dict[str, Entry]


@dataclass(kw_only=True)
class Contents:
    label: str
    configs: dict[str, Json]
    """config.json and the side files, by file name."""
    tensors: dict[str, Entry] = field(default_factory=dict)
    damage: list[Damage] = field(default_factory=list)
    partial: bool = False
    """Other tensors may exist whose names we do not know, so nothing can be called missing."""
    note: str | None = None
    """What the user should know about where this came from."""
    store: Store | None = None
    shards: list[Shard] = field(default_factory=list)
    stated_shapes: dict[str, tuple[int, int]] = field(default_factory=dict)

    def stated_shape(self, tensor: str) -> tuple[int, int] | None:
        """The shape in one of bitsandbytes' small JSON tensors, the only data that opening reads."""
        if tensor not in self.stated_shapes and math.prod(self.tensors[tensor].shape or ()) <= _MAX_STATE_BYTES:
            with suppress(NoWeights, SourceError, DecodeError, UnicodeDecodeError, RecursionError):
                self.stated_shapes[tensor] = json.decode(self.read(tensor), type=_State).shape
        return self.stated_shapes.get(tensor)

    def read(self, tensor: str, *, piece: int = 0, pieces: int = 1) -> bytes:
        """A tensor's bytes, or one of several equal pieces of them."""
        if self.store is None or not self.shards:
            raise no_weights(self.label)
        entry = self.tensors[tensor]
        shard = next((shard for shard in self.shards if shard.entries.get(tensor) is entry), None)
        if shard is None or entry.data_offsets is None:
            raise SourceError(f"{tensor} cannot be read: its shard is missing or damaged.")
        start, end = entry.data_offsets
        length = (end - start) // pieces
        try:
            data = self.store.read(shard.file, shard.data_start + start + piece * length, length)
        except OSError as error:
            raise SourceError(f"{shard.file} cannot be read: {error.strerror or 'it is gone'}.") from error
        if len(data) != length:
            raise SourceError(f"{shard.file} ends before the data of {tensor}. Download it again.")
        return data
