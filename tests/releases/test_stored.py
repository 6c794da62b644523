"""homes/ has a home from each stored format. They are never rewritten: every release must open them."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from mnemolog import Incompatible, Memory
from mnemolog.langgraph import MnemologSaver, MnemologStore
from tests.support.events import said, texts


@pytest.fixture
def home(tmp_path):
    return shutil.copytree(Path(__file__).with_name("homes") / "format-1", tmp_path / "home")


@pytest.mark.parametrize("views", ["as they were stored", "from the log alone"])
def test_a_home_of_format_1_opens_whole(home, views):
    if views == "from the log alone":
        shutil.rmtree(home / "views")
    with Memory(home) as memory:
        memory.sync()
        assert texts(memory.messages("ticket-7")) == ["I live in Hue", "I moved to Vinh"]
        (hit,) = memory.recall("Vinh", user="minh", tiers=["episodic"], k=1)
        (fact,) = memory.facts(user="minh")
        assert fact.sources == [hit.id]
        assert texts(memory.history(fact.id, user="minh")) == ["I live in Hue", "I moved to Vinh"]
        assert memory.get_state("ticket-7").value == {"step": 2}
        assert memory.procedures("refund")[0].tools == ["find_order", "refund"]
        assert texts(memory.rules()) == ["Ask before cancelling."]
        assert texts(memory.read_pages(["depot"])) == ["The depot closes at six."]
        assert MnemologStore(memory).get(("users", "minh"), "seat").value == {"row": 4}
        checkpoint = MnemologSaver(memory).get({"configurable": {"thread_id": "graph"}})
        assert checkpoint["channel_values"] == {"notes": ["kept"]}
        assert [letter.value for letter in memory.dead_letters()] == [b"not json"]
        assert [hold.reason for hold in memory.holds()] == ["case 7"]
        assert memory.erasure("ticket-41").state == "erased"
        assert memory.append(said("again", "lan", id="erased")).suppressed == ["erased"]


def test_a_newer_format_is_refused_by_name(home):
    with closing(sqlite3.connect(home / "log.sqlite")) as log, log:
        log.execute(
            """UPDATE entries SET value = CAST(replace(value, '"format":1', '"format":99') AS BLOB)
               WHERE topic = 'control'"""
        )
    with pytest.raises(Incompatible, match="format 99"):
        Memory(home)
