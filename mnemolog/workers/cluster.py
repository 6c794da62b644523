"""The cluster runtime: Faust shares the partitions among workers and feeds their lanes."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence

from mnemolog.home import Home
from mnemolog.streams.errors import InvalidInput
from mnemolog.streams.faust_app import FaustApp
from mnemolog.streams.log import DOORS, RECORD_TOPICS, Entry, Partition, partitions
from mnemolog.streams.times import SECOND, parse_duration
from mnemolog.workers.jobs import Stuck, describe
from mnemolog.workers.worker import Worker

_GROUPS = {"doors": DOORS, "views": RECORD_TOPICS}
"""Two consumer groups, so that a deletion request never queues behind the embedder."""


class ClusterWorker:
    def __init__(self, home: Home, name: str | None = None) -> None:
        """A `name` that is stable across restarts takes its partitions back without a wait."""
        if (kafka := home.settings.kafka) is None:
            raise InvalidInput(
                f"{home.folder} is an embedded home, which needs no worker: "
                "whichever process has it open does the work"
            )
        self._home = home
        self._apps = [
            FaustApp(kafka, group, topics, self._deliver, name) for group, topics in _GROUPS.items()
        ]
        give_up_after_s = parse_duration(home.settings.worker.give_up_after) / SECOND
        self.worker = Worker(home, self._owned, fed=True, give_up_after_s=give_up_after_s)
        self.ready = asyncio.Event()
        """Set once it has joined its groups."""

    async def run(self) -> None:
        """Work until cancelled, or raise Stuck."""
        await self._home.adopt_policy()
        working = asyncio.create_task(self.worker.run())
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._stop, working)
            await asyncio.gather(*(app.start() for app in self._apps))
            self.ready.set()
            while not (await asyncio.wait([working], timeout=1))[0]:
                for app in self._apps:
                    if app.crash:
                        raise Stuck(f"Faust has stopped: {describe(app.crash)}")
            working.result()

    async def _stop(self, working: asyncio.Task[None]) -> None:
        working.cancel()
        await asyncio.wait([working])
        await asyncio.gather(*(app.stop() for app in self._apps))

    def _owned(self) -> set[Partition]:
        assigned = set().union(*(app.assigned() for app in self._apps))
        known = set(partitions(self._home.gate.log, *DOORS, *RECORD_TOPICS))
        if added := assigned - known:
            raise Stuck(f"the partition {min(added)} was added after this worker started")
        return assigned

    async def _deliver(self, partition: Partition, entries: Sequence[Entry]) -> None:
        await self.worker.deliver(partition, entries)


@contextlib.asynccontextmanager
async def running(worker: ClusterWorker) -> AsyncIterator[asyncio.Task[None]]:
    """Run a worker for the length of a block, which is entered once the worker is ready."""
    task = asyncio.create_task(worker.run())
    ready = asyncio.create_task(worker.ready.wait())
    try:
        await asyncio.wait([task, ready], return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            task.result()
        yield task
    finally:
        ready.cancel()
        task.cancel()
        await asyncio.wait([task])
