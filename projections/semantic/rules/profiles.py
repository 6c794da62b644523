"""Matches statements to the keys that an operator has described under [facts.profile]."""

from collections.abc import Mapping

from mnemolog.projections.semantic.rules import grammar
from mnemolog.projections.semantic.rules.clauses import own_clauses
from mnemolog.projections.semantic.rules.gist import content, embedded
from mnemolog.projections.semantic.rules.tags import LASTING, Act, Clause
from mnemolog.projections.semantic.settings import ProfileKey

_ENOUGH, _ENOUGH_UNSTATED = 0.55, 0.7
"""For a lasting statement, and for a clause that only resembles an example in its act."""
_NAMES_THE_KEY, _SAME_ATTRIBUTE = 0.25, 0.25


class _Key:
    def __init__(self, name: str, described: ProfileKey) -> None:
        examples = [clause for text in described.examples for clause in own_clauses(text)]
        self._terms = content(name.replace("_", " ")).keys()
        self._acts = {clause.act for clause in examples}
        self._attributes = {clause.attribute for clause in examples if clause.act in LASTING}
        whole = " ".join((name, described.about, *described.examples))
        self._vectors = embedded(whole, described.about, *described.examples)

    def margin(self, text: str, attribute: str, act: Act | None) -> float:
        """How far a text is beyond doubt about this key. `act` is given if it is not lasting."""
        if act is not None and act not in self._acts:
            return -1
        score = float((self._vectors @ embedded(text)[0]).max())
        if self._terms:
            score += _NAMES_THE_KEY * len(self._terms & content(text).keys()) / len(self._terms)
        score += _SAME_ATTRIBUTE * (act is None and attribute in self._attributes)
        return score - (_ENOUGH if act is None else _ENOUGH_UNSTATED)


class Profile:
    def __init__(self, keys: Mapping[str, ProfileKey]) -> None:
        self.keys = keys
        self._keys = {name: _Key(name, described) for name, described in keys.items()}

    def key_of(self, text: str, attribute: str, act: Act | None = None) -> str | None:
        margins = {name: key.margin(text, attribute, act) for name, key in self._keys.items()}
        best = max(margins, key=margins.__getitem__, default=None)
        return best if best is not None and margins[best] >= 0 else None

    def key_of_unstated(self, clause: Clause) -> str | None:
        """An operator may know that "use the locker at the station" is meant for good."""
        is_passing = clause.text.endswith("?") or grammar.ONE_OFF.search(clause.text)
        if clause.act not in (Act.REQUEST, Act.REMARK) or is_passing:
            return None
        return self.key_of(clause.text, clause.attribute, clause.act)

    def is_asked_by(self, question: Clause) -> bool:
        is_for_good = question.act is Act.QUESTION and not grammar.ONE_OFF.search(question.text)
        return is_for_good and self.key_of(question.text, "") is not None
