"""Reads a message's clauses together into the statements that last."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from mnemolog.projections.semantic.rules import grammar
from mnemolog.projections.semantic.rules.acts import as_meant, is_unreal
from mnemolog.projections.semantic.rules.answers import Questions, is_fragment
from mnemolog.projections.semantic.rules.clauses import (
    ends_a_sentence,
    extent,
    is_personal,
    lower_words,
    own_words,
)
from mnemolog.projections.semantic.rules.ellipsis import left_unsaid
from mnemolog.projections.semantic.rules.gist import Gist, content
from mnemolog.projections.semantic.rules.knowledge import ATTRIBUTES
from mnemolog.projections.semantic.rules.parsing import (
    FORMS,
    STREET,
    Statement,
    gist_in,
    listed,
    thing,
)
from mnemolog.projections.semantic.rules.removals import departure, with_the_removed
from mnemolog.projections.semantic.rules.secrets import (
    SECRET,
    goes_on_with_a_secret,
    secrets_in,
    speaks_of_a_secret,
    tells_a_pin,
)
from mnemolog.projections.semantic.rules.tags import LASTING, Act, Clause, Role

_LONGEST = 320
"""A clause with more characters than this has been misread."""
_OPENING_CLAUSES = 4
"""An answer is among a reply's first."""
_SETTING_WORDS = 16
_BRIEF, _WORDY = 100, 160
"""A message's characters."""
_NEWS = 0.2
"""The chance of a change or an ending, from which an address or a number after it is the new one."""
_BACKGROUND = (Act.REMARK, Act.REQUEST, Act.ANNOUNCES, Act.ENDS)
_LISTS = ("like", "dislike", "allergy", "avoids", "language")
_TASTES = {"like": "dislike", "dislike": "like"}
_SUBJECT = re.compile(r"((?>[A-Z][\w.-]*(?: [A-Z][\w-]*)*|[\w-]+))(?:'s)? (?!says|said)")
"""Its first word, or the name that it begins with, unless that is only being quoted."""
_NAME = re.compile(r"(?:(?:[A-Z][\w']*\.?|[A-Z]\w*-\w+)(?: |$))+")


def may_answer(clauses: Sequence[Clause]) -> bool:
    """Whether the turn before could change what a message is taken to say."""
    return any(
        clause.act in (Act.YES, Act.NO, Act.CHANGES) or is_fragment(clause) or _points_back(clause)
        for clause in clauses[:_OPENING_CLAUSES]
    )


def statements(clauses: Sequence[Clause], before: Sequence[Clause] = ()) -> list[Statement]:
    """`before` is the turn that the message replies to."""
    questions = Questions(before)
    if questions.ask_a_secret:
        whole = (one for one in clauses if not is_fragment(one))
        clauses = [one for one in whole if not grammar.CHANGE_WORDING.search(one.text)]
        questions = Questions(())
    found: list[Statement] = []
    is_news = False
    clauses = as_meant(clauses)
    for at, clause in enumerate(clauses):
        act, previous = clause.act, clauses[at - 1] if at else None
        is_reply = at < _OPENING_CLAUSES and all(one.is_answer for one in found)
        new: Sequence[Statement] = ()
        if _is_conditional(clause, previous):
            continue
        if act in (Act.QUESTION, Act.ASKS):
            found += with_the_removed(clause, ())
            continue
        if previous and goes_on_with_a_secret(clause, previous):
            continue
        if is_reply and questions.may_be_answered_by(clause):
            new = [questions.answered_by(clause, clauses[at + 1 :])]
        elif act in (Act.YES, Act.NO):
            new = questions.settled_by(clause, clauses[at + 1 :]) if is_reply else ()
        elif _points_back(clause):
            new = _with_antecedent(clause, previous) or questions.pointed_to_by(clause)
        elif act in LASTING:
            new = _stated(clause, previous, found[-1] if found else None)
        elif act in (Act.CORRECTS, Act.ANSWERS):
            new = _correction(clause, clauses[:at]) or questions.taken_up_by(clause)
            if not new and _may_stand_alone(clause):
                new = _stated(replace(clause, act=Act.STATES), previous, None)
        if not new or all(one.gist.ends for one in new):
            new = departure(clause) or new
        new = with_the_removed(clause, new)
        is_news = is_news or act is Act.ANNOUNCES
        ended = {one.gist.attribute for one in found if one.gist.ends}
        beside = [*clauses[max(at - 1, 0) : at], *clauses[at + 1 : at + 2]]
        for statement in new:
            # After "that has changed", or the end of one value, a plain statement is a change too.
            gist = statement.gist
            if (is_news or gist.attribute in ended) and not (gist.ends or gist.besides):
                gist = replace(gist, changes=True)
            if not (gist.changes or gist.ends or gist.besides):
                gist = replace(gist, hints=_hints_at_a_change(clause, previous))
            gist = replace(gist, doubt=_doubt_of(statement))
            told = statement._replace(gist=_with_the_departed(gist, beside))
            found.append(_in_its_setting(told, beside, questions.pending if is_reply else []))
    return [one for one in found if len(one.gist.text) <= _LONGEST and not holds_secret(one)]


