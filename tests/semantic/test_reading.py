"""Open statements, answers, secrets, an operator's keys, and messages that nobody should send."""

from datetime import UTC, datetime

import pytest

from mnemolog.projections.semantic.rules.clauses import MAX_CHARACTERS, own_clauses_of
from mnemolog.projections.semantic.rules.decider import claims_in
from mnemolog.projections.semantic.rules.profiles import Profile
from mnemolog.projections.semantic.rules.tagger import tagger
from mnemolog.projections.semantic.settings import ProfileKey

SAID_AT = datetime(2026, 3, 4, 9, tzinfo=UTC)


def kept(text, before="", **options):
    claims = claims_in(text, SAID_AT, "ola", before=before, **options)
    return [(claim.key, claim.text) for claim in claims if not claim.ends]


@pytest.mark.parametrize(
    ("message", "key"),
    [
        ("I live at 14 Elm Street, Leeds", "street-address"),
        ("My mobile is +44 7700 900123", "phone"),
        ("You can email me at ola.berg@example.org", "email"),
        ("Số điện thoại của mình là 0912 345 678", "phone"),
        ("The code for the side gate is 4471", None),
        ("We're only ever home after 6pm", None),
        ("My daughter has a sesame allergy", None),
        ("i restore old tractors on the weekends", None),
        ("Our backend runs on Elixir", None),
    ],
)
def test_a_lasting_statement_is_kept_whatever_it_is_about(message, key):
    assert kept(f"Hello! {message}. Can you help?") == [(key, message)]


@pytest.mark.parametrize(
    "message",
    [
        "My parcel still hasn't turned up and I'm getting fed up.",
        "Just for today, leave it with the concierge.",
        "Please cancel my booking for Friday.",
        "Glaciers carve valleys as they move, which is fascinating.",
        "I'm stuck on a train at the moment.",
        "Can we do Thursday instead, just this week?",
        "Move the meeting to 3pm",
        "Rewrite it in Python instead",
        "07700 900123",
        "Yes",
    ],
)
def test_what_passes_is_not(message):
    assert kept(message) == []


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("Could we see Dr Lind in future?", "Dr Lind"),
        ("Would it be possible to have bay 9 instead?", "bay 9"),
        ("Let's make it every three weeks.", "three weeks"),
        ("I've closed my PayPal. Take it from the Visa.", "Visa"),
        ("They reset the buzzer. It's 5521.", "5521"),
        ("He comes three days a week.", "three days"),
    ],
)
def test_a_new_value_is_kept_in_any_mood(message, words):
    assert any(words in text for _, text in kept(message))


@pytest.mark.parametrize(
    ("message", "before"),
    [
        ("My old password doesn't work any more. tulip99", ""),
        ("I don't use that password any more, use tulip99", ""),
        ("I changed my PIN. It's 4499", ""),
        ("Make it tulip99 from now on", "What's your password?"),
    ],
)
def test_a_secrets_new_value_is_no_fact(message, before):
    assert "99" not in str(kept(message, before))


def test_a_taste_for_it_is_kept_with_what_it_stands_for():
    message = "I used to hate anchovies, but now I love them"
    assert kept(message) == [("taste:anchovi", message)]


@pytest.mark.parametrize(
    ("question", "answer", "key"),
    [
        ("Which number should the driver call?", "07700 900123", "phone"),
        ("What's your email address?", "it's ola@example.org", "email"),
        ("Where should we deliver?", "14 Elm Street, Leeds", "street-address"),
        ("Where do you live?", "Leeds", "home"),
        ("How can we reach you?", "07700 900123", "phone"),
        ("Best number?", "07700 900123", "phone"),
        ("Which day suits?", "Tuesdays", None),
        ("How will you pay?", "Bank transfer", None),
        ("Is there a gate code?", "4471", None),
        ("Shall I always leave it with the concierge?", "Yes", None),
        ("Do you have any allergies?", "No", None),
        ("Do you have a contact number?", "yeah on 07700 900384", "phone"),
        ("Anh cho em xin số điện thoại ạ?", "0912 345 678", "phone"),
    ],
)
def test_an_answer_is_read_with_its_question(question, answer, key):
    assert kept(answer, f"Thanks for waiting. {question}") == [(key, f"{question} {answer}")]


def test_an_offer_that_is_taken_up_is_read_with_the_reply():
    offer, reply = "We charge a flat fee or bill by the hour", "Flat fee, please"
    assert kept(reply, f"{offer}.") == [(None, f"{offer}: {reply}")]
    assert "Leeds" not in str(kept(reply, "Our office is in Leeds."))


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("What's your order number?", "88213377"),
        ("Shall I book it for Tuesday?", "Yes"),
        ("Shall I always leave it with the concierge?", "No"),
        ("Shall I always leave it with the concierge?", "Yes, but only today"),
        ("Do you live in Leeds? And shall I cancel the order?", "Yes"),
        ("Which number should the driver call?", "Why do you need that?"),
        ("I see that you live in Leeds.", "Thanks"),
        ("Is he eating?", "like a horse rn"),
        ("Do you have any interesting plans for the evening?", "No specific plans."),
        ("Your parcel comes tomorrow by van.", "The van, ok"),
        ("The password on the account is Marmalade.", "Marmalade"),
    ],
)
def test_other_replies_are_no_facts(question, answer):
    assert kept(answer, question) == []


