"""A method is the runs of one procedure, and what can be concluded from them without any text.

It keeps tallies, and looks back over a bounded number of runs, so that one more run costs the same
however many there are. Whatever is here may be shown to any user, unless it is a run itself.
"""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, zip_longest
from operator import attrgetter
from typing import Any, NamedTuple, cast

import numpy as np

from mnemolog.projections.procedural.runs import RunBody
from mnemolog.projections.search.corpus import Scores
from mnemolog.projections.search.document import Document
from mnemolog.streams.lazy import cached_property
from mnemolog.streams.records import Record

SCRIPT = "script"
RECENT = 256
"""How many of the latest failures are looked at one by one."""

_RETIRE_FROM_USES = 3
_SAME_GOAL = 0.9
_COMPARED_SUCCESSES = 64

Path = tuple[str, ...]
Trace = tuple[tuple[str, bool], ...]

in_time = attrgetter("time", "identity")


class Run:
    def __init__(self, record: Record, verdict: Record | None) -> None:
        self.record, self.verdict = record, verdict
        self.body = cast(RunBody, record.body)
        self.time, self.identity, self.user = record.time, record.identity, self.body["user"]
        self.success: bool = (verdict or record).body["success"]
        last_calls = [[*own][-1] for _, own in groupby(self.body["steps"], lambda s: s["tool"])]
        self.trace: Trace = tuple((step["tool"], step["error"] is not None) for step in last_calls)
        """Its tools in order, each with whether it failed. One called several times running
        is taken once."""
        self.path: Path = tuple(tool for tool, _ in self.trace)
        self.vector = record.vectors

    @cached_property
    def goal(self) -> Document:
        return Document(id="", tier="", text=self.body["goal"], time=0, vectors=self.vector)


class Departure(NamedTuple):
    """Where a failed run went wrong: at its first error that stood, or where it left the script."""

    step: int | None
    """From 1. None if it did all that the script says."""
    expected: str | None
    called: str | None
    """None if it stopped."""
    raised: bool


class Failures(NamedTuple):
    runs: int
    latest: Run


