"""The ranking by itself, on documents whose vectors say nothing unless a test gives them some."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnemolog.projections.search.corpus import Corpus
from mnemolog.projections.search.document import Document
from mnemolog.projections.search.passages import split
from mnemolog.projections.search.periods import nearness
from mnemolog.projections.search.ranking import Wanted, rank
from mnemolog.projections.search.searched import Searched
from mnemolog.projections.search.terms import hashes, term_hashes, terms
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


def test_a_long_turn_borrows_less_than_a_short_one():
    def lift(words):
        asked = turn("question", "When is the dentist?", sequence="a")
        hits = rank([Corpus([asked, turn("x", "soon " * words, sequence="a")])], "dentist", EAST, 2)
        return hits[1].signals["keywords"] / hits[0].signals["keywords"]

    assert lift(400) < lift(10) / 3


def test_a_turn_is_raised_by_its_stretch_of_a_thread_and_not_by_all_of_it():
    talk = [turn(f"t{n}", f"remark number {n} of many", sequence="a") for n in range(100)]
    hits = rank([Corpus([turn("x", "the regatta", sequence="a"), *talk])], "regatta", EAST, 101)
    raised = {hit.id for hit in hits if hit.signals.get("thread", 0) > 1}
    assert raised == {"x", *(f"t{n}" for n in range(10))}  # two borrow its words


def test_a_related_word_counts_for_less_than_the_word_and_more_than_none():
    assert order("dog", turn("a", "a tax"), turn("b", "a pet"), turn("c", "a dog")) == list("cba")


@pytest.mark.parametrize(
    ("query", "first"),
    [("When did I swim?", "time"), ("How many laps did I swim?", "number"), ("my swim", "bare")],
)
def test_the_kind_of_answer_that_is_asked_for_comes_first(query, first):
    said = {"bare": "gladly", "number": "40", "time": "Friday"}
    assert order(query, *(turn(id, f"swim laps {word}") for id, word in said.items()))[0] == first


def test_neither_length_nor_a_number_raises_what_is_beside_the_point():
    long = turn("long", "On Friday we spoke of 12 other things. " * 9)
    assert order("When and how long did I swim?", long, turn("short", "swim"))[0] == "short"


@pytest.mark.parametrize(("query", "cosine"), [("pet", 0.1), ("dog", 0.1), ("zzz", 0.3)])
def test_the_shortest_turn_is_never_worse_off_for_matching(query, cosine):
    others = [turn(str(n), f"form {n} is due " * 12, 0.1) for n in range(9)]
    assert order(query, turn("short", "pet", cosine), *others)[0] == "short"


def test_a_fact_lifts_its_own_source_even_if_it_is_not_shown():
    events = Corpus([turn("same", "yes, she is", identity=name, thread=name) for name in "ab"])
    fact = turn("f", "Lan is a nurse", tier="semantic", sources=("same",), marks=frozenset("b"))
    only_events = Wanted(test=lambda document: document.tier == "episodic")
    hits = rank([events, Corpus([fact])], "nurse", EAST, 5, wanted=only_events)
    assert [(hit.thread, "fact" in hit.signals) for hit in hits] == [("b", True), ("a", False)]


def test_a_match_that_has_no_vector_yet_keeps_up_with_those_that_have():
    others = [turn(f"o{n}", f"weather report {n}", n / 100) for n in range(20)]
    embedded = [turn(f"e{n}", f"the ferry was late {n}", 0.6) for n in range(3)]
    waiting = [turn("new", "the ferry timetable changed"), turn("idle", "weather again")]
    hits = {
        h.id: h for h in rank([Corpus(others + embedded + waiting)], "ferry timetable", EAST, 30)
    }
    assert next(iter(hits)) == "new"
    assert hits["new"].signals["meaning"] > hits["e0"].signals["meaning"] / 2
    assert hits["new"].relevance > 0.5 > hits["idle"].relevance


@pytest.mark.parametrize(
    "wanted", [Wanted(since=1), Wanted(test=lambda document: document.id == "last")]
)
def test_a_filter_reaches_past_any_number_of_better_hits(wanted):
    corpus = Corpus([*(turn(str(n), f"tea {n}") for n in range(900)), turn("last", "tax", time=1)])
    assert ids(rank([corpus], "tea", EAST, 1, wanted=wanted)) == ["last"]


def test_relevance_is_low_where_a_model_finds_everything_alike():
    alike = [turn(str(n), f"remark {n}", 0.8 + n / 5000) for n in range(100)]
    assert rank([Corpus(alike)], "zeppelin", EAST, 1)[0].relevance < 0.1


def test_a_long_query_is_matched_by_its_words_that_occur():
    query = " ".join(f"w{n}" for n in range(500))
    assert order(query, turn("a", "nothing here"), turn("b", "only w499"))[0] == "b"


@given(st.lists(st.text() | st.text("aB1 _.\n\x00\x1c"), min_size=1))
def test_texts_have_the_same_terms_together_as_one_by_one(texts):
    together = [own.tolist() for own in term_hashes(texts)]
    assert together == [hashes(terms(text)).tolist() for text in texts]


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
        ("which hotel did I tell you about", "lan"),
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


_TEXTS = st.lists(
    st.sampled_from(["tea", "coffee", "jazz", "Hue", "the", "拿铁", "?"]), max_size=5
).map(" ".join)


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


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(
        st.lists(st.sampled_from(["", "a", "a", "a", "b"]), min_size=1, max_size=40),
        min_size=1,
        max_size=3,
    )
)
def test_the_best_nearby_is_of_eight_turns_each_way_in_one_thread(corpora):
    documents = [[turn("x", "x", sequence=thread) for thread in own] for own in corpora]
    where = [(n, thread or at) for n, own in enumerate(corpora) for at, thread in enumerate(own)]
    values = np.random.default_rng(0).normal(size=len(where)).astype(np.float32)
    found = Searched(map(Corpus, documents)).turns.best_nearby(values)
    for at, own in enumerate(where):
        thread = [place for place, other in enumerate(where) if other == own]
        middle = thread.index(at)
        assert found[at] == values[thread[max(middle - 8, 0) : middle + 9]].max()


def test_what_was_worked_out_with_some_facts_is_not_used_with_others():
    events = Corpus([turn(id, "a remark", identity=id) for id in "ab"])

    def lifted(source):
        fact = turn("f", "nurse", tier="semantic", sources=(source,), marks=frozenset(source))
        hits = rank([events, Corpus([fact])], "nurse", EAST, 3)
        return [hit.id for hit in hits if "fact" in hit.signals]

    assert [lifted("a"), lifted("b")] == [["a"], ["b"]]
