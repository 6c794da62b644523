"""One ranking for every tier: a sum of a few signals, each of which a hit reports."""

from bisect import insort
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import compress, groupby, islice
from operator import itemgetter
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from mnemolog.projections.search.corpus import Corpus, Numbers, Scores
from mnemolog.projections.search.document import Document
from mnemolog.projections.search.questions import Question
from mnemolog.projections.search.searched import Searched
from mnemolog.projections.search.signals import FOR_STATIC, UNIT, Signals, Weights, measure
from mnemolog.streams import times

_REPEAT = -4.0
_CROWDING, _MOST_CROWDED = -0.03, 10
"""Times the square of the better hits from its thread: an answer often takes two or three turns."""
_SPARE_CANDIDATES = 500
_SORTED_AT_FIRST = 32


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
    relevance: float = 0.0
    """How well it fits the query, from 0 to 1. Unlike the score, it compares across queries."""


class Wanted(NamedTuple):
    """What a hit must be. Other documents still lend their words, and count in the statistics."""

    since: int = -times.NEVER
    until: int = times.NEVER
    min_relevance: float = 0.0
    test: Callable[[Document], bool] | None = None


_ANYTHING = Wanted()


class _Candidate(msgspec.Struct, gc=False):
    score: float
    place: int
    """Among the documents of all the corpora, end to end."""
    document: Document
    repeat: float = 0
    crowding: float = 0


def rank(
    corpora: Iterable[Corpus],
    query: str | Question,
    vector: Scores,
    k: int,
    *,
    now: int | None = None,
    wanted: Wanted = _ANYTHING,
    weights: Weights = FOR_STATIC,
) -> list[Hit]:
    """`now` is what "yesterday" in the query is counted from."""
    if not (filled := [corpus for corpus in corpora if corpus.documents]):
        return []
    searched, question = Searched(filled), Question(query) if isinstance(query, str) else query
    signals = measure(searched, question, vector, times.now() if now is None else now)
    shares = np.array([*signals.score.values(), searched.column("boost")])
    shares *= np.array([*map(weights.score.__getitem__, signals.score), UNIT])[:, None]
    # Rounded, the sum does not depend on the order in which documents happened to be loaded.
    scores, places = shares.sum(axis=0).round(6), np.arange(searched.size)
    if wanted.since > -times.NEVER or wanted.until < times.NEVER:
        dated = searched.column("time")
        places = places[(wanted.since <= dated) & (dated < wanted.until)]
    if wanted.min_relevance:
        places = places[_relevance(signals, weights, places) >= wanted.min_relevance]
    candidates = _best_first(searched, _descending(scores, places), wanted)
    chosen = _varied(islice(candidates, k + _SPARE_CANDIDATES), k)

    picked = np.array([one.place for one in chosen], np.int64)
    shown, fits = shares[:, picked].round(4).T.tolist(), _relevance(signals, weights, picked)
    names = [*signals.score, "boost", "repeat", "crowding"]
    return list(map(partial(_hit, names), chosen, shown, fits.tolist()))


def _relevance(signals: Signals, weights: Weights, places: Numbers) -> NDArray[np.float64]:
    odds = np.full(len(places), weights.relevance["constant"])
    for name, own in signals.relevance.items():
        odds += weights.relevance[name] * own[places]
    chances: NDArray[np.float64] = 1 / (1 + np.exp(-odds))
    return chances.round(3)


def _varied(candidates: Iterable[_Candidate], k: int) -> list[_Candidate]:
    """The best `k`, once each has paid for the better ones that say the same or share its thread."""
    chosen: list[tuple[float, int, _Candidate]] = []
    wordings = set()
    turns: dict[str, int] = {}
    for number, one in enumerate(candidates):
        if len(chosen) == k and -one.score >= chosen[-1][0]:
            break
        document = one.document
        words = b"" if document.words is None else document.words.tobytes()
        wording = (document.tier, words or document.text)
        one.repeat = _REPEAT * (wording in wordings)
        wordings.add(wording)
        before = turns.get(document.sequence, 0)
        one.crowding = _CROWDING * min(before, _MOST_CROWDED) ** 2
        turns[document.sequence] = before + bool(document.sequence)
        one.score += one.repeat + one.crowding
        insort(chosen, (-one.score, number, one))
        del chosen[k:]
    return [one for _, _, one in chosen]


def _descending(scores: NDArray[np.float64], places: Numbers) -> Iterator[tuple[float, int]]:
    """Places with their scores. Sorts no more of them than are taken, give or take a factor."""
    count = _SORTED_AT_FIRST
    while len(places):
        own, last = scores[places], -min(count, len(places))
        is_next = own >= np.partition(own, last)[last]
        best = zip(own[is_next].tolist(), places[is_next].tolist(), strict=True)
        yield from sorted(best, reverse=True)
        places, count = places[~is_next], count * 8


def _best_first(
    searched: Searched, scored: Iterable[tuple[float, int]], wanted: Wanted
) -> Iterator[_Candidate]:
    """Equals come newest first, then by name, which no rebuild can change."""
    for score, run in groupby(scored, itemgetter(0)):
        equals = []
        for _, place in run:
            document = searched.document(place)
            if not wanted.test or wanted.test(document):
                equals.append(_Candidate(score, place, document))
        yield from sorted(equals, key=_precedence) if len(equals) > 1 else equals


def _precedence(candidate: _Candidate) -> tuple[int, str, str, str, str]:
    document = candidate.document
    return -document.time, document.tier, document.id, document.thread or "", document.user or ""


def _hit(names: list[str], candidate: _Candidate, shares: list[float], relevance: float) -> Hit:
    document, shares = candidate.document, [*shares, candidate.repeat, round(candidate.crowding, 4)]
    return Hit(
        document.id,
        document.tier,
        document.text,
        round(candidate.score, 4),
        times.to_datetime(document.time),
        document.user,
        document.thread,
        list(document.sources),
        dict(compress(zip(names, shares, strict=True), shares)),
        relevance,
    )
