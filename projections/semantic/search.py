"""Facts as documents for `recall`, with a lift for those that the graph links to the question."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

import numpy as np
from cachetools import LRUCache
from msgspec.structs import replace

from mnemolog.projections.projection import Reader, Scope
from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.search.corpus import Corpus
from mnemolog.projections.search.document import Document
from mnemolog.projections.semantic.facts import sources_of, triples_of
from mnemolog.projections.semantic.graph import Graph, node_of
from mnemolog.projections.semantic.statements import ASSERTION
from mnemolog.projections.semantic.timeline import Interval, timeline
from mnemolog.projections.store.where import Where
from mnemolog.streams.log import MEMORIES
from mnemolog.streams.records import Record
from mnemolog.streams.times import to_datetime, to_instant

_HOPS = 3
_NAMED_LIFT, _MATCHED_LIFT = 5.0, 1.5
"""In log odds: around an entity that the query names, and around its nearest triple."""
_PAST_CORPORA = 4
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")

_Spans = frozenset[tuple[int, int]]


def passages(record: Record) -> list[str]:
    if record.kind != ASSERTION:
        return []
    triples = record.body["triples"] if _is_relation(record) else ()
    spelled = (f"{t['subject']} {t['relation']} {t['object']}" for t in triples)
    return list(dict.fromkeys([record.body["text"], *spelled]))


def _is_relation(assertion: Record) -> bool:
    """The rules' triples only repeat the text, with a name in the place of "I"."""
    return "triples" in assertion.body and assertion.body.get("decider") != "rules"


class _Index:
    """One owner's documents. Those that are true change only where an interval starts or ends."""

    def __init__(self, records: RecordSet) -> None:
        self.documents = {i: _document(i) for i in records.folded(timeline).intervals}
        self.intervals = {document: interval for interval, document in self.documents.items()}
        self.has_relations = any(_is_relation(interval.first) for interval in self.documents)
        self._changes = sorted(at for i in self.documents for at in (i.start, i.end))
        self._period = -1
        self._kept = records.records[0].memo if records else {}
        """The first record keeps the corpus, so that an index of more records can go on from it."""
        self._true = Corpus([])
        self._past: LRUCache[tuple[int, _Spans], Corpus] = LRUCache(_PAST_CORPORA)
        self._ended: dict[Interval, Document] = {}

    def true_at(self, instant: int) -> Corpus:
        if (period := bisect_right(self._changes, instant)) != self._period:
            true = [document for i, document in self.documents.items() if i.holds_at(instant)]
            self._true = self._kept[Corpus] = Corpus(true, self._kept.get(Corpus))
            self._period = period
        return self._true

    def true_only_within(self, spans: _Spans, instant: int) -> Corpus:
        """What held in one of these spans and does not at the instant, with its dates."""
        if (key := (bisect_right(self._changes, instant), spans)) not in self._past:
            past = (i for i in self.documents if _overlaps(i, spans) and not i.holds_at(instant))
            self._past[key] = Corpus([*map(self._as_ended, past)])
        return self._past[key]

    def lifted(self, corpus: Corpus, lifts: Mapping[Interval, float]) -> Corpus:
        own = (self.documents, self._ended)
        return corpus.boosted({one[i]: by for one in own for i, by in lifts.items() if i in one})

    def _as_ended(self, interval: Interval) -> Document:
        if interval not in self._ended:
            start, end = (to_datetime(at).date() for at in (interval.start, interval.end))
            text = f"{interval.first.body['text']} (from {start} until {end})"
            dated = replace(self.documents[interval], text=text, words=None)
            self._ended[interval], self.intervals[dated] = dated, interval
        return self._ended[interval]


async def search(reader: Reader, scope: Scope) -> Iterable[Corpus]:
    instant = reader.now if scope.as_of is None else scope.as_of
    years = _past_years(scope.query, instant)

    def shows(interval: Interval) -> bool:
        timely = interval.holds_at(instant) or _overlaps(interval, years)
        return timely and any(scope.filters <= record.marks for record in interval.assertions)

    owners = [
        await reader.indexed(MEMORIES, Where.of("group", owner), in_passing=scope.among is not None)
        for owner in await scope.owners(reader)
    ]
    indexes = [records.folded(_Index) for records in owners]

    def shown(index: _Index, corpus: Corpus) -> Corpus:
        return corpus.only(lambda one: shows(index.intervals[one])) if scope.filters else corpus

    corpora = [shown(index, index.true_at(instant)) for index in indexes]
    lifts = _lifts(Graph(owners, shows), scope, indexes, corpora)
    found = [index.lifted(corpus, lifts) for index, corpus in zip(indexes, corpora, strict=True)]
    for index in indexes if years else ():
        found.append(index.lifted(shown(index, index.true_only_within(years, instant)), lifts))
    return found


def _lifts(
    graph: Graph, scope: Scope, indexes: Sequence[_Index], corpora: Sequence[Corpus]
) -> dict[Interval, float]:
    if named := graph.named_in(scope.query):
        return {
            interval: _NAMED_LIFT * way.closeness
            for interval, way in graph.around(named, _HOPS).items()
            if way.hops > 1 or _is_relation(interval.first)
        }
    best, nearest = -np.inf, None
    for index, corpus in zip(indexes, corpora, strict=True):
        if index.has_relations and corpus.documents and scope.vector is not None:
            cosines = np.nan_to_num(corpus.similarities(scope.vector), nan=-1)
            if cosines.max() > best:
                best, nearest = (
                    cosines.max(),
                    index.intervals[corpus.documents[int(cosines.argmax())]],
                )
    if nearest is None or not _is_relation(nearest.first):
        return {}
    ends = {node_of(name) for t in triples_of(nearest) for name in (t.subject, t.object)}
    ends -= graph.speakers
    return {
        i: _MATCHED_LIFT * way.closeness for i, way in graph.around(sorted(ends), _HOPS - 1).items()
    }


def _past_years(query: str, instant: int) -> _Spans:
    """A question about 2019 may be answered by what was true in 2019."""
    spans = (
        (
            to_instant(datetime(year, 1, 1, tzinfo=UTC)),
            to_instant(datetime(year + 1, 1, 1, tzinfo=UTC)),
        )
        for year in set(map(int, _YEAR.findall(query)))
    )
    return frozenset((start, end) for start, end in spans if end <= instant)


def _overlaps(interval: Interval, spans: _Spans) -> bool:
    return any(max(interval.start, start) < min(interval.end, end) for start, end in spans)


def _document(interval: Interval) -> Document:
    first = interval.first
    version = (interval.id, interval.start, first.vectors is None, *interval.assertions)
    if (known := first.memo.get(Document)) is None or known[0] != version:
        known = first.memo[Document] = version, _new_document(interval)
    document: Document = known[1]
    return document


def _new_document(interval: Interval) -> Document:
    first = interval.first
    return Document(
        id=interval.id,
        tier="semantic",
        text=first.body["text"],
        time=interval.start,
        user=first.body.get("user"),
        sources=tuple(sources_of(interval)),
        marks=first.marks,
        vectors=first.vectors,
        keywords=first.body.get("key", "").partition(":")[0],
    )
