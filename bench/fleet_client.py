"""The client of the fleet benchmark. Its memory is measured, so it imports none of the rig."""

import os
import statistics
from collections import defaultdict
from collections.abc import Mapping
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
    """The kinds take turns, so that no kind has a slow moment of the machine to itself."""
    pages, searches = defaultdict(list), defaultdict(list)
    with Memory(home) as memory:
        first_page_ms = 1000 * timed(memory.browse)
        for query in queries:
            for name, how in [*listings.items()] * 5:
                pages[name].append(timed(memory.browse, **how))
            for name, how in _SEARCHES.items():
                searches[name].append(timed(memory.recall, query, everyone=True, **how))
    return Stage(_p50_ms(pages), _p50_ms(searches), first_page_ms, peak_bytes(os.getpid()) / 1e6)


def _p50_ms(seconds: Mapping[str, list[float]]) -> dict[str, float]:
    return {name: 1000 * statistics.median(own) for name, own in seconds.items()}
