"""One ranking for every tier: a sum of a few signals, each of which a hit reports.

The unit is one standard deviation of meaning. Signals that only conversations have are penalties,
or apply alike to a document that stands alone, so a fact starts level with the best of turns.
"""

import re
from bisect import bisect_right, insort
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from typing import Any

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

    candidates = _best_first(searched, starts, scores, k + _SPARE_CANDIDATES)
    return [
        _hit(document, score, {name: own[at] for name, own in signals.items()} | penalties)
        for score, at, document, penalties in _varied(candidates, scores, k)
    ]


def _varied(
    candidates: Iterable[tuple[int, Document]], scores: _Signal, k: int
) -> list[tuple[float, int, Document, dict[str, float]]]:
    """The best `k`, once each has paid for the better ones that say the same or share its thread."""
    chosen: list[tuple[float, int, Document, dict[str, float]]] = []
    wordings = set()
    turns: Counter[str] = Counter()
    for at, document in candidates:
        if len(chosen) == k and scores[at] <= chosen[-1][0]:
            break
        wording = (document.tier, document.words.tobytes() or document.text)
        repeat = _REPEAT * (wording in wordings)
        crowding = _CROWDING * min(turns[document.sequence], _MOST_CROWDED)
        wordings.add(wording)
        turns[document.sequence] += bool(document.sequence)
        penalties = {"repeat": repeat, "crowding": crowding}
        score = float(scores[at]) + repeat + crowding
        insort(chosen, (score, at, document, penalties), key=lambda one: -one[0])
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
) -> Iterator[tuple[int, Document]]:
    """Equals come newest first, then by name, which no rebuild can change."""
    count = min(count, len(scores))
    candidates = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    bounds = starts.tolist()
    for _, run in groupby(candidates[np.argsort(-scores[candidates])].tolist(), scores.item):
        equals = []
        for at in run:
            which = bisect_right(bounds, at) - 1
            equals.append((at, corpora[which].documents[at - bounds[which]]))
        yield from sorted(equals, key=lambda one: _precedence(one[1]))


def _precedence(document: Document) -> tuple[int, str, str, str, str]:
    return -document.time, document.tier, document.id, document.thread or "", document.user or ""


def _hit(document: Document, score: float, signals: dict[str, float]) -> Hit:
    return Hit(
        document.id,
        document.tier,
        document.text,
        round(score, 4),
        times.to_datetime(document.time),
        document.user,
        document.thread,
        list(document.sources),
        {name: round(float(value), 4) for name, value in signals.items() if abs(value) >= 5e-5},
    )
