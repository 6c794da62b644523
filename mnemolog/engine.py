"""The thread and event loop on which a Memory's calls run, whoever makes them.

A loop of its own lets one implementation serve blocking and asynchronous callers, and keeps an
embedded home's worker going while the caller's loop is busy.
"""

import asyncio
import concurrent.futures
import concurrent.futures.thread
import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, TypeVar

from mnemolog.streams import forks
from mnemolog.streams.errors import MnemologError

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

T = TypeVar("T")

Opener = Callable[[], contextlib.AbstractAsyncContextManager[Any]]
"""Gives an object that has the calls as coroutine methods."""


class Engine:
    def __init__(self, opener: Opener) -> None:
        self._opener = opener
        self._closed = False
        self._state = threading.Lock()
        self._start()
        _engines.add(self)

    def _start(self) -> None:
        self._pid = os.getpid()
        self._opened: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self._closing = asyncio.Event()
        self._calls: set[asyncio.Task[Any]] = set()
        self._runner = asyncio.Runner(loop_factory=new_event_loop)
        self._loop = self._runner.get_loop()
        self._loop.set_default_executor(forks.Pool(None, "mnemolog-work"))
        self._thread = threading.Thread(target=self._run, name="mnemolog", daemon=True)
        self._thread.start()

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
        with self._state:
            was_closed, self._closed = self._closed, True
            if os.getpid() != self._pid:
                return
            if not was_closed:
                self._loop.call_soon_threadsafe(self._closing.set)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _submit(self, work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        with self._state:
            if self._closed:
                work.close()
                raise MnemologError("this Memory is closed")
            if os.getpid() != self._pid:
                self._start()  # a forked child opens the home for itself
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

    def _run(self) -> None:
        # From Python 3.12, an exiting interpreter refuses the thread that shuts the executor down.
        with contextlib.suppress(RuntimeError), self._runner:
            self._runner.run(self._serve())

    async def _serve(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            try:
                self._opened.set_result(await stack.enter_async_context(self._opener()))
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


def _in_child() -> None:
    for engine in list(_engines):
        engine._state = threading.Lock()
        # Were they collected here, the parent's sockets would leave the selector that both share.
        _inherited.append(dict(vars(engine)))


_inherited: list[object] = []
os.register_at_fork(after_in_child=_in_child)

# `atexit` would be too late: thread pools shut down before it, through this hook. Hooks run in
# reverse, so ours stops the workers while they still have their threads.
threading._register_atexit(_close_all)  # type: ignore[attr-defined]
