"""Turns a message into claims, with no language model."""

from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from datetime import datetime
from itertools import pairwise

from mnemolog.projections.search.terms import fold, terms
from mnemolog.projections.semantic.rules import grammar
from mnemolog.projections.semantic.rules.clauses import (
    ends_a_sentence,
    is_personal,
    lower_words,
    own_clauses,
    own_clauses_of,
)
from mnemolog.projections.semantic.rules.dates import dates_of
from mnemolog.projections.semantic.rules.gist import Gist
from mnemolog.projections.semantic.rules.parsing import Statement, gist_in
from mnemolog.projections.semantic.rules.profiles import Profile
from mnemolog.projections.semantic.rules.reading import holds_secret, statements
from mnemolog.projections.semantic.rules.remarks import implied_ending
from mnemolog.projections.semantic.rules.secrets import speaks_of_a_secret
from mnemolog.projections.semantic.rules.tagger import tagger
from mnemolog.projections.semantic.rules.tags import LASTING, Act, Clause
from mnemolog.projections.semantic.statements import Claim, Triple

_MAX_CLAIMS, _QUESTION_CHARACTERS = 30, 320
_HEALTH = "health"
_OF_CODES = ("other", "access", "identifier")
_NO_PROFILE = Profile({})


def claims_in(
    text: str,
    said_at: datetime,
    speaker: str,
    skip: Collection[str] = (),
    before: str = "",
    profile: Profile = _NO_PROFILE,
) -> list[Claim]:
    """What a message says about its speaker that will last. `before` is the turn it replies to."""
    (clauses,), asked = own_clauses_of([text], asking=False), own_clauses(as_a_question(before))
    return claims_of(clauses, said_at, speaker, skip, asked, profile)


def as_a_question(text: str) -> str:
    """The part of a turn that the next may answer."""
    return text[-_QUESTION_CHARACTERS:]


def claims_of(
    clauses: Sequence[Clause],
    said_at: datetime,
    speaker: str,
    skip: Collection[str],
    before: Sequence[Clause],
    profile: Profile,
) -> list[Claim]:
    """The same, from a message's clauses. They come in the order in which it says them."""
    claims, keyed = {}, _keyed(clauses, before, profile)
    for statement, key in keyed:
        gist = statement.gist
        if (dates := dates_of(gist, _lead(clauses, statement.clause), said_at)) is None:
            continue
        if dates.valid_to is not None:
            gist = replace(gist, ends=False)  # "I lived there from 2010 to 2012"
        if skip:
            gist = _by_itself(gist)  # its neighbours' words may be of any category
        claim = _claim(gist, speaker)
        if key is not None:
            facet = f"only {claim.value}" if profile.keys[key].many else ""
            claim = replace(claim, key=key, value=_wording(gist), facet=facet, replaces=False)
        if not (claim.category in skip or (_HEALTH in skip and _is_medical(gist))):
            claim = replace(claim, gist=_stored(gist))
        elif not claim.ends:
            continue
        claim = replace(claim, dates=dates, is_answer=statement.is_answer)
        claims[claim.key, claim.value, claim.ends] = claim
    # A remark's words may be of any category.
    if not skip and (remark := implied_ending(clauses, [one for one, _ in keyed])):
        ending = Claim(text=remark.text, value="remark", ends=True, gist=_stored(remark))
        claims[None, ending.value, True] = ending
    found = list(claims.values())[:_MAX_CLAIMS]
    return after_a_secret(found) if found and speaks_of_a_secret([*before, *clauses]) else found


def after_a_secret(claims: Sequence[Claim]) -> list[Claim]:
    """What is safe to keep of them if the talk has just been of a password or the like."""
    kept = []
    for claim in claims:
        if claim.gist is None:
            kept.append(claim)
            continue
        gist = Gist.of(dict(claim.gist))
        if (claim.is_answer and not gist.setting) or not _is_loose(gist):
            kept.append(replace(claim, gist=_stored(_by_itself(gist))))
    return kept


def _by_itself(gist: Gist) -> Gist:
    return replace(gist, setting="", departed=())


