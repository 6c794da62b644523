"""Grammar, in English and Vietnamese: closed classes of words, and the words of the calendar."""

import re

from mnemolog.projections.search.terms import fold


def _words(text: str) -> frozenset[str]:
    """People leave out accents and apostrophes."""
    listed = text.split()
    return frozenset((*listed, *map(fold, listed), *(word.replace("'", "") for word in listed)))


def _phrases(text: str) -> re.Pattern[str]:
    spellings = text if text.isascii() else f"{text}|{fold(text)}"
    return re.compile(rf"\b(?:{spellings})\b", re.IGNORECASE)


_I_AND_WE = _words("i i'm i've me my mine we we've us our") | {"i'd", "we're", "tôi", "mình", "tớ"}
FIRST_PERSON = _I_AND_WE | _words("tôi mình tui tao em anh chị cháu")
"""Vietnamese also uses words for relatives, which are content words elsewhere."""
SUBJECTS = frozenset(
    "i we he she tôi toi mình minh tớ to tui tao em anh chị chi cháu chau".split()  # noqa: SIM905
)
THIRD_PERSON = _words("he she they him her them his their they're it its")
POINTERS = THIRD_PERSON | _words("that this those these one all both there")
"""Words that stand for something said before."""
CONJUNCTIONS = _words(
    """and but or so because cause cuz though although however plus also yet then whereas while &
    please pls và nhưng nên vì mà"""
) | {"còn"}
AND = _words("and & plus và")
SUBORDINATORS = _words("as since")
"""Conjunctions before a subject, and otherwise prepositions."""
TITLES = _words("dr mr mrs ms mt prof st")
"""The full stop after one seldom ends a sentence."""
CONDITIONALS = _words("if unless nếu")
MODALS = _words("can could would will")
AUXILIARIES = MODALS | _words("is are was were am be been being has have had do does did should")
PAST_AUXILIARIES = _words("was were did had")
ARTICLES = _words("a an the my our some any một")
PREPOSITIONS = _words("of in on at to for from with by about into")
FUNCTION_WORDS = (
    _I_AND_WE
    | POINTERS
    | CONJUNCTIONS
    | SUBORDINATORS
    | AUXILIARIES
    | ARTICLES
    | PREPOSITIONS
    | _words(
        """you your us s t i'd i'll we're we've than
        what which who when where how if not no don't doesn't really very just too now new"""
    )
    | {"là", "của", "ở", "với", "rồi", "nhé", "nữa"}
)

