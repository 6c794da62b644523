"""Counts tokens without a tokenizer, and errs on the high side."""

import re
from collections.abc import Callable

Counter = Callable[[str], int]

FRAME_TOKENS = 8
"""What a provider adds around a message, a tool call or a result."""

# Short words are one token. Capitals, digits and punctuation, as in codes and JSON, split finely.
_ASCII_TOKEN = re.compile(r"[A-Z]?[a-z]{1,4}|[0-9]{1,2}|[!-~]|\s{2,4}|[\x00-\x1f]", re.ASCII)


def estimate(text: str) -> int:
    """Outside ASCII, each UTF-8 byte counts as a token, which no tokenizer exceeds. The usual four
    characters to a token would be far too low for Vietnamese and Chinese."""
    other_bytes = len(text.encode(errors="replace")) - len(text.encode("ascii", "ignore"))
    return _ASCII_TOKEN.subn("", text)[1] + other_bytes
