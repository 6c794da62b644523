import itertools
from datetime import UTC, date, datetime

import pytest

from mnemolog import InvalidInput, NotFound
from tests.support.events import said, texts
from tests.support.sites import eventually


def tell(memory, *events, user="minh"):
    memory.append([said(event, user) if isinstance(event, str) else event for event in events])
    memory.sync()
    return memory.facts(user=user)


def spans(facts):
    return [(f.text, f.valid_from.year, f.valid_to and f.valid_to.year) for f in facts]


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


def test_a_fact_said_many_times_is_one_fact_and_echoes_add_no_evidence(memory):
    events = [said("I like coffee", thread=f"t{n}", id=f"e{n}") for n in range(20)]
    echoes = [said("I like coffee", role="assistant") for _ in range(50)]
    (fact,) = tell(memory, *events, *echoes)
    assert sorted(fact.sources) == sorted(event["id"] for event in events)
    assert (fact.decider, fact.category) == ("rules", "likes")
    (hit,) = memory.recall("coffee", user="minh", tiers=["semantic"])
    assert (hit.id, hit.sources) == (fact.id, fact.sources)
    assert memory.recall("coffee", user="minh", thread="t7", tiers=["semantic"])[0].id == fact.id
    assert memory.recall("coffee", user="minh", thread="other", tiers=["semantic"]) == []
    memory.forget(id=fact.id)
    assert memory.facts(user="minh") == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("I work at Acme", "I now work at Borealis"),
        ("I love pho", "I hate pho"),
        ("i live in leeds", "i live in york now"),
        ("I live in Texas", "I moved to Seattle"),
        ("my favourite colour is red", "My favorite color is green"),
        ("Tôi sống ở Hà Nội", "I live in Da Nang"),
        ("Gọi tôi là anh Minh", "gọi tôi là Minh"),
    ],
)
def test_a_contradiction_closes_a_fact_and_keeps_it(memory, first, second):
    (fact,) = tell(memory, said(second, time="2026-04-01"), said(first, time="2026-01-01"))
    assert fact.text == second
    assert texts(memory.facts(user="minh", as_of="2026-02-01")) == [first]
    assert texts(memory.history(fact.id, user="minh")) == [first, second]
    assert texts(memory.recall(first, user="minh", tiers=["semantic"])) == [second]


def test_what_can_be_true_together_stays_true(memory):
    statements = [
        "I like tea",
        "I like jazz",
        "I live in Hue",
        "My brother lives in Hanoi",
        "I live in Vietnam",
        "I live in a small flat",
        "I work at Acme",
        "I also work at Borealis",
        "I work in Da Nang",
    ]
    assert texts(tell(memory, *statements, "I live in Huế, Vietnam")) == statements


@pytest.mark.parametrize(
    ("fact", "denial"),
    [
        ("I live in Rome", "I don't live in Rome anymore"),
        ("I work at Acme", "I quit Acme"),
        ("I'm vegan", "i am no longer vegan"),
        ("Gọi tôi là anh Minh", "Đừng gọi tôi là anh nữa"),
    ],
)
def test_a_denial_ends_a_fact_until_it_is_erased(memory, fact, denial):
    assert tell(memory, fact, said(denial, id="denial")) == []
    assert texts(memory.facts(user="minh", past=True)) == [fact]
    memory.forget(id="denial")
    assert texts(memory.facts(user="minh")) == [fact]


def test_one_thing_in_a_list_can_change_by_itself(memory):
    found = tell(memory, "I like tea and coffee", "I don't like coffee", "I don't live in Rome")
    assert texts(found) == ["I like tea", "I don't like coffee"]


def test_every_order_of_arrival_gives_the_same_intervals(memory):
    homes = [("Hanoi", 2018), ("Saigon", 2022), ("Hanoi", 2025)]
    for user, order in enumerate(itertools.permutations(homes)):
        memory.append([said(f"I live in {at}", f"u{user}", time=f"{y}-06-01") for at, y in order])
    memory.sync()
    for user in range(6):
        (now,) = memory.facts(user=f"u{user}")
        assert spans(memory.history(now.id)) == [
            ("I live in Hanoi", 2018, 2022),
            ("I live in Saigon", 2022, 2025),
            ("I live in Hanoi", 2025, None),
        ]
    memory.retract(now.id)
    memory.retract(now.id)
    assert spans(memory.history(now.id)) == [
        ("I live in Hanoi", 2018, 2022),
        ("I live in Saigon", 2022, None),
    ]