NEGATOR = _phrases(
    r"not|no|never|nobody|none|cannot|stop|quit|avoid|\w+n'?t(?<=n't)|dont|doesnt|cant|wont|isnt"
    r"|arent|không|ko|chẳng"
)
NOT_DONE = re.compile(r"(?:(?<=have)|(?<=has)|(?<=did))(?:n'?t| not)\b| never\b", re.IGNORECASE)
"""What denies that something happened. Without it, the clause says that it did."""
NEGATIVE_IMPERATIVE = re.compile(r"đừng|\bdung (?:bao gio|dung)\b|^dung\b", re.IGNORECASE)
"""Without its accents, "đừng" (do not) is spelled like "dùng" (use)."""
_CONDITION = re.compile(r"\b(?:if|when|unless|nếu) [^,]*(?:,|$)", re.IGNORECASE)
QUESTION_ENDING = _phrases("(?:(?:có|phải|đúng)(?: .*)? (?:không|ko)|(?:ở|từ) đâu|là gì)$")
"""Vietnamese asks without turning a sentence round, and often without a question mark."""
ADDITIVE = _phrases(r"also|too(?! \w)|as well|another|second|(?<!every )other|cũng")
ONE_OFF = _phrases("today|tonight|tomorrow|this (?:time|once|one|week)|for now|hôm nay|lần này")
OCCASION = _phrases(r"next (?:week|\w+day)|this (?:\w+day|weekend|morning|afternoon|evening|order)")
STANDING = _phrases(
    r"from (?:now|here) on(?:wards?)?|(?:going|moving) forwards?|in future|henceforth|permanently"
    r"|each time(?= *(?:$|please))|as standard|by default|từ (?:giờ|nay)"
)
"""The opposite of one-off."""
INSTEAD = _phrases("instead|rather than|thay vì")
EXCHANGE = _phrases(
    r"(?:chang|switch|swap|swapp|mov|trad|transferr?|upgrad|downgrad|increas|rais|reduc|lower)"
    r"(?:e|ed|ing)? (?:\S+ ){0,4}(?:to|onto|into|for)|(?:up|down|over) to|make (?:it|that)"
    r"|(?:\w+'d|would) rather"
)
"""Verbs and particles that lead from one value to another."""
CHANGE_WORDING = re.compile("|".join(one.pattern for one in (STANDING, INSTEAD, EXCHANGE)), re.I)
HABIT = re.compile(r"s?he (?:(?:\w+ly|always|never|only) )?(?!(?:wa|i|ha|doe)s\b)\w+s \w", re.I)
"""The simple present, of somebody already spoken of."""
NOW = _phrases("now|these days|nowadays|bây giờ")
LATELY = _phrases(rf"{NOW.pattern}|new|any ?more|will|(?!you)\w+'ll")
"""What sets the present or the future apart from the past."""
DEPARTURE = re.compile(
    r"(?:^|(?<= )(?=[A-Z]))(\w+(?: [A-Z]\w+)?)(?:'s| has| is)? (?:just |now )?"
    r"(?:(?:left|leaving|gone|quit)(?=$| (?:us|the (?:company|firm|team)|in|last|now|and|so|back)\b)"
    r"|retir(?:ed|ing)|resigned|mov(?:ed|ing) (?:on|away|out)\b|stepp(?:ed|ing) down"
    r"|(?:no longer|not) with (?:us|the))"
)
"""A name, and that its bearer has gone."""
_THING = r"([^\W\d][\w'-]*(?: [^\W\d][\w'-]*)??)"
_ITS = r"(?:(?:the|my|our|his|her|that) )"
_ORDERED = r"(?:^|\b(?:you|u|please|pls|so|and|also|just) )"
_ENDED = r"(?=$|[^\w' -]| (?:to|and|so|now|for|as|in|at|from|last|this|because)\b)"
REMOVAL = re.compile(
    rf"{_ORDERED}(?:take|cross|strike) {_ITS}?{_THING} off\b(?! to\b)"
    rf"|{_ORDERED}remove {_ITS}?{_THING} from\b"
    rf"|\b(?:(?:got rid of|done away with) {_ITS}?|(?:come|came) off (?!{_ITS})){_THING}{_ENDED}",
    re.IGNORECASE,
)
"""A verb of removing, ordered or done. The group that matches is its object."""
PROPOSAL = _phrases(
    r"(?:can|could|may|might|shall) (?:i|we|you|my|our|it|the)|(?:would|will) (?:you|it be)"
    r"|any chance|(?:how|what) about|is (?:\S+ ){1,3}(?:possible|ok|okay)"
)
"""How a request begins when it is put as a question."""
DIGIT_OR_AT = re.compile(r"[\d@]")
"""What a number, a code or an email address has."""
OPEN_QUESTION = _phrases(
    r"(?:(?:so|and|but),? )?(?:(?:what|how)(?! about| if)|why|when|where|which|who"
    r"|do you|does|did|are|have you|is (?:there|that))"
)
"""How one begins that only asks to be told something."""
SUPPOSED = _phrases(
    r"^if|maybe|perhaps|might(?! (?:i|we)\b)|wish|whether|thinking|considering|says|said|thinks"
    r"|should(?:'ve| have)|nếu|ước"
)
IN_PLACE_OF = re.compile(r"\b(?:instead of|rather than|thay v[iì]) ([^,;.!?]{1,60})", re.IGNORECASE)
AT_A_FIRM = re.compile(r"\bl[aà]m (?:vi[eệ]c )?(?:[oở]|t[aạ]i|cho) [A-Z][A-Za-z]{4,}$")
"""Vietnamese works "at" a town and a firm alike, but its towns' names are in single syllables."""
POSSESSED = re.compile(r"\b(?:my|our|his|her|their) (\w+(?: \w+)?)", re.IGNORECASE)
DENIED = re.compile(r"\bno (\w+)")
REASON = re.compile(r"\b(?:as|since|because|now that) (.*)")
TIME_ADVERBIAL = _phrases("now|these days|from now on|going forward|in (?:the )?future|please")
TIMES = (
    _phrases(
        r"\d+(?:[:.]\d\d)? ?[ap]m|\d:\d\d|noon|early|late|the day|any ?time"
        r"|(?:after|before|until|at|by|about|around|between|from) \d[\d:.]*"
        r"|(?:morning|afternoon|evening|night|lunchtime)s?|buổi (?:sáng|chiều|tối)|\d+ ?(?:giờ|h)"
    ),
    _phrases(r"(?:(?:mon|tues|wednes|thurs|fri|satur|sun|week)day|weekend)s?|thứ \w+|cuối tuần"),
    _phrases(r"\d\d?(?:st|nd|rd|th)"),
    _phrases(
        r"daily|(?:week|fortnight|month|quarter|year|annual)ly|annual"
        r"|(?:every (?:\w+ )?|(?:once|twice|times|days) a )(?:day|week|fortnight|month|year)s?"
    ),
)
"""Hours, weekdays, days of the month, and how often."""
NUMBER = re.compile(
    r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w{3,5}teen|dozen|hundred"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|one(?= \w))\b",
    re.IGNORECASE,
)
_COPULA = r"(?:\w+'(?:m|s|re)|im|am|is|are|was|be|been|bec[ao]m\w+)"
BEFORE_AN_OCCUPATION = _phrases(
    rf"(?:as|là|làm|(?:^|(?<=[?:] )|{_COPULA} (?:\w+ )?)an?)(?: \S+){{0,2}}(?= *$)"
)
"""The article of "I'm a nurse", and not that of "I helped build a school"."""
LIST_JOINT = re.compile(r" ?, ?(?:(?:and|or) )?| (?:and|or|nor|&|v[aà]|ho[aặ]c|l[aẫ]n) ", re.I)
LEADING_ARTICLES = re.compile(r"^(?:(?:an?|the|my|some|any|to|món|cái) )+", re.IGNORECASE)
HOMOGRAPHS = _words(
    "bo ca dua che cho chao com me mam muc oc toi tao sua dau cua ga vai nhan na hat co so nam"
)
"""Without their accents these are several Vietnamese nouns: bò and bơ, dừa and dứa."""


def is_negated(text: str) -> bool:
    """A condition does not count: "Leave it next door if I'm not in"."""
    text = _CONDITION.sub("", text)
    return bool(NEGATOR.search(text) or NEGATIVE_IMPERATIVE.search(text))
