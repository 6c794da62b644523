"""All that one search looks at: several corpora as one run of documents, with one set of statistics."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mnemolog.projections.search.corpus import Corpus, Scores
from mnemolog.projections.search.document import Document
from mnemolog.projections.search.segments import Postings
from mnemolog.projections.search.terms import Hashes
from mnemolog.projections.search.turns import Turns

T = TypeVar("T")


class Searched:
    def __init__(self, corpora: Iterable[Corpus]) -> None:
        """There must be at least one document."""
        self.corpora = [corpus for corpus in corpora if corpus.documents]
        *self.starts, self.size = [0, *accumulate(len(c.documents) for c in self.corpora)]
        self.segments = [
            (segment, start)
            for corpus, start in zip(self.corpora, self.starts, strict=True)
            for segment in corpus.segments
        ]
        """Each with the place at which its corpus starts."""
        self._memo = self.corpora[0].memo_with(self.corpora[1:])
        self.turns = self.derived(_turns)

    def derived(self, work: Callable[["Searched"], T]) -> T:
        """Run a pure, module-level function once for these corpora.

        The first corpus keeps the result, and may outlast the others, so it must hold no content.
        """
        if work not in self._memo:
            self._memo[work] = work(self)
        result: T = self._memo[work]
        return result

    def document(self, place: int) -> Document:
        which = bisect_right(self.starts, place) - 1
        return self.corpora[which].documents[place - self.starts[which]]

    def column(self, name: str) -> NDArray[Any]:
        """A copy."""
        return np.concatenate([corpus.columns[name] for corpus in self.corpora])

    def similarities(self, query: Scores) -> Scores:
        """Each document's best cosine, or NaN where it has no vector."""
        scores = np.full(self.size, np.nan, np.float32)
        for segment, start in self.segments:
            segment.compare(query, scores[start:])
        return scores

    def postings(self, sought: Hashes) -> Postings:
        parts = []
        for segment, start in self.segments:
            terms, documents = segment.postings(sought)
            parts.append((terms, documents + start if start else documents))
        return Postings(*map(np.concatenate, zip(*parts, strict=True)))


def _turns(searched: Searched) -> Turns:
    return Turns.joined([c.derived(Turns.of) for c in searched.corpora], searched.starts)
