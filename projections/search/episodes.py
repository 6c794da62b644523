"""Events as documents: what of each is embedded, what is matched, and who may find it."""

import asyncio
from collections.abc import Sequence
from typing import Any

import msgspec
import orjson

from mnemolog.projections.projection import Reader, Scope
from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.search.corpus import LARGE, Corpus
from mnemolog.projections.search.document import Document
from mnemolog.projections.search.passages import split
from mnemolog.projections.store.deltas import Delta
from mnemolog.projections.store.where import Where
from mnemolog.streams import collector
from mnemolog.streams.log import EPISODES
from mnemolog.streams.records import Record
from mnemolog.streams.values import without_binary

_DATA_CHARACTERS = 4000
_TOOL_TYPES = ("tool_call", "tool_result")
_TOOL_BOOST = -3.0
_DOCUMENT = "document"
"""Its key in a record's memo. With a class there, the cycle collector would visit every memo."""


class _Body(msgspec.Struct, gc=False):
    """The fields of an event that a search needs."""

    id: str
    type: str
    user: str | None = None
    thread: str | None = None
    role: str = ""
    name: str = ""
    text: str = ""
    data: dict[str, Any] | None = None


_read_body = msgspec.json.Decoder(_Body).decode


def passages(record: Record) -> Sequence[str]:
    """Tool traffic is bulky and matched by its identifiers, so it is found by keyword alone."""
    text = None if record.variant in _TOOL_TYPES else record.body.get("text")
    return split(text) if text else []


def seen_by(events: Sequence[Record], user: str | None) -> Sequence[Record]:
    """Of one thread's records: a user's own, and those of no user unless the thread is others'."""
    users = {event.owner for event in events} - {""}
    if user is None or not users:
        return events
    return [event for event in events if event.owner in (user, "")] if user in users else []


async def search(reader: Reader, scope: Scope) -> list[Corpus]:
    user = None if scope.user is None else scope.pseudonyms.owner(scope.user)
    if scope.thread is not None:
        where = Where.of("group", scope.pseudonyms("thread", scope.thread))
    elif user is not None:
        where = Where.of("owner", user)
        if scope.agent is not None:
            where &= Where.of("marks", scope.filters)
    elif scope.agent is not None:
        where = Where.of("marks", scope.filters)
    else:
        return []  # no event is shared memory
    records = await reader.indexed(EPISODES, where)
    if scope.thread is not None:
        own = seen_by(records.records, user)
        if scope.agent is not None:
            own = [record for record in own if scope.filters <= record.marks]
        records = RecordSet(own) if len(own) < len(records) else records
    if len(records) > LARGE:
        await asyncio.to_thread(records.folded, _corpus)
    corpus, as_of = records.folded(_corpus), scope.as_of
    if as_of is not None:
        corpus = corpus.only(lambda document: document.time <= as_of)
    return [corpus]


@collector.paused()
def _corpus(records: RecordSet) -> Corpus:
    """A working set grows at its end, so its first record keeps the corpus to go on from."""
    delta: Delta | None = records.memo.get(Delta)
    before: Corpus | None = delta.memo.get(_corpus) if delta else None
    documents = [*before.documents] if before else []
    documents += [
        document
        for record in (delta.added if delta and before else records)
        if record.variant and (document := to_document(record)).text
    ]
    if not documents:
        return Corpus(())
    kept = records.records[0].memo
    corpus = kept[Corpus] = Corpus(documents, kept.get(Corpus))
    return corpus


def fleet_text(record: Record) -> str:
    """What a fleet search finds it by: what the ranker matches, and the values that `where` tests."""
    event = _read_body(record.payload)
    data = _data_as_text(event)
    return f"{event.name} {event.text} {data}" if event.text or data else ""


def to_document(record: Record) -> Document:
    known: Document | None = record.memo.get(_DOCUMENT)
    if known and known.vectors is record.vectors:
        return known
    event = _read_body(record.payload)
    is_tool = event.type in _TOOL_TYPES
    document = record.memo[_DOCUMENT] = Document(
        id=event.id,
        tier="episodic",
        text=event.text or _data_as_text(event),
        time=record.time,
        user=event.user,
        thread=event.thread,
        sources=(event.id,),
        vectors=record.vectors,
        keywords=event.name,
        # Left out of the conversation, tool traffic does not part a question from its answer.
        sequence="" if is_tool else record.origins[0].thread,
        boost=_TOOL_BOOST if is_tool else 0.0,
        speaker=event.name,
        by_assistant=event.role in ("assistant", "system"),
        identity=record.identity,
        type=record.variant,
        data=event.data or None,
    )
    return document


def _data_as_text(event: _Body) -> str:
    data = event.data
    if not data or event.type == "task_finished" or (event.type == "context" and "sources" in data):
        return ""
    parts = (
        f"{name}: {value if isinstance(value, str) else orjson.dumps(value).decode()}"
        for name, value in without_binary(data).items()
        if name not in ("call_id", "native", "replaces", "earlier")
    )
    return "; ".join(parts)[:_DATA_CHARACTERS]
