"""Runs the rules on a batch of messages, and finds the turn that each replies to where it matters."""

import asyncio
from bisect import bisect_left
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from itertools import islice

from mnemolog.projections.episodic import EVENT, time_of
from mnemolog.projections.projection import ProcessorContext, Reader
from mnemolog.projections.semantic.rules.clauses import own_clauses_of
from mnemolog.projections.semantic.rules.decider import after_a_secret, as_a_question, claims_of
from mnemolog.projections.semantic.rules.profiles import Profile
from mnemolog.projections.semantic.rules.reading import may_answer
from mnemolog.projections.semantic.rules.secrets import NAMED_FOR_TURNS, names_a_secret
from mnemolog.projections.semantic.rules.tags import Clause
from mnemolog.projections.semantic.statements import Claim, Source, derived
from mnemolog.projections.semantic.summaries import is_readable
from mnemolog.streams.log import EPISODES
from mnemolog.streams.records import Draft, Record
from mnemolog.streams.times import SECOND

_EVENTS_BETWEEN = 50
"""How many tool calls and the like may part an answer from its question."""
_REMARK_LASTS = 86_400 * SECOND
"""Long enough to meet the facts that a backlog holds up. What it has closed stays closed."""


async def drafts_by_rules(
    ctx: ProcessorContext, sources: Sequence[Source], batch: Sequence[Record]
) -> dict[Record, list[Draft]]:
    """By message. `batch` is a run of a partition's messages, which spares reading their threads."""
    if not sources:
        return {}
    profile = await ctx.part(_open_profile)

    read: dict[Record, list[Clause]] = {}

    def replies() -> list[Record]:
        events = [source.event for source in sources]
        texts = [event.body["text"] for event in events]
        read.update(zip(events, own_clauses_of(texts, asking=False), strict=True))
        return [event for event in events if event.origin.thread and may_answer(read[event])]

    replying = await asyncio.to_thread(replies)
    reader = await ctx.snapshot()
    turns_before, questions = partial(_turns_before, reader, _earlier_in(batch)), {}
    for event in replying:
        for before in await turns_before(event, 1):
            if _may_ask(before, event):
                questions[event] = before

    def claims(source: Source, asked: Sequence[Clause]) -> list[Claim]:
        event, skip = source.event, ctx.settings.facts.skip
        said_at, speaker = time_of(event, event.body), source.speaker or source.user
        return claims_of(read[event], said_at, speaker, skip, asked, profile)

    def all_claims() -> list[list[Claim]]:
        texts = [as_a_question(question.body["text"]) for question in questions.values()]
        asked = dict(zip(questions, own_clauses_of(texts), strict=True))
        return [claims(source, asked.get(source.event, ())) for source in sources]

    def draft(source: Source, claim: Claim, place: int) -> Draft:
        question = questions.get(source.event) if claim.is_answer else None
        own = derived(source, claim, place, context=[question] if question else ())
        is_remark = claim.gist and claim.gist.get("is_remark")
        return _short_lived(own, source.event, reader) if is_remark else own

    def drafts(source: Source, found: Sequence[Claim]) -> list[Draft]:
        return [draft(source, claim, place) for place, claim in enumerate(found)]

    kept = []
    for source, found in zip(sources, await asyncio.to_thread(all_claims), strict=True):
        if source.event.origin.thread and (safe := after_a_secret(found)) != found:
            recent = await turns_before(source.event, NAMED_FOR_TURNS)
            found = safe if any(names_a_secret(one.body["text"]) for one in recent) else found
        kept.append((source, found))
    return await asyncio.to_thread(lambda: {one.event: drafts(one, own) for one, own in kept})


def _short_lived(remark: Draft, message: Record, reader: Reader) -> Draft:
    """It is a copy of its message, and must not outlast that."""
    waited = 0 if remark.recorded_at is None else reader.now - remark.recorded_at
    lasts = min(reader.time_left(message), _REMARK_LASTS)
    return replace(remark, ttl=max(waited + lasts, SECOND))


@asynccontextmanager
async def _open_profile(ctx: ProcessorContext) -> AsyncIterator[Profile]:
    yield await asyncio.to_thread(Profile, ctx.settings.facts.profile)


def _earlier_in(batch: Sequence[Record]) -> Mapping[Record, Record | None]:
    latest: dict[str, Record] = {}
    earlier = {}
    for message in filter(_has_text, batch):
        earlier[message], latest[message.stream] = latest.get(message.stream), message
    return earlier


async def _turns_before(
    reader: Reader, earlier: Mapping[Record, Record | None], event: Record, count: int
) -> list[Record]:
    """The latest first."""
    found = [event]
    while len(found) <= count and (before := earlier.get(found[-1])):
        found.append(before)
    if len(found) > count:
        return found[1:]
    thread = (await reader.stream(EPISODES, event.stream)).records
    end = bisect_left(thread, event.offset, key=lambda record: record.offset)
    latest = reversed(thread[max(end - _EVENTS_BETWEEN, 0) : end])
    return list(islice(filter(_has_text, latest), count))


def _has_text(record: Record) -> bool:
    return record.kind == EVENT and record.variant == "message" and bool(record.body.get("text"))


def _may_ask(before: Record, event: Record) -> bool:
    """It must be somebody else's turn, and not another user's, whose words are not this one's."""
    speakers = {
        tuple(r.body.get(name) for name in ("role", "name", "agent")) for r in (before, event)
    }
    return len(speakers) == 2 and before.owner in (event.owner, "") and is_readable(before)
