"""Settles what each clause does, from the tagger's chances, its grammar and its neighbours."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from mnemolog.projections.semantic.rules import grammar
from mnemolog.projections.semantic.rules.clauses import (
    ends_a_sentence,
    is_personal,
    lower_words,
    own_words,
)
from mnemolog.projections.semantic.rules.gist import MONEY, TIME_FORMS, content
from mnemolog.projections.semantic.rules.knowledge import ATTRIBUTES
from mnemolog.projections.semantic.rules.parsing import FORMS, marked_values
from mnemolog.projections.semantic.rules.secrets import speaks_of_a_secret
from mnemolog.projections.semantic.rules.tagger import tagger
from mnemolog.projections.semantic.rules.tags import LASTING, Act, Clause, Role

_NEWS = (Act.CHANGES, Act.ENDS, Act.ANNOUNCES)
_SURE = 0.6
"""Of an attribute, for it to speak for a clause whose act is in doubt."""
_FAINT = 0.1
"""Below this chance of lasting, a remark is left as one."""


def as_meant(clauses: Sequence[Clause]) -> list[Clause]:
    has_news = any(clause.act in _NEWS for clause in clauses)
    meant: list[Clause] = []
    for at, clause in enumerate(clauses):
        if _only_leads_on(clause):
            continue
        is_change = _is_worded_as_a_change(clause) or (meant and _fills_a_gap(clause, meant[-1]))
        if is_change and not (_is_for_one_occasion(clauses, at) or speaks_of_a_secret(clauses)):
            meant.append(replace(clause, act=Act.CHANGES))
        elif grammar.INSTEAD.search(clause.text) and _is_proposed_for_once(clauses, at):
            meant.append(replace(clause, act=Act.REQUEST))
        elif _denies_an_ending(clause):
            meant.append(replace(clause, act=Act.REMARK))
        elif _is_a_question(clause):
            meant.append(replace(clause, act=Act.CHANGES if _is_polite(clause) else Act.QUESTION))
        else:
            meant.append(_as_doubt_allows(clause, has_news))
    return meant


def _only_leads_on(clause: Clause) -> bool:
    """As "but honestly," does, between two clauses that belong together."""
    words = clause.words
    is_brief = len(words) <= 3 and words[-1].text == "," and not clause.spans(Role.VALUE)
    return is_brief and words[0].text.lower() in grammar.CONJUNCTIONS


def _is_for_one_occasion(clauses: Sequence[Clause], at: int) -> bool:
    """By the clause beside it in its sentence: "I'm away next Tuesday, so come on Friday instead"."""
    if grammar.STANDING.search(clauses[at].text):
        return False
    pairs = pairwise(clauses[max(at - 1, 0) : at + 2])
    texts = (one.text for pair in pairs if not ends_a_sentence(pair[0]) for one in pair)
    return any(grammar.ONE_OFF.search(text) or grammar.OCCASION.search(text) for text in texts)


def _is_proposed_for_once(clauses: Sequence[Clause], at: int) -> bool:
    is_proposed = bool(grammar.PROPOSAL.match(own_words(clauses[at])))
    return is_proposed and _is_for_one_occasion(clauses, at)


def _denies_an_ending(clause: Clause) -> bool:
    """As "I haven't sold it" does. "I didn't renew it" is one, since "I did renew it" is none."""
    if clause.act is not Act.ENDS or grammar.LATELY.search(clause.text):
        return False
    affirmed, denials = grammar.NOT_DONE.subn("", own_words(clause))
    return denials > 0 and all(one.chances[Act.ENDS] > 0.8 for one in tagger().clauses(affirmed))


def _is_a_question(clause: Clause) -> bool:
    if clause.words[-1].text.startswith("?") or clause.act is Act.ASKS:
        return True
    words = lower_words(own_words(clause))
    return words[1:2] in (["i"], ["you"], ["we"]) and words[0] in grammar.AUXILIARIES


def _is_polite(question: Clause) -> bool:
    """As "Could you text me in future?" only asks politely for a change."""
    act, words = question.act, lower_words(own_words(question))
    is_own = act is Act.CHANGES or not {"me", "my", "our"}.isdisjoint(words)
    is_polite = is_own and not grammar.MODALS.isdisjoint(words[:1])
    is_lasting = act in (Act.ASKS, Act.CHANGES) and not grammar.ONE_OFF.search(question.text)
    return is_polite and is_lasting and _has_a_value(question)


def _is_worded_as_a_change(clause: Clause) -> bool:
    """Whatever its mood: "Might we make it Fridays from now on?"."""
    if not grammar.CHANGE_WORDING.search(clause.text):
        return False
    text = own_words(clause)
    is_sure = clause.act is Act.STATES and clause.lasts >= 0.9
    if is_sure or clause.act in (Act.ENDS, Act.CORRECTS, Act.YES, Act.NO):
        return False
    if is_unreal(text) or (_is_a_question(clause) and not grammar.PROPOSAL.match(text)):
        return False
    if grammar.STANDING.search(text):
        return bool(content(grammar.STANDING.sub("", text)))
    if grammar.INSTEAD.search(text):
        is_arranged = clause.sureness >= _SURE or clause.lasts >= 0.4
        is_asked_for = is_personal(clause) or bool(grammar.PROPOSAL.match(text))
        return _has_a_value(clause) and (is_arranged or is_asked_for)
    if not grammar.EXCHANGE.search(text):
        return False
    if TIME_FORMS["frequency"].search(text):
        return True
    return clause.lasts >= (0.15 if MONEY.search(text) else 0.25 if clause.sureness >= 0.5 else 0.4)


def _fills_a_gap(clause: Clause, previous: Clause) -> bool:
    """What follows an ending is likely what takes its place: "The Amex expired, use the Visa"."""
    is_over = previous.act in (Act.ENDS, Act.ANNOUNCES)
    if not (is_over or grammar.DEPARTURE.search(own_words(previous))):
        return False
    text = own_words(clause)
    if is_unreal(text) or not content(text):
        return False
    if _is_a_question(clause) or grammar.is_negated(text) or grammar.ADDITIVE.search(text):
        return False
    if clause.act is Act.ENDS:
        return clause.chances[Act.ENDS] < 0.7
    if clause.act in (Act.ANSWERS, Act.CORRECTS):
        return previous.act is Act.ENDS and not any(f.search(text) for f in FORMS.values())
    if clause.act is Act.STATES:
        is_led_to = clause.words[0].text.lower() == "so"
        return _has_a_value(clause) and (is_led_to or not is_personal(clause))
    is_open = clause.act in (Act.REMARK, Act.REQUEST)
    return is_open and clause.lasts >= (0.03 if _has_a_value(clause) else 0.2)


def _as_doubt_allows(clause: Clause, has_news: bool) -> Clause:
    act, text = clause.act, own_words(clause)
    if act is Act.REMARK and clause.lasts < _FAINT and not grammar.HABIT.match(text):
        return clause
    if act is Act.ENDS and _gives_a_new_value(clause):
        return replace(clause, act=Act.CHANGES)
    if act is Act.ANNOUNCES and clause.spans(Role.VALUE) and clause.spans(Role.TOPIC):
        return replace(clause, act=Act.CHANGES)
    says_more = act in (Act.YES, Act.NO) and clause.chances[act] < 0.5
    may_stand = (
        act is Act.REQUEST
        and clause.lasts >= 0.25
        and clause.sureness >= _SURE
        and not is_unreal(text)
    )
    if act not in (*LASTING, Act.REMARK) and not (
        (says_more or may_stand) and _has_a_value(clause)
    ):
        return clause
    # Among accented words, "Minh" is somebody's name, and not "mình" (I).
    if grammar.QUESTION_ENDING.search(text) or (text.startswith("Minh ") and not text.isascii()):
        return replace(clause, act=Act.REMARK)
    # The less ties a clause to its speaker, the surer the tagger must be.
    is_tied = is_personal(clause) or clause.is_elided or bool(clause.spans(Role.WHO))
    has_a_value = _has_a_value(clause)
    needed = (0.15 if has_a_value else 0.4) if is_tied else (0.25 if has_a_value else 0.6)
    if has_a_value and (has_news or clause.sureness >= _SURE):
        needed *= 0.6
    likeliest = max(LASTING, key=clause.chances.__getitem__)
    # A mistake costs more where it would close another fact.
    is_costly = likeliest is Act.ENDS or ATTRIBUTES[clause.attribute].holds == "one"
    if is_costly or is_unreal(text) or "you" in lower_words(text)[:1]:
        needed *= 2
    if grammar.HABIT.match(text) and not is_unreal(text):
        needed = 0 if any(form.search(text) for form in grammar.TIMES) else _FAINT
    if clause.lasts >= needed:
        return replace(clause, act=likeliest)
    return clause if may_stand else replace(clause, act=Act.REMARK)


def _gives_a_new_value(clause: Clause) -> bool:
    """Its value is what it leads to, as in "We've dropped down to the basic plan"."""
    leads = grammar.EXCHANGE.search(clause.text)
    if leads is None or grammar.is_negated(clause.text.lower().removeprefix("no")):
        return False
    end = clause.words[0].start + leads.end()
    return any(start >= end for start, _ in clause.spans(Role.VALUE))


def _has_a_value(clause: Clause) -> bool:
    return bool(clause.spans(Role.VALUE) or marked_values(clause))


def is_unreal(text: str) -> bool:
    """Whether it is for one occasion, or only supposed."""
    return any(one.search(text) for one in (grammar.ONE_OFF, grammar.OCCASION, grammar.SUPPOSED))
