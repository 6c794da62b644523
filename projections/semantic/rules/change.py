"""Whether one statement closes another, or only says it again. When unsure, it does neither.

Rules find the plain cases. Two networks score those and the rest, and may overrule the rules.
Each answer depends on the two statements alone, so it is the same whichever arrives first.
"""

import math
import re
from collections.abc import Set

from mnemolog.projections.semantic.rules import cross_encoder, grammar, rivalry
from mnemolog.projections.semantic.rules.comparing import (
    TASTES,
    any_within,
    are_akin,
    are_of_different_people,
    are_other_parts_of_a_time,
    each_says_more,
    same_subject,
    says_the_same,
    share,
)
from mnemolog.projections.semantic.rules.gist import Gist, content
from mnemolog.projections.semantic.rules.parsing import FORMS

_MOST, _HALF = 0.66, 0.5
"""Shares of what a value's words tell."""
_TELLING = 12
"""The weight from which a word names a topic by itself: "invoices" does, and "use" does not."""
_CHANGE, _REPLACEABLE = "=change", "=replaceable"
_CODE = re.compile(r"^\d{4,8}\b")
_ENOUGH, _CAUTION, _OVERRULING = 0, 2, -3
"""Log odds: what closes a fact, what some facts need beyond that, and what stops a rule."""
_OPEN, _TRUST = 3, 0.6
"""How near to what is needed the first odds must be for a second opinion, and how much that counts."""
_LITTLE_DOUBT, _USUAL_DOUBT = 0.7, 1.5
_ADDING_UP = (*TASTES, "past")


def cues(gist: Gist) -> set[str]:
    """What a statement is found by."""
    roles = {_CHANGE: _is_news(gist), _REPLACEABLE: _may_be_replaced(gist)}
    return _own_cues(gist) | {cue for cue, holds in roles.items() if holds}


def sought(gist: Gist) -> set[str]:
    """A statement has nothing to do with those that have none of these cues."""
    roles = {_REPLACEABLE: _is_news(gist), _CHANGE: _may_be_replaced(gist)}
    return _own_cues(gist) | {cue for cue, holds in roles.items() if holds}


def _own_cues(gist: Gist) -> set[str]:
    found = {*gist.words, *(term for value in gist.given_up for term in value)}
    found.update(content(" ".join(gist.departed)))
    if gist.kind.holds != "many" and gist.attribute not in TASTES:
        found.add(f"={'home' if gist.attribute == 'street-address' else gist.attribute}")
    return found


def _may_be_replaced(gist: Gist) -> bool:
    """Without being named."""
    is_unread = gist.is_note and gist.besides and not gist.values
    return not (gist.ends or is_unread or gist.attribute in TASTES)


def _may_replace(gist: Gist) -> bool:
    """Without naming what. Tastes add up, as do notes that tell of no change."""
    return gist.attribute not in TASTES and (_is_a_change(gist) or not gist.is_note)


def _is_news(gist: Gist) -> bool:
    """Whether it is worth comparing with statements that have nothing in common with it."""
    return _is_a_change(gist) or (_may_replace(gist) and gist.doubt <= _LITTLE_DOUBT)


def _is_a_change(gist: Gist) -> bool:
    is_addition = gist.besides or gist.attribute in _ADDING_UP or gist.adds
    return (gist.changes or gist.hints or gist.ends) and not is_addition


def _adds_up(gist: Gist) -> bool:
    """Illnesses do, as tastes and past events do."""
    return gist.attribute in _ADDING_UP or gist.kind.category == "health"


def closes(new: Gist, old: Gist) -> bool:
    """`new` is the one that was said later."""
    if old.ends:
        return False
    is_plain = not new.is_remark and _closes_plainly(new, old)
    if (is_plain and new.removes) or not may_be_rivals(new, old):
        return is_plain
    if is_plain:
        return _reaches(new, old, _OVERRULING)
    needed = _needed(new, old)
    return needed < math.inf and rivalry.are_near(new, old) and _reaches(new, old, needed)


