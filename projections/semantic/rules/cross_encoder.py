"""Reads two statements together, for the few pairs whose encodings leave it open if one is ended.

The model is a DeBERTa, fine-tuned by `training/cross_encoder.py`. It costs four or five encodings.
"""

import numpy as np

from mnemolog.projections.semantic.rules.gist import Gist
from mnemolog.projections.semantic.rules.networks import Network

CROSS_ENCODER = Network("cross-encoder", most_tokens=64)


def odds(new: Gist, old: Gist) -> float:
    """Their logarithm, for `old` having ceased to hold."""
    ids = np.array([CROSS_ENCODER.tokens(texts(new, old)).ids], np.int64)
    return float(CROSS_ENCODER.run(ids=ids)[0][0])


def texts(new: Gist, old: Gist) -> tuple[str, str]:
    return old.text, f"{new.text} ({new.setting})" if new.setting else new.text