def _is_loose(gist: Gist) -> bool:
    """Whether it leaves unsaid what it is about, as "Changed it to tulip" does."""
    words = lower_words(gist.text)
    is_bare = gist.attribute in _OF_CODES and grammar.FIRST_PERSON.isdisjoint(words)
    return gist.is_remark or (not (gist.topic or gist.who) and (is_bare or "it" in words))


def _stored(gist: Gist) -> dict[str, object]:
    return {one.name: value for one in fields(gist) if (value := getattr(gist, one.name))}


def _keyed(
    clauses: Sequence[Clause], earlier: Sequence[Clause], profile: Profile
) -> list[tuple[Statement, str | None]]:
    """Each statement, with the operator's key for it if there is one."""
    if not profile.keys:
        return [(statement, None) for statement in statements(clauses, earlier)]
    earlier = [
        one.taken_as(Act.ASKS, "other") if profile.is_asked_by(one) else one for one in earlier
    ]
    found = [
        (one, None if one.gist.ends else profile.key_of(one.gist.text, one.gist.attribute))
        for one in statements(clauses, earlier)
    ]
    for clause in clauses:
        if any(clause is statement.clause for statement, _ in found):
            continue
        if key := profile.key_of_unstated(clause):
            statement = Statement(gist_in(clause.taken_as(Act.STATES, "other")), clause)
            if not (statement.gist.negated or holds_secret(statement)):
                found.append((statement, key))
    return sorted(found, key=lambda pair: pair[0].clause.words[0].start)


def _lead(clauses: Sequence[Clause], clause: Clause) -> str:
    """A few words that open its sentence, such as "Last year"."""
    before = next((one for one, after in pairwise(clauses) if after is clause), None)
    if before is None or len(before.words) > 5 or ends_a_sentence(before):
        return ""
    return "" if is_personal(before) else before.text


def _claim(gist: Gist, speaker: str) -> Claim:
    kind = gist.kind
    claim = Claim(
        text=gist.text,
        value=f"{gist.attribute}:{_wording(gist)}",
        ends=gist.ends,
        replaces=False,
        category="family" if gist.who and kind.category != _HEALTH else kind.category,
    )
    says_no = gist.negated and not gist.ends and kind.holds != "stance"
    if gist.who or not gist.values or (says_no and gist.attribute != "avoids"):
        return claim
    thing = gist.values[0]
    if kind.relation:
        claim = replace(
            claim, triples=(Triple(speaker, kind.relation, thing, "person", kind.type),)
        )
    name = (
        thing.casefold() if fold(thing) in grammar.HOMOGRAPHS else " ".join(terms(thing)) or thing
    )
    if gist.attribute == "instruction":
        stance = "never" if gist.negated and not gist.ends else "always"
        return replace(claim, key=f"instruction:{name}", value=stance)
    if kind.holds == "stance":
        return replace(claim, key=f"taste:{name}", value=gist.attribute)
    if kind.holds == "one":
        return _as_one_of_a_kind(claim, gist)
    if gist.attribute == "job":  # which of two jobs is over, only comparing them can tell
        return replace(claim, key="job", value=gist.value, facet=f"only {gist.value}")
    is_whole = kind.relation and len(gist.values) == 1
    return replace(claim, value=f"{gist.attribute}:{name}") if is_whole else claim


def _as_one_of_a_kind(claim: Claim, gist: Gist) -> Claim:
    key = gist.attribute
    if key == "favourite":
        if not gist.topic:
            return claim
        key += ":" + " ".join(terms(gist.topic)).replace("colour", "color")
    # A move leaves the country too. A new work phone leaves the mobile as it was.
    replaces = gist.changes and (gist.kind.type is not None or not gist.kind.nouns)
    return replace(claim, key=key, value=gist.value, facet=gist.facet, replaces=replaces)


def _wording(gist: Gist) -> str:
    """The same for statements that differ only in their grammar."""
    return " ".join(["not"] * gist.negated + sorted(gist.words)) or gist.text


def _is_medical(gist: Gist) -> bool:
    """Whether it speaks of somebody's illness, whatever it says of it: "I hate my diabetes"."""
    owned = grammar.POSSESSED.findall(gist.text)
    had = (clause for thing in owned for clause in tagger().clauses(f"I have {thing}."))
    return any(one.act in LASTING and gist_in(one).kind.category == _HEALTH for one in had)
