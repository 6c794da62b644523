"""Whose a thread is. What no user wrote there is read by these users, and erased with them."""

from collections.abc import Iterable

from mnemolog.projections.projection import Projection
from mnemolog.streams.log import EPISODES
from mnemolog.streams.pseudonyms import random_id
from mnemolog.streams.records import Draft, Record

MEMBER = "thread-member"


def members_lost(going: Iterable[Record], staying: Iterable[Record]) -> list[Draft]:
    """For one thread's episodes: records without content, for users whose last event is going."""
    present = {record.owner for record in staying} | {""}
    last = {r.owner: r for r in going if r.owner not in present and r.origin.thread}
    return [_member(event) for event in last.values() if event.kind != MEMBER]


def _member(event: Record) -> Draft:
    identity = random_id()
    return Draft(
        kind=MEMBER,
        stream=event.stream,
        identity=identity,
        origins=(event.origin.replace(ref=identity, others=()),),
        owner=event.owner,
        recorded_at=event.recorded_at,
        body={},
    )


MEMBERS = Projection(kinds=(MEMBER,), topic=EPISODES, tier="ledger")
