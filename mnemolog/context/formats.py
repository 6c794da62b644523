"""Steps as the `messages` of OpenAI's Chat Completions and of Anthropic's Messages."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from mnemolog.context.steps import Step, as_text, safe_name

Message = dict[str, Any]

_DATA_URL = re.compile(r"data:([^;,]+);base64,(.*)", re.DOTALL)
_OPENING = "[The conversation begins.]"


def for_openai(steps: Sequence[Step]) -> list[Message]:
    return [message for step in steps for message in _openai(step)]


def for_anthropic(steps: Sequence[Step]) -> list[Message]:
    """Roles alternate from `user`. There is no system role, so its text goes in as the user's."""
    messages: list[Message] = []
    for role, blocks in (turn for step in steps for turn in _anthropic(step)):
        if not messages and role != "user":
            messages.append({"role": "user", "content": [_text(_OPENING)]})
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        else:
            messages.append({"role": role, "content": blocks})
    return messages


def _openai(step: Step) -> Iterator[Message]:
    message: Message = {"role": step.role, "content": step.text or None}
    if step.name and safe_name(step.name) == step.name:
        message["name"] = step.name
    if step.images:
        images = [{"type": "image_url", "image_url": {"url": url}} for url in step.images]
        message["content"] = [*_texts(step), *images]
    if step.uses:
        message["tool_calls"] = [
            {
                "id": use.id,
                "type": "function",
                "function": {"name": safe_name(use.tool), "arguments": as_text(use.arguments)},
            }
            for use in step.uses
        ]
    yield message
    for use in step.uses:
        yield {"role": "tool", "tool_call_id": use.id, "content": use.result}


def _anthropic(step: Step) -> Iterator[tuple[str, list[Message]]]:
    calls = [
        {"type": "tool_use", "id": use.id, "name": safe_name(use.tool), "input": use.arguments}
        for use in step.uses
    ]
    role = "assistant" if step.role == "assistant" else "user"
    yield role, [*_texts(step), *map(_image, step.images), *calls]
    results = [
        {"type": "tool_result", "tool_use_id": use.id, "content": use.result}
        | ({"is_error": True} if use.failed else {})
        for use in step.uses
    ]
    if results:
        yield "user", results


def _texts(step: Step) -> list[Message]:
    return [_text(step.text)] if step.text else []


def _text(text: str) -> Message:
    return {"type": "text", "text": text}


def _image(url: str) -> Message:
    if held := _DATA_URL.fullmatch(url):
        source = {"type": "base64", "media_type": held[1], "data": held[2]}
        return {"type": "image", "source": source}
    return {"type": "image", "source": {"type": "url", "url": url}}
