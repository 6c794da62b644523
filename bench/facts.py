"""What extraction keeps, what it closes and what it costs.

    python -m bench.facts [--data FOLDER] [--chats FILE] [--settings FILE] [--misses]

`--data` holds Memora and LoCoMo. `--chats` is a set of labelled chats; chats/README.md gives its
form. `--settings` is TOML for the home: with a [model] section, that model is scored.
"""

import asyncio
import gzip
import json
import statistics
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click
import tomlkit

from bench.data import Json, batched, locomo
from bench.extracting import extraction_seconds
from bench.figures import Row, cost_row, rate_row, table, timed
from mnemolog import Memory
from mnemolog.projections.search import encoders
from mnemolog.projections.semantic.facts import Fact
from training import talks

CHATS = sorted(Path(__file__).with_name("chats").glob("*.toml"))

_MINILM = ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
_ROLES = {"U": "user", "A": "assistant"}
_CONTEXT_TOKENS = 2000

misses: list[str] = []


def rows(home: Path, data: Path, quick: bool) -> Iterator[Row]:
    yield from memora_rows(home, data, quick)
    yield from small_talk_rows(home, data, quick)
    for path in CHATS:
        yield from chat_rows(home, path)
    yield from talk_rows(home, quick)
    yield from speed_rows(data, quick)
    yield from history_rows(home, quick)


def memora_rows(home: Path, data: Path, quick: bool = False) -> Iterator[Row]:
    """A taste holds if a current fact names it, and has a source in the thread that stated it."""
    events = _memora(data, quick)
    facts = _current_facts(home, "memora", events)
    threads = {(event["user"], event["id"]): event["thread"] for event in events}
    held: dict[bool, list[bool]] = {False: [], True: []}
    for line in (data / "memora.tastes.jsonl").read_bytes().splitlines():
        taste = json.loads(line)
        if (user := taste["user"]) in facts:
            naming = (fact for fact in facts[user] if _names(fact, taste["item"]))
            holds = any(threads[user, id] == taste["thread"] for f in naming for id in f.sources)
            held[has_ended := "ended_in" in taste].append(holds)
            if holds == has_ended:
                misses.append(f"Memora: {taste}")
    turns = sum(event["role"] == "user" for event in events)
    yield _share_row("Memora: current tastes kept", held[False], at_least=0.85)
    yield _share_row("Memora: ended tastes still current", held[True], at_most=0.10)
    each = sum(map(len, facts.values())) / turns
    yield Row("Memora: facts for a user's turn", f"{each:.2f}", target="≤ 0.35", met=each <= 0.35)


def small_talk_rows(home: Path, data: Path, quick: bool = False) -> Iterator[Row]:
    """LoCoMo's annotators asked about what was worth remembering, and named the turns."""
    talk = locomo(data).cut(200) if quick else locomo(data)
    events = [event | {"text": event["text"].partition(" [photo:")[0]} for event in talk.events]
    facts = _current_facts(home, "small-talk", events)
    drawn_on = {(user, f.sources[0]) for user, own in facts.items() for f in own}
    noted = {(question["user"], id) for question in talk.questions for id in question["evidence"]}
    others = [turn for event in events if (turn := (event["user"], event["id"])) not in noted]
    yield _share_row("LoCoMo: evidence turns that yield a fact", [t in drawn_on for t in noted])
    yield _share_row("LoCoMo: other turns that do", [turn in drawn_on for turn in others])
    kept = sum(len(f.text.removeprefix(f"{f.speaker}: ")) for own in facts.values() for f in own)
    share = kept / sum(len(event["text"]) for event in events)
    yield Row("LoCoMo: facts as a share of the text", f"{share:.2f}")


