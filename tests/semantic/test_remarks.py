"""A message that may imply an ending is copied whole, and that copy must not linger."""

import pytest

from mnemolog.projections.store.where import Where
from tests.support.events import said
from tests.support.scanning import places_holding
from tests.support.sites import eventually, on_home

ENDINGS = Where.of("kind", "ending")
ORDER = "Our standing order is 40 loaves"
CHANGE = "I counted at QUAY7731. Please change it for 25 loaves"


@pytest.mark.parametrize(("retention", "own"), [({"episodic": "8s"}, {}), ({}, {"ttl": "8s"})])
def test_a_remark_expires_with_its_message_and_the_fact_stays_closed(new_site, retention, own):
    site = new_site(retention=retention | {"sweep_every": "1s", "erase_within": "4s"})
    memory = site.open()
    memory.append([said("I drive a Golf", "lan"), said("The Golf has gone, it was rusty", "lan")])
    memory.sync()  # which loads the networks
    memory.append([said(ORDER), said(CHANGE, **own)])
    memory.sync()
    (closed,) = memory.facts(user="minh", past=True)
    assert closed.valid_to
    eventually(lambda: not places_holding(site, "QUAY7731"))
    assert memory.facts(user="minh", past=True) == [closed]


def test_a_remark_is_erased_with_any_fact_whose_words_it_has(new_site):
    async def endings(home):
        return str([r.body for r in await (await home.snapshot()).find("memories", ENDINGS)])

    memory = new_site().open()
    memory.append(said(f"{CHANGE}. I live in Hue."))
    memory.sync()
    (fact,) = memory.facts(user="minh")
    assert "Hue" in on_home(memory, endings)
    memory.forget(id=fact.id, user="minh")
    assert "Hue" not in on_home(memory, endings)
