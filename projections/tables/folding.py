"""Which streams of a typed table are out of date, and what their rows should be.

The processor and a reader ask the same questions here, so they cannot differ.
"""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from mnemolog.projections.projection import TIME, Row, Table
from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.registry import TABLES
from mnemolog.projections.revisions import merged
from mnemolog.projections.store import rows
from mnemolog.projections.store.repository import Repository
from mnemolog.projections.store.scans import scan
from mnemolog.projections.store.shard import ShardState, TableVersion
from mnemolog.projections.store.snapshot import ReadSnapshot
from mnemolog.projections.store.where import Where
from mnemolog.projections.tables.trailing import trailing_shards
from mnemolog.streams.errors import describe
from mnemolog.streams.log import RECORD_TOPICS, Entry, Log, Partition, partitions
from mnemolog.streams.pseudonyms import Origin
from mnemolog.streams.records import changes, stream_of
from mnemolog.streams.times import NEVER, now

logger = logging.getLogger(__name__)

BOOKKEEPING = {
    "tenant": pa.string(),
    "owner": pa.string(),
    "group": pa.string(),
    "row_id": pa.string(),
    "identity": pa.string(),
    "origins": pa.large_string(),
    "refold_at": TIME,
}
"""Pseudonyms and times. `identity` is that of the row's first source. `refold_at` is the stream's
next expiry, and stands on one of its rows."""


def shard_for(table: Table, partition: Partition) -> Partition:
    return Partition(table.name, partition.number)


def all_shards(log: Log) -> list[Partition]:
    """Of the indexes, the typed tables and the trailing views."""
    typed = (shard_for(t, p) for t in TABLES.values() for p in partitions(log, t.topic))
    return [*partitions(log, *RECORD_TOPICS), *typed, *trailing_shards(log)]


def is_outdated(state: ShardState, ledger: int) -> bool:
    return state.ledger < ledger or state.due <= now()


def touched_streams(table: Table, entries: Iterable[Entry]) -> tuple[set[str], set[str]]:
    """Those that gained a record of the table's, and those that lost a record of any kind.

    The second matter only if they have rows.
    """
    gained, lost = set(), set()
    for key, record in changes(entries):
        if record is None:
            lost.add(stream_of(key))
        elif record.kind in table.kinds:
            gained.add(record.stream)
    return gained, lost - gained


async def hidden_streams(
    repository: Repository,
    snapshot: ReadSnapshot,
    table: Table,
    partition: Partition,
    state: ShardState,
) -> set[str]:
    """Those that an erasure, a new policy or an expiry has changed since the table's last commit."""
    streams: set[str] = set()
    marks = repository.hidden.marks_since(state.ledger) if state.position else frozenset()
    if marks is None or marks:
        where = Where.of("kind", table.kinds) & (Where.of("marks", marks) if marks else Where())
        log, views, end = repository.log, repository.views, snapshot.ends[partition]
        async for chunk in scan(log, views, partition, where, 0, end, rows.HEADS):
            streams.update(record.stream for record in chunk.records)
    if state.due <= snapshot.now:
        query = partial(streams_due, snapshot.now)
        streams |= await repository.views.read(shard_for(table, partition), query, NEVER)
    return streams


def streams_due(instant: int, version: TableVersion) -> set[str]:
    """Those of which a record has expired by then."""
    if version.dataset is None:
        return set()
    is_due = pc.field("refold_at") <= pa.scalar(instant, TIME)
    return set(version.dataset.to_table(["group"], filter=is_due)["group"].to_pylist())


def next_due(version: TableVersion, added: pa.Table, removed: Collection[str]) -> int:
    """The table's first `refold_at` after a change. It may be early, and then costs one more look."""
    due = version.state.due
    if due <= now() and version.dataset is not None:
        stored = version.dataset.to_table(["row_id", "refold_at"], filter="refold_at IS NOT NULL")
        is_left = pc.invert(pc.is_in(stored["row_id"], pa.array(removed, pa.string())))
        due = _earliest(stored.filter(is_left))
    return min(due, _earliest(added))


def _earliest(found: pa.Table) -> int:
    instant: int | None = pc.min(found["refold_at"].cast(pa.int64())).as_py()
    return NEVER if instant is None else instant


def rows_of(table: Table, records: RecordSet) -> list[Row] | None:
    """None if the fold fails: whatever one stream holds, the others go on."""
    try:
        return list({row.id: row for row in table.rows(records)}.values())
    except Exception as error:
        logger.error("a stream has no rows in %s: %s", table.name, describe(error))
        return None


async def load(
    snapshot: ReadSnapshot, table: Table, streams: Collection[str]
) -> dict[str, RecordSet]:
    if not table.needs_vectors:
        return await snapshot.streams(table.topic, streams)
    return {g: await snapshot.indexed(table.topic, Where.of("group", g)) for g in streams}


def to_arrow(table: Table, found: Sequence[Row]) -> pa.Table:
    columns = {name: [row.values[name] for row in found] for name in table.columns}
    return pa.table(columns, pa.schema(table.columns))


def to_stored(table: Table, found: Mapping[str, Row], refold_at: Mapping[str, int]) -> pa.Table:
    """Both by row id."""
    stored = to_arrow(table, [*found.values()])
    kept: dict[str, list[object]] = {name: [] for name in BOOKKEEPING}
    for id, row in found.items():
        origins = merged(origin for record in row.sources for origin in record.origins)
        place = (origins[0].tenant, row.owner, stream_of(id), id, row.sources[0].identity)
        own = (*place, as_written(origins), refold_at.get(id))
        for name, value in zip(BOOKKEEPING, own, strict=True):
            kept[name].append(value)
    for name, kind in BOOKKEEPING.items():
        stored = stored.append_column(name, pa.array(kept[name], kind))
    return stored


def as_written(origins: Iterable[Origin]) -> bytes:
    return msgspec.json.encode(list(origins))


def origins_of(written: str) -> tuple[Origin, ...]:
    return msgspec.json.decode(written, type=tuple[Origin, ...])
