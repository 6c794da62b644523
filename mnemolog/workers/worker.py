"""A worker runs the assignments of whichever partitions are its own at the moment."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence

from mnemolog.home import Home
from mnemolog.streams.log import THREADS, Entry, Offsets, Partition
from mnemolog.workers.assignments import Assignment
from mnemolog.workers.jobs import Job, pause

_EMBEDDED_POLL_S = 0.05
_CLUSTER_POLL_S = 0.5
_UPKEEP_EVERY_S = 1
_ROUNDS_FOR_THREADS = 4
"""Faust holds their entries back for longer than others', to make fewer commits."""
_LONGEST_DOZE = 10
"""While the log stands still, these intervals stretch by a tenth of that time, up to this factor."""


class Worker:
    """With `fed`, entries come through `deliver`. A consumer is then sent to the log only when
    nothing has reached it for a whole round, because Kafka consumers can stall without an error."""

    def __init__(
        self,
        home: Home,
        owned: Callable[[], set[Partition]],
        *,
        fed: bool,
        give_up_after_s: float | None,
    ) -> None:
        self._home = home
        self._owned = owned
        self._fed = fed
        self._give_up_after_s = give_up_after_s
        self._assigned: dict[Partition, Assignment] = {}
        self._watch = Job("watch", self._look_around)
        self._tasks = asyncio.TaskGroup()
        self._running = asyncio.Event()
        self._earlier_ends: deque[Offsets] = deque([{}], _ROUNDS_FOR_THREADS)
        self._active_at = self._woken_at = time.monotonic()

    @property
    def partitions(self) -> set[Partition]:
        return set(self._assigned)

    @property
    def troubles(self) -> dict[str, str]:
        jobs = [
            self._watch,
            *(job for assignment in self._assigned.values() for job in assignment.jobs),
        ]
        return {job.name: job.trouble for job in jobs if job.trouble and job.essential}

    async def run(self) -> None:
        """Work until cancelled, or raise Stuck. A cancelled batch is simply done again later."""
        await self._home.positions.snapshot()
        self._home.repository.epochs.listeners.append(self._drop_assignments)
        try:
            async with self._tasks:
                self._running.set()
                self._start(self._watch)
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            self._running.clear()
            self._home.repository.epochs.listeners.remove(self._drop_assignments)
            for assignment in self._assigned.values():
                assignment.close()

    async def deliver(self, processor: str, partition: Partition, entries: Sequence[Entry]) -> None:
        if partition not in self._assigned and self._running.is_set():
            self._reassign()
        if assignment := self._assigned.get(partition):
            (consumer := assignment.consumers[processor]).offer(entries)
            if processor == next(
                iter(assignment.consumers)
            ):  # a slow model must hold up nothing else
                await consumer.reached(entries[-1].offset + 1)

    async def _look_around(self) -> bool:
        self._home.repository.written.clear()
        ends = (await self._home.positions.snapshot()).ends
        self._reassign()
        control, now = self._home.ledger.control.partition, time.monotonic()
        oldest, last = self._earlier_ends[0], self._earlier_ends[-1]
        if ends != last or self.troubles:
            self._active_at = now
        doze = min(max((now - self._active_at) / 10, 1), _LONGEST_DOZE)
        if is_due := now - self._woken_at >= _UPKEEP_EVERY_S * doze:
            self._woken_at = now
        for partition, assignment in self._assigned.items():
            if is_due or ends[control] != last.get(control):
                assignment.notice_ledger()
            end = ends.get(partition, 0)
            earlier = oldest if partition.topic == THREADS else last
            due = earlier.get(partition, 0) if self._fed else end
            for consumer in assignment.consumers.values():
                if consumer.position < due and (consumer.idle or not self._fed):
                    consumer.aim(end)
        self._earlier_ends.append(ends)
        if self._fed:
            await asyncio.sleep(_CLUSTER_POLL_S * doze)
        else:
            await pause(self._home.repository.written, _EMBEDDED_POLL_S * doze)
        return True

    def _drop_assignments(self) -> None:
        """At once on a switch, since no job may go on with the offsets of another epoch."""
        while self._assigned:
            self._assigned.popitem()[1].close()

    def _reassign(self) -> None:
        owned = self._owned()
        for partition in self._assigned.keys() - owned:
            assignment = self._assigned.pop(partition)
            assignment.close()
        for partition in owned - self._assigned.keys():
            assignment = self._assigned[partition] = Assignment(self._home, partition)
            assignment.tasks = [self._start(job) for job in assignment.jobs]

    def _start(self, job: Job) -> asyncio.Task[None]:
        return self._tasks.create_task(
            job.run(self._home.positions.state_topic, self._give_up_after_s)
        )
