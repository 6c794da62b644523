"""A shard: the LanceDB table that holds one view of one partition.

Rows, removals and the position move in one commit. Every commit also names one fragment that does
not exist, so Lance refuses the later of two that started from one version. That is the fence
against a worker that wakes after its eviction.
"""

import asyncio
import dataclasses
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

import lance
import orjson
import pyarrow as pa
from lance.commit import CommitConflictError
from lance.fragment import write_fragments

from mnemolog.projections.store import rows
from mnemolog.projections.store.where import Where
from mnemolog.streams import times
from mnemolog.streams.errors import Conflict, Incompatible, MnemologError, Unavailable
from mnemolog.streams.pseudonyms import random_id
from mnemolog.streams.records import Record

T = TypeVar("T")

_STATE = "mnemolog"
_FENCE_FRAGMENT = 2**32 - 2
_READ_ATTEMPTS = 4
_VERSIONS_PER_CLEANUP = 128
_FRAGMENT_ROWS = 8192
_SMALL_FRAGMENTS = 12
_ROWS_AT_ONCE = 2048
_BULKY = frozenset({"head", "body", "passages"})
_UNINDEXED_ROWS = 2 * _FRAGMENT_ROWS
_OLD_VERSIONS_KEPT = timedelta(seconds=30)
_REWRITE_CACHE_BYTES = 16 * 2**20
_LANCE_ERRORS = (OSError, ValueError, RuntimeError, pa.ArrowException)


@dataclasses.dataclass(frozen=True, slots=True)
class ShardState:
    format: int = rows.VIEW_FORMAT
    position: int = 0
    revision: str = ""
    """Changes whenever rows go, so that a reader knows when its copy can merely be extended."""
    current_at: int = 0
    """The shard has missed no tombstone that was written before this time."""
    unpurged_since: int | None = None
    """When rows were first removed whose bytes are still in the files."""
    purge: str = ""
    """The last request for a purge that this shard has carried out."""
    unembedded: int | None = None
    """No row before this offset awaits its vectors."""
    set_aside: int = 0
    """How many records could not be embedded, or streams folded."""
    ledger: int = 0
    """Of a folded table: the revision of the ledger that its rows obey."""
    due: int = times.NEVER
    """Of a folded table: when an expiry may first change a row."""

    @property
    def embedded(self) -> int:
        return self.position if self.unembedded is None else self.unembedded


class TableVersion(NamedTuple):
    state: ShardState
    dataset: Any = None

    def table(
        self, where: Where, columns: Sequence[str], start: int = 0, end: int | None = None
    ) -> pa.Table:
        if self.dataset is None:
            return rows.SCHEMA.empty_table().select(columns)
        parts = list(self._selected(columns, _condition(where, start, end)))
        return pa.concat_tables(parts or [self.dataset.schema.empty_table().select(columns)])

    def records(
        self, where: Where, columns: Sequence[str], start: int = 0, end: int | None = None
    ) -> list[Record]:
        if self.dataset is None:
            return []
        return self._decoded(columns, _condition(where, start, end))

    def records_at(self, offsets: Sequence[int], columns: Sequence[str]) -> list[Record]:
        """Those that are left of some offsets, which are in order."""
        if not offsets:
            return []
        first, last = offsets[0], offsets[-1]
        if self.dataset is None or last - first == len(offsets) - 1:
            return self.records(Where(), columns, first, last + 1)
        listed = f"`offset` IN ({', '.join(map(str, offsets))})"
        return self._decoded(columns, listed)

    def holders(self, identities: Collection[str]) -> dict[str, str]:
        """The key that holds each of these identities, where one does."""
        if not identities:
            return {}
        found = self.table(Where.of("identity", identities), ("identity", "key")).to_pydict()
        return dict(zip(found["identity"], found["key"], strict=True))

    def _decoded(self, columns: Sequence[str], condition: str) -> list[Record]:
        parts = self._selected(columns, condition)
        return rows.to_records(batch for part in parts for batch in part.to_batches())

    def _selected(self, columns: Sequence[str], condition: str) -> Iterator[pa.Table]:
        """In parts, so that a reader who decodes each in turn uses the same memory again."""
        if _BULKY.isdisjoint(columns):
            yield self.dataset.to_table(list(columns), condition)
            return
        # In one query, Lance reads these columns of every row that no index covers yet.
        places = self.dataset.to_table(["_rowoffset"], condition)["_rowoffset"]
        for at in range(0, len(places), _ROWS_AT_ONCE):
            yield self.dataset.take(places[at : at + _ROWS_AT_ONCE].combine_chunks(), list(columns))


