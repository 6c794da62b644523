"""One ranking for every tier: meaning and keywords, standardised and summed."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from mnemolog.projections.search.corpus import Corpus, Document, Scores
from mnemolog.projections.search.terms import terms
from mnemolog.streams.times import to_datetime

_K1, _B = 1.2, 0.75
_NEIGHBOUR_CREDIT = 0.3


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


def rank(corpora: Iterable[Corpus], query: str, vector: Scores, k: int) -> list[Hit]:
    searched = [corpus for corpus in corpora if corpus.documents]
    if not searched:
        return []
    meaning = _standardised(np.concatenate([corpus.similarities(vector) for corpus in searched]))
    own = meaning + _standardised(_bm25(searched, query))
    # An answer often sits in the turn next to the one that shares the question's words.
    continues = np.concatenate([corpus.continues for corpus in searched])
    before = np.where(continues, np.roll(own, 1), 0)
    after = np.where(np.roll(continues, -1), np.roll(own, -1), 0)
    scores = own + _NEIGHBOUR_CREDIT * np.maximum(np.maximum(before, after), 0)
    scores += np.concatenate([corpus.boosts for corpus in searched])
    documents = [document for corpus in searched for document in corpus.documents]
    return [_hit(documents[at], float(scores[at])) for at in np.argsort(-scores, stable=True)[:k]]


def _bm25(corpora: Sequence[Corpus], query: str) -> Scores:
    lengths = np.concatenate([corpus.lengths for corpus in corpora])
    saturation = _K1 * (1 - _B + _B * lengths / max(float(lengths.mean()), 1))
    starts = np.cumsum([0, *(len(corpus.documents) for corpus in corpora)])
    scores = np.zeros(len(lengths), np.float32)
    for term in dict.fromkeys(terms(query)):
        postings = [corpus.postings(term) for corpus in corpora]
        found = np.concatenate(
            [at + start for (at, _), start in zip(postings, starts, strict=False)]
        )
        counts = np.concatenate([counts for _, counts in postings])
        rarity = math.log(1 + (len(lengths) - len(found) + 0.5) / (len(found) + 0.5))
        scores[found] += rarity * counts * (_K1 + 1) / (counts + saturation[found])
    return scores


def _standardised(scores: Scores) -> Scores:
    """In standard deviations from the mean. A missing score counts as the mean."""
    known = scores[~np.isnan(scores)]
    if len(known) < 2 or (spread := known.std()) < 1e-6:
        return np.zeros_like(scores)
    standardised: Scores = np.nan_to_num((scores - known.mean()) / spread)
    return standardised


def _hit(document: Document, score: float) -> Hit:
    return Hit(
        document.id,
        document.tier,
        document.text,
        round(score, 4),
        to_datetime(document.time),
        document.user,
        document.thread,
        list(document.sources),
    )
