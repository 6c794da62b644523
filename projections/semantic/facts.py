"""Facts as callers see them."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from mnemolog.projections.semantic.statements import Triple
from mnemolog.projections.semantic.timeline import Interval
from mnemolog.streams.records import Record
from mnemolog.streams.times import NEVER, to_datetime


@dataclass(frozen=True, slots=True)
class Fact:
    """Something that was true from `valid_from` until `valid_to`, or still is."""

    id: str
    text: str
    key: str | None
    valid_from: datetime
    valid_to: datetime | None
    sources: list[str]
    """The ids of the events that say so."""
    user: str | None
    recorded_at: datetime
    """When we were first told."""
    speaker: str | None
    category: str | None
    decider: str | None
    """`rules`, or `model:` and a model's name. None if a caller stated it."""
    triples: list[Triple]


def to_fact(interval: Interval) -> Fact:
    body = interval.first.body
    return Fact(
        id=interval.id,
        text=body["text"],
        key=body.get("key"),
        valid_from=_local(interval.start, interval.first),
        valid_to=(
            None
            if interval.end == NEVER
            else _local(interval.end, interval.closed_by or interval.first)
        ),
        sources=sources_of(interval),
        user=body.get("user"),
        recorded_at=to_datetime(min(record.recorded_at for record in interval.assertions)),
        speaker=body.get("speaker"),
        category=body.get("category"),
        decider=body.get("decider"),
        triples=triples_of(interval),
    )


def sources_of(interval: Interval) -> list[str]:
    ids = (id for record in interval.assertions for id in record.body.get("sources", ()))
    return list(dict.fromkeys(ids))


def triples_of(interval: Interval) -> list[Triple]:
    return [Triple(**triple) for triple in interval.first.body.get("triples", ())]


def _local(instant: int, record: Record) -> datetime:
    """In the speaker's zone, so that "yesterday" reads as the day that was meant."""
    moment, zone = to_datetime(instant), record.body.get("zone")
    return moment.astimezone(timezone(timedelta(seconds=zone))) if zone else moment
