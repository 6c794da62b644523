"""State topics: small key-value tables kept in the log, which every process follows."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import orjson

from mnemolog.streams.log import Log, Message, Partition, batches


class StateEntry(NamedTuple):
    value: Any
    offset: int
    timestamp: int


class StateTopic:
    """Keys are overwritten and never deleted, so a follower cannot miss a tombstone."""

    def __init__(self, log: Log, topic: str) -> None:
        self.partition = Partition(topic, 0)
        self.position = 0
        self._log = log
        self._posted: dict[str, StateEntry] = {}
        self._listeners: list[Callable[[str, StateEntry], None]] = []
        self._reading = asyncio.Lock()

    def get(self, key: str, default: Any = None) -> Any:
        posted = self._posted.get(key)
        return default if posted is None else posted.value

    def under(self, prefix: str) -> Iterator[tuple[str, StateEntry]]:
        """The entries whose keys start with a prefix, by the rest of their keys."""
        for key, posted in list(self._posted.items()):
            if key.startswith(prefix):
                yield key.removeprefix(prefix), posted

    def listen(self, listener: Callable[[str, StateEntry], None]) -> None:
        """Tell a listener of everything posted so far, and from now on."""
        for key, posted in sorted(self.under(""), key=lambda entry: entry[1].offset):
            listener(key, posted)
        self._listeners.append(listener)

    async def catch_up(self, end: int) -> None:
        if self.position >= end:
            return
        async with self._reading:
            async for batch in batches(self._log, self.partition, self.position, end):
                for entry in batch.entries:
                    if entry.key and entry.value:
                        posted = StateEntry(
                            orjson.loads(entry.value), entry.offset, entry.timestamp
                        )
                        self._apply(entry.key.decode(), posted)
                self.position = batch.next

    def skip_to(self, position: int, entries: Mapping[str, StateEntry]) -> None:
        """Go on from a snapshot, which may leave entries out."""
        for key, posted in sorted(entries.items(), key=lambda entry: entry[1].offset):
            self._apply(key, posted)
        self.position = position

    async def fill_in(self) -> None:
        """Read the entries that a snapshot left out."""
        whole = StateTopic(self._log, self.partition.topic)
        await whole.catch_up(self.position)
        whole.listen(lambda key, posted: None if key in self._posted else self._apply(key, posted))

    async def refresh(self) -> None:
        """Catch up with everything that has been posted by now."""
        await self.catch_up((await self._log.ends(self.partition))[self.partition])

    async def put(self, values: Mapping[str, Any]) -> None:
        """Write durably, and read up to the write."""
        await self.catch_up(await self.send(values))

    async def announce(self, values: Mapping[str, Any]) -> None:
        """The same, and wait until no process may go on without having read it."""
        if values:
            await self.put(values)
            await asyncio.sleep(self._log.lease_s)

    async def send(self, values: Mapping[str, Any]) -> int:
        """Write durably. Returns the offset after the write."""
        messages = [Message(self.partition, k.encode(), orjson.dumps(v)) for k, v in values.items()]
        return max(await self._log.append(messages)) + 1 if messages else 0

    def _apply(self, key: str, posted: StateEntry) -> None:
        self._posted[key] = posted
        for listener in self._listeners:
            listener(key, posted)
