"""The Faust app: shares partitions among workers and streams their entries to the consumers.

Every workaround for Faust is in this file, and tests/streams/test_faust.py shows each fault.
"""

import asyncio
import contextlib
import dataclasses
import logging
import zlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import faust
from faust.transport.drivers import aiokafka as driver

from mnemolog.streams.kafka_settings import KafkaSettings
from mnemolog.streams.log import (
    DEAD_LETTERS,
    EPISODES,
    SPREAD_TOPICS,
    THREADS,
    Entry,
    Partition,
    numbered,
)

Deliver = Callable[[str, Partition, Sequence[Entry]], Awaitable[None]]
"""Hands entries to the processor of that name."""

_POLL_ENTRIES = 1024
"""A batch has fewer than twice as many. With larger ones, a worker's peak memory grows."""
_WAITING_BATCHES = 2048
"""More than a stuck agent gathers. A rebalance would cancel the task that waited for room."""
_SHORT_WAIT_S, _LONG_WAIT_S, _LONGEST_WAIT_S = 0.02, 0.3, 1
"""For more of a batch, whose commits cost more than its rows. Readers take the rest from the log."""
_UNHURRIED = (THREADS, DEAD_LETTERS)
_POLL_PAUSE_S = 0.05
"""After a poll that brought little, and only of those topics. Or each write would cost a fetch."""
_TRICKLE = 128
"""Fewer entries than this in a batch are live traffic, and more are a backlog."""
SESSION_TIMEOUT_S = 10


class _ConsumerThread(driver.AIOKafkaConsumerThread):  # type: ignore[misc]
    _may_pause = False

    def _create_worker_consumer(self, transport: Any) -> Any:
        # Faust passes over aborted transactions only if it writes transactions itself.
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        return consumer

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Faust would log an error for each partition that is merely quiet. Jobs report real stalls."""

    async def _fetch_records(self, consumer: Any, active: Any, **limits: Any) -> Any:
        """Faust's cost is per message, so it is given one for each partition, with all the entries."""
        if self._may_pause:
            self._may_pause = False
            await asyncio.sleep(_POLL_PAUSE_S)
        try:
            fetched = await super()._fetch_records(consumer, active, **limits)
        except UnicodeDecodeError:
            # aiokafka cannot pass a header whose name is not UTF-8. The rest is read from the log.
            await consumer.seek_to_end()
            return {}
        is_little = 0 < sum(map(len, fetched.values())) < _TRICKLE
        self._may_pause = is_little and all(tp.topic in self.app.unhurried for tp in fetched)
        return {tp: [_as_one(records)] for tp, records in fetched.items() if records}


def _as_one(records: Sequence[Any]) -> Any:
    entries = tuple(Entry(r.offset, r.timestamp * 1000, r.key, r.value, r.headers) for r in records)
    return dataclasses.replace(records[-1], key=None, value=entries, headers=())


class _Consumer(driver.Consumer):  # type: ignore[misc]
    logger = logging.getLogger("faust.transport")  # or it would log under our name

    def _new_consumer_thread(self) -> Any:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def _add_gap(self, tp: Any, offset_from: int, offset_to: int) -> None:
        """Each message stands for many offsets, and `_new_offset` needs no list of those between."""

    def _new_offset(self, tp: Any) -> int | None:
        # Faust commits only runs of consecutive offsets, so it would gain one message a tick.
        # Our agents acknowledge in order, which makes the highest offset the right one.
        acked = self._acked[tp]
        if not acked:
            return None
        highest: int = max(acked)
        acked.clear()
        self._acked_index[tp].clear()
        return highest + 1


class _Delivery(NamedTuple):
    entries: Mapping[Partition, Sequence[Entry]]
    done: asyncio.Future[None]


