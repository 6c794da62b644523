"""Facts are stored as dated assertions and retractions. This fold gives their intervals."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from mnemolog.projections.projection import Projection, Reader, Scope
from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.search.corpus import Corpus, Document
from mnemolog.projections.store.where import Where
from mnemolog.streams.labels import Labels, random_label
from mnemolog.streams.log import MEMORIES
from mnemolog.streams.records import Draft, Record
from mnemolog.streams.times import to_datetime

ASSERTION = "assertion"
RETRACTION = "retraction"


@dataclass(frozen=True, slots=True)
class Fact:
    """Something that was true from `valid_from` until `valid_to`, or still is."""

    id: str
    text: str
    key: str | None
    valid_from: datetime
    valid_to: datetime | None
    sources: list[str]
    user: str | None


@dataclass(slots=True)
class Interval:
    """A run of assertions of one fact that no other value interrupts."""

    assertions: list[Record] = field(default_factory=list)
    closed_by: Record | None = None

    def holds_at(self, instant: int) -> bool:
        ended = self.closed_by is not None and _valid_from(self.closed_by) <= instant
        return _valid_from(self.assertions[0]) <= instant and not ended

    def fact(self) -> Fact:
        first = self.assertions[0]
        return Fact(
            id=first.body["id"],
            text=first.body["text"],
            key=first.body["key"],
            valid_from=to_datetime(_valid_from(first)),
            valid_to=to_datetime(_valid_from(self.closed_by)) if self.closed_by else None,
            sources=[],
            user=first.body["user"],
        )


def assertion(
    labels: Labels, text: str, user: str | None, key: str | None, valid_from: int | None
) -> Draft:
    wording = " ".join(unicodedata.normalize("NFC", text).casefold().split())
    id = labels("fact", user, key, wording)
    body = {"id": id, "text": text, "key": key, "user": user, "valid_from": valid_from}
    return _draft(labels, ASSERTION, body)


def retraction(labels: Labels, fact: Fact) -> Draft:
    return _draft(labels, RETRACTION, {"id": fact.id, "user": fact.user})


def _draft(labels: Labels, kind: str, body: Mapping[str, str | int | None]) -> Draft:
    id, user = str(body["id"]), None if body["user"] is None else str(body["user"])
    owner = labels.owner(user)
    origins = (labels.origin(id, id=id, user=user),)
    return Draft(
        kind=kind, group=owner, owner=owner, identity=random_label(), origins=origins, body=body
    )


def intervals(records: RecordSet) -> list[Interval]:
    """One owner's facts, oldest first. The order of arrival only breaks ties."""
    retracted = {record.body["id"]: record.offset for record in records.of_kind(RETRACTION)}
    standing = [r for r in records.of_kind(ASSERTION) if r.offset > retracted.get(r.body["id"], -1)]
    timelines: dict[object, list[Interval]] = defaultdict(list)
    found = []
    for record in sorted(standing, key=lambda record: (_valid_from(record), record.offset)):
        timeline = timelines[record.body["key"] or (record.body["id"],)]
        if not timeline or timeline[-1].assertions[0].body["id"] != record.body["id"]:
            if timeline:
                timeline[-1].closed_by = record
            timeline.append(Interval())
            found.append(timeline[-1])
        timeline[-1].assertions.append(record)
    return found


def _valid_from(record: Record) -> int:
    stated: int | None = record.body["valid_from"]
    return record.recorded_at if stated is None else stated


def _superseded(records: RecordSet) -> dict[str, int]:
    return {
        record.key: max(interval.closed_by.recorded_at, record.recorded_at)
        for interval in records.folded(intervals)
        if interval.closed_by
        for record in interval.assertions
    }


def _documents(records: RecordSet) -> list[tuple[Interval, Document]]:
    return [
        (
            interval,
            Document(
                id=first.body["id"],
                tier="semantic",
                text=first.body["text"],
                time=_valid_from(first),
                user=first.body["user"],
                marks=first.marks,
                vectors=first.vectors,
                keywords=first.body["key"] or "",
            ),
        )
        for interval in records.folded(intervals)
        for first in interval.assertions[:1]
    ]


async def _search(reader: Reader, scope: Scope) -> Iterable[Corpus]:
    instant = reader.now if scope.as_of is None else scope.as_of
    documents = []
    for owner in await scope.owners(reader):
        records = await reader.indexed(MEMORIES, Where.of("group", owner))
        documents += [
            document
            for interval, document in records.folded(_documents)
            if interval.holds_at(instant) and scope.filters <= document.marks
        ]
    return [Corpus(documents)]


FACTS = Projection(
    kinds=(ASSERTION, RETRACTION),
    topic=MEMORIES,
    tier="semantic",
    passages=lambda record: [record.body["text"]] if record.kind == ASSERTION else [],
    search=_search,
    superseded=_superseded,
)
