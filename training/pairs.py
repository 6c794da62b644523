"""The pairs of one person's statements that a worker would score, with the right answers."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from mnemolog.projections.semantic.rules.change import may_be_rivals
from mnemolog.projections.semantic.rules.decider import claims_in
from mnemolog.projections.semantic.rules.gist import Gist
from training.talks import Turn

_SAID_AT = datetime(2026, 12, 31, tzinfo=UTC)


class Pair(NamedTuple):
    new: Gist
    old: Gist
    is_ending: bool
    """Whether the turn of the first ends the second. A turn may yield several statements."""


def pairs_in(turns: Sequence[Turn]) -> Iterator[Pair]:
    standing: list[tuple[Gist, set[str]]] = []
    for turn in turns:
        gists = [Gist.of(one.gist) for one in claims_in(turn.said, _SAID_AT, "", (), turn.question)]
        for new in gists:
            for old, letters in standing:
                if may_be_rivals(new, old):
                    yield Pair(new, old, bool(letters & turn.ends))
        standing = [(old, letters) for old, letters in standing if not letters & turn.ends]
        if turn.facts is not None:
            standing += [(gist, turn.letters_of(gist.text)) for gist in gists if not gist.ends]
