"""The thread and event loop on which a Memory's calls run, whoever makes them.

A loop of its own lets one implementation serve blocking and asynchronous callers, and keeps an
embedded home's worker going while the caller's loop is busy.
"""

import asyncio
import concurrent.futures
import concurrent.futures.thread
import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, TypeVar

from mnemolog.streams.errors import MnemologError

T = TypeVar("T")

Opener = Callable[[], contextlib.AbstractAsyncContextManager[Any]]
"""Gives an object that has the calls as coroutine methods."""


class Engine:
    def __init__(self, opener: Opener) -> None:
        self._pid = os.getpid()
        self._opened: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self._closing = asyncio.Event()
        self._closed = False
        self._state = threading.Lock()
        self._calls: set[asyncio.Task[Any]] = set()
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._thread = threading.Thread(
            target=self._run, args=[opener], name="mnemolog", daemon=True
        )
        self._thread.start()
        _engines.add(self)

    @property
    def opened(self) -> Any:
        """The backend if it is open by now, or None."""
        succeeded = self._opened.done() and not self._opened.exception()
        return self._opened.result() if succeeded else None

    async def backend(self) -> Any:
        if self._opened.done():
            return self._opened.result()
        return await asyncio.shield(asyncio.wrap_future(self._opened))

    async def call(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return await getattr(await self.backend(), name)(*args, **kwargs)

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Run on the engine's loop, and block until done."""
        future = self._submit(work)
        try:
            return future.result()
        finally:
            future.cancel()  # in case of KeyboardInterrupt

    async def relay(self, work: Coroutine[Any, Any, T]) -> T:
        """Run on the engine's loop, from another."""
        return await asyncio.wrap_future(self._submit(work))

    def close(self) -> None:
        if os.getpid() != self._pid:
            return
        with self._state:
            if not self._closed:
                self._closed = True
                self._loop.call_soon_threadsafe(self._closing.set)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _submit(self, work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        if os.getpid() != self._pid:
            work.close()
            raise MnemologError("a Memory cannot cross a fork; open one in each process")
        with self._state:
            if self._closed:
                work.close()
                raise MnemologError("this Memory is closed")
            return asyncio.run_coroutine_threadsafe(self._tracked(work), self._loop)

    async def _tracked(self, work: Coroutine[Any, Any, T]) -> T:
        task = asyncio.current_task()
        assert task is not None
        self._calls.add(task)
        try:
            return await work
        except asyncio.CancelledError:
            if self._closing.is_set():
                raise MnemologError("this Memory was closed during the call") from None
            raise
        finally:
            self._calls.discard(task)

    def _run(self, opener: Opener) -> None:
        # From Python 3.12, an exiting interpreter refuses the thread that shuts the executor down.
        with contextlib.suppress(RuntimeError), self._runner:
            self._runner.run(self._serve(opener))

    async def _serve(self, opener: Opener) -> None:
        async with contextlib.AsyncExitStack() as stack:
            try:
                self._opened.set_result(await stack.enter_async_context(opener()))
            except Exception as error:  # raised again by every call
                self._opened.set_exception(error)
            await self._closing.wait()
            for task in self._calls:
                task.cancel()
            await asyncio.gather(*self._calls, return_exceptions=True)


_engines: "weakref.WeakSet[Engine]" = weakref.WeakSet()


def _close_all() -> None:
    for engine in list(_engines):
        engine.close()


# `atexit` would be too late: thread pools shut down before it, through this hook. Hooks run in
# reverse, so ours stops the workers while they still have their threads.
threading._register_atexit(_close_all)  # type: ignore[attr-defined]
