"""Fetches and runs ONNX text encoders, for the embedder and the reranker."""

import asyncio
import contextlib
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mnemolog.projections.search.tokenizing import Tokenizer
from mnemolog.streams import forks
from mnemolog.streams.errors import Unavailable
from mnemolog.streams.times import SECOND, parse_duration

T = TypeVar("T")
R = TypeVar("R")

_NICENESS = 5
"""About a quarter of a contested core. Any less, and a batch might be taken to hang."""
_MAX_TOKENS = 256
_MAX_CHARACTERS = 16 * _MAX_TOKENS
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()

_loads: dict[tuple[str, str], Future["Encoder"]] = {}
_starting = threading.Lock()


def new_pool(name: str, *, background: bool = False) -> ThreadPoolExecutor:
    return forks.Pool(_CORES, f"mnemolog-{name}", _give_way if background else None)


def _give_way() -> None:
    """To searches, on a busy machine. Only Linux keeps a priority for each thread."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.nice(_NICENESS)


async def spread(
    pool: ThreadPoolExecutor, work: Callable[[T], R], items: Sequence[T], per_job: int
) -> list[R]:
    """Work on each item, on every core."""

    def job(start: int) -> list[R]:
        return list(map(work, items[start : start + per_job]))

    loop = asyncio.get_running_loop()
    jobs = [loop.run_in_executor(pool, job, start) for start in range(0, len(items), per_job)]
    return [result for results in await asyncio.gather(*jobs) for result in results]


def session(model: Path | bytes) -> Any:
    """An ONNX model, run on the calling thread."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class Encoder:
    """Texts run one to a call. Quantised models scale by the whole batch, so in a batch a text's
    output would depend on its neighbours, and a rebuild would not give the same answers."""

    def __init__(self, weights: Path, tokenizer: Path) -> None:
        self._session = session(weights)
        self._inputs = {given.name for given in self._session.get_inputs()}
        self._tokenizer = Tokenizer(tokenizer, _MAX_TOKENS)

    def run(self, text: str, second: str | None = None) -> NDArray[np.float32]:
        """The model's first output, for a text or a pair."""
        text = text[:_MAX_CHARACTERS]
        encoding = self._tokenizer.encode(
            text if second is None else (text, second[:_MAX_CHARACTERS])
        )
        ids = np.array([encoding.ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.array([encoding.type_ids], np.int64),
        }
        outputs = self._session.run(None, {name: inputs[name] for name in self._inputs})
        output: NDArray[np.float32] = outputs[0][0]
        return output


async def load(model: str, file: str, timeout: str) -> Encoder:
    """Once for the process. A download that outlasts the timeout goes on, for the next caller."""
    with _starting:
        loading = _loads.get((model, file))
        if loading is None or (loading.done() and loading.exception()):
            loading = _loads[model, file] = Future()
            loading.set_running_or_notify_cancel()  # so that no caller's giving up cancels it
            # A daemon, since a download can hang, and must not keep the process from ending.
            threading.Thread(target=_load, args=(model, file, loading), daemon=True).start()
    if loading.done():
        return loading.result()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(parse_duration(timeout) / SECOND):
            return await asyncio.wrap_future(loading)
    raise Unavailable(
        f"the model {model} has not arrived after {timeout}; check the network, "
        "or name a folder that holds it in mnemolog.toml"
    )


def _forget_unfinished_loads() -> None:
    """A forked child has not the threads that would finish them."""
    global _starting
    _starting = threading.Lock()
    for name in [name for name, loading in _loads.items() if not loading.done()]:
        del _loads[name]


os.register_at_fork(after_in_child=_forget_unfinished_loads)


def _load(model: str, file: str, loading: Future[Encoder]) -> None:
    try:
        paths = _fetch(model, file), _fetch(model, "tokenizer.json")
        # An exit waits for a pool. It would abort the process if a daemon were in ONNX Runtime.
        with forks.Pool(1, "mnemolog-load") as pool:
            loading.set_result(pool.submit(Encoder, *paths).result())
    except Exception as error:  # the hub, ONNX Runtime and the tokenizer share no narrower class
        reason = str(error).strip().partition("\n")[0]
        loading.set_exception(Unavailable(f"the model {model} cannot be loaded: {reason}"))


def _fetch(model: str, file: str) -> Path:
    if model.startswith((".", "~")) or Path(model).is_absolute():
        return Path(model, file).expanduser().resolve(strict=True)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    with forks.deferred():  # a child would wait for ever on the lock of an unfinished import
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        cached = try_to_load_from_cache(model, file)
    return Path(cached if isinstance(cached, str) else hf_hub_download(model, file))
