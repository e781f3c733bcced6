"""Many byte ranges in few reads, with a bounded number of bytes in memory."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from moe_inspector.model.errors import SourceError
from moe_inspector.model.progress import Progress, no_progress
from moe_inspector.sources.contents import Contents, Store

MAX_READ = 4 << 20
# Reading through a gap pays while that takes less time than another request would.
_DISK_GAP, _NETWORK_GAP = 4 << 10, 256 << 10


class Range(NamedTuple):
    file: str
    start: int
    end: int
    tag: int = 0


@dataclass(slots=True)
class _Read:
    file: str
    start: int
    end: int
    ranges: list[Range]


class Reader:
    """A shard that is damaged, or that fails once, is left alone and named in `skipped`."""

    def __init__(self, contents: Contents, store: Store) -> None:
        self._store = store
        self.skipped = {
            damage.file: f"it is {damage.kind}" for damage in contents.damage if damage.kind in ("missing", "damaged")
        }
        self._homes = {name: shard for shard in contents.shards for name in shard.entries}

    def locate(self, tensor: str, piece: int = 0, pieces: int = 1, tag: int = 0) -> Range | None:
        """Where a tensor lies, or one of several equal pieces of it."""
        shard = self._homes.get(tensor)
        if shard is None or shard.file in self.skipped or not (offsets := shard.entries[tensor].data_offsets):
            return None
        length = (offsets[1] - offsets[0]) // pieces
        start = shard.data_start + offsets[0] + piece * length
        return Range(shard.file, start, start + length, tag)

    def stream(self, ranges: Iterable[Range], progress: Progress = no_progress) -> Iterator[tuple[int, memoryview]]:
        """Each range's tag and bytes, a long range in several runs. Progress counts reads."""
        reads = _coalesce(ranges, _NETWORK_GAP if self._store.readers > 1 else _DISK_GAP)
        if reads:
            progress(0, len(reads))
        with closing(self._fetch_all(reads)) as results:
            for done, (read, data) in enumerate(zip(reads, results, strict=True), 1):
                view = memoryview(data)
                for each in read.ranges if data else ():
                    yield each.tag, view[each.start - read.start : each.end - read.start]
                progress(done, len(reads))

    def _fetch_all(self, reads: list[_Read]) -> Generator[bytes, None, None]:
        if self._store.readers == 1 or len(reads) == 1:
            yield from map(self._fetch, reads)
            return
        pool = ThreadPoolExecutor(self._store.readers)
        ahead: deque[Future[bytes]] = deque()
        try:
            for read in reads:
                ahead.append(pool.submit(self._fetch, read))
                if len(ahead) > self._store.readers:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _fetch(self, read: _Read) -> bytes:
        if read.file in self.skipped:
            return b""
        try:
            data = self._store.read(read.file, read.start, read.end - read.start)
        except OSError as error:
            problem = error.strerror or "it is gone"
        except SourceError as error:
            problem = str(error).rstrip(".")
        else:
            if len(data) == read.end - read.start:
                return data
            problem = "it ends early"
        self.skipped[read.file] = problem
        return b""


def _coalesce(ranges: Iterable[Range], gap: int) -> list[_Read]:
    reads: list[_Read] = []
    for file, first, last, tag in sorted(ranges):
        for start in range(first, last, MAX_READ):
            each = Range(file, start, min(last, start + MAX_READ), tag)
            read = reads[-1] if reads else None
            if read and read.file == file and 0 <= start - read.end <= gap and each.end - read.start <= MAX_READ:
                read.end = each.end
                read.ranges.append(each)
            else:
                reads.append(_Read(file, start, each.end, [each]))
    return reads
