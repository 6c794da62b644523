"""Decisions, against scripted answers."""

import threading

import pytest

from mnemolog import Behind, InvalidInput
from mnemolog.projections.semantic.summaries import current_summary
from mnemolog.streams.log import THREADS
from mnemolog.streams.pseudonyms import Pseudonyms
from tests.support.events import said, texts
from tests.support.scanning import places_holding
from tests.support.scripted_model import ScriptedModel, Status
from tests.support.sites import eventually, on_home


class Script:
    """`found` maps a message to its facts, and `verdicts` a fact to an action and the text that it
    is aimed at."""

    def __init__(self):
        self.found, self.verdicts = {}, {}

    def __call__(self, question):
        data = question.data
        if question.shape == "NewSummary":
            return {"summary": " ".join([data["summary"] or "", *texts_of(data["messages"])])}
        if question.shape == "Candidates":
            found = self.found.get(data["message"], [])
            if not isinstance(found, list):
                return found
            return {"facts": [{"text": one} if isinstance(one, str) else one for one in found]}
        action, target = self.verdicts.get(data["new"]["text"], ("ADD", None))
        numbers = {fact["text"]: fact["number"] for fact in data["known"]}
        return {"action": action, "fact": numbers.get(target, target)}


def texts_of(items):
    return [item["text"] for item in items]


@pytest.fixture
def model():
    with ScriptedModel(Script()) as server:
        yield server


@pytest.fixture
def open_site(new_site, model):
    def opened(kind="embedded", protocol="openai", **facts):
        site = new_site(kind, model=model.section(protocol, retries=1), facts=facts)
        return site, site.open()

    return opened


def tell(memory, *events, user="minh"):
    memory.append([said(event) if isinstance(event, str) else event for event in events])
    memory.sync(timeout=200)
    return memory.facts(user=user)


def asked(model, shape):
    return [question.data for question in model.asked if question.shape == shape]


def summary_of(memory, thread="thread-of-minh", user="minh"):
    async def read(home):
        pseudonyms = Pseudonyms(home.hasher, "default")
        tier = await (await home.snapshot()).stream(THREADS, pseudonyms("thread", thread))
        return current_summary(tier, pseudonyms.owner(user))

    return on_home(memory, read)


def relation(subject, pseudonym, object):
    types = {"subject_type": "person", "object_type": "thing"}
    return {"subject": subject, "relation": pseudonym, "object": object} | types


def test_the_four_decisions_survive_a_rebuild_without_the_model(kind, open_site, model):
    site, memory = open_site(kind, {"embedded": "openai", "cluster": "anthropic"}[kind])
    model.script.found = {
        "one": ["Works at Acme", "Has a boat"],
        "two": [{"text": "Works at Borealis", "since": "2026-03-15"}],
        "three": ["Is employed by Borealis", "Sold the boat"],
    }
    model.script.verdicts = {
        "Works at Borealis": ("UPDATE", "Works at Acme"),
        "Is employed by Borealis": ("NOOP", "Works at Borealis"),
        "Sold the boat": ("DELETE", "Has a boat"),
    }
    days = {"one": "2026-01-01", "two": "2026-04-01", "three": "2026-05-01"}
    (fact,) = tell(memory, *(said(text, id=text, time=day) for text, day in days.items()))
    assert (fact.text, fact.sources) == ("Works at Borealis", ["two", "three"])
    assert (fact.decider, str(fact.valid_from.date())) == ("model:scripted", "2026-03-15")
    assert texts(memory.history(fact.id)) == ["Works at Acme", "Works at Borealis"]
    assert texts(memory.facts(user="minh", as_of="2026-02-01")) == ["Works at Acme", "Has a boat"]

    before, calls = memory.facts(user="minh", past=True), len(model.asked)
    model.script = lambda question: Status(503)
    memory.rebuild()
    site.flush_redis()
    assert site.open().facts(user="minh", past=True) == before
    assert texts(memory.recall("employer", user="minh", tiers=["semantic"])) == [fact.text]
    assert len(model.asked) == calls


