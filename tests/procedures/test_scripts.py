import pytest

from tests.support.events import task
from tests.support.scanning import places_holding
from tests.support.scripted_model import ScriptedModel

WITHOUT_FACTS = {"extract": False, "summaries": False}


def write_script(question):
    failures = question.data["failures"]
    return {"text": f"Avoid QUAGGA: {failures}" if failures else "Just do it"}


@pytest.fixture
def model():
    with ScriptedModel(write_script) as scripted:
        yield scripted


def test_a_script_is_revised_on_failure_rebuilt_without_the_model_and_erased(kind, new_site, model):
    site = new_site(kind, model=model.section(), facts=WITHOUT_FACTS)
    memory = site.open()
    for name in "ab":
        memory.append(task("Refund my kettle", ["find_order", "refund"], name=name))
        memory.sync(timeout=240)
    (first,) = memory.procedures("refund")
    assert (first.script, len(model.asked)) == ("Just do it", 1)

    failure = task("Refund ZEBRA", ["refund"], success=False, user="lan", name="c")
    failure[2]["data"]["error"] = "ZEBRA declined"
    failure[-1] |= {"text": "Mind ZEBRA", "data": {"success": False, "procedure": first.id}}
    memory.append(failure)
    memory.sync(timeout=240)
    (revised,) = memory.procedures("refund", user="lan")
    assert "in place of step 1, find_order" in revised.script
    assert revised.script in revised.text
    assert [old.script for old in memory.history(first.id)][-2:] == [first.script, revised.script]
    assert not any(word in repr(model.asked) for word in ("ZEBRA", "kettle", "minh"))

    memory.rebuild()
    assert memory.procedures("refund", user="lan") == [revised]
    assert len(model.asked) == 2

    assert places_holding(site, "QUAGGA")
    assert memory.forget(user="lan", wait=True).state == "erased"
    assert memory.procedures("refund") == [first]
    assert places_holding(site, "ZEBRA") == places_holding(site, "QUAGGA") == []


def test_a_model_that_talks_nonsense_leaves_the_steps(new_site, model):
    model.script = lambda question: "I would rather not."
    memory = new_site(model=model.section(), facts=WITHOUT_FACTS).open()
    memory.append(task("Refund my kettle", ["refund"]))
    memory.sync(timeout=240)
    assert [(p.tools, p.script) for p in memory.procedures("refund")] == [(["refund"], None)]
    assert model.asked
