import pytest

from mnemolog import Conflict, NotFound
from tests.support.events import said, task, texts

REFUND = ["find_order", "check_policy", "refund"]


def failed(goal, tools, error=None, lesson=None, procedure=None, **fields):
    """A task that failed, with an error from its last tool if one is given."""
    events = task(goal, tools, success=False, **fields)
    events[0]["data"] = {"procedure": procedure}
    events[-2]["data"]["error"] = error
    events[-1]["text"] = lesson
    return events


def best(memory, goal="Refund my kettle", user=None):
    memory.sync()
    return memory.procedures(goal, user=user)[0]


def test_a_finished_task_becomes_a_procedure_that_hides_its_goal_from_others(memory):
    memory.append(task("Refund my broken ZEBRA kettle", ["find_order", "refund"]))
    memory.append(task("Change my delivery address", ["find_order", "reroute"], name="task-2"))
    memory.sync()
    found = best(memory, "I want my money back", "lan")
    assert (found.tools, found.successes, found.failures) == (["find_order", "refund"], 1, 0)
    assert "ZEBRA" not in repr(found) + repr(memory.recall("ZEBRA kettle", user="lan"))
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
    assert texts(memory.history(first.id)) == [first.text, "Ask twice"]
    with pytest.raises(NotFound):
        memory.retire_rule("cancelling")


def test_the_script_is_the_path_that_worked_most_with_repeats_folded(memory):
    memory.append(task("Refund my kettle", REFUND[::-1], name="a"))
    memory.append(task("Refund my toaster", ["find_order", *REFUND], name="b"))
    memory.append(task("Refund my lamp", REFUND, name="c"))
    found = best(memory, user="minh")
    assert [(step.tool, step.arguments) for step in found.steps] == [(t, ["about"]) for t in REFUND]
    assert (found.successes, found.examples[0].goal) == (3, "Refund my lamp")
    assert found.examples[0].calls[0].arguments == {"about": "Refund my lamp"}
    assert [old.tools for old in memory.history(found.id)] == [REFUND[::-1], REFUND]


def test_a_task_handed_to_another_agent_and_thread_is_one_run(memory):
    events = task("Refund my kettle", REFUND, agent="triage")
    taken_over = [{"type": "task_started", "text": "Finish this", "id": "again"}, *events[3:]]
    memory.append([*events[:3], events[0] | {"id": "h", "type": "handoff", "data": {"to": "pay"}}])
    for event in taken_over:
        memory.append(event | {"agent": "pay", "thread": "desk", "task": "task-1", "user": None})
    found = best(memory, user="minh")
    assert (found.tools, found.examples[0].goal) == (REFUND, "Refund my kettle")
    assert memory.procedures("Refund")[0].examples == []


def test_an_abandoned_attempt_is_no_part_of_the_next(memory):
    stale = task("Refund my kettle", ["stale"], name="a", time="2026-01-01")[:-1]
    given_up = task("Refund my kettle", ["given_up"], name="b")[:-1]
    memory.append([*stale, *given_up])
    for name, first in (("a", 1), ("b", 0)):
        again = task("Refund my kettle", REFUND, name=name)[first:]
        memory.append([event | {"id": f"again-{event['id']}"} for event in again])
    found = best(memory)
    assert (found.tools, found.successes) == (REFUND, 2)


def test_steps_that_arrive_after_the_finish_join_their_run(memory):
    events = task("Refund my kettle", REFUND)
    events = [event | {"time": f"2026-01-01T00:00:0{n}"} for n, event in enumerate(events)]
    memory.append([*events[:3], events[-1]])
    assert best(memory).tools == REFUND[:1]
    memory.append(events)
    memory.sync()
    assert [(p.tools, p.successes) for p in memory.procedures()] == [(REFUND, 1)]