def holds_secret(statement: Statement) -> bool:
    """A secret is looked for in the whole message, since a clause may end in the middle of one."""
    clause = statement.clause
    start, end = clause.words[0].start, clause.words[-1].end
    return (
        statement.gist.attribute == SECRET
        or tells_a_pin(clause)
        or any(secrets_in(statement.gist.text))
        or any(first < end and start < last for first, last in secrets_in(clause.message))
    )


def _is_conditional(clause: Clause, previous: Clause | None) -> bool:
    """What follows an "if" is not asserted, though it may be an instruction."""
    if previous is None or ends_a_sentence(previous) or clause.act not in LASTING:
        return False
    is_apart = clause.words[0].text.lower() in grammar.CONJUNCTIONS
    is_order = ATTRIBUTES[clause.attribute].category == "instruction" or clause.spans(Role.TOPIC)
    opening = own_words(previous).lower().split()[0]
    return opening in grammar.CONDITIONALS and not (is_apart or is_order)


def _stated(clause: Clause, previous: Clause | None, last: Statement | None) -> list[Statement]:
    last = last if last and last.clause is previous else None
    (start, end), message, subject = extent(clause), clause.message, ""
    if clause.is_elided and previous:
        subject = left_unsaid(clause, last.gist if last else gist_in(previous))
    gist = gist_in(clause, subject)
    if gist.attribute == "other" and _is_a_scrap(clause):
        return []
    if last and (clause.is_elided or gist.who.lower() in grammar.THIRD_PERSON):
        gist = replace(gist, who=last.gist.who or gist.who)
    if last and _explains(gist, last):
        text, values = message[extent(last.clause)[0] : end], gist.values + last.gist.values
        reason = replace(gist, text=text, values=values, attribute="dislike", ends=False)
        return [Statement(replace(reason, changes=True), clause)]
    if gist.attribute not in _LISTS or not (spans := listed(clause, start)):
        return [Statement(gist, clause)]
    # Each thing in a list is a fact of its own, so that one can change without the others.
    head, tail = subject + message[start : spans[0][0]], message[spans[-1][1] : end]
    items = (message[slice(*span)] for span in spans)
    return [
        Statement(replace(gist, text=head + item + tail, values=(thing(item),)), clause)
        for item in items
    ]


def _may_stand_alone(answer: Clause) -> bool:
    """What reads like an answer to no question may be a terse statement: "care worker, nights"."""
    return answer.lasts >= 0.15 and bool(answer.spans(Role.VALUE)) and not is_unreal(answer.text)


def _is_a_scrap(clause: Clause) -> bool:
    """A word or two about nobody, which only a known attribute could make a statement of."""
    has_a_subject = clause.is_elided or is_personal(clause) or clause.spans(Role.WHO)
    return clause.act is Act.STATES and len(lower_words(clause.text)) <= 2 and not has_a_subject


def _explains(gist: Gist, last: Statement) -> bool:
    """In "I used to love Rome, but I can't bear crowds", the dislike is of Rome too."""
    has_gone_off = last.gist.ends and last.gist.attribute == "like" and gist.attribute == "dislike"
    return has_gone_off and not ends_a_sentence(last.clause)


def _points_back(clause: Clause) -> bool:
    """Whether it is a taste for "it" or "them"."""
    if clause.act not in LASTING or clause.attribute not in _TASTES:
        return False
    things = [lower_words(phrase) for phrase in clause.phrases(Role.VALUE)]
    if not things:
        return not grammar.POINTERS.isdisjoint(lower_words(clause.text))
    named = [one for one in things if one and one[0] not in ("his", "her", "their", "its")]
    return all(grammar.POINTERS.issuperset(one) for one in named)


def _with_antecedent(clause: Clause, previous: Clause | None) -> list[Statement]:
    if previous is None or _points_back(previous) or previous.act in (Act.QUESTION, Act.REQUEST):
        return []
    own, earlier = gist_in(clause), gist_in(previous)
    if previous.act in LASTING and (earlier.attribute, earlier.ends) == (own.attribute, False):
        return []  # it only says the same again
    names = (found[0].strip() for found in _NAME.finditer(earlier.text, 2))
    values = earlier.values or tuple(name for name in names if name.split("'")[0] != "I")
    if not values:
        return []
    if earlier.ends and _TASTES.get(earlier.attribute) == own.attribute:
        own = replace(own, ends=False, changes=True)
    text = clause.message[extent(previous)[0] : extent(clause)[1]]
    return [Statement(replace(own, text=text, values=values), clause)]


