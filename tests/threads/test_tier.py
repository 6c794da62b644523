import asyncio
import random
import subprocess
import sys
import time

import pytest
import redis

from mnemolog import Conflict
from mnemolog.langgraph import MnemologSaver, MnemologStore
from mnemolog.projections.store import hot, tails
from mnemolog.streams.log import THREADS, Message, Partition
from tests.support.graphs import chain, noting, on
from tests.support.scanning import places_holding
from tests.support.sites import eventually, on_home

COUNTER = """
import sys
from mnemolog import Conflict, Memory
with Memory(sys.argv[1], tenant=sys.argv[2]) as memory:
    print("ready", flush=True)
    sys.stdin.readline()
    added = 0
    while added < 25:
        state = memory.get_state("t")
        try:
            memory.put_state("t", state.value + 1, expected_version=state.version)
            added += 1
        except Conflict:
            pass
"""
QUICK_SWEEPS = {"erase_within": "8s", "sweep_every": "1s"}


def test_compare_and_set_holds_between_processes_while_redis_is_flushed(shared_site, memory):
    memory.put_state("t", 0)
    command = [sys.executable, "-c", COUNTER, shared_site.folder, memory.tenant]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as first, subprocess.Popen(command, **pipes) as second:
        for process in (first, second):
            process.stdout.readline()
        for process in (first, second):
            process.stdin.close()
        while None in (first.poll(), second.poll()):
            shared_site.flush_redis()
            time.sleep(0.02)
    assert memory.get_state("t").value == 50


def test_a_client_that_follows_a_thread_sees_what_a_cold_one_does(memory, open_memory):
    rng, clients = random.Random(4), [memory, open_memory()]
    graphs = [chain(MnemologSaver(client), a=noting("a")) for client in clients]

    def seen(client):
        saver = MnemologSaver(client)
        return client.get_state("t"), saver.get_tuple(on()), len(list(saver.list(on(), limit=3)))

    for number in range(40):
        who, user = rng.randrange(2), rng.choice(["minh", "lan", None])
        action = rng.choice(["state", "state", "run", "run", "run", "prune", "close"])
        if action == "state":
            clients[who].put_state("t", number)
        elif action == "run":
            graphs[who].invoke({"notes": [number]}, on(user=user))
        elif action == "prune":
            graphs[who].checkpointer.prune(["t"])
        else:
            clients[who].close_thread("t", user=user)
        followed = seen(memory)
        on_home(clients[1], _drop_caches)
        assert seen(clients[1]) == followed


async def _drop_caches(home):
    home.repository.streams._cache._held.clear()


def test_a_tail_gives_each_reader_its_own_entries_or_says_that_they_are_gone(new_site, monkeypatch):
    monkeypatch.setattr(tails, "_TAIL_BYTES", 6 * 256)
    partition = Partition(THREADS, 0)

    async def read(home):
        log = home.repository.log
        await log.append([Message(partition, key, None) for key in [b"a.1", b"b.1"] * 5])
        tail = tails.Tail(log, partition, 0)
        early = await asyncio.gather(tail.read(0, 4, b"a"), tail.read(1, 5, b"b"))
        late = [await tail.read(5, 10, b"b"), await tail.read(3, 10, b"b")]
        return [found and [entry.offset for entry in found] for found in (*early, *late)]

    assert on_home(new_site(working=False).open(), read) == [[0, 2], [1, 3], [5, 7, 9], None]


@pytest.mark.parametrize("seed", range(3))
def test_a_tail_that_takes_our_own_appends_in_any_order_equals_the_log(new_site, seed, monkeypatch):
    rng, partition = random.Random(seed), Partition(THREADS, 0)

    async def follow(home):
        log = home.repository.log
        await log.append([Message(partition, b"%d" % number, b"") for number in range(60)])
        stored, tail = (await log.read(partition, 0, 60)).entries, tails.Tail(log, partition, 0)
        own = sorted(rng.sample(stored, 45), key=lambda entry: entry.offset + rng.uniform(0, 8))
        read, reads = log.read, {}

        async def read_slowly(*arguments):
            batch = await read(*arguments)
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            return batch

        monkeypatch.setattr(log, "read", read_slowly)
        for entry in own:
            tail.add_own(entry)
            if rng.random() < 0.2:
                reads[entry.offset] = asyncio.ensure_future(tail.read(0, entry.offset))
            await asyncio.sleep(0)
        for end, found in reads.items():
            assert await found == stored[:end]
        assert await tail.read(0, 60) == stored

    on_home(new_site(working=False).open(), follow)


def test_a_thread_that_is_written_for_ever_does_not_fill_redis(new_site):
    site = new_site("cluster")
    memory, value, sizes = site.open(), "x" * 2**20, []
    with redis.Redis.from_url(site.servers.redis.url) as client:
        for number in range(24):
            memory.put_state("t", [number, value])
            if number % 4 == 0:
                memory.sync()
                keys = client.scan_iter(f"{site.prefix}:*", _type="list")
                sizes.append(sum(len(frame) for key in keys for frame in client.lrange(key, 0, -1)))
    assert hot.MAX_ENTRY_BYTES / 2 < max(sizes) <= hot.MAX_ENTRY_BYTES
    assert site.open().get_state("t").value[0] == 23


def test_pruned_replaced_and_erased_values_leave_every_file_and_stay_gone(new_site, kind):
    site = new_site(kind, retention=QUICK_SWEEPS)
    memory = site.open()
    saver, store = MnemologSaver(memory), MnemologStore(memory)
    graph = chain(saver, a=noting("a"))
    graph.invoke({"notes": ["ERASED-1"]}, on("minhs", "minh"))
    old = saver.get_tuple(on("minhs"))
    graph.invoke({"notes": ["PRUNED-2" * 99]}, on("lans", "lan"))
    store.put(("users", "minh"), "k", {"text": "ERASED-1"})
    for key in ("expiring", "deleted"):
        store.put(("docs",), key, {"text": "REPLACED-3"})
    markers = ["ERASED-1", "PRUNED-2", "REPLACED-3"]
    assert all(places_holding(site, marker) for marker in markers)
    saver.prune(["lans"], strategy="delete")
    graph.invoke({"notes": ["kept"]}, on("lans", "lan"))
    store.put(("docs",), "expiring", {"text": "REPLACED-3"}, ttl=0.001)
    store.delete(("docs",), "deleted")
    assert memory.forget(user="minh", wait=True).state == "erased"
    with pytest.raises(Conflict):
        saver.put(old.config, old.checkpoint, {}, old.checkpoint["channel_versions"])
    assert places_holding(site, "ERASED-1") == []
    eventually(lambda: not any(places_holding(site, marker) for marker in markers), 120)
    cold = site.open()
    assert MnemologStore(cold).search(()) == []
    state = chain(MnemologSaver(cold), a=noting("a")).get_state(on("lans"))
    assert state.values == {"notes": ["kept", "a"]}


def test_an_idle_threads_checkpoints_go_together_and_a_new_run_starts_empty(new_site):
    saver = MnemologSaver(new_site(working=False, retention={"thread": "2s"}).open())
    graph = chain(saver, a=noting("a"))
    graph.invoke({"notes": ["old"]}, on())
    old = saver.get_tuple(on())
    eventually(lambda: saver.get_tuple(on()) is None)
    assert list(saver.list(on())) == []
    with pytest.raises(Conflict):
        saver.put(old.config, old.checkpoint, {}, {})
    assert graph.invoke({"notes": ["new"]}, on()) == {"notes": ["new", "a"]}
