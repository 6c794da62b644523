"""The log: the only truth. Kafka and SQLite both provide it."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from mnemolog.streams.needles import Needles

EPISODES = "episodes"
MEMORIES = "memories"
THREADS = "threads"
DEAD_LETTERS = "dead-letters"
INBOX = "inbox"
TRACES = "traces"
DELETIONS = "deletions"
CONTROL = "control"
POSITIONS = "positions"
AUDIT = "audit"

RECORD_TOPICS = (EPISODES, MEMORIES, THREADS, DEAD_LETTERS)
"""Compacted topics of records. Each partition has a view."""
SPREAD_TOPICS = (EPISODES, MEMORIES, THREADS)
"""Those with many partitions. A repartition replaces them with the topics of a new epoch."""
INGRESS_TOPICS = (INBOX, TRACES, DELETIONS)
"""Topics for other people's clients, trimmed behind what has been processed."""
STATE_TOPICS = (CONTROL, POSITIONS, AUDIT)
"""Compacted topics of one partition that hold nothing personal."""
TOPICS = RECORD_TOPICS + INGRESS_TOPICS + STATE_TOPICS

HEARTBEAT = b"mnemolog-heartbeat"
"""The key of an entry that says nothing. Kafka closes a segment only when it is appended to."""
UNREADABLE = b"mnemolog-unreadable"
"""The key of an entry whose value is a whole batch, which a client wrote against the protocol."""

EPOCH_STRIDE = 1000
"""An epoch's partitions are numbered from this times the epoch, so no view, cache or position of
one can be taken for another's."""

Headers = Sequence[tuple[str, bytes | None]]


class Partition(NamedTuple):
    topic: str
    number: int

    @property
    def epoch(self) -> int:
        return self.number // EPOCH_STRIDE if self.topic in SPREAD_TOPICS else 0

    def __str__(self) -> str:
        return f"{self.topic}-{self.number}"


Offsets = Mapping[Partition, int]


class Message(NamedTuple):
    """What is sent. A value of None is a tombstone."""

    partition: Partition
    key: bytes | None
    value: bytes | None
    headers: Headers = ()


class Entry(NamedTuple):
    """What is read back, with the log's own time for it."""

    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers = ()


class Batch(NamedTuple):
    """Everything that is left of a range of offsets. `next` is where the following range starts."""

    entries: Sequence[Entry]
    next: int


class Found(NamedTuple):
    """Like a batch, of a search. `searched` counts the entries that were passed over too."""

    entries: Sequence[Entry]
    next: int
    searched: int


def holding(entries: Sequence[Entry], needles: Needles) -> list[Entry]:
    return [entries[at] for at in needles.values_holding([e.value or b"" for e in entries])]


class Pace(NamedTuple):
    """How the log cleans itself when nobody is hurrying it."""

    compaction_lag_ms: int
    tombstones_kept_ms: int


class Log(Protocol):
    pace: Pace
    partition_counts: dict[str, int]
    """Of the partitions in use."""
    epoch: int
    """The one that serves."""
    emptied: set[int]
    """The epochs whose topics have been emptied."""
    max_bytes: Mapping[str, int]
    """By topic, the largest value that it takes."""
    warnings: list[str]
    """How the log differs from what was asked of it, in ways that bear on erasure."""
    lease_s: float
    """How long its ends may be used without asking again. Deletions wait that long."""
    echo: Callable[[Partition, Entry], None] | None
    """May be told of an entry that this process has appended, to spare it reading that back."""

    async def append(self, messages: Sequence[Message]) -> list[int]:
        """Return each message's offset once all are durable. Order holds within a partition."""

    async def ends(self, *wanted: Partition) -> Offsets:
        """An offset beyond every acknowledged message: for these partitions at least, or for all.

        A client's open transaction holds it back, and an aborted one is never read.
        """

    async def high_watermarks(self, *wanted: Partition) -> Offsets:
        """The same, beyond open transactions too."""

    async def read(self, partition: Partition, start: int, end: int, prefix: bytes = b"") -> Batch:
        """A first part, bounded in size, of the entries in the range whose keys have the prefix."""

    async def replicas(self) -> Mapping[Partition, Sequence[str]]:
        """The name of each place that should have a copy of a partition, or of an emptied one."""

    async def search(
        self,
        replica: str,
        partition: Partition,
        start: int,
        end: int,
        needles: Needles,
    ) -> Found:
        """Like `read`, from one replica, which raises Unavailable if it is away or behind.

        It gives at least the entries whose values hold one of the needles.
        """

    async def trim(self, partition: Partition, before: int) -> None:
        """Drop the entries of an ingress topic that lie before an offset."""

    async def compact(self, *among: Partition) -> None:
        """Work now towards removing every replaced entry: of these partitions at least, or of all.

        Call again if they stay.
        """

    async def rest(self) -> None:
        """Return to compacting at the usual pace."""

    async def removal_delay_s(self) -> float:
        """How long the bytes of an entry can outlast the last moment it could be read."""

    async def close(self) -> None: ...


def partitions(log: Log, *topics: str) -> list[Partition]:
    return [
        numbered(topic, log.epoch, n)
        for topic in topics
        for n in range(log.partition_counts[topic])
    ]


def numbered(topic: str, epoch: int, number: int) -> Partition:
    """The partition that Kafka knows by this number."""
    return Partition(topic, number + epoch * EPOCH_STRIDE if topic in SPREAD_TOPICS else number)


def spread(epoch: int, count: int) -> list[Partition]:
    return [numbered(topic, epoch, n) for topic in SPREAD_TOPICS for n in range(count)]


def is_retired(log: Log, partition: Partition) -> bool:
    return partition.topic in SPREAD_TOPICS and partition.epoch < log.epoch


def partition_of(log: Log, topic: str, stream: str) -> Partition:
    return numbered(topic, log.epoch, place_of(stream, log.partition_counts[topic]))


def place_of(stream: str, count: int) -> int:
    """Place a stream ourselves, since Kafka's clients disagree about their default partitioner."""
    return int(stream[:8], 16) % count


async def batches(
    log: Log, partition: Partition, start: int, end: int, prefix: bytes = b""
) -> AsyncIterator[Batch]:
    while start < end:
        batch = await log.read(partition, start, end, prefix)
        yield batch
        start = batch.next
