"""The episodic tier: events as records, and back."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import orjson

from mnemolog.projections.projection import Projection
from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.search import episodes
from mnemolog.streams.events import Event
from mnemolog.streams.log import EPISODES
from mnemolog.streams.pseudonyms import Origin, Pseudonyms
from mnemolog.streams.records import Draft, Record
from mnemolog.streams.times import parse_duration, to_datetime, to_instant

EVENT = "event"
ERASED_EVENT = "erased-event"


def to_draft(event: Event, pseudonyms: Pseudonyms, recorded_at: int | None = None) -> Draft:
    identity = pseudonyms("event", event.user, event.thread, event.id)
    time = None if event.time is None else to_instant(event.time)
    origin = pseudonyms.origin(
        identity,
        id=event.id,
        user=event.user,
        thread=event.thread,
        agent=event.agent,
        about=event.about,
        time=time,
    )
    origins: tuple[Origin, ...] = (origin,)
    if (edited := event.replaces) is not None:
        # Erasing an event takes its edits, and through its mark whatever is drawn from those.
        ref = pseudonyms("event", event.user, event.thread, edited)
        original = origin.replace(ref=ref, others=(pseudonyms("id", edited),))
        origins = (origin.replace(others=(*origin.others, ref)), original)
    body = event.to_dict()
    body["tenant"] = pseudonyms.tenant_name
    body.pop("recorded_at", None)
    body.pop("key", None)
    task = event.task or event.thread
    return Draft(
        kind=EVENT,
        # The stream may depend on the identity's fields only, or two copies could part ways.
        stream=origin.thread or origin.user or identity,
        identity=identity,
        origins=origins,
        body=body,
        owner=origin.user,
        task="" if task is None else pseudonyms.task(task),
        variant=event.type,
        time=time,
        recorded_at=recorded_at,
        ttl=None if event.ttl is None else parse_duration(event.ttl),
    )


def to_event(record: Record) -> Event:
    fields = orjson.loads(record.payload)  # afresh, since the caller may change what it gets
    fields["time"] = time_of(record, fields)
    fields.setdefault("about", [])
    return Event.model_construct(
        **fields, recorded_at=to_datetime(record.recorded_at), key=record.key
    )


def time_of(event: Record, body: Mapping[str, Any]) -> datetime:
    """In the event's own zone."""
    stated = body.get("time")
    return datetime.fromisoformat(stated) if stated else to_datetime(event.time)


def erased(event: Record | Draft) -> Draft:
    """What remains of an erased event: the hash of its identity, which no later copy can take."""
    return Draft(
        kind=ERASED_EVENT, stream=event.stream, identity=event.identity, origins=(), body={}
    )


def thread_events(records: RecordSet, user: str | None) -> Sequence[Record]:
    """A thread's events as one user, given by pseudonym, may see them. None sees all."""
    return [record for record in episodes.seen_by(records.records, user) if record.kind == EVENT]


EVENTS = Projection(
    kinds=(EVENT,),
    topic=EPISODES,
    tier="episodic",
    passages=episodes.passages,
    search=episodes.search,
)
ERASED_EVENTS = Projection(kinds=(ERASED_EVENT,), topic=EPISODES, tier="ledger")
