"""One look at a home. Every read goes through here, and so obeys fences and schedules."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from mnemolog.projections.record_sets import RecordSet, losers
from mnemolog.projections.registry import projection_of
from mnemolog.projections.store.cache import any_marked
from mnemolog.projections.store.deltas import Delta, grown
from mnemolog.projections.store.hidden import Hidden
from mnemolog.projections.store.streams import Streams
from mnemolog.projections.store.where import Where
from mnemolog.projections.store.working_sets import WorkingSets
from mnemolog.projections.thread.closing import closed, uncontested
from mnemolog.projections.thread.members import members_lost
from mnemolog.streams import times
from mnemolog.streams.log import EPISODES, THREADS, Offsets
from mnemolog.streams.records import Record, Seen, as_redacted

_FEW_STREAMS = 8
"""Up to this many are read one by one, through the cache."""


class _Shown(NamedTuple):
    """What a set of stored records shows, until the ledger changes or the next one expires."""

    records: RecordSet
    revision: int


class ReadSnapshot:
    def __init__(
        self, streams: Streams, working_sets: WorkingSets, hidden: Hidden, ends: Offsets
    ) -> None:
        self.ends = ends
        self.now = times.now() + 1000
        """Our clock may be slow, so this moves up to the log's time for each record read."""
        self._streams = streams
        self._working_sets = working_sets
        self._hidden = hidden

    async def stream(self, topic: str, stream: str) -> RecordSet:
        epoch = self._streams.epoch
        stored = await self._streams.read(topic, stream, self.ends)
        self._note_time(stored.records[-1:])
        if topic == THREADS:
            shown = await self._thread_tier(stored, stream)
        else:
            shown = self._show(stored, is_thread=topic == EPISODES)
        shown.seen = Seen(stored.through, epoch, stored.records)
        return shown

    async def streams(self, topic: str, streams: Collection[str]) -> dict[str, RecordSet]:
        if len(streams) <= _FEW_STREAMS or topic == THREADS:
            return {stream: await self.stream(topic, stream) for stream in streams}
        stored = await self._streams.find(topic, Where.of("group", streams), self.ends, bodies=True)
        self._note_time(stored)
        own = defaultdict(list)
        for record in stored:
            own[record.stream].append(record)
        return {g: self._show(RecordSet(own[g]), is_thread=topic == EPISODES) for g in streams}

    async def find(self, topic: str, where: Where) -> RecordSet:
        stored = await self._streams.find(topic, where, self.ends, bodies=True)
        self._note_time(stored)
        if topic != THREADS:
            return self._show(stored)
        streams = [
            await self.stream(topic, stream) for stream in {record.stream for record in stored}
        ]
        return RecordSet(
            [record for stream in streams for record in stream if where.matches(record)]
        )

    async def indexed(self, topic: str, where: Where, *, in_passing: bool = False) -> RecordSet:
        stored = await self._working_sets.read(topic, where, self.ends, in_passing)
        self._note_time(stored.records[-1:])
        return self._show(stored, is_thread=topic == EPISODES and bool(where.values("group")))

    def visible(self, records: Iterable[Record]) -> list[Record]:
        """For records taken out of their streams: those that are neither erased nor expired."""
        return [r for r in self._hidden.shown(records) if self._hidden.deadline(r) > self.now]

    def time_left(self, record: Record) -> int:
        return self._hidden.deadline(record) - self.now

    def _note_time(self, records: Iterable[Record]) -> None:
        # Kafka's clock counts milliseconds, and a record's time may lie anywhere within one.
        self.now = max([self.now, *(record.timestamp + 1000 for record in records)])

    def _show(self, stored: RecordSet, *, is_thread: bool = False) -> RecordSet:
        if (known := self._known(stored, self._deadlines)) is not None:
            return known
        records = self._hidden.shown(_winners(stored))
        deadlines = self._deadlines(records)
        if is_thread:
            # The thread stays its users' while their events are hidden, as after they are removed.
            live = [record for record in records if deadlines[record.key] > self.now]
            for member in members_lost(stored, live) if len(live) < len(stored) else ():
                if not self._hidden.covers(member.origins):
                    records.append(as_redacted(stored.records[-1], member))
                    records[-1].key = f"{member.stream}.{member.identity}"
                    deadlines[records[-1].key] = times.NEVER
        return self._keep(stored, records, deadlines)

    async def _thread_tier(self, stored: RecordSet, stream: str) -> RecordSet:
        if (known := self._known(stored, self._idle_deadlines)) is not None:
            return known
        deadlines = self._idle_deadlines(stored.records)
        if min(deadlines.values(), default=times.NEVER) <= self.now:
            events = await self._streams.read(EPISODES, stream, self.ends)
            deadlines = self._hidden.idle_deadlines(stored.records, events)
        winners = _winners(stored)
        dropped = closed(winners)
        records = self._hidden.shown(record for record in winners if record.key not in dropped)
        return self._keep(stored, records, deadlines)

    def _deadlines(self, records: Sequence[Record]) -> dict[str, int]:
        return self._hidden.deadlines(records, self.now)

    def _idle_deadlines(self, records: Sequence[Record]) -> dict[str, int]:
        return self._hidden.idle_deadlines(records, ())

    def _known(
        self, stored: RecordSet, deadlines: Callable[[Sequence[Record]], dict[str, int]]
    ) -> RecordSet | None:
        """What the set showed before, with any records added since that change nothing else."""
        before: _Shown | None = stored.memo.get(_Shown)
        added: Sequence[Record] = ()
        if before is None and (delta := stored.memo.get(Delta)):
            before, added = delta.memo.get(_Shown), delta.added
        if before is None or (added and not before.records):
            return None
        if before.revision != (revision := self._hidden.revision):
            marks = self._hidden.marks_since(before.revision)
            if marks is None or any_marked(stored.records, marks):
                return None
        shown = before.records
        if added:
            new = self._hidden.shown(added)
            if len(new) < len(added) or not uncontested(stored.records, len(added)):
                return None
            shown = grown(shown, new, stored.through)
            shown.until = min([before.records.until, *deadlines(added).values()])
        if shown.until <= self.now:
            return None
        stored.memo[_Shown] = _Shown(shown, revision)
        return shown.reaching(stored.through)

    def _keep(
        self, stored: RecordSet, records: Sequence[Record], deadlines: dict[str, int]
    ) -> RecordSet:
        kept, until = [], times.NEVER
        for record in records:
            if deadlines[record.key] > self.now:
                kept.append(record)
                until = min(until, deadlines[record.key])
            elif redaction := projection_of(record.kind).on_expiry(record):
                kept.append(as_redacted(record, redaction))
        before: _Shown | None = stored.memo.get(_Shown)
        shown = before.records if before and before.records.records == kept else RecordSet(kept)
        shown.until = until
        stored.memo[_Shown] = _Shown(shown, self._hidden.revision)
        return shown.reaching(stored.through)


def _winners(stored: RecordSet) -> Sequence[Record]:
    lost = set(losers(stored))
    return [record for record in stored if record not in lost] if lost else stored.records
