"""Makes clauses from the tagger's scores for single words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mnemolog.projections.semantic.rules.grammar import (
    CONJUNCTIONS,
    FIRST_PERSON,
    SUBORDINATORS,
    TITLES,
)
from mnemolog.projections.semantic.rules.tags import LASTING, Act, Clause, Edge, Role
from mnemolog.projections.semantic.rules.words import Word, titles_in

_ACTS = list(Act)
_ROLE_BIAS = np.array([0.7 * (role is Role.VALUE) for role in Role], np.float32)
"""A value that is missed costs more than one that is too wide."""


class Scores(NamedTuple):
    """A row for each word of some messages, end to end."""

    edges: NDArray[np.float32]
    roles: NDArray[np.float32]
    weights: NDArray[np.float32]
    acts: NDArray[np.float32]
    attributes: NDArray[np.float32]


def cut(
    group: Sequence[tuple[str, list[Word]]], scores: Scores, attributes: Sequence[str]
) -> Iterator[list[Clause]]:
    """The clauses of each message. `attributes` names the columns of their scores."""
    edges, roles = _softmax(scores.edges), (scores.roles + _ROLE_BIAS).argmax(axis=1).tolist()
    begins = (1 - edges[:, Edge.INSIDE]).tolist()
    elides = (edges[:, Edge.ELIDES] > edges[:, Edge.BEGINS]).tolist()
    bounds = list(pairwise(accumulate((len(words) for _, words in group), initial=0)))
    texts = [
        _Text(message, words, roles[first:last], begins[first:last], elides[first:last])
        for (message, words), (first, last) in zip(group, bounds, strict=True)
    ]
    for text, (first, last), found in zip(
        texts, bounds, _pooled(texts, scores, attributes), strict=True
    ):
        if text.cut_further(found):
            (found,) = _pooled([text], Scores(*(part[first:last] for part in scores)), attributes)
        yield found


def _pooled(
    texts: Sequence["_Text"], scores: Scores, attributes: Sequence[str]
) -> list[list[Clause]]:
    """A clause's scores are its words', weighed by how much each tells."""
    firsts = accumulate((len(text.words) for text in texts), initial=0)
    starts = [first + at for text, first in zip(texts, firsts, strict=False) for at in text.starts]
    totals = np.add.reduceat(scores.weights, starts)
    acts, abouts = (
        _softmax(np.divide(np.add.reduceat(scores.weights * own, starts), totals))
        for own in (scores.acts, scores.attributes)
    )
    bests = abouts.argmax(axis=1).tolist(), abouts.max(axis=1).tolist()
    read = zip(_likeliest(acts), acts.tolist(), *bests, abouts, strict=True)
    return [
        [
            Clause(
                text.message,
                text.words[start:end],
                text.roles[start:end],
                text.elides[start],
                act,
                chances,
                attributes[best],
                sureness,
                about,
            )
            for (start, end), (act, chances, best, sureness, about) in zip(
                pairwise([*text.starts, len(text.words)]), read, strict=False
            )
        ]
        for text in texts
    ]


@dataclass(slots=True)
class _Text:
    """A message with what the network says of each word, and where its clauses start."""

    message: str
    words: list[Word]
    roles: list[int]
    begins: list[float]
    elides: list[bool]
    starts: list[int] = field(init=False)

    def __post_init__(self) -> None:
        message, words, roles, begins = self.message, self.words, self.roles, self.begins
        for title in titles_in(message, words):  # which is one thing, in one clause
            begins[title.start + 1 : title.stop] = [0] * (len(title) - 1)
            own = roles[title.start : title.stop]
            roles[title.start : title.stop] = [next(filter(None, own), Role.NONE)] * len(title)
        is_punctuated = message[0].isupper() and message[-1] in ".!?"
        cuts = (at for at in range(1, len(words)) if begins[at] > 0.1)
        self.starts = [0, *(at for at in cuts if begins[at] > _needed(words, at, is_punctuated))]

    def cut_further(self, clauses: Sequence[Clause]) -> bool:
        """An ending is no fact, so a new value that is left in its clause would be lost."""
        words = self.words
        further = [
            at
            for start, clause in zip(self.starts, clauses, strict=True)
            if clause.act is Act.ENDS
            for at in range(start + 3, start + len(clause.words) - 2)
            if self.begins[at] > 0.05
            and (words[at - 1].text == "," or words[at].text in CONJUNCTIONS)
        ]
        self.starts = sorted((*self.starts, *further))
        return bool(further)


def _needed(words: list[Word], at: int, is_punctuated: bool) -> float:
    """How likely a clause must be to begin at a word. A wrong cut costs more than a missed one."""
    before, word = words[at - 1], words[at]
    if not (word.text[0].isalnum() or before.end < word.start):
        return 1
    if before.text == "." and at > 1 and words[at - 2].text.lower() in TITLES:
        return 0.97
    if before.text[0] in "!?\n" or (before.text == "." and before.end < word.start):
        return 0.1
    if word.text.lower() in CONJUNCTIONS | SUBORDINATORS:
        has_a_subject = at + 1 < len(words) and words[at + 1].text.lower() in FIRST_PERSON
        return 0.25 if has_a_subject else 0.6
    if not before.text[0].isalnum():
        return 0.5
    return 0.97 if is_punctuated and word.text.lower() not in FIRST_PERSON else 0.6


def _likeliest(chances: NDArray[np.float32]) -> list[Act]:
    """The lasting acts count together, since it may be plain that one of them is meant."""
    lasting = chances[:, LASTING]
    lasts = lasting.sum(axis=1) >= chances.max(axis=1)
    best = np.where(lasts, np.take(LASTING, lasting.argmax(axis=1)), chances.argmax(axis=1))
    return [_ACTS[at] for at in best.tolist()]


def _softmax(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    raised = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances: NDArray[np.float32] = raised / raised.sum(axis=1, keepdims=True)
    return chances
