"""How calls cross HTTP. The server, the client and the OpenAPI description all read it from here."""

import base64
import contextlib
import inspect
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import IO, Annotated, Any, NewType, NotRequired, get_args, get_origin, get_type_hints

import orjson
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from mnemolog.calls.access import Access
from mnemolog.calls.call import CALLS, Call, explained
from mnemolog.calls.replay import ReplayCalls
from mnemolog.calls.tables import TableCalls
from mnemolog.streams import errors
from mnemolog.streams.errors import (
    Forbidden,
    InvalidInput,
    MnemologError,
    TooFrequent,
    TooLarge,
    Unauthorized,
    refuse_unknown,
)
from mnemolog.streams.events import Event
from mnemolog.streams.lazy import cached_property
from mnemolog.streams.values import check_json, mended, parse_json

PAGE_EVENTS = 1000
ARROW = "application/vnd.apache.arrow.stream"

STATUSES: dict[type[MnemologError], int] = {
    MnemologError: 400,
    InvalidInput: 400,
    Unauthorized: 401,
    Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Incompatible: 409,
    TooLarge: 413,
    errors.Behind: 425,
    TooFrequent: 429,
    errors.Unavailable: 503,
    errors.UnknownOutcome: 503,
}

_BYTES = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
_REQUIRED = inspect.Parameter.empty
_LOCAL = (os.PathLike, IO, io.IOBase, Callable)


@dataclass(frozen=True, slots=True)
class Failure:
    """`error` names the Python exception."""

    error: str
    message: str


@dataclass(frozen=True, slots=True)
class EventPage:
    """Pass `cursor` as `after` to go on. `cursors` has the one that follows each event."""

    events: list[Event]
    cursors: list[str]
    cursor: str
    more: bool


@dataclass(frozen=True, slots=True)
class RowPage:
    """Pass `cursor` as `after` to go on. It is null after the last page."""

    rows: list[dict[str, Any]]
    cursor: str | None


class Operation:
    """A call's arguments and result as JSON, worked out from its annotations."""

    def __init__(self, name: str, access: Access, function: Callable[..., Any]) -> None:
        self.name, self.access, self.right = name, access, access.right
        self.description = inspect.getdoc(function) or ""
        self.signature = inspect.signature(function)
        self.defaults = {
            parameter.name: parameter.default
            for parameter in list(self.signature.parameters.values())[1:]
        }
        hints = get_type_hints(function, include_extras=True)
        self.returns = hints.get("return", Any)
        self.local = {name for name in self.defaults if _mentions(hints.get(name), *_LOCAL)}
        """Files and callbacks. They mean something only in the caller's process."""
        self.parameters = {
            name: hints.get(name, Any) for name in self.defaults if name not in self.local
        }
        self.travels = all(self.defaults[name] is not _REQUIRED for name in self.local)

    @property
    def query(self) -> tuple[str, ...]:
        """What its URL may carry. A list can be read in pages."""
        if self.returns is EventPage:
            return "tenant", "limit"
        paged = get_origin(self.returns) is list and self.right != "write"
        return ("tenant", "limit", "offset") if paged else ("tenant",)

    @cached_property
    def arguments(self) -> TypeAdapter[dict[str, Any]]:
        fields = {name: _field(own, self.defaults[name]) for name, own in self.parameters.items()}
        title = self.name.title().replace("_", "") + "Arguments"
        shape = TypedDict(title, fields)  # type: ignore[misc]
        return TypeAdapter(with_config(_BYTES | ConfigDict(extra="forbid"))(shape))  # type: ignore[arg-type]

    @cached_property
    def result(self) -> TypeAdapter[Any]:
        # Pydantic takes no configuration for a bare dataclass, but does for an alias of one.
        return TypeAdapter(NewType("Result", self.returns), config=_BYTES)  # type: ignore[arg-type]

    def dump(self, arguments: Mapping[str, Any]) -> bytes:
        """Where no type says how a value is to be read back, it must be plain JSON already."""
        given = _with_whole_query(arguments)
        for name, value in arguments.items():
            annotation = self.parameters[name]
            if _mentions(annotation, Any) and not _mentions(annotation, Event):
                given[name] = _without_models(value) if _mentions(annotation, BaseModel) else value
                check_json(given[name], name)
        try:
            return to_json(given)
        except TypeError:
            raise InvalidInput(f"{self.name}: an argument cannot be sent as JSON") from None

    def parse(self, body: bytes) -> dict[str, Any]:
        """The arguments that were given, and no defaults: a null may differ from an absence."""
        body = body.removeprefix(b"\xef\xbb\xbf").strip() or b"{}"
        if "query" in self.parameters and rb"\ud" in body.lower():
            with contextlib.suppress(ValueError, AttributeError, RecursionError):  # explained below
                body = json.dumps(_with_whole_query(json.loads(body))).encode()
        given = parse_json(body)
        if not isinstance(given, dict):
            raise InvalidInput(f"{self.name}: the body must be a JSON object of arguments")
        if given and not self.parameters:
            raise InvalidInput(f"{self.name} takes no arguments")
        refuse_unknown("argument", given, self.parameters)
        with explained(self.name):
            return self.arguments.validate_json(body)


