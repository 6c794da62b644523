"""Finds a remark that states nothing, and yet may end a fact: "Made the last payment on the loan"."""

import math
from collections.abc import Sequence

from mnemolog.projections.semantic.rules import grammar
from mnemolog.projections.semantic.rules.acts import is_unreal
from mnemolog.projections.semantic.rules.clauses import own_words
from mnemolog.projections.semantic.rules.gist import Gist, content
from mnemolog.projections.semantic.rules.parsing import Statement
from mnemolog.projections.semantic.rules.secrets import SECRET
from mnemolog.projections.semantic.rules.tags import LASTING, Act, Clause

_NEWS = (*LASTING, Act.CORRECTS, Act.ANNOUNCES)
_FAINT, _FAINTEST = 0.08, 0.03
"""The least chance that it tells of anything lasting, and that this is a change."""
_LONGEST = 100
"""Of its message, in characters. In longer talk such a remark is seldom news."""


def implied_ending(clauses: Sequence[Clause], found: Sequence[Statement]) -> Gist | None:
    """The likeliest, of a message whose statements tell of no change. It never becomes a fact."""
    if any(one.gist.changes or one.gist.ends for one in found):
        return None
    stated = {one.clause.words[0] for one in found}
    rest = [one for one in clauses if one.words[0] not in stated]
    clause = max(filter(_may_tell_of_a_change, rest), key=_chance, default=None)
    if clause is None:
        return None
    doubt = round(abs(math.log(_chance(clause))), 1)
    return Gist(text=own_words(clause), attribute="other", ends=True, is_remark=True, doubt=doubt)


def _may_tell_of_a_change(clause: Clause) -> bool:
    if len(clause.message) > _LONGEST or _chance(clause) < _FAINT:
        return False
    is_of_a_change = _chance(clause) - clause.chances[Act.STATES] >= _FAINTEST
    if not is_of_a_change or clause.act not in (*_NEWS, Act.REMARK, Act.REQUEST):
        return False
    text = clause.text
    is_doubted = text.endswith("?") or is_unreal(text) or grammar.NOT_DONE.search(text)
    return not is_doubted and clause.attribute != SECRET and bool(content(text))


def _chance(clause: Clause) -> float:
    return sum(clause.chances[act] for act in _NEWS)
