"""Turns text into unit vectors, with an ONNX sentence encoder."""

import asyncio
import functools
import hashlib
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from mnemolog.projections.search.settings import EmbedderSettings
from mnemolog.streams.errors import Unavailable

Vectors = NDArray[np.float32]

_MAX_TOKENS = 256
_MAX_CHARACTERS = 16 * _MAX_TOKENS
_TEXTS_PER_JOB = 8
_REMEMBERED_TEXTS = 20_000

_bulk = ThreadPoolExecutor(os.cpu_count(), "mnemolog-embed")
_loading = threading.Lock()


class Embedder:
    """Texts run one to a call. Quantised models scale by the whole batch, so in a batch a text's
    vector would depend on its neighbours, and a rebuild would not give the same answers."""

    def __init__(self, settings: EmbedderSettings) -> None:
        self.name = settings.name
        self.cache: LRUCache[bytes, Vectors] = LRUCache(_REMEMBERED_TEXTS)
        self._settings = settings

    async def embed_query(self, text: str) -> Vectors:
        """One vector, without queueing behind a bulk of passages."""
        (vector,) = await asyncio.to_thread(self._encode, [text])
        return vector

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """A row for each text. There must be at least one."""
        digests = [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts]
        vectors = {digest: self.cache[digest] for digest in digests if digest in self.cache}
        missing = {d: text for d, text in zip(digests, texts, strict=True) if d not in vectors}
        todo, loop = list(missing.values()), asyncio.get_running_loop()
        if todo:
            await asyncio.to_thread(self._model)
        jobs = [
            loop.run_in_executor(_bulk, self._encode, todo[start : start + _TEXTS_PER_JOB])
            for start in range(0, len(todo), _TEXTS_PER_JOB)
        ]
        encoded = [vector for job in await asyncio.gather(*jobs) for vector in job]
        fresh = dict(zip(missing, encoded, strict=True))
        self.cache.update(fresh)
        vectors |= fresh
        return np.stack([vectors[digest] for digest in digests])

    def _model(self) -> "_Model":
        with _loading:
            return _load(self._settings)

    def _encode(self, texts: Sequence[str]) -> list[Vectors]:
        return list(map(self._model().encode, texts))


class _Model:
    def __init__(self, weights: Path, tokenizer: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._inputs = {given.name for given in self._session.get_inputs()}
        recipe = Tokenizer.from_file(tokenizer)
        recipe.padding, recipe.truncation = None, Truncation(_MAX_TOKENS)
        self._tokenizer = recipe.compile()

    def encode(self, text: str) -> Vectors:
        encoding = self._tokenizer.encode(text[:_MAX_CHARACTERS])
        ids = np.array([encoding.ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        tokens = self._session.run(None, {name: inputs[name] for name in self._inputs})[0][0]
        mean = tokens.mean(axis=0)
        vector: Vectors = mean / max(float(np.linalg.norm(mean)), 1e-9)
        return vector


@functools.cache
def _load(settings: EmbedderSettings) -> _Model:
    try:
        return _Model(
            _fetch(settings.model, settings.file), _fetch(settings.model, "tokenizer.json")
        )
    except Exception as error:  # the hub, ONNX Runtime and the tokenizer share no narrower class
        reason = str(error).strip().partition("\n")[0]
        raise Unavailable(
            f"the embedding model {settings.model} cannot be loaded: {reason}"
        ) from error


def _fetch(model: str, file: str) -> Path:
    if model.startswith((".", "~")) or Path(model).is_absolute():
        return Path(model, file).expanduser().resolve(strict=True)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model, file)
    return Path(cached if isinstance(cached, str) else hf_hub_download(model, file))
