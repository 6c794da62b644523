"""Finds card numbers, passwords and keys, which must never become facts."""

import re
from collections.abc import Iterator, Sequence

from mnemolog.projections.semantic.rules.clauses import (
    MAX_CHARACTERS,
    is_personal,
    lower_words,
    own_clauses,
)
from mnemolog.projections.semantic.rules.gist import content
from mnemolog.projections.semantic.rules.tags import LASTING, Act, Clause, Role, Span
from mnemolog.projections.semantic.rules.words import EMAIL

SECRET = "secret"
"""The tagger's attribute for one."""
NAMED_FOR_TURNS = 4
"""For so many turns after a secret is named, "it" may be that."""

_DIGITS = re.compile(r"(?<![\d+])\d{3,19}(?:[ .-]{1,3}\d{3,7}){0,5}")
_FOUR_FOURS = re.compile(r"\d{4}(?:[ .-]{1,3}\d{4}){3}")
_TOKEN = re.compile(r"(?<![\w+/=-])[\w+/=-]{16,}", re.ASCII)
_KEY_PREFIX = re.compile(r"(?:[sprx]k|gh[opsu]|xox\w|hf|glpat|github_pat)[-_]|A[KS]IA|AIza|eyJ")
_NAMED = re.compile(
    r"\b(?:pass ?(?:word|phrase|code)|passwd|pwd|cv[vc]2?|otp|m[aậ]t kh[aẩ]u"
    r"|(?:api|secret|private|access|auth|bearer)[ _-]?(?:key|token|secret)|(?:seed|recovery) phrase"
    r"|(?:one[ -]time|verification|authentication|2fa) code"
    r")s?\b(?! managers?\b)[^\n]{0,80}?(?=[.!?,;] |[.!?]?$|\n)",
    re.IGNORECASE,
)
_PIN = re.compile(r"\bpin\b", re.IGNORECASE)
_CARD_DIGITS = range(13, 20)


def secrets_in(text: str) -> Iterator[Span]:
    """By their form, or by their name and the rest of its clause. The tagger finds others."""
    yield from (found.span() for found in _NAMED.finditer(text))
    yield from (found.span() for found in _DIGITS.finditer(text) if _has_card(found[0]))
    for found in _TOKEN.finditer(EMAIL.sub(lambda email: " " * len(email[0]), text)):
        if _KEY_PREFIX.match(found[0]) or _looks_random(found[0]):
            yield found.span()


def tells_a_pin(clause: Clause) -> bool:
    """Unless it is plainly that of a door."""
    is_of_a_door = clause.attribute == "access" and clause.sureness > 0.8
    has_digits = any(map(str.isdigit, clause.text))
    return has_digits and not is_of_a_door and bool(_PIN.search(clause.text))


def may_ask_for_a_secret(turn: Sequence[Clause]) -> bool:
    """One that names a secret does, unless it goes on to ask for something that is plainly none."""
    if any(one.act is Act.ASKS and one.attribute == SECRET for one in turn):
        return True
    if not any(_NAMED.search(one.text) for one in turn):
        return False
    last = turn[-1]
    return last.act is not Act.ASKS or last.sureness < 0.9 or bool(_NAMED.search(last.text))


def names_a_secret(turn: str) -> bool:
    """Near its start or its end, since it may be of any length."""
    parts = {turn[:MAX_CHARACTERS], turn[-MAX_CHARACTERS:]}
    return any(_PIN.search(part) or _NAMED.search(part) for part in parts)


def speaks_of_a_secret(clauses: Sequence[Clause]) -> bool:
    """Whether a loose word among these clauses' messages might be one."""
    messages = {clause.message for clause in clauses}
    is_named = any(_PIN.search(text) or any(secrets_in(text)) for text in messages)
    return is_named or any(one.attribute == SECRET and one.sureness > 0.5 for one in clauses)


def goes_on_with_a_secret(clause: Clause, previous: Clause) -> bool:
    """As the second of "I changed my PIN. It's 4499" does, whatever the tagger makes of it."""
    is_named = bool(_PIN.search(previous.text) or _NAMED.search(previous.text))
    is_loose = not (is_personal(clause) or clause.spans(Role.TOPIC) or clause.spans(Role.WHO))
    return is_named and is_loose and any(map(str.isdigit, clause.text))


def secret_words(turns: Sequence[str]) -> set[str]:
    """The terms of the secrets that a conversation states, changes, or gives when asked for one."""
    found: set[str] = set()
    is_asked, naming = False, list(map(names_a_secret, turns))
    for at, turn in enumerate(turns):
        clauses = own_clauses(turn)
        is_named = any(naming[max(at - NAMED_FOR_TURNS, 0) : at + 1])
        for clause in clauses:
            is_told = clause.attribute == SECRET and clause.act in LASTING
            is_told = is_told or (is_named and _changes_it(clause))
            if is_told or (is_asked and clause.act in (Act.ANSWERS, Act.CORRECTS)):
                found.update(content(" ".join(clause.phrases(Role.VALUE))))
        if is_asked and len(turn.split()) == 1:
            found.update(content(turn))
        is_asked = any(one.act is Act.ASKS and one.attribute == SECRET for one in clauses)
    return found


def _changes_it(clause: Clause) -> bool:
    is_of_it = "it" in lower_words(clause.text) and not clause.spans(Role.TOPIC)
    return is_of_it and clause.act is not Act.STATES


def _has_card(number: str) -> bool:
    """Its expiry date or security code may follow it, and a mistyped one is nearly as telling."""
    groups, digits = re.findall(r"\d+", number), ""
    for group in groups:
        digits += group
        if len(digits) in _CARD_DIGITS and digits[0] in "23456" and _passes_luhn(digits):
            return True
    return bool(_FOUR_FOURS.search(number)) or any(len(group) == 16 for group in groups)


def _passes_luhn(digits: str) -> bool:
    values = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(value - 9 * (value > 9) for value in values) % 10 == 0


def _looks_random(token: str) -> bool:
    return len(token) >= 20 and len(re.findall(r"\d[a-zA-Z]|[a-zA-Z]\d", token)) >= 3
