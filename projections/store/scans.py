"""Walks a partition's records in log order, in bounded memory."""

from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mnemolog.projections.store import rows
from mnemolog.projections.store.shard import Snapshot
from mnemolog.projections.store.views import Views
from mnemolog.projections.store.where import Where
from mnemolog.streams.log import Log, Partition, batches
from mnemolog.streams.records import Record, changes

_WINDOW_OFFSETS = 65_536
_CHUNK_RECORDS = 2048
_CHUNK_BYTES = 8 * 2**20


class Chunk(NamedTuple):
    records: Sequence[Record]
    next: int


async def scan_view(
    views: Views,
    partition: Partition,
    where: Where,
    start: int,
    end: int,
    columns: Sequence[str] = rows.BODIES,
    limit: int = _CHUNK_RECORDS,
) -> AsyncIterator[Chunk]:
    """The selected rows from `start` until `end` or the view's position, whichever comes first."""
    while start < end:
        query = partial(
            _next_chunk, where=where, columns=columns, start=start, end=end, limit=limit
        )
        chunk = await views.read(partition, query, end)
        if chunk.next <= start:
            return
        yield chunk
        start = chunk.next


async def scan(
    log: Log,
    views: Views,
    partition: Partition,
    where: Where,
    start: int,
    end: int,
    columns: Sequence[str] = rows.BODIES,
) -> AsyncIterator[Chunk]:
    """The selected records up to `end`: from the view, then from the log where the view is behind."""
    async for chunk in scan_view(views, partition, where, start, end, columns):
        yield chunk
        start = chunk.next
    if start >= end:
        return
    viewed = views.shard(partition).known.state.position
    # The first copy of a later duplicate may lie between the view's position and `start`.
    holders: dict[str, str] = {}
    async for batch in batches(log, partition, min(start, viewed), end):
        records = [change.record for change in changes(batch.entries) if change.record]
        query = partial(Snapshot.holders, identities={record.identity for record in records})
        holders |= await views.read(partition, query, end)
        firsts = [r for r in records if holders.setdefault(r.identity, r.key) == r.key]
        if batch.next > start:
            yield Chunk([r for r in firsts if r.offset >= start and where.matches(r)], batch.next)


def _next_chunk(
    snapshot: Snapshot, where: Where, columns: Sequence[str], start: int, end: int, limit: int
) -> Chunk:
    # Rewritten fragments are out of log order, so offsets are sorted before any body is read.
    end = min(end, snapshot.state.position, start + _WINDOW_OFFSETS)
    if end <= start:
        return Chunk((), start)
    window = snapshot.table(where, ("offset", "size"), start, end).sort_by("offset")
    if not len(window):
        return Chunk((), end)
    fitting = int(np.searchsorted(np.cumsum(window["size"].to_numpy()), _CHUNK_BYTES))
    count = min(max(fitting, 1), limit)
    if count < len(window):
        end = window["offset"][count].as_py()
    return Chunk(snapshot.records(where, columns, start, end), end)