def chat_rows(home: Path, path: Path) -> Iterator[Row]:
    people = tomllib.loads(path.read_text("utf-8"))["person"]
    events_of = {
        f"person-{at}": list(_events(f"person-{at}", one)) for at, one in enumerate(people)
    }
    facts = _current_facts(home, path.stem, [event for own in events_of.values() for event in own])
    scores: dict[str, list[bool]] = {name: [] for name in ("kept", "closed", "answered", "idle")}

    def score(name: str, is_right: bool, about: str) -> None:
        scores[name].append(is_right)
        if not is_right:
            misses.append(f"{path.stem}, not {name}: {about}")

    with Memory(home, tenant=path.stem) as memory:
        for (user, events), person in zip(events_of.items(), people, strict=True):
            for words in person["lasting"]:
                score("kept", any(_names(fact, words) for fact in facts[user]), words)
            ever = memory.facts(user=user, past=True)
            for words in person.get("changed", ()):
                first = next(e["id"] for e in events if words.lower() in e["text"].lower())
                if drawn := [f for f in ever if _names(f, words) and first in f.sources]:
                    score("closed", all(fact.valid_to for fact in drawn), words)
            for question, words in person.get("questions", ()):
                shown = memory.context("new", user=user, query=question, max_tokens=_CONTEXT_TOKENS)
                score("answered", words.lower() in str(shown.messages).lower(), question)
            sources = {id for fact in ever for id in fact.sources}
            labels = [words.lower() for words in (*person["lasting"], *person.get("changed", ()))]
            for event in events:
                if event["role"] == "user" and not any(w in event["text"].lower() for w in labels):
                    score("idle", event["id"] not in sources, event["text"])
    said = sum(len(e["text"]) for own in events_of.values() for e in own if e["role"] == "user")
    share = sum(len(fact.text) for own in facts.values() for fact in own) / said
    target = 0.8 if scores["closed"] else None  # small talk has no changes, and no target here
    yield _share_row(f"{path.stem}: lasting facts kept", scores["kept"], at_least=target)
    if scores["closed"]:
        yield _share_row(f"{path.stem}: changed facts closed", scores["closed"], at_least=0.9)
    if scores["answered"]:
        what = f"{path.stem}: questions answerable from context()"
        yield _share_row(what, scores["answered"], at_least=0.85)
    yielding = [not is_idle for is_idle in scores["idle"]]
    yield _share_row(f"{path.stem}: unlabelled turns that yield a fact", yielding)
    yield Row(f"{path.stem}: facts as a share of the user's text", f"{share:.2f}")


def talk_rows(home: Path, quick: bool = False) -> Iterator[Row]:
    """The talks that training leaves out. All that ends in them is marked, so wrong closings show."""
    for file in talks.FILES:
        people = list(talks.read(file, held_out=True))[: 3 if quick else None]
        said = {f"person-{at}": turns for at, turns in enumerate(people)}
        chats = {user: {"chats": list(map(_as_a_chat, turns))} for user, turns in said.items()}
        _current_facts(
            home,
            name := f"talks-{file.stem}",
            [e for user in said for e in _events(user, chats[user])],
        )
        closed: dict[bool, list[bool]] = {False: [], True: []}
        with Memory(home, tenant=name) as memory:
            for user, turns in said.items():
                for fact in memory.facts(user=user, past=True):
                    own = (turns[int(id.partition("-")[0])] for id in fact.sources)
                    ends = any(turn.letters_of(fact.text) for turn in own)
                    closed[ends].append(fact.valid_to is not None)
                    if ends != closed[ends][-1]:
                        misses.append(f"{name}, {'not' if ends else 'wrongly'} closed: {fact.text}")
        yield _share_row(f"{name}: facts that end, closed", closed[True])
        yield _share_row(f"{name}: other facts closed", closed[False])


def _as_a_chat(turn: talks.Turn) -> str:
    return f"A: {turn.question}\n" * bool(turn.question) + f"U: {turn.said}"


def speed_rows(data: Path, quick: bool = False) -> Iterator[Row]:
    """Users' messages for a second of CPU: from logged events to drafts, their comparing included."""
    events = _memora(data, quick)
    texts = [event["text"] for event in events if event["role"] == "user"]
    encoder = asyncio.run(encoders.load(*_MINILM, "10m"))
    rounds = []
    for _ in range(1 if quick else 5):
        start = time.process_time()
        for text in texts:
            encoder.run(text)
        rounds.append((time.process_time() - start, extraction_seconds(events)))
    theirs, ours = (len(texts) / statistics.median(own) for own in zip(*rounds, strict=True))
    yield rate_row("extraction by rules", ours, "MiniLM", theirs, at_least=2)


