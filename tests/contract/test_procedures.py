from tests.support.events import task


def test_a_finished_task_becomes_a_procedure_that_hides_its_goal_from_others(memory):
    memory.append(task("Refund my broken ZEBRA kettle", ["find_order", "refund"]))
    memory.append(task("Change my delivery address", ["find_order", "reroute"], name="task-2"))
    memory.sync()
    best = memory.procedures("I want my money back", user="lan")[0]
    assert (best.tools, best.successes, best.failures) == (["find_order", "refund"], 1, 0)
    assert "ZEBRA" not in repr(best) + repr(memory.recall("ZEBRA kettle", user="lan"))
    memory.forget(user="minh")
    assert memory.procedures("I want my money back", user="lan") == []
