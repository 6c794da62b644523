import pytest

from mnemolog import Conflict, NotFound
from tests.support.events import task, texts


def test_a_finished_task_becomes_a_procedure_that_hides_its_goal_from_others(memory):
    memory.append(task("Refund my broken ZEBRA kettle", ["find_order", "refund"]))
    memory.append(task("Change my delivery address", ["find_order", "reroute"], name="task-2"))
    memory.sync()
    best = memory.procedures("I want my money back", user="lan")[0]
    assert (best.tools, best.successes, best.failures) == (["find_order", "refund"], 1, 0)
    assert "ZEBRA" not in repr(best) + repr(memory.recall("ZEBRA kettle", user="lan"))
    memory.forget(user="minh")
    assert memory.procedures("I want my money back", user="lan") == []


def test_a_rule_is_shared_revised_and_retired(memory, open_memory):
    first = memory.write_rule("cancelling", "Ask before cancelling an order")
    second = memory.write_rule("cancelling", "Ask twice", expected_version=first.version)
    with pytest.raises(Conflict):
        memory.write_rule("cancelling", "Never ask", expected_version=first.version)
    memory.sync()
    assert memory.rules() == [second]
    assert open_memory("elsewhere").rules() == []
    assert texts(memory.recall("cancel", user="lan", tiers=["procedural"])) == ["Ask twice"]
    assert texts(memory.recall("cancel", as_of=first.valid_from)) == [first.text]
    memory.retire_rule("cancelling")
    memory.sync()
    assert memory.rules() == memory.recall("cancel") == []
    with pytest.raises(NotFound):
        memory.retire_rule("cancelling")
