"""Turns a statement into vectors, once, for the network that compares it with others.

The model is MiniLM, fine-tuned together with that network by `training/rivalry.py`.
"""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mnemolog.projections.search.encoders import session
from mnemolog.projections.search.tokenizing import Tokenizer

MODEL = Path(__file__).with_name("encoder.onnx")
TOKENIZER = Path(__file__).with_name("encoder-tokens.json")
INPUTS = ("ids", "types", "traits")
MOST_TOKENS = 48


class Encoding(NamedTuple):
    words: NDArray[np.int64]
    """Each token's id, or 0 for one that only frames the text."""
    vectors: NDArray[np.float16]
    attention: NDArray[np.float32]
    """How much each head makes of each token."""
    pooled: NDArray[np.float16]
    """By head."""
    subject: NDArray[np.float32]
    """A unit vector for what it is about, whichever value it gives."""
    state: NDArray[np.float32]


def encode(text: str, setting: str, traits: NDArray[np.float32]) -> Encoding:
    inputs = (*tokens(text, setting), traits)
    return Encoding(*_model().run(None, dict(zip(INPUTS, inputs, strict=True))))


def tokens(text: str, setting: str) -> NDArray[np.int64]:
    """Two rows: each token's id, and whether it is of the setting."""
    found = _tokenizer().encode((text, setting) if setting else text, encode_special_tokens=True)
    return np.array([found.ids, found.type_ids], np.int64)


@cache
def _tokenizer() -> Tokenizer:
    return Tokenizer(TOKENIZER, MOST_TOKENS)


@cache
def _model() -> Any:
    return session(MODEL)
