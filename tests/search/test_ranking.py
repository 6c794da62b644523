"""The ranking by itself, on documents whose vectors say nothing unless a test gives them some."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnemolog.projections.search.corpus import Corpus, Document
from mnemolog.projections.search.passages import split
from mnemolog.projections.search.periods import nearness
from mnemolog.projections.search.ranking import rank
from mnemolog.streams.errors import Incompatible
from mnemolog.streams.times import to_instant
from tests.support.events import ids

EAST = np.array([1, 0], np.float32)


def turn(id, text, cosine=None, **fields):
    vectors = None if cosine is None else np.array([cosine, (1 - cosine**2) ** 0.5], np.float16)
    return Document(**{"tier": "episodic", "time": 0, **fields}, id=id, text=text, vectors=vectors)


def order(query, *documents, k=10):
    return ids(rank([Corpus(documents)], query, EAST, k))


def test_an_answer_is_found_by_the_question_before_it():
    assert order(
        "dentist",
        turn("question", "When is the dentist?", sequence="a"),
        turn("elsewhere", "Nice weather", sequence="b"),
        turn("answer", "On the 14th", sequence="a"),
    ) == ["question", "answer", "elsewhere"]


def test_a_slight_lead_in_meaning_does_not_outweigh_a_keyword_between_two_memories():
    assert order("VN88231", turn("a", "Hello", 0.21), turn("b", "Parcel VN88231", 0.2))[0] == "b"


def test_words_side_by_side_beat_the_same_words_apart():
    assert order("new york", turn("a", "york is new"), turn("b", "is new york"))[0] == "b"


@pytest.mark.parametrize(("query", "text"), [("Mỹ visa", "my"), ("US visa", "us"), ("who", "who")])
def test_a_word_that_only_looks_like_a_function_word_is_matched(query, text):
    assert order(query, turn("a", "other visa"), turn("b", f"{text} visa"))[0] == "b"


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("which hotel", "lan"),
        ("can you book that hotel", "lan"),
        ("which hotel did you suggest", "bot"),
        ("which hotel did Ava like", "bot"),
        ("which hotel did ava stone like", "bot"),
    ],
)
def test_the_speaker_asked_about_comes_first(query, first):
    bot = turn("bot", "hotel Rex", 0.6, speaker="Ava Stone", by_assistant=True)
    assert order(query, bot, turn("lan", "hotel Lux", 0.5, speaker="Lan"))[0] == first


def test_repeats_make_way_and_the_newest_stands_for_them():
    repeats = [turn(f"r{n}", "Tea, please!" if n % 2 else "tea please", time=n) for n in range(50)]
    assert order("tea", *repeats, turn("x", "green tea from Hue"), k=2) == ["r49", "x"]


def test_one_thread_does_not_fill_the_answer():
    long = [turn(f"a{n}", f"visa form {n}", sequence="a") for n in range(20)]
    assert "b" in order("visa", *long, turn("b", "the visa came today", sequence="b"), k=5)


def test_a_fact_is_not_buried_under_chatter_about_it():
    chatter = [
        turn(f"c{n}", f"Minh lives well {n}", 0.5, speaker="Minh", sequence="a") for n in range(30)
    ]
    fact = turn("fact", "lives in Hue", 0.7, tier="semantic")
    assert ids(rank([Corpus(chatter), Corpus([fact])], "Where does Minh live?", EAST, 1)) == [
        "fact"
    ]


def test_a_boost_lasts_for_one_query():
    corpus = Corpus([turn("a", "one"), turn("b", "two")])
    assert ids(rank([corpus.boosted({corpus.documents[1]: 1})], "x", EAST, 1)) == ["b"]
    assert ids(rank([corpus], "x", EAST, 1)) == ["a"]


def test_vectors_of_another_size_are_refused():
    with pytest.raises(Incompatible, match="rebuild"):
        rank([Corpus([turn("a", "one", 0.5)])], "one", np.ones(3, np.float32), 1)


@pytest.mark.parametrize(
    "words",
    [
        *("2023-05-08", "8 May 2023", "May 8th, 2023", "the 8th of May", "in may", "May 2023"),
        *("2023年5月8日", "ngày 8 tháng 5 năm 2023", "last month", "five weeks ago"),
    ],
)
def test_a_named_period_picks_out_its_days(words):
    days = np.array([to_instant(day) for day in ("2023-04-20", "2023-05-08T12:00", "2023-08-01")])
    near = nearness(f"what happened {words}?", days, to_instant("2023-06-14"))
    assert near.round(2).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "query", ["may I march", "order 2023", "30 February 2023", "999 years ago"]
)
def test_what_is_no_date_names_no_period(query):
    assert nearness(query, np.array([0]), to_instant("0500-01-01")) is None


_TEXTS = st.lists(st.sampled_from(["tea", "jazz", "Hue", "the", "拿铁", "?"]), max_size=5).map(
    " ".join
)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(_TEXTS, st.sampled_from(["", "a", "b"]), st.none() | st.floats(0, 1)), max_size=30
    ),
    _TEXTS,
)
def test_the_answer_does_not_depend_on_how_the_index_came_about(rows, query):
    documents = [turn(str(n), text, cos, sequence=s) for n, (text, s, cos) in enumerate(rows)]
    grown = Corpus([])
    for end in range(len(documents) + 1):
        grown = Corpus(documents[:end], grown)
        hits = rank([grown], query, EAST, 7)
    reloaded = Corpus(sorted(documents, key=lambda document: document.sequence), grown)
    assert hits == rank([reloaded], query, EAST, 7)
    assert hits == rank([reloaded], query, EAST, 30)[:7]
    for hit in hits:
        assert hit.score == pytest.approx(sum(hit.signals.values()), abs=1e-3)


@given(st.lists(st.tuples(st.sampled_from(["word ", "Yes. ", "字", "\n"]), st.integers(1, 700))))
def test_passages_are_short_and_leave_nothing_out(runs):
    text = "x" + "".join(piece * count for piece, count in runs[:6])
    passages = split(text)
    assert max(map(len, passages)) <= 1000
    assert "".join("".join(passages).split()) == "".join(text.split())
