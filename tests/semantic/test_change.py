"""What a later statement does to an earlier one, whichever of them arrives first."""

from datetime import UTC, datetime

import pytest

from mnemolog import Event
from mnemolog.projections import episodic
from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.semantic import links
from mnemolog.projections.semantic.rules.decider import after_a_secret, claims_in
from mnemolog.projections.semantic.statements import LINK, Claim, Source, derived
from tests.semantic.logs import PSEUDONYMS, Log, appended, current, facts_of, logged, moment
from tests.support.events import said


def pairs(text):
    return [tuple(line.split(" | ")) for line in text.strip().splitlines()]


CLOSED = """
Our neighbour Ingrid holds the spare key | Could you take Ingrid off the key list?
My partner Tomas can sign for things | Please remove Tomas from the account
We have a chest freezer | The landlord has got rid of the freezer at last
I live at 14 Elm Street | Got the keys to 3 Quay Road
I rent a flat | We own our place now
I work nights at the bakery | I've come off nights
The alarm code is 50817 | Too many people knew it, so I've changed it to 66203
My email is ola@example.org | I've closed that inbox. berg@example.net
I love jazz. | Jazz doesn't do much for me these days.
I really like Ingmar Bergman's films | I used to love Bergman, but I've gone off him
I can't stand olives | I've grown to love olives
I like coffee | I prefer tea rather than coffee now
I go sailing every weekend | I gave up sailing
I live at 14 Elm Street, Leeds | We've moved to 3 Quay Road, Whitby
I live at 14 Elm Street, Leeds | I moved to Whitby
I live in Leeds | My new address is 3 Quay Road, Whitby
My number is 07700 900123 | You can reach me on 07700 900456
My email is ola@example.org | My email is now berg@example.net
The gate code is 4471 | The gate code is 9902
The gate code is 4471 | Sorry, it's 4417, not 4471
Always leave parcels with the concierge | From now on leave them in the shed
Always leave parcels with the concierge | Don't leave them with the concierge any more
I drive a Ford Focus | I sold the Focus
I drive a Ford Focus | I sold my car
I drive a Ford Focus | I drive a Kia now
I always pay by cheque | I've switched to direct debit
Mornings are best for deliveries | Please deliver after 6pm from now on
Mornings are no good for me | Mornings are better now
I always prefer a window seat | I prefer an aisle seat now
My dentist is Dr Amin | My new dentist is Dr Roth
I take metformin | I stopped taking metformin
I'm a nurse | I'm a teacher now
I have a dog named Rex | We no longer have the dog
My brother lives in Hanoi | My brother moved to Vinh
Tôi làm việc ở FPT | Tôi làm việc ở Vietjet
We only use Castrol | Castrol got too dear, so we use Mobil now
We come on Tuesdays | Might we have Fridays instead?
I pay by Amex | The Amex expired, use the Mastercard
My commute is 12 miles | My commute's only 5 miles now
We have the hedge cut every two weeks | Could you come weekly instead?
I'm on 50mg of sertraline | They've put my sertraline up to 100mg
Invoices go to ola@example.org | Send invoices to berg@example.net going forward
My email is ola@example.org | That email is dead. berg@example.net
Petra does our ironing | Petra has retired
We deal with Ivo Lind | Ivo left in March
I dislike "sword and sorcery" | I used to dislike "sword and sorcery", but I've grown to like it
I need a progress report every month | You don't need to send the progress report any more
Come at 6.30 each morning | I don't get up that early, make it 8.45 from now on
I'm on the Starter plan | We upgraded to Plus last week
Mã cổng là 4471 | Mã cổng đổi thành 9902 rồi
I'm on ramipril | The doctor switched me from ramipril to candesartan
My ankle is broken | The ankle has healed
I'm a trainee paramedic | I'm a qualified paramedic
I'm on crutches | The crutches went back to the hospital
I'm pregnant | I had the baby
Our standing order is 40 loaves | I counted. Please change it for 25 loaves
"""
BOTH = """
We come on Fridays | You should take Friday off
I work at Norvik | I didn't quit my job
I drive a Volvo | I never sold the Volvo
I drive a Volvo | Should I get rid of the Volvo?
I drive a Volvo | I haven't got rid of the Volvo
I always have oat milk | Take the oat milk off this week
The alarm code is 5081 | The gate code is 6620 now
I like tea | I hate green tea
I love music | I used to like chamber music
I love Rome | I don't live in Rome anymore
I play golf every week | I sold the Golf
I love jazz | I don't hate jazz
I live in Leeds | Most of my clients are in Germany
I love jazz | My wife has gone off jazz
My brother works at Acme | I quit Acme
My brother lives in Hanoi | My sister moved to Vinh
I live in Leeds | My address is 14 Elm Street, Leeds
My mobile is 07700 900123 | My work number is 020 7946 0001
My number is 07700 900123 | My wife's number is 07700 900456
The gate code is 4471 | The alarm code is now 9902
My dentist is Dr Amin | My new accountant is Pia Roth
I take metformin | I take warfarin now
I'm allergic to peanuts | I'm allergic to kiwi
I have a dog | I have a cat
I drive a Ford Focus | I also have a Vespa
I drive a Golf | My wife drives a Polo now
My work number is 020 7946 0001 | My new mobile is 07700 900456
Deliveries should come on Tuesdays | Please deliver after 6pm from now on
We have the cleaner on Tuesdays | I'm away next Tuesday, can you come on Friday instead?
I wear contact lenses | I wear reading glasses now as well
My sister Petra is a vet | Petra has moved away
My goal is to give kids a loving home | Now the hard work starts to turn my dream into a reality
Invoices go to ola@example.org | Send invoices to berg@example.net as well from now on
I'm a nurse | I'm also a yoga teacher
I'm an assistant manager | Last year, I helped renovate a community centre
I love pottery | It's been a hard year, but pottery has kept me going
I do circuit training at the gym | I've done weight training
Writing is what gets me through tough times | Writing isn't always easy
I really dislike opera | My preference has shifted to disliking them
I can't stand Brando as an actor | I've grown to love actors with more range
"""
SAME = """
I love jazz | I'm a huge fan of jazz
I love jazz | I'm really into jazz music
I have a dog named Rex | My dog is called Rex
My number is 07700 900123 | Call me on +44 7700 900123
I'm allergic to peanuts | I have a peanut allergy
The gate code is 4471 | The code for the gate is 4471
"""


