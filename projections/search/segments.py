"""The index of a run of documents: their words, their vectors, and a few numbers for each."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mnemolog.projections.search.document import Document
from mnemolog.projections.search.terms import Hashes, hashes, term_hashes
from mnemolog.streams import collector
from mnemolog.streams.errors import Incompatible
from mnemolog.streams.lazy import cached_property

Scores = NDArray[np.float32]
Numbers = NDArray[np.int64]

_NO_TERM = 0
_AT_ONCE = 8192
"""Documents whose texts or vectors are converted together, so that the same memory serves again."""


def pair_hashes(first: Hashes, second: Hashes) -> Hashes:
    return first * 1_000_003 + second


class Postings(NamedTuple):
    """For each occurrence: which of the terms sought, and in which document."""

    terms: Numbers
    documents: Numbers


class Segment:
    @collector.paused()
    def __init__(self, documents: Sequence[Document], start: int) -> None:
        """`start` is the place of the first document in its corpus."""
        self.start, self.end = start, start + len(documents)
        self._documents = documents
        words = _words(documents)
        self.columns: dict[str, NDArray[Any]] = {
            "time": np.array([d.time for d in documents], np.int64),
            "sequence": hashes([d.sequence for d in documents]),
            "length": np.array(list(map(len, words)), np.float32),
            "boost": np.array([d.boost for d in documents], np.float64),
            "by_assistant": np.array([d.by_assistant for d in documents]),
            "is_fact": np.array([d.tier == "semantic" and bool(d.sources) for d in documents]),
            "asks": np.array(["?" in d.text or "？" in d.text for d in documents]),
        }
        speakers = defaultdict(list)
        for at, document in enumerate(documents, start):
            if document.speaker:
                speakers[document.speaker].append(at)
        self.speakers = {name: np.array(own) for name, own in speakers.items()}
        self._index_vectors()
        self._index_words(np.concatenate(words))

    def _index_vectors(self) -> None:
        parts = {
            at: document.vectors
            for at, document in enumerate(self._documents, self.start)
            if document.vectors is not None and len(document.vectors)
        }
        self._embedded = np.fromiter(parts, np.int64)
        self._bounds = np.cumsum([0, *map(len, parts.values())])
        self._unit = int(np.gcd.reduce(self._bounds))
        self._vectors, rows = np.empty(self._bounds[-1], np.float32), list(parts.values())
        for at in range(0, len(rows), _AT_ONCE):
            halves = np.concatenate(rows[at : at + _AT_ONCE])
            self._vectors[self._bounds[at] :][: len(halves)] = halves

    def _index_words(self, words: Hashes) -> None:
        holders = np.arange(self.start, self.end, dtype=np.int32).repeat(
            self.columns["length"].astype(int)
        )
        self._postings = np.concatenate([words, pair_hashes(words[:-1], words[1:])])
        self._postings[len(words) :][holders[1:] != holders[:-1]] = _NO_TERM
        # The low bits of each hash give way to the document, so that one plain sort does it all.
        self._low = (1 << self.end.bit_length()) - 1
        self._postings &= ~self._low
        self._postings[: len(words)] |= holders
        self._postings[len(words) :] |= holders[1:]
        self._postings.sort()

    @cached_property
    def has_digits(self) -> NDArray[np.bool_]:
        texts = pa.array([document.text for document in self._documents], pa.large_string())
        return np.array(pc.match_substring_regex(texts, "[0-9]"))

    @cached_property
    def identities(self) -> dict[str, int]:
        """The place of each event."""
        return {d.identity: at for at, d in enumerate(self._documents, self.start) if d.identity}

    def postings(self, sought: Hashes) -> Postings:
        starts = self._postings.searchsorted(sought & ~self._low)
        sizes = self._postings.searchsorted(sought | self._low, "right") - starts
        terms = np.arange(len(sought)).repeat(sizes)
        at = np.arange(len(terms)) + (starts - sizes.cumsum() + sizes)[terms]
        return Postings(terms, self._postings[at] & self._low)

    def compare(self, query: Scores, into: Scores) -> None:
        if self._unit % len(query):
            raise Incompatible(
                "the embedder's vectors are not the size of those stored; run `mnemolog rebuild`"
            )
        # Unlike a matrix product, this gives a row the same result wherever the row lies.
        cosines = np.vecdot(self._vectors.reshape(-1, len(query)), query)
        into[self._embedded] = np.maximum.reduceat(cosines, self._bounds[:-1] // len(query))


def _words(documents: Sequence[Document]) -> list[Hashes]:
    """They stay with each document, which may be indexed many times."""
    unread = [document for document in documents if document.words is None]
    for at in range(0, len(unread), _AT_ONCE):
        new = unread[at : at + _AT_ONCE]
        texts = [f"{d.keywords} {d.text}" if d.keywords else d.text for d in new]
        for document, words in zip(new, term_hashes(texts), strict=True):
            document.words = words
    return [document.words for document in documents if document.words is not None]
