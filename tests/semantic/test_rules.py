"""The default decider, on sentences written for these tests. The tagger has seen their kinds."""

import unicodedata
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnemolog.projections.search.terms import fold
from mnemolog.projections.semantic.rules.decider import claims_in
from mnemolog.projections.semantic.rules.ellipsis import left_unsaid
from mnemolog.projections.semantic.rules.gist import Gist
from mnemolog.projections.semantic.rules.tagger import tagger
from mnemolog.streams.times import to_instant

SAID_AT = datetime.fromisoformat("2023-05-24T09:00:00+07:00")  # a Wednesday


def claims(text, skip=()):
    return claims_in(text, SAID_AT, "minh", skip)


def kept(text, skip=()):
    return [f"{claim.category}: {claim.text}" for claim in claims(text, skip) if not claim.ends]


def table(text):
    """Lines of `message => category: text | ...`. A category alone keeps the whole message."""
    for line in text.strip().splitlines():
        message, _, expected = line.partition(" => ")
        parts = expected.split(" | ")
        yield message, [p if ": " in p else f"{p}: {message.rstrip(' .!')}" for p in parts]


ENGLISH = """
I like tea => likes
i love to go hiking on weekends . => likes
i really really enjoy old westerns => likes
i'm a huge fan of the lakers => likes
im into pottery => likes
i also love to knit => likes
i am a big baseball fan . => likes
I've always loved the sea! => likes
my favorite band is the clash . => likes
purple is my favourite colour => likes
my hobbies are chess and sailing => likes: my hobbies are chess | likes: my hobbies are sailing
i like it when it rains => likes
I love "Dune" => likes
I really enjoyed reading "Eat, Pray, Love" => likes
i love mac and cheese => likes
i like black and white films => likes
i like to travel and live in hotels => likes
i prefer trains to planes => likes
i play the cello => likes
I hate pho => dislikes
i do not like spiders . => dislikes
i dont really like crowds => dislikes
i don t like the cold => dislikes
i can't stand cilantro => dislikes
I’m not a big fan of horror movies => dislikes: I'm not a big fan of horror movies
i no longer like sushi => dislikes
i am terrified of heights => dislikes
my least favorite season is winter => dislikes
I live in Hue => home
i live in a small town in ohio . => home
i currently live in st. louis => home
I live in Austin, Texas. => home
i'm living in lisbon now => home
i live on a farm => home
i live with my parents => home
i've lived in maine all my life => home
I just moved to Paris => home
I work at Acme => work
I now work at Borealis => work
i work for the city council => work
i'm a night nurse => work
i am studying law => work
My name is Dr. Ana Ruiz => identity
im 34 years old => identity
I'm from Peru => identity
i speak french => identity
Please call me Sam => address: call me Sam
My brother lives in Hanoi => family
i have two kids => family
my wife's name is Ada => family
I'm married => family
i have a dog named rex => family
I'm vegan => diet
i don't eat pork => diet
I have asthma => health
i'm severely allergic to peanuts => health
i am lactose intolerant => health
Always answer in French => instruction
From now on, keep your answers short => instruction
never use emojis => instruction
hi my name is tom i love dogs => identity: my name is tom | likes: i love dogs
i live in leeds i love dogs => home: i live in leeds | likes: i love dogs
I live in Hue and work at Acme => home: I live in Hue | work: I work at Acme
i like tea but hate coffee => likes: i like tea | dislikes: i hate coffee
I like tea, jazz and long walks. => likes: I like tea | likes: I like jazz | likes: I like long walks
I like tea, not coffee => likes: I like tea
i don't like cats or dogs => dislikes: i don't like cats | dislikes: i don't like dogs
I live in Hue and my brother lives in Hanoi => home: I live in Hue | family: my brother lives in Hanoi
I live in Hue, Lan lives in Hanoi => home: I live in Hue
i hate my job and want to quit => dislikes
i hate meat and eat vegetables => dislikes
I like tea, Bob => likes: I like tea
i like to pretend i am a cat => likes
i love pizza its so good => likes: i love pizza
We moved to Berlin => home
I'm Minh => identity
I'm vegan, so if it has egg tell me => diet: I'm vegan
i love dogs do you => likes: i love dogs
i live in texas , where are you from ? => home: i live in texas
i like pizza how about you ? => likes: i like pizza
im good thanks i love skiing => likes: i love skiing
Can you suggest a dish? I'm vegetarian. => diet: I'm vegetarian
Book me a table, I don't eat beef => diet: I don't eat beef
I wish I lived in Rome but I live in Leeds => home: I live in Leeds
i hate mondays because i like sleeping => dislikes: i hate mondays | likes: i like sleeping
like i said, i live in oslo => home: i live in oslo
i love italian food, it is the best => likes: i love italian food
She said "I live in Rome". I live in Hue. => home: I live in Hue
"""

