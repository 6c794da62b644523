"""A thread's events as steps, the units that a prompt keeps or leaves out whole.

Tool calls that were made together are one step with their results, so neither can lose the other.
"""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import orjson

from mnemolog.context.notes import element
from mnemolog.streams.events import Event

_NO_RESULT = "[No result was recorded.]"
_LONGEST_NAME = 64
_LONGEST_CALL_ID = 40
_UNSAFE = re.compile(r"[^a-zA-Z0-9_-]")


@dataclass(eq=False)
class Use:
    """A tool call and its result."""

    id: str
    """Unique in the thread, and in the alphabet that providers accept."""
    tool: str
    arguments: dict[str, Any]
    event_id: str
    """The result's, or while there is none the call's."""
    result: str = _NO_RESULT
    failed: bool = False
    cleared: bool = False


@dataclass(eq=False)
class Step:
    role: str
    text: str = ""
    sources: list[str] = field(default_factory=list)
    type: str = "note"
    """The type of its first event."""
    name: str | None = None
    images: list[str] = field(default_factory=list)
    """As URLs, which may hold the data."""
    uses: list[Use] = field(default_factory=list)


def to_steps(events: Iterable[Event]) -> list[Step]:
    steps: list[Step] = []
    waiting: list[tuple[Event, Step, Use]] = []
    taken: set[str] = set()
    speaking: Step | None = None  # the assistant's step, until something answers it
    for event in events:
        data = event.data
        if event.type == "tool_call":
            if speaking is None:
                steps.append(speaking := Step("assistant", type=event.type))
            use = Use(_call_id(event, taken), data["tool"], _arguments(data), event.id)
            speaking.uses.append(use)
            speaking.sources.append(event.id)
            waiting.append((event, speaking, use))
        elif event.type == "tool_result":
            speaking = None
            if answered := _answered(event, waiting):
                waiting.remove(answered)
                (_, step, use), failed = answered, bool(data.get("error"))
                use.result, use.failed, use.event_id = _result(data), failed, event.id
                step.sources.append(event.id)
            else:  # its call has expired or was never recorded
                text = element("tool_result", _result(data), tool=data.get("tool"))
                steps.append(Step("user", text, [event.id], event.type))
        elif event.type == "handoff":
            speaking = None
            text = element("handoff", event.text or "", **{"from": event.agent, "to": data["to"]})
            steps.append(Step("user", text, [event.id], event.type))
        elif event.type == "message" and (said := _said(event)):
            steps.append(said)
            speaking = said if said.role == "assistant" else None
    return steps


def safe_name(name: str) -> str:
    return _UNSAFE.sub("_", name)[:_LONGEST_NAME] or "_"


def as_text(value: object) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _said(event: Event) -> Step | None:
    step = Step(event.role or "user", sources=[event.id], type=event.type, name=event.name)
    texts = [event.text or ""]
    parts = event.data.get("parts")
    for part in parts if isinstance(parts, list) else ():
        if step.role == "user" and (url := _image_url(part)):
            step.images.append(url)
        else:
            texts.append("[An attachment is left out.]")
    if event.text is None and not parts:
        texts.append(as_text(event.data))
    step.text = "\n".join(text for text in texts if text.strip())
    return step if step.text or step.images else None


def _image_url(part: object) -> str | None:
    match part:
        case {"image_url": {"url": str(url)}} | {"image_url": str(url)}:
            return url
        case {"type": "image", "source": {"url": str(url)}}:
            return url
        case {"type": "image", "source": {"media_type": str(kind), "data": str(data)}}:
            return f"data:{kind};base64,{data}"
    return None


def _answered(
    result: Event, waiting: list[tuple[Event, Step, Use]]
) -> tuple[Event, Step, Use] | None:
    """The first call that fits in the latest step that has one, since agents do reuse ids."""
    by = "call_id" if result.data.get("call_id") is not None else "tool"
    fitting = [one for one in waiting if one[0].data.get(by) == result.data.get(by)]
    return next((one for one in fitting if one[1] is fitting[-1][1]), None)


def _call_id(call: Event, taken: set[str]) -> str:
    given = safe_name(str(call.data.get("call_id") or f"call_{call.id}"))[:_LONGEST_CALL_ID]
    others = (f"{given[:-10] or given}_{number}" for number in itertools.count(len(taken)))
    id = next(id for id in itertools.chain([given], others) if id not in taken)
    taken.add(id)
    return id


def _arguments(data: dict[str, Any]) -> dict[str, Any]:
    given = data.get("arguments")
    if isinstance(given, str):
        try:
            given = orjson.loads(given)
        except orjson.JSONDecodeError:
            return {"input": given}
    return given if isinstance(given, dict) else {} if given is None else {"input": given}


def _result(data: dict[str, Any]) -> str:
    parts = [data.get("result"), None if isinstance(data.get("error"), bool) else data.get("error")]
    return "\n".join(as_text(part) for part in parts if part not in (None, ""))
