"""The log of a cluster home.

Reads are single ListOffsets and Fetch requests. A consumer would add a position of its own and
a long poll that holds up its connection, and readers here jump between partitions at will.
"""

import asyncio
import contextlib
import logging
from collections import Counter, defaultdict
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import starmap
from typing import Any, Self, TypeVar

from aiokafka import AIOKafkaClient, AIOKafkaProducer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from aiokafka.protocol.fetch import FetchRequest

from mnemolog.streams import kafka_batches
from mnemolog.streams.epochs import MOVED
from mnemolog.streams.errors import Frozen, Incompatible, Unavailable, UnknownOutcome
from mnemolog.streams.kafka_offsets import list_offsets
from mnemolog.streams.kafka_settings import KafkaSettings
from mnemolog.streams.kafka_topics import (
    DEFAULT_RETENTION_CHECK_MS,
    FILE_DELETE_DELAY_MS,
    HURRIED_LAG_MS,
    MAX_MESSAGE_BYTES,
    Topics,
)
from mnemolog.streams.log import (
    EPOCH_STRIDE,
    HEARTBEAT,
    INGRESS_TOPICS,
    RECORD_TOPICS,
    SPREAD_TOPICS,
    TOPICS,
    Batch,
    Entry,
    Found,
    Message,
    Offsets,
    Pace,
    Partition,
    partitions,
)
from mnemolog.streams.needles import Needles

T = TypeVar("T")

# It logs every retry, hundreds a second in an outage, and we report the outcome ourselves.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())

_LATEST, _EARLIEST = -1, -2
_READ_UNCOMMITTED, _READ_COMMITTED = 0, 1
_CLIENT = -1
_ANY_REPLICA = -2
"""The id with which a client may ask a follower for its offsets."""
_BROKER = "broker "
_FETCH_BYTES = 2**20
_FEWEST_PACKED = 16
_LEASE_S = 0.025
"""Long enough for the writes of one step of a graph. Each deletion takes this much longer."""
_LOG_APPEND_TIME = 1
_LATE_S = 2
"""Partitions are named when a first try has failed, as it does if a broker hears of settings late."""


@dataclass
class _Round:
    """One request for ends, which gathers its partitions until it is sent."""

    wanted: set[Partition] = field(default_factory=set)
    ends: Offsets | None = None