def test_a_failure_shows_everyone_where_and_only_its_user_why(memory):
    memory.append(task("Refund my kettle", REFUND))
    id = best(memory).id
    details = {"error": "ZEBRA declined", "lesson": "Check ZEBRA's policy first", "procedure": id}
    memory.append(failed("Refund ZEBRA", ["find_order", "refund"], user="lan", name="b", **details))
    own, others = best(memory, user="lan"), best(memory, user="minh")
    (pitfall,) = own.pitfalls
    assert (pitfall.step, pitfall.expected, pitfall.called) == (2, "check_policy", "refund")
    assert (pitfall.errors, pitfall.lessons) == ([details["error"]], [details["lesson"]])
    assert (others.failures, others.pitfalls[0].step) == (1, 2)
    assert "called refund in place of step 2, check_policy" in others.text
    seen = (others, memory.history(id, user="minh"), memory.recall("ZEBRA", user="minh"))
    assert "ZEBRA" not in repr(seen)
    assert "ZEBRA declined" in memory.recall("refund", user="lan", tiers=["procedural"])[0].text
    memory.forget(user="lan")
    assert (best(memory).failures, best(memory, user="lan").pitfalls) == (0, [])


def test_an_unnamed_failure_at_a_similar_goal_is_a_pitfall_but_not_a_use(memory):
    memory.append(task("Refund my kettle", REFUND))
    memory.append(failed("Refund my new kettle", REFUND[:2], error="timeout", name="b"))
    memory.append(failed("Plan a trip to Hue", REFUND[:1], name="c"))
    found = best(memory, user="minh")
    assert found.failures == 0
    assert [(p.step, p.errors) for p in found.pitfalls] == [(2, ["timeout"])]


def test_failures_lower_a_procedure_and_then_retire_it(memory):
    memory.append(task("Refund my kettle", ["refund"], name="a"))
    memory.append(task("Refund my kettle", ["voucher"], name="b"))
    first = best(memory)
    memory.append(failed("Money back", ["apologise"], procedure=first.id, name="c"))
    other = best(memory)
    assert [p.id for p in memory.procedures("Refund my kettle")] == [other.id, first.id]
    memory.append(failed("Refund my kettle", first.tools, name="d"))
    memory.sync()
    assert [p.id for p in memory.procedures("Refund my kettle")] == [other.id]
    assert [hit.id for hit in memory.recall("Refund", tiers=["procedural"])] == [other.id]
    assert memory.history(first.id)[-1].retired


def test_the_same_tools_failing_at_other_goals_retire_nothing(memory):
    memory.append(task("Refund my kettle", REFUND))
    for name in "abc":
        memory.append(failed("Plan a trip to Hue", REFUND, name=name))
    assert best(memory).failures == 3


def test_a_run_of_no_user_is_shared_unless_its_thread_is_a_users(memory):
    memory.append(task("Rotate the logs", ["rotate"], user=None, name="nightly"))
    memory.append([said("Hello", thread="a"), *task("ZEBRA", ["refund"], user=None, name="a")])
    memory.append(task("Refund my kettle", ["voucher"], user="lan", name="a", thread="hers"))
    assert best(memory, "Rotate logs", "lan").examples[0].goal == "Rotate the logs"
    assert best(memory, user="lan").tools == ["voucher"]
    assert "ZEBRA" not in repr(memory.procedures(user="lan"))
    assert "ZEBRA" in repr(memory.procedures(user="minh"))


@pytest.mark.parametrize("event", [0, 1, 2, 3])
def test_erasing_any_event_of_a_run_removes_the_run(memory, event):
    memory.append(task("Refund ZEBRA", ["refund"], name="a") + task("Refund", ["refund"], name="b"))
    assert best(memory).successes == 2
    memory.forget(id=f"a-{event}")
    found = best(memory, user="minh")
    assert (found.successes, "ZEBRA" in repr(found)) == (1, False)


def test_a_procedure_can_be_forgotten_by_its_id_while_its_episodes_stay(memory):
    memory.append(task("Refund", ["refund"], name="a") + task("Refund", ["refund"], name="b"))
    memory.forget(id=best(memory).id)
    assert memory.procedures() == []
    assert len(memory.messages("a")) == 4
