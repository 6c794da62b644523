"""Restores the words that a clause shares with the one before, so that it can stand alone."""

import re

from mnemolog.projections.semantic.rules import grammar
from mnemolog.projections.semantic.rules.clauses import lower_words, own_words
from mnemolog.projections.semantic.rules.gist import Gist
from mnemolog.projections.semantic.rules.tags import Clause

_DETERMINERS = grammar.ARTICLES | {"your", "his", "her", "their"}
_PARTICIPLE = re.compile(r"\w*[aeiouy]\w*ing")


def left_unsaid(clause: Clause, before: Gist) -> str:
    """The subject, and the verb too if the clause has none: "I have a cat and | two dogs"."""
    subject = re.split("[ ']", before.text)[0]
    if subject.lower() not in grammar.SUBJECTS:
        return ""
    first = "".join(lower_words(own_words(clause))[:1])
    is_a_thing = first in _DETERMINERS or first == "no" or grammar.NUMBER.fullmatch(first)
    is_a_state = first in grammar.PREPOSITIONS or _PARTICIPLE.fullmatch(first)
    lead = before.text.partition(before.values[0])[0].split() if before.values else []
    # "I'm on tablets and | an inhaler" shares its preposition, and "... and | from Leeds" does not.
    its_own = _DETERMINERS | grammar.PREPOSITIONS if is_a_state else _DETERMINERS
    while lead and lead[-1].lower() in its_own:
        lead.pop()
    return " ".join(lead if lead and (is_a_thing or is_a_state) else [subject]) + " "
