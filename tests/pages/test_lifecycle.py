import pytest

from mnemolog import NotFound
from tests.support.events import texts
from tests.support.scanning import places_holding
from tests.support.scripted_model import ScriptedModel
from tests.support.sites import eventually

FILTER = "# Filter coffee\nGrind the coffee beans coarse and brew for three minutes."
ESPRESSO = (
    "---\ntags: [zebra, coffee]\n---\n# Espresso ZEBRA\nGrind the coffee beans fine and brew."
)


def organise(question):
    """Links to the farthest neighbour, as similarity would not, and marks every neighbour."""
    name, numbers = (
        question.data["page"]["name"],
        [n["number"] for n in question.data["neighbours"]],
    )
    return {
        "keywords": [f"keyword-{name}"],
        "tags": [f"tag-{name}"],
        "context": f"About {name}",
        "links": [*numbers[-1:], 99],
        "updates": [
            {"number": number, "tags": [f"evolved-{name}"], "context": f"Beside {name}"}
            for number in [*numbers, 99]
        ],
    }


def test_links_and_tags_survive_a_rebuild_and_go_with_an_erased_page(site):
    memory = site.open()
    memory.write_page("filter", FILTER, user="minh")
    memory.write_rule("grind", "Weigh the beans")
    memory.sync(timeout=240)
    alone = memory.pages(user="minh")
    page = memory.write_page("ZEBRA-notes", "An old ZEBRA revision", user="minh")
    memory.write_page("ZEBRA-notes", ESPRESSO, user="minh", overwrite=True)
    memory.sync(timeout=240)

    def everything():
        return memory.pages(user="minh"), memory.recall("coffee", user="minh"), memory.rules()

    live = everything()
    assert live[0][1].links == ["ZEBRA-notes"]
    memory.rebuild()
    assert everything() == live
    assert places_holding(site, "ZEBRA")
    assert memory.forget(id=page.id, wait=True).state == "erased"
    assert memory.pages(user="minh") == alone
    assert places_holding(site, "ZEBRA") == places_holding(site, "zebra") == []


def test_a_models_notes_are_replayed_and_erased_with_any_page_that_it_saw(kind, new_site):
    with ScriptedModel(organise) as model:
        site = new_site(kind, model=model.section())
        memory = site.open()
        for name, text, owner in (
            ("visas", "A visa takes five days.", {"shared": True}),
            ("filter", FILTER, {"user": "minh"}),
            ("QUAGGA", ESPRESSO, {"user": "minh"}),
        ):
            page = memory.write_page(name, text, **owner)
            memory.sync(timeout=240)
        live = newest, neighbour, shared = memory.pages(user="minh")
        assert (newest.links, newest.keywords) == (["visas"], ["keyword-QUAGGA"])
        assert (neighbour.tags, neighbour.text) == (["tag-filter", "evolved-QUAGGA"], FILTER)
        assert neighbour.context == "Beside QUAGGA"
        assert (shared.tags, shared.context, shared.links) == (["tag-visas"], "About visas", [])
        assert memory.recall("evolved", user="minh")[0].id == neighbour.id

        memory.rebuild()
        assert (memory.pages(user="minh"), len(model.asked)) == (live, 3)

        assert places_holding(site, "evolved-QUAGGA")
        assert memory.forget(id=page.id, wait=True).state == "erased"
        neighbour, _ = memory.pages(user="minh")
        assert (neighbour.tags, neighbour.context) == (["tag-filter"], "About filter")
        assert places_holding(site, "QUAGGA") == []


def test_old_revisions_expire_and_a_deleted_page_never_comes_back(new_site):
    site = new_site(retention={"superseded": "2s", "sweep_every": "1s", "erase_within": "4s"})
    memory = site.open()
    kept = memory.write_page("kept", "ZEBRA", user="minh")
    memory.write_page("kept", "current", user="minh", overwrite=True)
    gone = memory.write_page("ZEBRA", "ZEBRA one", user="minh")
    memory.write_page("ZEBRA", "ZEBRA two", user="minh", overwrite=True)
    memory.delete_page("ZEBRA", user="minh")

    def bytes_are_gone():
        assert texts(memory.pages(user="minh")) == ["current"]
        return not places_holding(site, "ZEBRA")

    assert not bytes_are_gone()
    eventually(bytes_are_gone)
    assert texts(memory.history(kept.id, user="minh")) == ["current"]
    with pytest.raises(NotFound):
        memory.history(gone.id, user="minh")


def test_the_command_line_writes_and_reads_pages_and_rules(new_site):
    site = new_site()
    site.cli("pages", "write", "filter", "--user", "minh", input=FILTER)
    assert site.cli("pages", "read", "filter", "--user", "minh").stdout == FILTER
    refused = site.cli("pages", "write", "filter", "--user", "minh", input="other", check=False)
    assert (refused.returncode, "the page exists" in refused.stderr) == (1, True)
    site.cli("rules", "write", "grind", "Weigh the beans")
    assert [rule["text"] for rule in site.cli_json("rules", "list")] == ["Weigh the beans"]


def test_erasing_a_renamed_page_leaves_none_of_its_bytes(site):
    with site.open() as memory:
        memory.write_page("a", "PIN QUOKKA4412", user="minh")
        moved = memory.rename_page("a", "b", user="minh")
        memory.sync()
        assert places_holding(site, "QUOKKA4412")
        assert memory.forget(id=moved.id, wait=True, timeout=60).state == "erased"
        assert not places_holding(site, "QUOKKA4412")
