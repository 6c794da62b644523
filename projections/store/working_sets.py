"""The rows that a search runs over, with their vectors, kept in memory between searches.

A set is loaded from the views, and then follows the log, which costs a fraction of opening a table's
next version. Where only the views can tell what a stretch of the log leaves, it waits for them.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mnemolog.projections.record_sets import RecordSet, size_in_memory
from mnemolog.projections.store import rows
from mnemolog.projections.store.cache import Cache
from mnemolog.projections.store.deltas import grown
from mnemolog.projections.store.shard import TableVersion
from mnemolog.projections.store.tails import tail_for
from mnemolog.projections.store.views import Views
from mnemolog.projections.store.where import Where
from mnemolog.streams.log import EPISODES, Log, Offsets, Partition, partition_of, partitions
from mnemolog.streams.records import Record, changes, may_remove

_FLEET_ROWS = 100_000
"""Of events chosen by neither user nor thread, such as all of an agent's, the newest so many."""
_KEEP_AGAIN_S = 1
"""How often a set that is in use and has not changed renews its place in the cache."""

GiveVectors = Callable[[Sequence[Record]], Awaitable[bool]]
"""Says whether it could."""


class _Part(NamedTuple):
    """What one shard contributes."""

    revision: str = ""
    position: int = 0
    records: Sequence[Record] = ()
    awaits_vectors: bool = False
    table: str = ""
    holders: dict[str, str] | None = None
    """The key that has each identity, once needed. It only grows, so later parts share it."""

    def extended(self, new: Sequence[Record], position: int) -> "_Part":
        if self.holders is not None:
            self.holders.update((record.identity, record.key) for record in new)
        return self._replace(
            position=position,
            records=[*self.records, *new] if new else self.records,
            awaits_vectors=self.awaits_vectors or any(record.awaits_vectors for record in new),
        )

    def first_copies(self, new: Sequence[Record]) -> tuple["_Part", list[Record]]:
        holders = self.holders or {record.identity: record.key for record in self.records}
        firsts = {r.key: r for r in new if holders.setdefault(r.identity, r.key) == r.key}
        return self._replace(holders=holders), list(firsts.values())


class _WorkingSet(NamedTuple):
    parts: dict[Partition, _Part]
    records: RecordSet
    size: int
    kept_at: float = -math.inf


class WorkingSets:
    def __init__(self, log: Log, views: Views, cache: Cache, give_vectors: GiveVectors) -> None:
        self._log = log
        self._views = views
        self._cache = cache
        self._give_vectors = give_vectors

    async def read(self, topic: str, where: Where, ends: Offsets, in_passing: bool) -> RecordSet:
        """The selected rows, at least as far as the views have them, with those that no read may show.

        While no row goes, the records of one answer begin with those of the one before.
        """
        cache, epoch, key = self._cache, self._cache.epoch, (topic, self._log.epoch, where.terms)
        known: _WorkingSet = cache.get(key) or _WorkingSet(
            dict.fromkeys(self._partitions(topic, where), _Part()), RecordSet(), 1024
        )
        parts, now = dict(known.parts), time.monotonic()
        stale = [p for p, part in parts.items() if part.position < ends[p] or self._is_due(p, part)]
        if not stale and now - known.kept_at < _KEEP_AGAIN_S:
            return known.records
        whole = topic != EPISODES or where.values("owner") or where.values("group")
        limit = None if whole else _FLEET_ROWS // len(known.parts)
        fresh = [self._advance(p, where, parts[p], ends[p], limit) for p in stale]
        if len(fresh) == 1:
            parts[stale[0]] = await fresh[0]
        elif fresh:
            parts.update(zip(stale, await asyncio.gather(*fresh), strict=True))
        for partition, part in parts.items():
            if limit is not None and len(part.records) > limit:
                parts[partition] = part._replace(records=part.records[-limit:])
        working = _grown(known, parts)._replace(kept_at=now)
        cache.put(epoch, key, working, working.size, working.records.records, in_passing=in_passing)
        return working.records

    def _is_due(self, partition: Partition, part: _Part) -> bool:
        """Whether the view may have what the log cannot give."""
        revision = self._views.shard(partition).known.state.revision
        return part.revision != revision or part.awaits_vectors

    async def _advance(
        self, partition: Partition, where: Where, part: _Part, end: int, limit: int | None
    ) -> _Part:
        may_follow = part.revision and not self._is_due(partition, part)
        if may_follow and (followed := await self._followed(partition, where, part, end)):
            return followed
        part = await self._views.read(partition, partial(_refresh, where, part, limit), end)
        return await self._followed(partition, where, part, end) or part

    async def _followed(
        self, partition: Partition, where: Where, part: _Part, end: int
    ) -> _Part | None:
        """None if the log has gone too far since, or has done more than add what is plain to see."""
        # Even with nothing to read, so that there is a tail by the time that there is.
        tail = tail_for(self._log, self._cache, partition, part.position, end)
        if part.position >= end:
            return part
        entries = await tail.read(part.position, end) if tail else None
        if entries is None or any(map(may_remove, entries)):
            return None
        # Copies share their stream and their owner, but a first copy may lack the marks of a later.
        whose = Where(tuple(term for term in where.terms if term[0] in ("group", "owner")))
        new = [r for _, r in changes(whose.among(entries)) if r and whose.matches(r)]
        if not whose.terms and any(map(where.matches, new)):
            return None
        if not (new and whose.terms):
            return part._replace(position=end)
        if [column for column, _ in where.terms] != ["group"]:  # or it has them all itself
            revision, holders = await self._views.read(partition, partial(_holders, new), 0)
            if revision != part.revision:
                return None
            new = [r for r in new if holders.get(r.identity, r.key) == r.key]
        part, new = part.first_copies(new)
        new = list(filter(where.matches, new))
        return part.extended(new, end) if await self._give_vectors(new) else None

    def _partitions(self, topic: str, where: Where) -> list[Partition]:
        if (streams := where.values("group")) is not None:
            return sorted({partition_of(self._log, topic, stream) for stream in streams})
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
        return _WorkingSet(parts, known.records, known.size)
    size = known.size + size_in_memory(RecordSet(added))
    return _WorkingSet(parts, grown(known.records, added, 0), size)


