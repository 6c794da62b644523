"""Procedure accuracy on tasks that were each tried several times.

    python -m bench.procedures EVENTS.jsonl

Each run's `task` must be named `NAME-TRIAL`. Each trial is left out in turn, and the others are
appended. A left-out run is asked about if its task has an appended success that used tools. The
answer is right if the first procedure for its goal has the tools of one of those successes.
"""

import json
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from bench.figures import Row, table
from mnemolog import Memory

_TARGET = 0.75


@dataclass
class _Run:
    events: list[dict] = field(default_factory=list)
    goal: str = ""
    tools: frozenset[str] = frozenset()
    success: bool = False


def _runs(path: Path) -> dict[tuple[str, str], _Run]:
    runs: dict[tuple[str, str], _Run] = defaultdict(_Run)
    for line in path.read_bytes().splitlines():
        event = json.loads(line)
        name, _, trial = event["task"].rpartition("-")
        run = runs[name, trial]
        run.events.append(event)
        if event["type"] == "task_started":
            run.goal = event["text"]
        elif event["type"] == "tool_call":
            run.tools |= {event["data"]["tool"]}
        elif event["type"] == "task_finished":
            run.success = event["data"]["success"]
    return runs


def measure(path: Path, home: Path) -> list[Row]:
    runs, places = _runs(path), []
    for left_out in sorted({trial for _, trial in runs}):
        known = {key: run for key, run in runs.items() if key[1] != left_out}
        with Memory(home, tenant=f"procedures-{left_out}") as memory:
            memory.append([event for run in known.values() for event in run.events])
            memory.sync(timeout=900)
            for name, trial in runs.keys() - known.keys():
                worked = [run for key, run in known.items() if key[0] == name and run.success]
                if right := {run.tools for run in worked if run.tools}:
                    found = memory.procedures(runs[name, trial].goal, k=3)
                    places.append([frozenset(procedure.tools) in right for procedure in found])
    first, among = sum(any(one[:1]) for one in places), sum(map(any, places))
    return [
        Row(
            "procedure accuracy",
            f"{first / len(places):.3f} ({first} of {len(places)})",
            target=f"at least {_TARGET}",
            met=first / len(places) >= _TARGET,
        ),
        Row("right among the first three", f"{among / len(places):.3f} ({among} of {len(places)})"),
    ]


def rows(home: Path, data: Path) -> list[Row]:
    return measure(data / "airline.events.jsonl", home)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        print(table(measure(Path(sys.argv[1]), Path(scratch))))
