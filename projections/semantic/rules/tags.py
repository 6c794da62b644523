"""What the tagger says of a message: its clauses, what each does, and the role of each word."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import groupby
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from mnemolog.projections.semantic.rules.words import Word


class Act(IntEnum):
    """What a clause does."""

    REMARK = 0
    """Small talk, a passing state, a wish, hearsay: whatever is none of the others."""
    REQUEST = 1
    QUESTION = 2
    ASKS = 3
    """Asks the listener for something lasting."""
    STATES = 4
    CHANGES = 5
    """States something in the place of what held before."""
    ENDS = 6
    ANSWERS = 7
    """Gives a value and nothing else."""
    CORRECTS = 8
    """Gives a value in the place of another, and nothing else."""
    YES = 9
    NO = 10
    ANNOUNCES = 11
    """Says that something has changed, but not what."""
    FRAMES = 12
    """Makes what follows make-believe, or text to be worked on."""
    DISOWNS = 13
    """Makes a joke of what came before."""


class Role(IntEnum):
    """What a word is to its clause: "my WHO's TOPIC is VALUE now, not FORMER"."""

    NONE = 0
    VALUE = 1
    TOPIC = 2
    FORMER = 3
    WHO = 4


class Edge(IntEnum):
    INSIDE = 0
    BEGINS = 1
    ELIDES = 2
    """Begins a clause that shares the subject of the one before."""


LASTING = (Act.STATES, Act.CHANGES, Act.ENDS)

_OF_LASTING = itemgetter(*LASTING)

Span = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Clause:
    message: str
    words: list[Word]
    roles: list[int]
    is_elided: bool
    act: Act
    chances: list[float]
    """Of each act."""
    attribute: str
    sureness: float
    """Of the attribute."""
    leanings: NDArray[np.float32] = field(compare=False)
    """The chance of each attribute."""

    @property
    def lasts(self) -> float:
        """The chance that it does one of the lasting acts."""
        total: float = sum(_OF_LASTING(self.chances))
        return total

    @property
    def text(self) -> str:
        return self.message[self.words[0].start : self.words[-1].end]

    def taken_as(self, act: Act, attribute: str) -> "Clause":
        chances = [float(one is act) for one in Act]
        return replace(self, act=act, chances=chances, attribute=attribute, sureness=1.0)

    def spans(self, role: Role) -> list[Span]:
        """Where each run of words with this role stands in the message."""
        if role not in self.roles:
            return []
        runs = groupby(zip(self.roles, self.words, strict=True), key=lambda pair: pair[0])
        own = ([word for _, word in run] for found, run in runs if found == role)
        return [(run[0].start, run[-1].end) for run in own]

    def phrases(self, role: Role) -> list[str]:
        return [self.message[start:end] for start, end in self.spans(role)]