@cache
def operation_of(call: Call[..., Any]) -> Operation:
    return Operation(call.name, call.access, call.function)


@cache
def replay_operation() -> Operation:
    operation = Operation("replay", Access("read", "user"), ReplayCalls._replay)
    operation.returns = EventPage
    operation.description = (
        "Events in the order recorded, a page at a time.\n\n"
        "With `Accept: application/x-ndjson` they are streamed, and `follow` waits for more."
    )
    return operation


@cache
def table_operation() -> Operation:
    operation = Operation("table", Access("read", "user"), TableCalls._table)
    operation.returns = RowPage
    operation.description = (
        f"A table's rows, a page at a time.\n\nWith `Accept: {ARROW}` the answer is the whole "
        "table as an Arrow stream; or with `after`, one page and its cursor in `X-Cursor`."
    )
    return operation


def operations() -> dict[str, Operation]:
    """The route table: each is served at /v1/<name>."""
    known = [*map(operation_of, CALLS.values()), replay_operation(), table_operation()]
    return {operation.name: operation for operation in known if operation.travels}


def to_json(value: object) -> bytes:
    return orjson.dumps(value, _plain, orjson.OPT_SERIALIZE_NUMPY)


def to_ipc(rows: pa.Table) -> bytes:
    with pa.ipc.new_stream(sink := io.BytesIO(), rows.schema) as stream:
        stream.write_table(rows)
    return sink.getvalue()


def to_failure(error: MnemologError) -> tuple[int, Failure]:
    status = next(STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES)
    return status, Failure(type(error).__name__, str(error))


def to_error(status: int, failure: Failure) -> MnemologError:
    """An error that is newer than this release becomes the one that its status stands for."""
    nearest = next((kind for kind, own in STATUSES.items() if own == status), MnemologError)
    kinds = (kind for kind in _family(MnemologError) if kind.__name__ == failure.error)
    return next(kinds, nearest)(failure.message)


def _family(kind: type[MnemologError]) -> Iterator[type[MnemologError]]:
    yield kind
    for child in kind.__subclasses__():
        yield from _family(child)


def _mentions(annotation: Any, *kinds: Any) -> bool:
    own = get_origin(annotation) or annotation
    if isinstance(own, type) and issubclass(own, kinds):
        return True
    return any(_mentions(argument, *kinds) for argument in get_args(annotation))


def _with_whole_query(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Our JSON libraries refuse half of a surrogate pair, which a query may hold."""
    return {name: mended(value) if name == "query" else value for name, value in arguments.items()}


def _without_models(value: object) -> object:
    """An SDK's objects as the JSON that they stand for."""
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    if isinstance(value, Mapping):
        return {key: _without_models(item) for key, item in value.items()}
    return list(map(_without_models, value)) if isinstance(value, list | tuple) else value


def _field(annotation: Any, default: Any) -> Any:
    if default is _REQUIRED:
        return annotation
    if isinstance(default, str | int | float):
        annotation = Annotated[annotation, Field(json_schema_extra={"default": default})]
    return NotRequired[annotation]


def _plain(value: object) -> object:
    if isinstance(value, Event):
        return value.to_dict()
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError
