"""How far each processor has come, and waiting for it to come further."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from mnemolog.projections.projection import Deriver
from mnemolog.projections.table import DERIVERS
from mnemolog.retention.gate import Gate
from mnemolog.streams.errors import Behind
from mnemolog.streams.log import (
    DEAD_LETTERS,
    DOORS,
    EPISODES,
    MEMORIES,
    THREADS,
    Offsets,
    Partition,
    partitions,
)

TROUBLE = "trouble/"

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.002, 0.05
_STALLED_S = 30


class Follower(NamedTuple):
    """A processor of one partition."""

    name: str
    partition: Partition
    position: Callable[[int], Awaitable[int]]
    """Its position now. It need not look further than the offset given."""

    @property
    def job(self) -> str:
        own = self.name == self.partition.topic
        return str(self.partition) if own else f"{self.name}/{self.partition}"


def door_key(door: Partition) -> str:
    return f"door/{door}"


def door_position(gate: Gate, door: Partition) -> int:
    return int(gate.positions.get(door_key(door), {}).get("position", 0))


def deriver_key(deriver: Deriver, partition: Partition) -> str:
    return f"deriver/{deriver.name}/{partition}"


class Positions:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def followers(self, topic: str, *, derivers: bool = True) -> Iterator[Follower]:
        for partition in partitions(self._gate.log, topic):
            if topic in DOORS:
                yield Follower(topic, partition, partial(self._of_door, partition))
                continue
            yield Follower(topic, partition, partial(self._of_view, partition))
            for deriver in DERIVERS if derivers else ():
                if deriver.topic == topic:
                    key = deriver_key(deriver, partition)
                    yield Follower(deriver.name, partition, partial(self._of_deriver, key))

    def troubles(self) -> dict[str, str]:
        """What keeps a processor from going on, by its name, as its worker last reported."""
        return {name: p.value for name, p in self._gate.positions.under(TROUBLE) if p.value}

    async def sync(self, written: Offsets | None) -> None:
        """Wait for a write, or for everything so far, and for whatever is derived from it."""
        if written is None:
            await self._reach(DOORS, await self._ends())
        await self._reach([EPISODES], await self._ends() if written is None else written)
        # Derivers of episodes write memories, and derivers of memories write more of them.
        await self._reach([MEMORIES], await self._ends())
        await self._reach([MEMORIES, THREADS, DEAD_LETTERS], await self._ends())

    async def settle(self, *topics: str) -> None:
        """Wait until these topics' views hold everything sent so far. Derivers are not awaited."""
        await self._reach(DOORS, await self._ends())
        await self._reach(topics, await self._ends(), derivers=False)

    async def _ends(self) -> Offsets:
        return (await self._gate.look_at_workers()).ends

    async def _reach(self, topics: Iterable[str], goals: Offsets, *, derivers: bool = True) -> None:
        for topic in topics:
            for follower in self.followers(topic, derivers=derivers):
                await self._wait_for(follower, goals.get(follower.partition, 0))

    async def _wait_for(self, follower: Follower, goal: int) -> None:
        pause_s, well_at = _FIRST_PAUSE_S, time.monotonic()
        while await follower.position(goal) < goal:
            trouble = self._gate.positions.get(TROUBLE + follower.job)
            if not trouble:
                well_at = time.monotonic()
            elif time.monotonic() - well_at > _STALLED_S:
                raise Behind(f"written, but {follower.job} is stalled: {trouble}")
            await asyncio.sleep(pause_s)
            pause_s = min(1.5 * pause_s, _LONGEST_PAUSE_S)
            await self._gate.look_at_workers()

    async def _of_door(self, door: Partition, goal: int) -> int:
        return door_position(self._gate, door)

    async def _of_deriver(self, key: str, goal: int) -> int:
        return int(self._gate.positions.get(key, 0))

    async def _of_view(self, partition: Partition, goal: int) -> int:
        if goal == 0:
            return 0
        shard = self._gate.stores.views.shard(partition)
        return (await asyncio.to_thread(shard.latest)).state.position
