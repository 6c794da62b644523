"""Looks for erased records in every place that can hold one.

It trusts no earlier step and no index: it goes through the bytes themselves. Whatever is sought has
one of the scope's pseudonyms in its head, so only what holds one is decoded.
"""

import asyncio
import functools
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mnemolog.projections.store import rows
from mnemolog.projections.store.repository import Repository
from mnemolog.projections.store.shard import TableVersion
from mnemolog.projections.tables import trailing
from mnemolog.projections.tables.folding import BOOKKEEPING, all_shards, origins_of
from mnemolog.retention.fences import Fences
from mnemolog.retention.mentions import Mentions
from mnemolog.streams.errors import Unavailable
from mnemolog.streams.lazy import cached_property
from mnemolog.streams.log import (
    INGRESS_TOPICS,
    RECORD_TOPICS,
    SPREAD_TOPICS,
    Found,
    Offsets,
    Partition,
)
from mnemolog.streams.needles import Needles
from mnemolog.streams.pseudonyms import Origin
from mnemolog.streams.records import Record, changes

DECODED = ("data", "_indices")
FOLDERS = (*DECODED, "_versions", "_transactions", "_deletions")
"""All that a table has. Any other file in it is removed by a purge."""

_WRITE_IN_PROGRESS_S = 1
_NOTHING = Needles(())
_FOLLOWER_LAG_S = 1.5
"""A follower hears of the latest offset with its next fetch."""


class Sought(NamedTuple):
    fences: Fences
    mentions: Sequence[Mentions]
    holds_on: Callable[[Sequence[Origin]], Collection[str]]

    @property
    def marks(self) -> frozenset[str]:
        """Whatever is sought has one of these."""
        return self.fences.marks | {words.tenant for words in self.mentions}

    def erasures_of(
        self, origins: Sequence[Origin], kind: str, body: Callable[[], Any]
    ) -> set[str]:
        return self.fences.covering(origins) | {
            words.id
            for words in self.mentions
            if words.apply_to(origins) and words.without(kind, own := body()) is not own
        }


