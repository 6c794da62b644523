"""The upkeep of one partition: removing what has expired, and purging its view's files."""

import asyncio
import contextlib
from dataclasses import dataclass

from mnemolog.projections import episodic
from mnemolog.projections.store.shard import Shard
from mnemolog.projections.table import projection_of
from mnemolog.retention.check import DECODED, FOLDERS
from mnemolog.retention.gate import Gate
from mnemolog.retention.inventory import Item, inventory
from mnemolog.retention.ledger import PURGE
from mnemolog.retention.removal import Removal, remove
from mnemolog.retention.survey import widen
from mnemolog.streams import times
from mnemolog.streams.log import Partition
from mnemolog.streams.records import Record

_LONGEST_GRACE = 60 * times.SECOND


def erasure_of(record: Record) -> Removal:
    return record, episodic.erased(record) if record.kind == episodic.EVENT else None


@dataclass(eq=False)
class Sweep:
    gate: Gate
    partition: Partition
    writing: asyncio.Lock
    """The projector's: a purge deletes files that no version refers to, as a commit's are at first."""

    async def sweep(self) -> bool:
        gate, key = self.gate, f"swept/{self.partition}"
        policy = gate.ledger.policy
        if times.now() - gate.positions.get(key, 0) < policy.sweep_every:
            return False
        reading = await gate.look()
        if reading.ends[self.partition] == 0:
            return False
        await widen(gate, gate.ledger.active_holds.values())
        # A write in flight may yet keep a thread alive, and its writer must read its verdict.
        settled = reading.now - min(policy.erase_within // 8, _LONGEST_GRACE)
        async for items in inventory(gate, reading, self.partition, policy):
            removals = [removal for item in items if (removal := self._removal(item, settled))]
            await remove(gate, self.partition, removals)
        await gate.positions.post({key: reading.now})
        return False

    async def purge(self) -> bool:
        """Rewrite the view's files when an erasure asks for it, or removed rows have lain too long."""
        ledger, shard = self.gate.ledger, self.gate.stores.views.shard(self.partition)
        state, dataset = await asyncio.to_thread(shard.latest)
        request = ledger.control.get(PURGE, "")
        waited = times.now() - (state.unpurged_since or times.NEVER)
        if dataset is not None and (state.purge != request or waited > ledger.policy.batch_window):
            async with self.writing:
                await asyncio.to_thread(self._purge, shard, request)
        return False

    def _purge(self, shard: Shard, request: str) -> None:
        # A worker killed in the middle of a write leaves a temporary file that Lance never cleans.
        session = self.gate.stores.views.session()
        for path in session.list(f"{shard.name}.lance"):
            folder = path.split("/")[1]
            if folder not in FOLDERS or (folder in DECODED and not path.endswith(".lance")):
                with contextlib.suppress(OSError):  # if it is still there, the check will say so
                    session.delete_file(path)
        shard.purge(request)

    def _removal(self, item: Item, settled: int) -> Removal | None:
        record, ledger = item.record, self.gate.ledger
        if erasures := ledger.fences.covering(record.origins):
            # An open erasure counts what it removes. Behind a finished one, this came in late.
            return erasure_of(record) if erasures.isdisjoint(ledger.unfinished) else None
        if item.spent and record.timestamp <= settled:
            return record, None
        if item.deadline <= settled:
            return record, projection_of(record.kind).on_expiry(record)
        return None
