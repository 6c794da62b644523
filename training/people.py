"""Reads `histories/`: what one person said over some weeks, and which of it took what back."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

FILES = sorted(Path(__file__).with_name("histories").glob("*.txt"))

_LABELS = re.compile(r"\[\^?[a-z.?!-]+\] |[<>{}~]|(?<!\w)@|@(?!\w)")


class Turn(NamedTuple):
    mark: str
    """A small letter names a fact, and its capital ends that fact. `+` ends none."""
    question: str
    said: str
    """Both are labelled, as the lines of `sentences/` are."""


def read(file: Path) -> Iterator[list[Turn]]:
    for block in file.read_text("utf-8").split("## ")[1:]:
        lines = filter(None, block.splitlines()[1:])
        yield [Turn(line[0], *line[2:].rpartition(" >> ")[::2]) for line in lines]


def unlabelled(text: str) -> str:
    return _LABELS.sub("", text).strip()
