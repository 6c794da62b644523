"""Turns a message into claims, with no model. Where it is unsure, it claims or closes nothing."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import NamedTuple

from mnemolog.projections.search.terms import fold, terms
from mnemolog.projections.semantic.rules.clauses import Clause, asserted, tidy
from mnemolog.projections.semantic.rules.dates import date_phrase, resolve
from mnemolog.projections.semantic.rules.knowledge import Language, Rule, knowledge
from mnemolog.projections.semantic.statements import Claim, Dates, Triple

_MAX_CHARACTERS = 4000
"""Further into a message, text is likelier to be pasted than typed."""
_MAX_ITEM_WORDS = 3
_PAUSE = re.compile(r",| [-–—] ")
_WORD = re.compile(r"[^\W_]+[+#]*")


class _Found(NamedTuple):
    language: Language
    rule: Rule
    match: re.Match[str]
    clause: Clause


def claims_in(
    text: str, said_at: datetime, speaker: str, skip: Collection[str] = ()
) -> list[Claim]:
    """What a message says about its speaker that will last, in the order in which it says it."""
    if len(text) > _MAX_CHARACTERS:
        text = text[: max(text.rfind(mark, 0, _MAX_CHARACTERS) for mark in ".!?\n") + 1]
    text, claims = tidy(text), {}
    for language in knowledge().languages:
        if not language.mentions.search(text):
            continue
        for clause in asserted(language, text, partial(_is_known, language)):
            found = _first_match(language, clause)
            for claim in _claims(found, said_at, speaker) if found else ():
                is_medical = "health" in skip and language.values["health"].search(claim.text)
                if claim.ends or not (claim.category in skip or is_medical):
                    claims[claim.key, claim.value, claim.ends] = claim
    return list(claims.values())


def _is_known(language: Language, text: str) -> bool:
    return _first_match(language, Clause(text, "")) is not None


def _first_match(language: Language, clause: Clause) -> _Found | None:
    for rule in language.rules:
        for pattern in rule.say:
            if match := pattern.match(clause.text):
                return _Found(language, rule, match, clause)
    return None


def _claims(found: _Found, said_at: datetime, speaker: str) -> Iterator[Claim]:
    language, rule, match, clause = found
    whole = f"{clause.lead} {clause.text}"
    if language.values["passing"].search(whole) and not rule.change:
        return
    value, dates = match["value"], Dates()
    if rule.attribute not in ("birthday", "origin", "family") and (
        phrase := date_phrase(language, whole)
    ):
        is_onset = (
            rule.change or rule.past or rule.ends or language.dates["ongoing"].match(phrase[0])
        )
        if is_onset or rule.attribute in ("diet", "marital-status", "condition"):
            if (resolved := resolve(language, phrase, said_at)) is None:
                return
            dates, value = resolved, value.partition(phrase[0])[0] or value
    if rule.past and dates.valid_to is None:
        return
    for text, item in _items(found, value):
        if words := _cleaned(found, item):
            yield replace(_claim(found, text, words, speaker), dates=dates)


def _items(found: _Found, value: str) -> list[tuple[str, str]]:
    """Each thing in a list is a fact of its own, so that one can change without the others."""
    language, rule, match, clause = found
    head, patterns = clause.text[: match.start("value")], language.values
    listed = _before(patterns["tail"], value)
    items = language.separator.split(listed)
    is_list = (
        rule.lists
        and (len(items) > 2 or (len(items) == 2 and "," not in listed))  # not "I like tea, Bob"
        and match.end("value") == len(clause.text)
        and all(len(item.split()) <= _MAX_ITEM_WORDS for item in items)
        and not patterns["pairs"].search(listed)
        and not patterns["unsplit"].search(listed)
    )
    if is_list and _cleaned(found, items[0]):
        return [(head + item, item) for item in items]
    return [(clause.text, value if rule.attribute == "birthday" else _before(_PAUSE, value))]


def _cleaned(found: _Found, value: str) -> str | None:
    """The words that name the value, or None if they name nothing that lasts."""
    language, rule, match, clause = found
    own = language.attributes.get(rule.attribute, {})
    value = _before(language.values["tail"], value)
    if "reject" in own and own["reject"].search(value):
        return None
    if "lead" in own and (lead := own["lead"].match(value)):
        value = value[lead.end() :] or value
    if "cut" in own:
        value = _before(own["cut"], value)
    is_person = rule.attribute in ("form-of-address", "family")  # "anh" may be a title here
    if language.values["empty"].match(value) and not is_person:
        return None
    places = knowledge().places
    if rule.attribute == "home" and not places.identify(_plain(value))[1]:
        is_name = rule.named == "capitalised" and value[:1].isupper()
        # The words before it may say what was left: "I moved from MySQL to Cassandra".
        said = _plain(clause.text[: match.start("value")] + value)
        if (rule.named and not is_name) or places.names_a_product(said):
            return None
    return value if _WORD.search(value) else None


def _claim(found: _Found, text: str, words: str, speaker: str) -> Claim:
    language, rule, _, _ = found
    attribute = knowledge().attributes[rule.attribute]
    thing = language.article.sub("", words).strip('"“”')
    is_homograph = language.values["homographs"].fullmatch(fold(thing))
    value = thing.casefold() if is_homograph else " ".join(terms(thing)) or thing
    relation = "dislikes" if rule.stance == "dislike" else attribute.relation
    claim = Claim(
        text=text,
        value=f"{rule.attribute}:{value}",
        ends=rule.ends,
        replaces=False,
        category="dislikes" if rule.stance == "dislike" else attribute.category,
        triples=(Triple(speaker, relation, thing, "person", attribute.type),) if relation else (),
    )
    if attribute.holds == "many":
        return claim
    if attribute.holds == "stance":
        return replace(claim, key=f"{rule.attribute}:{value}", value=rule.stance)
    return _as_one_of_a_kind(found, claim, words, thing)


def _as_one_of_a_kind(found: _Found, claim: Claim, words: str, thing: str) -> Claim:
    """Work out which earlier values of its attribute a claim is sure to contradict."""
    language, rule, match, clause = found
    attribute, places = knowledge().attributes[rule.attribute], knowledge().places
    key = rule.attribute
    if topic := match.groupdict().get("topic"):
        key += ":" + " ".join(terms(topic)).replace("colour", "color")
    whole, own = f"{clause.lead} {clause.text}", language.attributes.get(rule.attribute, {})
    vague = "vague" in own and bool(own["vague"].search(words))
    value, facet = _plain(thing), ""
    place, is_known = places.identify(value)
    if attribute.type == "place":
        vague = not is_known and (vague or rule.unsure or (rule.change and words.islower()))
        value, facet = place, "region" if places.is_region(place) else ""
    elif attribute.type == "organisation" and places.is_known(value):
        vague = True  # where somebody works, and not for whom
    changed = rule.change or bool(language.values["changed"].search(whole))
    besides = vague or bool(language.values["also"].search(whole))
    return replace(
        claim,
        key=key,
        value=value,
        facet=f"only {value}" if besides or attribute.holds == "mostly-one" else facet,
        replaces=changed and not besides,
        # "Don't call me Mr" ends "Call me Mr Pham".
        parts=tuple(value.split()) if rule.attribute == "form-of-address" else (),
    )


def _plain(words: str) -> str:
    return " ".join(_WORD.findall(fold(words))) or words


def _before(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.search(text, 1)
    return (text[: match.start()] if match else text).strip(" ,")
