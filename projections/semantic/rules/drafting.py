"""Runs the rules on a batch of messages, and finds the turn that each replies to where it matters."""

import asyncio
from bisect import bisect_left
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager

from mnemolog.projections.episodic import EVENT, time_of
from mnemolog.projections.projection import ProcessorContext, Reader
from mnemolog.projections.semantic.rules.clauses import own_clauses_of
from mnemolog.projections.semantic.rules.decider import as_a_question, claims_of
from mnemolog.projections.semantic.rules.profiles import Profile
from mnemolog.projections.semantic.rules.reading import may_answer
from mnemolog.projections.semantic.rules.remarks import may_tell_of_a_change
from mnemolog.projections.semantic.rules.tagger import LASTING, Clause
from mnemolog.projections.semantic.statements import Source, derived
from mnemolog.projections.semantic.summaries import is_readable
from mnemolog.streams.log import EPISODES
from mnemolog.streams.records import Draft, Record

_EVENTS_BETWEEN = 50
"""How many tool calls and the like may part an answer from its question."""


async def drafts_by_rules(
    ctx: ProcessorContext, sources: Sequence[Source], batch: Sequence[Record]
) -> dict[Record, list[Draft]]:
    """By message. `batch` is a run of a partition's messages, which spares reading their threads."""
    if not sources:
        return {}
    profile = await ctx.part(_open_profile)

    read: dict[str, list[Clause]] = {}

    def read_all(texts: Iterable[str]) -> None:
        new = [text for text in texts if text not in read]
        read.update(zip(new, own_clauses_of(new), strict=True))

    def replies() -> list[Record]:
        read_all(source.event.body["text"] for source in sources)
        threaded = (source.event for source in sources if source.event.origin.thread)
        return [event for event in threaded if _needs_the_turn_before(read[event.body["text"]])]

    replying = await asyncio.to_thread(replies)
    reader, earlier, questions = await ctx.snapshot(), _earlier_in(batch), {}
    for event in replying:
        before = earlier.get(event) or await _message_before(reader, event)
        if before and _may_ask(before, event):
            questions[event] = before

    def drafts(source: Source) -> list[Draft]:
        said_at, question = time_of(source.event, source.event.body), questions.get(source.event)
        speaker, skip = source.speaker or source.user, ctx.settings.facts.skip
        said = read[source.event.body["text"]]
        asked = read[as_a_question(question.body["text"])] if question else ()
        return [
            derived(
                source, claim, place, context=[question] if question and claim.is_answer else ()
            )
            for place, claim in enumerate(claims_of(said, said_at, speaker, skip, asked, profile))
        ]

    def draft_all() -> dict[Record, list[Draft]]:
        read_all(as_a_question(question.body["text"]) for question in questions.values())
        return {source.event: drafts(source) for source in sources}

    return await asyncio.to_thread(draft_all)


@asynccontextmanager
async def _open_profile(ctx: ProcessorContext) -> AsyncIterator[Profile]:
    yield await asyncio.to_thread(Profile, ctx.settings.facts.profile)


def _needs_the_turn_before(clauses: Sequence[Clause]) -> bool:
    """For a remark, to see that it was not asked for a secret."""
    doubtful = (clause for clause in clauses if clause.act not in LASTING)
    return may_answer(clauses) or any(map(may_tell_of_a_change, doubtful))


def _earlier_in(batch: Sequence[Record]) -> Mapping[Record, Record | None]:
    latest: dict[str, Record] = {}
    earlier = {}
    for message in filter(_has_text, batch):
        earlier[message], latest[message.stream] = latest.get(message.stream), message
    return earlier


async def _message_before(reader: Reader, event: Record) -> Record | None:
    thread = (await reader.stream(EPISODES, event.stream)).records
    end = bisect_left(thread, event.offset, key=lambda record: record.offset)
    return next(filter(_has_text, reversed(thread[max(end - _EVENTS_BETWEEN, 0) : end])), None)


def _has_text(record: Record) -> bool:
    return record.kind == EVENT and record.variant == "message" and bool(record.body.get("text"))


def _may_ask(before: Record, event: Record) -> bool:
    """It must be somebody else's turn, and not another user's, whose words are not this one's."""
    speakers = {
        tuple(r.body.get(name) for name in ("role", "name", "agent")) for r in (before, event)
    }
    return len(speakers) == 2 and before.owner in (event.owner, "") and is_readable(before)
