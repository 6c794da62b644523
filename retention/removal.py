"""Takes records out of the log. Erasure, expiry and tidying all end here, and holds stop them all."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from mnemolog.projections.store.where import Where
from mnemolog.projections.thread.closing import ACTIVITY, activity
from mnemolog.projections.thread.members import members_lost
from mnemolog.retention import expiry
from mnemolog.retention.gate import Gate
from mnemolog.retention.reading import Reading
from mnemolog.streams.log import EPISODES, THREADS, Message, Partition
from mnemolog.streams.records import Draft, Record, encode

Removal = tuple[Record, Draft | None]
"""A record, and the remains to leave in its place, if any."""

_ANY = Where()


async def remove(gate: Gate, partition: Partition, removals: Sequence[Removal]) -> int:
    """Remove in the order given, so that a crash leaves a prefix done. Returns how many went."""
    if not removals:
        return 0
    reading = await gate.look()
    free = [one for one in removals if not gate.ledger.holds.cover(one[0].origins)]
    if partition.topic in (EPISODES, THREADS):
        await _keep_threads_whole(gate, reading, [record for record, _ in free])
    messages = [
        Message(
            partition, record.key.encode(), encode(remains, as_remains=True) if remains else None
        )
        for record, remains in free
    ]
    if messages:
        await gate.log.append(messages)
    return len(messages)


def by_group(records: Iterable[Record]) -> Mapping[str, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[record.group].append(record)
    return groups


async def heads_by_group(
    gate: Gate, reading: Reading, topic: str, groups: Collection[str], only: Where = _ANY
) -> Mapping[str, list[Record]]:
    if not groups:
        return by_group(())
    where = Where.of("group", groups) & only
    return by_group(await gate.stores.groups.find(topic, where, reading.ends, bodies=False))


async def _keep_threads_whole(gate: Gate, reading: Reading, going: Sequence[Record]) -> None:
    """Without the writes that are about to go, a thread might seem idle, or to be nobody's."""
    gone, policy = {record.key for record in going}, gate.ledger.policy
    threads = {record.group for record in going if record.origins and record.origin.thread}
    tiers = await heads_by_group(gate, reading, THREADS, threads)
    unowned = await heads_by_group(gate, reading, EPISODES, threads, Where.of("owner", ""))
    shared = {group for group, own in unowned.items() if any(record.origins for record in own)}
    episodes = await heads_by_group(gate, reading, EPISODES, shared | tiers.keys())
    drafts = []
    for group, events in episodes.items():
        staying = [event for event in events if event.key not in gone]
        if any(r.origins and not r.owner for r in (*staying, *tiers.get(group, ()))):
            lost = members_lost((event for event in events if event.key in gone), staying)
            drafts += [member for member in lost if not gate.ledger.fences.cover(member.origins)]
    for group, tier in tiers.items():
        events = [event for event in episodes[group] if event.origins]
        before = expiry.idle_deadlines(tier, events, policy)
        left = [record for record in tier if record.key not in gone]
        after = expiry.idle_deadlines(left, (e for e in events if e.key not in gone), policy)
        alive = [r for r in left if r.kind != ACTIVITY and before[r.key] > reading.now]
        if any(after[record.key] != before[record.key] for record in alive):
            start = min(record.recorded_at for record in alive)
            end = max(record.recorded_at for record in (*tier, *events))
            drafts.append(activity(alive[0].origin.tenant, group, start, end))
    await gate.write_unchecked(drafts)
