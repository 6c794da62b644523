"""Turns a statement into vectors, once, for the network that compares it with others.

The model is MiniLM, fine-tuned together with that network by `training/rivalry.py`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mnemolog.projections.semantic.rules.networks import Network

ENCODER = Network("encoder", most_tokens=48)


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
    ids, types = tokens(text, setting)
    return Encoding(*ENCODER.run(ids=ids, types=types, traits=traits))


def tokens(text: str, setting: str) -> NDArray[np.int64]:
    """Two rows: each token's id, and whether it is of the setting."""
    found = ENCODER.tokens((text, setting) if setting else text)
    return np.array([found.ids, found.type_ids], np.int64)
