"""One look at a home. Every read goes through here, and so obeys fences and schedules."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from mnemolog.projections.record_sets import RecordSet, losers
from mnemolog.projections.store.growth import Growth, grown
from mnemolog.projections.store.stores import Stores
from mnemolog.projections.store.where import Where
from mnemolog.projections.table import projection_of
from mnemolog.projections.thread.closing import closed, uncontested
from mnemolog.projections.thread.members import members_lost
from mnemolog.retention import expiry
from mnemolog.retention.ledger import Ledger
from mnemolog.streams import times
from mnemolog.streams.log import EPISODES, THREADS, Offsets
from mnemolog.streams.records import Record, as_remains


class _Shown(NamedTuple):
    """What a set of stored records shows, until the ledger changes or the next one expires."""

    records: RecordSet
    revision: int
    until: int


class Reading:
    def __init__(self, stores: Stores, ledger: Ledger, ends: Offsets) -> None:
        self.ends = ends
        # The log's clock may be ahead of ours by a rounding; what it has stamped has happened.
        self.now = times.now() + 1000
        self._stores = stores
        self._ledger = ledger

    async def group(self, topic: str, group: str) -> RecordSet:
        stored = await self._stores.groups.read(topic, group, self.ends)
        if topic == THREADS:
            return await self._thread_tier(stored, group)
        return self._show(stored, is_thread=topic == EPISODES)

    async def find(self, topic: str, where: Where) -> RecordSet:
        stored = await self._stores.groups.find(topic, where, self.ends, bodies=True)
        if topic != THREADS:
            return self._show(stored)
        groups = [await self.group(topic, group) for group in {record.group for record in stored}]
        return RecordSet([record for group in groups for record in group if where.matches(record)])

    async def indexed(self, topic: str, where: Where) -> RecordSet:
        stored = await self._stores.working_sets.read(topic, where, self.ends)
        if topic != EPISODES:
            return self._show(stored)
        if where.values("group"):
            return self._show(stored, is_thread=True)
        return self._known(stored) or self._grown(stored, self._own_deadlines) or self._show(stored)

    def visible(self, records: Iterable[Record]) -> list[Record]:
        """For records taken out of their groups: those that are neither erased nor expired."""
        policy = self._ledger.policy
        return [r for r in self._unfenced(records) if expiry.deadline(r, policy) > self.now]

    def _show(self, stored: RecordSet, *, is_thread: bool = False) -> RecordSet:
        if (known := self._known(stored)) is not None:
            return known
        records = self._unfenced(_winners(stored))
        deadlines = expiry.deadlines(records, self._ledger.policy, self.now)
        if is_thread:
            # The thread stays its users' while their events are hidden, as after they are removed.
            live = [record for record in records if deadlines[record.key] > self.now]
            for member in members_lost(stored, live) if len(live) < len(stored) else ():
                if not self._ledger.fences.cover(member.origins):
                    records.append(as_remains(stored.records[-1], member))
                    records[-1].key = f"{member.group}.{member.identity}"
                    deadlines[records[-1].key] = times.NEVER
        return self._keep(stored, records, deadlines)

    async def _thread_tier(self, stored: RecordSet, group: str) -> RecordSet:
        if (known := self._known(stored)) is not None:
            return known
        if (known := self._grown(stored, self._idle_deadlines)) is not None:
            return known
        deadlines = self._idle_deadlines(stored.records)
        if min(deadlines.values(), default=times.NEVER) <= self.now:
            events = await self._stores.groups.read(EPISODES, group, self.ends)
            deadlines = expiry.idle_deadlines(stored.records, events, self._ledger.policy)
        winners = _winners(stored)
        dropped = closed(winners)
        records = self._unfenced(record for record in winners if record.key not in dropped)
        return self._keep(stored, records, deadlines)

    def _own_deadlines(self, records: Sequence[Record]) -> dict[str, int]:
        return {record.key: expiry.deadline(record, self._ledger.policy) for record in records}

    def _idle_deadlines(self, records: Sequence[Record]) -> dict[str, int]:
        return expiry.idle_deadlines(records, (), self._ledger.policy)

    def _grown(
        self, stored: RecordSet, deadlines: Callable[[Sequence[Record]], dict[str, int]]
    ) -> RecordSet | None:
        """What a set showed before, and its new records, if they can change nothing else."""
        growth: Growth | None = stored.memo.get(Growth)
        before: _Shown | None = growth.memo.get(_Shown) if growth else None
        if not (growth and before and before.records and before.revision == self._ledger.revision):
            return None
        until = min([before.until, *deadlines(growth.added).values()])
        if until <= self.now or not uncontested(stored.records, len(growth.added)):
            return None
        shown = grown(before.records, self._unfenced(growth.added), stored.through)
        stored.memo[_Shown] = _Shown(shown, before.revision, until)
        return shown

    def _unfenced(self, records: Iterable[Record]) -> list[Record]:
        fences = self._ledger.fences
        return [r for r in records if not fences.cover(r.origins)] if fences else list(records)

    def _known(self, stored: RecordSet) -> RecordSet | None:
        shown: _Shown | None = stored.memo.get(_Shown)
        if shown and shown.revision == self._ledger.revision and self.now < shown.until:
            return shown.records.reaching(stored.through)
        return None

    def _keep(
        self, stored: RecordSet, records: Sequence[Record], deadlines: dict[str, int]
    ) -> RecordSet:
        kept, until = [], times.NEVER
        for record in records:
            if deadlines[record.key] > self.now:
                kept.append(record)
                until = min(until, deadlines[record.key])
            elif remains := projection_of(record.kind).on_expiry(record):
                kept.append(as_remains(record, remains))
        before: _Shown | None = stored.memo.get(_Shown)
        # Most changes to the ledger concern somebody else, and what was folded can stay.
        shown = before.records if before and before.records.records == kept else RecordSet(kept)
        stored.memo[_Shown] = _Shown(shown, self._ledger.revision, until)
        return shown.reaching(stored.through)


def _winners(stored: RecordSet) -> Sequence[Record]:
    lost = set(losers(stored))
    return [record for record in stored if record not in lost] if lost else stored.records
