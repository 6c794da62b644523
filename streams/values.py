"""What names and JSON values may hold, so that they come back exactly as they went in."""

import math
from typing import Annotated, Any

import pydantic_core
from pydantic import BeforeValidator, StringConstraints

from mnemolog.streams.errors import InvalidInput

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100
MAX_NAME_LENGTH = 1024


def _whole_number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


Name = Annotated[
    str,
    StringConstraints(min_length=1, max_length=MAX_NAME_LENGTH),
    BeforeValidator(_whole_number_as_text),
]
"""A user, agent, thread, task, tenant or id: any text that is not empty, matched exactly."""

Text = Annotated[str, StringConstraints(max_length=MAX_BYTES)]


def parse_json(raw: bytes | str) -> Any:
    """Parse JSON from outside. Unlike orjson, this parser never rounds a long integer."""
    if isinstance(raw, bytes):
        raw = raw.removeprefix(b"\xef\xbb\xbf")
    try:
        return pydantic_core.from_json(raw, allow_inf_nan=False, cache_strings=False)
    except (ValueError, TypeError) as error:
        raise InvalidInput(f"not valid JSON: {error}") from None


def check_json(value: object, path: str, depth: int = 0) -> None:
    """Refuse what JSON would lose or alter, naming where it is."""
    if value is None or isinstance(value, bool):
        return
    if isinstance(value, str):
        _check_text(value, path)
    elif isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise InvalidInput(f"{path} does not fit in 64 bits; send it as text")
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise InvalidInput(f"{path} is not a finite number")
    elif depth >= MAX_DEPTH:
        raise InvalidInput(f"{path[:80]}… is nested more than {MAX_DEPTH} levels deep")
    elif isinstance(value, dict):
        for key, item in value.items():
            if type(key) is not str:
                raise InvalidInput(f"{path} has a key that is not text")
            _check_text(key, path)
            check_json(item, f"{path}.{key[:40]}", depth + 1)
    elif type(value) is tuple or isinstance(value, list):
        for index, item in enumerate(value):
            check_json(item, f"{path}[{index}]", depth + 1)
    else:
        raise InvalidInput(f"{path} is a {type(value).__name__}, which JSON cannot hold")


def _check_text(text: str, path: str) -> None:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InvalidInput(f"{path} holds half of a surrogate pair") from None
