"""Documents, and the index that is kept of them in memory."""

import copy
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from mnemolog.projections.search.terms import terms
from mnemolog.streams.errors import Incompatible

T = TypeVar("T")

Scores = NDArray[np.float32]
Numbers = NDArray[np.int64]

LARGE = 2000
"""Work on more documents than this is kept off the event loop."""

_COLUMNS = np.dtype(
    [
        ("time", np.int64),
        ("sequence", np.int64),
        ("length", np.float64),
        ("boost", np.float64),
        ("by_assistant", np.bool_),
    ],
    align=True,
)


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
    """Documents of one sequence are the turns of a conversation, in their corpus's order."""
    boost: float = 0.0
    """Added to the score, in standard deviations."""
    speaker: str = ""
    by_assistant: bool = False

    @cached_property
    def words(self) -> Numbers:
        """The hash of each term, in order. Hashes differ between processes, and are never stored."""
        return hashes(terms(f"{self.keywords} {self.text}"))


def hashes(words: Sequence[str]) -> Numbers:
    return np.fromiter(map(hash, words), np.int64, len(words))


def pair_hashes(first: Numbers, second: Numbers) -> Numbers:
    return first * 1_000_003 + second


class Postings(NamedTuple):
    """For each match: which of the terms sought, in which document, and how often."""

    terms: Numbers
    documents: Numbers
    counts: Scores


class _Segment:
    """The index of a run of documents."""

    def __init__(self, documents: Sequence[Document], start: int) -> None:
        self.start, self.end = start, start + len(documents)
        self.columns = np.array(
            [(d.time, hash(d.sequence), len(d.words), d.boost, d.by_assistant) for d in documents],
            _COLUMNS,
        )
        speakers = defaultdict(list)
        for at, document in enumerate(documents, start):
            if document.speaker:
                speakers[document.speaker].append(at)
        self.speakers = {name: np.array(own) for name, own in speakers.items()}
        self._index_vectors(documents)
        self._index_words(documents)

    def _index_vectors(self, documents: Sequence[Document]) -> None:
        parts = {at: d.vectors for at, d in enumerate(documents) if d.vectors is not None}
        self._embedded = np.fromiter(parts, np.int64) + self.start
        self._bounds = np.cumsum([0, *map(len, parts.values())])
        self._vectors = np.concatenate([*parts.values()] or [[]]).astype(np.float32, copy=False)

    def _index_words(self, documents: Sequence[Document]) -> None:
        words = np.concatenate([document.words for document in documents])
        holders = np.arange(self.start, self.end).repeat(self.columns["length"].astype(int))
        adjacent = holders[1:] == holders[:-1]
        keys = np.concatenate([words, pair_hashes(words[:-1], words[1:])[adjacent]])
        holders = np.concatenate([holders, holders[1:][adjacent]])
        # The low bits of each hash give way to the document, so that one plain sort does it all.
        self._low = (1 << self.end.bit_length()) - 1
        self._postings, counts = np.unique(keys & ~self._low | holders, return_counts=True)
        self._counts = counts.astype(np.float32)

    def postings(self, sought: Numbers) -> Postings:
        starts = self._postings.searchsorted(sought & ~self._low)
        sizes = self._postings.searchsorted(sought | self._low, "right") - starts
        at = np.arange(sizes.sum()) + (starts - sizes.cumsum() + sizes).repeat(sizes)
        return Postings(
            np.arange(len(sought)).repeat(sizes), self._postings[at] & self._low, self._counts[at]
        )

    def compare(self, query: Scores, into: Scores) -> None:
        if (self._bounds % len(query)).any():
            raise Incompatible(
                "the embedder's vectors are not the size of those stored; run `mnemolog rebuild`"
            )
        # Unlike a matrix product, this gives a row the same result wherever the row lies.
        cosines = np.vecdot(self._vectors.reshape(-1, len(query)), query)
        into[self._embedded] = np.maximum.reduceat(cosines, self._bounds[:-1] // len(query))


class Corpus:
    """Documents that never change, indexed when they are first searched."""

    def __init__(self, documents: Sequence[Document], earlier: "Corpus | None" = None) -> None:
        """If the documents begin with those of an `earlier` corpus, only the rest is indexed."""
        self.documents = documents
        self._memo: dict[object, Any] = {}
        self._base: _Segment | None = None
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
        places = self.derived(_places)
        _ = self.neighbours  # worked out before the copy is made, so that later copies share it
        boosted = copy.copy(self)
        boosted.columns = self.columns.copy()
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

    def similarities(self, query: Scores) -> Scores:
        """Each document's best cosine, or NaN where it has no vector."""
        scores = np.full(len(self.documents), np.nan, np.float32)
        for segment in self._segments:
            segment.compare(query, scores)
        return scores

    def postings(self, sought: Numbers) -> list[Postings]:
        return [segment.postings(sought) for segment in self._segments]

    def speakers(self) -> list[tuple[str, Numbers]]:
        return [item for segment in self._segments for item in segment.speakers.items()]

    @cached_property
    def columns(self) -> NDArray[Any]:
        return np.concatenate([segment.columns for segment in self._segments])

    @cached_property
    def conversations(self) -> Numbers:
        """For each document, the first of its sequence. One without a sequence stands alone."""
        sequences = self.columns["sequence"]
        _, firsts, which = np.unique(sequences, return_index=True, return_inverse=True)
        return np.where(sequences == hash(""), np.arange(len(sequences)), firsts[which])

    @cached_property
    def neighbours(self) -> Numbers:
        """Four rows: the next turn, the one after it, the previous turn, the one before it.

        Where there is none, -1.
        """
        order = self.conversations.argsort(stable=True)
        found = np.full((4, len(order)), -1)
        for row, distance in enumerate((1, 2)):
            early, late = order[:-distance], order[distance:]
            same = self.conversations[early] == self.conversations[late]
            found[row, early[same]] = late[same]
            found[row + 2, late[same]] = early[same]
        return found

    @cached_property
    def _segments(self) -> list[_Segment]:
        if not self.documents:
            return []
        base = self._base = self._base or _Segment(self.documents, 0)
        rest = self.documents[base.end :]
        return [base, _Segment(rest, base.end)] if rest else [base]


def _places(corpus: Corpus) -> dict[Document, int]:
    return {document: at for at, document in enumerate(corpus.documents)}