def _reaches(new: Gist, old: Gist, needed: float) -> bool:
    """The slower and better network is asked only in a close call."""
    odds = rivalry.odds(new, old)
    if abs(odds - needed) < _OPEN:
        odds += _TRUST * (cross_encoder.odds(new, old) - odds)
    return odds >= needed


def _needed(new: Gist, old: Gist) -> float:
    """More where the two seem to hold together, and where a wrong closing would do most harm."""
    if repeats(new, old) or (says_the_same(old, new) and not _is_a_change(new)):
        return math.inf
    are_both_known = "other" not in (new.attribute, old.attribute)
    is_other_attribute = are_both_known and new.attribute != old.attribute
    is_other_kind = is_other_attribute and not are_akin(new, old)
    is_foreign = new.ends and (is_other_kind or are_of_different_people(new, old))
    is_health = old.kind.category == "health" and not (
        new.former or (new.ends and are_akin(new, old))
    )
    doubt = old.doubt + (0 if new.is_remark else new.doubt)
    is_aside = is_other_attribute and not _is_a_change(new)
    caution = _CAUTION * (is_foreign or is_health) + is_aside
    return _ENOUGH + caution + 0.8 * max(doubt - _USUAL_DOUBT, 0)


def may_be_rivals(new: Gist, old: Gist) -> bool:
    """Whether the network has a say."""
    if old.attribute in TASTES:
        is_open = new.attribute == "other" or (are_akin(new, old) and new.attribute not in TASTES)
        return new.ends and is_open and any_within(old.named, new.words, _HALF)
    return _may_replace(new) and _may_be_replaced(old)


def _closes_plainly(new: Gist, old: Gist) -> bool:
    if new.removes:
        return _is_removed(old, new)
    if _is_its_reason(old, new):
        return True
    if are_of_different_people(new, old):
        return False
    if _gives_up(new, old):
        return True
    return not new.ends and (_reverses(new, old) or _replaces(new, old))


def repeats(new: Gist, old: Gist) -> bool:
    """Whether `new` says the same as `old`, and adds nothing that would be lost."""
    if new.ends or old.ends or new.former or not (new.values and old.values):
        return False
    if (new.attribute, new.negated) != (old.attribute, old.negated) or not same_subject(new, old):
        return False
    if new.kind.holds == "one":
        return new.value == old.value and new.topic_terms == old.topic_terms
    if not (says_the_same(new, old) and says_the_same(old, new)):
        return False
    added = new.words - old.words - new.kind.nouns
    if any(map(str.isdigit, added)) or not new.topic_terms <= old.words:
        return False
    if new.attribute == "other":  # only its words say what the value is to the speaker
        return not added
    return new.attribute in TASTES or len(added) <= min(1, len(old.words - new.words))


def _is_removed(old: Gist, new: Gist) -> bool:
    if _adds_up(old) or old.negated:
        return False
    return any_within(new.named, old.value_words.keys(), _MOST)


def _is_its_reason(old: Gist, new: Gist) -> bool:
    """Somebody who has gone is still their relative, so only an arrangement ends with them."""
    if not new.departed or "service" not in old.kind.fields or old.kind.category == "family":
        return False
    names = [content(name).keys() for name in new.departed]
    if new.ends:
        return any(name and name <= old.words - old.who_terms for name in names)
    said = old.words if new.attribute == old.attribute != "other" else _names(old)
    is_named = any(name and name <= said for name in names)
    return is_named and not says_the_same(new, old)


