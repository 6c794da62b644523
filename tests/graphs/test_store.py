import random
import time

import pytest
from langgraph.store.base import GetOp, PutOp
from langgraph.store.memory import InMemoryStore

from mnemolog import InvalidInput
from mnemolog.langgraph import MnemologStore
from tests.support.sites import eventually

SEGMENTS = ["users", "user", "o'neil", "%", "Đà"]
FILTERS = [
    None,
    {"n": 2},
    {"n": {"$gt": 1, "$lte": 3}},
    {"n": {"$ne": 0}, "deep": {"flag": True}},
    {"tags": ["a", "b"]},
    {"absent": None},
]
MINHS = ("users", "minh", "notes")


def keys(items):
    return [item.key for item in items]


def plain(items):
    return sorted((item.namespace, item.key, str(item.value)) for item in items if item)


@pytest.mark.parametrize("seed", [1, 2])
def test_the_store_agrees_with_langgraphs_own_on_random_operations(memory, seed):
    rng, ours, theirs = random.Random(seed), MnemologStore(memory), InMemoryStore()
    namespaces = [tuple(rng.choices(SEGMENTS[:3] + SEGMENTS, k=1 + n % 4)) for n in range(12)]
    compared = 0
    for _ in range(200):
        namespace, key = rng.choice(namespaces), rng.choice("abc")
        prefix = namespace[: rng.randint(0, len(namespace))]
        action = rng.choice(["put", "put", "put", "delete", "get", "search", "page", "list"])
        if action == "put":
            value = {"n": rng.randrange(5), "deep": {"flag": rng.random() < 0.5}}
            value["tags"] = rng.sample("ab", rng.randint(0, 2))
            for store in (ours, theirs):
                store.put(namespace, key, value, index=False)
            continue
        if action == "delete":
            for store in (ours, theirs):
                store.delete(namespace, key)
            continue
        if action == "get":
            got, wanted = (plain([store.get(namespace, key)]) for store in (ours, theirs))
        elif action == "search":
            options = {"filter": rng.choice(FILTERS), "limit": 99}
            got, wanted = (plain(store.search(prefix, **options)) for store in (ours, theirs))
        elif action == "page":  # within a namespace, the order agrees too
            pages = [ours.search(prefix, limit=5, offset=at) for at in range(0, 40, 5)]
            got = [i.key for page in pages for i in page if i.namespace == namespace]
            wanted = [i.key for i in theirs.search(prefix, limit=99) if i.namespace == namespace]
        else:
            filled = InMemoryStore()  # theirs also lists namespaces that were only read or emptied
            for item in theirs.search((), limit=99):
                filled.put(item.namespace, item.key, item.value)
            options = {
                "prefix": tuple(rng.choice([segment, "*"]) for segment in prefix),
                "suffix": rng.choice([None, namespace[-1:], ("*", namespace[-1])]),
                "max_depth": rng.choice([None, 1, 2]),
                "offset": rng.choice([0, 0, 1]),
                "limit": rng.choice([2, 99]),
            }
            got, wanted = (store.list_namespaces(**options) for store in (ours, filled))
        assert got == wanted
        compared += bool(wanted)
    assert compared > 30


def test_a_batch_reads_first_and_its_last_write_stands(memory):
    store = MnemologStore(memory)
    ops = [PutOp(MINHS, "k", {"n": 1}), GetOp(MINHS, "k"), PutOp(MINHS, "k", {"n": 2})]
    assert store.batch(ops) == InMemoryStore().batch(ops)
    first = store.get(MINHS, "k")
    store.put(MINHS, "k", {"n": 3})
    second = store.get(MINHS, "k")
    assert (first.value, second.value) == ({"n": 2}, {"n": 3})
    assert first.created_at == second.created_at < second.updated_at


async def test_search_by_meaning_sees_the_write_before_it(memory, open_memory):
    store = MnemologStore(memory, index={"fields": ["text"]})
    await store.aput(MINHS, "unindexed", {"text": "noodles"}, index=False)
    await store.aput(MINHS, "job", {"text": "works as a welder"})
    await store.aput(MINHS, "food", {"text": "loves noodle soup"})
    other = MnemologStore(open_memory())
    early = await other.asearch(MINHS, query="what to eat?")
    assert keys(early) == ["food", "job", "unindexed"]
    assert early[0].score > early[1].score
    assert early[2].score is None
    memory.sync()
    for prefix in (MINHS, ("users",)):
        late = await other.asearch(prefix, query="what to eat?")
        assert [item.score for item in late] == pytest.approx([item.score for item in early])


def test_an_expired_item_does_not_bring_back_the_one_it_replaced(memory):
    store = MnemologStore(memory, ttl={"refresh_on_read": False})
    store.put(MINHS, "k", {"n": 1})
    store.put(MINHS, "k", {"n": 2}, ttl=0.3 / 60)
    eventually(lambda: store.get(MINHS, "k") is None, 10)
    assert store.search(()) == store.search(MINHS) == store.list_namespaces() == []
    store.put(MINHS, "k", {"n": 3})
    assert store.get(MINHS, "k").value == {"n": 3}


def test_reading_an_item_renews_its_ttl(memory):
    store = MnemologStore(memory, ttl={"default_ttl": 2 / 60})
    store.put(MINHS, "unread", {}, index=False)
    store.put(MINHS, "read", {}, index=False)
    updated_at = store.get(MINHS, "read").updated_at
    for _ in range(8):
        time.sleep(0.3)
        assert store.get(MINHS, "read").updated_at == updated_at
    assert keys(store.search(MINHS)) == ["read"]


def test_a_namespace_or_a_user_is_erased_whole_and_no_further(memory, open_memory):
    store = MnemologStore(memory)
    others = [("users", "minh2"), ("users", "lan", "notes")]
    for namespace in [MINHS, ("users", "minh"), ("docs",), ("docs", "old", "x"), *others]:
        store.put(namespace, "k", {}, index=False)
    assert MnemologStore(open_memory("another tenant")).search(()) == []
    assert store.delete_namespace(("docs",)).counts["semantic"] == 2
    memory.forget(user="minh")
    assert store.list_namespaces() == sorted(others)
    store.put(MINHS, "k", {"new": True})
    assert store.get(MINHS, "k").value == {"new": True}


def test_a_setting_says_which_segment_is_the_user(new_site):
    memory = new_site(store={"user_namespaces": ["*.{user}.memories"]}).open()
    store = MnemologStore(memory)
    for namespace in [("app", "minh", "memories"), ("app", "minh", "other")]:
        store.put(namespace, "k", {}, index=False)
    memory.forget(user="minh")
    assert store.list_namespaces() == [("app", "minh", "other")]


def test_bad_input_is_refused_and_changes_nothing(memory):
    store = MnemologStore(memory)
    for attempt in (
        lambda: store.batch([PutOp(MINHS, "good", {}), PutOp(MINHS, "bad", {"n": {1, 2}})]),
        lambda: store.put(MINHS, "k", "text"),
        lambda: store.put(MINHS, "k", {}, ttl=-1),
        lambda: store.search(MINHS, filter={"n": {"$between": 1}}),
        lambda: store.delete_namespace(()),
        lambda: MnemologStore(memory, index={"embed": "openai:x"}),
    ):
        with pytest.raises(InvalidInput):
            attempt()
    assert store.search(()) == []
