"""Turns the messages that are new in a checkpoint into events."""

import hashlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import pydantic_core
from cachetools import LRUCache
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langgraph.checkpoint.base import PendingWrite

from mnemolog.streams.events import Event

_ROLES = {"human": "user", "ai": "assistant", "system": "system"}
_REMEMBERED_CHECKPOINTS = 4096

_Named = list[tuple[str, BaseMessage]]


class Recorder:
    """Remembers, in hashes, which messages recent checkpoints had. Where it has forgotten, it
    offers them all again, and their ids keep each from becoming a second event."""

    def __init__(self, channel: str) -> None:
        self.channel = channel
        self._had: LRUCache[str, frozenset[int]] = LRUCache(_REMEMBERED_CHECKPOINTS)
        self._lock = threading.Lock()

    def unrecorded(self, parent: str | None, values: Mapping[str, Any]) -> _Named:
        with self._lock:
            had = self._had.get(parent or "", frozenset())
        value = values.get(self.channel, [])
        messages = _named(getattr(value, "value", value), "")  # a delta channel wraps its snapshots
        return [(id, message) for id, message in messages if hash(id) not in had]

    def written(self, writes: Sequence[PendingWrite]) -> _Named:
        return [
            named
            for task, channel, value in writes
            if channel == self.channel
            for named in _named(value, task)
        ]

    def note(self, checkpoint: str, parent: str | None, messages: _Named) -> None:
        with self._lock:
            had = self._had.pop(parent or "", frozenset[int]())
            self._had[checkpoint] = had | {hash(id) for id, _ in messages}

    def to_events(
        self, messages: _Named, thread: str, user_id: str | None, agent: str | None
    ) -> list[Event]:
        """Dated now, so that an erasure which overtakes them on their way covers them."""
        now = datetime.now(UTC)
        return [
            Event(**fields, time=now, thread=thread, user=user_id, agent=agent)
            for id, message in messages
            for fields in _fields(id, message)
        ]


def _named(value: Any, salt: str) -> _Named:
    """A message without an id is named by its place and its content."""
    named = []
    for index, one in enumerate(value if isinstance(value, list) else [value]):
        try:
            (message,) = convert_to_messages([one])
        except (ValueError, NotImplementedError):
            continue  # a graph may keep anything in the channel, and its checkpoint must be saved
        id = message.id or _digest(f"{salt} {index} {message.type} {message.content!r}")
        named.append((id, message))
    return named


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).hexdigest()


def _fields(id: str, message: BaseMessage) -> Iterator[dict[str, Any]]:
    if isinstance(message, ToolMessage):
        data = {"call_id": message.tool_call_id, "result": _plain(message.content)}
        data |= {"tool": message.name} if message.name else {}
        data |= {"error": True} if message.status == "error" else {}
        yield {"id": id, "type": "tool_result", "data": data}
        return
    role = "assistant" if isinstance(message, AIMessage) else _ROLES.get(message.type)
    if role and (text := str(message.text)):
        yield {"id": id, "role": role, "name": message.name, "text": text}
    for index, call in enumerate(message.tool_calls if isinstance(message, AIMessage) else ()):
        data = {"tool": call["name"], "call_id": call["id"], "arguments": _plain(call["args"])}
        yield {"id": f"{id}/{index}", "type": "tool_call", "data": data}


def _plain(value: object) -> Any:
    return pydantic_core.to_jsonable_python(
        value, fallback=str, bytes_mode="base64", inf_nan_mode="strings"
    )
