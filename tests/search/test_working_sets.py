"""What a long-lived reader holds must be what a fresh one would load."""

import asyncio

import pytest

from mnemolog.projections.store import cache, tails, working_sets
from mnemolog.projections.store.where import Where
from mnemolog.streams.log import EPISODES, HEARTBEAT, Message, batches, partition_of, partitions
from mnemolog.streams.sqlite_log import SqliteLog
from tests.support.events import ids, said
from tests.support.sites import eventually, on_home


def test_a_reader_that_follows_along_agrees_with_a_fresh_one_and_a_rebuild(site, monkeypatch):
    monkeypatch.setattr(tails, "_TAIL_BYTES", 3000)
    reader = site.open()

    def answers(memory):
        return [
            memory.recall("parcel 7", user=u, tiers=["episodic"], k=50) for u in ("a", "b", "c")
        ]

    for number in range(30):  # enough commits for the shard to be compacted on the way
        user = "abc"[number % 3]
        reader.sync(reader.append(said(f"parcel {number}", user, "t", id=str(number))).position)
        assert str(number) in ids(reader.recall("parcel", user=user, k=50))
        if number % 7 == 0:
            answers(reader)
        if number == 20:
            reader.forget(user="a", id="3")
    live = answers(reader)
    assert [len(hits) for hits in live] == [9, 10, 10]
    assert answers(site.open()) == live
    reader.rebuild()
    assert answers(reader) == live


def test_an_agents_events_are_bounded_to_the_newest_and_a_users_are_not(memory, monkeypatch):
    shards = on_home(
        memory, lambda home: asyncio.sleep(0, partitions(home.repository.log, EPISODES))
    )
    monkeypatch.setattr(working_sets, "_FLEET_ROWS", 3 * len(shards))
    for numbers, newest in ((range(5), "234"), (range(5, 7), "456")):
        memory.append([said(f"parcel {n}", id=str(n), agent="bot") for n in numbers])
        memory.sync()
        assert sorted(ids(memory.recall("parcel", agent="bot"))) == list(newest)
    assert len(memory.recall("parcel", agent="bot", user="minh")) == 7


@pytest.mark.parametrize("count", [15, 16, 700])
def test_concurrent_appends_learn_their_own_offsets_and_see_them_in_the_ends(memory, count):
    async def append_and_look(home, number):
        log = home.repository.log
        partition = partitions(log, EPISODES)[0]
        values = [f"{number}-{n}".encode() * 200 for n in range(count)]
        offsets = await log.append([Message(partition, HEARTBEAT, value) for value in values])
        assert (await log.ends())[partition] > max(offsets)
        stored = {
            entry.offset: entry.value
            async for batch in batches(log, partition, min(offsets), max(offsets) + 1)
            for entry in batch.entries
        }
        assert [stored[offset] for offset in offsets] == values

    on_home(memory, lambda home: asyncio.gather(*(append_and_look(home, n) for n in range(4))))


def test_what_joins_a_held_working_set_is_still_fenced_and_expires(memory):
    def found():
        return sorted(ids(memory.recall("parcel", user="minh", tiers=["episodic"])))

    memory.sync(memory.append(said("parcel one", id="old")).position)
    assert found() == ["old"]
    memory.append(said("parcel two", thread="other", id="erased"))
    memory.forget(thread="other")
    found()
    memory.sync(memory.append(said("parcel three", id="brief", ttl="4s")).position)
    assert found() == ["brief", "old"]
    eventually(lambda: found() == ["old"])


def recalled(memory, user="minh"):
    return memory.recall("late parcel", user=user, tiers=["episodic"], k=1000)


def stopped_after(site, *events):
    """A reader that holds these events, on a home whose workers have since stopped."""
    writer = site.open()
    writer.sync(writer.append(list(events)).position)
    site.stop_workers()
    reader = site.open()
    on_home(reader, lambda home: asyncio.sleep(0, setattr(home, "backlog", None)))
    assert recalled(reader)
    return reader


def test_a_write_is_recalled_before_any_worker_has_it_and_ranks_as_it_will_after(site):
    reader = stopped_after(site, said("a parcel", id="old"))
    new = [said("the parcel is late", id="new"), said("my parcel too", "lan", id="hers")]
    site.open().append([*new, said("a second copy, late", id="old"), new[0]])
    early = recalled(reader)
    assert [(hit.id, hit.text) for hit in early] == [
        ("new", "the parcel is late"),
        ("old", "a parcel"),
    ]
    site.start_workers()
    reader.sync()
    assert recalled(reader) == recalled(site.open()) == early