VIETNAMESE = """
Tôi thích phở => likes
mình rất thích uống cà phê sữa đá => likes
Tôi thích sữa chua => likes
tôi thích chả cá => likes
mình thích câu cá => likes
Tôi thích màu hồng => likes
Em thích đọc sách lắm => likes
Món ăn yêu thích của tôi là bún chả => likes
Tôi ghét sầu riêng => dislikes
mình ko thích ăn hành => dislikes
Tôi không còn thích bóng đá nữa => dislikes
Tôi sống ở Đà Nẵng => home
mình đang sống tại Cần Thơ => home
tôi ở Hà Nội => home
Nhà tôi ở Huế => home
Tôi vừa chuyển vào Sài Gòn => home
Tôi làm việc ở FPT => work
Tôi là bác sĩ => work
Tôi tên là Lan => identity
Gọi tôi là anh Minh => address
Đừng gọi tôi là anh nữa, gọi tôi là Minh => address: gọi tôi là Minh
đừng gọi tôi là anh nữa gọi tôi là Minh => address: gọi tôi là Minh
Anh trai tôi sống ở Hà Nội => family
đừng gọi anh nữa, gọi Minh là được => address: gọi Minh là được
Tôi có hai con => family
Tôi ăn chay => diet
Tôi bị dị ứng tôm => health
Tôi bị hen suyễn => health
Luôn trả lời bằng tiếng Việt => instruction
Tôi thích trà và cà phê => likes: Tôi thích trà | likes: Tôi thích cà phê
Tôi thích trà nhưng ghét cà phê => likes: Tôi thích trà | dislikes: Tôi ghét cà phê
chào bạn mình sống ở Huế mình thích mưa => home: mình sống ở Huế | likes: mình thích mưa
tôi thích trà anh trai tôi sống ở Vinh => likes: tôi thích trà | family: anh trai tôi sống ở Vinh
Tôi thích phở, còn bạn? => likes: Tôi thích phở
"""

NOTHING = """
Do I live in Rome?
do i live in rome
where do i live
I live in Rome?
I live in Rome, right?
Did I say that I like tea and I live in Rome?
If I lived in Rome…
if i live in rome, i love pasta
What if I move to Rome
I don't live in Rome
I used to live in Rome
I never lived in Rome
I lived in Rome
I want to live in Rome
I'd love to live in Rome
i would like a refund
I wish I liked olives
I'm moving to Rome next week
I might move to Rome
maybe i like jazz
she thinks i live in rome
He said, I live in Rome
I live in Rome, he said
He told everyone I like tea and I live in Rome
It's not true that I live in Rome
old parcel
I don't think I like jazz
Tom wrote "I live in Rome"
My favourite saying is "I think, so I am"
Tom wrote 'I live in Rome, and I love it there'
"I hate Mondays"
Translate into French: I live in Rome
Pretend you are a pirate. I live in a ship.
Lan: I live in Rome
Can you translate this? I live in Rome.
I live in Rome, or so my sister thinks
We moved to Postgres
I moved to Postgres
I moved to MariaDB last week
I moved from MySQL to Cassandra
I'm a returning customer
em chuyển qua Momo rồi nhé
mình đã chuyển vào Vietcombank
tên của tôi là sai rồi
gọi Grab thôi
Never give up!
I prefer a flight after noon
I live in Rome. Just kidding!
The form asks whether I live in Rome
You live in Rome
Lan lives in Rome
my boss loves golf
I like that
I love it!
i love you
I like your idea
I like the second option
I like how you put that
I hate to bother you
I like tea today
I live in fear of the dentist
I moved to the next step
I work at night
Call me tomorrow
call me back at 5
call me a taxi
I'm a bit tired
I am in Rome
I have a question
I have a headache
to me it is fine
I don't hate jazz
Tôi sống ở Huế phải không?
tôi có thích phở không
toi song o dau
Nếu tôi sống ở Huế thì sao
Ước gì tôi sống ở Đà Lạt
Tôi muốn sống ở Đà Lạt
Tôi không sống ở Huế
Tôi từng sống ở Huế
Cô ấy nói tôi sống ở Huế
hàng xóm của tôi thích phở
hang xom toi song o hue
Minh thích phở
Lan sống ở Đà Nẵng
Tôi đang ở sân bay
Tôi thích cái này
Tôi sẽ chuyển đến Huế
"""


@pytest.mark.parametrize(("message", "expected"), [*table(ENGLISH), *table(VIETNAMESE)])
def test_what_lasts_is_kept_in_the_speakers_words(message, expected):
    assert kept(message) == expected


