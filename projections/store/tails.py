"""The last stretch of a partition, fetched once for all that a process reads in it."""

import asyncio
from collections import deque

from mnemolog.projections.store.cache import Cache
from mnemolog.streams.log import Entry, Log, Partition

SHORT = 256
"""Up to this many entries, reading the log costs less than fetching a newer copy."""

_TAIL_BYTES = 2 * 2**20
_ENTRY_OVERHEAD_BYTES = 256


class Tail:
    """Holds every entry from `start` to `end`."""

    def __init__(self, log: Log, partition: Partition, start: int) -> None:
        self.start = self.end = start
        self._log = log
        self._partition = partition
        self._entries: deque[Entry] = deque()
        self._bytes = 0
        self._wanted = start
        self._ahead: dict[int, Entry] = {}
        """Our own appends, by offset, until the entries before them are here."""
        self._fetching = asyncio.Lock()

    async def read(self, start: int, end: int, prefix: bytes = b"") -> list[Entry] | None:
        """The entries of a range whose keys have a prefix, or None if it began too long ago."""
        self._wanted = max(self._wanted, end)
        while self.start <= start and self.end < end:
            async with self._fetching:  # whoever goes first fetches for all who wait
                if self.end < end:
                    await self._fetch()
        if start < self.start:
            return None
        found = []
        for entry in reversed(self._entries):
            if entry.offset < start:
                break
            if entry.offset < end and (entry.key or b"").startswith(prefix):
                found.append(entry)
        return found[::-1]

    def add_own(self, entry: Entry) -> None:
        """Take an entry that this process has appended. With no other writer, nothing is fetched."""
        if entry.offset == self.end:
            self._extend([entry], entry.offset + 1)
        elif 0 < entry.offset - self.end <= SHORT and _size(entry) <= _TAIL_BYTES // SHORT:
            self._ahead[entry.offset] = entry

    async def _fetch(self) -> None:
        end = self._wanted
        while self.end < end:
            batch = await self._log.read(self._partition, self.end, end)
            if batch.next > self.end:  # which our own appends may have moved meanwhile
                self._ahead = {at: own for at, own in self._ahead.items() if at >= batch.next}
                self._extend([e for e in batch.entries if e.offset >= self.end], batch.next)

    def _extend(self, entries: list[Entry], end: int) -> None:
        while end in self._ahead:
            entries.append(self._ahead.pop(end))
            end += 1
        self._entries += entries
        self._bytes += sum(map(_size, entries))
        self.end = end
        while self._bytes > _TAIL_BYTES:
            oldest = self._entries.popleft()
            self._bytes -= _size(oldest)
            self.start = oldest.offset + 1


def tail_for(log: Log, cache: Cache, partition: Partition, start: int, end: int) -> Tail | None:
    """A tail that can give this range after a short fetch at most."""
    tail: Tail | None = cache.get((Tail, partition))
    if tail and tail.start <= start and end - tail.end <= SHORT:
        return tail
    if end - start > SHORT:
        return None
    tail = Tail(log, partition, start)
    cache.put(cache.epoch, (Tail, partition), tail, _TAIL_BYTES, None)
    return tail


def add_own(cache: Cache, partition: Partition, entry: Entry) -> None:
    if tail := cache.get((Tail, partition)):
        tail.add_own(entry)


def _size(entry: Entry) -> int:
    return _ENTRY_OVERHEAD_BYTES + len(entry.value or b"")
