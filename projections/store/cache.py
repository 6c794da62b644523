"""The one place where a process keeps records between reads. Folds hang on them, and go with them."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from cachetools import TTLCache

from mnemolog.streams.records import Record

_CAPACITY_BYTES = 2**30
_PASSING_BYTES = 2**22
"""For what is read in passing, or searches of a fleet would in time hold all of its users."""


class _Held(NamedTuple):
    value: Any
    size: int
    records: Sequence[Record] | None


class _Part(TTLCache[Hashable, _Held]):
    def __init__(self, capacity: int, lifetime_s: float) -> None:
        super().__init__(capacity, lifetime_s, getsizeof=lambda held: held.size)

    def popitem(self) -> tuple[Hashable, _Held]:
        """Makes room."""
        key, held = super().popitem()
        _drop_folds(held)
        return key, held


class Cache:
    def __init__(self, lifetime_s: float) -> None:
        self.epoch = 0
        """A read passes the epoch in which it began to `put`, so it cannot undo an eviction."""
        self._held = _Part(_CAPACITY_BYTES, lifetime_s)
        self._passing = _Part(_PASSING_BYTES, lifetime_s)

    def get(self, key: Hashable) -> Any:
        try:
            return self._held[key].value  # its `get` looks a key up twice
        except KeyError:
            passing = self._passing.get(key)
            return passing and passing.value

    def put(
        self,
        epoch: int,
        key: Hashable,
        value: object,
        size: int,
        records: Sequence[Record] | None,
        *,
        in_passing: bool = False,
    ) -> None:
        """`records` are those that the value holds, or None if it may hold anybody's."""
        part = self._passing if in_passing and key not in self._held else self._held
        if epoch == self.epoch and size <= part.maxsize:
            self._passing.pop(key, None)
            part[key] = _Held(value, size, records)

    def evict(self, marks: frozenset[str]) -> None:
        """Drop whatever holds a record with one of these marks."""
        self.epoch += 1
        for part in (self._held, self._passing):
            for key in list(part):
                held = part.get(key)
                if held and (held.records is None or any_marked(held.records, marks)):
                    part.pop(key, None)
                    _drop_folds(held)

    def expire(self) -> None:
        self._held.expire()
        self._passing.expire()


def _drop_folds(held: _Held) -> None:
    """Another entry may share a record, and folds that refer to their record outlive both."""
    for record in held.records or ():
        record.memo.clear()


def any_marked(records: Sequence[Record], marks: frozenset[str]) -> bool:
    return bool(marks) and not all(marks.isdisjoint(record.marks) for record in records)
