"""The options of Anthropic's `clear_tool_uses_20250919`, in its own shape."""

from typing import Annotated, Literal

from pydantic import Field

from mnemolog.streams.sections import Section

_Count = Annotated[int, Field(ge=0)]


class Trigger(Section):
    type: Literal["input_tokens", "tool_uses"]
    value: _Count


class Keep(Section):
    type: Literal["tool_uses"] = "tool_uses"
    value: _Count


class AtLeast(Section):
    type: Literal["input_tokens"] = "input_tokens"
    value: _Count


class Clearing(Section):
    type: Literal["clear_tool_uses_20250919"] = "clear_tool_uses_20250919"
    trigger: Trigger = Trigger(type="input_tokens", value=100_000)
    keep: Keep = Keep(value=3)
    clear_at_least: AtLeast | None = None
    exclude_tools: list[str] | None = None
    clear_tool_inputs: bool | list[str] | None = None

    def clears_inputs_of(self, tool: str) -> bool:
        inputs = self.clear_tool_inputs
        return tool in inputs if isinstance(inputs, list) else bool(inputs)
