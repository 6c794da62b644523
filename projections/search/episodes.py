"""Events as documents: what of each is embedded, what is matched, and who may find it."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import orjson

from mnemolog.projections.projection import Reader, Scope
from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.search.corpus import Corpus, Document
from mnemolog.projections.store.where import Where
from mnemolog.streams.log import EPISODES
from mnemolog.streams.records import Record

_DATA_CHARACTERS = 4000
_TOOL_TYPES = ("tool_call", "tool_result")

_documents: WeakKeyDictionary[Record, Document] = WeakKeyDictionary()


def passages(record: Record) -> Sequence[str]:
    """Tool traffic is bulky and matched by its identifiers, so it is found by keyword alone."""
    text = record.body.get("text")
    return [text] if text and record.body["type"] not in _TOOL_TYPES else []


def seen_by(events: Sequence[Record], user: str | None) -> Sequence[Record]:
    """Of one thread's events: a user's own, and those of no user unless the thread is others'."""
    users = {event.owner for event in events} - {""}
    if user is None or not users:
        return events
    return [event for event in events if event.owner in (user, "")] if user in users else []


async def search(reader: Reader, scope: Scope) -> list[Corpus]:
    user = None if scope.user is None else scope.labels.owner(scope.user)
    if scope.thread is not None:
        where = Where.of("group", scope.labels("thread", scope.thread))
    elif user is not None:
        where = Where.of("owner", user)
    elif scope.agent is not None:
        where = Where.of("marks", scope.filters)
    else:
        return []  # no event is shared memory
    records = await reader.indexed(EPISODES, where)
    if scope.thread is not None and len(own := seen_by(records.records, user)) < len(records):
        records = RecordSet(own)
    corpus, as_of = records.folded(_corpus), scope.as_of
    if scope.agent is not None:
        corpus = corpus.only(lambda document: scope.filters <= document.marks)
    if as_of is not None:
        corpus = corpus.only(lambda document: document.time <= as_of)
    return [corpus]


def _corpus(records: RecordSet) -> Corpus:
    events = sorted((r for r in records if r.origins), key=lambda r: (r.group, r.offset))
    return Corpus([document for document in map(_document, events) if document.text])


def _document(record: Record) -> Document:
    if (document := _documents.get(record)) is None:
        event = orjson.loads(record.payload)
        document = _documents[record] = Document(
            id=event["id"],
            tier="episodic",
            text=event.get("text") or _data_as_text(event),
            time=record.time,
            user=event.get("user"),
            thread=event.get("thread"),
            sources=(event["id"],),
            marks=record.marks,
            vectors=record.vectors,
            keywords=event.get("name", ""),
            sequence=record.origin.thread,
        )
    return document


def _data_as_text(event: dict[str, Any]) -> str:
    if event["type"] == "task_finished":
        return ""
    parts = (
        f"{name}: {value if isinstance(value, str) else orjson.dumps(value).decode()}"
        for name, value in event["data"].items()
        if name != "call_id"
    )
    return "; ".join(parts)[:_DATA_CHARACTERS]
