"""The rows that a search runs over, with their vectors, kept in memory between searches."""

import asyncio
from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from cachetools import TTLCache

from mnemolog.projections.record_sets import RecordSet, size_in_memory
from mnemolog.projections.store import rows
from mnemolog.projections.store.growth import grown
from mnemolog.projections.store.shard import Snapshot
from mnemolog.projections.store.views import Views
from mnemolog.projections.store.where import Where
from mnemolog.streams.log import EPISODES, Log, Offsets, Partition, partition_of, partitions
from mnemolog.streams.records import Record

_CACHE_BYTES = 1024 * 2**20
_SIZE = attrgetter("size")
_FLEET_ROWS = 100_000
"""Of events chosen by neither user nor thread, such as all of an agent's, the newest so many."""
_TAIL_ROWS = 2048
_TAIL_STEP_ROWS, _TAIL_STEP_BYTES = 512, 32 * 2**20
_TAIL_BYTES = 16 * 2**20


class _Part(NamedTuple):
    """What one shard contributes."""

    revision: str = ""
    position: int = 0
    records: Sequence[Record] = ()


class _WorkingSet(NamedTuple):
    parts: dict[Partition, _Part]
    records: RecordSet
    size: int


class _Tail(NamedTuple):
    """All of a shard's rows between two offsets: read once, they extend every working set."""

    revision: str = ""
    start: int = 0
    end: int = 0
    fragments: frozenset[int] = frozenset()
    records: Sequence[Record] = ()
    size: int = 0

    def extends(self, part: _Part) -> bool:
        return part.revision == self.revision and self.start <= part.position <= self.end

    def extended(self, part: _Part, where: Where) -> _Part:
        first = bisect_left(self.records, part.position, key=lambda record: record.offset)
        new = list(filter(where.matches, self.records[first:]))
        return _Part(self.revision, self.end, [*part.records, *new] if new else part.records)


class WorkingSets:
    def __init__(self, log: Log, views: Views, lifetime_s: float) -> None:
        self._log = log
        self._views = views
        self.cache: TTLCache[object, Any] = TTLCache(_CACHE_BYTES, lifetime_s, getsizeof=_SIZE)
        """Working sets by topic and selection, and tails by partition."""

    def clear(self) -> None:
        """Reads under way hold on to the old cache, so they cannot put back what was purged."""
        self.cache.clear()
        self.cache = TTLCache(_CACHE_BYTES, self.cache.ttl, getsizeof=_SIZE)

    async def read(self, topic: str, where: Where, ends: Offsets) -> RecordSet:
        """The selected rows as the views have them now, including those that no read may show.

        While no row goes, the records of one answer begin with those of the one before.
        """
        cache, key = self.cache, (topic, where.terms)
        known: _WorkingSet = cache.get(key) or _WorkingSet(
            dict.fromkeys(self._partitions(topic, where), _Part()), RecordSet(), 1024
        )
        whole = topic != EPISODES or where.values("owner") or where.values("group")
        limit = None if whole else _FLEET_ROWS // len(known.parts)
        parts, stale = dict(known.parts), []
        for partition, part in known.parts.items():
            revision = self._views.shard(partition).known.state.revision
            if part.position >= ends[partition] and part.revision == revision:
                continue
            tail = cache.get(partition, _Tail())
            if tail.end >= ends[partition] and tail.revision == revision and tail.extends(part):
                parts[partition] = tail.extended(part, where)
            else:
                stale.append(partition)
        if stale:
            fresh = (self._refresh(p, where, parts[p], ends[p], limit) for p in stale)
            parts.update(zip(stale, await asyncio.gather(*fresh), strict=True))
        for partition, part in parts.items():
            if limit is not None and len(part.records) > limit:
                parts[partition] = part._replace(records=part.records[-limit:])
        working = _grown(known, parts)
        if working.size <= _CACHE_BYTES:
            cache[key] = working
        return working.records

    async def _refresh(
        self, partition: Partition, where: Where, part: _Part, end: int, limit: int | None
    ) -> _Part:
        cache = self.cache
        known = cache.get(partition, _Tail())
        part, tail = await self._views.read(
            partition, partial(_refresh, where, part, known, limit), end
        )
        if tail is not known:
            cache[partition] = tail
        return part

    def _partitions(self, topic: str, where: Where) -> list[Partition]:
        if (groups := where.values("group")) is not None:
            return sorted({partition_of(self._log, topic, group) for group in groups})
        return partitions(self._log, topic)


def _grown(known: _WorkingSet, parts: dict[Partition, _Part]) -> _WorkingSet:
    added: list[Record] = []
    for partition, before in known.parts.items():
        now = parts[partition].records
        if now is before.records:
            continue
        if list(now[: len(before.records)]) != list(before.records):
            records = RecordSet([record for part in parts.values() for record in part.records])
            return _WorkingSet(parts, records, size_in_memory(records))
        added += now[len(before.records) :]
    if not added:
        return known._replace(parts=parts)
    size = known.size + size_in_memory(RecordSet(added))
    return _WorkingSet(parts, grown(known.records, added, 0), size)


def _refresh(
    where: Where, part: _Part, tail: _Tail, limit: int | None, snapshot: Snapshot
) -> tuple[_Part, _Tail]:
    state = snapshot.state
    part = part if part.revision == state.revision else _Part()
    if part.position >= state.position:
        return part, tail
    tail = _followed(tail, snapshot)
    if tail.extends(part):
        return tail.extended(part, where), tail
    start = part.position if limit is None else _newest(snapshot, where, part.position, limit)
    new = snapshot.records(where, rows.EVERYTHING, start)
    return _Part(
        state.revision, state.position, [*part.records, *new] if new else part.records
    ), tail


def _newest(snapshot: Snapshot, where: Where, start: int, count: int) -> int:
    """The offset at which the last `count` selected rows begin."""
    offsets = snapshot.table(where, ("offset",), start)["offset"].to_numpy()
    return int(np.sort(offsets)[-count]) if len(offsets) > count else start


def _followed(tail: _Tail, snapshot: Snapshot) -> _Tail:
    """After a removal, or a step too large to be worth reading for everybody, it starts anew."""
    state = snapshot.state
    if tail.revision == state.revision and tail.end >= state.position:
        return tail
    fragments = {fragment.fragment_id: fragment for fragment in snapshot.dataset.get_fragments()}
    empty = _Tail(state.revision, state.position, state.position, frozenset(fragments))
    if tail.revision != state.revision or state.position - tail.end > _TAIL_STEP_ROWS:
        return empty
    unseen = [fragment for id, fragment in fragments.items() if id not in tail.fragments]
    files = (file for fragment in unseen for file in fragment.metadata.files)
    if sum(file.file_size_bytes or 0 for file in files) > _TAIL_STEP_BYTES:
        return empty
    new = snapshot.records_in(unseen, tail.end)
    records, size = [*tail.records, *new], tail.size + size_in_memory(RecordSet(new))
    start = tail.start
    while records and (len(records) > _TAIL_ROWS or size > _TAIL_BYTES):
        start = records[len(records) // 2].offset + 1
        records = records[len(records) // 2 + 1 :]
        size = size_in_memory(RecordSet(records))
    return empty._replace(start=start, records=records, size=size)
