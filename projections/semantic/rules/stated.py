"""Reads a fact that has no gist of its own: a caller's, an import's, a model's or an old one."""

import re
from dataclasses import replace

from mnemolog.projections.semantic.rules import grammar
from mnemolog.projections.semantic.rules.clauses import own_clauses
from mnemolog.projections.semantic.rules.gist import Gist
from mnemolog.projections.semantic.rules.reading import statements

_LONGEST = 300
_SURE = 0.8
_FIRST_PERSON = {"is": "am", "isn't": "am not", "has": "have", "does": "do", "doesn't": "don't"}
_ADVERBS = r"(?:(?:\w+ly|now|also|still|just|always|never|no longer) )*"


def gist_of(text: str, name: str) -> Gist | None:
    """None if it says several things, since the end of one would then take the others too."""
    if len(text) > _LONGEST:
        return None
    found = statements(own_clauses(_in_the_first_person(text.strip(), name)))
    lasting = [one for one in found if not one.gist.ends] or found
    if len(lasting) > 1:
        return None
    if not lasting or lasting[0].clause.lasts < _SURE:
        return Gist(text=text, attribute="other", besides=True, is_note=True)
    ended = tuple(value for one in found if one is not lasting[0] for value in one.gist.values)
    return replace(lasting[0].gist, former=lasting[0].gist.former + ended, is_note=True)


def _in_the_first_person(text: str, name: str) -> str:
    """As notes are written: "Lives in Hue", "The user's dog is Rex", "Name is Ana"."""
    subject = re.match(rf"(?:(?:the )?(?:user|customer)|{re.escape(name)})('s|:|) ", text, re.I)
    rest = text[subject.end() :] if subject else text
    if subject and subject[1]:
        return rest if subject[1] == ":" else f"My {rest}"
    found = re.match(rf"({_ADVERBS})([A-Za-z']+) (.*)", rest, re.IGNORECASE | re.DOTALL)
    if found is None:
        return text
    adverbs, verb, others = found[1].lower(), found[2].lower(), found[3]
    if verb in _FIRST_PERSON:
        return f"I {adverbs}{_FIRST_PERSON[verb]} {others}"
    if verb in grammar.FUNCTION_WORDS and not subject:
        return text
    if not subject and re.match(r"(?:\w+ ){0,2}(?:is|are) ", others):
        return f"My {rest[0].lower()}{rest[1:]}"
    if subject or verb.endswith(("s", "ed")):
        return f"I {adverbs}{re.sub('(?<=[^s])s$', '', re.sub('ies$', 'y', verb))} {others}"
    return text
