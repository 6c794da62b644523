"""Checkpoints that are written without asking Kafka first, beside a client that deletes or writes."""

import asyncio
from collections import Counter

import pytest
from aiokafka.conn import AIOKafkaConnection
from langgraph.checkpoint.base import empty_checkpoint

from mnemolog import Conflict
from mnemolog.langgraph import MnemologSaver
from mnemolog.streams import kafka_log
from tests.support.graphs import chain, noting, on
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
        return site.open()

    return open_one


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


def test_the_only_writer_asks_kafka_once_in_a_run_and_reads_nothing_back(client, monkeypatch):
    memory, sent, send = client(3600), Counter(), AIOKafkaConnection.send
    graph = chain(MnemologSaver(memory), plan=noting("plan"), answer=noting("answer"))
    graph.invoke({"notes": ["first"]}, on())

    def counting(connection, request, **options):
        sent[type(request).__name__] += 1
        return send(connection, request, **options)

    async def stop_following(home):
        monkeypatch.setattr(home.ledger.control, "refresh", lambda: asyncio.sleep(0))

    on_home(memory, stop_following)
    monkeypatch.setattr(AIOKafkaConnection, "send", counting)
    assert len(graph.invoke({"notes": ["second"]}, on(), durability="sync")["notes"]) == 6
    assert sent.pop("ProduceRequest") <= 7
    assert sent == {"_ListOffsets": 1}
