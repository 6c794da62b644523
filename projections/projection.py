"""What a projection declares, and what it is given to work with.

Storage, erasure, expiry, rebuilds and backups handle records of every kind alike. A projection
adds only meaning: what to embed, how to search, what is superseded, and what follows from what.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Protocol, TypeVar

from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.search.corpus import Corpus
from mnemolog.projections.search.embedder import Vectors
from mnemolog.projections.store.where import Where
from mnemolog.streams.labels import Hasher, Labels
from mnemolog.streams.log import MEMORIES
from mnemolog.streams.records import Draft, Record
from mnemolog.streams.values import MAX_BYTES

if TYPE_CHECKING:
    from mnemolog.projections.settings import ProjectionSettings

T = TypeVar("T")

Tier = Literal["thread", "episodic", "semantic", "procedural", "dead_letters", "ledger"]


class Reader(Protocol):
    """One look at a home. It shows nothing that is erased or expired, and no write that lost."""

    now: int

    async def group(self, topic: str, group: str) -> RecordSet:
        """A group's records in log order, with every acknowledged write and without vectors."""

    async def find(self, topic: str, where: Where) -> RecordSet:
        """The same for any selection. It is not cached, and asks every partition."""

    async def indexed(self, topic: str, where: Where) -> RecordSet:
        """The selected records that have reached the views, with their vectors."""


@dataclass(frozen=True)
class Scope:
    """Whose memory a search may read, and what it asks."""

    labels: Labels
    user: str | None = None
    agent: str | None = None
    thread: str | None = None
    as_of: int | None = None
    query: str = ""
    vector: Vectors | None = field(default=None, compare=False)

    @cached_property
    def filters(self) -> frozenset[str]:
        """The marks that a hit must have, apart from its owner's."""
        named = (("agent", self.agent), ("thread", self.thread))
        return frozenset(self.labels(field, name) for field, name in named if name is not None)

    async def owners(self, reader: Reader) -> list[str]:
        """The owners whose memories are searched."""
        if self.user is None and self.filters:
            found = await reader.indexed(MEMORIES, Where.of("marks", self.filters))
            return sorted({record.owner for record in found if record.owner})
        return [self.labels.owner(user) for user in dict.fromkeys((self.user, None))]


class Workbench(Protocol):
    """What a deriver may use."""

    @property
    def hasher(self) -> Hasher: ...

    @property
    def settings(self) -> "ProjectionSettings": ...

    async def part(self, opener: "Callable[[Workbench], AbstractAsyncContextManager[T]]") -> T:
        """What a module-level function opens: once for the home, and closed with it."""

    async def embed(self, texts: Sequence[str]) -> Vectors: ...

    async def look(self) -> Reader: ...

    async def write(self, drafts: Sequence[Draft]) -> object:
        """Append, leaving out whatever rests on an erased source."""

    async def write_if(self, draft: Draft) -> bool:
        """Append a conditional write, and say whether it won."""

    async def settle(self, topic: str) -> None:
        """Wait until the topic's views hold everything sent so far, through the inbox too."""


@dataclass(frozen=True, kw_only=True)
class Deriver:
    """Follows a view and appends what it concludes, so that a rebuild has nothing to decide.

    `derive` gets a partition's new records in order, with their vectors. It may get them twice, so
    the identities of its drafts must follow from their sources. If it raises, it gets them again
    later, and nothing else waits for it but `sync`.
    """

    name: str
    topic: str
    where: Where
    derive: Callable[[Sequence[Record], Workbench], Awaitable[None]]
    max_records: int = 2048
    """How much work one failure repeats."""


@dataclass(frozen=True, kw_only=True)
class Projection:
    kinds: tuple[str, ...]
    """Stable names, which the log keeps for ever."""
    topic: str
    tier: Tier
    max_bytes: int = MAX_BYTES
    passages: Callable[[Record], Sequence[str]] = lambda record: ()
    """The texts to embed for a record."""
    search: Callable[[Reader, Scope], Awaitable[Iterable[Corpus]]] | None = None
    """What `recall` searches in this tier."""
    superseded: Callable[[RecordSet], Mapping[str, int]] | None = None
    """For a group: the keys of its closed records, and when each closing was appended."""
    spent: Callable[[RecordSet], Iterable[Record]] | None = None
    """For a group: the records that no read needs any more. The sweep removes them."""
    on_expiry: Callable[[Record], Draft | None] = lambda record: None
    """Remains without content, for a record whose effect on others must outlast it."""
    derivers: tuple[Deriver, ...] = ()
