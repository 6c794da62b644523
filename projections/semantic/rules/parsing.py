"""Gives the gist of one clause, from its tags and its grammar."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from mnemolog.projections.semantic.rules import grammar
from mnemolog.projections.semantic.rules.clauses import is_personal, lower_words, own_words
from mnemolog.projections.semantic.rules.gist import PHONE, Gist
from mnemolog.projections.semantic.rules.knowledge import ATTRIBUTES
from mnemolog.projections.semantic.rules.secrets import SECRET
from mnemolog.projections.semantic.rules.tags import LASTING, Act, Clause, Role, Span
from mnemolog.projections.semantic.rules.words import EMAIL

FORMS = {"email": EMAIL, "phone": PHONE}
"""The attributes whose values must look the part."""
STREET = re.compile(r"\d+\w? [^\W\d]+ [^\W\d]")

_NUMBER_OR_NAME = re.compile(r"[$£€]?\b\d[\w,.:]*\b|(?<= )[A-Z][a-z]\w*(?: [A-Z]\w*)*")
_ITEM_WORDS = 6
_SURE, _VERY_SURE = 0.45, 0.8
"""Below these, a clause's attribute is taken to be unknown."""


class Statement(NamedTuple):
    gist: Gist
    clause: Clause
    is_answer: bool = False
    """Whether some of its words are the question's."""


def gist_in(clause: Clause, subject: str = "") -> Gist:
    """As a lasting statement, whatever its act. `subject` is one that it left unsaid."""
    text, act = subject + own_words(clause), clause.act
    former = _things(clause, Role.FORMER) if act is not Act.STATES or "not " in text else ()
    former += tuple(one for one in _given_up(text) if not any(known in one for known in former))
    values = tuple(one for one in _things(clause, Role.VALUE) if not any(one in f for f in former))
    if not values and act in LASTING:
        values = tuple(one for one in marked_values(clause) if not any(one in f for f in former))
    attribute, affirmed = _attribute(clause, text), text
    if worded := grammar.EXCHANGE.search(text):  # "I can't do 7, make it 9" denies only the 7
        affirmed = text[text.rfind(",", 0, worded.start()) + 1 :]
    for value in former:  # the "not" in "tea, not coffee" denies only the coffee
        affirmed = re.sub(rf"\bnot (?:\w+ )?{re.escape(value)}", "", affirmed)
    # "I work at a bank" may well be said of the same job as "I work at HSBC".
    is_vague = attribute == "work" and any(
        re.search(rf"\b(?:an?|the|một) (?:\w+ )?{re.escape(value)}", text) for value in values
    )
    changes = act is Act.CHANGES or (act is Act.STATES and clause.chances[Act.CHANGES] > 0.3)
    changes = changes and (bool(former) or not _adds_one_of(values, text))
    return Gist(
        text=text,
        attribute=attribute,
        values=values,
        topic=" ".join(clause.phrases(Role.TOPIC)),
        who=" ".join(clause.phrases(Role.WHO)) or _other_subject(attribute, text),
        former=former,
        negated=attribute != "budget"
        and grammar.is_negated(affirmed),  # "no more than" is a budget
        changes=changes,
        besides=not changes and (is_vague or bool(grammar.ADDITIVE.search(text))),
        ends=act is Act.ENDS,
    )


def _adds_one_of(values: tuple[str, ...], text: str) -> bool:
    """As "Send them to Ivo as well from now on" does, and "We moved to Leeds too" does not."""
    rests = (text.partition(value)[2].lstrip() for value in values)
    return any(map(grammar.ADDITIVE.match, rests)) and not grammar.EXCHANGE.search(text)


def marked_values(clause: Clause) -> list[str]:
    """What looks like a value, for where the tagger finds none: a number, a time or a name."""
    text = own_words(clause)
    taken = " ".join((*clause.phrases(Role.WHO), *clause.phrases(Role.TOPIC)))
    found = (one[0] for form in (_NUMBER_OR_NAME, *grammar.TIMES) for one in form.finditer(text))
    return [one for one in dict.fromkeys(found) if one not in taken]


def by_form(attribute: str, text: str) -> str:
    if attribute == "street-address" and EMAIL.search(text):
        return "email"
    return "other" if attribute in FORMS and not FORMS[attribute].search(text) else attribute


def thing(phrase: str) -> str:
    return grammar.LEADING_ARTICLES.sub("", phrase.strip("\"“”'*.,!?;: "))


def listed(clause: Clause, start: int) -> list[Span]:
    """The things in its list, if its values are one and some words from `start` come first."""
    message, values = clause.message, clause.spans(Role.VALUE)
    if len(values) < 2 or values[0][0] <= start:
        return []
    joints = [
        joint
        for one, other in pairwise(values)
        for joint in grammar.LIST_JOINT.finditer(message, one[1], other[0])
    ]
    edges = [values[0][0], *(at for joint in joints for at in joint.span()), values[-1][1]]
    items = list(zip(edges[::2], edges[1::2], strict=True))
    things = [message[first:last] for first, last in items]
    is_list = len(joints) > 1 or any(joint[0].strip(", ") for joint in joints)  # not "tea, Bob"
    may_be_a_title = not any(one[:1].islower() for one in things)
    is_brief = all(0 < len(one.split()) <= _ITEM_WORDS for one in things)
    # In "I hate meat and eat fish", what follows "and" is more than a value.
    tagged = _things(clause, Role.VALUE)
    is_bare = all(thing(one) in tagged or not any(v in one for v in tagged) for one in things)
    return items if is_list and is_brief and is_bare and not may_be_a_title else []


def _attribute(clause: Clause, text: str) -> str:
    """A wrong one could close the wrong fact, where an unknown one closes little."""
    is_about_somebody = is_personal(clause) or clause.spans(Role.WHO) or clause.act is Act.ASKS
    is_open = ATTRIBUTES[clause.attribute].holds != "one" and clause.attribute != "like"
    # What is mistaken for a dislike is mostly praise, and would close every liking of the thing.
    is_safe = (is_about_somebody or is_open) and clause.attribute != "dislike"
    looks_it = clause.attribute == "street-address" and any(
        map(STREET.search, clause.phrases(Role.VALUE))
    )
    needed = _SURE if is_safe or looks_it else _VERY_SURE
    is_known = clause.sureness >= needed or clause.attribute == SECRET
    attribute = clause.attribute if is_known else "other"
    if attribute == "job" and grammar.AT_A_FIRM.search(text):
        attribute = "work"
    return attribute if clause.act is Act.ASKS else by_form(attribute, text)


def _other_subject(attribute: str, text: str) -> str:
    """One that the tagger missed. Where "my clients are" must not close the speaker's home."""
    own, words = ATTRIBUTES[attribute].subjects, lower_words(text)
    if pronoun := next((word for word in words[:2] if word in ("he", "she")), None):
        return pronoun
    if not own or not {"i", "i'm", "im", "i've", "ive", "we", "we're", "we've"}.isdisjoint(words):
        return ""
    found = grammar.POSSESSED.search(text)
    is_subject = found and not grammar.AUXILIARIES.isdisjoint(lower_words(text[found.start() :]))
    subject = found[1].split()[0] if found and is_subject else ""
    return "" if subject.lower() in own else subject


def _things(clause: Clause, role: Role) -> tuple[str, ...]:
    return tuple(filter(None, map(thing, clause.phrases(role))))


def _given_up(text: str) -> Iterator[str]:
    for found in grammar.IN_PLACE_OF.finditer(text):
        if name := thing(grammar.TIME_ADVERBIAL.sub("", found[1])):
            yield name
