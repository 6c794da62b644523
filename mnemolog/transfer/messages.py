"""OpenAI and Anthropic messages as the fields of events, which have no ids yet."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from mnemolog.context.notes import MEMORY, RULES
from mnemolog.streams.errors import InvalidInput
from mnemolog.streams.values import check_json, parse_json

Fields = dict[str, Any]

_ROLES = {"developer": "system", "human": "user", "ai": "assistant", "function": "tool"}
_TEXTS = ("text", "input_text", "output_text", "refusal")
_REASONING = ("thinking", "redacted_thinking", "reasoning")
_TIMES = ("time", "timestamp", "created_at")
_ITEMS = ("function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output")


def is_message(value: Mapping[str, Any]) -> bool:
    said = not value.keys().isdisjoint(("content", "tool_calls", "function_call"))
    return ("role" in value and said) or (value.get("type") in _ITEMS and "call_id" in value)


def to_fields(messages: Iterable[object]) -> list[Fields]:
    """A message's text comes before its tool calls, and calls made together stay side by side."""
    events: list[Fields] = []
    for index, given in enumerate(messages):
        try:
            message = _plain(given, "a message")
            own = list(_events(message))
        except InvalidInput as error:
            raise InvalidInput(f"message {index}: {error}") from None
        time = next((message[name] for name in _TIMES if name in message), None)
        # A provider's id is on its response, and gone when the caller repeats it as a message.
        id = None if "type" in message else message.get("id")
        for part, event in enumerate(own):
            if time is not None:
                event["time"] = time
            if id is not None:
                event["id"] = f"{id}.{part}" if part else id
        events += own
    return events


def pair_tools(events: Iterable[Fields], earlier: Iterable[Fields] = ()) -> None:
    """Give each call and its result both the tool's name and a call id. Formats omit either."""
    calls: list[Fields] = [event["data"] for event in earlier if event["type"] == "tool_call"]
    for event in events:
        data = event.get("data", {})
        if event["type"] == "tool_call":
            data.setdefault("call_id", f"call_{event['id']}")
            calls.append(data)
        elif event["type"] == "tool_result":
            known = "call_id" if "call_id" in data else "tool"
            call = next((c for c in reversed(calls) if c.get(known) == data.get(known)), {})
            data.update({name: call[name] for name in ("tool", "call_id") if name in call})


def _events(message: Fields) -> Iterator[Fields]:
    kind = message.get("type")
    if kind in _REASONING:
        return
    if "role" not in message and isinstance(kind, str) and kind != "message":
        yield _item(kind, message)
        return
    role = str(message.get("role")).strip().lower()
    role = _ROLES.get(role, role)
    if role == "tool":
        content = message.get("content")
        yield _result(message.get("tool_call_id"), content, tool=message.get("name"))
        return
    if role not in ("user", "assistant", "system"):
        raise InvalidInput("role: must be user, assistant, system, developer, tool or function")
    # Only an assistant's turn can be without content, and `text` would be lost without a word.
    if "content" not in message and (role != "assistant" or message.keys() & {"text", "parts"}):
        raise InvalidInput("content: missing")
    speaker = {"type": "message", "role": role, **_present(name=message.get("name"))}
    yield from _content(speaker, message.get("content") or message.get("refusal") or [])
    calls = _listed(message.get("tool_calls", []), "tool_calls")
    if "function_call" in message:
        calls.append({"function": message["function_call"]})
    for given in calls:
        call = _plain(given, "a tool call")
        tool = _plain(call.get("function") or call.get("custom") or call, "a tool call's function")
        yield _call(call.get("id"), tool.get("name"), tool.get("arguments", tool.get("input")))


def _item(kind: str, item: Fields) -> Fields:
    """An item of OpenAI's Responses API that is not a message."""
    if kind.endswith("_call_output"):
        return _result(item.get("call_id"), item.get("output"))
    if kind.endswith("_call"):
        arguments = item.get("arguments", item.get("input", item.get("action")))
        return _call(item.get("call_id", item.get("id")), item.get("name", kind), arguments)
    raise InvalidInput("role: missing")


def _content(speaker: Fields, content: object) -> Iterator[Fields]:
    texts: list[str] = []
    parts: list[Fields] = []

    def said() -> Iterator[Fields]:
        if texts or parts:
            data = {"parts": parts.copy()} if parts else None
            yield speaker | _present(text="\n".join(texts) or None, data=data)
        texts.clear()
        parts.clear()

    for block in _blocks(content):
        kind = str(block.get("type"))
        if (text := _text(block)) is not None:
            texts += [text] if text and not _is_recalled(text) else []
        elif kind.endswith("tool_use"):
            yield from said()
            yield _call(block.get("id"), block.get("name"), block.get("input"))
        elif kind.endswith("tool_result"):
            yield from said()
            failed = block.get("is_error") is True or None
            yield _result(block.get("tool_use_id"), block.get("content"), error=failed)
        elif kind not in _REASONING:
            parts.append(block)
    yield from said()


def _is_recalled(text: str) -> bool:
    """Stored as a message, what `context` recalled would outlive the erasure of its sources."""
    frames = (template.split("{}") for template in (MEMORY, RULES))
    return any(text.startswith(start) and text.endswith(end) for start, end in frames)


def _blocks(content: object) -> list[Fields]:
    blocks = []
    for given in [content] if isinstance(content, str) else _listed(content, "content"):
        block = {"type": "text", "text": given} if isinstance(given, str) else given
        # Callers move this mark from one request to the next.
        blocks.append({k: v for k, v in _plain(block, "content").items() if k != "cache_control"})
    return blocks


def _text(block: Fields) -> str | None:
    text = block.get("text", block.get("refusal"))
    return text if isinstance(text, str) and block.get("type", "text") in _TEXTS else None


def _call(call_id: object, tool: object, arguments: object) -> Fields:
    if isinstance(arguments, str):
        try:
            check_json(parsed := parse_json(arguments or "{}"), "arguments")
            arguments = parsed if isinstance(parsed, dict) else arguments
        except InvalidInput:
            pass  # models do write broken JSON, and that is what happened
    data = _present(
        tool=tool or None, call_id=call_id, arguments={} if arguments is None else arguments
    )
    return {"type": "tool_call", "data": data}


def _result(call_id: object, result: object, **more: object) -> Fields:
    if isinstance(result, list) and result and all(map(_is_block, result)):
        blocks = _blocks(result)
        texts = [text for block in blocks if (text := _text(block)) is not None]
        result = "\n".join(texts) if len(texts) == len(blocks) else blocks
    elif isinstance(result, BaseModel):
        result = _plain(result, "content")
    data = _present(call_id=call_id, result="" if result is None else result, **more)
    return {"type": "tool_result", "data": data}


def _is_block(value: object) -> bool:
    return isinstance(value, BaseModel) or (isinstance(value, Mapping) and "type" in value)


def _plain(value: object, what: str) -> Fields:
    """The SDKs' own objects are taken as they come."""
    if isinstance(value, BaseModel):
        value = value.model_dump(mode="json", exclude_none=True)
    if not isinstance(value, Mapping):
        raise InvalidInput(f"{what} must be a JSON object, not {type(value).__name__}")
    return {str(name).strip().lower(): item for name, item in value.items() if item is not None}


def _listed(value: object, name: str) -> list[object]:
    if not isinstance(value, list | tuple):
        raise InvalidInput(f"{name}: must be a list, not {type(value).__name__}")
    return list(value)


def _present(**fields: object) -> Fields:
    return {name: value for name, value in fields.items() if value is not None}
