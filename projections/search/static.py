"""Static token vectors: a table with a row for each token, so embedding a text runs no model.

The table and its tokenizer are WordLlama's, read from its wheel. The package is never imported,
since that would configure the host program's logging.
"""

import functools
import threading
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mnemolog.projections.search.tokenizing import Tokenizer
from mnemolog.streams import forks

_WEIGHTS = "wordllama/weights/l2_supercat_256.safetensors"
_TOKENIZER = "wordllama/tokenizers/l2_supercat_tokenizer_config.json"
_TOKENS, _WIDTH = 32_000, 256


class TokenVectors:
    def __init__(self) -> None:
        wheel = distribution("wordllama")
        # The table ends its file. Mapped, it is shared by all processes and read only where used.
        whole = np.asarray(np.memmap(str(wheel.locate_file(_WEIGHTS)), np.float16, "r"))
        self.table: NDArray[np.float16] = whole[-_TOKENS * _WIDTH :].reshape(_TOKENS, _WIDTH)
        self.tokenizer = Tokenizer(Path(str(wheel.locate_file(_TOKENIZER))))

    def tokens(self, text: str) -> list[int]:
        """The rows of the table that spell a text."""
        ids: list[int] = self.tokenizer.encode(
            text, add_special_tokens=False, encode_special_tokens=True
        ).ids
        return ids

    def words(self) -> dict[str, int]:
        """The tokens that begin a word, with their rows, the commonest first."""
        tokens = sorted(self.tokenizer.vocabulary().items(), key=lambda item: item[1])
        return {token[1:]: row for token, row in tokens if token.startswith("▁")}

    def total(self, text: str) -> NDArray[np.float32]:
        """The sum of its tokens' rows."""
        total: NDArray[np.float32] = self.table[self.tokens(text)].astype(np.float32).sum(axis=0)
        return total

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A unit row for each text: the direction of its tokens' sum. An empty text gives zeros."""
        sums = np.zeros((len(texts), self.table.shape[1]), np.float32)
        for at, text in enumerate(texts):
            sums[at] = self.total(text)
        sums /= np.maximum(np.sqrt(np.square(sums).sum(axis=1, keepdims=True)), np.float32(1e-9))
        return sums


_loading = threading.Lock()
_loaded = functools.cache(TokenVectors)


def token_vectors() -> TokenVectors:
    """Loaded once for the process, however many threads ask at once."""
    if are_loaded():
        return _loaded()
    with forks.deferred(), _loading:
        return _loaded()


def are_loaded() -> bool:
    return bool(_loaded.cache_info().currsize)
