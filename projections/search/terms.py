"""Splits text into the terms that keyword search matches."""

import re
import threading
import unicodedata

import Stemmer

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_ACCENTS = re.compile("[\u0300-\u036f]")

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
    for run, word in _TOKEN.findall(fold(text)):
        if word:
            found.append(_per_thread.stemmer.stemWord(word))
        else:
            found += [*run, *(run[at : at + 2] for at in range(len(run) - 1))]
    return found
