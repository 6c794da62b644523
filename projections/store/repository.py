"""The repository: the one way in and out of the log, for callers and workers alike."""

import asyncio
import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from mnemolog.projections.episodic import ERASED_EVENT, EVENT
from mnemolog.projections.record_sets import losers
from mnemolog.projections.registry import projection_of
from mnemolog.projections.store.cache import Cache
from mnemolog.projections.store.hidden import Hidden
from mnemolog.projections.store.hot import HotStreams
from mnemolog.projections.store.recent_ends import RecentEnds
from mnemolog.projections.store.snapshot import ReadSnapshot
from mnemolog.projections.store.streams import Streams
from mnemolog.projections.store.views import Views
from mnemolog.projections.store.working_sets import GiveVectors, WorkingSets
from mnemolog.projections.thread.closing import CLOSING, DROPPING, uncontested
from mnemolog.streams import collector
from mnemolog.streams.epochs import Epochs
from mnemolog.streams.errors import Frozen, InvalidInput, Unavailable, UnknownOutcome
from mnemolog.streams.log import (
    CONTROL,
    EPISODES,
    THREADS,
    TOPICS,
    Log,
    Message,
    Offsets,
    Partition,
    partition_of,
    partitions,
)
from mnemolog.streams.records import Draft, Seen, encode, new_keys
from mnemolog.streams.state_topics import StateTopic

_PAUSE_S = 60
"""The longest that a write waits for a repartition."""
_PROBE_EVERY_S = 1


class Written(NamedTuple):
    ends: Offsets
    """For each partition written to, the offset just past the write."""
    suppressed: list[Draft]


