"""Reads a reply with the questions of the turn before it."""

from collections.abc import Sequence
from dataclasses import replace

from mnemolog.projections.semantic.rules import grammar
from mnemolog.projections.semantic.rules.acts import is_unreal
from mnemolog.projections.semantic.rules.clauses import (
    ends_a_sentence,
    extent,
    is_personal,
    lower_words,
    own_words,
)
from mnemolog.projections.semantic.rules.gist import content
from mnemolog.projections.semantic.rules.knowledge import ATTRIBUTES
from mnemolog.projections.semantic.rules.parsing import (
    FORMS,
    STREET,
    Statement,
    by_form,
    gist_in,
    thing,
)
from mnemolog.projections.semantic.rules.secrets import may_ask_for_a_secret, speaks_of_a_secret
from mnemolog.projections.semantic.rules.tags import LASTING, Act, Clause, Role

_SHORT_WORDS = 7
_PLAINLY_SMALL_TALK = 0.93
_LEAST_CHANCE = 0.05
"""That a value was asked for, times that one was given."""


class Questions:
    """What the turn before asked for that lasts, and has not been answered yet."""

    def __init__(self, before: Sequence[Clause]) -> None:
        meant = [replace(one, act=Act.ASKS) if _may_ask_for_a_value(one) else one for one in before]
        self._open = [clause for clause in meant if clause.act is Act.ASKS]
        self.ask_a_secret = may_ask_for_a_secret(meant)
        asking = [clause for clause in before if clause.act in (Act.ASKS, Act.QUESTION)]
        self._last = asking[-1] if asking and asking[-1].act is Act.ASKS else None
        """The one that a yes or a no would answer."""
        self._offers = [one for one in before if one.act is not Act.ASKS]

    @property
    def pending(self) -> list[Clause]:
        """The last that is still open, if there is one."""
        return self._open[-1:]

    def may_be_answered_by(self, clause: Clause) -> bool:
        """The question may be a doubtful one, or the answer, but hardly both."""
        if not (self._open and is_fragment(clause)):
            return False
        gives = clause.chances[Act.ANSWERS] + clause.chances[Act.CORRECTS] + clause.lasts
        asks = max(question.chances[Act.ASKS] for question in self._open)
        return asks * gives >= _LEAST_CHANCE or bool(grammar.DIGIT_OR_AT.search(clause.text))

    def answered_by(self, clause: Clause, following: Sequence[Clause]) -> Statement:
        """Of several questions, it answers the first that a value of its form could be meant for."""
        form = next((name for name, form in FORMS.items() if form.search(clause.text)), None)
        fitting = (q for q in self._open if (q.attribute if q.attribute in FORMS else None) == form)
        question = next(fitting, self._open[0])
        self._open = [other for other in self._open if other is not question]
        asked, own = gist_in(question), gist_in(clause)
        attribute = by_form(asked.attribute, own.text)
        is_surer = clause.sureness > question.sureness or own.attribute == "work"
        if clause.act is Act.STATES and clause.sureness > 0.8 and is_surer:
            attribute = own.attribute
        if attribute == "channel" and form:  # "How can we reach you?"
            attribute = form
        if attribute == "home" and STREET.match(own.text):
            attribute = "street-address"
        is_the_same = asked.value_words.keys() <= content(own.text).keys()
        is_for_news = "new" in lower_words(asked.text) or bool(grammar.INSTEAD.search(asked.text))
        is_means = attribute in FORMS and asked.who.lower() in ("he", "she", "they")
        gist = replace(
            own,
            text=f"{_as_asked(question)} {_whole(clause, () if self._open else following)}",
            attribute=attribute,
            values=own.values or (thing(own.text),),
            topic="" if is_means else asked.topic,
            # In "Is there a number he can ring?", neither the number is his nor "ring" its kind.
            who=own.who or ("" if is_means else asked.who),
            former=own.former + (() if is_the_same else asked.values),
            changes=clause.act in (Act.CORRECTS, Act.CHANGES) or is_for_news,
        )
        return Statement(gist, clause, is_answer=True)

    def taken_up_by(self, clause: Clause) -> list[Statement]:
        """As in "There is a flat fee, or we bill by the hour." "Flat fee, please"."""
        own = gist_in(clause)
        words = own.value_words.keys()
        offers = (one for one in self._offers if not words.isdisjoint(content(one.text)))
        offer = next(offers, None)
        if offer is None or is_unreal(f"{offer.text} {own.text}") or speaks_of_a_secret([offer]):
            return []
        gist = replace(own, text=f"{_as_asked(offer)} {own.text}", attribute="other", hints=True)
        return [Statement(gist, clause, is_answer=True)]

    def settled_by(self, clause: Clause, following: Sequence[Clause]) -> list[Statement]:
        """By a yes or a no. Nothing lasting is agreed to by "Yes, just for today"."""
        question, self._last, is_yes = self._last, None, clause.act is Act.YES
        is_once = any(grammar.ONE_OFF.search(one.text) for one in (clause, *following[:1]))
        if question is None or (is_yes and is_once):
            return []
        asked, own = gist_in(question), gist_in(clause)
        if following and not asked.values and following[0].spans(Role.VALUE):
            return []  # "Any pets?" "Yes, a dog" is answered by what follows
        self._open = [other for other in self._open if other is not question]
        gist = replace(
            asked,
            text=f"{_as_asked(question)} {_whole(clause, following if is_yes else ())}",
            values=asked.values or own.values,
            negated=asked.negated == is_yes,
            changes=is_yes and ATTRIBUTES[asked.attribute].category == "instruction",
            ends=not is_yes and bool(asked.values),
        )
        return [Statement(gist, clause, is_answer=True)]

    def pointed_to_by(self, clause: Clause) -> list[Statement]:
        """As in "Do you like jazz?" "I love it"."""
        if self._last is None or not (values := gist_in(self._last).values):
            return []
        own = gist_in(clause)
        gist = replace(own, text=f"{_as_asked(self._last)} {own.text}", values=values)
        return [Statement(gist, clause, is_answer=True)]


