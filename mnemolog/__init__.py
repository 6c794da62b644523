"""Event-sourced memory for fleets of AI agents.

The names below are the public API. Everything else in the package may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from mnemolog.server.errors import Forbidden, Unauthorized
from mnemolog.streams.errors import (
    Behind,
    Conflict,
    Incompatible,
    InvalidInput,
    MnemologError,
    NotFound,
    Unavailable,
    UnknownOutcome,
)

if TYPE_CHECKING:
    from mnemolog.memory import AsyncMemory, Memory
    from mnemolog.streams.events import Event

__all__ = [
    "AsyncMemory",
    "Behind",
    "Conflict",
    "Event",
    "Forbidden",
    "Incompatible",
    "InvalidInput",
    "Memory",
    "MnemologError",
    "NotFound",
    "Unauthorized",
    "Unavailable",
    "UnknownOutcome",
]

_LOADED_ON_USE = {"AsyncMemory": "memory", "Memory": "memory", "Event": "streams.events"}


def __getattr__(name: str) -> Any:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module 'mnemolog' has no attribute {name!r}")
    return getattr(importlib.import_module(f"mnemolog.{_LOADED_ON_USE[name]}"), name)