class _Arrivals:
    """One topic's messages, between Faust and the next batch."""

    def __init__(self) -> None:
        self.entries = 0
        self._events: list[Any] = []
        self._changed = asyncio.Condition()

    async def put(self, event: Any) -> None:
        async with self._changed:
            await self._changed.wait_for(lambda: self.entries < _POLL_ENTRIES)
            self._events.append(event)
            self.entries += len(event.message.value)
            self._changed.notify_all()

    async def wait_for(self, entries: int, seconds: float | None = None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._changed:
                await self._changed.wait_for(lambda: self.entries >= entries)

    async def take(self) -> list[Any]:
        async with self._changed:
            events, self._events, self.entries = self._events, [], 0
            self._changed.notify_all()
            return events


class _App(faust.App):  # type: ignore[misc]
    unhurried: Collection[str] = ()

    def _create_directories(self) -> None:
        """Faust would make folders for tables, which we have none of, wherever it is started."""


class _Transport(driver.Transport):  # type: ignore[misc]
    Consumer = _Consumer


class FaustApp:
    """One consumer group, with an agent for each processor of each of its topics.

    A topic is read once, and its agents are sent whole batches.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        group: str,
        topics: Mapping[str, Sequence[str]],
        deliver: Deliver,
        member: str | None = None,
        epoch: int = 0,
    ) -> None:
        self.epoch = epoch
        self._topics = {settings.topic(t, epoch if t in SPREAD_TOPICS else 0): t for t in topics}
        self._deliver = deliver
        self._failure: Exception | None = None
        # Kafka gives a returning member its old partitions, even if it now asks for other topics.
        subscription = zlib.crc32(" ".join(sorted(self._topics)).encode())
        self._app = _App(
            settings.topic(group, epoch),
            loop=asyncio.get_running_loop(),
            broker=[f"kafka://{server}" for server in settings.servers],
            broker_credentials=_credentials(settings),
            broker_session_timeout=SESSION_TIMEOUT_S,
            broker_heartbeat_interval=1,
            broker_rebalance_timeout=2 * SESSION_TIMEOUT_S,
            broker_request_timeout=3 * SESSION_TIMEOUT_S,
            broker_max_poll_records=_POLL_ENTRIES,
            consumer_auto_offset_reset="earliest",
            consumer_group_instance_id=member and f"{member}.{subscription:08x}",
            stream_buffer_maxsize=2,  # each message is a whole fetch
            stream_recovery_delay=0,
            stream_wait_empty=False,  # a consumer that loses its partition just stops
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,  # it would listen on every interface
        )
        self._app.unhurried = {name for name, topic in self._topics.items() if topic in _UNHURRIED}
        self._app.transport = _Transport(self._app.conf.broker, self._app, loop=self._app.loop)
        for name, topic in self._topics.items():
            channels = [self._app.channel(maxsize=_WAITING_BATCHES) for _ in topics[topic]]
            for processor, channel in zip(topics[topic], channels, strict=True):
                self._app.agent(channel, name=processor)(partial(self._process, name=processor))
            source = self._app.topic(name, key_serializer="raw", value_serializer="raw")
            read = partial(self._read, channels=channels, topic=topic)
            self._app.agent(source, name=f"read-{topic}")(read)

    async def start(self) -> None:
        await self._app.start()

    async def stop(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._app.stop(), SESSION_TIMEOUT_S)

    @property
    def crash(self) -> BaseException | None:
        reason: BaseException | None = self._failure or self._app.crash_reason
        return reason

    def assigned(self) -> set[Partition]:
        if not self._app.consumer.started:
            return set()
        with contextlib.suppress(faust.exceptions.ConsumerNotStarted):
            return {self._partition(tp) for tp in self._app.consumer.assignment()}
        return set()

    def _partition(self, tp: Any) -> Partition:
        return numbered(self._topics[tp.topic], self.epoch, tp.partition)

    async def _read(self, stream: Any, channels: Sequence[Any], topic: str) -> None:
        # Faust's own `take` acknowledges what has not been stored, and wakes while there is nothing.
        arrived = _Arrivals()
        sending = asyncio.create_task(self._send_batches(arrived, channels, topic))
        try:
            async for event in stream.noack().events():
                await arrived.put(event)
        finally:
            sending.cancel()

    async def _send_batches(self, arrived: _Arrivals, channels: Sequence[Any], topic: str) -> None:
        is_steady = False
        while True:
            await arrived.wait_for(1)
            await arrived.wait_for(_POLL_ENTRIES, _SHORT_WAIT_S)
            early = arrived.entries
            if topic in _UNHURRIED:
                await arrived.wait_for(
                    _POLL_ENTRIES, _LONGEST_WAIT_S if is_steady else _LONG_WAIT_S
                )
            elif is_steady and early < _TRICKLE:
                await arrived.wait_for(_POLL_ENTRIES, _LONG_WAIT_S)
            events = await arrived.take()
            entries: dict[Partition, list[Entry]] = defaultdict(list)
            for message in (event.message for event in events):
                entries[self._partition(message.tp)] += message.value
            deliveries = [_Delivery(entries, asyncio.Future()) for _ in channels]
            for channel, delivery in zip(channels, deliveries, strict=True):
                await channel.put(delivery)
            # A rebalance empties the channels. What they lose, the consumers read from the log.
            await asyncio.wait([one.done for one in deliveries], timeout=SESSION_TIMEOUT_S)
            taken = sum(map(len, entries.values()))
            entries.clear()  # or batches would pile up before an agent that is stuck
            if self._failure:
                return
            for event in events:
                event.ack()
            # A writer that waits for each of its events to be processed is never slowed.
            in_all = taken + arrived.entries
            is_steady = early < in_all
            if topic not in _UNHURRIED:
                is_steady &= topic == EPISODES and in_all < _TRICKLE

    async def _process(self, stream: Any, name: str) -> None:
        async for entries, done in stream:
            try:
                await asyncio.gather(*(self._deliver(name, *item) for item in entries.items()))
            except Exception as error:
                # Faust would restart an agent that raised, commit past its batch and look healthy.
                self._failure = error
            done.set_result(None)


def _credentials(settings: KafkaSettings) -> Any:
    # Faust falls back to plaintext unless it is handed the context, even when asked for TLS.
    context = settings.ssl_context()
    if settings.token_provider:
        return faust.auth.OAuthCredentials(oauth_cb=settings.tokens(), ssl_context=context)
    if settings.password:
        return faust.SASLCredentials(
            username=settings.username,
            password=settings.password.get_secret_value(),
            mechanism=settings.sasl_mechanism,
            ssl_context=context,
        )
    return context and faust.SSLCredentials(context)
