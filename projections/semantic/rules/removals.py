"""Endings that grammar shows where the tagger may not: somebody has left, or is to be taken off."""

from collections.abc import Sequence

from mnemolog.projections.semantic.rules import grammar
from mnemolog.projections.semantic.rules.acts import is_unreal
from mnemolog.projections.semantic.rules.clauses import own_words
from mnemolog.projections.semantic.rules.gist import Gist, content
from mnemolog.projections.semantic.rules.parsing import Statement
from mnemolog.projections.semantic.rules.tags import Act, Clause


def departure(clause: Clause) -> list[Statement]:
    """Somebody who has left ends the arrangements that name them."""
    text = own_words(clause)
    found = grammar.DEPARTURE.search(text)
    if found is None or not content(found[1]) or is_unreal(text):
        return []
    gist = Gist(
        text=text, attribute="provider", values=(found[1],), departed=(found[1],), ends=True
    )
    return [Statement(gist, clause)]


def with_the_removed(clause: Clause, found: Sequence[Statement]) -> Sequence[Statement]:
    """What is taken off or got rid of has ended, though the tagger may take it for a new value."""
    text = own_words(clause)
    removal = grammar.REMOVAL.search(text)
    if removal is None or is_unreal(text) or grammar.is_negated(text[: removal.end()]):
        return found
    if clause.act in (Act.QUESTION, Act.ASKS) and not grammar.PROPOSAL.match(text):
        return found
    removed = removal[removal.lastindex or 0]
    is_leave = removal.lastindex == 1 and any(form.search(removed) for form in grammar.TIMES)
    if is_leave or not content(removed):  # "Take Friday off"
        return found
    gist = Gist(text=text, attribute="other", values=(removed,), ends=True, removes=True)
    others = [one for one in found if one.gist.ends or set(one.gist.values) - {removed}]
    return [*others, Statement(gist, clause)]
