"""Folds the log into new tables while the old ones serve, and clears away tables that none use."""

import asyncio
import contextlib

from mnemolog.projections.projector import Projector
from mnemolog.retention.gate import Gate
from mnemolog.streams import times
from mnemolog.streams.errors import Unavailable
from mnemolog.streams.labels import random_label
from mnemolog.streams.lanes import Lane
from mnemolog.streams.log import RECORD_TOPICS, Partition, partitions

_LEASE = "rebuild/"
_LEASE_RENEWAL_S = 2
_LEASE_LENGTH = 20 * times.SECOND


async def rebuild(gate: Gate) -> None:
    """Readers apply the fences to whichever table serves, so nothing erased can show in between."""
    generation = random_label()
    await gate.positions.post({_LEASE + generation: True})
    renewal = asyncio.create_task(_renew(gate, generation))
    try:
        lanes = [_lane(gate, generation, p) for p in partitions(gate.log, *RECORD_TOPICS)]
        for _ in range(2):  # the second round takes in what arrived during the first
            ends = (await gate.look()).ends
            for lane in lanes:
                lane.aim(ends[lane.partition])
                while await lane.step():
                    pass
        await gate.stores.views.serve(generation, gate.stores.embedder.name)
    finally:
        renewal.cancel()
        with contextlib.suppress(Unavailable):  # failing that, the lease runs out
            await gate.positions.post({_LEASE + generation: False})
    await drop_unused_tables(gate)


async def drop_unused_tables(gate: Gate) -> set[str]:
    """Drop what old and abandoned rebuilds left. Returns the tables of rebuilds under way."""
    views = gate.stores.views
    tables = await asyncio.to_thread(views.tables)
    # Listing comes first, so that the lease or the switch behind each listed table is known.
    await gate.look_at_workers()
    await gate.look()
    leases = [
        generation
        for generation, posted in gate.positions.under(_LEASE)
        if posted.value and times.now() - posted.timestamp < _LEASE_LENGTH
    ]
    ours = partitions(gate.log, *RECORD_TOPICS)
    spare = {
        table
        for table in tables - {views.shard(partition).name for partition in ours}
        if table.rpartition("-")[0] in map(str, ours)
    }
    building = {table for table in spare if table.endswith(tuple(leases))}
    for table in spare - building:
        await asyncio.to_thread(views.drop, table)
    return building


def _lane(gate: Gate, generation: str, partition: Partition) -> Lane:
    shard = gate.stores.views.shard_of(generation, partition)
    projector = Projector(
        gate.log,
        partition,
        lambda: shard,
        gate.stores.embedder.embed,
        None,
        lambda record: gate.ledger.fences.cover(record.origins),
        lambda: gate.ledger.policy.tombstones_kept,
        gate.look,
    )
    return Lane(gate.log, partition, projector)


async def _renew(gate: Gate, generation: str) -> None:
    while True:
        await asyncio.sleep(_LEASE_RENEWAL_S)
        await gate.positions.post({_LEASE + generation: True})
