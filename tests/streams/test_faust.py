"""Faust's traps, on a real broker."""

import asyncio
import contextlib

import psutil
import pytest
from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from mnemolog.streams import faust_app
from mnemolog.streams.faust_app import FaustApp
from mnemolog.streams.log import Message, Partition
from tests.support.logs import compacted

EPISODES = Partition("episodes", 0)


@contextlib.asynccontextmanager
async def running(settings, deliver):
    app = FaustApp(settings, "group", {"episodes": ["index"]}, deliver)
    await app.start()
    try:
        yield app
    finally:
        await app.stop()


async def committed(settings):
    admin = AIOKafkaAdminClient(**settings.client_options())
    await admin.start()
    try:
        offsets = await admin.list_consumer_group_offsets(settings.topic("group"))
    finally:
        await admin.close()
    found = offsets.get(TopicPartition(settings.topic("episodes"), 0))
    return found.offset if found else 0


@pytest.mark.parametrize("mended", [True, False])
async def test_commits_pass_the_gaps_of_a_compacted_topic_and_of_whole_fetches(
    kafka_settings, kafka_log, monkeypatch, mended
):
    if not mended:  # when this case fails, Faust has been fixed and our consumer can go
        monkeypatch.delattr(faust_app._Consumer, "_new_offset")
    keys = [key for number in range(50) for key in (b"again", b"%d" % number)]
    await kafka_log.append([Message(EPISODES, key, b"value") for key in keys])
    await compacted(kafka_log, EPISODES, 51)
    delivered = asyncio.Event()

    async def deliver(processor, partition, entries):
        delivered.set()

    async with running(kafka_settings, deliver) as app:
        await asyncio.wait_for(delivered.wait(), 60)
        for _ in range(10):
            delivered.clear()
            *_, last = await kafka_log.append([Message(EPISODES, b"more", b"value")] * 3)
            await asyncio.wait_for(delivered.wait(), 60)
        await asyncio.sleep(0.2)
        await app._app.commit(None)
        assert not [
            c for c in psutil.Process().net_connections() if c.laddr and c.laddr.port == 6066
        ]
        assert (await committed(kafka_settings) > last) == mended


async def test_it_leaves_nothing_where_it_was_started(
    kafka_settings, kafka_log, tmp_path, monkeypatch
):
    (start := tmp_path / "start").mkdir()
    monkeypatch.chdir(start)
    async with running(kafka_settings, None):
        assert not list(start.iterdir())


async def test_nothing_is_committed_for_an_agent_that_raises(kafka_settings, kafka_log):
    await kafka_log.append([Message(EPISODES, b"%d" % number, b"value") for number in range(10)])
    failed = asyncio.Event()

    async def deliver(processor, partition, entries):
        failed.set()
        raise RuntimeError

    async with running(kafka_settings, deliver) as app:
        await asyncio.wait_for(failed.wait(), 60)
        await asyncio.sleep(0.2)
        await app._app.commit(None)
        assert isinstance(app.crash, RuntimeError)
    assert await committed(kafka_settings) == 0


async def test_an_agent_that_was_stuck_is_fed_again_after_a_rebalance(
    kafka_settings, kafka_log, monkeypatch
):
    freed, seen = asyncio.Event(), asyncio.Queue()

    async def deliver(processor, partition, entries):
        seen.put_nowait(entries[-1].key)
        await freed.wait()

    async with running(kafka_settings, deliver) as app:
        monkeypatch.setattr(faust_app, "SESSION_TIMEOUT_S", 0.05)
        await kafka_log.append([Message(EPISODES, b"first", b"")])
        assert await asyncio.wait_for(seen.get(), 60) == b"first"
        for _ in range(6):
            await kafka_log.append([Message(EPISODES, b"meanwhile", b"")])
            await asyncio.sleep(0.5)
        monkeypatch.undo()
        app._app.flow_control.clear()  # as a rebalance does
        freed.set()
        await kafka_log.append([Message(EPISODES, b"last", b"")])
        assert await asyncio.wait_for(seen.get(), 30) == b"last"
