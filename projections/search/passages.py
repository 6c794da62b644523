"""Cuts a long text into the passages that are embedded, so that one remark in it can be found."""

import re

_SHORTEST, _LONGEST = 250, 1000
_USUAL_COUNT = 4
_MAX_COUNT = 64
_SENTENCE = re.compile(r".+?(?:[.!?]\s+|[。！？\n]\s*|$)", re.DOTALL)


def split(text: str) -> list[str]:
    """Runs of whole sentences, without overlap. The longer the text, the longer its passages."""
    size = min(max(len(text) // _USUAL_COUNT, _SHORTEST), _LONGEST)
    if len(text) <= size:
        return [text]
    passages = [""]
    for sentence in _SENTENCE.findall(text[: _MAX_COUNT * _LONGEST]):
        for start in range(0, len(sentence), _LONGEST):
            piece = sentence[start : start + _LONGEST]
            grown = len(passages[-1]) + len(piece)
            if grown > _LONGEST or (grown > size and len(passages[-1]) > size // 2):
                passages.append("")
            passages[-1] += piece
    return [stripped for passage in passages if (stripped := passage.strip())][:_MAX_COUNT]
