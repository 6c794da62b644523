"""A small network that cuts a message into clauses, and says what each does and is about.

`training/` holds the sentences that it learned from, and the script that makes `tagger.onnx`.
"""

from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files

import numpy as np
import orjson
from numpy.typing import NDArray

from mnemolog.projections.search.encoders import session
from mnemolog.projections.semantic.rules.cutting import Scores, cut
from mnemolog.projections.semantic.rules.tags import Clause
from mnemolog.projections.semantic.rules.words import (
    Word,
    spelling,
    traits,
    vectors,
    words_in,
)

MODEL_FILE = "tagger.onnx"
INPUTS = ("vectors", "traits", "lengths")

_PADDED, _AT_ONCE = 0.8, 512
"""A group's shortest message as a share of its longest, and about how many words it has."""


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

    def clauses_of(
        self, messages: Sequence[str], start_of: Callable[[str], str] | None = None
    ) -> list[list[Clause]]:
        """Of each, only its `start_of` is read. Those of like lengths go together, which is quicker."""
        starts = {message: start_of(message) if start_of else message for message in messages}
        worded = {message: words for message in starts if (words := words_in(starts[message]))}
        waiting = sorted(worded.items(), key=lambda pair: len(pair[1]))
        found: dict[str, list[Clause]] = {}
        rare: dict[str, NDArray[np.float32]] = {}
        while waiting:
            group = [waiting.pop()]
            shortest = _PADDED * len(group[0][1])
            while waiting and len(waiting[-1][1]) >= shortest and len(group) * shortest < _AT_ONCE:
                group.append(waiting.pop())
            scores = self._scores([words for _, words in group], rare)
            found.update(zip(dict(group), cut(group, scores, self.attributes), strict=True))
        return [found.get(message, []) for message in messages]

    def _scores(self, group: Sequence[list[Word]], rare: dict[str, NDArray[np.float32]]) -> Scores:
        """`rare` keeps the vectors of words outside the vocabulary, from one group to the next."""
        forms: dict[tuple[str, bool], int] = {}
        found = [
            forms.setdefault((word.text, word.start == end), len(forms))
            for words in group
            for word, end in zip(words, (-1, *(word.end for word in words)), strict=False)
        ]
        spellings = [spelling(text) for text, _ in forms]
        new = [one for one in set(spellings) if one not in self._vectors and one not in rare]
        rare.update(zip(new, vectors(new), strict=True))
        rows = np.array([rare[one] if one in rare else self._vectors[one] for one in spellings])
        marks = [self._traits.get(form) or traits(*form, self._vocabulary) for form in forms]
        lengths = np.array([len(words) for words in group], np.int64)
        is_word = np.arange(lengths[0]) < lengths[:, None]
        # Padding repeats the last word.
        places = np.array(found)[is_word.cumsum().reshape(is_word.shape) - 1]
        inputs = (rows[places], np.array(marks, np.int64)[places], lengths)
        outputs = self._session.run(None, dict(zip(INPUTS, inputs, strict=True)))
        return Scores(*(output[is_word] for output in outputs))


@cache
def tagger() -> Tagger:
    """Loaded once for the process. It keeps nothing of what it reads."""
    return Tagger(files(__package__).joinpath(MODEL_FILE).read_bytes())
