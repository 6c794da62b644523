"""Things that are replaced whole, such as pages and rules. Each is a slot with its revisions.

A deletion is a revision without a body. It stays for as long as anything older does, so that no
order of expiry can bring an old revision back.
"""

import asyncio
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from mnemolog.projections.projection import ProcessorContext
from mnemolog.projections.record_sets import RecordSet
from mnemolog.streams.errors import Conflict, NotFound
from mnemolog.streams.log import MEMORIES
from mnemolog.streams.pseudonyms import Origin, random_id
from mnemolog.streams.records import Draft, Record, Seen

DELETION = "deletion"

Expected = str | Literal[0] | None
"""A version, or 0 for none."""

_ATTEMPTS = 100


def timelines(records: RecordSet) -> dict[str, list[Record]]:
    """By slot, a stream's revisions and deletions, oldest first."""
    found = defaultdict(list)
    for record in records:
        if record.slot:
            found[record.slot].append(record)
    return dict(found)


def current(records: RecordSet, as_of: int | None = None) -> dict[str, Record]:
    """By slot, the revisions that stand, or that stood then."""
    found = {}
    for slot, timeline in records.folded(timelines).items():
        known = timeline if as_of is None else [r for r in timeline if r.recorded_at <= as_of]
        if known and known[-1].variant != DELETION:
            found[slot] = known[-1]
    return found


def history(records: RecordSet, slot: str) -> list[tuple[Record, Record | None]]:
    """Each revision of a slot, oldest first, with the record that closed it."""
    timeline = records.folded(timelines).get(slot, [])
    pairs = zip(timeline, [*timeline[1:], None], strict=False)
    return [(record, closer) for record, closer in pairs if record.variant != DELETION]


def superseded(records: RecordSet) -> dict[str, int]:
    return {
        record.key: closer.recorded_at
        for slot in records.folded(timelines)
        for record, closer in history(records, slot)
        if closer
    }


def spent(records: RecordSet) -> list[Record]:
    """The deletions that have nothing left to hide."""
    return [first for first, *_ in records.folded(timelines).values() if first.variant == DELETION]


def merged(origins: Iterable[Origin]) -> tuple[Origin, ...]:
    """Each origin once, with its earliest date."""
    found: dict[Origin, int] = {}
    for origin in origins:
        undated = origin.replace(since=0)
        found[undated] = min(origin.since, found.get(undated, origin.since))
    return tuple(origin.replace(since=since) for origin, since in found.items())


def check_version(what: str, standing: Record | None, expected: Expected) -> None:
    if expected not in (None, standing.identity if standing else 0):
        raise Conflict(f"the {what} is not at the expected version; read it again")


async def revise(
    ctx: ProcessorContext,
    kind: str,
    stream: str,
    owner: str,
    origins: Sequence[Origin],
    decide: Callable[[Record | None], Mapping[str, Any] | None],
) -> Record | None:
    """Replace the slot that the first origin names, and return what then stands in it.

    `decide` is given the standing revision, and gives the next one's body, or None to delete it.
    It is asked again whenever another writer came first.
    """
    own = origins[0]
    seen: Seen | None = None
    for attempt in range(_ATTEMPTS):
        records = await (await ctx.snapshot()).stream(MEMORIES, stream)
        rivals = records.folded(timelines).get(own.ref, ())
        if seen is not None and len(seen.includes(rivals)) == len(rivals):
            raise NotFound(f"the {kind} dates from before an erasure that covers it")
        seen = records.seen
        standing = records.folded(current).get(own.ref)
        body = decide(standing)
        if body == (standing.body if standing else None):
            return standing
        # An edit keeps some of the text before it, and so rests on all that that text rested on.
        inherited = standing.origins if standing and body is not None else ()
        draft = Draft(
            kind=kind,
            stream=stream,
            identity=random_id(),
            origins=merged((*origins, *inherited)),
            owner=owner,
            variant=DELETION if body is None else "",
            body=body or {},
            slot=own.ref,
            seen=seen,
        )
        if await ctx.write_if(draft):
            return None if body is None else await _read_back(ctx, draft)
        await asyncio.sleep(random.uniform(0, 0.002 * attempt))
    raise Conflict(f"too many others are writing this {kind}")


async def _read_back(ctx: ProcessorContext, draft: Draft) -> Record:
    for record in reversed((await (await ctx.snapshot()).stream(MEMORIES, draft.stream)).records):
        if record.identity == draft.identity:
            return record
    raise NotFound(f"the {draft.kind} was erased or expired as soon as it was stored")
