"""A brief message as a whole may end a fact, though none of its statements does.

"Made the last payment on the loan" states nothing. "The shop has closed, so scrap that contact" needs
both of its clauses.
"""

import math
from collections.abc import Sequence

from mnemolog.projections.semantic.rules import grammar
from mnemolog.projections.semantic.rules.acts import is_unreal
from mnemolog.projections.semantic.rules.clauses import lower_words
from mnemolog.projections.semantic.rules.comparing import TASTES
from mnemolog.projections.semantic.rules.gist import Gist, content
from mnemolog.projections.semantic.rules.parsing import Statement
from mnemolog.projections.semantic.rules.secrets import SECRET
from mnemolog.projections.semantic.rules.tags import Act, Clause

_NEWS = (Act.CHANGES, Act.ENDS, Act.CORRECTS, Act.ANNOUNCES)
_FAINT, _LIKELY = 0.03, 0.08
"""Chances that one of its clauses tells of a change: the least, and where doubt stops growing."""
_LONGEST = 120
"""In characters. Longer talk comes back to old themes far more often than it ends them."""


def implied_ending(clauses: Sequence[Clause], found: Sequence[Statement]) -> Gist | None:
    """It never becomes a fact. `found` are the message's statements."""
    if not clauses or len(clauses[0].message) > _LONGEST:
        return None
    if any(clause.attribute == SECRET for clause in clauses):  # however unsure the tagger is
        return None
    chance = max(map(_chance_of_news, clauses))
    text = " ".join(clause.text for clause in clauses)
    if chance < _FAINT or any(content(text).keys() <= one.gist.words for one in found):
        return None
    doubt = round(math.log(1 / min(max(chance, _LIKELY), 1)), 1)
    return Gist(text=text, attribute="other", ends=True, is_remark=True, doubt=doubt)


def _chance_of_news(clause: Clause) -> float:
    """A change of taste names its subject, so its own statement is enough."""
    if clause.attribute in TASTES or (chance := sum(clause.chances[act] for act in _NEWS)) < _FAINT:
        return 0
    text = clause.text
    is_doubted = text.endswith("?") or is_unreal(text) or grammar.NOT_DONE.search(text)
    is_of_the_listener = lower_words(text)[:1] == ["you"]
    return 0 if is_doubted or is_of_the_listener or not content(text) else chance
