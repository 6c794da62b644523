"""Runs one peer, in the peers' own environment. It answers each line of JSON with another.

The first line is a task, whose events it takes in. Each later one is a list of questions.

Both get the task's embedder on every core, the speaker's name in the text (which they need: without
it they recall far less), and exact search within a user, which an HNSW index would only make worse.
"""

import asyncio
import json
import logging
import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any

import numpy as np
import psycopg

from mnemolog.projections.search import encoders
from mnemolog.projections.search.settings import EmbedderSettings
from mnemolog.projections.search.static import token_vectors

Json = dict[str, Any]
Embed = Callable[[str], list[float]]


def _text(event: Json) -> str:
    return f"{event['name']}: {event['text']}" if event.get("name") else event["text"]


class PostgresStore:
    def __init__(self, url: str, embed: Embed) -> None:
        from langgraph.store.postgres import PostgresStore as Store
        from psycopg.rows import dict_row
        from psycopg_pool import ConnectionPool

        options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
        index = {
            "dims": len(embed("size")),
            "embed": lambda texts: list(map(embed, texts)),
            "fields": ["text"],
            "ann_index_config": {"kind": "flat"},
        }
        self._store = Store(ConnectionPool(url, kwargs=options, open=True), index=index)
        self._store.setup()

    def add(self, user: str, events: list[Json]) -> None:
        from langgraph.store.base import PutOp

        self._store.batch([PutOp((user,), e["id"], {"text": _text(e)}) for e in events])

    def search(self, user: str, query: str) -> list[str]:
        return [item.key for item in self._store.search((user,), query=query, limit=10)]


class Mem0:
    def __init__(self, url: str, embed: Embed) -> None:
        from mem0 import Memory

        # Neither client is ever called: `infer` is off, and the embedder is replaced.
        unused = {"api_key": "unused", "openai_base_url": "http://127.0.0.1:1"}
        store = {
            "connection_string": url,
            "embedding_model_dims": len(embed("size")),
            "hnsw": False,
        }
        self._memory = Memory.from_config(
            {
                "vector_store": {"provider": "pgvector", "config": store},
                "llm": {"provider": "openai", "config": unused},
                "embedder": {"provider": "openai", "config": unused},
            }
        )
        self._memory.embedding_model.embed = lambda text, *_, **__: embed(text)
        self._memory.search("creates the table", filters={"user_id": "nobody"})
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("CREATE INDEX ON mem0 ((payload->>'user_id'))")
        self._ids: dict[str, str] = {}

    def add(self, user: str, events: list[Json]) -> None:
        messages = [{"role": event["role"], "content": _text(event)} for event in events]
        added = self._memory.add(messages, user_id=user, infer=False)["results"]
        self._ids |= {one["id"]: event["id"] for one, event in zip(added, events, strict=True)}

    def search(self, user: str, query: str) -> list[str]:
        found = self._memory.search(query, filters={"user_id": user}, top_k=10, threshold=0)
        return [self._ids[one["id"]] for one in found["results"]]


def _embedder(settings: EmbedderSettings) -> Embed:
    if settings.is_static:
        return lambda text: token_vectors().embed([text])[0].tolist()
    encoder = asyncio.run(encoders.load(settings.model, settings.file, settings.timeout))

    def embed(text: str) -> list[float]:
        mean = encoder.run(text).mean(axis=0)
        return (mean / np.linalg.norm(mean)).tolist()

    return embed


def serve(name: str, lines: Iterator[Any]) -> Iterator[object]:
    task = next(lines)
    database = f"peer_{secrets.token_hex(4)}"
    with psycopg.connect(task["postgres"], autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {database}")
    url = f"{task['postgres'].rpartition('/')[0]}/{database}"
    kind = {"PostgresStore": PostgresStore, "mem0": Mem0}[name]
    peer = kind(url, _embedder(EmbedderSettings(**task["embedder"])))
    threads = [
        (user, list(events))
        for (user, _), events in groupby(task["events"], lambda e: (e["user"], e["thread"]))
    ]
    start = time.perf_counter()
    with ThreadPoolExecutor(2 * (os.cpu_count() or 1)) as pool:
        list(pool.map(lambda thread: peer.add(*thread), threads))
    ingest_s = time.perf_counter() - start
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("VACUUM ANALYZE")
    yield ingest_s
    for questions in lines:
        answers = []
        for question in questions:
            start = time.perf_counter()
            hits = peer.search(question["user"], question["question"])
            answers.append((hits, time.perf_counter() - start))
        yield answers


if __name__ == "__main__":
    os.environ.update(MEM0_TELEMETRY="False", LANGSMITH_TRACING="false")
    logging.getLogger("mem0").setLevel(logging.ERROR)
    out, sys.stdout = sys.stdout, sys.stderr  # whatever a library prints is no answer
    for answer in serve(sys.argv[1], map(json.loads, sys.stdin)):
        print(json.dumps(answer), file=out, flush=True)