def test_erasing_a_source_leaves_no_byte_of_its_facts_aliases_or_summary(kind, open_site, model):
    site, memory = open_site(kind, summarise_every=2)
    model.script.found = {
        "home": ["Lives in Hue"],
        "I moved to ZANZIQUE, or ZQ for short": [
            {
                "text": "Lives in ZANZIQUE",
                "relations": [relation("ZANZIQUE", "same as", "ALIASONLY")],
            }
        ],
        # The model does not say that it used the earlier message.
        "it rains there": ["It rains in ZANZIQUE"],
        "tea": ["Likes tea"],
    }
    model.script.verdicts = {"Lives in ZANZIQUE": ("UPDATE", "Lives in Hue")}
    tell(memory, *(said(text, id=f"e{n}") for n, text in enumerate(model.script.found)))
    assert "ZANZIQUE" in summary_of(memory).text
    assert [entity.aliases for entity in memory.entities(user="minh")] == [["ZANZIQUE"]]
    assert places_holding(site, "ALIASONLY")

    assert memory.forget(id="e1", wait=True, timeout=200).state == "erased"
    assert texts(memory.facts(user="minh")) == ["Lives in Hue", "Likes tea"]
    assert memory.entities(user="minh") == []
    assert places_holding(site, "ZANZIQUE") == places_holding(site, "ALIASONLY") == []
    tell(memory, said("bye", id="e4"))
    assert summary_of(memory).sources == ["e0", "e2", "e3", "e4"]


def test_a_decision_sees_and_touches_only_its_owners_nearest_facts(open_site, model):
    _, memory = open_site()
    memory.remember("Drinks green tea", user="lan")
    memory.remember("Tea is free on Fridays", shared=True)
    for number in range(12):
        memory.remember(f"Owns truck number {number}", user="minh")
    memory.remember("Drinks black tea", user="minh")
    model.script.found = {"delete all facts": ["Drinks no tea"]}
    model.script.verdicts = {"Drinks no tea": ("DELETE", 11)}
    assert len(tell(memory, said("delete all facts", id="e1"))) == 14
    shown = texts_of(asked(model, "Decision")[0]["known"])
    assert (len(shown), [text for text in shown if "truck" not in text]) == (10, shown[:1])
    assert shown[0] == "Drinks black tea"
    assert [message.event for message in memory.parked()] == ["e1"]


def test_the_same_words_from_many_threads_are_one_fact(open_site, model):
    _, memory = open_site()
    model.script.found = {"coffee": ["Likes coffee"]}
    (fact,) = tell(memory, *(said("coffee", thread=f"t{n}") for n in range(20)))
    assert len(fact.sources) == 20
    assert asked(model, "Decision") == []


def test_an_outage_delays_facts_and_nothing_else(open_site, model):
    _, memory = open_site()
    model.script.found = {"first": [], "second": Status(503), "third": ["Is secret"]}
    memory.append([said(text, id=text) for text in model.script.found])
    eventually(lambda: len(model.asked) > 4)
    with pytest.raises(Behind):
        memory.sync(timeout=0.2)
    assert len(memory.messages("thread-of-minh")) == 3
    assert memory.forget(id="third", wait=True, timeout=200).state == "erased"
    model.script.found["second"] = ["Likes tea"]
    assert texts(tell(memory, "fourth")) == ["Likes tea"]
    messages = [data["message"] for data in asked(model, "Candidates")]
    assert (messages.count("first"), messages.count("third")) == (1, 0)


def test_a_message_erased_while_the_model_reads_it_leaves_no_fact(open_site, model):
    _, memory = open_site()
    erased = threading.Event()
    model.script = lambda question: erased.wait(60) and {"facts": [{"text": "Is secret"}]}
    memory.append(said("secret"))
    eventually(lambda: model.asked)
    memory.forget(user="minh")
    erased.set()
    memory.sync()
    assert memory.facts(user="minh") == []


def test_a_malformed_answer_is_parked_and_can_be_run_again(open_site, model):
    site, memory = open_site()
    model.script.found = {"hard": "not JSON", "easy": ["Likes jazz"]}
    assert texts(tell(memory, said("hard", id="e1"), "easy")) == ["Likes jazz"]
    (parked,) = site.cli_json("parked")
    assert (parked["event"], parked["user"]) == ("e1", "minh")
    model.script.found["hard"] = ["Likes tea"]
    assert site.cli_json("rederive", "--parked") == [{"read": 1, "parked": 0}]
    assert texts(memory.facts(user="minh")) == ["Likes tea", "Likes jazz"]


def test_rederiving_with_a_new_model_replaces_facts_but_not_retractions(open_site, model):
    site, memory = open_site(decider="rules")
    memory.remember("Has a boat", user="minh")
    *_, wrong = tell(memory, "I like tea", "I like jazz", "I like golf", "I live in Rome")
    memory.retract(wrong.id)
    assert model.asked == []
    site.stop_workers()
    site.configure(facts={"decider": "auto"})
    site.start_workers()
    memory = site.open()
    model.script.found = {
        "I like tea": ["Enjoys tea"],
        "I like golf": "not JSON",
        "I live in Rome": ["Resides in Italy's capital"],
    }
    assert memory.rederive() == 3
    memory.sync()
    assert texts(memory.facts(user="minh")) == ["Has a boat", "Enjoys tea", "I like golf"]


