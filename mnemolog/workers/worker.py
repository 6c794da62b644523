"""A worker runs the stations of whichever partitions are its own at the moment."""

import asyncio
from collections.abc import Callable, Sequence

from mnemolog.home import Home
from mnemolog.streams.log import Entry, Offsets, Partition
from mnemolog.workers.jobs import Job, pause
from mnemolog.workers.stations import Station

_EMBEDDED_POLL_S = 0.05
_CLUSTER_POLL_S = 0.5


class Worker:
    """With `fed`, entries come through `deliver`. A lane is then sent to the log only when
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
        self._stations: dict[Partition, Station] = {}
        self._watch = Job("watch", self._look_around)
        self._tasks = asyncio.TaskGroup()
        self._running = asyncio.Event()
        self._earlier_ends: Offsets = {}

    @property
    def partitions(self) -> set[Partition]:
        return set(self._stations)

    @property
    def troubles(self) -> dict[str, str]:
        jobs = [self._watch, *(job for station in self._stations.values() for job in station.jobs)]
        return {job.name: job.trouble for job in jobs if job.trouble and job.essential}

    async def run(self) -> None:
        """Work until cancelled, or raise Stuck. A cancelled batch is simply done again later."""
        await self._home.gate.look_at_workers()
        try:
            async with self._tasks:
                self._running.set()
                self._start(self._watch)
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            self._running.clear()
            for station in self._stations.values():
                station.lane.close()

    async def deliver(self, partition: Partition, entries: Sequence[Entry]) -> None:
        if partition not in self._stations and self._running.is_set():
            self._reassign()
        if station := self._stations.get(partition):
            await station.lane.offer(entries)

    async def _look_around(self) -> bool:
        self._home.written.clear()
        ends = (await self._home.gate.look_at_workers()).ends
        self._reassign()
        control = self._home.gate.ledger.control.partition
        for partition, station in self._stations.items():
            if ends[control] != self._earlier_ends.get(control):
                station.notice_ledger()
            lane, end = station.lane, ends.get(partition, 0)
            due = self._earlier_ends.get(partition, 0) if self._fed else end
            if lane.position < due and (lane.idle or not self._fed):
                lane.aim(end)
        self._earlier_ends = ends
        if self._fed:
            await asyncio.sleep(_CLUSTER_POLL_S)
        else:
            await pause(self._home.written, _EMBEDDED_POLL_S)
        return True

    def _reassign(self) -> None:
        owned = self._owned()
        for partition in self._stations.keys() - owned:
            station = self._stations.pop(partition)
            station.lane.close()
            for task in station.tasks:
                task.cancel()
        for partition in owned - self._stations.keys():
            station = self._stations[partition] = Station(self._home, partition)
            station.tasks = [self._start(job) for job in station.jobs]

    def _start(self, job: Job) -> asyncio.Task[None]:
        return self._tasks.create_task(job.run(self._home.gate.positions, self._give_up_after_s))
