"""Puts labelled clauses together into messages, and types them as carelessly as people do."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from mnemolog.projections.search.terms import fold
from mnemolog.projections.semantic.rules.tags import LASTING, Act, Edge, Role
from mnemolog.projections.semantic.rules.words import Word, words_in
from training.patterns import SLOTS, Clause, Line, Part, clauses, worded
from training.wordnet import Prose

_LANGUAGES = {"english": 0.82, "vietnamese": 0.16, "european": 0.02}
_WEIGHTS = {
    "other": 2.2,
    "prose": 22,
    "contrasts": 5,
    "arrangements": 1.5,
    "asked": 0.8,
    "whole": 1.2,
    "chats": 0.25,
    "histories": 0.17,
    "self": 1.6,
}
"""By the start of a file's name. Most of what people say is no fact."""
_ASKING = (Act.QUESTION, Act.ASKS)
_REPLIES = (Act.ANSWERS, Act.CORRECTS, Act.YES, Act.NO)
_OPEN_VALUES = frozenset(
    """like dislike favourite hobby choice belonging job study allergy medication avoids
    name form-of-address home origin work provider vehicle plan""".split()  # noqa: SIM905
)
"""The attributes whose value may be any word, so that the wording around it must decide."""
_ADVERBS = "(actually|really|also|just|still|honestly|basically|definitely|personally|totally)"
_TAILS = "(lol|haha|though|too|as well|tbh|actually|by the way|btw|you know|to be honest|anyway)"
_SHORTHAND = {"you": "u", "your": "ur", "please": "pls", "are": "r", "because": "cuz", "and": "&"}


class Labelled(NamedTuple):
    words: list[Word]
    edges: list[Edge]
    roles: list[Role]
    clauses: list[tuple[Act, str | None]]
    lines: list[Line]
    """Those that it was made of."""


