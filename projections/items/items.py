"""Items as records. Each put or delete is a record in the item's slot, and the last one stands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any

import orjson
from pydantic import BaseModel, Field

from mnemolog.projections.projection import Projection
from mnemolog.projections.record_sets import RecordSet
from mnemolog.streams.log import MEMORIES
from mnemolog.streams.pseudonyms import Pseudonyms, random_id
from mnemolog.streams.records import Draft, Record, Seen
from mnemolog.streams.times import SECOND, to_datetime
from mnemolog.streams.values import Name

ITEM = "item"
REMOVAL = "item-removal"
KINDS = (ITEM, REMOVAL)

STREAM_DEPTH = 2
"""Namespaces that share this many segments, such as one user's, are read together."""

_REFRESH_AFTER_SHARE = 0.1
_MARKED = "marked"
"""The variant of an item that has its segments' marks, as those of format 1 do not."""


class Put(BaseModel):
    namespace: Annotated[tuple[Name, ...], Field(min_length=1)]
    key: str
    value: dict[str, Any] | None
    """None deletes the item."""
    texts: list[str] = []
    """What a search by meaning compares."""
    ttl_s: Annotated[float, Field(gt=0, le=1e10)] | None = None


@dataclass(frozen=True, slots=True)
class StoredItem:
    namespace: tuple[str, ...]
    key: str
    value: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    score: float | None = None


def stream_of(pseudonyms: Pseudonyms, namespace: Sequence[str]) -> str:
    return pseudonyms("items", *namespace[:STREAM_DEPTH])


def slot_of(pseudonyms: Pseudonyms, namespace: Sequence[str], key: str) -> str:
    return pseudonyms("item", namespace, key)


def segment_mark(pseudonyms: Pseudonyms, segment: str) -> str:
    """Of each item with this anywhere in its path, so that an erasure can tell what it leaves."""
    return pseudonyms("segment", segment)


def to_draft(
    pseudonyms: Pseudonyms, put: Put, user: str | None, before: Record | None, now: int
) -> Draft:
    slot = slot_of(pseudonyms, put.namespace, put.key)
    origin = pseudonyms.origin(slot, user=user, namespace=put.namespace)
    segments = (segment_mark(pseudonyms, segment) for segment in (*put.namespace, put.key))
    origin = origin.replace(others=(*origin.others, *segments))
    draft = Draft(
        kind=REMOVAL,
        stream=stream_of(pseudonyms, put.namespace),
        identity=random_id(),
        origins=(origin,),
        owner=origin.user,
        slot=slot,
        body={},
    )
    if put.value is None:
        return draft
    body = put.model_dump(exclude={"ttl_s"})
    body |= {"user": user, "created": before.body["created"] if before else now, "updated": now}
    ttl = None if put.ttl_s is None else round(put.ttl_s * SECOND)
    return replace(draft, kind=ITEM, variant=_MARKED, body=body, ttl=ttl)


def to_item(record: Record, score: float | None = None) -> StoredItem:
    body = orjson.loads(record.payload)  # afresh, since the caller may change what it gets
    created, updated = to_datetime(body["created"]), to_datetime(body["updated"])
    return StoredItem(tuple(body["namespace"]), body["key"], body["value"], created, updated, score)


def refreshed(record: Record, seen: Seen, now: int) -> Draft | None:
    """The item again, so that its TTL starts over, unless somebody has changed it meanwhile.

    None while it is young, so that a stream of reads is not a stream of writes.
    """
    if record.ttl is None or now - record.recorded_at < record.ttl * _REFRESH_AFTER_SHARE:
        return None
    same = _removal(record)
    return replace(
        same,
        kind=ITEM,
        variant=record.variant,
        identity=random_id(),
        body=record.body,
        recorded_at=None,
        ttl=record.ttl,
        seen=seen,
    )


def current(records: RecordSet) -> dict[str, Record]:
    """The items that stand, by slot."""
    last: dict[str, Record] = {}
    expired: dict[str, int] = {}
    for record in records.of_kind(*KINDS):
        if record.is_redacted:  # which may have been appended long after later versions
            expired[record.slot] = max(record.recorded_at, expired.get(record.slot, 0))
        else:
            last[record.slot] = record
    return {
        slot: record
        for slot, record in last.items()
        if record.kind == ITEM and record.recorded_at > expired.get(slot, 0)
    }


def in_order(records: RecordSet) -> list[Record]:
    """The items that stand: namespace by namespace, each in the order of creation."""
    by_namespace: dict[tuple[str, ...], list[Record]] = {}
    for record in sorted(records.folded(current).values(), key=lambda r: r.body["created"]):
        by_namespace.setdefault(tuple(record.body["namespace"]), []).append(record)
    return [record for own in by_namespace.values() for record in own]


def _removal(record: Record) -> Draft:
    """What an expired item leaves, so that the version which it replaced stays replaced."""
    return Draft(
        kind=REMOVAL,
        stream=record.stream,
        identity=record.identity,
        origins=record.origins,
        owner=record.owner,
        slot=record.slot,
        recorded_at=record.recorded_at,
        body={},
    )


def _spent(records: RecordSet) -> list[Record]:
    standing = records.folded(current)
    replaced = [r for r in records.of_kind(ITEM) if standing.get(r.slot) is not r]
    hiding = {record.slot for record in replaced}  # a removal goes only after all that it hides
    return replaced + [record for record in records.of_kind(REMOVAL) if record.slot not in hiding]


ITEMS = Projection(
    kinds=KINDS,
    topic=MEMORIES,
    tier="semantic",
    passages=lambda record: record.body.get("texts", ()),
    spent=_spent,
    on_expiry=_removal,
)
