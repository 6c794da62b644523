"""Finds what fences cover, wherever it is: on the inbox, in the log or in the views."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from mnemolog.projections import inbox
from mnemolog.projections.store import rows
from mnemolog.projections.store.scans import scan
from mnemolog.projections.store.where import Where
from mnemolog.projections.table import projection_of
from mnemolog.retention.fences import Fence, Fences
from mnemolog.retention.gate import Gate
from mnemolog.retention.ledger import Request
from mnemolog.retention.positions import door_position
from mnemolog.streams.log import HEARTBEAT, INBOX, RECORD_TOPICS, Partition, batches, partitions
from mnemolog.streams.records import Draft, Record

Visit = Callable[[Record | Draft], None]


@dataclass
class Findings:
    counts: Counter[str] = field(default_factory=Counter)
    """By tier, leaving out what an earlier erasure already hides."""
    refs: set[str] = field(default_factory=set)
    """Up to two of the things found: enough to tell whether an id is ambiguous."""
    widening: set[frozenset[str]] = field(default_factory=set)
    """Clauses for what no user wrote in the user's threads."""


async def survey(
    gate: Gate, fences: Sequence[Fence], users: Mapping[str, str]
) -> Mapping[str, Findings]:
    """Findings by fence id, for any number of fences in two passes. It waits for no worker.

    `users` gives, by fence id, the label of the user whose threads are to be covered as well.
    """
    findings: dict[str, Findings] = defaultdict(Findings)
    direct = Fences(fences)

    def count(found: Record | Draft, ids: Iterable[str]) -> None:
        tier = projection_of(found.kind).tier
        if tier != "ledger" and not gate.ledger.fences.cover(found.origins):
            for id in ids:
                findings[id].counts[tier] += 1

    def visit_direct(found: Record | Draft) -> None:
        matches = [
            (f, origin) for f, origin in direct.matches(found.origins) if origin.since <= f.at
        ]
        count(found, {fence.id for fence, _ in matches})
        for fence, origin in matches:
            own = findings[fence.id]
            if len(own.refs) < 2 and not gate.ledger.fences.cover([origin]):
                own.refs.add(origin.ref)
            if clause := fence.into_thread(origin, users.get(fence.id, "")):
                own.widening.add(clause)

    await _walk(gate, direct.marks, visit_direct)
    times = {fence.id: fence.at for fence in fences}
    wider = Fences(Fence(id, c, times[id]) for id, own in findings.items() for c in own.widening)
    if wider:
        await _walk(
            gate,
            wider.marks,
            lambda found: count(
                found, wider.covering(found.origins) - direct.covering(found.origins)
            ),
        )
    return findings


async def widen(gate: Gate, requests: Iterable[Request]) -> None:
    """Extend erasures and holds of users to the threads of theirs that have come to light since."""
    own = [request for request in requests if request.user]
    fences = Fences(f for one in own for f in gate.ledger.fences_of(one) if one.user in f.clause)
    users = {request.id: request.user for request in own}
    clauses = defaultdict(set)

    def visit(found: Record | Draft) -> None:
        for id, clause in fences.widenings(found.origins, users.__getitem__):
            clauses[id].add(clause)

    if fences:
        await _walk(gate, fences.marks, visit)
        await gate.ledger.widen(clauses)


async def _walk(gate: Gate, marks: Collection[str], visit: Visit) -> None:
    # The inbox goes first: whatever leaves it meanwhile is then found further on.
    ends = (await gate.look_at_workers()).ends
    for door in partitions(gate.log, INBOX):
        async for batch in batches(gate.log, door, door_position(gate, door), ends[door]):
            for entry in batch.entries:
                if entry.key != HEARTBEAT:
                    visit(inbox.read_entry(gate.hasher, door, entry))
    where = Where.of("marks", marks)

    async def walk(partition: Partition) -> None:
        end = ends[partition]
        async for chunk in scan(gate.log, gate.stores.views, partition, where, 0, end, rows.HEADS):
            for record in chunk.records:
                visit(record)

    await asyncio.gather(*map(walk, partitions(gate.log, *RECORD_TOPICS)))
