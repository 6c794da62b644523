"""One row for each record: the schema of the tables that index the log."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from mnemolog.streams import collector
from mnemolog.streams.records import Record, decode

VIEW_FORMAT = 1

SCHEMA = pa.schema(
    [
        ("key", pa.string()),
        ("offset", pa.int64()),
        ("timestamp", pa.int64()),
        ("kind", pa.string()),
        ("variant", pa.string()),
        ("group", pa.string()),
        ("identity", pa.string()),
        ("owner", pa.string()),
        ("task", pa.string()),
        ("marks", pa.list_(pa.string())),
        ("size", pa.int64()),
        ("head", pa.large_string()),
        ("body", pa.large_string()),
        # Their embeddings, end to end. LanceDB would force one length on a column named "vectors".
        # Null while they are awaited.
        ("passages", pa.list_(pa.float16())),
    ]
)
INDEXED = ("offset", "group", "identity", "owner", "task")
"""Indexes hold pseudonyms and offsets, never content."""

HEADS = ("key", "offset", "timestamp", "head")
BODIES = (*HEADS, "body")
EVERYTHING = (*BODIES, "passages")

_ATTRIBUTES = frozenset(SCHEMA.names) - {"group", "marks", "size", "body", "passages"}
_NO_VECTORS = np.empty(0, np.float16)


def to_table(records: Sequence[Record]) -> pa.Table:
    vectors = [_NO_VECTORS if record.vectors is None else record.vectors for record in records]
    bounds = np.cumsum([0, *map(len, vectors)], dtype=np.int32)
    columns: dict[str, Any] = {name: [getattr(r, name) for r in records] for name in _ATTRIBUTES}
    columns["group"] = [record.stream for record in records]
    columns["marks"] = [list(record.marks) for record in records]
    columns["size"] = [len(record.head) + len(record.payload) for record in records]
    columns["body"] = [record.payload for record in records]
    awaited = pa.array([record.awaits_vectors for record in records], pa.bool_())
    flat = np.concatenate([_NO_VECTORS, *vectors])
    columns["passages"] = pa.ListArray.from_arrays(bounds, flat, mask=awaited)
    return pa.Table.from_pydict(columns, SCHEMA)


def to_records(batches: Iterable[pa.RecordBatch]) -> list[Record]:
    """Decode rows in log order. Records read without their bodies have empty ones."""
    records = [record for batch in batches for record in _decoded(batch)]
    records.sort(key=attrgetter("offset"))
    return records


@collector.paused()
def _decoded(batch: pa.RecordBatch) -> list[Record]:
    """Vectors are copied, or a few of them would keep the whole page that Lance has read."""
    names = batch.schema.names
    keys, offsets, timestamps = (batch[name].to_pylist() for name in ("key", "offset", "timestamp"))
    bodies = _bytes(batch["body"]) if "body" in names else repeat(b"{}")
    records = list(map(decode, keys, offsets, timestamps, _bytes(batch["head"]), bodies))
    if records and "passages" in names:
        lists = batch["passages"]
        values, bounds = lists.values.to_numpy().copy(), lists.offsets.to_pylist()
        for record, start, end in zip(records, bounds, bounds[1:], strict=False):
            record.vectors = values[start:end] if end > start else None
        for at in np.flatnonzero(lists.is_null()) if lists.null_count else ():
            records[at].awaits_vectors = True
    return records


def _bytes(texts: pa.Array) -> list[bytes]:
    values: list[bytes] = texts.cast(pa.large_binary()).to_pylist()
    return values