def _refresh(where: Where, part: _Part, limit: int | None, version: TableVersion) -> _Part:
    state = version.state
    if version.dataset is None:
        return _Part()
    if part.revision != state.revision:
        part = _survivors(part if limit is None else _Part(), where, version)
    if (start := part.position) < state.position:
        start = start if limit is None else _newest(version, where, start, limit)
        part = part.extended(version.records(where, rows.EVERYTHING, start), state.position)
    return _with_late_vectors(part, version) if part.awaits_vectors else part


def _holders(records: Sequence[Record], version: TableVersion) -> tuple[str, dict[str, str]]:
    """What remains of an erased event has its identity and no owner, so only the view has it."""
    return version.state.revision, version.holders({record.identity for record in records})


def _survivors(part: _Part, where: Where, version: TableVersion) -> _Part:
    """After rows have gone. Those of others cost one narrow query, and nothing is folded again."""
    state, table = version.state, version.dataset.uri
    if part.table != table or part.position > state.position:
        return _Part(state.revision, table=table)
    held = {(record.offset, record.timestamp): record for record in part.records}
    stored = version.table(where, ("offset", "timestamp"), 0, part.position).sort_by("offset")
    versions = list(zip(*stored.to_pydict().values(), strict=True))
    if versions == list(held):
        return part._replace(revision=state.revision, holders=None)
    rewritten = version.records_at([own[0] for own in versions if own not in held], rows.EVERYTHING)
    records = sorted([*filter(None, map(held.get, versions)), *rewritten], key=lambda r: r.offset)
    return _Part(state.revision, table=table).extended(records, part.position)


def _with_late_vectors(part: _Part, version: TableVersion) -> _Part:
    due = [r.offset for r in part.records if r.awaits_vectors and r.offset < version.state.embedded]
    if not due:
        return part
    fresh = {record.offset: record for record in version.records_at(due, rows.EVERYTHING)}
    records = [fresh.get(record.offset, record) for record in part.records]
    return part._replace(records=(), awaits_vectors=False).extended(records, part.position)


def _newest(version: TableVersion, where: Where, start: int, count: int) -> int:
    """The offset at which the last `count` selected rows begin."""
    offsets = version.table(where, ("offset",), start)["offset"].to_numpy()
    return int(np.sort(offsets)[-count]) if len(offsets) > count else start
