"""The jobs that come with owning one partition."""

import asyncio
import logging
from functools import partial

from mnemolog.home import Home
from mnemolog.projections.projection import Deriver
from mnemolog.projections.projector import MissedTombstones, Projector
from mnemolog.projections.store import rows
from mnemolog.projections.store.scans import scan_view
from mnemolog.projections.table import DERIVERS
from mnemolog.retention.doors import DeletionsDoor, InboxDoor
from mnemolog.retention.eraser import Eraser
from mnemolog.retention.positions import deriver_key
from mnemolog.retention.repair import Repair
from mnemolog.retention.sweep import Sweep
from mnemolog.streams.lanes import Lane, Processor
from mnemolog.streams.log import DELETIONS, INBOX, Partition
from mnemolog.workers.jobs import Job

logger = logging.getLogger(__name__)


class Station:
    def __init__(self, home: Home, partition: Partition) -> None:
        self._home = home
        self._partition = partition
        self._derivers: list[Job] = []
        self._upkeep: list[Job] = []
        self.tasks: list[asyncio.Task[None]] = []
        self.lane = Lane(home.gate.log, partition, self._processor())
        self.jobs = [Job(str(partition), self._advance, self.lane.wanted, bounded=True)]
        self.jobs += self._derivers + self._upkeep

    def notice_ledger(self) -> None:
        for job in self._upkeep:
            job.wanted.set()

    def _is_failing(self) -> bool:
        return any(job.trouble for job in self.jobs if job.essential)

    def _processor(self) -> Processor:
        gate, partition = self._home.gate, self._partition
        if partition.topic == INBOX:
            return InboxDoor(gate, partition)
        if partition.topic == DELETIONS:
            if partition.number == 0:
                # It waits on Redis and on other workers, whom its own exit would not help.
                self._upkeep.append(Job("eraser", Eraser(gate).step, essential=False))
            return DeletionsDoor(gate, partition)
        self._derivers += [
            Job(f"{deriver.name}/{partition}", partial(self._derive, deriver), essential=False)
            for deriver in DERIVERS
            if deriver.topic == partition.topic
        ]
        projector = Projector(
            gate.log,
            partition,
            partial(gate.stores.views.shard, partition),
            gate.stores.embed,
            gate.stores.hot,
            lambda record: gate.ledger.fences.cover(record.origins),
            lambda: gate.ledger.policy.tombstones_kept,
            gate.look,
        )
        sweep = Sweep(gate, partition, projector.writing)
        repair = Repair(gate, partition, self._is_failing)
        self._upkeep += [
            Job(f"repair/{partition}", repair.step),
            Job(f"sweep/{partition}", sweep.sweep),
            Job(f"purge/{partition}", sweep.purge),
        ]
        return projector

    async def _advance(self) -> bool:
        before = self.lane.position
        try:
            more = await self.lane.step()
        except MissedTombstones as missed:
            logger.warning("%s; building it again", missed)
            await self._home.gate.stores.views.replace(self._partition)
            return True
        if self.lane.position != before:
            for job in self._derivers:
                job.wanted.set()
        return more

    async def _derive(self, deriver: Deriver) -> bool:
        gate, key = self._home.gate, deriver_key(deriver, self._partition)
        chunks = scan_view(
            gate.stores.views,
            self._partition,
            deriver.where,
            gate.positions.get(key, 0),
            self.lane.position,
            rows.EVERYTHING,
            deriver.max_records,
        )
        if (chunk := await anext(chunks, None)) is None:
            return False
        new = [record for record in chunk.records if deriver.name not in record.derived]
        if new and (records := (await gate.look()).visible(new)):
            await deriver.derive(records, self._home)
        await gate.positions.post({key: chunk.next})
        return True
