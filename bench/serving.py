"""LoCoMo's turns on their way to being searchable, and `recall` over them, beside the peers."""

import contextlib
import itertools
import multiprocessing
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.synchronize import Event
from pathlib import Path

from bench.data import Json, Labelled, batched
from bench.figures import Row, cost_row, p50_p95_ms, rate_row, timed
from bench.rig import PEERS, Peer, Rig
from mnemolog import Memory

_STEADY_PER_S = 20
_INGEST_TARGETS = {"MiniLM": 8, "our embedder": 2}
_RECALL_TARGETS = {"MiniLM": 0.25, "our embedder": 0.7}
_CUTS = ((0, "p50"), (1, "p95"))
_QUESTIONS_IN_A_TURN = 100

_Cuts = tuple[float, float]
_Peers = Mapping[tuple[str, str], Peer]
"""By embedder and name."""


def rows(rig: Rig) -> Iterator[Row]:
    with contextlib.ExitStack() as stack:
        kinds = itertools.product(rig.embedders, PEERS)
        peers = {(e, n): stack.enter_context(rig.peer(n, e, rig.locomo.events)) for e, n in kinds}
        yield from _rows(rig, peers)


def _rows(rig: Rig, peers: _Peers) -> Iterator[Row]:
    locomo = rig.locomo
    count = len(locomo.events)
    with _warm_home(rig) as (_, memory):
        plain = [event | {"extract": False} for event in locomo.events]
        without_facts = count / timed(_ingest, memory, plain)
    what = "messages, from append to searchable"
    for embedder, times_as_fast in _INGEST_TARGETS.items():
        mem0, store = (count / peers[embedder, n].ingest_s for n in ("mem0", "PostgresStore"))
        yield rate_row(what, without_facts, f"mem0 on {embedder}", mem0, times_as_fast)
        yield Row(what, f"{without_facts:,.0f}/s", f"PostgresStore on {embedder} {store:,.0f}/s")

    with _warm_home(rig) as (home, memory):
        with_facts = count / timed(_ingest, memory, locomo.events)
        yield Row(f"{what}, and facts drawn", f"{with_facts:,.0f}/s", "the peers draw none")
        idle, beside = _searches_ms(memory, peers, locomo)
        for (embedder, bound), (at, cut) in itertools.product(_RECALL_TARGETS.items(), _CUTS):
            theirs, name = min((beside[embedder, name][at], name) for name in PEERS)
            faster = f"the faster peer on {embedder}, {name},"
            yield cost_row(f"`recall` {cut}, all tiers", idle[at], faster, theirs, bound)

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


@contextlib.contextmanager
def _warm_home(rig: Rig) -> Iterator[tuple[Path, Memory]]:
    """With its embedder loaded and its tables created, as the peers' are."""
    with rig.working_home() as home, Memory(home) as memory:
        for warming in range(20):
            memory.append(_again(rig.locomo.events[warming], warming) | {"user": "someone else"})
        memory.sync()
        memory.recall("warm", user="someone else")
        yield home, memory


def _ingest(memory: Memory, events: Sequence[Json]) -> None:
    for batch in batched(events):
        memory.append(batch)
    memory.sync(timeout=None)


def _searches_ms(
    memory: Memory, peers: _Peers, labelled: Labelled
) -> tuple[_Cuts, dict[tuple[str, str], _Cuts]]:
    """All take turns, so that none has a slow minute of the machine to itself."""
    ours, theirs = [], defaultdict(list)
    for at in range(0, len(labelled.questions), _QUESTIONS_IN_A_TURN):
        questions = labelled.questions[at : at + _QUESTIONS_IN_A_TURN]
        ours += _recall_s(memory, questions)
        for key, peer in peers.items():
            theirs[key] += [answer.seconds for answer in peer.ask(questions)]
    return p50_p95_ms(ours), {key: p50_p95_ms(own) for key, own in theirs.items()}


def _recall_s(memory: Memory, questions: Sequence[Json]) -> list[float]:
    return [timed(memory.recall, one["question"], user=one["user"]) for one in questions]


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
        return p50_p95_ms(_recall_s(memory, 2 * labelled.questions))[1]
    finally:
        writer.kill()
        writer.join()


def _write_steadily(home: Path, events: Sequence[Json], begun: Event) -> None:
    with Memory(home) as memory:
        for due, event in zip(itertools.count(time.monotonic(), 1 / _STEADY_PER_S), events):
            time.sleep(max(due - time.monotonic(), 0))
            memory.append(event)
            begun.set()