def _correction(clause: Clause, earlier: Sequence[Clause]) -> list[Statement]:
    """A bare value, as in "I gave you the wrong code. It's 6612"."""
    gist, previous = gist_in(clause), earlier[-1] if earlier else None
    attribute = next((name for name, form in FORMS.items() if form.search(gist.text)), "other")
    if gist.values and STREET.match(gist.values[0]):
        attribute = "street-address"
    if attribute == "other" and not re.search(r"\d{3}", gist.text):
        return []  # it may as well be about one booking as about anything that lasts
    lacks_it = (
        previous and previous.act is Act.CHANGES and not grammar.DIGIT_OR_AT.search(previous.text)
    )
    lacks_it = lacks_it and not speaks_of_a_secret([*earlier, clause])
    if previous and (previous.act is Act.ANNOUNCES or lacks_it):
        text = clause.message[extent(previous)[0] : extent(clause)[1]]
        gist = replace(gist, text=text, topic=own_words(previous) * (attribute == "other"))
    elif clause.act is not Act.CORRECTS and not any(_ends_one(attribute, one) for one in earlier):
        news = max(one.chances[Act.CHANGES] + one.chances[Act.ENDS] for one in (*earlier, clause))
        if attribute == "other" or news <= _NEWS:
            return []
    return [Statement(replace(gist, attribute=attribute, changes=True), clause)]


def _ends_one(attribute: str, clause: Clause) -> bool:
    """Whether it may say that a number or an address is no more: "That email is dead"."""
    is_named = not ATTRIBUTES[attribute].nouns.isdisjoint(content(clause.text))
    doubt = sum(clause.chances[act] for act in (Act.CHANGES, Act.ENDS, Act.ANNOUNCES))
    return is_named and doubt >= 0.1


def _hints_at_a_change(clause: Clause, previous: Clause | None) -> bool:
    """By a word such as "now", as the consequence of something, or by following other news."""
    is_worded = grammar.LATELY.search(clause.text) or grammar.CHANGE_WORDING.search(clause.text)
    if is_worded or clause.chances[Act.CHANGES] > 0.1:
        return True
    if previous is None:
        return False
    is_denial = previous.act in LASTING and grammar.is_negated(previous.text)
    is_news = previous.act in (Act.CHANGES, Act.ENDS, Act.NO)
    return is_denial or is_news or clause.words[0].text.lower() == "so"


def _doubt_of(statement: Statement) -> float:
    """In long talk people come back to a theme without taking back what they said on it."""
    clause = statement.clause
    is_open = statement.gist.kind.holds not in ("one", "mostly-one")
    is_vague = is_open and not grammar.CHANGE_WORDING.search(clause.text)
    wordiness = is_vague * min(max(len(clause.message) - _BRIEF, 0) / (_WORDY - _BRIEF), 1)
    unsureness = -math.log(max(clause.lasts, 0.1)) if clause.act in LASTING else 0
    return round(3 * wordiness + unsureness * (not statement.is_answer), 1)


def _in_its_setting(
    statement: Statement, beside: Sequence[Clause], asked: Sequence[Clause]
) -> Statement:
    """It takes no words of another fact, which may be erased alone."""
    gist = statement.gist
    if not (gist.changes or gist.hints):
        return statement
    if statement.is_answer or gist.topic or gist.kind.holds == "one":
        asked = ()  # a question's words make it a source, so they are taken only where needed
    clauses = [*asked, *(one for one in beside if one.act in _BACKGROUND)]
    # Clauses are kept whole, so that a name that is to be erased can be found in them.
    brief = (own_words(one) for one in clauses if len(one.words) <= _SETTING_WORDS)
    setting = ". ".join(text for text in brief if not grammar.DIGIT_OR_AT.search(text))
    is_answer = statement.is_answer or bool(asked)
    return statement._replace(gist=replace(gist, setting=setting), is_answer=is_answer)


def _may_be_a_reason(clause: Clause) -> bool:
    """A statement is one only if it is about somebody else."""
    return clause.act is Act.REMARK or (clause.act is Act.STATES and Role.WHO in clause.roles[:2])


def _with_the_departed(gist: Gist, beside: Sequence[Clause]) -> Gist:
    """What is given as a change's reason is replaced: "Dana has left, so Tom does it now"."""
    if not gist.changes or "service" not in gist.kind.fields:
        return gist
    reasons = [found[1] for found in grammar.REASON.finditer(gist.text)]
    reasons += [own_words(one) for one in beside if _may_be_a_reason(one)]
    subjects = (_SUBJECT.match(thing(reason)) for reason in reasons)
    names = (found[1] for found in subjects if found and content(found[1]))
    denied = (thing(found[1]) for reason in reasons for found in grammar.DENIED.finditer(reason))
    departed = tuple(name for name in (*names, *denied) if name not in gist.values)
    return replace(gist, departed=departed)