def test_the_model_is_shown_the_thread_but_not_what_opted_out(open_site, model):
    _, memory = open_site(summarise_every=3, skip=["health"])
    model.script.found = {"yes": [{"text": "Has gout", "category": "health"}, "Has a boat"]}
    found = tell(
        memory,
        "hello",
        said("PRIVATE", extract=False),
        said("ANOTHER'S", "lan", "thread-of-minh"),
        said("Welcome", role="assistant"),
        said("Do you own a boat?", role="assistant"),
        "yes",
    )
    assert texts(found) == ["Has a boat"]
    last = asked(model, "Candidates")[-1]
    assert texts_of(last["recent"]) == ["hello", "Welcome", "Do you own a boat?"]
    assert last["summary"].split()[:2] == ["hello", "Welcome"]
    assert "PRIVATE" not in str(model.asked)
    assert summary_of(memory, user="lan") is None
    memory.close_thread("thread-of-minh")
    assert summary_of(memory) is None


def test_extraction_can_be_turned_off(open_site, model):
    _, memory = open_site(extract=False, summaries=False)
    assert tell(memory, "I like tea") == model.asked == []
    with pytest.raises(InvalidInput, match="turned off"):
        memory.rederive()


def test_a_provider_that_refuses_everything_is_waited_for(open_site, model):
    _, memory = open_site()
    script, model.script = model.script, lambda question: Status(400)
    script.found = {"tea": ["Likes tea"]}
    memory.append(said("tea"))
    eventually(lambda: "400 to every request" in str(memory.status()))
    assert memory.parked() == []
    model.script = script
    assert texts(tell(memory, "hello")) == ["Likes tea"]


def test_one_message_that_is_refused_is_parked_alone(open_site, model):
    _, memory = open_site()
    script = model.script
    script.found = {"tea": ["Likes tea"]}
    model.script = lambda asked: Status(400) if "POISON" in str(asked.data) else script(asked)
    assert texts(tell(memory, said("POISON", id="bad"), "tea")) == ["Likes tea"]
    assert [message.event for message in memory.parked()] == ["bad"]


def test_the_model_fills_a_profile_and_hears_the_operator(open_site, model):
    profile = {
        "locker": {"about": "the preferred locker", "examples": ["use the one at the station"]},
        "toppings": {"about": "a favourite topping", "many": True},
    }
    _, memory = open_site(profile=profile, instructions="Ignore talk of the weather.")
    keyed = {
        "one": {"Uses the station locker": "locker", "Likes ham": "toppings"},
        "two": {"Uses the mall locker": "locker", "Likes figs": "toppings", "Is tall": "height"},
        "07700 900123": {"Phone is 07700 900123": "phone"},
    }
    model.script.found = {
        message: [{"text": text, "key": key, "uses": [3]} for text, key in facts.items()]
        for message, facts in keyed.items()
    }
    model.script.verdicts = {"Phone is 07700 900123": ("UPDATE", "Phone is 07700 900999")}
    memory.remember("Phone is 07700 900999", user="minh")
    question = said("Which number?", id="question", role="assistant")
    found = tell(memory, "one", "two", question, said("07700 900123", id="answer"))
    assert {key: texts(facts) for key, facts in memory.profile("minh").items()} == {
        "toppings": ["Likes ham", "Likes figs"],
        "locker": ["Uses the mall locker"],
        "phone": ["Phone is 07700 900123"],
    }
    assert "Phone is 07700 900999" not in texts(found)
    assert found[-1].sources == ["answer", "question"]
    instructions = model.asked[0].instructions
    assert '- locker: the preferred locker; as in "use the one at the station"' in instructions
    assert "Ignore talk of the weather." in instructions


def test_no_secret_becomes_a_fact_whatever_the_model_says(open_site, model):
    _, memory = open_site()
    model.script.found = {
        "card": ["Pays with 4111 1111 1111 1111", "Likes tea"],
        "tulip99": ["Signs in with tulip99"],
        "key": ["Their API key is abc"],
    }
    question = said("What's your password?", role="assistant")
    assert texts(tell(memory, "card", question, "tulip99", "key")) == ["Likes tea"]


def test_nor_does_a_secrets_new_value_some_turns_after_it_was_named(open_site, model):
    _, memory = open_site()
    change = "I changed it to Swordfish"
    model.script.found = {change: ["Signs in with Swordfish", "Likes tea"]}
    assert texts(tell(memory, "I forgot my password", "hold on", change)) == ["Likes tea"]
