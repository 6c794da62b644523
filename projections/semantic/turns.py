"""Runs slow work on records: in order within a group, and side by side across groups."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable

from mnemolog.streams.records import Record

_GROUPS_AT_ONCE = 64


async def in_turns(records: Iterable[Record], work: Callable[[Record], Awaitable[None]]) -> None:
    """After a failure, work in flight is finished, since it is paid for, and no more is begun."""
    groups: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        groups[record.group].append(record)
    queue = iter(groups.values())
    failures: list[Exception] = []

    async def take_turns() -> None:
        for record in (record for group in queue for record in group):
            if failures:
                return
            try:
                await work(record)
            except Exception as error:
                failures.append(error)

    await asyncio.gather(*(take_turns() for _ in range(min(len(groups), _GROUPS_AT_ONCE))))
    if failures:
        raise failures[0]