def is_fragment(clause: Clause) -> bool:
    """Whether it may be a value that says little without its question."""
    if grammar.ONE_OFF.search(clause.text):
        return False
    if clause.act in (Act.YES, Act.NO):
        return any(form.search(clause.text) for form in FORMS.values())
    if clause.chances[Act.ANSWERS] + clause.chances[Act.CORRECTS] > 0.25:
        return True
    words = lower_words(clause.text)
    if is_personal(clause) or "you" in words or not content(clause.text):
        return False
    if clause.act is Act.STATES:
        is_whole = clause.spans(Role.TOPIC) or clause.spans(Role.WHO)
        return len(words) <= _SHORT_WORDS and not is_whole
    if clause.act not in (Act.REMARK, Act.REQUEST):
        return False
    has_a_value = bool(clause.spans(Role.VALUE)) or any(map(str.isdigit, words))
    return has_a_value or clause.chances[clause.act] < _PLAINLY_SMALL_TALK


def _may_ask_for_a_value(clause: Clause) -> bool:
    """The tagger doubts a terse question, such as "Which day suits?" or "Surname?"."""
    if clause.act is not Act.QUESTION:
        return False
    words = lower_words(own_words(clause))
    is_open = grammar.AUXILIARIES.isdisjoint(words[:1]) and "would" not in words
    if grammar.ONE_OFF.search(clause.text) or "now" in words:
        return False
    if not is_open:
        return clause.chances[Act.ASKS] >= 0.15
    # Most times and reference numbers are those of one occasion.
    if clause.sureness >= 0.9 and clause.attribute not in ("timing", "identifier"):
        return grammar.PAST_AUXILIARIES.isdisjoint(words)
    return clause.chances[Act.ASKS] >= (0.02 if len(words) <= 2 else 0.1)


def _whole(clause: Clause, following: Sequence[Clause]) -> str:
    """With what "and" adds to it, unless that is a statement or a request of its own."""
    last = clause
    for one in following:
        goes_on = one.words[0].text.lower() in grammar.AND and not ends_a_sentence(last)
        if not goes_on or one.act in (*LASTING, Act.REQUEST, Act.QUESTION) or is_personal(one):
            break
        last = one
    return clause.message[extent(clause)[0] : extent(last)[1]]


def _as_asked(question: Clause) -> str:
    return own_words(question) + ("?" if question.words[-1].text.startswith("?") else ":")
