"""What a statement says, in the form in which two statements are compared."""

import re
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mnemolog.projections.search.static import token_vectors
from mnemolog.projections.search.terms import terms
from mnemolog.projections.semantic.rules import grammar
from mnemolog.projections.semantic.rules.clauses import lower_words
from mnemolog.projections.semantic.rules.encoder import Encoding, encode
from mnemolog.projections.semantic.rules.knowledge import ATTRIBUTES, PLACES, Attribute, plain
from mnemolog.projections.semantic.rules.tagger import tagger
from mnemolog.projections.semantic.rules.words import EMAIL
from mnemolog.streams.lazy import cached_property

PHONE = re.compile(r"(?<![\w+])\+?\(?\d(?:[ ().-]{0,2}\d){6,14}(?!\w)")

MONEY = re.compile(r"[$£€] ?\d")
VAGUE_FORMS = frozenset(("number", "name"))
TIME_FORMS = dict(zip(("hour", "weekday", "date", "frequency"), grammar.TIMES, strict=True))
HEAVIEST = 24.0
"""The most that a word can weigh."""

_FLAGS = "negated changes hints besides ends is_remark who topic former departed".split()  # noqa: SIM905
_FORMS = {
    "email": EMAIL,
    "phone": PHONE,
    "money": MONEY,
    "street": re.compile(r"\d\w? [A-Z][\w']+ [A-Z]"),
    "title": re.compile(r"\b(?:Dr|Mr|Mrs|Ms|Miss)\b"),
    **TIME_FORMS,
}
_FIGURES = re.compile(r"\d+")
_NATIONAL_DIGITS = 9
"""A number's last digits are the same with its country's code and without."""
_MOST_CHARACTERS = 200


