"""One ranking for every tier: a sum of a few signals, each of which a hit reports.

The unit is one standard deviation of meaning. Signals that only conversations have are penalties,
or apply alike to a document that stands alone, so a fact starts level with the best of turns.
"""

import re
from bisect import bisect_right, insort
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mnemolog.projections.search.corpus import Corpus, Document, Numbers, Scores
from mnemolog.projections.search.keywords import keyword_scores
from mnemolog.projections.search.periods import nearness
from mnemolog.projections.search.terms import fold
from mnemolog.streams import times

_Signal = NDArray[np.float64]

_KEYWORDS = 1.0
_THREAD = 0.25
_DATE = 4.0
_OTHER_SPEAKER = -3.0
_REPEAT = -4.0
_CROWDING, _MOST_CROWDED = -0.5, 10

_USUAL_SPREAD, _USUAL_DOCUMENTS = 0.1, 5
"""What is assumed of cosines until there are enough of them to tell."""
_SPARE_CANDIDATES = 500
_ASKS_THE_ASSISTANT = re.compile(r"\b(you|your|we|our|assistant|agent|remind|remember|bạn)\b|你")
_POLITENESS = re.compile(r"\b(can|could|would|will|do|thank) you\b")
_NAME = re.compile(r"\w+")


@dataclass(frozen=True, slots=True)
class Hit:
    """Something recalled. Scores compare within one answer only."""

    id: str
    tier: str
    text: str
    score: float
    time: datetime
    user: str | None
    thread: str | None
    sources: list[str]
    signals: dict[str, float] = field(default_factory=dict)
    """What the score is the sum of."""


class _Candidate(NamedTuple):
    score: float
    place: int
    """Among the documents of all the corpora, end to end."""
    document: Document
    repeat: float = 0
    crowding: float = 0


def rank(
    corpora: Iterable[Corpus], query: str, vector: Scores, k: int, *, now: int | None = None
) -> list[Hit]:
    """`now` is what "yesterday" in the query is counted from."""
    searched = [corpus for corpus in corpora if corpus.documents]
    if not searched:
        return []
    starts = np.cumsum([0, *(len(corpus.documents) for corpus in searched)])
    dated = _column(searched, "time")
    signals = {
        "meaning": _standardised(np.concatenate([c.similarities(vector) for c in searched])),
        "keywords": _KEYWORDS * keyword_scores(searched, query),
    }
    fit = signals["meaning"] + signals["keywords"]
    signals["thread"] = _THREAD * _best_of_conversation(searched, starts, fit)
    signals["speaker"] = _speakers(searched, starts, query)
    if (near := nearness(query, dated, times.now() if now is None else now)) is not None:
        signals["date"] = _DATE * near
    signals["boost"] = _column(searched, "boost")
    # Rounded, the sum does not depend on the order in which documents happened to be loaded.
    scores = np.add.reduce(list(signals.values())).round(6)

    chosen = _varied(_best_first(searched, starts, scores, k + _SPARE_CANDIDATES), k)
    places = [one.place for one in chosen]
    penalties = [[one.repeat for one in chosen], [one.crowding for one in chosen]]
    shares = np.array([*(own[places] for own in signals.values()), *penalties]).round(4)
    names = [*signals, "repeat", "crowding"]
    return [
        _hit(one, {name: share for name, share in zip(names, own, strict=True) if share})
        for one, own in zip(chosen, shares.T.tolist(), strict=True)
    ]


def _varied(candidates: Iterable[_Candidate], k: int) -> list[_Candidate]:
    """The best `k`, once each has paid for the better ones that say the same or share its thread."""
    chosen: list[_Candidate] = []
    wordings = set()
    turns: dict[str, int] = {}
    for score, place, document, _, _ in candidates:
        if len(chosen) == k and score <= chosen[-1].score:
            break
        wording = (document.tier, document.words.tobytes() or document.text)
        repeat = _REPEAT * (wording in wordings)
        wordings.add(wording)
        before = turns.get(document.sequence, 0)
        crowding = _CROWDING * min(before, _MOST_CROWDED)
        turns[document.sequence] = before + bool(document.sequence)
        paid = _Candidate(score + repeat + crowding, place, document, repeat, crowding)
        insort(chosen, paid, key=lambda one: -one.score)
        del chosen[k:]
    return chosen


def _column(corpora: Sequence[Corpus], name: str) -> NDArray[Any]:
    return np.concatenate([corpus.columns[name] for corpus in corpora])


def _standardised(cosines: Scores) -> _Signal:
    """In standard deviations from the mean. A missing cosine counts as the mean."""
    known = ~np.isnan(cosines)
    count = np.count_nonzero(known)
    values = np.where(known, cosines, 0).astype(np.float64)
    deviations: _Signal = (values - values.sum() / max(count, 1)) * known
    squares = np.square(deviations).sum() + _USUAL_DOCUMENTS * _USUAL_SPREAD**2
    return deviations / float(np.sqrt(squares / (count + _USUAL_DOCUMENTS)))


def _best_of_conversation(corpora: Sequence[Corpus], starts: Numbers, fit: _Signal) -> _Signal:
    conversations = np.concatenate(
        [corpus.conversations + start for corpus, start in zip(corpora, starts, strict=False)]
    )
    best = fit.copy()
    np.maximum.at(best, conversations, fit)
    return best.take(conversations)


def _speakers(corpora: Sequence[Corpus], starts: Numbers, query: str) -> _Signal:
    """Who is asked about: the speakers that the query names, or else the user."""
    turns = [
        (name, own + start)
        for corpus, start in zip(corpora, starts, strict=False)
        for name, own in corpus.speakers()
    ]
    scores = np.zeros(starts[-1])
    if not _ASKS_THE_ASSISTANT.search(_POLITENESS.sub("", query.lower())):
        scores += _OTHER_SPEAKER * _column(corpora, "by_assistant")
    if named := _named({name for name, _ in turns}, query):
        for name, own in turns:
            scores[own] = 0 if name in named else _OTHER_SPEAKER
    return scores


def _named(names: set[str], query: str) -> set[str]:
    """In full, or by a first name with its capital."""
    if not names:
        return names
    words = _NAME.findall(query)
    capitalised = {fold(word) for word in words if word[0].isupper()}
    text = f" {fold(' '.join(words))} "
    return {
        name
        for name in names
        if (parts := _NAME.findall(fold(name)))
        and (parts[0] in capitalised or f" {' '.join(parts)} " in text)
    }


def _best_first(
    corpora: Sequence[Corpus], starts: Numbers, scores: _Signal, count: int
) -> Iterator[_Candidate]:
    """Equals come newest first, then by name, which no rebuild can change."""
    count = min(count, len(scores))
    places = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    bounds = starts.tolist()
    for score, run in groupby(places[np.argsort(-scores[places])].tolist(), scores.item):
        equals = []
        for place in run:
            which = bisect_right(bounds, place) - 1
            equals.append(_Candidate(score, place, corpora[which].documents[place - bounds[which]]))
        yield from sorted(equals, key=_precedence) if len(equals) > 1 else equals


def _precedence(candidate: _Candidate) -> tuple[int, str, str, str, str]:
    document = candidate.document
    return -document.time, document.tier, document.id, document.thread or "", document.user or ""


def _hit(candidate: _Candidate, signals: dict[str, float]) -> Hit:
    document = candidate.document
    return Hit(
        document.id,
        document.tier,
        document.text,
        round(candidate.score, 4),
        times.to_datetime(document.time),
        document.user,
        document.thread,
        list(document.sources),
        signals,
    )