def in_both_orders(first, second):
    return logged([(0, first), (30, second)]), logged([(30, second), (0, first)])


@pytest.mark.parametrize(("first", "second"), pairs(CLOSED))
def test_a_change_closes_a_fact_until_the_change_is_erased(first, second):
    for records in in_both_orders(first, second):
        old = facts_of(records)[0]
        assert (old.sources, old.valid_to and old.valid_to.timestamp()) == (["day-0"], moment(30))
        left = RecordSet([r for r in records if PSEUDONYMS("id", "day-30") not in r.marks])
        assert current(left) == [old.text]


@pytest.mark.parametrize(("first", "second"), pairs(BOTH))
def test_what_may_be_true_together_is_kept(first, second):
    for records in in_both_orders(first, second):
        assert current(records)[0] == first


@pytest.mark.parametrize(("first", "second"), pairs(SAME))
def test_a_paraphrase_is_evidence_for_one_fact(first, second):
    for records in in_both_orders(first, second):
        (fact,) = facts_of(records)
        assert (fact.text, fact.sources, fact.valid_to) == (first, ["day-0", "day-30"], None)


REMARK = "Made the last payment on the loan"


def claims(message, skip=(), before=""):
    return claims_in(message, datetime.fromtimestamp(moment(0), UTC), "minh", skip, before)


def test_a_remark_may_end_a_fact_and_is_none_itself():
    (claim,) = claims(REMARK)
    assert claim.gist["is_remark"]
    assert facts_of(logged([(0, REMARK)])) == []


@pytest.mark.parametrize(
    ("message", "skip", "before"),
    [
        (REMARK, ["health"], ""),
        (REMARK, [], "What is your pass phrase?"),
        (f"{REMARK}. My password is tulip", [], ""),
        (f"{REMARK}. {'What a lovely day it is. ' * 5}", [], ""),
    ],
)
def test_no_remark_is_kept_with_a_skipped_category_near_a_secret_or_in_long_talk(
    message, skip, before
):
    assert "loan" not in str(claims(message, skip, before))


def test_only_a_remark_keeps_the_words_beside_an_ending():
    ending, remark = claims("I quit Acme. Feeling gloomy.")
    assert ending.ends
    assert "gloomy" not in str(ending)
    assert remark.gist["is_remark"]


def test_a_remark_closes_nothing_that_a_statement_in_its_message_does():
    records = logged([(0, "I drive a Ford Focus"), (30, "The Focus died, so I drive a Kia now")])
    *_, remark = (r for r in records if r.body.get("gist"))
    closers = {by for record in records.of_kind(LINK) for by, _ in record.body["closings"]}
    assert remark.body["gist"]["is_remark"]
    assert closers
    assert remark.identity not in closers


def test_no_loose_words_are_kept_after_talk_of_a_secret():
    said = [
        *claims("Changed it to hunterX yesterday"),
        *claims("Swordfish was silly. I pay by card now"),
    ]
    assert "hunterX" in str(said)
    assert "Swordfish" in str(said)
    (kept,) = after_a_secret(said)
    assert kept.text == "I pay by card now"
    assert "Swordfish" not in str(kept)


def test_statements_are_compared_though_the_cache_drops_what_was_worked_out(monkeypatch):
    def dropping(self, record):
        found = before(self, record)
        for one in (record, *found):
            one.memo.clear()
        return found

    before = links._Statements.before
    monkeypatch.setattr(links._Statements, "before", dropping)
    assert current(logged([(0, "I drive a Ford Focus"), (30, "I sold the Focus")])) == []