class KafkaLog:
    def __init__(self, settings: KafkaSettings, pace: Pace) -> None:
        self.partition_counts: dict[str, int] = {}
        self.epoch = 0
        self.emptied: set[int] = set()
        self.timeout_s = settings.timeout_s
        self.max_bytes: Mapping[str, int] = {}
        self.warnings: list[str] = []
        self.pace = pace
        self.lease_s = _LEASE_S
        self.echo: Callable[[Partition, Entry], None] | None = None
        self._settings = settings
        self._options = settings.client_options()
        self._where = f"Kafka at {settings.bootstrap_servers}"
        self._client = AIOKafkaClient(**self._options)
        self._producer: AIOKafkaProducer | None = None
        self._appends: Counter[AIOKafkaProducer] = Counter()
        self._starting_producer = asyncio.Lock()
        self._asking_ends = asyncio.Lock()
        self._next_round = _Round()
        self._address = cache(partial(_address, settings))

    @classmethod
    async def open(cls, settings: KafkaSettings, pace: Pace) -> Self:
        log = cls(settings, pace)
        try:
            await log._patiently(log._client.bootstrap, retry=False)
            found = await log.administer(lambda topics: topics.ensure(pace))
            log.partition_counts, log.max_bytes, log.warnings = found
            await log._client.set_topics(list(map(settings.topic, TOPICS)))
        except BaseException:
            await log.close()
            raise
        return log

    async def check_epoch(self) -> None:
        """Opening has checked the first epoch's topics. This checks those that serve."""
        found = await self.administer(lambda topics: topics.ensure(self.pace))
        self.max_bytes, self.warnings = found.max_bytes, found.warnings

    async def append(self, messages: Sequence[Message]) -> list[int]:
        producer = self._producer or await self._patiently(self._start_producer)
        pending: list[tuple[Sequence[int], asyncio.Future[Any]]] = []
        self._appends[producer] += 1
        try:
            # An idempotent producer retries for ever, so the bound has to be ours. It is renewed
            # with each confirmation: a large batch may take long, but may not stand still.
            async with asyncio.timeout(None) as deadline:
                loop = asyncio.get_running_loop()
                for places, send in self._sends(producer, messages):
                    deadline.reschedule(loop.time() + self._settings.timeout_s)
                    pending.append((places, await send()))
                offsets = [0] * len(messages)
                for places, confirmation in pending:
                    if not confirmation.done():
                        deadline.reschedule(loop.time() + self._settings.timeout_s)
                    stored = await confirmation
                    for offset, at in enumerate(places, stored.offset):
                        offsets[at] = offset
                    if self.echo and len(places) == 1 and stored.timestamp_type == _LOG_APPEND_TIME:
                        partition, key, value, headers = messages[places[0]]
                        entry = Entry(stored.offset, stored.timestamp * 1000, key, value, headers)
                        self.echo(partition, entry)
                return offsets
        except (errors.KafkaError, TimeoutError) as error:
            for _, confirmation in pending:
                confirmation.add_done_callback(lambda done: done.cancelled() or done.exception())
            if isinstance(error, errors.MessageSizeTooLargeError):
                # Its sequence numbers now have a gap. Others' appends may still need their answers.
                if self._producer is producer:
                    self._producer = None
                raise Frozen(
                    f"{self._where} refused a write as too large, as it does during a repartition. "
                    "It may or may not be stored; sending the same ids again is safe"
                ) from error
            await self._stop_producer(producer)
            raise UnknownOutcome(
                f"{self._where} did not confirm a write ({_cause(error)}). "
                "It may or may not be stored; sending the same ids again is safe"
            ) from error
        finally:
            self._appends[producer] -= 1
            if not self._appends[producer] and producer is not self._producer:
                del self._appends[producer]
                await self._stop_producer(producer)

    async def ends(self, *wanted: Partition) -> Offsets:
        """Callers share a request, though only one that was sent after they had called."""
        round = self._next_round
        round.wanted.update(wanted or partitions(self, *TOPICS))

        async def ask() -> Offsets:
            async with self._asking_ends:
                if round.ends is None:
                    if round is self._next_round:
                        self._next_round = _Round()
                    round.ends = await self._offsets(round.wanted, _LATEST, _READ_COMMITTED)
                return round.ends

        return await self._patiently(ask)

    async def read(self, partition: Partition, start: int, end: int, prefix: bytes = b"") -> Batch:
        return await self._patiently(lambda: self._fetch(partition, start, end, prefix))

    async def high_watermarks(self, *wanted: Partition) -> Offsets:
        return await self._patiently(lambda: self._offsets(wanted, _LATEST, _READ_UNCOMMITTED))

    async def leaders_ends(self, *wanted: Partition) -> Offsets:
        """The same, beyond what the followers have yet to fetch too."""
        return await self._patiently(
            lambda: self._offsets(wanted, _LATEST, _READ_UNCOMMITTED, _ANY_REPLICA)
        )

    async def replicas(self) -> Mapping[Partition, Sequence[str]]:
        placed = await self.administer(Topics.replicas)
        for epoch in sorted(self.emptied):
            if await self.administer(Topics.exist, epoch):
                placed |= await self.administer(Topics.replicas, epoch)
        return {partition: [f"{_BROKER}{id}" for id in ids] for partition, ids in placed.items()}

    async def search(
        self,
        replica: str,
        partition: Partition,
        start: int,
        end: int,
        needles: Needles,
    ) -> Found:
        broker = int(replica.removeprefix(_BROKER))
        try:
            async with asyncio.timeout(self._settings.timeout_s):
                if self._client.cluster.broker_metadata(broker) is None:
                    await self._refresh()
                # Since version 11 of the request, a follower serves it from its own files.
                code, _, _, first, *_, data = await self._ask(
                    broker, partition, start, _READ_UNCOMMITTED
                )
                if code == errors.OffsetOutOfRangeError.errno and first < 0:
                    asked = [partition], _EARLIEST, _READ_UNCOMMITTED, _ANY_REPLICA
                    first = (await self._offsets_at(broker, *asked))[partition]
            if first > start:
                return Found([], min(first, end), 0)
            found = kafka_batches.search(data or b"", start, end, needles)
        except (errors.KafkaError, TimeoutError) as error:
            raise Unavailable(f"{replica} cannot be read: {_cause(error)}") from error
        if code or found.next == start:
            raise Unavailable(f"{replica} is behind in {partition}")
        return found

    async def trim(self, partition: Partition, before: int) -> None:
        async def delete() -> None:
            async with self._admin() as admin:
                await admin.delete_records({self._address(partition): RecordsToDelete(before)})

        await self._patiently(delete)

    async def compact(self, *among: Partition) -> None:
        closable = among or partitions(self, *RECORD_TOPICS, *INGRESS_TOPICS)
        names = {partition.topic for partition in closable}
        await self.administer(lambda topics: topics.close_segments(self.pace, names))
        # Kafka cleans closed segments only, and closes one only when an append finds it too old.
        has_records = not names.isdisjoint(RECORD_TOPICS)
        await asyncio.sleep(HURRIED_LAG_MS / 1000 + (_LATE_S if among and has_records else 0.05))
        await self.append([Message(partition, HEARTBEAT, b"") for partition in closable])
        if has_records:
            await self.administer(lambda topics: topics.clean_closed_segments(self.pace))

    async def rest(self) -> None:
        await self.administer(lambda topics: topics.rest(self.pace))

    async def removal_delay_s(self) -> float:
        async def check_interval_ms(topics: Topics) -> int:
            try:
                return await topics.retention_check_ms()
            except errors.ClusterAuthorizationFailedError:
                return DEFAULT_RETENTION_CHECK_MS

        return (await self.administer(check_interval_ms) + FILE_DELETE_DELAY_MS) / 1000

    async def close(self) -> None:
        if self._producer:
            await self._stop_producer(self._producer)
        await self._client.close()

    async def administer(
        self, work: Callable[[Topics], Awaitable[T]], epoch: int | None = None
    ) -> T:
        """Work on all the topics that serve, or on one epoch's own."""

        async def attempt() -> T:
            which = (self.epoch, TOPICS) if epoch is None else (epoch, SPREAD_TOPICS)
            async with self._admin() as admin:
                return await work(Topics(admin, self._settings, *which))

        return await self._patiently(attempt)

    def _sends(
        self, producer: AIOKafkaProducer, messages: Sequence[Message]
    ) -> Iterator[tuple[Sequence[int], Callable[[], Awaitable[Any]]]]:
        """Each send, with the places of its messages. A few go singly, to share a request with
        other callers'. Many are packed here, which costs a fraction of a send for each."""
        by_partition = defaultdict(list)
        for at, message in enumerate(messages):
            by_partition[message.partition].append(at)
        for partition, places in by_partition.items():
            name, number = self._address(partition)
            done = 0
            while len(places) - done >= _FEWEST_PACKED:
                batch = producer.create_batch()
                for at in range(done, len(places)):
                    _, key, value, headers = messages[places[at]]
                    if not batch.append(timestamp=None, key=key, value=value, headers=[*headers]):
                        break
                packed = places[done : done + batch.record_count()]
                done += len(packed)
                yield packed, partial(producer.send_batch, batch, name, partition=number)
            for at in places[done:]:
                _, key, value, headers = messages[at]
                yield [at], partial(producer.send, name, value, key, number, headers=[*headers])

    async def _start_producer(self) -> AIOKafkaProducer:
        async with self._starting_producer:
            if self._producer is None:
                producer = AIOKafkaProducer(
                    **self._options,
                    acks="all",
                    enable_idempotence=True,
                    max_request_size=MAX_MESSAGE_BYTES,
                    max_batch_size=2**19,
                )
                try:
                    await producer.start()
                except BaseException:
                    await self._stop_producer(producer)
                    raise
                self._producer = producer
            return self._producer

    async def _stop_producer(self, producer: AIOKafkaProducer) -> None:
        """Give the producer up, so that nothing it still holds is delivered long afterwards."""
        if self._producer is producer:
            self._producer = None
        with contextlib.suppress(errors.KafkaError, TimeoutError):
            async with asyncio.timeout(1):
                await producer.stop()
        # `stop` first waits for every pending send. When that fails it leaves the rest running.
        if sender := producer._sender.sender_task:
            sender.cancel()
        await producer.client.close()

    async def _offsets(
        self, wanted: Iterable[Partition], which: int, isolation: int, asker: int = _CLIENT
    ) -> Offsets:
        by_leader = defaultdict(list)
        for partition in wanted:
            by_leader[self._leader(partition)].append(partition)
        ask = partial(self._offsets_at, which=which, isolation=isolation, asker=asker)
        if len(by_leader) == 1:
            return await ask(*by_leader.popitem())
        answers = await asyncio.gather(*starmap(ask, by_leader.items()))
        return {partition: offset for answer in answers for partition, offset in answer.items()}

    async def _offsets_at(
        self, broker: int, wanted: Iterable[Partition], which: int, isolation: int, asker: int
    ) -> Offsets:
        asked = {self._address(partition): partition for partition in wanted}
        request, offsets = list_offsets(frozenset(asked), which, isolation, asker), {}
        for name, answers in await self._client.send(broker, request):
            for number, code, offset in answers:
                if code:
                    raise errors.for_code(code)(name)
                offsets[asked[name, number]] = offset
        return offsets

    async def _ask(self, broker: int, partition: Partition, start: int, isolation: int) -> Any:
        """One partition's part of the answer to a Fetch request."""
        name, number = self._address(partition)
        wanted = [(name, [(number, start, _FETCH_BYTES)])]
        request = FetchRequest(0, 0, _FETCH_BYTES, isolation, wanted)
        return (await self._client.send(broker, request)).topics[0][1][0][1:]

    async def _fetch(self, partition: Partition, start: int, end: int, prefix: bytes) -> Batch:
        name, leader = self._address(partition).topic, self._leader(partition)
        code, _, _, _, aborted, *_, data = await self._ask(
            leader, partition, start, _READ_COMMITTED
        )
        if code == errors.OffsetOutOfRangeError.errno:
            first = (await self._offsets([partition], _EARLIEST, _READ_UNCOMMITTED))[partition]
            if first <= start:
                raise Incompatible(f"{name} ends before offset {start}: Kafka has lost records")
            if partition.topic in SPREAD_TOPICS and partition.epoch != self.epoch:
                raise Unavailable(f"{MOVED} during this call; try again")
            return Batch([], min(first, end))
        if code:
            raise errors.for_code(code)(name)
        batch = kafka_batches.committed(data or b"", aborted or (), start, end, prefix)
        if batch.next == start:
            raise errors.LeaderNotAvailableError(name)  # a new leader that is not yet serving
        return batch

    def _leader(self, partition: Partition) -> int:
        leader: int | None = self._client.cluster.leader_for_partition(self._address(partition))
        if leader is None or leader < 0:
            self._client.add_topic(self._address(partition).topic)  # it may be a new epoch's
            raise errors.LeaderNotAvailableError(str(partition))
        return leader

    @contextlib.asynccontextmanager
    async def _admin(self) -> AsyncIterator[AIOKafkaAdminClient]:
        admin = AIOKafkaAdminClient(**self._options)
        try:
            await admin.start()
            yield admin
        finally:
            await admin._client.close()  # `admin.close` does nothing after a failed start

    async def _patiently(self, attempt: Callable[[], Awaitable[T]], *, retry: bool = True) -> T:
        """Retry through elections and restarts, for no longer than the configured timeout."""
        last: Exception | None = None
        try:
            async with asyncio.timeout(self._settings.timeout_s):
                while True:
                    try:
                        return await attempt()
                    except errors.KafkaError as error:
                        last = error
                        if not (retry and _passes(error)):
                            break
                    await asyncio.sleep(0.05)
                    await asyncio.wait([asyncio.ensure_future(self._refresh())], timeout=2)
        except TimeoutError as error:
            last = last or error
        raise Unavailable(f"{self._where} cannot be used: {_cause(last)}") from last

    async def _refresh(self) -> None:
        with contextlib.suppress(errors.KafkaError):
            await self._client.force_metadata_update()


def _address(settings: KafkaSettings, partition: Partition) -> TopicPartition:
    name = settings.topic(partition.topic, partition.epoch)
    return TopicPartition(name, partition.number - partition.epoch * EPOCH_STRIDE)


def _passes(error: Any) -> bool:
    return bool(error.retriable) or isinstance(error, errors.UnknownTopicOrPartitionError)


def _cause(error: Exception | None) -> str:
    return "no answer in time" if isinstance(error, TimeoutError) else str(error)
