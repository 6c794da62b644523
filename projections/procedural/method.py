"""A method is the runs of one procedure, and what can be concluded from them without any text.

Whatever is here may be shown to any user of the tenant, unless it is a run itself.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby, zip_longest
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from mnemolog.projections.procedural.runs import RUN
from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.search.corpus import Document, Scores
from mnemolog.streams.records import Record

SCRIPT = "script"

_RETIRE_FROM_USES = 3
_SAME_GOAL, _SIMILAR_GOAL = 0.9, 0.7
_COMPARED_SUCCESSES = 64

_runs: WeakKeyDictionary[Record, "Run"] = WeakKeyDictionary()


class Run:
    def __init__(self, record: Record) -> None:
        self.body, self.time, self.identity = record.body, record.time, record.identity
        self.origins, self.marks = record.origins, record.marks
        self.user: str | None = self.body["user"]
        self.success: bool = self.body["success"]
        self.path = tuple(tool for tool, _ in groupby(step["tool"] for step in self.body["steps"]))
        """Its tools in order, with a tool that was called several times running taken once."""
        self.vector = None if record.vectors is None else record.vectors.astype(np.float32)
        self.goal = Document(id="", tier="", text=self.body["goal"], time=0, vectors=self.vector)

    @staticmethod
    def of(record: Record) -> "Run":
        if record not in _runs:
            _runs[record] = Run(record)
        return _runs[record]


class Departure(NamedTuple):
    """Where a failed run went wrong: at its first error that stood, or where it left the script."""

    step: int | None
    """From 1. None if it did all that the script says."""
    expected: str | None
    called: str | None
    """None if it stopped."""
    raised: bool


class Method:
    def __init__(self, id: str, runs: Sequence[Run], scripts: Sequence[Record]) -> None:
        self.id, self.runs, self.scripts = id, runs, scripts
        self.successes = [run for run in runs if run.success]
        self.failures = [run for run in runs if not run.success]
        self.strays: list[Run] = []
        """Failed runs of no procedure that set out as this one does, towards a similar goal."""

    def as_of(self, instant: int) -> "Method":
        runs = [run for run in self.runs if run.time <= instant]
        return Method(self.id, runs, [script for script in self.scripts if script.time <= instant])

    def paths(self) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Each time that the script changed. It is the path that worked most, then the shortest."""
        counts: Counter[tuple[str, ...]] = Counter()
        best: tuple[str, ...] = ()
        for run in self.successes:
            counts[run.path] += bool(run.path)
            if (counts[run.path], -len(run.path)) > (counts[best], -len(best)):
                best = run.path
                yield run.time, best

    @cached_property
    def path(self) -> tuple[str, ...]:
        return [(), *(path for _, path in self.paths())][-1]

    @cached_property
    def arguments(self) -> dict[str, list[str]]:
        """By tool, the names of the arguments that at least half of its successful calls had."""
        calls = defaultdict(list)
        for run in self.successes:
            for step in run.body["steps"]:
                calls[step["tool"]].append(step["arguments"])
        return {
            tool: [
                n for n, c in Counter(n for one in own for n in one).items() if 2 * c >= len(own)
            ]
            for tool, own in calls.items()
        }

    @cached_property
    def goals(self) -> Scores | None:
        known = [run.vector for run in self.successes if run.vector is not None]
        return np.stack(known[-_COMPARED_SUCCESSES:]) if known else None

    @cached_property
    def centre(self) -> Scores | None:
        if self.goals is None:
            return None
        total = self.goals.sum(axis=0)
        centre: Scores = total / max(float(np.linalg.norm(total)), 1e-9)
        return centre

    @cached_property
    def standing(self) -> float:
        """The chance that it works, by the rule of succession."""
        return (len(self.successes) + 1) / (len(self.runs) + 2)

    @cached_property
    def retired(self) -> bool:
        """A failure that merely used the same tools, for some other goal, was not a use of it."""
        worked = len(self.successes)
        if len(self.failures) <= worked:
            return False
        failed = sum(map(self._was_use, self.failures))
        return worked + failed >= _RETIRE_FROM_USES and worked < failed

    @cached_property
    def departures(self) -> dict[Departure, list[Run]]:
        """The commonest first."""
        found = defaultdict(list)
        for run in sorted((*self.failures, *self.strays), key=lambda run: run.time):
            found[self._departure(run)].append(run)
        return dict(sorted(found.items(), key=lambda item: (-len(item[1]), -item[1][-1].time)))

    def _was_use(self, run: Run) -> bool:
        if run.body["followed"] == self.id or run.vector is None or self.goals is None:
            return True
        return bool((self.goals @ run.vector).max() >= _SAME_GOAL)

    def _departure(self, run: Run) -> Departure:
        last_calls = [[*calls][-1] for _, calls in groupby(run.body["steps"], lambda s: s["tool"])]
        for number, (expected, step) in enumerate(zip_longest(self.path, last_calls), 1):
            raised = step is not None and step["error"] is not None
            if raised or step is None or step["tool"] != expected:
                return Departure(number, expected, step and step["tool"], raised)
        return Departure(None, None, None, False)


def fullest(records: RecordSet) -> dict[str, Record]:
    """For each finish, its run. A step that arrived late has made a fuller one."""
    found: dict[str, Record] = {}
    for record in records.of_kind(RUN):
        known = found.setdefault(record.body["finish"], record)
        if len(record.origins) > len(known.origins):
            found[record.body["finish"]] = record
    return found


def scripts_by_procedure(records: RecordSet) -> dict[str, list[Record]]:
    found = defaultdict(list)
    for script in records.of_kind(SCRIPT):
        found[script.body["procedure"]].append(script)
    return dict(found)


def all_runs(records: RecordSet) -> list[Run]:
    return sorted(map(Run.of, fullest(records).values()), key=lambda run: (run.time, run.identity))


def methods(records: RecordSet) -> dict[str, Method]:
    """By id. A run belongs to the procedure that it named, or else to the one with its tools."""
    runs = records.folded(all_runs)
    working = [run for run in runs if run.success and run.path]
    founded = {run.body["procedure"] for run in working}
    grouped = defaultdict(list)
    for run in runs:
        followed = run.body["followed"]
        grouped[followed if followed in founded else run.body["procedure"]].append(run)
    scripts = scripts_by_procedure(records)
    every = [Method(id, own, scripts.get(id, ())) for id, own in grouped.items()]
    found = {method.id: method for method in every if method.path}
    _adopt([run for method in every if not method.path for run in method.failures], found)
    return found


def _adopt(strays: Sequence[Run], found: dict[str, Method]) -> None:
    by_start = defaultdict(list)
    for method in found.values():
        if method.centre is not None:
            by_start[method.path[:1]].append(method)
    centres = {start: np.array([m.centre for m in own]) for start, own in by_start.items()}
    for run in strays:
        if run.vector is not None and (start := run.path[:1]) in centres:
            fits = centres[start] @ run.vector
            if fits.max() >= _SIMILAR_GOAL:
                by_start[start][fits.argmax()].strays.append(run)
