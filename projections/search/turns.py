"""A turn is read with the turns around it.

"Sure, the 14th" shares no word with a question about a dentist, but the turn before it does.
A long turn lends and borrows few words, but is still likelier for lying near a good match.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mnemolog.projections.search.corpus import Corpus, Numbers, Scores

Sums = NDArray[np.float64]

_DISTANCES = np.array([[0], [1], [2], [-1], [-2]])
_SHARES = np.array([[1], [0.2], [0.3], [0.2], [0.2]], np.float32)
"""What a turn's words count for at each distance. The next but one is mostly its own speaker's."""
_QUESTION_SHARE = 1.0
"""What they count for in the next turn, if they ask something."""
SHORT_WORDS = 40
"""A longer turn lends and borrows less."""
_STRETCH_TURNS = 8
"""How far a turn's stretch of the conversation reaches on each side."""


class Counts(NamedTuple):
    """The cells that are not 0, of a table with a column for each document."""

    height: int
    rows: Numbers
    documents: Numbers
    values: NDArray[np.number]


class Turns(NamedTuple):
    """Where documents lie in their conversations. One without a sequence has only itself."""

    width: int
    slots: Numbers
    """Each document's, in a row of that width that has a stretch's gap between conversations."""
    neighbours: Numbers
    shares: Scores
    """Like `neighbours`, a row for each distance."""
    sizes: Sums
    """Two rows: the words that each document is read with, and the root of the number of turns."""

    @staticmethod
    def of(corpus: Corpus) -> "Turns":
        sequences, lengths = corpus.columns["sequence"], corpus.columns["length"]
        order = sequences.argsort(stable=True)
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        ordered = sequences[order]
        conversations = ((np.diff(ordered, prepend=0) != 0) | (ordered == hash(""))).cumsum()
        own = conversations[places]

        others = (places + _DISTANCES).clip(0, len(order) - 1)
        is_near = (others - places == _DISTANCES) & (conversations[others] == own)
        neighbours, short = order[others], shortness(lengths)
        shares = _SHARES * is_near
        shares[1, is_near[1] & corpus.columns["asks"]] = _QUESTION_SHARE
        shares[1:] *= short * short[neighbours[1:]]

        slots = places + (own - conversations[0]) * _STRETCH_TURNS
        turns = Turns(int(slots.max()) + 1, slots, neighbours, shares, np.ones(0))
        sizes = [turns.pooled(lengths), np.sqrt(turns.pooled(np.ones_like(lengths)))]
        return turns._replace(sizes=np.stack(sizes))

    @staticmethod
    def joined(parts: Sequence["Turns"], starts: Sequence[int]) -> "Turns":
        """Of several corpora, end to end."""
        if len(parts) == 1:
            return parts[0]
        *firsts, end = accumulate((part.width + _STRETCH_TURNS for part in parts), initial=0)
        moved = [
            (part.slots + first, part.neighbours + start, part.shares, part.sizes)
            for part, first, start in zip(parts, firsts, starts, strict=True)
        ]
        return Turns(end, *(np.concatenate(field, axis=-1) for field in zip(*moved, strict=True)))

    def lent(self, counts: Counts) -> Sums:
        """The table in which each document has its own counts, and shares of its neighbours'."""
        size = len(self.slots)
        cells = self.neighbours.take(counts.documents, axis=1) + counts.rows * size
        amounts = self.shares.take(counts.documents, axis=1) * counts.values
        return _sums(cells, amounts, counts.height * size).reshape(counts.height, size)

    def pooled(self, values: Scores) -> Sums:
        """The same for one value of each document."""
        return _sums(self.neighbours, self.shares * values, len(self.slots))

    def best_nearby(self, values: Scores) -> Scores:
        """The highest value in each document's stretch of its conversation."""
        row = np.full(self.width + 2 * _STRETCH_TURNS, -np.inf, np.float32)
        row[_STRETCH_TURNS:][self.slots] = values
        covered, stretch = 1, 2 * _STRETCH_TURNS + 1
        while step := min(covered, stretch - covered):
            row, covered = np.maximum(row[:-step], row[step:]), covered + step
        return row[self.slots]


def shortness(lengths: Scores) -> Scores:
    """How far a turn needs its context: 1 if it is short, and towards 0 the longer it is."""
    return np.divide(SHORT_WORDS, np.maximum(lengths, SHORT_WORDS), dtype=np.float32)


def _sums(cells: Numbers, amounts: NDArray[np.number], size: int) -> Sums:
    return np.bincount(cells.ravel(), amounts.ravel(), size).astype(np.float64, copy=False)
