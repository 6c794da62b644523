"""The documents that suit a question's wording: by who spoke, or by a time or a number in them."""

import numpy as np
from numpy.typing import NDArray

from mnemolog.projections.search.corpus import Scores
from mnemolog.projections.search.questions import Question
from mnemolog.projections.search.searched import Searched
from mnemolog.projections.search.terms import hashes, terms

Flags = NDArray[np.bool_]

_IN_THE_TALK = 0.3
"""A question about what "we" said is mostly about the user's part, which replies repeat."""
_TIMES = hashes(
    terms(
        """yesterday today tonight tomorrow ago last next recently since day weekend week month year
        monday tuesday wednesday thursday friday saturday sunday january february april june july
        august september october november december"""
    )
)
"""Without March and May, which are other words too."""
_NUMBERS = hashes(terms("two three four five six seven eight nine ten dozen hundred twice"))


def by_another(searched: Searched, question: Question) -> Scores:
    """1 for the turns of others than those asked about: the speakers that it names, or the user."""
    others: Scores = searched.column("by_assistant").astype(np.float32)
    if question.is_about_the_talk:
        others *= 0 if question.is_about_the_assistant else _IN_THE_TALK
    speakers = {name for segment, _ in searched.segments for name in segment.speakers}
    if named := set(filter(question.names, speakers)):
        for segment, start in searched.segments:
            for name, own in segment.speakers.items():
                others[start:][own] = name not in named
    return others


def could_answer(searched: Searched, question: Question) -> Flags:
    """The documents that give a time, if it asks when, or a number, if it asks how many."""
    found = np.zeros(searched.size, np.bool_)
    if question.asks_how_many:
        found |= searched.derived(_have_numbers)
    if question.asks_when:
        found |= searched.derived(_have_times)
    return found


def _have_numbers(searched: Searched) -> Flags:
    found = np.concatenate([segment.has_digits for segment, _ in searched.segments])
    found[searched.postings(_NUMBERS).documents] = True
    return found


def _have_times(searched: Searched) -> Flags:
    found = np.zeros(searched.size, np.bool_)
    found[searched.postings(_TIMES).documents] = True
    return found
