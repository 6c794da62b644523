"""Runs the rules as a worker does, but with no log and no views, so that their own cost shows."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from types import SimpleNamespace

from bench.data import Json
from mnemolog import Event
from mnemolog.projections import episodic
from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.semantic.consolidation import CONSOLIDATION
from mnemolog.projections.semantic.extraction import EXTRACTION
from mnemolog.projections.semantic.rules.gist import Gist
from mnemolog.projections.settings import ProjectionSettings
from mnemolog.streams.pseudonyms import Hasher, Pseudonyms
from mnemolog.streams.records import Draft, Record, decode, encode, new_key
from mnemolog.streams.times import NEVER, now

_BATCH = 1000


class _Context:
    """A processor's context, and its reader, over lists in memory."""

    hasher = Hasher(b"k" * 32)
    settings = ProjectionSettings()

    def __init__(self) -> None:
        self.log: list[Record] = []
        self._streams: dict[str, list[Record]] = defaultdict(list)

    async def part(self, opener):
        async with opener(self) as part:
            return part

    async def snapshot(self) -> SimpleNamespace:
        async def stream(topic: str, name: str) -> RecordSet:
            return RecordSet(list(self._streams[name]))

        return SimpleNamespace(stream=stream, now=now(), time_left=lambda _: NEVER)

    async def write(self, drafts: Sequence[Draft]) -> None:
        for draft in drafts:
            head, _, payload = encode(draft).partition(b"\n")
            self.log.append(decode(new_key(draft.stream), len(self.log), now(), head, payload))
            self._streams[draft.stream].append(self.log[-1])


def extraction_seconds(events: Sequence[Json]) -> float:
    """Of CPU, in all threads."""

    async def extract() -> float:
        ctx = _Context()
        pseudonyms = Pseudonyms(ctx.hasher, "default")
        await ctx.write([episodic.to_draft(Event(**event), pseudonyms) for event in events])
        messages, start = list(ctx.log), time.process_time()
        for at in range(0, len(messages), _BATCH):
            seen = len(ctx.log)
            await EXTRACTION.derive(messages[at : at + _BATCH], ctx)
            await CONSOLIDATION.derive(ctx.log[seen:], ctx)
        return time.process_time() - start

    _ = Gist(text="loads the networks", attribute="other").encoding
    return asyncio.run(extract())
