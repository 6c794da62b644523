"""What the providers demand of a list of messages."""

import json
import re

from anthropic.types import MessageParam
from openai.types.chat import ChatCompletionMessageParam
from pydantic import TypeAdapter

_SHAPES = {
    "openai": TypeAdapter(ChatCompletionMessageParam),
    "anthropic": TypeAdapter(MessageParam),
}


def check_prompt(messages, format):
    waiting, ids = [], []
    for index, message in enumerate(messages):
        checked = _SHAPES[format].validate_python(message)
        for part in (checked.get("content"), checked.get("tool_calls")):
            list(part or ())  # the SDKs' iterables are checked as they are read
        if format == "openai":
            answers = [message["tool_call_id"]] if message["role"] == "tool" else []
            calls = [call["id"] for call in message.get("tool_calls", ())]
            assert answers or not waiting
            assert answers or calls or message["content"]
        else:
            blocks = message["content"]
            answers = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
            assert message["role"] == ("user", "assistant")[index % 2]
            assert answers == waiting
            assert all(block["type"] == "tool_result" for block in blocks[: len(answers)])
            assert blocks
            assert all(block.get("text", "x").strip() for block in blocks)
        assert answers == waiting[: len(answers)]
        waiting = waiting[len(answers) :] + calls
        ids += calls
    assert not waiting
    assert len(set(ids)) == len(ids)
    assert all(re.fullmatch(r"[\w-]{1,40}", id, re.ASCII) for id in ids)


def text_of(context):
    return json.dumps(context.messages, ensure_ascii=False)
