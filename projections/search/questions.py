"""What a search can tell from its query alone, and so works out while it waits for the log."""

import re

import numpy as np

from mnemolog.projections.search import periods, thesaurus
from mnemolog.projections.search.segments import pair_hashes
from mnemolog.projections.search.terms import Hashes, asked, fold, hashes

_THE_ASSISTANT = re.compile(r"\b(you|your|assistant|agent|bạn)\b|你")
_THE_TALK = re.compile(r"\b(we|our|remind|remember)\b")
_THE_USER = re.compile(r"\b(i|tôi|mình)\b|我")
_POLITENESS = re.compile(r"\b(can|could|would|will|do|thank) you\b")
_ASKS_WHEN = re.compile(
    r"^\W*when\b|\bhow long\b|\b(what|which) (year|month|day|date|time)\b"
    r"|\bhow many (days|weeks|months|years)\b"
)
_ASKS_HOW_MANY = re.compile(r"\bhow (many|much|long|old|often)\b")
_NAME = re.compile(r"\w+")


class Sought:
    """Words and pairs, a row for each, and the terms that count towards each row."""

    def __init__(self, words: list[str], own: Hashes) -> None:
        """`own` has the hashes of the words, and then those of the pairs."""
        related = thesaurus.related(words)
        self.words, self.own = words, own
        self.terms = np.concatenate([own, related.terms])
        self.rows = np.concatenate([np.arange(len(own)), related.asked])
        self.shares = np.concatenate([np.ones(len(own)), related.shares])


class Question:
    def __init__(self, text: str) -> None:
        self.text, lower = text, text.lower()
        words, pairs = asked(text)
        sides = hashes([word for pair in pairs for word in pair])
        own = np.concatenate([hashes(words), pair_hashes(sides[::2], sides[1::2])])
        self.sought = Sought(words, own)
        addressed = bool(_THE_ASSISTANT.search(_POLITENESS.sub("", lower)))
        self.is_about_the_assistant = addressed and not _THE_USER.search(lower)
        self.is_about_the_talk = addressed or bool(_THE_TALK.search(lower))
        self.asks_when = bool(_ASKS_WHEN.search(lower))
        self.asks_how_many = bool(_ASKS_HOW_MANY.search(lower))
        self.may_name_a_time = periods.may_be_in(text)
        spelled = _NAME.findall(text)
        self._capitalised = {fold(word) for word in spelled if word[0].isupper()}
        self._plain = f" {fold(' '.join(spelled))} "

    def names(self, speaker: str) -> bool:
        """In full, or by a first name with its capital."""
        parts = _NAME.findall(fold(speaker))
        return bool(parts) and (
            parts[0] in self._capitalised or f" {' '.join(parts)} " in self._plain
        )
