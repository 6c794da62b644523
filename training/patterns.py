"""Reads the labelled sentences, and draws one of the wordings that a line stands for."""

import random
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from mnemolog.projections.semantic.rules.tags import Act, Role
from training import people

Slots = Mapping[str, Sequence[str]]

HERE = Path(__file__).parent
SLOTS = {
    name: text.replace("\n", "").split("|")
    for file in ("slots.toml", "joins.toml")
    for name, text in tomllib.loads((HERE / file).read_text("utf-8")).items()
}

_ACTS = {
    ".": Act.REMARK,
    "request": Act.REQUEST,
    "?": Act.QUESTION,
    "answer": Act.ANSWERS,
    "answer!": Act.CORRECTS,
    "yes": Act.YES,
    "no": Act.NO,
    "update": Act.ANNOUNCES,
    "frame": Act.FRAMES,
    "joke": Act.DISOWNS,
}
_SUFFIXES = {"!": Act.CHANGES, "-": Act.ENDS, "?": Act.ASKS}
_ROLES = {"<": Role.VALUE, "{": Role.TOPIC, "~": Role.FORMER, "@": Role.WHO}
_CHOICE = re.compile(r"\(([^()]*)\)")
_SLOT = re.compile(r"\$([a-z]+)")
_LABEL = re.compile(r"\[(\^?)([a-z.?!-]+)\] ")
_MARKED = re.compile(r"(<[^>]*>|\{[^}]*\}|~[^~]*~|(?<!\w)@[^@]*@)")


class Line(NamedTuple):
    file: str
    pattern: str

    @property
    def attributes(self) -> set[str]:
        labels = (label for _, label in _LABEL.findall(self.pattern) if label not in _ACTS)
        return set(filter(None, map(_attribute, labels)))


class Part(NamedTuple):
    text: str
    role: Role = Role.NONE


class Clause(NamedTuple):
    parts: list[Part]
    act: Act
    attribute: str | None = None
    is_elided: bool = False

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)


def lines() -> Iterator[Line]:
    for file in sorted((HERE / "sentences").glob("*.txt")):
        label = "."
        for text in filter(None, file.read_text("utf-8").splitlines()):
            if text.startswith("## "):
                label = text[3:]
            else:
                yield Line(file.stem, text if text.startswith("[") else f"[{label}] {text}")
    for file in people.FILES:
        for turn in chain.from_iterable(people.read(file)):
            texts = filter(None, (turn.question, turn.said))
            yield from (Line(f"histories-{file.stem}", text) for text in texts)


def worded(pattern: str, chance: random.Random, slots: Slots) -> str:
    """With one of each set of alternatives, and a digit for each `#`."""
    for form, choices in ((_CHOICE, lambda text: text.split("|")), (_SLOT, slots.__getitem__)):
        while found := form.search(pattern):
            chosen = chance.choice(choices(found[1]))
            pattern = pattern[: found.start()] + chosen + pattern[found.end() :]
    pattern = re.sub("#", lambda _: chance.choice("0123456789"), pattern)
    return re.sub(r" ([,.;:!?])", r"\1", " ".join(pattern.split()))


def clauses(line: Line, chance: random.Random, slots: Slots) -> list[Clause]:
    _, *pieces = _LABEL.split(worded(line.pattern, chance, slots) + " ")
    return [
        _clause(label, text.strip(), bool(elided))
        for elided, label, text in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True)
        if text.strip()
    ]


def _clause(label: str, text: str, is_elided: bool) -> Clause:
    parts = [
        Part(piece[1:-1].strip(), _ROLES[piece[0]]) if at % 2 else Part(piece)
        for at, piece in enumerate(_MARKED.split(text))
    ]
    parts = [part for part in parts if part.text]
    if label in _ACTS:
        return Clause(parts, _ACTS[label])
    return Clause(parts, _SUFFIXES.get(label[-1], Act.STATES), _attribute(label), is_elided)


def _attribute(label: str) -> str | None:
    """`other` is what the tagger is unsure of, and so nothing that it could learn."""
    name = label.rstrip("".join(_SUFFIXES))
    return None if name == "other" else name
