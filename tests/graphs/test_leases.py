"""Checkpoints that are written without asking Kafka first, beside a client that deletes or writes."""

import asyncio
from collections import Counter

import pytest
from aiokafka.conn import AIOKafkaConnection
from langgraph.checkpoint.base import empty_checkpoint

from mnemolog import Conflict
from mnemolog.langgraph import MnemologSaver
from mnemolog.streams import kafka_log
from mnemolog.streams.log import THREADS, Message, Partition
from tests.support.graphs import on
from tests.support.sites import on_home

DELETIONS = {
    "forget the user": lambda memory: memory.forget(user="minh"),
    "forget the thread": lambda memory: memory.forget(thread="t"),
    "delete the thread": lambda memory: MnemologSaver(memory).delete_thread("t"),
    "prune": lambda memory: MnemologSaver(memory).prune(["t"], strategy="delete"),
}


@pytest.fixture
def client(new_site, monkeypatch):
    """Opens a client whose lease lasts so many seconds."""
    site = new_site("cluster", working=False)
    site.open().close()

    def open_one(lease_s):
        monkeypatch.setattr(kafka_log, "_LEASE_S", lease_s)
        memory = site.open()
        # Its look at the ledger once a second would tell it what only a lease should.
        control = on_home(memory, _control)
        monkeypatch.setattr(control, "refresh", lambda: asyncio.sleep(0))
        return memory

    return open_one


async def _control(home):
    return home.ledger.control


def put(memory, config, versions, **values):
    checkpoint = empty_checkpoint() | {"channel_values": values, "channel_versions": versions}
    new = {channel: versions[channel] for channel in values}
    saved = MnemologSaver(memory).put(config, checkpoint, {}, new)
    return {"configurable": saved["configurable"] | {"user_id": "minh"}}


def values(memory):
    found = MnemologSaver(memory).get_tuple(on())
    return found and found.checkpoint["channel_values"]


@pytest.mark.parametrize("deletion", DELETIONS)
def test_a_deletion_outlasts_every_lease_so_the_next_write_is_refused(client, deletion):
    writer, other = client(2), client(2)
    first = put(writer, on(user="minh"), {"code": "1"}, code="4471")
    DELETIONS[deletion](other)
    with pytest.raises(Conflict):
        put(writer, first, {"code": "2"}, code="4471, at the back gate")
    assert values(other) is None


@pytest.mark.parametrize("deletion", [name for name in DELETIONS if name != "prune"])
def test_a_writer_whose_clock_stands_still_is_not_refused_and_brings_nothing_back(client, deletion):
    writer, other = client(3600), client(0)
    first = put(writer, on(user="minh"), {"code": "1"}, code="4471")
    DELETIONS[deletion](other)
    put(writer, first, {"code": "2"}, code="4471, at the back gate")
    assert (values(other), values(writer)) == (None, None)


def test_a_lease_hides_no_write_of_another_client_from_a_read_or_from_a_child(client):
    one, other = client(3600), client(3600)
    first = put(one, on(user="minh"), {"a": "1"}, a="first")
    second = put(other, first, {"a": "1", "b": "1"}, b="second")
    third = put(one, second, {"a": "1", "b": "1", "c": "1"}, c="third")
    assert values(other) == {"a": "first", "b": "second", "c": "third"}
    put(other, third, {"d": "1"}, d="on another branch")
    put(one, third, {"a": "1", "d": "1"})
    assert values(other) == {"a": "first", "d": "on another branch"}


def test_a_subgraph_belongs_to_the_user_of_a_checkpoint_that_another_client_wrote(client):
    one, other = client(3600), client(0)
    assert values(one) is None
    root = put(other, on(user="minh"), {"code": "1"}, code="4471")["configurable"]
    inner = {"configurable": {"thread_id": "t", "checkpoint_ns": "inner:1", "user_id": "lan"}}
    checkpoint = empty_checkpoint() | {"channel_values": {"code": "4471"}}
    metadata = {"parents": {"": root["checkpoint_id"]}}
    saved = MnemologSaver(one).put(inner, checkpoint, metadata, {"code": "1"})
    assert MnemologSaver(other).get_tuple(saved)
    other.forget(user="minh")
    assert MnemologSaver(other).get_tuple(saved) is None


def test_a_new_run_is_kept_though_its_writers_lease_is_older_than_a_deletion(client):
    writer, other = client(3600), client(0)
    put(writer, on(user="minh"), {"code": "1"}, code="4471")
    other.close_thread("t")
    put(writer, on(user="minh"), {"code": "2"}, code="9902")
    assert values(other) == {"code": "9902"}


def test_a_prune_that_finds_another_at_work_outlasts_the_leases_too(client):
    writer, hasty, second = client(2), client(0), client(2)
    first = put(writer, on(user="minh"), {"code": "1"}, code="4471")
    DELETIONS["prune"](hasty)
    DELETIONS["prune"](second)
    with pytest.raises(Conflict):
        put(writer, first, {"code": "1"})


def test_an_own_append_is_held_as_kafka_gives_it(client):
    async def both(home):
        log, partition, held = home.repository.log, Partition(THREADS, 0), []
        log.echo = lambda _, entry: held.append(entry)
        await log.append([Message(partition, b"a", b"1"), Message(partition, b"b", None)])
        return held, (await log.read(partition, 0, 2)).entries

    held, stored = on_home(client(0), both)
    assert [entry[:4] for entry in held] == [entry[:4] for entry in stored]


def test_the_only_writer_asks_kafka_once_for_a_run_of_checkpoints_and_reads_nothing_back(
    client, monkeypatch
):
    memory, sent, send = client(3600), Counter(), AIOKafkaConnection.send
    config = put(memory, on(user="minh"), {"step": "0"}, step=0)
    assert values(memory) == {"step": 0}

    def counting(connection, request, **options):
        sent[type(request).__name__] += 1
        return send(connection, request, **options)

    monkeypatch.setattr(AIOKafkaConnection, "send", counting)
    for step in range(1, 4):
        MnemologSaver(memory).put_writes(config, [("step", step)], "task")
        config = put(memory, config, {"step": str(step)}, step=step)
    assert values(memory) == {"step": 3}
    assert sent == {"ProduceRequest": 6, "_ListOffsets": 1}
