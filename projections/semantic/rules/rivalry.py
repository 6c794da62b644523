"""Scores how likely a statement is to be the end of an earlier one.

A small network does it, from the encodings of both and some signs. `training/rivalry.py` makes it.
"""

from collections.abc import Mapping, Set
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from mnemolog.projections.search.encoders import session
from mnemolog.projections.semantic.rules import comparing, grammar
from mnemolog.projections.semantic.rules.encoder import Encoding
from mnemolog.projections.semantic.rules.gist import HEAVIEST, VAGUE_FORMS, Gist, weight


class Signs(NamedTuple):
    """Of two statements being about one thing. None is above 1."""

    wording: float
    """The cosine of all their words."""
    nearest_values: float
    """That of the two nearest words in their values, such as "Visa" and "Amex"."""
    attributes: float
    """How far the tagger's chances for their attributes overlap."""
    one_of_a_kind: float
    """They have one attribute, of which people mostly have one value."""
    shared_unit: float
    """How much a word of the new value tells that the old statement has too: "12 miles"."""
    names_the_old: float
    """The same for a word of the old value among the rest of the new statement."""
    shared_setting: float
    """The same for a word of the old statement in the new one's setting."""
    like_form: float
    """Both give a number or a name, or have the same form."""
    same_form: float
    """Both give a sum of money, say, or a weekday."""
    other_form: float
    other_subject: float
    """Only one of them says whom it is about."""
    other_topic: float
    """The new one has a topic that the old one does not mention."""
    worded: float
    """The new one has the words of a change, such as "instead"."""
    length: float
    """Of the new one, since long texts are alike by chance."""
    other_people: float
    other_time: float
    """One gives a day and the other an hour, say."""
    other_thing: float
    """Each names its own code or number."""
    restates: float
    adds: float
    """The new one has a word such as "also"."""


MODEL_FILE = "rivalry.onnx"
INPUTS = (*(f"{side}_{name}" for side in ("new", "old") for name in Encoding._fields), "signs")

_LONG_WORDS = 8
_NEAR = 0.2
"""Four pairs in five have a lower cosine, and one in a hundred of those that would be closed."""


def are_near(new: Gist, old: Gist) -> bool:
    """A shared word or one dot product, which spares most pairs the network."""
    is_named = not new.words.isdisjoint(old.value_words)
    return is_named or bool(new.encoding.subject @ old.encoding.subject > _NEAR)


def odds(new: Gist, old: Gist) -> float:
    """Their logarithm: at 0, it is as likely as not that `old` has ceased to hold."""
    inputs = (*new.encoding, *old.encoding, np.array(signs(new, old), np.float32))
    return float(_network().run(None, dict(zip(INPUTS, inputs, strict=True)))[0])


@cache
def _network() -> Any:
    return session(files(__package__).joinpath(MODEL_FILE).read_bytes())


def signs(new: Gist, old: Gist) -> Signs:
    said = old.words - old.who_terms
    return Signs(
        wording=float(new.vector @ old.vector),
        nearest_values=_nearest(new, old),
        attributes=float(new.leanings @ old.leanings),
        one_of_a_kind=new.attribute == old.attribute and new.kind.holds == "mostly-one",
        shared_unit=_most_telling(new.value_words, said),
        names_the_old=_most_telling(new.other_words, old.value_words.keys() & said),
        shared_setting=_most_telling(new.setting_words, said),
        like_form=bool(new.forms & old.forms),
        same_form=bool(new.forms & old.forms - VAGUE_FORMS),
        other_form=bool(new.forms or old.forms) and not new.forms & old.forms,
        other_subject=bool(new.who) != bool(old.who),
        other_topic=bool(new.topic_terms) and new.topic_terms.isdisjoint(old.words),
        worded=_is_worded(new),
        length=min(len(new.words) / _LONG_WORDS, 1),
        other_people=comparing.are_of_different_people(new, old),
        other_time=comparing.are_other_parts_of_a_time(new, old),
        other_thing=comparing.have_other_topics(new, old),
        restates=comparing.says_the_same(new, old),
        adds=new.adds,
    )


def _is_worded(gist: Gist) -> bool:
    return bool(grammar.CHANGE_WORDING.search(gist.text) or grammar.NOW.search(gist.text))


def _most_telling(words: Mapping[str, str], among: Set[str]) -> float:
    shared = (
        word for term, word in words.items() if term in among and not grammar.NUMBER.match(word)
    )
    return max(map(weight, shared), default=0) / HEAVIEST


def _nearest(new: Gist, old: Gist) -> float:
    ours, theirs = new.value_vectors, old.value_vectors
    pairs = ((one, other) for one in ours.keys() - theirs for other in theirs.keys() - ours)
    return max((float(ours[one] @ theirs[other]) for one, other in pairs), default=0)
