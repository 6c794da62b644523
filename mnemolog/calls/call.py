"""Declares a call once, as a coroutine, and serves it to blocking and asynchronous callers."""

import functools
import inspect
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from typing import (
    Any,
    ClassVar,
    Concatenate,
    Generic,
    Literal,
    ParamSpec,
    Protocol,
    TypeVar,
    cast,
    overload,
)

from pydantic import ConfigDict, ValidationError, validate_call

from mnemolog.calls.access import Access, Condition, Key, Right
from mnemolog.home import Home
from mnemolog.retention.audit import Action
from mnemolog.streams.errors import InvalidInput, explain
from mnemolog.streams.lazy import cached_property
from mnemolog.streams.pseudonyms import Pseudonyms

P = ParamSpec("P")
R = TypeVar("R")

CALLS: dict[str, "Call[..., Any]"] = {}
"""Every public call, by name."""


class Calls:
    """The base of each group of calls. Inside a call, `self` has the home and the tenant's pseudonyms,
    and its other calls are plain coroutines."""

    _style: ClassVar[Literal["direct", "remote", "blocking", "awaited"]] = "direct"
    _home: Home
    _pseudonyms: Pseudonyms
    _caller: str

    async def _note(self, action: Action, subject: str, *, whole_home: bool = False) -> None:
        tenant = "" if whole_home else self._pseudonyms.tenant
        await self._home.audit.note(action, self._caller, tenant, [subject])


class _Blocking(Protocol):
    def __enter__(self) -> object: ...


class Call(Generic[P, R]):
    def __init__(self, function: Callable[..., Coroutine[Any, Any, R]], access: Access) -> None:
        self.function = function
        self.access = access
        self.name = name = function.__name__
        CALLS[name] = self

        @functools.wraps(function)
        async def direct(calls: Calls, /, *args: Any, **kwargs: Any) -> R:
            with explained(name, function):
                return await self._validated(calls, *args, **kwargs)

        @functools.wraps(function)
        async def remote(calls: Any, /, *args: Any, **kwargs: Any) -> Any:
            return await calls._send(self, args, kwargs)

        @functools.wraps(function)
        def blocking(memory: Any, /, *args: Any, **kwargs: Any) -> Any:
            return memory._engine.wait(memory._engine.call(name, args, kwargs))

        @functools.wraps(function)
        async def awaited(memory: Any, /, *args: Any, **kwargs: Any) -> Any:
            return await memory._engine.relay(memory._engine.call(name, args, kwargs))

        self.direct = direct
        self._by_style = {
            "direct": direct,
            "remote": remote,
            "blocking": blocking,
            "awaited": awaited,
        }

    @cached_property
    def _validated(self) -> Callable[..., Coroutine[Any, Any, R]]:
        return _validating(self.function)

    @overload
    def __get__(self, instance: _Blocking, owner: type[Calls]) -> Callable[P, R]: ...
    @overload
    def __get__(
        self, instance: Calls | None, owner: type[Calls]
    ) -> Callable[P, Coroutine[Any, Any, R]]: ...
    def __get__(self, instance: Any, owner: type[Calls]) -> Any:
        return self._by_style[owner._style].__get__(instance, owner)


def call(
    right: Right, *, key: Key, also: Sequence[Condition] = ()
) -> Callable[[Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]], Call[P, R]]:
    """Make a coroutine method part of Memory and AsyncMemory. Its annotations check its arguments."""
    return lambda function: Call(function, Access(right, key, also))


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Check the arguments of a coroutine or a generator that is not a call, as a call's are."""
    validated = functools.cache(lambda: _validating(function))
    name = function.__name__.strip("_")

    @functools.wraps(function)
    def checking(*args: P.args, **kwargs: P.kwargs) -> Any:
        with explained(name, function):
            return validated()(*args, **kwargs)

    @functools.wraps(function)
    async def awaiting(*args: P.args, **kwargs: P.kwargs) -> Any:
        with explained(name, function):
            return await checking(*args, **kwargs)

    return cast(Callable[P, R], awaiting if inspect.iscoroutinefunction(function) else checking)


def _validating(function: Callable[P, R]) -> Callable[P, R]:
    return validate_call(config=ConfigDict(arbitrary_types_allowed=True))(function)


@contextmanager
def explained(name: str, function: Callable[..., object] | None = None) -> Iterator[None]:
    """Turn a refusal of arguments into our own error."""
    try:
        yield
    except ValidationError as error:
        code = function.__code__ if function else None
        positional = code.co_varnames[: code.co_argcount] if code else ()
        raise InvalidInput(f"{name}: {explain(error, positional)}") from None
