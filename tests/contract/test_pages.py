from concurrent.futures import ThreadPoolExecutor

import pytest

from mnemolog import Conflict, InvalidInput, NotFound
from tests.support.events import ids, texts

ESPRESSO = (
    "---\ntags: [coffee]\n---\n# Espresso\nGrind the coffee beans fine and brew for 28 seconds."
)
FILTER = "# Filter coffee\nGrind the coffee beans coarse and brew for three minutes."
VISAS = "# Visas\nA business visa for Japan takes five working days."


def names(pages):
    return [page.name for page in pages]


def test_one_search_and_one_read_reach_a_page(memory):
    written = memory.write_page("espresso", ESPRESSO, user="minh")
    memory.write_page("travel/visas.md", VISAS, shared=True)
    assert texts(memory.read_pages(["espresso.md", "nothing"], user="minh")) == [ESPRESSO]
    memory.sync()
    hits = memory.recall("how long to pull a shot of coffee", user="minh", tiers=["semantic"])
    assert hits[0].id == written.id
    assert texts(memory.read_pages(ids(hits), user="minh")) == [ESPRESSO, VISAS]


def test_a_users_page_reaches_no_other_user_or_tenant(memory, open_memory):
    page = memory.write_page("espresso", ESPRESSO, user="minh")
    memory.sync()
    for reader, user in ((memory, "lan"), (memory, None), (open_memory("elsewhere"), "minh")):
        assert reader.pages(user=user) == []
        assert reader.read_pages([page.id, page.name], user=user) == []
        assert reader.recall("espresso", user=user) == []
    with pytest.raises(NotFound):
        memory.delete_page("espresso", user="lan")
    with pytest.raises(NotFound):
        memory.rename_page(page.id, "mine", user="lan")
    with pytest.raises(InvalidInput, match="user= or shared=True"):
        memory.write_page("espresso", ESPRESSO)


def test_of_agents_that_edit_one_version_exactly_one_wins(memory):
    first = memory.write_page("plan", "first", shared=True)

    def edit(number):
        try:
            return memory.write_page(
                "plan", f"{number}", shared=True, expected_version=first.version
            )
        except Conflict:
            return None

    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(edit, range(8)))
    with pytest.raises(Conflict, match="expected_version"):
        memory.write_page("plan", "written without reading", shared=True)
    assert texts(memory.pages()) == [winner.text]
    assert memory.write_page("plan", winner.text, shared=True).version == winner.version
    assert memory.write_page("plan", "anew", shared=True, overwrite=True).text == "anew"


def test_the_end_of_a_long_page_is_found_by_meaning(memory):
    filler = "The quarterly ledger is reconciled against supplier invoices.\n\n" * 150
    long = memory.write_page("handbook", filler + "Our kitten naps on the windowsill.", shared=True)
    for name, text in (("visas", VISAS), ("filter", FILTER), ("zoo", "Zebras graze at dawn.")):
        assert memory.write_page(name, text, shared=True).warning is None
    memory.sync()
    assert "8,192" in long.warning
    assert memory.recall("sleeping cat")[0].id == long.id


def test_a_new_page_changes_its_neighbours_links_tags_and_context(memory):
    memory.write_page("filter", FILTER, user="minh")
    memory.write_page("visas", VISAS, user="minh")
    memory.sync()
    (before,) = memory.read_pages(["filter"], user="minh")
    assert (before.links, before.tags) == ([], [])
    assert "coffee" in before.keywords
    espresso = memory.write_page("espresso", ESPRESSO, user="minh")
    memory.sync()
    after, linked = memory.read_pages(["filter"], user="minh", linked=True)
    assert (after.links, linked.links, after.tags[0]) == (["espresso"], ["filter"], "coffee")
    assert "Espresso" in after.context
    assert (after.text, after.version) == (FILTER, before.version)
    memory.forget(id=espresso.id)
    assert memory.read_pages(["filter"], user="minh") == [before]


def test_recall_brings_linked_pages_along_and_history_keeps_revisions(memory):
    old = memory.write_page("espresso", "Draft", user="minh")
    memory.write_page("espresso", ESPRESSO + " See [[visas]].", user="minh", overwrite=True)
    visas = memory.write_page("visas", VISAS, shared=True)
    memory.sync()
    assert ids(memory.recall("espresso", user="minh", k=1)) == [old.id]
    assert ids(memory.recall("espresso", user="minh", k=1, linked=True)) == [old.id, visas.id]
    first, second = memory.history(old.id, user="minh")
    assert (first.text, first.valid_to, second.valid_to) == ("Draft", second.valid_from, None)
    assert memory.history(old.id) == [first, second]
    with pytest.raises(NotFound):
        memory.history(old.id, user="lan")


def test_a_shared_page_draws_on_no_users_page(memory):
    memory.write_page("filter", FILTER + " See [[espresso]].", shared=True)
    memory.sync()
    alone = memory.pages()
    memory.write_page("espresso", ESPRESSO, user="minh")
    memory.sync()
    own, shared = memory.pages(user="minh")
    assert own.links == ["filter"]
    assert [shared] == alone == memory.pages()


def test_forgetting_a_thread_takes_its_edit_and_those_built_on_it(memory):
    memory.write_page("notes", "tea", user="minh")
    memory.write_page("notes", "tea, asthma", user="minh", thread="visit", overwrite=True)
    memory.write_page("notes", "tea, asthma, jazz", user="minh", overwrite=True)
    memory.write_page("health", "asthma", user="minh", thread="visit")
    memory.rename_page("health", "private/health", user="minh")
    assert names(memory.pages(user="minh")) == ["notes", "private/health"]
    memory.forget(thread="visit")
    assert texts(memory.pages(user="minh")) == ["tea"]


@pytest.mark.parametrize("name", ["../up", "/root", "a//b", "a\\b", "a/%2E%2E/b", "nul\0"])
def test_a_name_that_could_leave_the_root_is_refused(memory, name):
    with pytest.raises(InvalidInput, match="page name"):
        memory.write_page(name, "text", user="minh")


def test_a_rename_leaves_no_text_under_the_old_name(memory):
    old = memory.write_page("a", "PIN 4411", user="minh")
    memory.write_page("a", "PIN 4412", user="minh", overwrite=True)
    memory.rename_page("a", "b", user="minh")
    memory.rename_page("b", "a", user="minh")
    moved = memory.rename_page("a", "c", user="minh")
    with pytest.raises(NotFound):
        memory.history(old.id, user="minh")
    memory.write_page("a", "another page", user="minh")
    assert texts(memory.pages(user="minh")) == ["another page", "PIN 4412"]
    memory.forget(id=moved.id)
    assert texts(memory.pages(user="minh")) == texts(memory.history(old.id)) == ["another page"]
