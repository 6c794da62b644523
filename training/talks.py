"""Reads `talks/`, and `histories/` in the same form: who said what, and what took what back."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from training import people

FILES = sorted(Path(__file__).with_name("talks").glob("*.txt"))

_ONE_IN = 12
"""Of the talks, those that are held out of training."""
_ENDS = re.compile(r"(?:([A-Z]{1,6}): )?(.*)")
_FACT = re.compile(r"\{([a-z]) ([^{}]+)\}")


class Turn(NamedTuple):
    question: str
    said: str
    facts: list[tuple[str, str]] | None
    """The letter and the words of each that ends later. None if nobody has said whether any does."""
    ends: set[str]

    def letters_of(self, statement: str) -> set[str]:
        return {letter for letter, words in self.facts or () if words.lower() in statement.lower()}


def read(file: Path, *, held_out: bool) -> Iterator[list[Turn]]:
    for at, block in enumerate(re.split(r"(?m)^## ", file.read_text("utf-8"))[1:]):
        if (at % _ONE_IN == 0) == held_out:
            yield [_turn(line) for line in block.splitlines()[1:] if line]


def for_training() -> Iterator[list[Turn]]:
    return (turns for file in FILES for turns in read(file, held_out=False))


def histories() -> Iterator[list[Turn]]:
    for file in people.FILES:
        for turns in people.read(file):
            yield [
                Turn(
                    people.unlabelled(turn.question),
                    people.unlabelled(turn.said),
                    None if turn.mark == "+" else [(turn.mark, "")],
                    {turn.mark.lower()} if turn.mark.isupper() else set(),
                )
                for turn in turns
            ]


def _turn(line: str) -> Turn:
    ends, text = _ENDS.fullmatch(line).groups("")
    question, _, said = _FACT.sub(r"\2", text).rpartition(" >> ")
    return Turn(question, said, _FACT.findall(text), set(ends.lower()))
