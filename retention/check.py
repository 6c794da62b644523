"""Looks for erased records in every place that can hold one. It trusts no earlier step."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa

from mnemolog.projections.store import rows
from mnemolog.retention.gate import Gate
from mnemolog.streams.log import DOORS, RECORD_TOPICS, Offsets, Partition, batches, partitions
from mnemolog.streams.records import Record, changes

DECODED = ("data", "_indices")
FOLDERS = (*DECODED, "_versions", "_transactions", "_deletions")
"""All that a table has. Any other file in it is removed by a purge."""

_LABEL = re.compile(r"[0-9a-f]*")
_WRITE_IN_PROGRESS_S = 1


class Check:
    """Each method returns what is still to be waited for, or None if it found nothing."""

    def __init__(self, gate: Gate, is_erased: Callable[[Record], bool]) -> None:
        self.read: Counter[str] = Counter()
        self._gate = gate
        self._is_erased = is_erased
        self._clean_to: dict[Partition, int] = {}

    async def log(self) -> str | None:
        """Read every record that the log still serves. A later call goes on where this one stops."""
        log = self._gate.log
        ends = await log.ends()
        for partition in partitions(log, *RECORD_TOPICS):
            start = self._clean_to.get(partition, 0)
            async for batch in batches(log, partition, start, ends[partition]):
                if self._any_erased(change.record for change in changes(batch.entries)):
                    return f"the log to compact {partition}"
                self._clean_to[partition] = batch.next
                self.read["log_entries"] += len(batch.entries)
        return None

    async def doors(self, before: Offsets) -> str | None:
        """A door must serve nothing at all from before the erasure began."""
        log = self._gate.log
        for door in partitions(log, *DOORS):
            async for batch in batches(log, door, 0, before[door]):
                if batch.entries:
                    return f"the log to trim {door}"
        self.read["door_partitions"] = len(partitions(log, *DOORS))
        return None

    async def views(self) -> str | None:
        """Decode the files themselves: a query would skip deleted rows and old versions."""
        views = self._gate.stores.views
        ours = tuple(f"{p}-" for p in partitions(self._gate.log, *RECORD_TOPICS))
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
        if (hot := self._gate.stores.hot) is None:
            return None
        found = entries = 0
        async for key, records in hot.contents():
            entries += 1
            if self._any_erased(records):
                await hot.drop(key)
                found += 1
        self.read["redis_entries"] = entries
        return "Redis to be read again" if found else None

    def _decode_all(self, paths: Iterable[str]) -> tuple[list[str], int]:
        session = self._gate.stores.views.session()
        suspects, decoded = [], 0
        for path in paths:
            try:
                count = self._decode(session, path)
            except (OSError, ValueError, RuntimeError, pa.ArrowException):
                count = None
            if count is None:
                suspects.append(path)
            decoded += count or 0
        return suspects, decoded

    def _decode(self, session: Any, path: str) -> int | None:
        """The number of records in a file, or None if it holds, or might hold, erased content."""
        folder = path.split("/")[1]
        if folder == "data":
            table = session.open_reader(path, list(rows.HEADS)).read_all().to_table()
            records = rows.to_records(table.filter(table["key"].is_valid()))
            return None if self._any_erased(records) else len(records)
        if folder == "_indices":
            # Ours hold labels. One that somebody built over content would keep words.
            table = session.open_reader(path).read_all().to_table()
            values = (value for column in table.columns for value in column.unique().to_pylist())
            texts = (value for value in values if isinstance(value, str))
            return 0 if all(map(_LABEL.fullmatch, texts)) else None
        # These describe versions, in offsets and file names: no commit of ours has a predicate.
        return 0 if folder in FOLDERS else None

    def _any_erased(self, records: Iterable[Record | None]) -> bool:
        return any(record and self._is_erased(record) for record in records)