def test_long_talk_on_one_theme_takes_nothing_back():
    talk = [
        "It has been such a ride since we last spoke. I'm building a pottery studio, and honestly "
        "it gives me so much hope for what we can all do when we back each other.",
        "Thanks, that means a lot coming from you. I'm now teaching an evening class at the studio, "
        "and seeing their faces light up makes every late night worth it.",
        "You always know what to say, my friend. These days I'm working on a new glaze for the "
        "spring fair, which keeps me going whenever things get hard.",
    ]
    facts = facts_of(logged(enumerate(talk)))
    assert {fact.sources[0] for fact in facts} == {"day-0", "day-1", "day-2"}
    assert not any(fact.valid_to for fact in facts)


def test_a_change_that_takes_its_topic_from_a_question_rests_on_the_question():
    (claim,) = claims("We've switched to the Observer", before="Which newspaper do you take?")
    assert claim.is_answer
    assert "newspaper" in claim.gist["setting"]


@pytest.mark.parametrize(
    ("message", "skip"),
    [
        ("My password is tulip. I pay by card now", []),
        ("New password time. tulip was silly. I pay by card now", []),
        ("I've stopped taking tulip extract. I pay by card now", ["health"]),
        ("My tulip flared up, so Tom does the driving now", ["health"]),
    ],
)
def test_a_change_keeps_no_words_of_a_secret_or_a_skipped_category(message, skip):
    assert "tulip" not in str([claim.gist for claim in claims(message, skip) if not claim.ends])


def test_erasing_the_middle_of_three_values_leaves_the_first_closed():
    codes = ["The gate code is 1111", "The gate code is 2222", "The gate code is 3333"]
    records = logged(enumerate(codes))
    left = RecordSet(
        [record for record in records if PSEUDONYMS("id", "day-1") not in record.marks]
    )
    assert current(records) == current(left) == codes[2:]


@pytest.mark.parametrize(("first", "second"), [*pairs(CLOSED), *pairs(SAME)])
def test_no_record_has_words_of_a_message_that_it_does_not_rest_on(first, second):
    only_first = [word for word in first.strip(".").split() if word.lower() not in second.lower()]
    for records in in_both_orders(first, second):
        for record in records:
            if PSEUDONYMS("id", "day-0") not in record.marks:
                said_there = f"{record.body.get('text')} {record.body.get('gist', {}).get('text')}"
                assert not set(only_first) & set(said_there.split())
            if record.kind == LINK:
                assert record.body.keys() <= {"closings", "restates"}


@pytest.mark.parametrize(
    ("note", "message"),
    [
        ("Lives in Hue", "I moved to Vinh"),
        ("User lives in Hue", "I live in Vinh"),
        ("Loves jazz", "I can't stand jazz"),
        ("Is vegetarian", "I'm not vegetarian anymore"),
        ("The user's phone number is 07700 900123", "My new number is 07700 900456"),
        ("Favourite colour is red", "My favourite colour is green"),
        ("Has a boat", "I sold the boat"),
    ],
)
def test_a_fact_stated_without_a_key_is_closed_by_what_the_user_says(note, message):
    for steps in ([0, 1], [1, 0]):
        log = Log()
        for step in steps:
            log.say(30, message) if step else log.state(0, note)
        assert note not in current(log.records)


def test_stated_facts_close_each_other_only_when_they_plainly_conflict():
    log = Log()
    notes = ["Lives in Hue", "Likes tea", "Owns truck 1", "Owns truck 2", "Order 7 is late"]
    for day, note in enumerate([*notes, "Order 8 is late", "Lives in Vinh"]):
        log.state(day, note)
    assert current(log.records) == [*notes[1:], "Order 8 is late", "Lives in Vinh"]


def test_a_note_that_says_several_things_is_not_closed_for_one_of_them():
    log = Log()
    log.state(0, note := "I live in Hue and I am allergic to peanuts")
    log.say(30, "I moved to Vinh")
    assert note in current(log.records)


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        (Claim(text="I love jazz", key="taste:jazz", value="like"), "I've gone off jazz"),
        (Claim(text="I play the cello", value="hobby:play the cello"), "I gave up the cello"),
        (Claim(text="I'm a nurse", key="job", value="nurse", facet="only nurse"), "I'm a chef now"),
    ],
)
def test_a_fact_that_was_stored_without_a_gist_is_closed(claim, message):
    log, event = Log(), Event(**said(claim.text, time=moment(0)))
    log.write(
        [
            derived(
                Source(appended(episodic.to_draft(event, PSEUDONYMS), 0), PSEUDONYMS, "rules"),
                claim,
                0,
            )
        ]
    )
    assert current(log.records) == [claim.text]
    log.say(30, message)
    assert claim.text not in current(log.records)