@pytest.mark.parametrize(
    ("secret", "before"),
    [
        ("My card number is 4111 1111 1111 1111", ""),
        ("I always pay with 5555-5555-5555-4444", ""),
        ("My account number is 378282246310005", ""),
        ("My password is tulip99", ""),
        ("my wifi pass is bluefish", ""),
        ("My bank PIN is 4471", ""),
        ("Always use the API key abc123", ""),
        ("Always use sk-" + "a1b2" * 8, ""),
        ("Mật khẩu của tôi là hoasen88", ""),
        ("card PIN changed to 9134", ""),
        ("sim pin now 0042", ""),
        ("884213", "We sent you a one-time code. What is it?"),
        ("Bishop, please", "We can give you a password, so you know callers are ours."),
        ("tulip99", "What's your password?"),
        ("4111111111111111", "What's your account number?"),
    ],
)
def test_a_secret_is_no_fact_and_takes_no_other_with_it(secret, before):
    claims = claims_in(f"{secret}. I love jazz.", SAID_AT, "ola", before=before)
    assert [claim.text for claim in claims] == ["I love jazz"]


def test_a_question_after_a_word_on_passwords_still_has_its_answer():
    before = "I've reset your password. Which number should the driver call?"
    assert [key for key, _ in kept("07700 900123", before)] == ["phone"]


@pytest.fixture(scope="module")
def profile():
    locker = ProfileKey(
        about="the parcel locker that the customer prefers",
        examples=["use the locker at the station"],
    )
    shoes = ProfileKey(about="the customer's shoe size", examples=["I wear a size 42"])
    return Profile({"locker": locker, "shoe-size": shoes})


@pytest.mark.parametrize(
    ("message", "before", "keys"),
    [
        ("Use the locker at the library", "", ["locker"]),
        ("I prefer the locker by the petrol station", "", ["locker"]),
        ("From now on send my parcels to the Tesco locker", "", ["locker"]),
        ("The one at the library", "Which locker would you like?", ["locker"]),
        ("I take a 9 in shoes", "", ["shoe-size"]),
        ("I live in Leeds", "", ["home"]),
        ("I work at the station", "", ["work"]),
        ("The locker was jammed yesterday", "", []),
        ("Use the locker at the library today", "", []),
        ("Is there a locker at the station?", "", []),
    ],
)
def test_an_operators_key_takes_the_statements_that_it_describes(profile, message, before, keys):
    assert [key for key, _ in kept(message, before, profile=profile)] == keys


@pytest.mark.parametrize(
    "piece",
    [
        "I like tea, ",
        "a",
        ".",
        "'",
        '"',
        "(",
        "1",
        "1 ",
        "a@",
        "`",
        " ",
        "\n",
        "I ",
        "é\u0301",
        "?!",
    ],
)
def test_no_more_than_the_start_of_a_huge_message_is_read(piece, monkeypatch):
    read, clauses_of = [], tagger().clauses_of
    monkeypatch.setattr(
        tagger(),
        "clauses_of",
        lambda texts, *how: read.extend(map(len, texts)) or clauses_of(texts, *how),
    )
    huge = piece * (2**24 // len(piece))
    assert kept(f"I live in Hue. Thanks. {huge}", before=huge)[0] == ("home", "I live in Hue")
    assert len(kept(f"{huge[: MAX_CHARACTERS - 1]}.")) <= 30
    assert max(read) <= MAX_CHARACTERS


@pytest.mark.parametrize(
    "said_at", ["0001-01-01T00:00+14:00", "9999-12-31T23:59-12:00", "2024-02-29T00:00Z"]
)
@pytest.mark.parametrize(
    "when",
    [
        "999 years ago",
        "yesterday",
        "last year",
        "on 2020-13-45",
        "in May",
        "from 2099 to 1900",
        "²³ days ago",
    ],
)
def test_no_date_is_too_odd(said_at, when):
    claims = claims_in(
        f"I like tea. I moved to Hue {when}.", datetime.fromisoformat(said_at), "ola"
    )
    assert claims[0].text == "I like tea"


@pytest.mark.parametrize(
    ("message", "read"),
    [
        ("I live in Hue. What is the weather like? Do you know?", "I live in Hue."),
        ("Why is the sky blue?", ""),
        ("Hello. How do I pay?", "Hello. How do I pay?"),
        ("Hello. How about Fridays instead?", "Hello. How about Fridays instead?"),
        (
            "Do you deliver\nAllergic to peanuts\nAny ideas?",
            "Do you deliver\nAllergic to peanuts\nAny ideas?",
        ),
        ("Do not ring the bell, ok?", "Do not ring the bell, ok?"),
        ("Could you come weekly?", "Could you come weekly?"),
    ],
)
def test_only_closing_questions_that_say_nothing_of_the_speaker_go_unread(message, read):
    (clauses,) = own_clauses_of([message], asking=False)
    assert " ".join(clause.text for clause in clauses).split() == read.split()
