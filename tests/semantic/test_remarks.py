"""A message that may imply an ending is copied whole, and that copy must not linger."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.events import said, texts
from tests.support.scanning import places_holding
from tests.support.sites import eventually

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


def test_what_a_remark_closes_rests_on_its_message_and_is_known_from_its_append(new_site):
    memory = new_site().open()
    memory.append([said(ORDER), said(f"I live in Hue. {CHANGE}", id="change")])
    appended = datetime.now(UTC) + timedelta(milliseconds=2)
    memory.sync()
    (home,) = memory.facts(user="minh", known_at=appended)
    memory.forget(id=home.id, user="minh")
    assert memory.facts(user="minh") == []
    memory.forget(id="change", user="minh")
    assert texts(memory.facts(user="minh")) == [ORDER]
