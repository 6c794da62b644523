"""LoCoMo's turns on their way to being searchable, and `recall` over them, beside the peers."""

import asyncio
import itertools
import multiprocessing
import time
from collections.abc import Iterator, Sequence
from multiprocessing.synchronize import Event
from pathlib import Path

from bench.data import Json, Labelled, batched
from bench.figures import Row, cost_row, p50_p95_ms, rate_row, timed
from bench.rig import Rig
from mnemolog import Memory
from mnemolog.projections.search.embedder import Embedder
from mnemolog.projections.search.passages import split
from mnemolog.projections.search.settings import EmbedderSettings

_STEADY_PER_S = 20


def rows(rig: Rig) -> Iterator[Row]:
    locomo = rig.locomo
    count = len(locomo.events)
    store, mem0 = rig.peer("PostgresStore", locomo), rig.peer("mem0", locomo)
    alone = count / asyncio.run(_embedding_s(rig, locomo))
    with rig.working_home() as home, Memory(home) as memory:
        for warming in range(20):  # loads the model and creates the tables, as the peers have
            memory.append(_again(locomo.events[warming], warming) | {"user": "someone else"})
        memory.sync()
        memory.recall("warm", user="someone else")
        ours = count / timed(_ingest, memory, locomo)
        what = "messages, from append to searchable"
        yield rate_row(what, ours, "the embedder alone", alone, 0.75)
        yield rate_row(what, ours, "mem0", count / mem0["ingest_s"], 3)
        yield Row(what, f"{ours:,.0f}/s", f"PostgresStore {count / store['ingest_s']:,.0f}/s")

        idle = p50_p95_ms(_recall_s(memory, locomo))
        for name, peer, bound in (("PostgresStore", store, 1), ("mem0", mem0, 0.2)):
            theirs = p50_p95_ms(peer["search_s"])
            for at, cut in enumerate(("p50", "p95")):
                yield cost_row(f"`recall` {cut}, all tiers", idle[at], name, theirs[at], bound)

        commits = 20 if rig.quick else 1000
        waits = [_wait_s(memory, _again(turn, n)) for n, turn in _cycle(locomo, 100, commits)]
        yield Row(
            "one `append`, until `sync` returns",
            "p50 {:.0f} ms, p95 {:.0f} ms".format(*p50_p95_ms(waits)),
        )
        what = (
            f"`recall` p95 after {commits:,} commits, its users adding {_STEADY_PER_S} messages/s"
        )
        yield cost_row(what, _busy_p95_ms(memory, home, locomo), "idle", idle[1], 3)


async def _embedding_s(rig: Rig, labelled: Labelled) -> float:
    embedder = Embedder(EmbedderSettings(**rig.settings.get("embedder", {})))
    await embedder.embed(["loads the model"])
    start = time.perf_counter()
    await embedder.embed([text for event in labelled.events for text in split(event["text"])])
    return time.perf_counter() - start


def _ingest(memory: Memory, labelled: Labelled) -> None:
    for batch in batched(labelled.events):
        memory.append(batch)
    memory.sync(timeout=None)


def _recall_s(memory: Memory, labelled: Labelled) -> list[float]:
    return [timed(memory.recall, one["question"], user=one["user"]) for one in labelled.questions]


def _wait_s(memory: Memory, event: Json) -> float:
    return timed(lambda: memory.sync(memory.append(event).position))


def _again(turn: Json, number: int) -> Json:
    """A turn with a new id and a new text, which no cache has embedded."""
    new = {"id": f"again-{number}", "text": f"{number}. {turn['text']}"}
    return turn | new | {"thread": f"{turn['user']}-again-{number % 16}"}


def _cycle(labelled: Labelled, first: int, count: int) -> Iterator[tuple[int, Json]]:
    """Numbered turns from all over the set, so that every user gets some."""
    events = labelled.events
    return ((n, events[n * 997 % len(events)]) for n in range(first, first + count))


def _busy_p95_ms(memory: Memory, home: Path, labelled: Labelled) -> float:
    processes = multiprocessing.get_context("spawn")
    begun = processes.Event()
    events = [_again(turn, n) for n, turn in _cycle(labelled, 10_000, 5000)]
    writer = processes.Process(target=_write_steadily, args=(home, events, begun))
    writer.start()
    try:
        if not begun.wait(120):
            raise SystemExit("the writer did not start")
        return p50_p95_ms([*_recall_s(memory, labelled), *_recall_s(memory, labelled)])[1]
    finally:
        writer.kill()
        writer.join()


def _write_steadily(home: Path, events: Sequence[Json], begun: Event) -> None:
    with Memory(home) as memory:
        for due, event in zip(itertools.count(time.monotonic(), 1 / _STEADY_PER_S), events):
            time.sleep(max(due - time.monotonic(), 0))
            memory.append(event)
            begun.set()
