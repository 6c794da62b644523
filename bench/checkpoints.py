"""MnemologSaver on Kafka beside LangGraph's PostgresSaver, both durable on return."""

import operator
import statistics
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool

from bench.figures import Row, timed
from mnemolog import Memory
from mnemolog.langgraph import MnemologSaver

THREADS = 32
_ROUNDS = 3
_TEXT = "Where is order 5512? It was due on Monday, and nobody has called. " * 3


class State(TypedDict):
    messages: Annotated[list[str], operator.add]


def rows(home: Path, postgres: str, quick: bool) -> list[Row]:
    """The two take turns, and each figure is the median of its rounds."""
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    with (
        Memory(home) as memory,
        ConnectionPool(postgres, min_size=THREADS, kwargs=options) as pool,
    ):
        PostgresSaver(pool).setup()
        ours = MnemologSaver(memory)

        # A PostgresSaver holds a lock through each query, so every thread gets one of its own.
        def compare(measure: Callable[[Any, int], float], size: int) -> tuple[float, float]:
            pairs = []
            for _ in range(1 if quick else _ROUNDS):
                own = measure(lambda: ours, 2 if quick else size)
                memory.sync()  # so that the worker takes nothing from the other's turn
                pairs.append((own, measure(lambda: PostgresSaver(pool), 2 if quick else size)))
            own, theirs = map(statistics.median, zip(*pairs, strict=True))
            return own, theirs

        read, their_read = compare(read_ms, 500)
        with Memory(home) as other:
            sides = [(ours, MnemologSaver(other)), (PostgresSaver(pool), PostgresSaver(pool))]
            cold, their_cold = (first_read_ms(*side, 2 if quick else 100) for side in sides)
        put, their_put = compare(put_ms, 200)
        runs, their_runs = compare(runs_a_second, 10)
    return [
        Row(
            "checkpoint read, p50",
            f"{read:.2f} ms",
            f"PostgresSaver {their_read:.2f} ms",
            "no slower",
            read <= their_read,
        ),
        Row(
            "checkpoint read, p50, of a thread new to the process",
            f"{cold:.2f} ms",
            f"PostgresSaver {their_cold:.2f} ms",
            "no slower",
            cold <= their_cold,
        ),
        Row("checkpoint write, p50", f"{put:.2f} ms", f"PostgresSaver {their_put:.2f} ms"),
        Row(
            f"graph runs a second, {THREADS} threads",
            f"{runs:.0f}",
            f"PostgresSaver {their_runs:.0f}",
            "at least as many",
            runs >= their_runs,
        ),
    ]


def read_ms(new_saver: Callable[[], Any], count: int) -> float:
    """The latest checkpoint of a thread that has had ten runs."""
    saver, config = new_saver(), _new_thread()
    graph = _graph(saver)
    for _ in range(10):
        graph.invoke({"messages": [_TEXT]}, config)
    time.sleep(1)  # background work on those writes is no part of a read
    return statistics.median(timed(saver.get_tuple, config) for _ in range(count)) * 1000


def first_read_ms(writer: Any, reader: Any, count: int) -> float:
    """The latest checkpoints of threads of one run, which another client wrote."""
    graph, configs = _graph(writer), [_new_thread() for _ in range(count)]
    for config in configs:
        graph.invoke({"messages": [_TEXT]}, config)
    time.sleep(1)
    return statistics.median(timed(reader.get_tuple, config) for config in configs) * 1000


def put_ms(new_saver: Callable[[], Any], count: int) -> float:
    saver, config, seconds = new_saver(), _new_thread(), []
    for step in range(count):
        versions = {"messages": f"{step:032}.0"}
        checkpoint = empty_checkpoint()
        checkpoint.update(channel_values={"messages": [_TEXT] * 5}, channel_versions=versions)
        start = time.perf_counter()
        config = saver.put(config, checkpoint, {"step": step}, versions)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) * 1000


def runs_a_second(new_saver: Callable[[], Any], runs_each: int) -> float:
    """A run of two nodes makes one read, four checkpoints and three sets of writes."""

    def converse(graph: Any) -> None:
        config = _new_thread()
        for _ in range(runs_each):
            state = graph.invoke({"messages": [_TEXT]}, config)
        if len(state["messages"]) != 3 * runs_each:
            raise RuntimeError("a saver lost state")

    graphs = [_graph(new_saver()) for _ in range(THREADS)]
    with ThreadPoolExecutor(THREADS) as pool:
        return THREADS * runs_each / timed(lambda: list(pool.map(converse, graphs)))


def _graph(saver: Any) -> Any:
    builder = StateGraph(State)
    builder.add_sequence([(name, lambda _: {"messages": [_TEXT]}) for name in ("plan", "answer")])
    return builder.add_edge(START, "plan").compile(checkpointer=saver)


def _new_thread() -> Any:
    return {"configurable": {"thread_id": uuid.uuid4().hex, "checkpoint_ns": "", "user_id": "minh"}}