def test_a_relative_date_counts_from_the_event_in_its_own_zone(memory):
    (fact,) = tell(memory, said("I moved to Paris yesterday", time="2023-05-24T01:00+07:00"))
    assert fact.valid_from.date() == date(2023, 5, 23)


def test_news_of_a_move_outranks_what_was_said_since_the_move(memory):
    found = tell(memory, "I live in London", "I moved to Paris last week")
    assert texts(found) == ["I moved to Paris last week"]
    assert tell(memory, "I moved to Oslo in 2001") == found


def test_times_compare_as_instants(memory):
    later = said("I live in Oslo", time="2026-03-02T03:00Z")
    earlier = said("I live in Hue", time="2026-03-02T09:00+07:00")
    assert texts(tell(memory, later, earlier)) == ["I live in Oslo"]


def test_known_at_goes_by_when_we_were_told(memory):
    (old,) = tell(memory, said("I live in Hue", time="2020-01-01"))
    (new,) = tell(memory, said("I live in Oslo", time="2021-01-01"))
    memory.retract(new.id, user="minh")
    for told in (old, new):
        known = memory.facts(user="minh", as_of="2022-01-01", known_at=told.recorded_at)
        assert texts(known) == [told.text]
    assert memory.facts(user="minh", known_at="2022-01-01") == []


def test_a_retraction_outranks_rederivation_but_not_a_new_statement(memory):
    (wrong,) = tell(memory, "I live in Hue", "I live in Rome")
    memory.retract(wrong.id, user="minh")
    assert memory.rederive() == 1
    assert texts(tell(memory, "Hello")) == ["I live in Hue"]
    assert texts(tell(memory, "I do live in Rome")) == ["I do live in Rome"]


def test_a_forgotten_fact_is_not_derived_again(memory):
    tea, jazz = tell(memory, "I like tea. I like jazz.")
    memory.forget(id=tea.id)
    memory.rederive(user="minh")
    assert [(fact.id, fact.sources) for fact in tell(memory, "Hello")] == [(jazz.id, jazz.sources)]


def test_erasing_a_source_takes_its_facts_and_entities_and_reopens_what_it_closed(memory):
    tell(memory, "I live in Hue", said("I have asthma and I live in Oslo", id="e1"), "I like tea")
    assert {entity.name for entity in memory.entities(user="minh")} >= {"asthma", "Oslo"}
    memory.forget(id="e1")
    assert texts(memory.facts(user="minh")) == ["I live in Hue", "I like tea"]
    assert {entity.name for entity in memory.entities(user="minh")} == {"minh", "Hue", "tea"}


def test_named_speakers_under_one_user_keep_their_own_facts(memory):
    found = tell(
        memory,
        said("I live in Hue", name="Lan"),
        said("I live in Oslo", name="Tom"),
        said("I live in Rome"),
        said("I live in Lima", name="Minh"),
    )
    assert texts(found) == ["Lan: I live in Hue", "Tom: I live in Oslo", "I live in Lima"]
    assert [fact.speaker for fact in found] == ["Lan", "Tom", None]


def test_only_a_users_own_messages_are_read_and_only_if_they_allow_it(memory):
    unread = [
        said("I like tea", extract=False),
        said("I like tea", role="system"),
        said("I like tea", type="note"),
        {"role": "user", "text": "I like tea", "thread": "nobody's"},
    ]
    assert tell(memory, *unread) == memory.facts() == []


def test_a_fact_is_reached_only_by_its_user_or_an_operator(memory, open_memory):
    (fact,) = tell(memory, said("I like tea", id="e1"))
    shared = memory.remember("The depot closes at six", shared=True)
    for refused in (
        lambda: memory.history(fact.id, user="lan"),
        lambda: memory.retract(fact.id, user="lan"),
        lambda: memory.retract(shared.id, user="lan"),
        lambda: memory.history("e1"),
        lambda: open_memory("another").history(fact.id),
    ):
        with pytest.raises(NotFound):
            refused()
    assert memory.history(fact.id) == [fact]
    assert memory.entities(user="lan") == memory.related("tea", user="lan") == []


def test_history_serves_rules_too(memory):
    memory.write_rule("tone", "Be brief")
    rule = memory.write_rule("tone", "Be kind")
    assert texts(memory.history(rule.id)) == ["Be brief", "Be kind"]


def test_a_fact_that_expires_does_not_reopen_what_it_closed(memory):
    old = memory.remember("Lives in Hue", user="minh", key="home")
    memory.remember("Lives in Rome", user="minh", key="home", ttl="2s")
    eventually(lambda: memory.facts(user="minh") == [])
    (closed,) = memory.history(old.id)
    assert closed.valid_to <= datetime.now(UTC)


