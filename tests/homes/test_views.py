import asyncio
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mnemolog import Behind, Conflict, Event, Unavailable
from mnemolog.projections import rebuild
from mnemolog.projections.episodic import to_draft
from mnemolog.projections.repair import _is_damaged
from mnemolog.projections.store import rows, scans
from mnemolog.projections.store.shard import Shard, ShardState
from mnemolog.projections.store.where import Where
from mnemolog.retention.ledger import PURGE
from mnemolog.streams.log import Partition
from tests.semantic.logs import PSEUDONYMS, appended
from tests.support.events import said, task, texts
from tests.support.sites import eventually, on_home


def fill(memory):
    memory.append([said(f"parcel {n} is late", f"user-{n % 3}", f"t{n % 6}") for n in range(24)])
    memory.append(task("Refund a parcel", ["find_order", "refund"], user="user-1"))
    memory.remember("Lives in Hue", user="user-1", key="home")
    memory.remember("Lives in Vinh", user="user-1", key="home")
    memory.put_state("t1", {"step": 2}, user="user-1")
    memory.sync()
    memory.forget(user="user-2")


def answers(memory):
    return (
        [memory.recall("late parcel home", user=f"user-{n}") for n in range(3)],
        [memory.messages(f"t{n}") for n in range(6)],
        memory.facts(user="user-1"),
        memory.procedures("money back"),
        memory.get_state("t1"),
        list(memory.replay()),
    )


def test_a_flush_a_rebuild_or_losing_the_views_changes_no_answer(site):
    memory = site.open()
    fill(memory)
    before, tables = answers(memory), set(site.folder.glob("views/*"))
    site.flush_redis()
    assert answers(site.open()) == before

    done = threading.Event()

    def read_throughout(reader):
        while not done.is_set():
            assert answers(reader) == before

    with ThreadPoolExecutor(1) as pool:
        snapshot = pool.submit(read_throughout, site.open())
        try:
            memory.rebuild()
        finally:
            done.set()
        snapshot.result()
    assert answers(site.open()) == before
    assert tables.isdisjoint(site.folder.glob("views/*"))

    site.stop_workers()
    shutil.rmtree(site.folder / "views")
    site.start_workers()
    memory = site.open()
    memory.sync()
    assert answers(memory) == before


def test_a_rebuild_drops_a_row_that_is_not_in_the_log(new_site):
    site = new_site()
    memory = site.open()
    memory.sync(memory.append(said("real")).position)

    async def plant(home):
        shard = home.repository.views.shard(Partition("episodes", 0))
        base = shard.latest()
        (stray,) = base.records(Where(), rows.EVERYTHING)
        stray.key, stray.payload = stray.key + "0", stray.payload.replace(b"real", b"stray")
        shard.commit(base, base.state, rows.to_table([stray]))

    on_home(memory, plant)
    assert sorted(texts(site.open().replay())) == ["real", "stray"]
    memory.rebuild()
    assert texts(memory.replay()) == ["real"]


def test_a_purge_leaves_the_files_that_a_rebuild_is_writing(new_site, monkeypatch):
    memory = new_site().open()
    fill(memory)
    fold_tables, drafts, survived = rebuild.fold_tables, [], []

    async def fold_slowly(repository, embedder, indexes):
        await fold_tables(repository, embedder, indexes)
        table = repository.views.shard(Partition("facts", 0))
        drafts.append(Path(repository.views.root, f"{table.name}.lance", "data", ".tmp-draft"))
        drafts[0].write_bytes(b"not yet committed")
        await repository.views._control.put({PURGE: "meanwhile"})
        await asyncio.sleep(2)
        survived.append(drafts[0].exists())

    monkeypatch.setattr(rebuild, "fold_tables", fold_slowly)
    memory.rebuild()
    assert survived == [True]
    eventually(lambda: not drafts[0].exists())


def test_threads_are_read_with_the_workers_stopped(new_site, kind):
    site = new_site(kind, working=False)
    writer, reader = site.open(), site.open()
    writer.append(said("hello"))
    writer.put_state("thread-of-minh", 1)
    assert texts(reader.messages("thread-of-minh")) == ["hello"]
    assert reader.get_state("thread-of-minh").value == 1
    assert reader.status().lag["episodes"] == 1
    with pytest.raises(Behind, match="written, but the views are still behind"):
        writer.sync(timeout=0.2)
    site.start_workers()
    writer.sync()
    assert not any(reader.status().lag.values())


