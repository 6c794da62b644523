"""The rows that a search runs over, with their vectors, kept in memory between searches."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from cachetools import TTLCache

from mnemolog.projections.record_sets import RecordSet, size_in_memory
from mnemolog.projections.store import rows
from mnemolog.projections.store.shard import Snapshot
from mnemolog.projections.store.views import Views
from mnemolog.projections.store.where import Where
from mnemolog.streams.log import Log, Offsets, Partition, partition_of, partitions
from mnemolog.streams.records import Record

_CACHE_BYTES = 1024 * 2**20


class _Part(NamedTuple):
    """What one shard contributes."""

    revision: str = ""
    position: int = 0
    records: Sequence[Record] = ()


class _WorkingSet(NamedTuple):
    parts: dict[Partition, _Part]
    records: RecordSet


class WorkingSets:
    def __init__(self, log: Log, views: Views, lifetime_s: float) -> None:
        self._log = log
        self._views = views
        self.cache: TTLCache[tuple[str, Where], _WorkingSet] = TTLCache(
            _CACHE_BYTES, lifetime_s, getsizeof=lambda known: known.records.folded(size_in_memory)
        )

    async def read(self, topic: str, where: Where, ends: Offsets) -> RecordSet:
        """The selected rows as the views have them now, including those that no read may show."""
        known = self.cache.get((topic, where)) or _WorkingSet({}, RecordSet())
        parts = dict(known.parts)
        stale = {}
        for partition in self._partitions(topic, where):
            part = parts.setdefault(partition, _Part())
            revision = self._views.shard(partition).known.state.revision
            if part.position < ends[partition] or part.revision != revision:
                query = partial(_refresh, where, part)
                stale[partition] = self._views.read(partition, query, ends[partition])
        fresh = (
            dict(zip(stale, await asyncio.gather(*stale.values()), strict=True)) if stale else {}
        )
        changed = any(part.records is not parts[name].records for name, part in fresh.items())
        parts |= fresh
        records = known.records
        if changed:
            records = RecordSet([record for part in parts.values() for record in part.records])
        if records.folded(size_in_memory) <= _CACHE_BYTES:
            self.cache[topic, where] = _WorkingSet(parts, records)
        return records

    def _partitions(self, topic: str, where: Where) -> set[Partition]:
        if (groups := where.values("group")) is not None:
            return {partition_of(self._log, topic, group) for group in groups}
        return set(partitions(self._log, topic))


def _refresh(where: Where, part: _Part, snapshot: Snapshot) -> _Part:
    state = snapshot.state
    kept = part if part.revision == state.revision else _Part()
    if kept.position >= state.position:
        return kept
    new = snapshot.records(where, rows.EVERYTHING, kept.position)
    return _Part(state.revision, state.position, [*kept.records, *new] if new else kept.records)
