"""What a search measures of each document, and what each measure weighs.

Signals that only conversations have are penalties, or apply alike to a document that stands alone,
so a fact starts level with the best of turns. `python -m bench.fit` finds the weights.
"""

from collections.abc import Mapping
from math import sqrt
from typing import NamedTuple

import numpy as np

from mnemolog.projections.search import cues
from mnemolog.projections.search.corpus import Numbers, Scores
from mnemolog.projections.search.keywords import matches
from mnemolog.projections.search.periods import nearness
from mnemolog.projections.search.questions import Question
from mnemolog.projections.search.searched import Searched
from mnemolog.projections.search.turns import SHORT_WORDS

UNIT = 1.5
"""What 1 in log odds adds to a score. Boosts are given in log odds."""


class Weights(NamedTuple):
    score: Mapping[str, float]
    relevance: Mapping[str, float]
    """For the log odds that a hit is evidence, and not merely the nearest of what is unrelated."""


FOR_STATIC = Weights(
    {
        "meaning": 0.8,
        "keywords": 3.6,
        "thread": 2.25,
        "date": 4.0,
        "speaker": -4.5,
        "answer": 2.0,
        "brevity": -1.8,
        "fact": 0.3,
    },
    {"constant": -3.9, "keywords": 10.8, "meaning": 4.9, "date": 4.5},
)
FOR_MODELS = Weights(
    {**FOR_STATIC.score, "meaning": 1.3, "thread": 1.9},
    {"constant": -4.2, "keywords": 11.0, "meaning": 8.8, "date": 4.4},
)
"""A model's vectors tell more than static ones do. These were fitted with MiniLM."""

_COSINE_SPREAD, _KEYWORD_SPREAD, _USUAL_DOCUMENTS = 0.1, 0.5, 5
"""What is assumed of each until there are enough documents to tell."""
_CORRELATION = 0.6
"""Between meaning and keywords, over the documents of one search."""
_MEANING_IN_FIT = 0.2
"""A document's fit is its keywords and so much of its meaning."""
_FAIR_MATCH = 0.75
"""The keywords of a turn that has about one telling word."""
_BRIEFEST_WORDS = 8
"""Shorter turns pay no more, so that brevity never costs as much as the match has earned."""
_LIFTING_FACTS = 10


class Signals(NamedTuple):
    """By name, an array with a number for each document, before its weight."""

    score: dict[str, Scores]
    relevance: dict[str, Scores]
    """Unlike the others, these mean the same in any search."""


def measure(searched: Searched, question: Question, vector: Scores, now: int) -> Signals:
    turns, (in_turn, most) = searched.turns, matches(searched, question.sought)
    cosines, keywords = searched.similarities(vector), _flattened(in_turn)
    share = in_turn / most
    meaning, above_usual = _meaning(cosines, keywords, share)
    shared = (turns.pooled(meaning) / turns.sizes[1]).astype(np.float32)
    date = np.zeros(searched.size, np.float32)
    if question.may_name_a_time:
        near = nearness(question.text, searched.column("time"), now)
        date = date if near is None else near.astype(np.float32)
    # Being long, or holding a number, must not raise what has nothing to do with the query.
    matched = np.minimum(keywords / _FAIR_MATCH, 1)
    return Signals(
        {
            "meaning": shared,
            "keywords": keywords,
            "thread": turns.best_nearby(_fit(keywords, shared)),
            "speaker": cues.by_another(searched, question),
            "answer": cues.could_answer(searched, question) * matched,
            "brevity": searched.derived(_brevity) * matched,
            "fact": _of_facts(searched, keywords, meaning),
            "date": date,
        },
        {"keywords": share, "meaning": above_usual, "date": date},
    )


def _fit(keywords: Scores, meaning: Scores) -> Scores:
    return np.add(keywords, np.maximum(meaning, 0) * _MEANING_IN_FIT)


def _flattened(scores: Scores) -> Scores:
    """The first words that match say more than the last."""
    flat: Scores = np.sqrt(scores + 0.5) - np.sqrt(np.float32(0.5))
    return flat


def _meaning(cosines: Scores, keywords: Scores, share: Scores) -> tuple[Scores, Scores]:
    """In standard deviations, and above the usual. Without a vector, the keywords suggest both."""
    missing = np.isnan(cosines)
    if not missing.any():
        return _standardised(cosines, _COSINE_SPREAD), _above_usual(cosines)
    meaning = _CORRELATION * _standardised(keywords, _KEYWORD_SPREAD)
    above, known = share.copy(), cosines[~missing]
    meaning[~missing], above[~missing] = _standardised(known, _COSINE_SPREAD), _above_usual(known)
    return meaning, above


def _above_usual(cosines: Scores) -> Scores:
    """Some models put every cosine above 0.7, so 0 is moved to the usual one."""
    usual = float(cosines.sum(dtype=np.float64)) / (len(cosines) + _USUAL_DOCUMENTS)
    return (cosines - usual) / (1 - usual)


def _standardised(values: Scores, usual_spread: float) -> Scores:
    deviations = values - values.sum(dtype=np.float64) / max(len(values), 1)
    squares = np.square(deviations).sum() + _USUAL_DOCUMENTS * usual_spread**2
    scaled: Scores = (deviations / sqrt(squares / (len(values) + _USUAL_DOCUMENTS))).astype("f4")
    return scaled


def _brevity(searched: Searched) -> Scores:
    """BM25 favours the short, and in a conversation the shortest turns are nods and thanks."""
    lengths = searched.column("length").clip(_BRIEFEST_WORDS, SHORT_WORDS)
    sizes = [len(corpus.documents) for corpus in searched.corpora]
    is_event = np.repeat([c.documents[0].tier == "episodic" for c in searched.corpora], sizes)
    brevity: Scores = np.log(SHORT_WORDS / lengths) * is_event
    return brevity


def _of_facts(searched: Searched, keywords: Scores, meaning: Scores) -> Scores:
    """For each event, the fit of the best fact that rests on it, among those that fit best."""
    lifts, (facts, sources) = np.zeros(searched.size, np.float32), searched.derived(_facts)
    if not len(facts):
        return lifts
    fits = _fit(keywords[facts], meaning[facts])
    last = -min(_LIFTING_FACTS, len(facts))
    (best,) = (fits >= max(np.partition(fits, last)[last], 1e-9)).nonzero()
    for fit, fact in sorted(zip(fits[best].tolist(), facts[best].tolist(), strict=True)):
        if fact not in sources:
            marks = searched.document(fact).marks
            sources[fact] = [
                start + segment.identities[identity]
                for segment, start in searched.segments
                for identity in marks & segment.identities.keys()
            ]
        for source in sources[fact]:
            lifts[source] = fit
    return lifts


def _facts(searched: Searched) -> tuple[Numbers, dict[int, list[int]]]:
    """Their places, and those of each one's sources once it has been asked for."""
    return np.flatnonzero(searched.column("is_fact")), {}