def _gives_up(new: Gist, old: Gist) -> bool:
    """It names what is over: "I sold the Focus", "tea rather than coffee now"."""
    is_unknown = old.attribute == "other" or (new.attribute == "other" and not new.ends)
    if not new.given_up or not (is_unknown or are_akin(new, old)):
        return False
    is_its_value = any_within(new.given_up, old.value_words.keys(), 1)
    if not (new.ends or is_its_value) and says_the_same(new, old):
        return False
    if old.negated and old.attribute != "dislike" and new.attribute != old.attribute:
        return False
    # The end of a medicine leaves "I'm diabetic, on insulin" true enough.
    is_aside = old.kind.category == "health" and new.attribute != old.attribute
    said: Set[str] = old.value_words.keys() if is_aside else old.words
    if new.attribute == "other" and new.ends and not new.negated:  # it may be no ending at all
        said = _names(old)
    if any_within(new.given_up, said, _MOST):
        return True
    if new.ends and "service" in new.kind.fields & old.kind.fields and _share_a_head(new, old):
        return True  # "the voucher scheme has ended"
    is_generic = any(value and value.keys() <= old.kind.nouns for value in new.given_up)
    if is_generic and old.kind.holds in ("one", "mostly-one"):
        return True  # "I sold my car"
    return any(
        share(value, given_up.keys()) == 1 and share(given_up, old.words) >= _HALF
        for value in old.named
        for given_up in new.given_up
    )


def _share_a_head(new: Gist, old: Gist) -> bool:
    """Whether a telling word of what ends is what an arrangement's value or topic is called."""
    if old.kind.category in ("family", "work", "health") or old.kind.holds == "one":
        return False
    heads = content(" ".join(one.split()[-1] for one in (*old.values, old.topic) if one.strip()))
    return any(value.get(term, 0) >= _TELLING for value in new.given_up for term in heads)


def _reverses(new: Gist, old: Gist) -> bool:
    """It says the opposite of the same thing."""
    if "dislike" in (new.attribute, old.attribute):
        other = old if new.attribute == "dislike" else new
        is_opposite = other.attribute == "like" or (
            "likes" in other.kind.fields and not other.negated
        )
    else:
        is_opposite = new.negated != old.negated and are_akin(new, old)
        is_opposite = is_opposite and "like" not in (new.attribute, old.attribute)
        if "other" in (new.attribute, old.attribute):  # only its words say what it denies
            is_opposite = is_opposite and not each_says_more(new, old)
    if not (is_opposite and any_within(new.named, _subject_matter(old), _MOST)):
        return False
    is_plain = new.changes and (old.attribute in TASTES or new.attribute != "dislike")
    return is_plain or any_within(old.named, new.words, _MOST)


def _subject_matter(gist: Gist) -> Set[str]:
    """A taste is for its values and what it names, and not for the words that express it."""
    if gist.attribute not in TASTES or not gist.values:
        return gist.words
    return gist.words & (gist.value_words.keys() | _names(gist))


def _names(gist: Gist) -> Set[str]:
    """The terms that have capitals, and a value of one word, since people type names without."""
    words = (word for word in gist.text.split()[1:] if not word.islower())
    values = (value for value in gist.values if " " not in value or not value.islower())
    return content(" ".join((*words, *values))).keys()


def _replaces(new: Gist, old: Gist) -> bool:
    """It gives another value for the same thing."""
    if new.besides or new.attribute in TASTES:
        return False
    if {new.attribute, old.attribute} == {"home", "street-address"}:
        # Another street may be in the same town, so only a whole address closes a town.
        is_whole = new.attribute == "home" or "," in new.text
        is_there = any_within(new.named, old.words, 1) or any_within(old.named, new.words, 1)
        return new.changes and is_whole and bool(new.values) and not (old.facet or is_there)
    if new.kind.holds == old.kind.holds == "one":
        return new.attribute == old.attribute and _is_its_next_value(new, old)
    if new.negated != old.negated:
        return False
    if says_the_same(new, old) or "one" in (new.kind.holds, old.kind.holds):
        return False
    if new.values and are_akin(new, old) and _same_topic(new, old):
        # There is no doubt between "The gate code is 4471" and "The gate code is 9902".
        is_plain = (new.attribute, new.topic_terms) == (old.attribute, old.topic_terms)
        is_plain = is_plain and new.kind.holds != "many" and new.attribute != "other"
        if (new.changes or (is_plain and not new.negated)) and not new.adds:
            return True
    if new.attribute == old.attribute == "job" and any(map(_is_an_occupation, (new, old))):
        # Going part time leaves a nurse a nurse.
        return new.changes and all(map(_is_an_occupation, (new, old)))
    if _is_a_change(new) and _are_like_codes(new, old):
        return True
    if not _is_a_change(new) or _hold_together(new, old):
        return False
    return _is_its_successor(new, old)


