"""The log of an embedded home: one SQLite file that any number of processes share."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Self, TypeVar

import orjson
from filelock import FileLock

from mnemolog.streams import forks, times
from mnemolog.streams.errors import Unavailable
from mnemolog.streams.log import (
    INGRESS_TOPICS,
    STATE_TOPICS,
    TOPICS,
    Batch,
    Entry,
    Found,
    Message,
    Offsets,
    Pace,
    Partition,
    holding,
)
from mnemolog.streams.needles import Needles

T = TypeVar("T")

_BUSY_TIMEOUT_S = 60
_BATCH_ENTRIES = 2048
_BATCH_BYTES = 8 * 2**20
_MAX_BYTES = 32 * 2**20

_SCHEMA = """
CREATE TABLE IF NOT EXISTS topics (
    topic TEXT PRIMARY KEY, next INTEGER NOT NULL, latest INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS entries (
    topic TEXT NOT NULL, position INTEGER NOT NULL, timestamp INTEGER NOT NULL,
    key BLOB, headers BLOB, value BLOB, UNIQUE (topic, position)
);
CREATE INDEX IF NOT EXISTS entries_by_key ON entries (topic, key, position);
"""
_COLUMNS = "SELECT position, timestamp, key, value, headers FROM entries"
_IN_RANGE = "WHERE topic = ? AND position >= ? AND position < ?"
_SHORT_RANGE = 512


class SqliteLog:
    """Each topic has one partition. Writes wait on a thread of their own; reads never wait."""

    def __init__(self, path: Path, pace: Pace) -> None:
        self.partition_counts = dict.fromkeys(TOPICS, 1)
        self.epoch = 0
        self.emptied: set[int] = set()
        self.max_bytes: Mapping[str, int] = dict.fromkeys(TOPICS, _MAX_BYTES)
        self.warnings: list[str] = []
        self.lease_s = 0.0
        self.echo: Callable[[Partition, Entry], None] | None = None
        self._path = path
        self.pace = pace
        self._writes = ThreadPoolExecutor(1, "mnemolog-log")
        self._connections: dict[str, sqlite3.Connection] = {}
        # Switching to WAL ignores the busy timeout, so processes that start together take turns.
        with self._using(), FileLock(path.with_suffix(".lock")):
            forks.connected.add(self)
            self._writer.execute("PRAGMA journal_mode = WAL")
            self._writer.executescript(_SCHEMA)

    @classmethod
    async def open(cls, path: Path, pace: Pace) -> Self:
        return await asyncio.to_thread(cls, path, pace)

    async def append(self, messages: Sequence[Message]) -> list[int]:
        return await self._write(lambda: self._append(messages))

    async def ends(self, *wanted: Partition) -> Offsets:
        with self._using():
            ends = dict(self._reader.execute("SELECT topic, next FROM topics"))
        return {Partition(topic, 0): ends.get(topic, 0) for topic in TOPICS}

    async def read(self, partition: Partition, start: int, end: int, prefix: bytes = b"") -> Batch:
        query, arguments = f"{_COLUMNS} {_IN_RANGE}", [partition.topic, start, end]
        if prefix:
            index = "INDEXED BY entries_by_key" if end - start > _SHORT_RANGE else ""
            # Sorting row ids rather than rows keeps large values out of SQLite's sorter.
            query = (
                f"{_COLUMNS} WHERE rowid IN (SELECT rowid FROM entries {index} {_IN_RANGE} "
                "AND key >= ? AND key < ?) ORDER BY rowid"
            )
            arguments += [prefix, prefix + b"\xff"]
        else:
            query += " ORDER BY position"
        entries: list[Entry] = []
        size = 0
        with self._using(), closing(self._reader.execute(query, arguments)) as rows:
            for offset, timestamp, key, value, stored in rows:
                headers = [(n, bytes.fromhex(v)) for n, v in orjson.loads(stored)] if stored else ()
                entries.append(Entry(offset, timestamp, key, value, headers))
                size += len(value or b"")
                if len(entries) == _BATCH_ENTRIES or size > _BATCH_BYTES:
                    return Batch(entries, offset + 1)
        return Batch(entries, end)

    high_watermarks = ends

    async def replicas(self) -> Mapping[Partition, Sequence[str]]:
        return {Partition(topic, 0): [self._path.name] for topic in TOPICS}

    async def search(
        self,
        replica: str,
        partition: Partition,
        start: int,
        end: int,
        needles: Needles,
    ) -> Found:
        entries, reached = await self.read(partition, start, end)
        await asyncio.sleep(0)  # reads never wait, so a long search would hold the loop
        return Found(holding(entries, needles), reached, len(entries))

    async def trim(self, partition: Partition, before: int) -> None:
        await self._write(lambda: self._delete(_IN_RANGE, (partition.topic, 0, before)))

    async def compact(self, *among: Partition) -> None:
        replaced = f"""WHERE topic NOT IN ({", ".join("?" * len(INGRESS_TOPICS))}) AND (
            (value IS NULL AND timestamp < ?)
            OR EXISTS (SELECT 1 FROM entries
                       WHERE topic = old.topic AND key = old.key AND position > old.position))"""
        oldest = times.now() - 1000 * self.pace.tombstones_kept_ms
        await self._write(lambda: self._delete(replaced, (*INGRESS_TOPICS, oldest)))

    async def rest(self) -> None:
        """SQLite compacts only when asked."""

    async def removal_delay_s(self) -> float:
        return 0

    async def close(self) -> None:
        self._writes.shutdown()
        with self._using():
            self.disconnect()

    def disconnect(self) -> None:
        """A child that inherits a connection believes that it holds its parent's file locks. Its
        own connections then take none, and write to a file that the parent deletes on closing."""
        while self._connections:
            self._connections.popitem()[1].close()

    @property
    def _reader(self) -> sqlite3.Connection:
        return self._connection("reader")

    @property
    def _writer(self) -> sqlite3.Connection:
        return self._connection("writer")

    def _connection(self, role: str) -> sqlite3.Connection:
        if role not in self._connections:
            connection = sqlite3.connect(
                self._path, _BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False
            )
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = ON")
            self._connections[role] = connection
        return self._connections[role]

    async def _write(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._writes, self._using()(work))

    def _append(self, messages: Sequence[Message]) -> list[int]:
        with self._writer as database:
            database.execute("BEGIN IMMEDIATE")
            topics = database.execute("SELECT topic, next, latest FROM topics").fetchall()
            ends = {topic: end for topic, end, _ in topics}
            # Fences compare times, so the log's clock must not run backwards.
            timestamp = max([times.now(), *(latest + 1 for _, _, latest in topics)])
            rows = []
            for (topic, _), key, value, headers in messages:
                offset = ends.get(topic, 0)
                ends[topic] = offset + 1
                pairs = [(name, (content or b"").hex()) for name, content in headers]
                stored = orjson.dumps(pairs) if pairs else None
                rows.append((topic, offset, timestamp, key, stored, value))
            database.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)", rows)
            database.executemany(
                "INSERT OR REPLACE INTO topics VALUES (?, ?, ?)",
                [(topic, ends[topic], timestamp) for topic in {row[0] for row in rows}],
            )
        return [row[1] for row in rows]

    def _delete(self, where: str, arguments: Sequence[object]) -> None:
        with self._writer as database:
            database.execute("BEGIN IMMEDIATE")
            topics = database.execute(
                f"DELETE FROM entries AS old {where} RETURNING topic", arguments
            )
            if {topic for (topic,) in topics} - set(STATE_TOPICS):
                database.execute("PRAGMA user_version = 1")  # a rewrite is owed, even after a crash
        if not self._writer.execute("PRAGMA user_version").fetchone()[0]:
            return
        # secure_delete misses the copies that page splits leave behind; a rewrite does not.
        self._writer.execute("VACUUM")
        blocked, *_ = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if blocked:
            raise sqlite3.OperationalError("a reader keeps the write-ahead log from being emptied")
        self._writer.execute("PRAGMA user_version = 0")

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with forks.deferred():
                yield
        except sqlite3.Error as error:
            raise Unavailable(f"the log at {self._path} cannot be used: {error}") from error