def _condition(where: Where, start: int, end: int | None) -> str:
    clauses = where.clauses()
    if start > 0 or not clauses:  # tables of format 1 begin with a row that is no record
        clauses.append(f"`offset` >= {start}")
    if end is not None:
        clauses.append(f"`offset` < {end}")
    return " AND ".join(clauses)


class Shard:
    """All methods but `ask` block. Any thread may read; one at a time may write."""

    def __init__(
        self, root: str, name: str, storage_options: Mapping[str, str], caches: Any = None
    ) -> None:
        """`caches` is the Lance session of its reads, which other shards may share."""
        self.name = name
        self.known = TableVersion(ShardState())
        """The latest snapshot that this process has seen."""
        self.writing = asyncio.Lock()
        """Held by whatever changes the shard: a purge would delete a commit's first files."""
        self.memo: dict[object, Any] = {}
        """What readers have worked out from it. No purge clears it, so it may hold no content."""
        self._uri = f"{root}/{name}.lance"
        self._options = dict(storage_options) or None
        self._caches = caches
        self._cleaned_version = 0

    def read(self, query: Callable[[TableVersion], T], fresh_to: int = times.NEVER) -> T:
        """Query the latest snapshot, or the known one if that has reached `fresh_to`."""
        with self._explained():
            for _ in range(_READ_ATTEMPTS - 1):
                try:
                    known = self.known
                    return query(known if known.state.position >= fresh_to else self._refresh())
                except MnemologError:
                    raise
                except _LANCE_ERRORS:  # most likely a purge has removed the version under us
                    self.known, fresh_to = TableVersion(ShardState()), times.NEVER
            return query(self._refresh())

    async def ask(self, version: TableVersion, query: Callable[[TableVersion], T]) -> T:
        """Query one version, on a thread. Raises Unavailable if a purge has removed it."""
        with self._explained():
            return await asyncio.to_thread(query, version)

    def latest(self) -> TableVersion:
        return self.read(lambda version: version)

    def commit(
        self,
        base: TableVersion,
        state: ShardState,
        added: pa.Table | None = None,
        removed: Where | None = None,
    ) -> TableVersion:
        """Raises Conflict, and changes nothing, if another commit has followed `base`.

        The first commit creates the table, and so needs `added`, though it may be empty.
        """
        with self._explained():
            dataset = base.dataset if base.dataset is not None else self._create(added)
            updated, emptied = _without(dataset, removed)
            operation = lance.LanceOperation.Update(
                removed_fragment_ids=[*emptied, _FENCE_FRAGMENT],
                updated_fragments=updated,
                new_fragments=write_fragments(added, dataset) if added else [],
                fields_modified=[],
            )
            if (updated or emptied) and state.unpurged_since is None:
                state = dataclasses.replace(state, unpurged_since=times.now())
            state = dataclasses.replace(state, revision=state.revision or random_id())
            properties = {_STATE: orjson.dumps(state).decode()}
            transaction = lance.Transaction(
                dataset.version, operation, transaction_properties=properties
            )
            self.known = TableVersion(state, lance.LanceDataset.commit(dataset, transaction))
            return self.known

    def tidy(self) -> None:
        """Merge small fragments and index new rows, once there are enough to slow reads down."""
        dataset = self.latest().dataset
        if dataset is None:
            return
        sizes = [fragment.metadata.physical_rows for fragment in dataset.get_fragments()]
        small = sum(size < _FRAGMENT_ROWS // 2 for size in sizes)
        scattered = small >= _SMALL_FRAGMENTS + len(sizes) // 8
        must_rewrite = scattered or self._unindexed(dataset) >= _UNINDEXED_ROWS
        if not must_rewrite and dataset.version - self._cleaned_version < _VERSIONS_PER_CLEANUP:
            return
        with self._explained():
            if must_rewrite:
                dataset = self._open()
                dataset.optimize.compact_files(target_rows_per_fragment=_FRAGMENT_ROWS)
                if self._unindexed(dataset) >= _UNINDEXED_ROWS:
                    self._index(dataset)
                dataset = self._restate()
            dataset.cleanup_old_versions(older_than=_OLD_VERSIONS_KEPT, delete_unverified=False)
            self._cleaned_version = dataset.version

    def purge(self, request: str) -> None:
        """Remove the bytes of every removed row, of older versions and of abandoned commits."""
        if self.latest().dataset is None:
            return
        with self._explained():
            _drop_deleted_rows(self._open())
            self._restate().cleanup_old_versions(older_than=timedelta(0), delete_unverified=True)
            base = self.latest()
            self.commit(base, dataclasses.replace(base.state, unpurged_since=None, purge=request))

    def rework(self, change: Callable[[Any], object]) -> None:
        """Let Lance make commits of its own that leave the rows as they are, such as an index's."""
        with self._explained():
            change(self._open())
            self._restate()

    def _restate(self) -> Any:
        """Commit the state again: Lance's own commits do not carry it, and cleanup would lose it."""
        base = self.latest()
        return self.commit(base, base.state).dataset

    def _unindexed(self, dataset: Any) -> int:
        with self._explained():
            indexed = [index.num_rows_indexed for index in _btrees(dataset).values()]
            complete = len(indexed) == len(_indexed(dataset))
            return int(dataset.count_rows() - (min(indexed) if complete else 0))

    def _index(self, dataset: Any) -> None:
        if present := _btrees(dataset):
            names = [index.name for index in present.values()]
            dataset.optimize.optimize_indices(num_indices_to_merge=1, index_names=names)
        for column in _indexed(dataset):
            if column not in present:
                dataset.create_scalar_index(column, "BTREE")

    def _open(self, caches: Any = None) -> Any:
        """A rewrite has small caches of its own, which go when it ends."""
        session = caches or lance.Session(_REWRITE_CACHE_BYTES, _REWRITE_CACHE_BYTES)
        return lance.dataset(self._uri, storage_options=self._options, session=session)

    def _create(self, first: pa.Table) -> Any:
        # The same files as LanceDB's own client makes, whose import takes seconds and 90 MB.
        try:
            lance.write_dataset(
                first.schema.empty_table(), self._uri, storage_options=self._options
            )
        except OSError:
            if self._refresh().dataset is None:
                raise
        created = self._refresh()
        if created.state.revision:
            raise Conflict(f"another worker has begun the view {self.name}")
        return created.dataset

    def _refresh(self) -> TableVersion:
        known = self.known
        if known.dataset is None:
            try:
                dataset = self._open(self._caches)
            except ValueError as error:
                if "was not found" not in str(error):
                    raise
                return known
        elif (version := known.dataset.latest_version) == known.dataset.version:
            return known
        else:
            dataset = known.dataset.checkout_version(version)
        self.known = TableVersion(self._state_of(dataset), dataset)
        return self.known

    def _state_of(self, dataset: Any) -> ShardState:
        for version in range(dataset.version, 1, -1):
            transaction = dataset.read_transaction(version)
            if stored := (transaction.transaction_properties or {}).get(_STATE):
                fields = orjson.loads(stored)
                if fields["format"] > rows.VIEW_FORMAT:
                    raise Incompatible(
                        f"the view {self.name} has format {fields['format']}, and this release "
                        f"reads up to {rows.VIEW_FORMAT}; upgrade mnemolog"
                    )
                return ShardState(**fields)
        return ShardState()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except MnemologError:
            raise
        except CommitConflictError as error:
            raise Conflict(f"another worker has written to the view {self.name}") from error
        except _LANCE_ERRORS as error:
            raise Unavailable(f"the view at {self._uri} cannot be used: {error}") from error


def new_caches() -> Any:
    """For most of what a fleet search over a million events reads. A worker fills it too."""
    return lance.Session(index_cache_size_bytes=56 * 2**20, metadata_cache_size_bytes=16 * 2**20)


def compact(dataset: Any, leaving: Sequence[int] = ()) -> None:
    """By default Lance rewrites a fragment only once a tenth of it has been deleted."""
    dataset.optimize.compact_files(
        target_rows_per_fragment=_FRAGMENT_ROWS,
        materialize_deletions_threshold=0.0,
        excluded_fragment_ids=list(leaving),
    )


def _drop_deleted_rows(dataset: Any) -> None:
    """And merge nothing, so that the cost follows what was removed."""
    fragments = [fragment.metadata for fragment in dataset.get_fragments()]
    compact(dataset, [fragment.id for fragment in fragments if fragment.deletion_file is None])


def _indexed(dataset: Any) -> list[str]:
    return [column for column in rows.INDEXED if column in dataset.schema.names]


def _btrees(dataset: Any) -> dict[str, Any]:
    """By column."""
    indexes = {index.field_names[0]: index for index in dataset.describe_indices()}
    return {column: indexes[column] for column in rows.INDEXED if column in indexes}


def _without(dataset: Any, where: Where | None) -> tuple[list[Any], list[int]]:
    """Write deletion files. Returns the fragments that changed, and the ids of those now empty."""
    updated: list[Any] = []
    emptied: list[int] = []
    if where is None:
        return updated, emptied
    found = dataset.to_table(
        columns=[], filter=" AND ".join(where.clauses()), with_row_address=True
    )
    by_fragment = defaultdict(list)
    for address in found["_rowaddr"].to_pylist():
        by_fragment[address >> 32].append(address & 0xFFFFFFFF)
    for fragment_id, offsets in by_fragment.items():
        if (metadata := dataset.get_fragment(fragment_id).delete_rows(offsets)) is None:
            emptied.append(fragment_id)
        else:
            updated.append(metadata)
    return updated, emptied
