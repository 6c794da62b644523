"""Splits text into the terms that keyword search matches."""

import re
import threading
import unicodedata
from itertools import pairwise

import Stemmer

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_ACCENTS = re.compile("[\u0300-\u036f]")
_PLAIN_WORD = re.compile("[a-z0-9]+")
_WORD = re.compile(rf"[\w\u0300-\u036f{_UNSPACED}]+")
_FUNCTION_WORDS = frozenset(
    """a about am an and any are as at be been being but by can could did do does done for from had
    has have having he her him his how i if in into is it its me might my of on or our s she should
    so some t than that the their them then there these they this those to us was we were what when
    where which who whom whose why will with would you your""".split()  # noqa: SIM905
)

_per_thread = threading.local()


def fold(text: str) -> str:
    """Lower case without accents, so that "da nang" finds "Đà Nẵng"."""
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    return unicodedata.normalize("NFC", bare).replace("đ", "d")


def terms(text: str) -> list[str]:
    """Stemmed words. Scripts without spaces give each character and each pair."""
    if not hasattr(_per_thread, "stemmer"):
        _per_thread.stemmer = Stemmer.Stemmer("english", 0)  # its cache would keep users' words
    found: list[str] = []
    if text.isascii():
        found += _per_thread.stemmer.stemWords(_PLAIN_WORD.findall(text.lower()))
        return found
    for run, word in _TOKEN.findall(fold(text)):
        if word:
            found.append(_per_thread.stemmer.stemWord(word))
        else:
            found += [*run, *(run[at : at + 2] for at in range(len(run) - 1))]
    return found


def asked(query: str) -> tuple[list[str], list[tuple[str, str]]]:
    """A query's terms without its English function words, and the pairs that stand side by side."""
    words = [word for word in _WORD.findall(query) if _is_content(word)]
    if not words:
        words = [query]
    found = dict.fromkeys(terms(" ".join(words)))
    pairs = (pair for pair in pairwise(terms(query)) if pair[0] in found and pair[1] in found)
    return list(found), list(dict.fromkeys(pairs))


def _is_content(word: str) -> bool:
    """Judged before folding, which would turn "Mỹ" into "my" and "US" into "us"."""
    return word.lower() not in _FUNCTION_WORDS or (len(word) > 1 and word.isupper())