class Writer:
    def __init__(self, lines: Sequence[Line], prose: Prose, seed: int) -> None:
        self._chance = random.Random(seed)
        self._any_words = prose.words
        self._slots = SLOTS | {
            "sentence": prose.sentences,
            "phrase": prose.phrases,
            "adjunct": prose.adjuncts,
            "any": prose.words,
        }
        for slot, names in prose.kinds.items():  # WordNet's fill a third of these slots
            self._slots[slot] = SLOTS[slot] * (2 * len(names) // len(SLOTS[slot]) + 1) + names
        self._used: list[Line] = []
        self._errors: dict[Line, float] = defaultdict(float)
        self._lines: dict[str, list[Line]] = defaultdict(list)
        for line in lines:
            self._lines[language_of(line)].append(line)
        self.reweigh()

    def note(self, message: Labelled, is_wrong: bool) -> None:
        for line in message.lines:
            self._errors[line] += 0.1 * (is_wrong - self._errors[line])

    def reweigh(self) -> None:
        """Lines that are still misread come up more often."""
        self._shares = {
            language: list(accumulate(_weight(line) * (0.5 + self._errors[line]) for line in own))
            for language, own in self._lines.items()
        }

    def message(self) -> Labelled:
        chance, self._used = self._chance, []
        (language,) = chance.choices(list(_LANGUAGES), list(_LANGUAGES.values()))
        count = chance.choice((1, 1, 1, 2, 2, 3))
        said = [clause for _ in range(count) for clause in self._sentence(language)]
        if self._odds(0.5):
            said[-1] = _retyped(said[-1], lambda text: text.rstrip(".!"), last_only=True)
        return _labelled(self._typed(said, language), self._used)

    def _sentence(self, language: str) -> list[Clause]:
        prefix = "v" if language == "vietnamese" else ""
        said, goes_on = self._unit(language), True
        if language != "european" and _is_plain(said) and self._odds(0.13):
            said = self._unasserted(said[0], language, prefix)
            if said[0].act is Act.REMARK and not prefix and self._odds(0.15):
                said = self._joined(said, self._unit(language), "(, but|but)")
            goes_on = False  # a clause joined with "and" would share the doubt
        while goes_on and self._odds(0.33) and said[-1].text[-1] not in ".!?":
            more = self._unit(language)
            if said[-1].act in _ASKING or (more[0].act in _REPLIES and not _is_short(said)):
                break
            is_bare = _is_short(said) or _is_short(more) or self._odds(0.3)
            joint = "(,|,|,|,|;| -|...|)" if is_bare else f"${prefix}joints"
            said = self._joined(said, more, ":" if said[-1].act is Act.FRAMES else joint)
        if said[-1].text[-1] not in ".!?":
            mark = "?" if said[-1].act in _ASKING else self._chance.choice(".....!!")
            said[-1] = _extended(said[-1], after="\n" if self._odds(0.03) else mark)
        first = said[0].parts[0]
        said[0].parts[0] = first._replace(text=first.text[:1].upper() + first.text[1:])
        return said

    def _unit(self, language: str) -> list[Clause]:
        (line,) = self._chance.choices(self._lines[language], cum_weights=self._shares[language])
        self._used.append(line)
        said = [self._varied(one, language) for one in clauses(line, self._chance, self._slots)]
        return said or self._unit(language)

    def _varied(self, clause: Clause, language: str) -> Clause:
        parts = [self._revalued(part, clause.attribute, language) for part in clause.parts]
        clause = clause._replace(parts=parts)
        if language != "english":
            return clause
        if self._odds(0.1):
            adverb = self._worded(_ADVERBS)
            clause = _retyped(clause, lambda t: re.sub(r"^(I'm|I've|I) ", rf"\1 {adverb} ", t))
        if self._odds(0.15):
            clause = _retyped(clause, lambda text: re.sub(r"\b[a-z]{6,}\b", self._replaced, text))
        is_open = len(clause.text) > 14 and clause.text[-1].isalnum()
        if is_open and clause.act is not Act.ANSWERS and self._odds(0.06):
            clause = _extended(clause, after=" " + self._worded("$adjunct"))
        if clause.act not in _ASKING and clause.text[-1].isalnum() and self._odds(0.05):
            clause = _extended(clause, after=" " + self._worded(_TAILS))
        return clause

    def _revalued(self, part: Part, attribute: str | None, language: str) -> Part:
        if part.role not in (Role.VALUE, Role.FORMER) or len(part.text) < 5:
            return part
        is_name, chance = part.text[0].isupper(), self._chance
        if attribute in _OPEN_VALUES and self._odds(0.15 if is_name else 0.1):
            words = chance.choices(self._any_words, k=chance.choice((1, 1, 2, 2, 3)))
            if is_name:
                words = [(w + chance.choice(self._any_words)[-3:] * self._odds(0.4)) for w in words]
            part = part._replace(text=" ".join(words).title() if is_name else " ".join(words))
        if is_name and attribute in ("like", "dislike", "favourite") and self._odds(0.12):
            mark = chance.choice('""*\'')
            part = part._replace(text=mark + part.text + mark)
        return part

    def _unasserted(self, clause: Clause, language: str, prefix: str) -> list[Clause]:
        text = clause.text
        if self._odds(0.15):
            lead = self._worded(f"${prefix}leads")
            return [Clause([Part(lead)], Act.REMARK), clause]
        if self._odds(0.25):
            text = _spaced(text, self._worded(f"${prefix}disclaimers"))
        else:
            if not prefix and self._odds(0.2) and _is_plain(more := self._unit(language)):
                text += f"{self._chance.choice((' and', ','))} {more[0].text}"
            text = f"{self._worded(f'${prefix}hedges')} {text}"
            text += "?" * bool(re.match("(did|is|why|who|what) ", text))
        return [Clause([Part(text)], Act.QUESTION if text.endswith("?") else Act.REMARK)]

    def _joined(self, said: list[Clause], more: list[Clause], pattern: str) -> list[Clause]:
        """A mark of punctuation ends a clause, and a conjunction begins one."""
        joint = self._worded(pattern)
        word = joint.lstrip(",;:.- ")
        mark = joint.removesuffix(word).strip().replace("-", " -")
        following = more[0]
        shares_subject = said[-1].text[:2] == following.text[:2] == "I " and word in ("and", "but")
        if shares_subject and following.act in LASTING and self._odds(0.5):
            following = _retyped(following, lambda text: text.removeprefix("I "))
            following = following._replace(is_elided=True)
        following = _extended(following, before=word and f"{word} ")
        return [*said[:-1], _extended(said[-1], after=mark), following, *more[1:]]

    def _typed(self, said: list[Clause], language: str) -> list[Clause]:
        habits = [
            (0.3, str.lower),
            (0.01, str.upper),
            (0.12, lambda text: re.sub(r"[.,!;](?= |$)", "", text)),
            (0.06, lambda text: text.replace("?", "")),
            (0.12, lambda text: text.replace("'", "")),
            (0.03, lambda text: text.replace("'", " ")),
            (0.08, lambda text: re.sub(r"(?<=\w)([.,!?])(?= |$)", r" \1", text)),
            (0.04, lambda text: re.sub(r"\w+", lambda w: _SHORTHAND.get(w[0], w[0]), text)),
            (0.15, lambda text: re.sub(r"[a-z]{4,}", self._mistyped, text)),
            (0.4 * (language != "english"), fold),
        ]
        for odds, habit in habits:
            if self._odds(odds):
                said = [_retyped(clause, habit) for clause in said]
        return said

    def _mistyped(self, found: re.Match[str]) -> str:
        word = found[0]
        if not self._odds(0.15):
            return word
        at = self._chance.randrange(1, len(word) - 1)
        middle = self._chance.choice(
            (word[at + 1] + word[at], word[at + 1], word[at] + word[at : at + 2])
        )
        return word[:at] + middle + word[at + 2 :]

    def _replaced(self, found: re.Match[str]) -> str:
        """No label should hang on a noun that one sentence happens to have."""
        is_noun = re.search(r"\b(?:the|a|an|of) $", found.string[: found.start()])
        return self._chance.choice(self._any_words) if is_noun and self._odds(0.5) else found[0]

    def _worded(self, pattern: str) -> str:
        return worded(pattern, self._chance, self._slots)

    def _odds(self, chance: float) -> bool:
        return self._chance.random() < chance


def language_of(line: Line) -> str:
    return next((name for name in _LANGUAGES if line.file.endswith(name)), "english")


def _weight(line: Line) -> float:
    """A longer pattern stands for more wordings."""
    is_reply = line.pattern.startswith(("[answer", "[yes", "[no", "[update", "[joke"))
    is_scarce = is_reply and not line.file.startswith("histories")
    weight = _WEIGHTS.get(line.file.partition("-")[0], 1)
    return (len(line.pattern) + 30) * weight * (1 + 3 * is_scarce)


def _is_plain(said: Sequence[Clause]) -> bool:
    """One statement in the first person."""
    starts = re.match(r"(I|my|tôi|mình|em)\b", said[0].text)
    return (
        len(said) == 1 and said[0].act in LASTING and bool(starts) and said[0].text[-1] not in ".!"
    )


def _is_short(said: Sequence[Clause]) -> bool:
    """An opener, such as "well" or "speaking of which", which no conjunction follows."""
    clause = said[0]
    is_brief = len(clause.text) < 16 or clause.text.startswith(("speaking", "talking"))
    return len(said) == 1 and is_brief and clause.act not in (*LASTING, Act.ANSWERS)


def _spaced(text: str, more: str) -> str:
    return f"{text} {more}" if more[0].isalpha() else text + more


def _extended(clause: Clause, before: str = "", after: str = "") -> Clause:
    parts = (Part(before), *clause.parts, Part(after))
    return clause._replace(parts=[part for part in parts if part.text])


def _retyped(clause: Clause, habit, *, last_only: bool = False) -> Clause:
    kept = len(clause.parts) - 1 if last_only else 0
    changed = [part._replace(text=habit(part.text)) for part in clause.parts[kept:]]
    return clause._replace(parts=clause.parts[:kept] + changed)


def _labelled(said: Sequence[Clause], lines: list[Line]) -> Labelled:
    found, offset = Labelled([], [], [], [], lines), 0
    for clause in said:
        if not (words := words_in(clause.text)):
            continue
        roles = [part.role for part in clause.parts for _ in part.text]
        found.words.extend(Word(w.text, w.start + offset, w.end + offset) for w in words)
        found.roles.extend(roles[word.start] for word in words)
        found.edges.append(Edge.ELIDES if clause.is_elided else Edge.BEGINS)
        found.edges.extend([Edge.INSIDE] * (len(words) - 1))
        found.clauses.append((clause.act, clause.attribute))
        offset += len(clause.text) + 1
    return found
