"""BM25, in which a turn is read with the turns around it.

"Sure, the 14th" shares no word with a question about a dentist, but the turn before it does.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mnemolog.projections.search.corpus import Corpus, Postings, hashes, pair_hashes
from mnemolog.projections.search.terms import asked

_K1, _B = 1.2, 0.75
_PAIR_WEIGHT = 0.25
_MAX_TERMS = 48
_UNSEEN_DOCUMENTS = 20
"""Counted as not holding a term, so that a match means something among three documents too."""
_LENT = np.array([[0.5], [0.25], [0.25], [0.25]])
"""What a word counts for in each of Corpus.neighbours."""
_LENT_WORDS = 40
"""A longer turn lends each of its words for less."""


def keyword_scores(corpora: Sequence[Corpus], query: str) -> NDArray[np.float64]:
    """For the documents of all the corpora, end to end, with statistics that span them."""
    total = sum(len(corpus.documents) for corpus in corpora)
    words, pairs = asked(query)
    if not words:
        return np.zeros(total)
    firsts, seconds = (hashes([pair[side] for pair in pairs]) for side in (0, 1))
    sought = np.concatenate([hashes(words), pair_hashes(firsts, seconds)])
    matches = [
        Postings(*map(np.concatenate, zip(*corpus.postings(sought), strict=True)))
        for corpus in corpora
    ]
    holders = sum(np.bincount(own.terms, minlength=len(sought)) for own in matches)
    weights = np.log((total + _UNSEEN_DOCUMENTS + 1) / (holders + 0.5))
    weights[len(words) :] *= _PAIR_WEIGHT
    # The heaviest terms that occur at all get a row each. The rest share a row that weighs nothing.
    kept = np.argsort(np.where(holders, -weights, 0), stable=True)
    kept = kept[: min(np.count_nonzero(holders), _MAX_TERMS)]
    rows = np.full(len(sought), len(kept))
    rows[kept] = np.arange(len(kept))
    counts = np.hstack(
        [
            _with_context(corpus, own._replace(terms=rows[own.terms]), len(kept) + 1)[:-1]
            for corpus, own in zip(corpora, matches, strict=True)
        ]
    )
    lengths = np.concatenate([corpus.derived(_lengths) for corpus in corpora])
    saturation = _K1 * (1 - _B + _B * lengths / max(float(lengths.mean()), 1))
    counts /= counts + saturation
    scores: NDArray[np.float64] = np.einsum("t,td->d", weights[kept], counts)
    # By the root of the query's length, or a long query would leave meaning no say.
    return scores * (_K1 + 1) / math.sqrt(min(len(words), _MAX_TERMS))


def _with_context(corpus: Corpus, matches: Postings, rows: int) -> NDArray[np.float64]:
    """How often each document, with its neighbours, holds each term."""
    width = len(corpus.documents) + 1  # the first column takes what is lent to no neighbour
    at = matches.documents
    lent = matches.counts * _LENT_WORDS / np.maximum(corpus.columns["length"][at], _LENT_WORDS)
    cells = np.vstack([at, corpus.neighbours[:, at]]) + 1 + matches.terms * width
    amounts = np.vstack([matches.counts, _LENT * lent])
    counts = np.bincount(cells.ravel(), amounts.ravel(), rows * width)
    return counts.reshape(rows, width)[:, 1:].astype(np.float64, copy=False)


def _lengths(corpus: Corpus) -> NDArray[np.float64]:
    everyone = np.arange(len(corpus.documents))
    words = Postings(np.zeros_like(everyone), everyone, corpus.columns["length"])
    lengths: NDArray[np.float64] = _with_context(corpus, words, 1)[0]
    return lengths