def test_a_fact_cannot_end_before_it_starts(memory):
    with pytest.raises(InvalidInput, match="valid_to"):
        memory.remember("Was here", user="minh", valid_to="2020-01-01")


@pytest.fixture
def company(memory):
    def relate(*triple, **options):
        memory.relate(
            *triple, shared=True, valid_from=options.pop("since", "2020-01-01"), **options
        )

    relate("Dr. Ngô Hạnh", "approved", "the 2023 budget", subject_type="person")
    relate("Ngo Hanh", "same as", "NH")
    relate("Petra Voss", "took over from", "NH", since="2024-02-01")
    relate("Petra Voss", "reports to", "Omar Said")
    relate("Ngo Hanh", "held the post of", "treasurer", valid_to="2024-02-01")
    for year in range(2005, 2023):
        relate(f"Clerk {year}", "approved", f"the {year} budget")
        relate(f"Deputy {year}", "replaced", f"Clerk {year}")
    memory.sync()
    return memory


def test_one_recall_follows_relations_through_an_alias(company):
    hits = company.recall("who approved the 2023 budget, and who replaced them in 2024?", k=5)
    assert hits[0].text == "Dr. Ngô Hạnh approved the 2023 budget"
    assert "Petra Voss took over from NH" in texts(hits)
    (put,) = company.recall("who was treasurer in 2022?", k=1)
    assert put.text == "Ngo Hanh held the post of treasurer (from 2020-01-01 until 2024-02-01)"
    assert "treasurer" not in " ".join(texts(company.recall("who is treasurer?")))


def test_a_question_that_names_no_entity_starts_from_its_nearest_triple(memory):
    memory.relate("Orsolya", "is the veterinarian for", "Tamarind", user="minh")
    memory.relate("Orsolya", "sits in", "B7", user="minh")
    memory.relate("Piet", "sits in", "B8", user="minh")
    memory.relate("Piet", "audits", "Quillon", user="minh")
    memory.sync()
    found = texts(memory.recall("which animal doctor?", user="minh", k=2))
    assert found == ["Orsolya is the veterinarian for Tamarind", "Orsolya sits in B7"]


def test_the_graph_is_walked_as_far_as_asked_and_as_it_was(company):
    def around(**options):
        return {t.relation for f in company.related("2023 Budget", **options) for t in f.triples}

    assert around() == {"approved"}
    assert around(hops=2) == {"approved", "same as", "took over from"}
    assert around(hops=3) == {"approved", "same as", "took over from", "reports to"}
    assert around(hops=3, as_of="2023-06-01") == {"approved", "same as", "held the post of"}
    (person,) = (entity for entity in company.entities() if entity.type == "person")
    assert (person.name, person.aliases) == ("Dr. Ngô Hạnh", ["Ngo Hanh", "NH"])


CHANGES = [
    ("I live in Hue", "I moved to Vinh"),
    ("I live in Hue", "I moved to Mobile"),
    ("I live in Hue", "I moved to Red Bank"),
    ("I live in Hue", "I moved to Burbank yesterday"),
    ("I live in Hue", "I moved to Redmond for Microsoft"),
    ("Tôi sống ở Huế", "mình chuyển vào Sài Gòn rồi"),
    ("Tôi sống ở Huế", "mình chuyển vào Bảo Lộc rồi"),
    ("Tôi sống ở Huế", "minh chuyen qua Tam Ky roi"),
    ("Tôi sống ở Huế", "mình chuyển đến Stuttgart rồi"),
    ("Tôi sống ở Huế", "mình chuyển sang Stuttgart sống"),
    ("Tên tôi là Lan", "tên của tôi là Mai"),
    ("always answer in French", "Please answer in English from now on"),
    ("always answer in French", "Reply in English going forward, please"),
    ("Luôn trả lời bằng tiếng Việt", "trả lời bằng tiếng Anh từ giờ nhé"),
    ("Gọi tôi là anh Minh", "đừng gọi anh nữa, gọi Minh thôi"),
    ("Gọi tôi là anh Minh", "dung goi anh nua, goi Minh thoi"),
    ("Gọi tôi là anh Minh", "đừng gọi tôi là anh nữa, gọi Minh thôi"),
    ("Gọi tôi là anh Minh", "đừng gọi anh nữa"),
    ("always answer in French", "stop answering in French"),
    ("always use emojis", "never use emojis"),
    ("stop using emojis", "use emojis from now on"),
    ("always use bullet points", "from now on don't use bullet points"),
    ("luôn dùng emoji", "đừng bao giờ dùng emoji"),
]
NO_CHANGES = [
    ("Tôi sống ở Huế", "em chuyển qua Momo rồi nhé"),
    ("Tôi sống ở Huế", "em chuyển qua Timo rồi nhé"),
    ("Tôi sống ở Huế", "em chuyển qua Anh Tuấn rồi"),
    ("Tôi sống ở Huế", "mình đã chuyển vào Vietcombank"),
    ("Tôi sống ở Huế", "mình ở Highlands nhé"),
    ("Tên tôi là Lan", "tên của tôi là sai rồi"),
    ("Tên tôi là Lan", "tên của tôi là lỗi font"),
    ("I live in Hue", "I moved to Postgres"),
    ("always use emojis", "never use jargon"),
]


