"""Documents, and the two raw measures of how well each fits a query."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnemolog.projections.search.terms import terms

Scores = NDArray[np.float32]


@dataclass(kw_only=True, eq=False)
class Document:
    """Something that `recall` can return."""

    id: str
    tier: str
    text: str
    time: int
    user: str | None = None
    thread: str | None = None
    sources: tuple[str, ...] = ()
    marks: frozenset[str] = frozenset()
    vectors: Any = None
    """Any number of embeddings, end to end. The nearest one counts."""
    keywords: str = ""
    """Searched with the text, and not shown."""
    sequence: str = ""
    """Documents of one sequence, next to each other in their corpus, are turns of a conversation."""
    boost: float = 0.0
    """Added to the score, in standard deviations."""

    @cached_property
    def term_counts(self) -> tuple[NDArray[np.int64], Scores]:
        counts = Counter(map(hash, terms(f"{self.keywords} {self.text}")))
        return np.fromiter(counts, np.int64), np.fromiter(counts.values(), np.float32)


class Corpus:
    """Documents that never change, indexed when they are first searched."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self.documents = documents

    def only(self, keep: Callable[[Document], bool]) -> "Corpus":
        kept = [document for document in self.documents if keep(document)]
        return self if len(kept) == len(self.documents) else Corpus(kept)

    def similarities(self, query: Scores) -> Scores:
        """Each document's best cosine, or NaN where it has no vector."""
        scores = np.full(len(self.documents), np.nan, np.float32)
        embedded, starts, values = self._vectors
        if len(embedded):
            cosines = values.reshape(-1, len(query)) @ query
            scores[embedded] = np.maximum.reduceat(cosines, starts // len(query))
        return scores

    def postings(self, term: str) -> tuple[NDArray[np.int64], Scores]:
        """The documents that hold a term, and how often."""
        hashes, documents, counts = self._postings
        span = slice(hashes.searchsorted(hash(term)), hashes.searchsorted(hash(term), "right"))
        return documents[span], counts[span]

    @cached_property
    def lengths(self) -> Scores:
        _, documents, counts = self._postings
        return np.bincount(documents, counts, len(self.documents)).astype(np.float32)

    @cached_property
    def boosts(self) -> Scores:
        return np.array([document.boost for document in self.documents], np.float32)

    @cached_property
    def continues(self) -> NDArray[np.bool_]:
        """Whether each document is the turn after the one before it."""
        names = [document.sequence for document in self.documents]
        return np.array([bool(b) and a == b for a, b in zip(["", *names], names, strict=False)])

    @cached_property
    def _vectors(self) -> tuple[NDArray[np.int64], NDArray[np.int64], Scores]:
        embedded = [at for at, doc in enumerate(self.documents) if doc.vectors is not None]
        parts = [self.documents[at].vectors for at in embedded]
        starts = np.cumsum([0, *map(len, parts)])[:-1]
        values = np.concatenate(parts, dtype=np.float32) if parts else np.empty(0, np.float32)
        return np.array(embedded, np.int64), starts, values

    @cached_property
    def _postings(self) -> tuple[NDArray[np.int64], NDArray[np.int64], Scores]:
        hashes, counts = zip(*(document.term_counts for document in self.documents), strict=True)
        documents = np.repeat(np.arange(len(hashes)), [len(own) for own in hashes])
        joined = np.concatenate(hashes)
        order = joined.argsort()
        return joined[order], documents[order], np.concatenate(counts)[order]
