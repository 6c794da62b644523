"""What a projection declares, and what it is given to work with.

Storage, erasure, expiry, rebuilds and backups handle records of every kind alike. A projection
adds only meaning: what to embed, how to search, what is superseded, and what follows from what.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

import orjson
import pyarrow as pa

from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.search.corpus import Corpus
from mnemolog.projections.search.embedder import Vectors
from mnemolog.projections.store.where import Where
from mnemolog.streams.lazy import cached_property
from mnemolog.streams.log import MEMORIES, TOPICS
from mnemolog.streams.pseudonyms import Hasher, Pseudonyms
from mnemolog.streams.records import Draft, Record
from mnemolog.streams.values import MAX_BYTES

if TYPE_CHECKING:
    from mnemolog.projections.settings import ProjectionSettings

T = TypeVar("T")

Tier = Literal["thread", "episodic", "semantic", "procedural", "dead_letters", "ledger"]

TIME = pa.timestamp("us", "UTC")
TEXTS = pa.list_(pa.string())


class Reader(Protocol):
    """One look at a home. It shows nothing that is erased or expired, and no write that lost."""

    now: int

    async def stream(self, topic: str, stream: str) -> RecordSet:
        """A stream's records in log order, with every acknowledged write and without vectors."""

    async def find(self, topic: str, where: Where) -> RecordSet:
        """The same for any selection. It is not cached, and asks every partition."""

    async def indexed(self, topic: str, where: Where, *, in_passing: bool = False) -> RecordSet:
        """The selected records with their vectors: those in the views, and often later ones.

        What is read in passing is unlikely to be wanted again, and little of it is kept.
        """

    def time_left(self, record: Record) -> int:
        """Until it expires, unless it is superseded first."""


@dataclass(frozen=True)
class Scope:
    """Whose memory a search may read, and what it asks."""

    pseudonyms: Pseudonyms
    user: str | None = None
    agent: str | None = None
    thread: str | None = None
    as_of: int | None = None
    query: str = ""
    vector: Vectors | None = field(default=None, compare=False)
    among: tuple[str, ...] | None = None
    """The owners that a fleet search has picked."""

    @cached_property
    def filters(self) -> frozenset[str]:
        """The marks that a hit must have, apart from its owner's."""
        named = (("agent", self.agent), ("thread", self.thread))
        return frozenset(self.pseudonyms(field, name) for field, name in named if name is not None)

    async def owners(self, reader: Reader) -> list[str]:
        """The owners whose memories are searched."""
        if self.among is not None:
            return list(self.among)
        if self.user is None and self.filters:
            found = await reader.indexed(MEMORIES, Where.of("marks", self.filters))
            return sorted({record.owner for record in found if record.owner})
        return [self.pseudonyms.owner(user) for user in dict.fromkeys((self.user, None))]


class ProcessorContext(Protocol):
    """What a processor may use."""

    @property
    def hasher(self) -> Hasher: ...

    @property
    def settings(self) -> "ProjectionSettings": ...

    async def part(
        self, opener: "Callable[[ProcessorContext], AbstractAsyncContextManager[T]]"
    ) -> T:
        """What a module-level function opens: once for the home, and closed with it."""

    async def embed(self, texts: Sequence[str]) -> Vectors: ...

    async def snapshot(self) -> Reader: ...

    async def write(self, drafts: Sequence[Draft]) -> object:
        """Append, leaving out whatever rests on an erased source."""

    async def write_if(self, draft: Draft) -> bool:
        """Append a conditional write, and say whether it won."""

    async def settle(self, topic: str) -> None:
        """Wait until the topic's views hold everything sent so far, through the inbox too."""


@dataclass(frozen=True, kw_only=True)
class Processor:
    """Follows a topic and appends what it concludes, so that a rebuild has nothing to decide.

    `derive` gets a partition's new records in order, once they are indexed. It may get them twice, so
    the identities of its drafts must follow from their sources. If it raises, it gets them again
    later, and nothing else waits for it but `sync`.
    """

    name: str
    topic: str
    where: Where
    derive: Callable[[Sequence[Record], ProcessorContext], Awaitable[None]]
    has_work: Callable[[Sequence[Record], ProcessorContext], bool] = lambda records, ctx: True
    """If not, the batch is passed over without a look at the index."""
    max_records: int = 2048
    """How much work one failure repeats."""


@dataclass(frozen=True)
class Row:
    values: Mapping[str, Any]
    """By column. A time is a datetime or an instant."""
    sources: Sequence[Record]
    """The records whose content it holds. The byte check goes by their origins."""
    owner: str = ""
    """The pseudonym of the user whose row it is."""
    text: str = ""
    """What its vector stands for."""

    @cached_property
    def id(self) -> str:
        """A row that changes in any way is another row."""
        content = orjson.dumps([self.values, [record.identity for record in self.sources]])
        return f"{self.sources[0].stream}.{blake2b(content, digest_size=12).hexdigest()}"


@dataclass(frozen=True, kw_only=True)
class Table:
    """A typed LanceDB table that holds a pure fold of each stream of a topic.

    A stream is folded again, whole, when it gains a record of one of the `kinds`, or loses any. A
    stream whose fold raises has no rows, and `status` counts it.
    """

    name: str
    topic: str
    kinds: tuple[str, ...]
    columns: Mapping[str, pa.DataType]
    rows: Callable[[RecordSet], Iterable[Row]]
    searchable: bool = False
    """Whether it has a column `vector`, of each row's `text`."""
    needs_vectors: bool = False
    """Whether the fold reads its records' vectors."""
    shared: bool = False
    """Whether every user of a tenant may see every row."""

    def __post_init__(self) -> None:
        if self.name.startswith(tuple(f"{topic}-" for topic in TOPICS)) or self.name in TOPICS:
            raise ValueError(f"the table {self.name} would be taken for the index of a topic")


@dataclass(frozen=True, kw_only=True)
class Projection:
    kinds: tuple[str, ...] = ()
    """Of the records that it adds to the log: stable names, which the log keeps for ever."""
    topic: str = MEMORIES
    tier: Tier = "semantic"
    max_bytes: int = MAX_BYTES
    passages: Callable[[Record], Sequence[str]] = lambda record: ()
    """The texts to embed for a record."""
    search: Callable[[Reader, Scope], Awaitable[Iterable[Corpus]]] | None = None
    """What `recall` searches in this tier."""
    superseded: Callable[[RecordSet], Mapping[str, int]] | None = None
    """For a stream: the keys of its closed records, and when each closing was appended."""
    spent: Callable[[RecordSet], Iterable[Record]] | None = None
    """For a stream: the records that no read needs any more. The sweep removes them."""
    on_expiry: Callable[[Record], Draft | None] = lambda record: None
    """A redacted record, for a record whose effect on others must outlast it."""
    processors: tuple[Processor, ...] = ()
    tables: tuple[Table, ...] = ()
