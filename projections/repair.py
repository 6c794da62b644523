"""Replaces a view whose files are damaged. The log then fills the new one."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import orjson

from mnemolog.projections.store import rows
from mnemolog.projections.store.shard import TableVersion
from mnemolog.projections.store.views import SUSPECT, Views
from mnemolog.projections.store.where import Where
from mnemolog.streams.errors import Unavailable
from mnemolog.streams.log import Partition
from mnemolog.streams.state_topics import StateTopic

logger = logging.getLogger(__name__)

_INSPECT_EVERY_S = 10


@dataclass(eq=False)
class Repair:
    views: Views
    control: StateTopic
    positions: StateTopic
    partition: Partition
    is_failing: Callable[[], bool]
    """Whether this worker's own jobs are. Readers report a failure on the control topic."""
    _inspected_at: float = -math.inf

    async def step(self) -> bool:
        views = self.views
        key = f"inspected/{self.partition}"
        reported = self.control.get(SUSPECT + str(self.partition))
        failing = self.is_failing() and time.monotonic() - self._inspected_at > _INSPECT_EVERY_S
        if failing or reported != self.positions.get(key):
            if await asyncio.to_thread(_is_damaged, views, self.partition):
                logger.warning("the view of %s is damaged; building it again", self.partition)
                await views.replace(self.partition)
            await self.positions.put({key: reported})
            self._inspected_at = time.monotonic()
        return False


def _is_damaged(views: Views, partition: Partition) -> bool:
    # A handle of its own, since the usual one may answer from its caches.
    shard = views.shard_of(views.shard(partition).name.rpartition("-")[2], partition)
    try:
        shard.read(_read_everything)
    except Unavailable:
        views.files()  # raises if it is the storage that is away, and not the table that is broken
        return True
    return False


def _read_everything(version: TableVersion) -> None:
    if version.dataset is None:
        return
    if "head" not in version.dataset.schema.names:  # a typed table
        deque(version.dataset.to_batches(), 0)
        version.table(Where.of("group", "0"), ["row_id"])
        return
    for batch in version.dataset.to_batches(filter="`offset` >= 0", batch_size=256):
        for record in rows.to_records([batch]):
            orjson.loads(record.payload)
    for column in ("group", "identity", "owner", "task"):
        version.table(Where.of(column, "0"), ["key"])  # goes through the column's index
