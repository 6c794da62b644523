"""Cuts a message into clauses, and keeps those that its writer asserts.

People run clauses together without punctuation, so a clause may begin at any "I". But so may
"she thinks I live in Rome". Such a clause counts only if what came before it was understood.
"""

import re
import unicodedata
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

from mnemolog.projections.semantic.rules.dates import date_phrase
from mnemolog.projections.semantic.rules.knowledge import Language

_MAX_CLAUSE_CHARACTERS = 300
_JOINT_CHARACTERS = 24
_CODE_OR_CITATION = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|^ ?>[^\n]*", re.DOTALL | re.MULTILINE)
_QUOTATION = re.compile(
    r"""["“«][^"“”«»]*(?:["”»]|\Z)|(?<!\w)'(?!(?:m|s|ve|d|ll|re|t)\b)\w[^\n]{0,400}?'(?!\w)"""
)
_SPACES = re.compile(r"[^\S\n]+")
_EDGES = re.compile(r"^[^\w\"“]+|(?:[^\w\"”)+#]|[:;]-?\)){1,40}$")
_LEFT_OUT = "\ufffc"


class Clause(NamedTuple):
    text: str
    lead: str
    """The words that opened it, such as "Last year" or "these days"."""


class _Piece(NamedTuple):
    joint: str
    text: str
    elided: bool = False


def tidy(text: str) -> str:
    text = unicodedata.normalize("NFC", text).replace("’", "'").replace("‘", "'")
    return _CODE_OR_CITATION.sub("\n", _SPACES.sub(" ", text))


def asserted(language: Language, text: str, is_known: Callable[[str], bool]) -> Iterator[Clause]:
    """`is_known` says whether a rule matches a clause."""
    patterns = language.clauses
    if patterns["disowned"].search(text):
        return
    # A quoted title may be part of a fact. Quoted speech is somebody else's.
    text = _QUOTATION.sub(
        lambda quote: f" {_LEFT_OUT} x " if _is_speech(language, quote[0]) else quote[0], text
    )
    for sentence, asks in _sentences(language, text):
        if language.mentions.search(sentence):
            goes_on = yield from _asserted_in(language, sentence, asks, is_known)
        else:
            goes_on = not (patterns["framings"].search(sentence) or sentence.rstrip().endswith(":"))
        if not goes_on:
            return


def _asserted_in(
    language: Language, sentence: str, asks: bool, is_known: Callable[[str], bool]
) -> Generator[Clause, None, bool]:
    """Returns False if the rest of the message is make-believe, or text to be worked on."""
    patterns, pieces = language.clauses, list(_pieces(language, sentence))
    stated = len(pieces) - asks
    if pieces and patterns["tags"].fullmatch(pieces[-1].text):
        stated = len(pieces) - 2
    before, lead, subject = "", "", ""
    understood, doubted = True, False
    for at, (joint, words, elided) in enumerate(pieces):
        if ":" in joint and not understood:
            return False
        doubted = doubted and not patterns["contrast"].search(joint)
        words = f"{subject} {words}" if elided else words
        known = len(words) <= _MAX_CLAUSE_CHARACTERS and is_known(words)
        own = patterns["subject"].match(words)
        subject = own[0] if own else ""
        if not known and _is_filler(language, words):
            lead, understood = f"{lead} {words}", understood or bool(joint)
            continue
        if not known and patterns["framings"].search(words):
            return False
        if patterns["conditions"].search(words):
            stated = 0
        is_asked = patterns["questions"].search(before) and "," not in joint
        follows = understood or (bool(joint) and not elided)
        understood = known and follows and not doubted and not is_asked
        if understood and at < stated and not patterns["questions"].search(words):
            yield Clause(words, lead)
        if patterns["doubts"].search(words) or patterns["framings"].search(words):
            understood, doubted = False, doubted or not known  # "I like to pretend I live in Rome"
        before, lead = words, ""
    return understood or not sentence.rstrip().endswith(":")


def _is_speech(language: Language, quotation: str) -> bool:
    return bool(language.mentions.search(quotation))


def _is_filler(language: Language, words: str) -> bool:
    if len(words) > 80:
        return False
    if language.filler.fullmatch(words):
        return True
    phrase = date_phrase(language, words)
    return bool(phrase and language.filler.fullmatch(words.replace(phrase[0], "")))


def _sentences(language: Language, text: str) -> Iterator[tuple[str, bool]]:
    start = 0
    for mark in language.sentence_end.finditer(text):
        if mark["end"]:
            yield text[start : mark.start()], "?" in mark["end"]
            start = mark.end()
    yield text[start:], False


def _pieces(language: Language, sentence: str) -> Iterator[_Piece]:
    start, joint, elided = 0, "", False
    for cut in language.cuts.finditer(sentence):
        at = cut.start()
        if at < start:
            continue
        gap = language.joint.search(sentence, max(start, at - _JOINT_CHARACTERS), at)
        assert gap is not None
        words, between = sentence[start : gap.start()], gap[0].strip()
        if not words.strip():  # nothing but a joint since the last cut
            joint, elided = f"{joint} {between}".strip(), bool(cut["elided"] and joint)
        elif cut["aside"] or _divides(language, cut, words, between):
            yield _Piece(joint, _EDGES.sub("", words), elided)
            joint, elided = between, bool(cut["elided"])
        else:
            continue
        start = at
        if cut["aside"]:
            start, joint = cut.end(), f"{joint} {cut[0]}".strip()
    if rest := _EDGES.sub("", sentence[start:]):
        yield _Piece(joint, rest, elided)


def _divides(language: Language, cut: re.Match[str], before: str, joint: str) -> bool:
    if cut["elided"]:
        is_adverb = " " not in before and language.clauses["subject"].match(
            f"{before} "
        )  # "I also"
        return bool(joint) and not (is_adverb or language.clauses["infinitive"].search(before))
    if joint:
        return True
    is_bound = language.bound.search(f"{before[-_JOINT_CHARACTERS:]} ")
    return bool(cut["start"]) and (not is_bound or _is_filler(language, before))
