"""The two wire protocols, each through its own SDK, which retries and honours rate limits."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from types import ModuleType
from typing import Any, NamedTuple

from pydantic import BaseModel

from mnemolog.projections.models.settings import ModelSettings
from mnemolog.streams.errors import MnemologError, Unavailable
from mnemolog.streams.times import SECOND, parse_duration

_REQUEST_AT_FAULT = (400, 413, 422)


class MalformedAnswer(MnemologError):
    """The model was reached, and gave no usable answer to this request. Others may succeed."""


class Reply(NamedTuple):
    text: str
    input_tokens: int
    output_tokens: int


Send = Callable[[str, str, type[BaseModel]], Awaitable[Reply]]
"""Takes the instructions, the data and the shape of the answer."""


@asynccontextmanager
async def _openai(settings: ModelSettings) -> AsyncIterator[Send]:
    import openai

    async def send(instructions: str, data: str, answer: type[BaseModel]) -> Reply:
        schema = openai.pydantic_function_tool(answer)["function"]["parameters"]
        with _explained(openai):
            completion = await client.chat.completions.create(
                model=settings.name,
                messages=[
                    {"role": "system", "content": instructions},
                    {"role": "user", "content": data},
                ],
                response_format={
                    "type": "json_schema",
                    "json_schema": {"name": "answer", "strict": True, "schema": schema},
                },
                max_completion_tokens=settings.max_tokens,
                extra_body=dict(settings.options),
            )
            text = "".join(choice.message.content or "" for choice in completion.choices[:1])
            used = completion.usage
            return Reply(text, *((used.prompt_tokens, used.completion_tokens) if used else (0, 0)))

    with _explained(openai):
        client = openai.AsyncOpenAI(**_connection(settings))
    async with client:
        yield send


@asynccontextmanager
async def _anthropic(settings: ModelSettings) -> AsyncIterator[Send]:
    import anthropic

    async def send(instructions: str, data: str, answer: type[BaseModel]) -> Reply:
        schema = anthropic.transform_schema(answer)
        with _explained(anthropic):
            message = await client.messages.create(
                model=settings.name,
                system=instructions,
                messages=[{"role": "user", "content": data}],
                output_config={"format": {"type": "json_schema", "schema": schema}},
                max_tokens=settings.max_tokens,
                extra_body=dict(settings.options),
            )
            text = "".join(block.text for block in message.content if block.type == "text")
            used = message.usage
            cached = (used.cache_read_input_tokens or 0) + (used.cache_creation_input_tokens or 0)
            return Reply(text, used.input_tokens + cached, used.output_tokens)

    client = anthropic.AsyncAnthropic(**_connection(settings))
    async with client:
        yield send


PROTOCOLS = {"openai": _openai, "anthropic": _anthropic}


def _connection(settings: ModelSettings) -> dict[str, Any]:
    # Left to itself, an SDK would send the vendor's key from the environment to any endpoint.
    absent_key = "none" if settings.url else None
    return {
        "base_url": settings.url,
        "api_key": settings.api_key.get_secret_value() if settings.api_key else absent_key,
        "timeout": parse_duration(settings.timeout) / SECOND,
        "max_retries": settings.retries,
    }


@contextmanager
def _explained(sdk: ModuleType) -> Iterator[None]:
    """An SDK's errors may quote the request, so none of their text is kept."""
    try:
        yield
    except sdk.APIStatusError as error:
        if error.status_code in _REQUEST_AT_FAULT:
            raise MalformedAnswer(f"the model refused the request ({error.status_code})") from None
        raise Unavailable(f"the model's endpoint answered {error.status_code}") from None
    except sdk.APIConnectionError:
        raise Unavailable("the model's endpoint could not be reached in time") from None
    except (getattr(sdk, "OpenAIError", sdk.APIError), AttributeError, TypeError, ValueError):
        raise Unavailable(
            "the model could not be asked; check protocol, url and api_key under [model]"
        ) from None
