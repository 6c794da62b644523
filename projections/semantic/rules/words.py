"""Cuts text into words, and gives each the numbers that the tagger reads."""

import re
import zlib
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from mnemolog.projections.search.static import token_vectors
from mnemolog.projections.search.terms import fold

EMAIL = re.compile(r"\w[\w.+-]{0,63}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}")
SUFFIXES = 1024
SHAPES = 12

_WORD = re.compile(rf"{EMAIL.pattern}|\w+(?:'(?!s\b)\w+)?|'s\b|(\S)\1*|\n", re.IGNORECASE)
_TITLE = re.compile(r"""(?<!\w)(["“*])\w[^"“”*\n]{0,60}(?<! )(?:\1|”)(?!\w)""")
_DIGIT = re.compile(r"\d")
_LONGEST = 24


class Word(msgspec.Struct, frozen=True, gc=False):
    text: str
    start: int
    end: int


def words_in(text: str) -> list[Word]:
    """Marks of punctuation and line breaks are words too."""
    return [Word(match[0], *match.span()) for match in _WORD.finditer(text)]


def titles_in(text: str, words: list[Word]) -> Iterator[range]:
    """The places of the words of each short quotation, with its marks."""
    for found in _TITLE.finditer(text):
        yield range(*(bisect_left(words, at, key=lambda word: word.start) for at in found.span()))


def spelling(word: str) -> str:
    """All numbers of one length are spelled alike, and so are all email addresses."""
    if word.isalpha():
        return word[:_LONGEST].lower()
    if not word[0].isalnum() and word != "'s":
        return word[0]
    return "a@a" if "@" in word else _DIGIT.sub("0", word[:_LONGEST].lower())


def vectors(spellings: Sequence[str]) -> NDArray[np.float32]:
    """The same in any letter case: the table knows "Leeds", and people type "leeds"."""
    return token_vectors().embed([f"{one} {one.capitalize()}" for one in spellings])


def traits(word: str, is_joined: bool, vocabulary: Mapping[str, int]) -> tuple[int, int, int, int]:
    """Its place in the vocabulary without accents and with them, its ending, and its shape."""
    spelled = spelling(word)
    bare = fold(spelled)
    return (
        vocabulary.get(bare, 0),
        0 if bare == spelled else vocabulary.get(spelled, 1),
        zlib.crc32(bare[-3:].encode(errors="replace")) % SUFFIXES,
        2 * shape(word) + is_joined,
    )


def shape(word: str) -> int:
    if word.isdigit():
        return 0
    if not word[0].isalnum():
        return 1
    if word.islower():
        return 2 if word.isalpha() or "'" in word else 3
    return 4 if word.isupper() and len(word) > 1 else 5