@pytest.mark.parametrize("purged_since", [False, True])
def test_a_worker_that_wakes_after_another_has_committed_cannot_write(tmp_path, purged_since):
    evicted, successor = (Shard(str(tmp_path), "episodes-0-a", {}) for _ in range(2))
    in_hand = evicted.commit(evicted.latest(), ShardState(position=1), rows.to_table([]))
    successor.commit(successor.latest(), ShardState(position=5))
    if purged_since:
        successor.purge("request")
    with pytest.raises((Conflict, Unavailable), match="view"):
        evicted.commit(in_hand, ShardState(position=2))
    assert Shard(str(tmp_path), "episodes-0-a", {}).latest().state.position == 5


@pytest.mark.parametrize("replaced", [False, True])
def test_a_scan_misses_nothing_even_if_its_table_is_replaced_between_chunks(
    new_site, monkeypatch, replaced
):
    monkeypatch.setattr(scans, "_CHUNK_BYTES", 2000)
    site, partition = new_site(), Partition("episodes", 0)
    site.open().append([said(str(n), type="note" if n % 3 else "other") for n in range(30)])
    site.open().sync()
    site.stop_workers()

    async def chunks(home):
        log, views, found = home.repository.log, home.repository.views, []
        async for chunk in scans.scan(log, views, partition, Where.of("variant", "note"), 0, 30):
            if replaced and not found:
                await views.replace(partition)
            found.append([record.body["text"] for record in chunk.records])
        return found

    first, *rest = on_home(site.open(), chunks)
    assert rest
    assert [text for own in (first, *rest) for text in own] == [str(n) for n in range(30) if n % 3]


def test_rows_are_read_by_their_places_among_those_that_are_left(tmp_path):
    shard = Shard(str(tmp_path), "episodes-0-a", {})
    events = [Event(**said(str(n), f"user-{n % 3}")) for n in range(90)]
    records = [appended(to_draft(event, PSEUDONYMS), n) for n, event in enumerate(events)]
    for start in range(0, 90, 30):
        shard.commit(shard.latest(), ShardState(), rows.to_table(records[start : start + 30]))
    gone = [*records[:7], *records[30:60], *records[61::4]]
    version = shard.commit(shard.latest(), ShardState(), None, Where.keys([r.key for r in gone]))
    left = [record for record in records if record not in gone]

    for owner in {record.owner for record in records} | {"0"}:
        found = version.records(Where.of("owner", owner), rows.EVERYTHING)
        assert [r.payload for r in found] == [r.payload for r in left if r.owner == owner]
    found = version.records_at(range(0, 90, 2), rows.BODIES)
    assert [r.key for r in found] == [r.key for r in left if r.offset % 2 == 0]


def test_damage_is_seen_though_this_process_has_the_file_in_its_cache(new_site):
    site, partition = new_site(working=False), Partition("episodes", 0)
    records = [appended(to_draft(Event(**said(str(n))), PSEUDONYMS), n) for n in range(9)]

    async def verdicts(home):
        shard = (views := home.repository.views).shard(partition)
        whole = shard.commit(shard.latest(), ShardState(), rows.to_table(records))
        shard.commit(whole, ShardState(), None, Where.keys([records[0].key]))
        assert len(shard.read(lambda own: own.records(Where(), rows.BODIES))) == 8
        before = _is_damaged(views, partition)
        (deletions,) = site.folder.glob("views/*/_deletions/*")
        deletions.unlink()
        return before, _is_damaged(views, partition)

    assert on_home(site.open(), verdicts) == (False, True)


def test_of_two_workers_that_create_a_table_the_later_cannot_write(tmp_path):
    first, second = (Shard(str(tmp_path), "episodes-0-a", {}) for _ in range(2))
    absent = second.latest()
    first.commit(first.latest(), ShardState(position=1), rows.to_table([]))
    with pytest.raises(Conflict):
        second.commit(absent, ShardState(position=2), rows.to_table([]))
    assert second.latest().state.position == 1
