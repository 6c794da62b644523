"""Documents, and the index that is kept of them in memory."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mnemolog.projections.search.document import Document
from mnemolog.projections.search.segments import Numbers, Scores, Segment
from mnemolog.streams.lazy import cached_property

__all__ = ["LARGE", "Corpus", "Document", "Numbers", "Scores"]

T = TypeVar("T")

LARGE = 2000
"""Work on more documents than this is kept off the event loop."""


class Corpus:
    """Documents that never change, indexed when they are first searched."""

    def __init__(self, documents: Sequence[Document], earlier: "Corpus | None" = None) -> None:
        """If the documents begin with those of an `earlier` corpus, only the rest is indexed."""
        self.documents = documents
        self._memo: dict[object, Any] = {}
        self._base: Segment | None = None
        base = earlier._base if earlier else None
        if earlier and base and documents[: base.end] == earlier.documents[: base.end]:
            # The rest is indexed afresh each time, so it must stay small.
            self._base = base if len(documents) - base.end <= 4 * base.end**0.5 else None

    def only(self, keep: Callable[[Document], bool]) -> "Corpus":
        kept = [document for document in self.documents if keep(document)]
        return self if len(kept) == len(self.documents) else Corpus(kept)

    def boosted(self, extra: Mapping[Document, float]) -> "Corpus":
        """The same index, with more added to the boosts of some documents."""
        if not extra or not self.documents:
            return self
        places, columns = self.derived(_places), self.columns
        boosted = copy.copy(self)
        boosted.columns = columns | {"boost": columns["boost"].copy()}
        for document, boost in extra.items():
            if document in places:
                boosted.columns["boost"][places[document]] += boost
        return boosted

    def derived(self, work: Callable[["Corpus"], T]) -> T:
        """Run a pure, module-level function once for this corpus."""
        if work not in self._memo:
            self._memo[work] = work(self)
        result: T = self._memo[work]
        return result

    def memo_with(self, others: Sequence["Corpus"]) -> dict[object, Any]:
        """For what is worked out from this corpus and some others, until other others are given."""
        company = [other.derived(_identity) for other in others]
        known: tuple[list[object], dict[object, Any]] | None = self._memo.get(Corpus)
        if known is None or known[0] != company:
            known = self._memo[Corpus] = company, {}
        return known[1]

    def similarities(self, query: Scores) -> Scores:
        """Each document's best cosine, or NaN where it has no vector."""
        scores = np.full(len(self.documents), np.nan, np.float32)
        for segment in self.segments:
            segment.compare(query, scores)
        return scores

    @cached_property
    def columns(self) -> dict[str, NDArray[Any]]:
        parts = [segment.columns for segment in self.segments]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    @cached_property
    def segments(self) -> list[Segment]:
        if not self.documents:
            return []
        base = self._base = self._base or Segment(self.documents, 0)
        rest = self.documents[base.end :]
        return [base, Segment(rest, base.end)] if rest else [base]


def _identity(corpus: Corpus) -> object:
    """Tells a corpus, however boosted, from any other, and does not keep it alive."""
    return object()


def _places(corpus: Corpus) -> dict[Document, int]:
    return {document: at for at, document in enumerate(corpus.documents)}