class Method:
    def __init__(self, id: str, runs: Iterable[Run] = (), scripts: Sequence[Record] = ()) -> None:
        self.id, self.scripts = id, [*scripts]
        self.successes: list[Run] = []
        self.failures: list[Run] = []
        self.strays: list[Run] = []
        """Failed runs of no procedure that set out as this one does, towards a similar goal."""
        self.memo: dict[object, Any] = {}
        """What others have worked out from it. It is emptied when the method changes."""
        self._by_user: dict[tuple[str | None, bool], list[Run]] = defaultdict(list)
        self._by_path: dict[Path, list[Run]] = defaultdict(list)
        self._by_trace: dict[Trace, list[Run]] = defaultdict(list)
        self._calls: Counter[str] = Counter()
        self._arguments: dict[str, Counter[str]] = defaultdict(Counter)
        for run in runs:
            self.tally(run, 1)

    def tally(self, run: Run, change: int) -> None:
        """Add a run with 1, or take it away with -1."""
        outcome = self.successes if run.success else self.failures
        alike = self._by_path[run.path] if run.success else self._by_trace[run.trace]
        for runs in (outcome, alike, self._by_user[run.user, run.success]):
            tally(runs, run, change)
        for step in run.body["steps"] if run.success else ():
            self._calls[step["tool"]] += change
            self._arguments[step["tool"]].update(dict.fromkeys(step["arguments"], change))
        self.changed()

    def changed(self) -> None:
        self.memo = {}
        for name in _CONCLUSIONS:
            vars(self).pop(name, None)

    def open_to(self, user: str | None, success: bool, count: int) -> list[Run]:
        """The latest runs whose text a user may see: their own, and those of no user."""
        own = (self._by_user.get((one, success), ())[-count:] for one in {user, None})
        return sorted((run for runs in own for run in runs), key=in_time)[-count:]

    def concerns(self, user: str | None) -> bool:
        return user is not None and (
            any(self._by_user.get((user, success)) for success in (True, False))
            or any(run.user == user for run in self.strays)
        )

    def as_of(self, instant: int) -> "Method":
        runs = [run for run in (*self.successes, *self.failures) if run.time <= instant]
        return Method(self.id, runs, [script for script in self.scripts if script.time <= instant])

    def paths(self) -> Iterator[tuple[int, Path]]:
        """Each time that `path` changed."""
        counts: Counter[Path] = Counter()
        best: Path = ()
        for run in self.successes:
            counts[run.path] += bool(run.path)
            if (counts[run.path], -len(run.path)) > (counts[best], -len(best)):
                best = run.path
                yield run.time, best

    @property
    def runs(self) -> int:
        return len(self.successes) + len(self.failures)

    @property
    def updated_at(self) -> int:
        return max(run.time for run in (*self.successes[-1:], *self.failures[-1:]))

    @property
    def standing(self) -> float:
        """The chance that it works, by the rule of succession."""
        return (len(self.successes) + 1) / (self.runs + 2)

    @cached_property
    def on_path(self) -> list[Run]:
        """The runs of the path that worked most; then of the shortest; then of the first to."""
        return min(
            (runs for path, runs in self._by_path.items() if path and runs),
            key=lambda runs: (-len(runs), len(runs[0].path), in_time(runs[-1])),
            default=[],
        )

    @property
    def path(self) -> Path:
        return self.on_path[0].path if self.on_path else ()

    def arguments(self, tool: str) -> list[str]:
        """The names of those that at least half of the tool's successful calls had."""
        return [n for n, count in self._arguments[tool].items() if 2 * count >= self._calls[tool]]

    @cached_property
    def goals(self) -> Scores | None:
        recent = self.successes[-_COMPARED_SUCCESSES:]
        known = [run.vector for run in recent if run.vector is not None]
        return np.stack(known).astype(np.float32) if known else None

    @cached_property
    def centre(self) -> Scores | None:
        if self.goals is None:
            return None
        total = self.goals.sum(axis=0)
        centre: Scores = total / max(float(np.linalg.norm(total)), 1e-9)
        return centre

    @cached_property
    def retired(self) -> bool:
        """A failure that merely used the same tools, for some other goal, was not a use of it."""
        worked, recent = len(self.successes), self.failures[-RECENT:]
        if len(self.failures) <= worked:
            return False
        failed = sum(map(self._was_use, recent)) * len(self.failures) / len(recent)
        return worked + failed >= _RETIRE_FROM_USES and worked < failed

    @cached_property
    def departures(self) -> dict[Departure, Failures]:
        """The commonest first."""
        found: dict[Departure, Failures] = {}
        for runs in (*filter(None, self._by_trace.values()), *([run] for run in self.strays)):
            known = found.get(departure := self.departure(runs[-1]), Failures(0, runs[-1]))
            latest = max(known.latest, runs[-1], key=in_time)
            found[departure] = Failures(known.runs + len(runs), latest)
        ranked = sorted(
            found, key=lambda d: (found[d].runs, in_time(found[d].latest)), reverse=True
        )
        return {departure: found[departure] for departure in ranked}

    def departure(self, run: Run) -> Departure:
        for number, (expected, step) in enumerate(zip_longest(self.path, run.trace), 1):
            called, raised = step or (None, False)
            if raised or called != expected:
                return Departure(number, expected, called, raised)
        return Departure(None, None, None, False)

    def _was_use(self, run: Run) -> bool:
        if run.body["followed"] == self.id or run.vector is None or self.goals is None:
            return True
        return bool((self.goals @ run.vector).max() >= _SAME_GOAL)


_CONCLUSIONS = [name for name, own in vars(Method).items() if isinstance(own, cached_property)]


def tally(runs: list[Run], run: Run, change: int) -> None:
    """Add to runs that are in order of time, or take from them."""
    if change > 0:
        insort(runs, run, key=in_time)
    else:
        del runs[bisect_left(runs, in_time(run), key=in_time)]
