"""The columns that a listing filters and sorts by, held in memory as numbers.

A name becomes a keyed hash, so a frame holds no content. Fragments never change but by losing rows,
so only those that are new, or have lost some, are read again.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mnemolog.projections.store.shard import Shard, TableVersion
from mnemolog.streams.pseudonyms import Hasher

Column = NDArray[Any]

_PSEUDONYMS = ("tenant", "group", "owner", "identity", "procedure")
_DIGITS = 15
_POOL = pa.system_memory_pool()
"""Arrow's default pool would keep about 10 MB for each thread that has made a frame."""


def code(pseudonym: str) -> int:
    return int(pseudonym[:_DIGITS], 16)


def name_code(hasher: Hasher, name: str) -> int:
    return code(hasher("listed", name))


def is_in(column: Column, values: Iterable[int] | Column) -> Column:
    """Arrow's hashes, where NumPy's would sort."""
    found: Column = np.asarray(pc.is_in(pa.array(column), pa.array(values, pa.int64())))
    return found


def to_frame(hasher: Hasher, table: pa.Table) -> dict[str, Column]:
    """A missing value is 0."""
    columns = {name: table[name].combine_chunks(_POOL) for name in table.schema.names}
    return {name: _numbers(hasher, name, column) for name, column in columns.items()}


def joined(frames: Sequence[Mapping[str, Column]]) -> dict[str, Column]:
    return {name: np.concatenate([frame[name] for frame in frames]) for name in frames[0]}


async def frame_of(
    hasher: Hasher, shard: Shard, version: TableVersion, schema: pa.Schema
) -> dict[str, Column]:
    """Its rows are in the order that `dataset.take` goes by."""
    if version.dataset is None:
        return to_frame(hasher, schema.empty_table())
    number, _, frame = shard.memo.get(frame_of, (None, None, None))
    if number != version.dataset.version:
        frame = await shard.ask(version, partial(_read, hasher, shard, schema))
    result: dict[str, Column] = frame
    return result


def _read(
    hasher: Hasher, shard: Shard, schema: pa.Schema, version: TableVersion
) -> dict[str, Column]:
    _, known, before = shard.memo.get(frame_of, (None, {}, None))
    parts, places, start = [to_frame(hasher, schema.empty_table())], {}, 0
    for fragment in version.dataset.get_fragments():
        key = (fragment.fragment_id, fragment.metadata.num_deletions)
        if key in known:
            parts.append({name: column[known[key]] for name, column in before.items()})
        else:
            parts.append(to_frame(hasher, fragment.to_table(schema.names)))
        places[key] = slice(start, start := start + len(parts[-1]["tenant"]))
    frame = joined(parts)
    shard.memo[frame_of] = version.dataset.version, places, frame
    return frame


def _numbers(hasher: Hasher, name: str, column: pa.Array) -> Column:
    if name in _PSEUDONYMS:
        digits = _compute(pc.utf8_slice_codeunits, column, 0, _DIGITS)
        column = _compute(pc.binary_join_element_wise, "0x0", digits, "")
    elif pa.types.is_string(column.type):
        names = _compute(pc.dictionary_encode, column)
        codes = [name_code(hasher, own) for own in names.dictionary.to_pylist()]
        column = _compute(pc.take, np.array(codes, np.int64), names.indices)
    return np.asarray(_compute(pc.coalesce, _compute(pc.cast, column, pa.int64()), 0))


def _compute(function: Callable[..., pa.Array], *arguments: object) -> pa.Array:
    return function(*arguments, memory_pool=_POOL)