def history_rows(home: Path, quick: bool = False) -> Iterator[Row]:
    """The two sizes take turns, so that they meet the same load."""
    few, many = (30, 300) if quick else (300, 3000)
    with Memory(home, tenant="history") as memory:
        for size in (few, many):
            for number in range(size):
                key = {"key": "mood"} if number % 3 == 0 else {}
                memory.remember(f"Has visited harbour {number}", user=f"knows-{size}", **key)
        memory.sync(timeout=None)

        def remember(user: str, number: int) -> None:
            memory.remember(f"Feels {number % 3}", user=user, key="mood")

        def tell(user: str, number: int) -> None:
            text = f"My locker code is now {1000 + number}."
            memory.append(
                {"user": user, "thread": f"{user}-{number}", "role": "user", "text": text}
            )
            memory.sync(timeout=None)

        for what, work in (("remember()", remember), ("a message, until its fact", tell)):
            taken = [[timed(work, f"knows-{size}", n) for size in (few, many)] for n in range(30)]
            small, large = (1000 * statistics.median(own) for own in zip(*taken, strict=True))
            yield cost_row(f"{what}, among {many:,} facts", large, f"among {few:,}", small, 2)


def _memora(data: Path, quick: bool) -> list[Json]:
    with gzip.open(data / "memora.events.jsonl.gz") as lines:
        events = list(map(json.loads, lines))
    return [event for event in events if not quick or event["user"] == events[0]["user"]]


def _events(user: str, person: Json) -> Iterator[Json]:
    """A person's chats are a week apart, and end a day ago."""
    start = datetime.now(UTC) - timedelta(days=1, weeks=len(person["chats"]))
    for week, chat in enumerate(person["chats"]):
        for turn, line in enumerate(chat.strip().splitlines()):
            role, _, text = line.partition(": ")
            yield {
                "id": f"{week}-{turn}",
                "user": user,
                "thread": f"{user}-{week}",
                "role": _ROLES[role],
                "text": text,
                "time": start + timedelta(weeks=week, seconds=turn),
            }


def _current_facts(home: Path, tenant: str, events: Sequence[Json]) -> dict[str, list[Fact]]:
    with Memory(home, tenant=tenant) as memory:
        for batch in batched(events):
            memory.append(batch)
        memory.sync(timeout=None)
        return {user: memory.facts(user=user) for user in {e["user"] for e in events}}


def _names(fact: Fact, words: str) -> bool:
    return words.lower() in fact.text.lower()


def _share_row(
    what: str, found: Sequence[bool], at_least: float | None = None, at_most: float | None = None
) -> Row:
    share = sum(found) / max(len(found), 1)
    ours = f"{share:.2f} ({sum(found)} of {len(found)})"
    if at_least is not None:
        return Row(what, ours, target=f"≥ {at_least:.2f}", met=share >= at_least)
    if at_most is not None:
        return Row(what, ours, target=f"≤ {at_most:.2f}", met=share <= at_most)
    return Row(what, ours)


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--chats", type=click.Path(exists=True, path_type=Path), multiple=True)
@click.option("--settings", type=click.File("rb"))
@click.option("--misses", "shows_misses", is_flag=True, help="List what was wrong.")
def main(data: Path | None, chats: Sequence[Path], settings, shows_misses: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        if settings:
            (home / "mnemolog.toml").write_text(tomlkit.dumps(tomllib.load(settings)))
        found = [*memora_rows(home, data), *small_talk_rows(home, data)] if data else []
        found += [row for path in chats or CHATS for row in chat_rows(home, path)]
        found += [] if chats else talk_rows(home)
    if shows_misses:
        print(*misses, sep="\n", file=sys.stderr)
    print(table(found))


if __name__ == "__main__":
    main()