@dataclass(frozen=True, kw_only=True)
class Gist:
    """All of its words come from the statement's sources."""

    text: str
    attribute: str
    values: tuple[str, ...] = ()
    topic: str = ""
    who: str = ""
    """Whom it is about, unless that is the speaker."""
    former: tuple[str, ...] = ()
    """The values that it says no longer hold."""
    departed: tuple[str, ...] = ()
    """Whom or what it gives as the reason for a change."""
    setting: str = ""
    """For a change: the clauses beside it and the question before it, which hint at its topic."""
    negated: bool = False
    changes: bool = False
    """Whether it was said to take the place of something."""
    hints: bool = False
    """Whether its wording or its place in the message suggests that it does."""
    besides: bool = False
    """Whether it was said to hold beside something, or is too vague to contradict it."""
    ends: bool = False
    removes: bool = False
    """Whether its value is taken off whatever it was a part of."""
    is_remark: bool = False
    """Whether it is no statement but a whole message, which may imply that something is over."""
    is_note: bool = False
    """Whether a caller, an import or a model worded it."""
    doubt: float = 0
    """From 0 up: how unsure its reading is, and how wordy its message."""

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "Gist":
        fields = {name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()}
        if fields["attribute"] not in ATTRIBUTES:
            fields["attribute"] = "other"
        return cls(**cast(dict[str, Any], fields))

    @property
    def kind(self) -> Attribute:
        return ATTRIBUTES[self.attribute]

    @cached_property
    def value(self) -> str:
        """One spelling of its first value, for attributes that hold one."""
        thing = self.values[0] if self.values else self.text
        if self.attribute == "phone" and (number := PHONE.search(self.text)):
            return re.sub(r"\D", "", (PHONE.search(thing) or number)[0])[-_NATIONAL_DIGITS:]
        if self.attribute == "email" and (address := EMAIL.search(thing)):
            return address[0].lower()
        return PLACES.identify(thing) if self.kind.type == "place" else plain(thing)

    @cached_property
    def facet(self) -> str:
        """Values in different facets hold together: a town and a country, two kinds of phone."""
        if self.besides:
            return f"only {self.value}"
        if self.kind.type == "place":
            return "region" if PLACES.is_region(self.value) else ""
        return " ".join(sorted(self.topic_terms)) if self.kind.nouns else ""

    @cached_property
    def words(self) -> frozenset[str]:
        """What it says to be so, as terms."""
        over = content(" ".join((*self.former, *self.departed)))
        given_up = over.keys() - content(" ".join((*self.values, self.topic))).keys()
        return frozenset(content(self.text).keys() - given_up)

    @cached_property
    def value_words(self) -> dict[str, str]:
        """By term."""
        return content(" ".join(self.values))

    @cached_property
    def who_terms(self) -> frozenset[str]:
        return frozenset(content(self.who))

    @cached_property
    def other_words(self) -> dict[str, str]:
        """By term: those outside its values."""
        return {t: word for t, word in content(self.text).items() if t not in self.value_words}

    @cached_property
    def setting_words(self) -> dict[str, str]:
        return content(self.setting)

    @cached_property
    def adds(self) -> bool:
        """Whether it has a word such as "also"."""
        return bool(grammar.ADDITIVE.search(self.text)) and not grammar.INSTEAD.search(self.text)

    @cached_property
    def topic_terms(self) -> frozenset[str]:
        return frozenset(content(self.topic).keys() - self.kind.nouns)

    @cached_property
    def named(self) -> list[dict[str, float]]:
        """Each value's terms, with how much each tells."""
        return [self._weighed(value) for value in self.values]

    @cached_property
    def given_up(self) -> list[dict[str, float]]:
        return [self._weighed(value) for value in self.former] + self.named * self.ends

    @cached_property
    def vector(self) -> NDArray[np.float32]:
        """Of all its words, and its setting."""
        found: NDArray[np.float32] = embedded(f"{self.text} {self.setting}")[0]
        return found

    @cached_property
    def value_vectors(self) -> dict[str, NDArray[np.float32]]:
        """By term."""
        words = {t: word for t, word in self.value_words.items() if not t.isdigit()}
        return dict(zip(words, embedded(*words.values()), strict=True))

    @cached_property
    def forms(self) -> frozenset[str]:
        """What its values look like."""
        found = {name for name, form in _FORMS.items() if form.search(self.text)}
        if found <= {"frequency"}:
            values = " ".join(self.values)
            if grammar.NUMBER.search(values):
                found.add("number")
            elif values[:1].isupper():
                found.add("name")
        return frozenset(found)

    @cached_property
    def figures(self) -> frozenset[str]:
        """The numbers that it says to be so, and how often."""
        often = (found[0].lower() for found in TIME_FORMS["frequency"].finditer(self.text))
        return frozenset((*filter(grammar.NUMBER.match, self.words), *often))

    @cached_property
    def leanings(self) -> NDArray[np.float32]:
        """The root of the tagger's chance for each attribute."""
        return self.traits[-len(tagger().attributes) :]

    @cached_property
    def traits(self) -> NDArray[np.float32]:
        """Its flags, its values' forms, its attribute, and how the tagger reads it by itself."""
        clauses = tagger().clauses(self.text[:_MOST_CHARACTERS]) or tagger().clauses("?")
        traits = (
            [self.doubt / 3, *(bool(getattr(self, name)) for name in _FLAGS)],
            [name in self.forms for name in (*_FORMS, "number", "name")],
            [name == self.attribute for name in tagger().attributes],
            np.sqrt(np.max([clause.chances for clause in clauses], axis=0)),
            np.sqrt(np.mean([clause.leanings for clause in clauses], axis=0)),
        )
        return np.concatenate(traits, dtype=np.float32)

    @cached_property
    def encoding(self) -> Encoding:
        return encode(self.text[:_MOST_CHARACTERS], self.setting, self.traits)

    def _weighed(self, phrase: str) -> dict[str, float]:
        found = content(phrase)
        telling = {term: word for term, word in found.items() if term not in self.kind.nouns}
        return {term: weight(word) for term, word in (telling or found).items()}


def content(text: str) -> dict[str, str]:
    """The terms of a text's content words, each with a word that it comes from."""
    words = lower_words(_FIGURES.sub(r" \g<0> ", text))
    words = [word for word in words if word not in grammar.FUNCTION_WORDS]
    if len(found := terms(" ".join(words))) == len(words) and all(map(str.isalnum, words)):
        return dict(zip(found, words, strict=True))  # each word is one term, as nearly all are
    return {term: word for word in words for term in terms(word)}


def embedded(*texts: str) -> NDArray[np.float32]:
    return token_vectors().embed([" ".join(content(text).values()) for text in texts])


def weight(word: str) -> float:
    """A static vector is the longer, the more its word tells."""
    return min(float(np.linalg.norm(token_vectors().total(word))), HEAVIEST)
