"""The data sets, and made-up events for the runs that need more than they hold."""

import gzip
import json
import random
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]


class Labelled(NamedTuple):
    name: str
    events: list[Json]
    questions: list[Json]
    """Each has a `user`, a `question`, and the ids of its `evidence`."""

    def cut(self, events: int) -> "Labelled":
        kept = {(event["user"], event["id"]) for event in self.events[:events]}
        asked = [q for q in self.questions if all((q["user"], id) in kept for id in q["evidence"])]
        return Labelled(self.name, self.events[:events], asked)

    def recall(self, answers: list[list[str]]) -> float:
        """The mean share of a question's evidence that is among its hits."""
        evidence = [set(question["evidence"]) for question in self.questions]
        shares = [
            len(ids & set(hits)) / len(ids) for ids, hits in zip(evidence, answers, strict=True)
        ]
        return sum(shares) / len(shares)


def labelled_sets(folder: Path) -> Iterator[Labelled]:
    yield locomo(folder)
    for questions in sorted(folder.glob("*.questions.jsonl")):
        if (name := questions.name.partition(".")[0]) != "locomo":
            events = next(folder.glob(f"{name}.events.jsonl*"))
            yield Labelled(name, _lines(events), _lines(questions))


def locomo(folder: Path) -> Labelled:
    """From its published shape: the answerable questions whose evidence names real turns."""
    path = next(folder.glob("locomo*.json"), None)
    if path is None:
        raise SystemExit(f"{folder} holds no locomo*.json; see docs/benchmarks.md")
    events, questions = [], []
    for sample in json.loads(path.read_text()):
        user, turns = sample["sample_id"], list(_turns(sample))
        events += turns
        ids = {turn["id"] for turn in turns}
        questions += [
            {"user": user, "question": qa["question"], "evidence": qa["evidence"]}
            for qa in sample["qa"]
            if qa["category"] < 5 and qa["evidence"] and ids.issuperset(qa["evidence"])
        ]
    return Labelled("locomo", events, questions)


def _turns(sample: Json) -> Iterator[Json]:
    user, sessions = sample["sample_id"], sample["conversation"]
    for name, turns in sessions.items():
        if not isinstance(turns, list):
            continue
        began = datetime.strptime(sessions[f"{name}_date_time"] + "Z", "%I:%M %p on %d %B, %Y%z")
        for number, turn in enumerate(turns):
            photo = f" [photo: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            yield {
                "id": turn["dia_id"],
                "user": user,
                "thread": f"{user}-{name.removeprefix('session_')}",
                "role": "user",
                "name": turn["speaker"],
                "text": turn["text"] + photo,
                "time": (began + timedelta(seconds=number)).isoformat(),
            }


def _lines(path: Path) -> list[Json]:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as lines:
        return list(map(json.loads, lines))


def chatter(words: list[str], numbers: range, users: range) -> list[Json]:
    """Messages of 20 random words, 20 to a thread, with the threads dealt to the users in turn."""
    chance, start = random.Random(numbers.start), datetime(2025, 1, 1, tzinfo=UTC)
    return [
        {
            "id": f"m{number}",
            "user": f"user-{users[number // 20 % len(users)]}",
            "thread": f"thread-{number // 20}",
            "role": ("user", "assistant")[number % 2],
            "text": " ".join(chance.choices(words, k=20)),
            "time": (start + timedelta(seconds=number)).isoformat(),
            "extract": False,
        }
        for number in numbers
    ]


def tool_events(numbers: range) -> list[Json]:
    """Calls and results by turns, of about 350 and 700 bytes."""
    events = []
    for number in numbers:
        order = {"order": f"A{number:07}", "status": "in transit", "depot": number % 97}
        kind, part = (
            ("tool_result", {"result": [order] * 8})
            if number % 2
            else ("tool_call", {"arguments": order})
        )
        events.append(
            {
                "id": f"t{number}",
                "type": kind,
                "user": f"user-{number // 20 % 100}",
                "agent": "support",
                "thread": f"ticket-{number // 20}",
                "data": {"tool": "find_order", "call_id": f"call-{number // 2}", **part},
            }
        )
    return events


def batched(events: Sequence[Json]) -> list[Sequence[Json]]:
    return [events[start : start + 1000] for start in range(0, len(events), 1000)]
