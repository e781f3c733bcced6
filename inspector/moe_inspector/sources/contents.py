"""The records that opening a source produces, whether it is a folder, a Hub repository or a snapshot."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Protocol, Self

from msgspec import DecodeError, Meta, Struct, json

from moe_inspector.model import DTYPE_BITS, SourceError

Json = dict[str, Any]
Size = Annotated[int, Meta(ge=0, le=2**63 - 1)]
TOOL_FOLDERS = frozenset({".git", ".cache", ".huggingface", "__pycache__"})
"""Folders in which tools keep their own state. They are no part of a checkpoint."""
_MAX_STATE_BYTES = 4096
GONE = "gone"
"""The stamp of a file that is not there."""
LOST = "?"
"""The dtype of a tensor that the index names, but whose header cannot be read."""


class Entry(Struct, gc=False):
    """A tensor's entry in a safetensors header."""

    dtype: str = LOST
    shape: Annotated[tuple[Size, ...], Meta(max_length=32)] | None = None
    data_offsets: tuple[Size, Size] | None = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape or ()) * DTYPE_BITS.get(self.dtype, 0) // 8


class _State(Struct):
    shape: tuple[Size, Size]


class Damage(Struct, frozen=True):
    """A fault in the files themselves."""

    kind: Literal["missing", "damaged", "index", "unlisted"]
    file: str
    problem: str
    """The rest of a sentence that starts with the file's name."""
    tensors: tuple[str, ...] = ()


class OtherCopy(Struct, frozen=True):
    """The set of weights that was not read, where a folder has both Hugging Face's and Mistral's own."""

    format: Literal["hf", "mistral"]
    """As the engines' --load-format calls it."""
    file: str
    """Its index, or without one its first shard."""
    present: int
    missing: int
    """How many of its shards are there, and how many are not."""


class Chunk(NamedTuple):
    """Bytes read from a file, with the size of the whole file."""

    data: bytes
    file_size: int


class Data(Protocol):
    """Files that can be read in part. Methods raise FileNotFoundError for a file that is not there."""

    readers: int
    """How many reads are worth running at once."""

    def path_of(self, name: str) -> Path | None:
        """Where the file lies on this machine, if it does."""

    def is_remote(self, name: str) -> bool:
        """Whether each read of this file is a request that counts against a rate limit."""

    def read(self, name: str, start: int, length: int) -> bytes:
        """Up to `length` bytes of tensor data."""


class Store(Data, Protocol):
    """All of a source's files."""

    def names(self) -> list[str]:
        """The files at the top level."""

    def find(self, pattern: str) -> list[str]:
        """The files that match a glob, which may reach into subfolders."""

    def sizes(self) -> dict[str, int | None]:
        """Every file at any depth, with its size. That is None for what cannot be read, such as a broken link."""

    def stamp(self, name: str) -> str:
        """A text that changes when the file does."""

    def head(self, name: str, length: int) -> Chunk:
        """The first `length` bytes of a file, or else what was kept of it."""

    def keep(self, name: str, head: Chunk) -> None:
        """Offer a config or a header for caching. Only what has been parsed and found sound is offered."""


class ByteRange(NamedTuple):
    """A range of bytes in a shard. All tensor data is read through its `read` method."""

    file: str
    start: int
    end: int

    def read(self, store: Data, tensor: str = "its tensors") -> bytes:
        try:
            data = store.read(self.file, self.start, self.end - self.start)
        except OSError as error:
            raise cannot_read(self.file, error) from error
        if len(data) != self.end - self.start:
            raise SourceError(f"{self.file} ends before the data of {tensor}. Download it again.")
        return data

    def read_writable(self, store: Data, tensor: str) -> bytearray:
        """The same bytes, for torch to use as they are. From a disk they are read in place, with no copy."""
        path = store.path_of(self.file)
        with suppress(OSError):
            if path is not None and path.is_file() and path.stat().st_size >= self.end:
                with path.open("rb") as file:
                    file.seek(self.start)
                    if file.readinto(data := bytearray(self.end - self.start)) == len(data):
                        return data
        return bytearray(self.read(store, tensor))  # It says what is wrong.


def cannot_read(file: str, error: OSError) -> SourceError:
    return SourceError(f"{file} cannot be read: {error.strerror or 'it is gone'}.")


class Shard(NamedTuple):
    """One safetensors file's header."""

    file: str
    data_start: int
    entries: dict[str, Entry]


@dataclass(kw_only=True)
class Contents:
    """The configs and tensor headers of a source, as they are in its files and before any interpretation."""

    label: str
    configs: dict[str, Json]
    """config.json and the side files, by file name."""
    tensors: dict[str, Entry] = field(default_factory=dict)
    damage: list[Damage] = field(default_factory=list)
    partial: bool = False
    """Whether there may be more tensors whose names we do not know. If so, none can be reported as missing."""
    note: str | None = None
    """A remark for the user about the source, such as that it is an offline copy."""
    other_copy: OtherCopy | None = None
    store: Store | None = None
    shards: list[Shard] = field(default_factory=list)
    index: str | None = None
    """The name of the index, if there is one."""
    stamps: dict[str, str] = field(default_factory=dict)
    """The store's stamp for each shard, from just before its header was read."""
    stated_shapes: dict[str, tuple[int, int]] = field(default_factory=dict)
    address: str | None = field(default=None, init=False)
    """A source that opens the same again from any folder, with its revision.

    None for what was pasted or uploaded, and for an edited copy: `dataclasses.replace` leaves this field behind.
    """

    def found_at(self, address: str) -> Self:
        self.address = address
        return self

    def with_note(self, note: str | None) -> Self:
        self.note = " ".join(filter(None, [self.note, note])) or None
        return self

    def stated_shape(self, tensor: str) -> tuple[int, int] | None:
        """The weight shape that a bitsandbytes quant_state tensor records, or None if it cannot be read.

        These small JSON tensors are the only tensor data that is read when a source is opened.
        """
        is_small = math.prod(self.tensors[tensor].shape or ()) <= _MAX_STATE_BYTES
        if tensor not in self.stated_shapes and is_small and self.store and (place := self.locate(tensor)):
            with suppress(SourceError, DecodeError, UnicodeDecodeError, RecursionError):
                self.stated_shapes[tensor] = json.decode(place.read(self.store), type=_State).shape
        return self.stated_shapes.get(tensor)

    @property
    def unreadable(self) -> dict[str, str]:
        """The shards whose data cannot be trusted, each with the reason."""
        return {each.file: f"it is {each.kind}" for each in self.damage if each.kind in ("missing", "damaged")}

    def changed_shards(self) -> list[str]:
        """The shards that are no longer as they were when their headers were read. One that is gone gives no values."""
        store = self.store
        return [file for file, stamp in self.stamps.items() if store and store.stamp(file) not in (stamp, GONE)]

    @cached_property
    def _homes(self) -> dict[str, Shard]:
        return {name: shard for shard in self.shards for name in shard.entries}

    def locate(self, tensor: str, piece: int = 0, pieces: int = 1) -> ByteRange | None:
        """The byte range of a tensor, or of one of its `pieces` equal slices. None if its shard cannot be read."""
        shard = self._homes.get(tensor)
        if shard is None or not (offsets := shard.entries[tensor].data_offsets):
            return None
        length = (offsets[1] - offsets[0]) // pieces
        start = shard.data_start + offsets[0] + piece * length
        return ByteRange(shard.file, start, start + length)