@pytest.mark.parametrize(("pairs", "closes"), [(CHANGES, True), (NO_CHANGES, False)])
def test_a_change_closes_a_fact_and_what_only_sounds_like_one_does_not(memory, pairs, closes):
    for user, (first, second) in enumerate(pairs):
        memory.append([said(first, f"u{user}", time="2020-01-01"), said(second, f"u{user}")])
    memory.sync()
    for user, (first, second) in enumerate(pairs):
        old = memory.facts(user=f"u{user}", past=True)[0]
        assert (old.text, old.valid_to is not None) == (first, closes), second


def test_a_profile_holds_the_current_facts_that_have_a_key(memory):
    memory.remember("The depot closes at six", shared=True, key="depot")
    tell(memory, "I live at 14 Elm Street, Leeds", "I have a dog", "My email is ola@example.org")
    tell(memory, "My address is 3 Quay Road, Whitby")
    assert {key: texts(facts) for key, facts in memory.profile("minh").items()} == {
        "email": ["My email is ola@example.org"],
        "street-address": ["My address is 3 Quay Road, Whitby"],
    }
    assert memory.profile("lan") == {}


@pytest.mark.parametrize("erased", ["question", "answer"])
def test_an_answer_rests_on_its_question_too(memory, erased):
    question = said("Which number should the driver call?", id="question", role="assistant")
    assert tell(memory, question) == []
    (fact,) = tell(memory, said("07700 900123", id="answer"))
    assert (fact.key, sorted(fact.sources)) == ("phone", ["answer", "question"])
    memory.rederive()
    assert [again.text for again in tell(memory, "Hello")] == [fact.text]
    memory.forget(id=erased)
    assert memory.facts(user="minh") == []


def test_an_answer_takes_no_words_from_another_user_or_from_what_opted_out(memory):
    question = "Where do you live?"
    tell(memory, said(question, "lan", "both"), said("Leeds", thread="both"))
    assert tell(memory, said(question, role="assistant", extract=False), "Leeds") == []


@pytest.mark.parametrize(
    "turns",
    [
        [said("I forgot my password")],
        [said("What is your new password?", role="assistant"), said("one sec")],
        [said("What is your PIN?", role="assistant", extract=False)],
    ],
)
def test_what_follows_talk_of_a_secret_keeps_nothing_loose(memory, turns):
    replies = ["Changed it to hunterX yesterday", "It went back to 48217", "I live in Leeds"]
    assert texts(tell(memory, *turns, *replies)) == ["I live in Leeds"]


def test_a_change_in_another_thread_closes_a_fact_until_it_is_erased(memory):
    later = said("I drive a Jeep now", thread="b", id="later", time="2026-02-01")
    tell(memory, later)
    (new,) = tell(memory, said("I drive a Honda Civic", thread="a", time="2026-01-01"))
    assert texts(memory.history(new.id, user="minh")) == ["I drive a Honda Civic", new.text]
    assert texts(memory.recall("Honda", user="minh", tiers=["semantic"])) in ([], [new.text])
    memory.forget(id="later")
    assert texts(memory.facts(user="minh")) == ["I drive a Honda Civic"]


def test_forgetting_a_fact_takes_its_paraphrases(memory):
    (fact,) = tell(memory, "I have a dog named Rex", "My dog is called Rex")
    assert len(fact.sources) == 2
    memory.forget(id=fact.id)
    assert memory.facts(user="minh") == []


def test_a_fact_stated_without_a_key_is_closed_by_a_later_message(memory):
    memory.remember("Lives in Hue", user="minh")
    assert texts(tell(memory, "I moved to Vinh last week")) == ["I moved to Vinh last week"]


def test_two_things_said_of_one_person_stay_two_facts(memory):
    memory.remember("Shares a garden with Quyên Zabala", user="omar")
    memory.append(said("My neighbour is Quyên Zabala", "omar"))
    memory.sync()
    assert len(memory.facts(user="omar")) == 2
