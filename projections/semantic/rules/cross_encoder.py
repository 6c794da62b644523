"""Reads two statements together, for the few pairs whose encodings leave it open if one is ended.

The model is a DeBERTa, fine-tuned by `training/cross_encoder.py`. It costs four or five encodings.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mnemolog.projections.search.encoders import session
from mnemolog.projections.search.tokenizing import Tokenizer
from mnemolog.projections.semantic.rules.gist import Gist

MODEL = Path(__file__).with_name("cross-encoder.onnx")
TOKENIZER = Path(__file__).with_name("cross-encoder-tokens.json")
MOST_TOKENS = 64


def odds(new: Gist, old: Gist) -> float:
    """Their logarithm, for `old` having ceased to hold."""
    ids = _tokenizer().encode(texts(new, old), encode_special_tokens=True).ids
    return float(_model().run(None, {"ids": np.array([ids], np.int64)})[0][0])


def texts(new: Gist, old: Gist) -> tuple[str, str]:
    return old.text, f"{new.text} ({new.setting})" if new.setting else new.text


@cache
def _tokenizer() -> Tokenizer:
    return Tokenizer(TOKENIZER, MOST_TOKENS)


@cache
def _model() -> Any:
    return session(MODEL)
