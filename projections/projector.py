"""The processor that keeps one partition's view: Redis first, then LanceDB."""

import asyncio
import dataclasses
import logging
from collections.abc import Awaitable, Callable, Sequence

import numpy as np

from mnemolog.projections.record_sets import admit
from mnemolog.projections.search.embedder import Vectors
from mnemolog.projections.store.hot import HotGroups
from mnemolog.projections.store.shard import Shard, Snapshot
from mnemolog.projections.table import projection_of
from mnemolog.streams import times
from mnemolog.streams.errors import Conflict, MnemologError
from mnemolog.streams.log import Batch, Log, Message, Partition
from mnemolog.streams.records import Record, changes

logger = logging.getLogger(__name__)


class MissedTombstones(MnemologError):
    """The shard was away for longer than tombstones are kept, and must be built again."""


@dataclasses.dataclass(eq=False)
class Projector:
    log: Log
    partition: Partition
    shard: Callable[[], Shard]
    embed: Callable[[Sequence[str]], Awaitable[Vectors]]
    hot: HotGroups | None
    is_erased: Callable[[Record], bool]
    tombstones_kept: Callable[[], int]
    catch_up: Callable[[], Awaitable[object]]
    """Brings what `shard` answers up to date."""
    writing: asyncio.Lock = dataclasses.field(default_factory=asyncio.Lock)
    """Held by whatever changes the shard, so that upkeep and commits take turns."""

    async def position(self) -> int:
        return (await asyncio.to_thread(self.shard().latest)).state.position

    async def process(self, start: int, batch: Batch) -> None:
        shard = self.shard()
        batch_changes = list(changes(batch.entries))
        identities = {change.record.identity for change in batch_changes if change.record}
        base, holders = await asyncio.to_thread(
            shard.read, lambda snapshot: (snapshot, snapshot.holders(identities))
        )
        if base.dataset is None:
            await self.catch_up()  # a rebuild may have dropped it, and it must not be begun again
        if base.state.position != start or self.shard() is not shard:
            return  # the table was switched or written by another worker; the lane starts over
        self._check_nothing_missed(base, start, batch)
        added, removed, duplicates = admit(batch_changes, holders)
        if self.hot:
            await self.hot.advance(self.partition, start, batch.next, batch_changes)
        if duplicates:
            # A later copy must go before the first can, or a rebuild would bring it to life.
            await self.log.append(
                [Message(self.partition, key.encode(), None) for key in duplicates]
            )
        records = list(added.values())
        await self._embed(records)
        seen_until = batch.entries[-1].timestamp if batch.entries else 0
        async with self.writing:
            await asyncio.to_thread(_commit, shard, base, batch.next, seen_until, records, removed)

    def _check_nothing_missed(self, base: Snapshot, start: int, batch: Batch) -> None:
        has_gaps = len(batch.entries) < batch.next - start
        if start and has_gaps and times.now() - base.state.current_at > self.tombstones_kept():
            raise MissedTombstones(f"the view of {self.partition} may have missed deletions")

    async def _embed(self, records: Sequence[Record]) -> None:
        passages = [
            () if self.is_erased(record) else projection_of(record.kind).passages(record)
            for record in records
        ]
        if texts := [text for own in passages for text in own]:
            vectors = (await self.embed(texts)).astype(np.float16)
            done = 0
            for record, own in zip(records, passages, strict=True):
                record.vectors = vectors[done : done + len(own)].ravel()
                done += len(own)


def _commit(
    shard: Shard,
    base: Snapshot,
    position: int,
    seen_until: int,
    records: Sequence[Record],
    removed: set[str],
) -> None:
    latest = shard.latest()  # upkeep may have committed while the batch was being embedded
    if latest.state.position != base.state.position:
        return
    current_at = max(latest.state.current_at or times.now(), seen_until)
    state = dataclasses.replace(latest.state, position=position, current_at=current_at)
    try:
        shard.commit(latest, state, records, removed)
        shard.tidy()
    except Conflict as conflict:
        logger.info("%s; reading its position again", conflict)
