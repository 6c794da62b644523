"""BM25 over words and adjacent pairs, in which a related word counts as part of a match."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mnemolog.projections.search.corpus import Corpus, Scores
from mnemolog.projections.search.questions import Question, Sought
from mnemolog.projections.search.searched import Searched
from mnemolog.projections.search.turns import Counts

_K1, _B = 0.8, 0.75
_LONGEST = 4
"""Times the usual length. Were a longer document to pay in full, none of its words could be found."""
_PAIR_WEIGHT = 0.4
_MAX_TERMS = 48
_UNSEEN_DOCUMENTS = 20
"""Counted as not holding a term, so that a match means something among three documents too."""


class Matches(NamedTuple):
    scores: Scores
    """Each document's, with the words that it borrows from its neighbours."""
    most: float
    """What a turn would score that had nothing but the query's words, over and over."""


def matches(searched: Searched, sought: Sought) -> Matches:
    if len(sought.own) > _MAX_TERMS:
        sought = _telling(searched, sought)
    counts, words = _counts(searched, sought), len(sought.words)
    holders = np.bincount(counts.rows, np.minimum(counts.values, 1), counts.height)
    weights = _weights(holders, searched.size, words)
    # By the root of the query's length, or a long query would leave meaning no say.
    weights *= (_K1 + 1) / math.sqrt(max(words, 1))
    table = searched.turns.lent(counts).astype(np.float32)
    table /= table + searched.derived(_saturation)
    table *= weights[:, None]
    return Matches(table.sum(axis=0), max(float(weights[:words].sum()), 1e-9))


def keyword_scores(corpora: Sequence[Corpus], query: str) -> NDArray[np.float64]:
    """For the documents of all the corpora, end to end, with statistics that span them."""
    if not any(corpus.documents for corpus in corpora):
        return np.zeros(0)
    return matches(Searched(corpora), Question(query).sought).scores.astype(np.float64)


def _saturation(searched: Searched) -> Scores:
    lengths = searched.turns.sizes[0]
    usual = max(float(lengths.mean()), 1)
    saturation = np.minimum(lengths / usual, _LONGEST) * (_K1 * _B) + _K1 * (1 - _B)
    return np.asarray(saturation, np.float32)


def _counts(searched: Searched, sought: Sought) -> Counts:
    terms, documents = searched.postings(sought.terms)
    table = np.bincount(sought.rows[terms] * searched.size + documents, sought.shares[terms])
    (cells,) = (table != 0).nonzero()
    rows, columns = np.divmod(cells, searched.size)
    return Counts(len(sought.own), rows, columns, table[cells])


def _weights(holders: NDArray[np.number], documents: int, words: int) -> Scores:
    weights: Scores = np.log((documents + _UNSEEN_DOCUMENTS + 1) / (holders + 0.5)).astype("f4")
    weights[words:] *= _PAIR_WEIGHT
    return weights


def _telling(searched: Searched, sought: Sought) -> Sought:
    """A long query's heaviest terms, of those that occur at all if there are enough."""
    own, words, size = sought.own, sought.words, searched.size
    uses = np.bincount(searched.postings(own).terms, minlength=len(own))
    weights = np.where(uses, _weights(np.minimum(uses, size), size, len(words)), 0)
    kept = sorted(np.argsort(-weights, stable=True)[:_MAX_TERMS].tolist())
    return Sought([words[at] for at in kept if at < len(words)], own[kept])
