"""The client of the fleet benchmark. Its memory is measured, so it imports none of the rig."""

import os
import statistics
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from bench.figures import peak_bytes, timed
from mnemolog import Memory

REPEATS = 20

_SEARCHES = {"": {}, ", one agent's": {"agent": "agent-3"}}


class Stage(NamedTuple):
    pages_ms: dict[str, float]
    searches_ms: dict[str, float]
    first_page_ms: float
    client_mb: float


def ask(home: Path, listings: Mapping[str, Any], queries: list[str]) -> Stage:
    with Memory(home) as memory:
        first_page_ms = 1000 * timed(memory.browse)
        pages = {
            name: _p50_ms([partial(memory.browse, **how)] * REPEATS)
            for name, how in listings.items()
        }
        searches = {
            name: _p50_ms([partial(memory.recall, q, everyone=True, **how) for q in queries])
            for name, how in _SEARCHES.items()
        }
    return Stage(pages, searches, first_page_ms, peak_bytes(os.getpid()) / 1e6)


def _p50_ms(calls: list[Callable[[], object]]) -> float:
    return 1000 * statistics.median(map(timed, calls))
