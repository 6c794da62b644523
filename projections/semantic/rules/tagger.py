"""A small network that cuts a message into clauses, and says what each does and is about.

`training/` holds the sentences that it learned from, and the script that makes `tagger.onnx`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cache
from importlib.resources import files
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from mnemolog.projections.search.encoders import session
from mnemolog.projections.semantic.rules.grammar import (
    CONJUNCTIONS,
    FIRST_PERSON,
    SUBORDINATORS,
    TITLES,
)
from mnemolog.projections.semantic.rules.words import (
    Word,
    spelling,
    titles_in,
    traits,
    vectors,
    words_in,
)

MODEL_FILE = "tagger.onnx"
INPUTS = ("vectors", "traits", "lengths")

_PADDED, _AT_ONCE = 0.8, 512
"""A group's shortest message as a share of its longest, and about how many words it has."""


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

Span = tuple[int, int]

_ROLE_BIAS = np.array([0.7 * (role is Role.VALUE) for role in Role], np.float32)
"""A value that is missed costs more than one that is too wide."""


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
        return sum(self.chances[act] for act in LASTING)

    @property
    def text(self) -> str:
        return self.message[self.words[0].start : self.words[-1].end]

    def taken_as(self, act: Act, attribute: str) -> "Clause":
        chances = [float(one is act) for one in Act]
        return replace(self, act=act, chances=chances, attribute=attribute, sureness=1.0)

    def spans(self, role: Role) -> list[Span]:
        """Where each run of words with this role stands in the message."""
        runs = groupby(zip(self.roles, self.words, strict=True), key=lambda pair: pair[0])
        own = ([word for _, word in run] for found, run in runs if found == role)
        return [(run[0].start, run[-1].end) for run in own]

    def phrases(self, role: Role) -> list[str]:
        return [self.message[start:end] for start, end in self.spans(role)]


class _Scores(NamedTuple):
    """A row for each word of some messages, end to end."""

    edges: NDArray[np.float32]
    roles: NDArray[np.float32]
    weights: NDArray[np.float32]
    acts: NDArray[np.float32]
    attributes: NDArray[np.float32]


class Tagger:
    def __init__(self, model: bytes) -> None:
        self._session = session(model)
        known = self._session.get_modelmeta().custom_metadata_map
        self.attributes: list[str] = orjson.loads(known["attributes"])
        self._vocabulary = {word: at for at, word in enumerate(orjson.loads(known["vocabulary"]))}
        common = list(filter(None, self._vocabulary))
        self._vectors = dict(zip(common, vectors(common), strict=True))
        self._traits = {
            (word, is_joined): traits(word, is_joined, self._vocabulary)
            for known in self._vectors
            for word in (known, known.capitalize())
            for is_joined in (False, True)
        }

    def clauses(self, message: str) -> list[Clause]:
        return self.clauses_of([message])[0]

    def clauses_of(self, messages: Sequence[str]) -> list[list[Clause]]:
        """Those of like lengths are read together, which is quicker."""
        worded = {message: words for message in messages if (words := words_in(message))}
        waiting = sorted(worded.items(), key=lambda pair: len(pair[1]))
        found: dict[str, list[Clause]] = {}
        while waiting:
            group = [waiting.pop()]
            shortest = _PADDED * len(group[0][1])
            while waiting and len(waiting[-1][1]) >= shortest and len(group) * shortest < _AT_ONCE:
                group.append(waiting.pop())
            scores = self._scores([words for _, words in group])
            found.update(zip(dict(group), self._cut(group, scores), strict=True))
        return [found.get(message, []) for message in messages]

    def _scores(self, group: Sequence[list[Word]]) -> _Scores:
        spellings = [spelling(word.text) for words in group for word in words]
        rare = [one for one in set(spellings) if one not in self._vectors]
        own = dict(zip(rare, vectors(rare), strict=True))
        rows = [own[one] if one in own else self._vectors[one] for one in spellings]
        marks = [
            self._traits.get((word.text, word.start == end))
            or traits(word.text, word.start == end, self._vocabulary)
            for words in group
            for word, end in zip(words, (-1, *(word.end for word in words)), strict=False)
        ]
        lengths = np.array([len(words) for words in group], np.int64)
        is_word = np.arange(lengths[0]) < lengths[:, None]
        places = is_word.cumsum().reshape(is_word.shape) - 1  # padding repeats the last word
        inputs = (np.array(rows)[places], np.array(marks, np.int64)[places], lengths)
        outputs = self._session.run(None, dict(zip(INPUTS, inputs, strict=True)))
        return _Scores(*(output[is_word] for output in outputs))

    def _cut(
        self, group: Sequence[tuple[str, list[Word]]], scores: _Scores
    ) -> Iterator[list[Clause]]:
        edges, roles = _softmax(scores.edges), (scores.roles + _ROLE_BIAS).argmax(axis=1).tolist()
        begins = (1 - edges[:, Edge.INSIDE]).tolist()
        elides = (edges[:, Edge.ELIDES] > edges[:, Edge.BEGINS]).tolist()
        bounds = list(pairwise(accumulate((len(words) for _, words in group), initial=0)))
        texts = [
            _Text(message, words, roles[first:last], begins[first:last], elides[first:last])
            for (message, words), (first, last) in zip(group, bounds, strict=True)
        ]
        for text, (first, last), found in zip(
            texts, bounds, self._pooled(texts, scores), strict=True
        ):
            if text.cut_further(found):
                (found,) = self._pooled([text], _Scores(*(part[first:last] for part in scores)))
            yield found

    def _pooled(self, texts: Sequence["_Text"], scores: _Scores) -> list[list[Clause]]:
        """A clause's scores are its words', weighed by how much each tells."""
        firsts = accumulate((len(text.words) for text in texts), initial=0)
        starts = [
            first + at for text, first in zip(texts, firsts, strict=False) for at in text.starts
        ]
        totals = np.add.reduceat(scores.weights, starts)
        acts, abouts = (
            _softmax(np.divide(np.add.reduceat(scores.weights * own, starts), totals))
            for own in (scores.acts, scores.attributes)
        )
        read = zip(acts.tolist(), abouts.argmax(axis=1).tolist(), abouts, strict=True)
        return [
            [
                Clause(
                    text.message,
                    text.words[start:end],
                    text.roles[start:end],
                    text.elides[start],
                    _likeliest(chances),
                    chances,
                    self.attributes[best],
                    float(about[best]),
                    about,
                )
                for (start, end), (chances, best, about) in zip(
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


@cache
def tagger() -> Tagger:
    """Loaded once for the process. It keeps nothing of what it reads."""
    return Tagger(files(__package__).joinpath(MODEL_FILE).read_bytes())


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


def _likeliest(chances: list[float]) -> Act:
    """The lasting acts count together, since it may be plain that one of them is meant."""
    if sum(chances[act] for act in LASTING) >= max(chances):
        return max(LASTING, key=chances.__getitem__)
    return Act(chances.index(max(chances)))


def _softmax(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    raised = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances: NDArray[np.float32] = raised / raised.sum(axis=1, keepdims=True)
    return chances
