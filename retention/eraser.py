"""Carries erasures from `hidden` to `erased`, any number of them in one pass.

A pass keeps nothing that it needs: each step finds its own work, so after a crash the next worker
simply begins again.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from mnemolog.projections.store import rows
from mnemolog.projections.store.scans import scan_view
from mnemolog.projections.store.where import Where
from mnemolog.retention.check import Check
from mnemolog.retention.fences import Fences
from mnemolog.retention.gate import Gate
from mnemolog.retention.ledger import ERASING, PURGE, Ledger, Request
from mnemolog.retention.positions import Positions, door_position
from mnemolog.retention.rebuild import drop_unused_tables
from mnemolog.retention.removal import remove
from mnemolog.retention.survey import widen
from mnemolog.retention.sweep import erasure_of
from mnemolog.streams import times
from mnemolog.streams.labels import random_label
from mnemolog.streams.log import DOORS, RECORD_TOPICS, Offsets, Partition, partitions
from mnemolog.streams.records import Record

_CLEANED = "cleaned"
_POLL_S = 0.02
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 30


class Eraser:
    """There is one for a home: the worker that has the first partition of `deletions` runs it."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    async def step(self) -> bool:
        gate, ledger = self._gate, self._gate.ledger
        waiting = _waiting(ledger)
        window_start = times.now() - ledger.policy.batch_window
        if any(map(ledger.is_due, waiting)):
            await Pass(gate, waiting).run()
            return True
        if (cleaned_at := gate.positions.get(_CLEANED)) is None or cleaned_at <= window_start:
            if cleaned_at is not None:
                await self._clean()
            await gate.log.rest()
            await gate.positions.post({_CLEANED: times.now()})
        return False

    async def _clean(self) -> None:
        """For what has expired. An idle partition would otherwise keep its bytes for ever."""
        await drop_unused_tables(self._gate)
        await _compact_and_trim(self._gate)


class Pass:
    def __init__(self, gate: Gate, requests: Sequence[Request]) -> None:
        self._gate = gate
        self._ledger = gate.ledger
        self._requests = requests
        self._fences = Fences()
        self._holds: dict[str, set[str]] = defaultdict(set)
        self._check = Check(gate, self._must_go)

    async def run(self) -> None:
        began = (await self._gate.look()).ends
        await self._catch_up()
        await self._count()
        pause_s = _FIRST_PAUSE_S
        views_are_clean = False
        while True:
            if await self._remove() or not views_are_clean:
                await self._purge()
            await self._compact()
            obstacle = await self._look_in_views()
            views_are_clean = obstacle is None
            if not (obstacle := obstacle or await self._look_in_log(began)):
                break
            await self._say(obstacle)
            if pause_s == _LONGEST_PAUSE_S and any(
                self._ledger.is_due(one)
                for one in _waiting(self._ledger)
                if one not in self._requests
            ):
                return  # and begin again with them, rather than keep them behind this obstacle
            await asyncio.sleep(pause_s)
            pause_s = min(1.5 * pause_s, _LONGEST_PAUSE_S)
            await self._settle()
        await self._await_files()
        await self._finish()

    async def _catch_up(self) -> None:
        await self._say("the views to catch up")
        await self._settle()
        await widen(self._gate, [*self._requests, *self._ledger.active_holds.values()])
        self._fences = Fences(f for one in self._requests for f in self._ledger.fences_of(one))

    async def _count(self) -> None:
        """Counted before anything goes, so that a pass which begins again counts nothing twice."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        async for partition, records in self._covered():
            for record, ids in records.items():
                for id in () if self._ledger.holds.cover(record.origins) else ids:
                    counts[id][partition.topic] += 1
        await self._ledger.report(
            {
                id: replace(progress, removed=dict(Counter(progress.removed) | own))
                for id, own in counts.items()
                for progress in [self._ledger.progress(id)]
            }
        )

    async def _remove(self) -> int:
        removed = 0
        self._holds.clear()
        async for partition, records in self._covered():
            removed += await remove(self._gate, partition, list(map(erasure_of, records)))
            for record, ids in records.items():
                if holds := self._ledger.holds.covering(record.origins):
                    for id in ids:
                        self._holds[id] |= holds
        return removed

    async def _purge(self) -> None:
        await self._say("the views to be purged")
        await self._settle()
        request = random_label()
        await self._ledger.control.post({PURGE: request})
        for partition in partitions(self._gate.log, *RECORD_TOPICS):
            while True:
                state, dataset = await self._gate.stores.views.read(
                    partition, lambda s: s, times.NEVER
                )
                # A later request will do, should an evicted eraser have posted one.
                if dataset is None or state.purge in (request, self._ledger.control.get(PURGE)):
                    break
                await asyncio.sleep(_POLL_S)

    async def _compact(self) -> None:
        await self._say("the log to be compacted")
        await _compact_and_trim(self._gate)

    async def _look_in_views(self) -> str | None:
        if await drop_unused_tables(self._gate):
            return "a rebuild to finish"
        return await self._check.views() or await self._check.redis()

    async def _look_in_log(self, began: Offsets) -> str | None:
        return await self._check.doors(began) or await self._check.log()

    async def _await_files(self) -> None:
        await self._say("the log's old files to be deleted")
        # A second round closes any segment that the first reached before its new settings did.
        await _compact_and_trim(self._gate)
        await self._gate.log.rest()
        await asyncio.sleep(await self._gate.log.removal_delay_s())

    async def _finish(self) -> None:
        outcomes = {}
        for request in self._requests:
            holds = sorted(self._holds.get(request.id, ()))
            outcomes[request.id] = replace(
                self._ledger.progress(request.id),
                state="held" if holds else "erased",
                holds=holds,
                checked=dict(self._check.read),
                finished_at=None if holds else times.now(),
            )
        await self._ledger.report(outcomes)
        await self._say(None)

    async def _covered(self) -> AsyncIterator[tuple[Partition, dict[Record, set[str]]]]:
        """Records in log order, each with the erasures that cover it."""
        ends, views = (await self._gate.look()).ends, self._gate.stores.views
        where = Where.of("marks", self._fences.marks)
        for partition in partitions(self._gate.log, *RECORD_TOPICS):
            async for chunk in scan_view(views, partition, where, 0, ends[partition], rows.HEADS):
                covering = ((r, self._fences.covering(r.origins)) for r in chunk.records)
                yield partition, {record: ids for record, ids in covering if ids}

    def _must_go(self, record: Record) -> bool:
        return self._fences.cover(record.origins) and not self._ledger.holds.cover(record.origins)

    async def _settle(self) -> None:
        await Positions(self._gate).settle(*RECORD_TOPICS)

    async def _say(self, waiting_for: str | None) -> None:
        if self._ledger.control.get(ERASING) != waiting_for:
            await self._ledger.control.post({ERASING: waiting_for})


def _waiting(ledger: Ledger) -> list[Request]:
    return [ledger.erasures[id] for id in ledger.unfinished if not ledger.is_held(id)]


async def _compact_and_trim(gate: Gate) -> None:
    """In this order, because Kafka frees only those trimmed segments that are closed."""
    await gate.log.compact()
    await Positions(gate).settle()
    for door in partitions(gate.log, *DOORS):
        await gate.log.trim(door, door_position(gate, door))
