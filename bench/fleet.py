"""Listings and fleet search at ten times the events: 1,000 a user, and a run in each thread of 20.

A worker takes in the first 10,000 events. The rest are copies of their rows.
"""

import multiprocessing
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.copies import Copier, trail
from bench.data import Json, chatter
from bench.figures import Row, cost_row
from bench.fleet_client import REPEATS, Stage, ask
from bench.rig import Rig, worker
from mnemolog import Memory
from mnemolog.home import Home

_PER_USER, _PER_THREAD = 1000, 20
_ORIGINALS = 10_000
_TOOLS = ("find_order", "refund", "track_parcel", "change_address")
_USERS = [f"a{n:023}" for n in range(_ORIGINALS // _PER_USER)]
_THREADS = [f"b{n:023}" for n in range(_ORIGINALS // _PER_THREAD)]
_PAGES = {
    **{what: {"what": what} for what in ("threads", "runs", "users", "agents", "tenants", "days")},
    "threads with a failure": {"success": False},
    "one user's threads": {"user": _USERS[7]},
    "threads, far back": {"until": "2025-01-01T02:00:00Z"},
}


def rows(rig: Rig) -> Iterator[Row]:
    small = max(0 if rig.quick else rig.events // 10 // _ORIGINALS, 1) * _ORIGINALS
    large, home = 10 * small, rig.new_home()
    words = [word for event in rig.locomo.events for word in event["text"].split()]
    with worker(home), Memory(home) as memory:
        memory.append(
            list(map(_in_a_task, range(_ORIGINALS), chatter(words, range(_ORIGINALS), range(1))))
        )
        memory.sync(timeout=None)
    with Memory(home) as memory:
        copier = Copier(_on_home(memory, trail), _USERS, _THREADS)
        before, after = (_stage(rig, home, memory, copier, size) for size in (small, large))
    at, then = f"at {large:,} events", f"at {small:,}:"
    for name, ms in after.pages_ms.items():
        yield cost_row(f"a page of {name}, p50 {at}", ms, then, before.pages_ms[name], 2)
    yield Row(
        f"a process's first page of threads {at}",
        f"{after.first_page_ms:,.0f} ms",
        f"{then} {before.first_page_ms:,.0f} ms",
    )
    for name, ms in after.searches_ms.items():
        yield cost_row(f"fleet search{name}, p50 {at}", ms, then, before.searches_ms[name], 3)
    yield Row(
        f"the client's peak memory {at}",
        f"{after.client_mb:,.0f} MB",
        f"{then} {before.client_mb:,.0f} MB",
        "under 500 MB",
        after.client_mb < 500,
    )


def _on_home(memory: Memory, work: Callable[[Home], Awaitable[None]]) -> Home:
    home = memory._engine.wait(memory._engine.backend())._home
    memory._engine.wait(work(home))
    return home


def _stage(rig: Rig, home: Path, memory: Memory, copier: Copier, events: int) -> Stage:
    copier.grow_to(events // _ORIGINALS)
    _on_home(memory, trail)
    (tenant,), (day,) = memory.browse("tenants").rows, memory.browse("days").rows
    counts = (
        tenant["events"],
        tenant["threads"],
        day["runs"],
        memory.table("users").read_all().num_rows,
    )
    if counts != (events, events // _PER_THREAD, events // _PER_THREAD, events // _PER_USER):
        raise SystemExit(f"the home lists {counts} events, threads, runs and users")
    # A partition of few facts has no search view, and is scanned only as far as the log goes.
    for tier in ("episodic", "semantic") if events >= rig.events else ("episodic",):
        hits = memory.recall("like painting", everyone=True, tiers=[tier])
        if len(hits) < 10 or (events > _ORIGINALS and {hit.user for hit in hits} <= {*_USERS}):
            raise SystemExit(f"a search of the {tier} tier does not reach the copies")
    queries = [one["question"] for one in rig.locomo.questions[: 4 * REPEATS : 4]]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as client:
        return client.submit(ask, home, _PAGES, queries).result()


def _in_a_task(number: int, message: Json) -> Json:
    """Each thread ends with a call, its result and an outcome. Every fifth begins with a fact."""
    thread, place = divmod(number, _PER_THREAD)
    event = {"id": message["id"], "time": message["time"], "thread": _THREADS[thread]}
    event["user"] = _USERS[thread // 5 % len(_USERS)]
    event["agent"], call = f"agent-{thread % 8}", {"tool": _TOOLS[thread % 4], "call_id": "c"}
    match _PER_THREAD - place:
        case 3:
            return event | {"type": "tool_call", "data": call | {"arguments": {"order": thread}}}
        case 2:
            return event | {"type": "tool_result", "data": call | {"result": "done"}}
        case 1:
            return event | {"type": "task_finished", "data": {"success": thread % 7 > 0}}
    if place == 0 and thread % 5 == 0:
        return event | {"role": "user", "text": f"I like {max(message['text'].split(), key=len)}."}
    return message | event