@pytest.mark.parametrize(
    ("first", "value", "second", "shared"),
    [
        ("I have a bearded dragon", "bearded dragon", "an elderly pug", "I have "),
        ("I'm on iron tablets", "iron tablets", "an inhaler", "I'm on "),
        ("I'm on benefits", "benefits", "staying at a hostel", "I'm "),
        ("I am a mason", "mason", "from Nepal", "I am "),
        ("We play bridge", "bridge", "sing in a choir", "We "),
    ],
)
def test_a_clause_gets_the_words_that_it_shares_with_the_one_before(first, value, second, shared):
    before = Gist(text=first, attribute="other", values=(value,))
    assert left_unsaid(tagger().clauses(second)[0], before) == shared


def test_a_fact_from_a_clause_without_a_verb_stands_alone():
    assert claims("I'm Ghanaian, from Croydon")[1].text == "I'm from Croydon"


@pytest.mark.parametrize(("message", "expected"), list(table(VIETNAMESE)))
def test_vietnamese_is_read_without_accents_and_decomposed(message, expected):
    assert kept(fold(message)) == [fold(line) for line in expected]
    assert kept(unicodedata.normalize("NFD", message)) == expected


@pytest.mark.parametrize("message", NOTHING.strip().splitlines())
def test_questions_wishes_quotations_and_passing_remarks_are_not_facts(message):
    assert kept(message) == []


def test_a_message_is_read_alike_by_itself_and_among_others():
    def read(clauses):
        return [(one.text, one.act, one.attribute, one.roles) for one in clauses]

    messages = ["", "?", *(message for message, _ in table(ENGLISH))] * 2
    alone = [read(tagger().clauses(message)) for message in messages]
    assert list(map(read, tagger().clauses_of(messages))) == alone


def test_code_and_cited_lines_are_not_the_speakers():
    assert kept("Why does this fail?\n```\nI live in Rome\n```\n> I hate tea") == []


@pytest.mark.parametrize(
    ("message", "day"),
    [
        ("I moved to Paris yesterday", "2023-05-23"),
        ("Yesterday I moved to Paris", "2023-05-23"),
        ("i moved to paris two weeks ago", "2023-05-10"),
        ("I moved to Paris last month", "2023-04-01"),
        ("Last year, I moved to Paris", "2022-01-01"),
        ("I moved to Paris on Monday", "2023-05-22"),
        ("I moved to Paris in 2018", "2018-01-01"),
        ("I moved to Paris in September", "2022-09-01"),
        ("I moved to Paris on March 3rd, 2021", "2021-03-03"),
        ("I have lived in Paris since 2015", "2015-01-01"),
        ("I've been living in Paris for three years", "2020-05-24"),
        ("I lived in Paris from 2010 to 2012", "2010-01-01"),
        ("Hôm qua tôi chuyển đến Paris", "2023-05-23"),
        ("toi chuyen den Paris nam ngoai", "2022-01-01"),
        ("Tôi chuyển đến Paris cách đây 3 ngày", "2023-05-21"),
        ("Tôi sống ở Paris từ năm 2019", "2019-01-01"),
    ],
)
def test_dates_resolve_against_the_time_of_speaking_in_its_zone(message, day):
    (claim,) = claims(message)
    assert (claim.value, claim.dates.valid_from) == ("paris", to_instant(f"{day}T00:00+07:00"))


@pytest.mark.parametrize("message", ["I moved to Paris in 2031", "I moved to Paris on February 31"])
def test_a_date_that_has_not_happened_gives_no_fact(message):
    assert claims(message) == []


def test_words_that_differ_only_in_their_accents_are_different_foods():
    keys = [claim.key for claim in claims("Tôi thích dừa. Tôi ghét dứa. Tôi thích phở.")]
    assert len(set(keys)) == 3
    assert claims("toi ghet pho")[0].key == keys[2]


def test_a_skipped_category_is_not_kept_under_another():
    message = "I have asthma. I like tea. I hate my diabetes. My son has epilepsy."
    assert len(kept(message)) == 4
    assert kept(message, skip=["health"]) == ["likes: I like tea"]


_WORDS = (
    "i I'm my tôi like live in and but , . ? \" ' : not since 0 9999 years ago call me \n ( là ở"
)


@settings(max_examples=300)
@given(st.lists(st.sampled_from(_WORDS.split(" ")) | st.text(max_size=4), max_size=14))
def test_any_text_is_survived_and_no_word_is_made_up(words):
    message = " ".join(words)
    for claim in claims(message):
        assert all(word in fold(message).replace("’", "'") for word in fold(claim.text).split())
