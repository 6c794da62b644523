"""Gives the clauses that are a message's writer's own, and where the words of each begin and end."""

import re
import unicodedata
from collections.abc import Sequence

from mnemolog.projections.semantic.rules import grammar
from mnemolog.projections.semantic.rules.tagger import tagger
from mnemolog.projections.semantic.rules.tags import Act, Clause, Span
from mnemolog.projections.semantic.rules.words import Word

MAX_CHARACTERS = 4000
"""Further into a message, text is likelier to be pasted than typed."""

_CODE_OR_CITATION = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|^ ?>[^\n]*", re.DOTALL | re.MULTILINE)
_QUOTATION = re.compile(
    r"""["“«][^"“”«»]*(?:["”»]|\Z)|(?<!\w)'(?!(?:m|s|ve|d|ll|re|t)\b)\w[^\n]{0,400}?'(?!\w)"""
)
_SPACES = re.compile(r"[^\S\n]+")
_WORD = re.compile(r"[\w']+")
_SENTENCE_END = re.compile(r"[.!?;:]\s+|\n\s*")
_CLOSING = "\"”'*)+#%"
_SURE = 0.7
_MAX_CLAUSES = 200


def own_clauses(text: str) -> list[Clause]:
    """Without code, make-believe, jokes, and the clauses that quote speech."""
    return own_clauses_of([text])[0]


def own_clauses_of(texts: Sequence[str], *, asking: bool = True) -> list[list[Clause]]:
    """Unless `asking` matters, the open questions that end a message are left unread."""
    typed = list(map(_typed, texts))
    unquoted = [_QUOTATION.sub(_unless_speech, text).strip() for text in typed]
    return list(
        map(_meant, typed, tagger().clauses_of(unquoted, None if asking else _until_asking))
    )


def _until_asking(text: str) -> str:
    """Less the open questions at its end, which say nothing of their writer and take time to read."""
    starts = [0, *(found.end() for found in _SENTENCE_END.finditer(text))]
    while text.endswith("?"):
        last = text[starts[-1] :]
        is_impersonal = grammar.FIRST_PERSON.isdisjoint(lower_words(last))
        is_open = grammar.OPEN_QUESTION.match(last) and not grammar.DIGIT_OR_AT.search(last)
        if not (is_impersonal and is_open):
            break
        text = text[: starts.pop()].rstrip()
    return text


def _typed(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        text = text[: max(text.rfind(mark, 0, MAX_CHARACTERS) for mark in ".!?\n") + 1]
    text = unicodedata.normalize("NFC", text).replace("’", "'").replace("‘", "'")
    return _CODE_OR_CITATION.sub("\n", _SPACES.sub(" ", text))


def _meant(text: str, clauses: Sequence[Clause]) -> list[Clause]:
    own: list[Clause] = []
    for clause in clauses:
        if clause.chances[Act.FRAMES] > _SURE:
            break
        if clause.chances[Act.DISOWNS] > _SURE:
            own.clear()
        elif any(word.text[0].isalnum() for word in clause.words) and clause.text in text:
            own.append(clause)
    return own[:_MAX_CLAUSES]


def extent(clause: Clause) -> Span:
    """Without the conjunctions and the punctuation at its edges."""
    words, first, last = clause.words, 0, len(clause.words) - 1
    while first < last and _only_joins(words[first].text.lower(), words[first + 1].text.lower()):
        first += 1
    while last > first and not _belongs(words[last], words[last - 1]):
        last -= 1
    return words[first].start, words[last].end


def own_words(clause: Clause) -> str:
    return clause.message[slice(*extent(clause))]


def ends_a_sentence(clause: Clause) -> bool:
    return clause.words[-1].text[0] in ".!?\n"


def is_personal(clause: Clause) -> bool:
    return not grammar.FIRST_PERSON.isdisjoint(lower_words(clause.text))


def lower_words(text: str) -> list[str]:
    return _WORD.findall(text.lower().replace("'s", " s"))


def _belongs(last: Word, before: Word) -> bool:
    """A closing quotation mark or bracket does, unless it is a smiley's."""
    closes = last.text[0] in _CLOSING and last.start == before.end and before.text not in ":;-"
    return closes or last.text[-1].isalnum()


def _only_joins(word: str, following: str) -> bool:
    if word in grammar.SUBORDINATORS:
        return following in grammar.FIRST_PERSON | grammar.THIRD_PERSON
    return word in grammar.CONJUNCTIONS or not (word[0].isalnum() or word[0] in "\"“'*+$£€(")


def _unless_speech(quotation: re.Match[str]) -> str:
    """A quoted title may be part of a fact. Quoted speech is somebody else's."""
    text = quotation[0]
    words = lower_words(text.strip("'"))
    is_title = all(word[0].isupper() for word in text[1:].split() if len(word) > 3)
    is_speech = not grammar.FIRST_PERSON.isdisjoint(words) and (not is_title or words[0] == "i")
    return "that" if is_speech else text