def _are_like_codes(new: Gist, old: Gist) -> bool:
    """Numbers of one length, unless each says what it is for."""
    ours, theirs = ({len(n) for v in one.values for n in _CODE.findall(v)} for one in (new, old))
    is_code = "access" in (new.attribute, old.attribute) and not ours.isdisjoint(theirs)
    return is_code and not (new.attribute == old.attribute and new.topic_terms and old.topic_terms)


def _is_its_successor(new: Gist, old: Gist) -> bool:
    """A change of something of which people mostly have one, as they do not of times or jobs."""
    is_single = new.kind.holds == "mostly-one" and new.attribute not in ("timing", "job")
    is_same = new.attribute == old.attribute and bool(new.values and old.values)
    return is_single and is_same and new.changes


def _is_its_next_value(new: Gist, old: Gist) -> bool:
    """Of an attribute that holds one."""
    if not new.values or new.value == old.value or new.negated:
        return False
    if (new.facet, new.topic_terms) == (old.facet, old.topic_terms):
        return True
    is_named = bool(old.topic_terms) and old.topic_terms <= new.words | new.setting_words.keys()
    if not new.changes:
        return new.hints and (is_named or (new.attribute in FORMS and not old.topic_terms))
    # "My new number" may be any number, where "my new mobile" is not the work number.
    is_unspecific = content(new.topic).keys() <= old.words
    return new.kind.type is not None or (bool(new.kind.nouns) and (is_named or is_unspecific))


def _hold_together(new: Gist, old: Gist) -> bool:
    """However alike they are."""
    if are_other_parts_of_a_time(new, old):
        return True
    is_mentioned = new.topic_terms & old.words or old.topic_terms & new.words
    if new.topic_terms and old.topic_terms and not is_mentioned:
        return True
    if new.former:  # it has said what it replaces, if perhaps in other words
        return new.attribute != old.attribute and old.words.isdisjoint(new.words)
    if old.kind.category == "family":
        return new.words.isdisjoint(old.topic_terms - old.who_terms)
    if not (_adds_up(old) or (old.besides and not old.values)):
        return False
    return new.words.isdisjoint(content(" ".join((*old.values, old.topic))))


def _same_topic(new: Gist, old: Gist) -> bool:
    if new.topic_terms and old.topic_terms:
        if "other" in (new.attribute, old.attribute):
            return not new.topic_terms.isdisjoint(old.topic_terms)
        return new.topic_terms <= old.topic_terms or old.topic_terms <= new.topic_terms
    if new.topic and old.topic:  # one of them is just "the code", or "my plan"
        is_bare = not (new.topic_terms or old.topic_terms)
        is_shared = not content(new.topic).keys().isdisjoint(content(old.topic))
        return (new.attribute == old.attribute and is_bare) or (is_shared and new.changes)
    topic, words = (new.topic_terms, old.words) if new.topic else (old.topic_terms, new.words)
    is_alike = new.attribute == old.attribute or bool(new.forms & old.forms)
    return bool(topic) and topic <= words and is_alike and new.changes


def _is_an_occupation(gist: Gist) -> bool:
    before = gist.text.partition(gist.values[0])[0] if gist.values else ""
    return bool(grammar.BEFORE_AN_OCCUPATION.search(before))