class Check:
    """Each method returns what is still to be waited for, or None if it found nothing."""

    def __init__(self, repository: Repository, sought: Sought, patience_s: float) -> None:
        self.read: Counter[str] = Counter()
        self.in_log: list[tuple[Partition, Record]] = []
        """What the last look at the log found."""
        self.held: dict[str, set[str]] = defaultdict(set)
        """By erasure, the holds for whose sake something that was found has been let be."""
        self.awaited = 0
        """How many copies of partitions that look found unready."""
        self.unconfirmed: dict[str, str] = {}
        """The replicas that were away or behind for longer than the patience, with the reason."""
        self._repository = repository
        self._sought = sought
        self._patience_s = patience_s
        self._clean_to: dict[tuple[str, Partition], int] = {}
        self._away_since: dict[str, float] = {}
        self._probes: dict[str, Partition] = {}

    async def log(self, ingress_before: Offsets) -> str | None:
        """Read every replica: each cleans by itself. A later call goes on where this one stops.

        An ingress topic must serve nothing at all from before the given offsets, and the topic of an
        emptied epoch nothing whatever.
        """
        log, self.in_log = self._repository.log, []
        ends, obstacles, away = await log.ends(), [], set[str]()
        replicas = await log.replicas()
        if emptied := [partition for partition in replicas if self._is_emptied(partition)]:
            ends = {**ends, **await log.high_watermarks(*emptied)}
        for partition in sorted(ends, key=lambda partition: partition.topic not in INGRESS_TOPICS):
            if partition.topic not in (*INGRESS_TOPICS, *RECORD_TOPICS):
                continue
            end = (
                ingress_before.get(partition, 0)
                if partition.topic in INGRESS_TOPICS
                else ends[partition]
            )
            for replica in set(replicas.get(partition, ())) - away - self.unconfirmed.keys():
                try:
                    obstacles.append(await self._search(replica, partition, end))
                except Unavailable as error:
                    away.add(replica)
                    obstacles.append(self._note_absence(replica, error))
        self._away_since = {name: at for name, at in self._away_since.items() if name in away}
        self.read["replicas"] = len(self._probes.keys() - self.unconfirmed.keys())
        self.read["door_partitions"] = sum(partition.topic in INGRESS_TOPICS for partition in ends)
        self.awaited = sum(map(bool, obstacles))
        return next(filter(None, obstacles), None)

    async def replicas_answer(self) -> bool:
        """A broker that is paused is deleting no files."""
        answered = True
        for replica in self._probes.keys() - self.unconfirmed.keys():
            try:
                await self._repository.log.search(replica, self._probes[replica], 0, 1, _NOTHING)
            except Unavailable as error:
                self._note_absence(replica, error)
                answered = False
        return answered

    async def views(self) -> str | None:
        """Decode the files themselves: a query would skip deleted rows and old versions."""
        views = self._repository.views
        ours = tuple(f"{shard}-" for shard in all_shards(self._repository.log))
        paths = [path for path in await asyncio.to_thread(views.files) if path.startswith(ours)]
        suspects, decoded = await asyncio.to_thread(self._decode_all, paths)
        if suspects:
            # A file may have been caught half written, or half deleted.
            await asyncio.sleep(_WRITE_IN_PROGRESS_S)
            still_there = set(suspects) & set(await asyncio.to_thread(views.files))
            suspects, _ = await asyncio.to_thread(self._decode_all, sorted(still_there))
        self.read["view_files"], self.read["view_rows"] = len(paths), decoded
        return f"a purge of {suspects[0]}" if suspects else None

    async def redis(self) -> str | None:
        if (hot := self._repository.hot) is None:
            return None
        found = entries = 0
        async for key, records in hot.contents():
            entries += 1
            if self._among(records):
                await hot.drop(key)
                found += 1
        self.read["redis_entries"] = entries
        return "Redis to be read again" if found else None

    @cached_property
    def _needles(self) -> Needles:
        """Made at the first look, by when the scope is known."""
        return Needles([mark.removeprefix("-").encode() for mark in self._sought.marks])

    def _must_go(self, origins: Sequence[Origin], kind: str, body: Callable[[], Any]) -> bool:
        if not (erasures := self._sought.erasures_of(origins, kind, body)):
            return False
        holds = self._sought.holds_on(origins)
        for id in erasures if holds else ():
            self.held[id].update(holds)
        return not holds

    def _among(self, records: Iterable[Record | None]) -> list[Record]:
        return [r for r in records if r and self._must_go(r.origins, r.kind, lambda: r.body)]  # noqa: B023

    def _is_emptied(self, partition: Partition) -> bool:
        return partition.topic in SPREAD_TOPICS and partition.epoch in self._repository.log.emptied

    async def _search(self, replica: str, partition: Partition, end: int) -> str | None:
        is_trimmed = partition.topic in INGRESS_TOPICS or self._is_emptied(partition)
        needles = _NOTHING if is_trimmed else self._needles
        while (start := self._clean_to.get((replica, partition), 0)) < end:
            found = await self._ask(replica, partition, start, end, needles)
            self._probes.setdefault(replica, partition)
            if is_trimmed and found.searched:
                return f"{replica} to trim {partition}"
            if records := self._among(change.record for change in changes(found.entries)):
                self.in_log += [(partition, record) for record in records]
                return f"{replica} to compact {partition}"
            self._clean_to[replica, partition] = found.next
            self.read["log_entries"] += found.searched
        return None

    async def _ask(
        self,
        replica: str,
        partition: Partition,
        start: int,
        end: int,
        needles: Needles,
    ) -> Found:
        deadline = time.monotonic() + _FOLLOWER_LAG_S
        while True:
            try:
                return await self._repository.log.search(replica, partition, start, end, needles)
            except Unavailable:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.1)

    def _note_absence(self, replica: str, error: Unavailable) -> str | None:
        since = self._away_since.setdefault(replica, time.monotonic())
        if time.monotonic() - since < self._patience_s:
            return f"{replica} to answer"
        self.unconfirmed[replica] = str(error)
        return None

    def _decode_all(self, paths: Iterable[str]) -> tuple[list[str], int]:
        session = self._repository.views.session()
        suspects, decoded = [], 0
        for path in paths:
            try:
                count = self._decode(session, path)
            except (OSError, ValueError, RuntimeError, pa.ArrowException, Unavailable):
                count = None
            if count is None:
                suspects.append(path)
            decoded += count or 0
        return suspects, decoded

    def _decode(self, session: Any, path: str) -> int | None:
        """The number of rows in a file, or None if it holds, or might hold, erased content."""
        folder = path.split("/")[1]
        searched = trailing.search_shards(self._repository.log).items()
        search = next((pair for pair in searched if path.startswith(f"{pair[0]}-")), None)
        if folder == "data":
            if search:
                return self._decode_words(session, path, search[1])
            is_index = path.startswith(tuple(f"{topic}-" for topic in RECORD_TOPICS))
            return (self._decode_records if is_index else self._decode_rows)(session, path)
        if folder == "_indices":
            table = session.open_reader(path).read_all().to_table()
            if search:
                shard = self._repository.views.shard(search[0])
                return 0 if _is_of_present_rows(table, shard.latest()) else None
            # The rest hold pseudonyms. One that somebody built over content would keep words.
            if any(pa.types.is_nested(kind) for kind in table.schema.types):
                return None
            return 0 if all(map(_has_no_words, table.columns)) else None
        # These describe versions, in offsets and file names: no commit of ours has a predicate.
        return 0 if folder in FOLDERS else None

    def _decode_records(self, session: Any, path: str) -> int | None:
        columns = rows.BODIES if self._sought.mentions else rows.HEADS
        table = session.open_reader(path, list(columns)).read_all().to_table()
        return (
            None
            if self._among(rows.to_records(self._likely(table, "head").to_batches()))
            else len(table)
        )

    def _decode_rows(self, session: Any, path: str) -> int | None:
        # Activity has no words but names, from which a mention is never removed.
        has_words = self._sought.mentions and not path.startswith(f"{trailing.ACTIVITY}-")
        table = session.open_reader(path, None if has_words else ["origins"]).read_all().to_table()
        content = [n for n in table.column_names if n not in (*BOOKKEEPING, "vector")]
        for row in self._likely(table, "origins").select([*content, "origins"]).to_pylist():
            if self._must_go(origins_of(row.pop("origins")), "", row.copy):
                return None
        return len(table)

    def _decode_words(self, session: Any, path: str, partition: Partition) -> int | None:
        """Hashed words and vectors cannot be read. So a row that may be in scope must stand for a
        record that the index has, in that very version, and the index's own files are decoded."""
        table = session.open_reader(path, ["offset", "timestamp", "marks"]).read_all().to_table()
        marks = table["marks"].combine_chunks()
        is_sought = pc.is_in(marks.flatten(), pa.array(self._sought.marks, pa.string()))
        chosen = marks.value_parent_indices().filter(is_sought).unique()
        likely = table.drop_columns("marks").take(chosen)
        index = self._repository.views.shard(partition)
        return None if index.read(functools.partial(trailing.outdated, likely)) else len(table)

    def _likely(self, table: pa.Table, column: str) -> pa.Table:
        texts = table[column].cast(pa.large_binary()).combine_chunks()
        _, bounds, data = texts.buffers()
        ends = np.frombuffer(bounds, np.int64, len(texts) + 1, 8 * texts.offset)[1:]
        likely = self._needles.parts_holding(data, ends) if len(texts) else []
        chosen = table.take(pa.array(likely, pa.int64()))
        return chosen.filter(chosen[column].is_valid())


def _has_no_words(column: pa.ChunkedArray) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if kind not in (pa.string(), pa.large_string(), pa.string_view()):
        return True
    return not pc.any(pc.match_substring_regex(column.cast(pa.large_string()), "[^0-9a-f]")).as_py()


def _is_of_present_rows(file: pa.Table, version: TableVersion) -> bool:
    """Whether one file of a search index holds nothing but what rows in today's data files gave it.

    A removed row leaves an entry that points into a file that is gone; or, if Lance has renumbered
    the entries, a word that no row has.
    """
    if "_length" in file.column_names:
        return bool(pc.min(file["_length"]).as_py() != 0)
    if "_rowid" not in file.column_names:
        return True
    present = {fragment.fragment_id for fragment in version.dataset.get_fragments()}
    fragments = pc.shift_right(file["_rowid"], pa.scalar(32, pa.uint64())).unique()
    return present.issuperset(fragments.to_pylist())