class Repository:
    def __init__(
        self,
        log: Log,
        control: StateTopic,
        hidden: Hidden,
        views: Views,
        hot: HotStreams | None,
        cache: Cache,
        give_vectors: GiveVectors,
    ) -> None:
        self.log = log
        self.epochs = Epochs(log, control)
        self.hidden = hidden
        self.views = views
        self.hot = hot
        self.streams = Streams(log, views, hot, cache)
        self.written = asyncio.Event()
        """Set to tell a worker in this process that there is something to do."""
        self._control = control
        self._recent = RecentEnds(log.lease_s)
        self._working_sets = WorkingSets(log, views, cache, give_vectors)

    async def snapshot(self, *topics: str) -> ReadSnapshot:
        """Catch up with the ledger, so that no erasure already acknowledged can be missed.

        It can read the topics named, or else all. Each partition adds to the request's cost.
        """
        return await self._snapshot(lambda: partitions(self.log, CONTROL, *(topics or TOPICS)))

    async def thread_snapshot(self, stream: str) -> ReadSnapshot:
        """The same, for reading one thread and nothing else, which asks less of Kafka."""
        return await self._snapshot(lambda: self._partitions_of(stream))

    def recent_snapshot(self, stream: str) -> ReadSnapshot | None:
        """One for a thread that asks nothing, if a lease allows. It may lack others' newest writes."""
        ends = self._recent.get(self._partitions_of(stream))
        return None if ends is None else self._reading_to(ends)

    async def write(self, drafts: Sequence[Draft]) -> Written:
        """Append all but what is erased. If one draft cannot be stored, none is."""
        if not drafts:
            return Written({}, [])
        await self._control.refresh()
        messages = self._messages(drafts)
        await self.hidden.note_threads(origin for draft in drafts for origin in draft.origins)
        erased = await self._erased(drafts)
        if not erased:
            return Written(await self._send(drafts, messages), [])
        kept = [at for at in range(len(drafts)) if at not in erased]
        ends = await self._send([drafts[at] for at in kept], [messages[at] for at in kept])
        return Written(ends, [drafts[at] for at in sorted(erased)])

    async def write_unchecked(self, drafts: Sequence[Draft]) -> Offsets:
        """Append without asking the ledger, for callers that just have."""
        return await self._send(drafts, self._messages(drafts))

    async def write_if(self, draft: Draft) -> bool:
        """Append a conditional write, and read back whether the log let it win."""
        (message,) = self._messages([draft])
        if self.hidden.covers(draft.origins):
            return False
        ends = await self._send([draft], [message])
        try:
            stored = await self.streams.read(message.partition.topic, draft.stream, ends)
        except Unavailable as error:
            raise UnknownOutcome(f"written, but whether it won cannot be read: {error}") from error
        last = [record.identity for record in stored.records[-1:]]
        if last == [draft.identity] and uncontested(stored.records, 1):
            return True  # the usual case, in time that does not grow with the stream
        if all(record.identity != draft.identity for record in stored):
            raise UnknownOutcome("the write was removed before its outcome could be read")
        if all(record.identity != draft.identity for record in losers(stored)):
            return True
        # Left in the log, it would win as soon as the write that beat it was erased.
        keys = {record.key.encode() for record in stored if record.identity == draft.identity}
        await self._send([draft], [message._replace(key=keys.pop(), value=None)])
        return False

    def _partitions_of(self, thread: str) -> list[Partition]:
        own = partition_of(self.log, THREADS, thread), partition_of(self.log, EPISODES, thread)
        return [self._control.partition, *own]

    async def _snapshot(self, wanted: Callable[[], Sequence[Partition]]) -> ReadSnapshot:
        while True:
            epoch, asked, asked_at = self.log.epoch, wanted(), time.monotonic()
            ends = await self.log.ends(*asked)
            await self._control.catch_up(ends[self._control.partition])
            if epoch == self.log.epoch:
                self._recent.renew(asked, ends, asked_at)
                return self._reading_to(ends)

    def _reading_to(self, ends: Offsets) -> ReadSnapshot:
        ends = self.epochs.lasting(ends)
        return ReadSnapshot(self.streams, self._working_sets, self.hidden, ends)

    @collector.paused()
    def _messages(self, drafts: Sequence[Draft]) -> list[Message]:
        messages: list[Message] = []
        place = functools.cache(functools.partial(partition_of, self.log))
        admitted, limits = self.hidden.admitted, self.log.max_bytes
        for draft, key in zip(drafts, new_keys([draft.stream for draft in drafts]), strict=True):
            projection = projection_of(draft.kind)
            try:
                value = encode(admitted(draft), max_bytes=projection.max_bytes)
                if len(value) > (limit := limits[projection.topic]):
                    raise InvalidInput(
                        f"too large: {len(value):,} bytes; the brokers take {limit:,}"
                    )
            except InvalidInput as error:
                raise InvalidInput(f"{draft.kind} {len(messages)}: {error}") from None
            messages.append(Message(place(projection.topic, draft.stream), key.encode(), value))
        return messages

    async def _send(self, drafts: Sequence[Draft], messages: Sequence[Message]) -> Offsets:
        """Send the drafts' messages or tombstones. During a repartition, wait and send again."""
        deadline = time.monotonic() + _PAUSE_S
        while True:
            epoch = self.log.epoch
            if any(draft.seen and draft.seen.epoch != epoch for draft in drafts):
                drafts = await self._as_seen_now(drafts)
                messages = self._again(drafts, messages)
                continue
            try:
                offsets = await self.log.append(messages) if messages else []
                break
            except Frozen as error:
                await self._control.refresh()
                if not self.epochs.highest or time.monotonic() > deadline:
                    raise UnknownOutcome(str(error)) from error
            await self.epochs.await_switch(max(m.partition.epoch for m in messages), _PROBE_EVERY_S)
            messages = self._again(drafts, messages)
        self.written.set()
        ends = {m.partition: offset + 1 for m, offset in zip(messages, offsets, strict=True)}
        self._recent.advance(ends)
        if any(draft.kind in (CLOSING, DROPPING) for draft in drafts):
            await asyncio.sleep(self.log.lease_s)
        return self.epochs.lasting(ends)

    def _again(self, drafts: Sequence[Draft], sent: Sequence[Message]) -> list[Message]:
        """For the topics that serve now, and with new keys, as for any retry."""
        return [
            new if old.value else old._replace(partition=new.partition)
            for old, new in zip(sent, self._messages(drafts), strict=True)
        ]

    async def _as_seen_now(self, drafts: Sequence[Draft]) -> list[Draft]:
        """With what their writers had read in an earlier epoch given as an offset of this one."""
        ends, translated = (await self.snapshot()).ends, []
        epoch = self.log.epoch
        for draft in drafts:
            if draft.seen and draft.seen.epoch != epoch:
                now = await self.streams.read(projection_of(draft.kind).topic, draft.stream, ends)
                offset = max((r.offset + 1 for r in draft.seen.includes(now)), default=0)
                draft = replace(draft, seen=Seen(offset, epoch, draft.seen.records))
            translated.append(draft)
        return translated

    async def _erased(self, drafts: Sequence[Draft]) -> set[int]:
        """The drafts that are dated before an erasure of their scope, or have an erased identity."""
        erased = set()
        identities: dict[str, set[str]] = {}
        ends: Offsets = {}
        for at, draft in enumerate(drafts):
            if not self.hidden.is_in_scope(draft.origins):
                continue
            if self.hidden.covers(draft.origins):
                erased.add(at)
            elif draft.kind == EVENT:
                if draft.stream not in identities:
                    ends = ends or (await self.snapshot()).ends
                    identities[draft.stream] = {
                        record.identity
                        for record in await self.streams.read(EPISODES, draft.stream, ends)
                        if record.kind == ERASED_EVENT or self.hidden.covers(record.origins)
                    }
                if draft.identity in identities[draft.stream]:
                    erased.add(at)
        return erased