def test_a_reader_that_the_log_has_outrun_misses_nothing_once_the_views_have_it(site):
    reader = stopped_after(site, said("a parcel", id="old"))
    reader.append([said("parcel", id=str(n)) for n in range(tails.SHORT + 1)])
    assert ids(recalled(reader)) == ["old"]
    site.start_workers()
    reader.sync()
    assert len(recalled(reader)) == tails.SHORT + 2


def test_a_copy_of_an_erased_event_is_not_recalled_though_it_lacks_what_was_erased(site):
    first = site.open()
    first.append(said("late parcel", id="erased", agent="retired"))
    first.forget(agent="retired", wait=True)
    reader = stopped_after(site, said("a parcel", id="since"))
    reader.append(said("late parcel", id="erased"))
    assert ids(recalled(reader)) == ["since"]


@pytest.mark.parametrize("user", ["minh", None])
def test_a_second_copy_is_not_recalled_by_an_agent_that_the_first_lacks(site, user):
    reader = stopped_after(
        site, said("parcel", id="1", agent="a"), said("parcel", agent="b", id="2")
    )

    def by_agent():
        return ids(reader.recall("parcel", user=user, agent="b", tiers=["episodic"]))

    assert by_agent() == ["2"]
    reader.append(said("parcel", id="3", agent="a"))
    assert by_agent() == ["2"]
    for id in "31":
        reader.append(said("parcel again", id=id, agent="b"))
        assert by_agent() == ["2"]


def test_a_tail_that_was_fetched_during_an_erasure_is_dropped_when_it_ends(new_site, monkeypatch):
    site = new_site()
    reader = site.open()
    reader.sync(reader.append(said("a parcel")).position)
    assert recalled(reader)
    reader.sync(reader.append(said("ZEBRA42", "lan")).position)
    compact, held = SqliteLog.compact, []

    async def cached(home):
        tail = home.repository.streams._cache.get((tails.Tail, partitions(log, EPISODES)[0]))
        return bool(tail) and any(b"ZEBRA42" in (entry.value or b"") for entry in tail._entries)

    async def compact_after_a_search(self, *among):
        if not held:
            await asyncio.to_thread(recalled, reader)
            held.append(await asyncio.to_thread(on_home, reader, cached))
        await compact(self, *among)

    log = on_home(reader, lambda home: asyncio.sleep(0, home.repository.log))
    monkeypatch.setattr(SqliteLog, "compact", compact_after_a_search)
    reader.forget(user="lan", wait=True)
    assert held == [True]
    eventually(lambda: not on_home(reader, cached), 10)


def test_what_a_follower_took_from_the_log_goes_with_its_tombstone(site):
    reader = stopped_after(site, said("a parcel", id="old"))
    reader.append(said("late parcel", id="new"))
    assert ids(recalled(reader)) == ["new", "old"]
    (key,) = (event.key for event in reader.replay() if event.id == "new")

    async def remove(home):
        log = home.repository.log
        await log.append([Message(partition_of(log, EPISODES, key), key.encode(), None)])

    on_home(reader, remove)
    site.start_workers()
    site.open().sync()
    assert ids(recalled(reader)) == ["old"]
    reader.append(said("late parcel, again", id="new"))
    assert recalled(reader)[0].text == "late parcel, again"


def test_searches_of_a_fleet_keep_few_of_its_users_and_push_no_other_out(site, monkeypatch):
    monkeypatch.setattr(cache, "_PASSING_BYTES", 50_000)
    memory, users = site.open(), [f"user{n}" for n in range(60)]
    for user in users:
        memory.remember(f"the locker of {user}", user=user)
    memory.sync()
    loaded, refresh = [], working_sets._refresh
    monkeypatch.setattr(working_sets, "_refresh", lambda *a: loaded.append(a) or refresh(*a))

    def loads(user, /, **whose):
        loaded.clear()
        assert memory.recall(user, tiers=["semantic"], k=1, **whose)[0].user == user
        return len(loaded)

    assert loads("user0", user="user0")
    for user in users:
        loads(user, everyone=True)
    assert not loads("user0", user="user0")
    assert sum(bool(loads(user, user=user)) for user in users) > 45


def test_a_few_records_do_not_hold_the_page_that_their_vectors_were_read_from(site):
    memory = site.open()
    memory.append([said("parcel", "a"), *(said(f"parcel {n}", "b") for n in range(50))])
    memory.sync()

    async def of_a(home):
        where = Where.of("owner", home.hasher("default", "user", "a"))
        return await (await home.snapshot()).indexed(EPISODES, where)

    (record,) = on_home(memory, of_a)
    assert record.vectors.base.flags.owndata
    assert record.vectors.base.nbytes == record.vectors.nbytes
