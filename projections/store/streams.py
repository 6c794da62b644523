"""Reads that see every acknowledged write: a stored copy, then the log from where that ends."""

import asyncio
from functools import partial

from mnemolog.projections.record_sets import RecordSet, size_in_memory
from mnemolog.projections.store import rows
from mnemolog.projections.store.cache import Cache
from mnemolog.projections.store.deltas import extended
from mnemolog.projections.store.hot import HotStreams
from mnemolog.projections.store.tails import SHORT, add_own, tail_for
from mnemolog.projections.store.views import Views
from mnemolog.projections.store.where import Where
from mnemolog.streams.log import Entry, Log, Offsets, Partition, batches, partition_of, partitions
from mnemolog.streams.records import changes, stream_of


class Streams:
    """Copies come from this process, from Redis or from the view, in that order.

    An embedded home has no Redis and needs no view here, since its log is indexed by key.
    """

    def __init__(self, log: Log, views: Views, hot: HotStreams | None, cache: Cache) -> None:
        self._log = log
        self._views = views
        self._hot = hot
        self._cache = cache
        self._tail_for = partial(tail_for, log, cache)
        log.echo = partial(add_own, cache)

    @property
    def epoch(self) -> int:
        """Of a read that begins now."""
        return self._log.epoch

    async def read(self, topic: str, stream: str, ends: Offsets) -> RecordSet:
        """Every record that is stored for a stream, including those that no read may show."""
        partition = partition_of(self._log, topic, stream)
        end, epoch = ends[partition], self._cache.epoch
        known: RecordSet | None = self._cache.get((partition, stream))
        if known is not None and known.through >= end:
            return known
        if self._hot and (known is None or not self._tail_for(partition, known.through, end)):
            records = await self._through_redis(self._hot, partition, stream, end)
        else:
            records = await self._extend(
                RecordSet() if known is None else known, partition, stream, end
            )
        size = records.folded(size_in_memory)
        self._cache.put(epoch, (partition, stream), records, size, records.records)
        return records

    async def find(self, topic: str, where: Where, ends: Offsets, *, bodies: bool) -> RecordSet:
        """The same for any selection, across partitions and with no cache."""
        streams = where.values("group")
        wanted = partitions(self._log, topic)
        if streams is not None:
            wanted = sorted({partition_of(self._log, topic, stream) for stream in streams})

        def may_matter(entry: Entry) -> bool:
            return streams is None or stream_of((entry.key or b"").decode("latin-1")) in streams

        async def find_in(partition: Partition) -> RecordSet:
            found = await self._from_view(partition, where, ends[partition], bodies)
            async for batch in batches(self._log, partition, found.through, ends[partition]):
                relevant = [
                    change
                    for change in changes(filter(may_matter, batch.entries))
                    if change.record is None or change.removes or where.matches(change.record)
                ]
                found = found.after(relevant, batch.next)
            return found

        parts = await asyncio.gather(*map(find_in, wanted))
        return RecordSet([record for part in parts for record in part if where.matches(record)])

    async def _through_redis(
        self, hot: HotStreams, partition: Partition, stream: str, end: int
    ) -> RecordSet:
        copy = await hot.read(partition, stream)
        worth_storing = copy is None or end - copy.through > SHORT
        if copy is None:
            copy = await self._from_view(partition, Where.of("group", stream), end, True)
        records = await self._extend(copy, partition, stream, end)
        if worth_storing:
            await hot.store(partition, stream, records)
        return records

    async def _from_view(
        self, partition: Partition, where: Where, end: int, bodies: bool
    ) -> RecordSet:
        columns = rows.BODIES if bodies else rows.HEADS
        return await self._views.read(
            partition,
            lambda version: RecordSet(version.records(where, columns), version.state.position),
            end,
        )

    async def _extend(
        self, known: RecordSet, partition: Partition, stream: str, end: int
    ) -> RecordSet:
        if known.through >= end:
            return known
        start, prefix = known.through, stream.encode()
        tail = self._tail_for(partition, start, end) if self._hot else None
        entries = await tail.read(start, end, prefix) if tail else None
        if entries is None:
            own = batches(self._log, partition, start, end, prefix)
            entries = [entry async for batch in own for entry in batch.entries]
        return extended(known, list(changes(entries)), end)
