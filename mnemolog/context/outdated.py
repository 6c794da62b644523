"""Keeps what someone said before changing their mind from arguing with the current facts."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from mnemolog.projections.episodic import EVENT
from mnemolog.projections.projection import Reader
from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.search.ranking import Hit
from mnemolog.projections.search.terms import asked, terms
from mnemolog.projections.semantic.statements import ASSERTION, RETRACTION
from mnemolog.projections.semantic.timeline import timeline
from mnemolog.streams.labels import Labels
from mnemolog.streams.log import EPISODES
from mnemolog.streams.records import Record

_BETWEEN_SENTENCES = re.compile(r"(?<=[.!?…])\s+|\n+")


class Outdated:
    """One user's facts that have ended or were retracted, by the events that they came from."""

    def __init__(self, reader: Reader, labels: Labels, memories: RecordSet) -> None:
        self._reader, self._labels = reader, labels
        self._by_source: dict[str, list[str]] = defaultdict(list)
        for assertion in _no_longer_true(memories, reader.now):
            text = assertion.body["text"].removeprefix(f"{assertion.body.get('speaker')}: ")
            # Origins name events by identity, whereas threads may have an id in common.
            for origin in assertion.origins[1:]:
                self._by_source[origin.ref].append(text)

    def __len__(self) -> int:
        return len(self._by_source)

    async def rest_of(self, hit: Hit) -> str:
        """An episode without the sentences that state such a fact, or echo it in reply."""
        identity = self._labels("event", hit.user, hit.thread, hit.id)
        sentences = _BETWEEN_SENTENCES.split(hit.text)
        if stated := self._by_source.get(identity):
            return " ".join(_without_statements(sentences, stated))
        if answered := await self._answered(identity, hit.thread):
            words = {word for text in answered for word in asked(text)[0]}
            return " ".join(one for one in sentences if words.isdisjoint(terms(one)))
        return hit.text

    async def _answered(self, identity: str, thread: str | None) -> Sequence[str]:
        """The facts of the user's message that an assistant's event replies to."""
        if thread is None or not self._by_source:
            return ()
        facts: Sequence[str] = ()
        records = await self._reader.group(EPISODES, self._labels("thread", thread))
        for event in records.of_kind(EVENT):
            role = event.body.get("role")
            if event.identity == identity:
                return facts if role == "assistant" else ()
            if role == "user":
                facts = self._by_source.get(event.identity, ())
        return ()


def _no_longer_true(memories: RecordSet, now: int) -> Iterator[Record]:
    intervals, withdrawn = memories.folded(timeline)
    yield from (r for interval in intervals if interval.end <= now for r in interval.assertions)
    yield from (r for r, by in withdrawn.items() if r.kind == ASSERTION and by.kind == RETRACTION)


def _without_statements(sentences: Sequence[str], facts: Sequence[str]) -> list[str]:
    """A fact that is worded as no sentence is, as a model's may be, could have come from any."""
    stating = [{one for one in sentences if set(terms(one)) >= set(terms(fact))} for fact in facts]
    if not all(stating):
        return []
    return [one for one in sentences if not any(one in own for own in stating)]
