"""A consumer carries one partition to one processor: in order, with no gaps, until it is done."""

import asyncio
from collections import deque
from collections.abc import Sequence
from typing import Protocol

from mnemolog.streams.log import Batch, Entry, Log, Partition

_BATCH_BYTES = 2**20
"""Bounds the time that one step can take, so that a slow one can be told from a stuck one."""
_OFFERED_BYTES = 2 * 2**20
"""A consumer that is further behind reads the log itself, and so holds up no other."""


class Handler(Protocol):
    async def position(self) -> int:
        """The offset to go on from, as stored with the processor's own results."""

    async def process(self, start: int, batch: Batch) -> None:
        """Take the batch in, then move the position from `start` to `batch.next`."""


class PartitionConsumer:
    """Only the processor's stored position says what has been done.

    Entries offered by Faust are used as far as they continue from that position without a gap.
    A gap may be compaction, a rebalance or a view that was thrown away; the consumer does not guess,
    and reads that stretch from the log itself.
    """

    def __init__(self, log: Log, partition: Partition, handler: Handler) -> None:
        self.partition = partition
        self.position = -1
        self.wanted = asyncio.Event()
        self._log = log
        self._handler = handler
        self._goal = 0
        self._offered: deque[Entry] = deque()
        self._offered_bytes = 0
        self._closed = False
        self._moved = asyncio.Event()

    @property
    def idle(self) -> bool:
        return self.position >= self._goal

    def aim(self, end: int) -> None:
        self._goal = max(self._goal, end)
        self.wanted.set()

    def offer(self, entries: Sequence[Entry]) -> None:
        if self._offered_bytes < _OFFERED_BYTES:
            self._offered += entries
            self._offered_bytes += sum(map(_size, entries))
        self.aim(max(entry.offset for entry in entries) + 1)

    async def reached(self, end: int) -> None:
        """Return at this position, or once the partition has gone to another worker."""
        while self.position < end and not self._closed:
            self.aim(end)
            self._moved.clear()
            await self._moved.wait()

    async def step(self) -> bool:
        """Process one batch. False means that there was nothing to do."""
        start = await self._handler.position()
        self._move_to(start)
        if start >= self._goal:
            return False
        batch = self._continuation(start)
        if not batch.entries:
            batch = await self._log.read(self.partition, start, self._goal)
        await self._handler.process(start, batch)
        self._move_to(await self._handler.position())
        return True

    def close(self) -> None:
        self._closed = True
        self._moved.set()

    def _move_to(self, position: int) -> None:
        if position != self.position:
            self.position = position
            self._moved.set()
        while self._offered and self._offered[0].offset < position:
            self._offered_bytes -= _size(self._offered.popleft())

    def _continuation(self, start: int) -> Batch:
        run: list[Entry] = []
        size = 0
        for entry in self._offered:
            if entry.offset > start + len(run) or size >= _BATCH_BYTES:
                break
            if entry.offset == start + len(run):
                run.append(entry)
                size += len(entry.value or b"")
        return Batch(run, start + len(run))


def _size(entry: Entry) -> int:
    return 256 + len(entry.value or b"")
