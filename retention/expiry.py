"""When each record goes. Reads and the sweep ask the same pure functions, so they cannot differ."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.registry import projection_of
from mnemolog.projections.thread.closing import ACTIVITY
from mnemolog.retention.policy import Policy
from mnemolog.streams.records import Record
from mnemolog.streams.times import NEVER


class _Term(NamedTuple):
    """What holds for all records of one kind, variant and tenant."""

    lifetime: int
    from_event_time: bool = False
    superseded: Callable[[RecordSet], Mapping[str, int]] | None = None


def deadline(record: Record, policy: Policy) -> int:
    """A record's deadline by itself. Being superseded can bring it forward; for the thread tier,
    `idle_deadlines` decides."""
    return _deadline(record, None if record.is_redacted else _term(record, policy))


def deadlines(records: Sequence[Record], policy: Policy, now: int) -> dict[str, int]:
    """By key. To spare folding, a deadline after `now` may be given earlier than it will be."""
    found, closable = {}, defaultdict(list)
    terms: dict[object, _Term | None] = {}
    for record in records:
        term = None
        if record.origins and not record.is_redacted:
            if (sort := (record.kind, record.variant, record.origins[0].tenant)) not in terms:
                terms[sort] = _term(record, policy)
            term = terms[sort]
        found[record.key] = _deadline(record, term)
        if term and term.superseded:
            closable[term.superseded, record.stream].append(record)
    for (fold, stream), own in closable.items():
        lifetime = policy.schedule(own[0]).lifetimes["superseded"]
        if lifetime == NEVER:
            continue
        closings = {record.key: record.recorded_at for record in own}
        if min(closings.values()) + lifetime <= now:
            closings = dict(fold(RecordSet([r for r in records if r.stream == stream])))
        for key, closed_at in closings.items():
            found[key] = min(found[key], closed_at + lifetime)
    return found


def idle_deadlines(
    records: Sequence[Record], events: Iterable[Record], policy: Policy
) -> dict[str, int]:
    """By key, for one thread's tier. Writes with no idle spell between them go together, so a
    thread is whole or empty and never half of each. Its events count as writes."""
    if not records:
        return {}
    lifetime = policy.schedule(records[0]).lifetimes["thread"]
    found = {record.key: deadline(record, policy) for record in records}
    spell: list[Record] = []
    idle_at = 0
    writes = sorted((*records, *(event for event in events if event.origins)), key=write_start)
    for write in (*writes, None):
        if write is None or write_start(write) >= idle_at:
            found |= {r.key: min(found[r.key], idle_at) for r in spell if r.key in found}
            spell = []
        if write is not None:
            spell.append(write)
            idle_at = max(idle_at, write.recorded_at + lifetime)
    return found


def write_start(record: Record) -> int:
    return record.time if record.kind == ACTIVITY else record.recorded_at


def _term(record: Record, policy: Policy) -> _Term | None:
    """None for what never goes."""
    projection = projection_of(record.kind)
    if (tier := projection.tier) == "ledger":
        return None
    schedule = policy.schedule(record)
    lifetime = NEVER if tier == "thread" else schedule.lifetimes[tier]
    if tier == "episodic":
        return _Term(schedule.types.get(record.variant, lifetime), schedule.from_event_time)
    return _Term(lifetime, superseded=projection.superseded)


def _deadline(record: Record, term: _Term | None) -> int:
    if term is None:
        return NEVER
    start = record.recorded_at
    if term.from_event_time and record.time < start:  # a date in the future buys no extra time
        start = record.time
    scheduled = NEVER if term.lifetime == NEVER else start + term.lifetime
    return scheduled if record.ttl is None else min(scheduled, record.recorded_at + record.ttl)
