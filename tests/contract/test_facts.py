import pytest

from mnemolog import InvalidInput
from tests.support.events import texts


def test_a_later_fact_supersedes_the_one_with_its_key(memory):
    memory.remember("Works at Borealis", user="minh", key="work", valid_from="2026-04-01")
    old = memory.remember("Works at Acme", user="minh", key="work", valid_from="2026-01-01")
    memory.sync()
    assert texts(memory.facts(user="minh")) == ["Works at Borealis"]
    assert texts(memory.recall("work", user="minh")) == ["Works at Borealis"]
    assert texts(memory.facts(user="minh", as_of="2026-02-01")) == ["Works at Acme"]
    assert texts(memory.history(old.id, user="minh")) == ["Works at Acme", "Works at Borealis"]


@pytest.mark.parametrize("undo", ["retract", "forget"])
def test_undoing_a_fact_reopens_what_it_closed(memory, undo):
    memory.remember("Lives in Hue", user="minh", key="home")
    wrong = memory.remember("Lives in Rome", user="minh", key="home")
    getattr(memory, undo)(id=wrong.id, user="minh")
    assert texts(memory.facts(user="minh")) == ["Lives in Hue"]


def test_sharing_is_deliberate(memory):
    with pytest.raises(InvalidInput, match="shared=True"):
        memory.remember("whose is this?")
    memory.remember("The depot closes at six", shared=True)
    memory.remember("Likes tea", user="minh")
    assert texts(memory.facts()) == texts(memory.facts(user="lan")) == ["The depot closes at six"]
