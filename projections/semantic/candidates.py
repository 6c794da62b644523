"""The model's first step: drawing candidate facts from the newest exchange of a thread."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime

from pydantic import BaseModel, Field

from mnemolog.projections.episodic import time_of
from mnemolog.projections.models.client import LanguageModel, MalformedAnswer, Refused
from mnemolog.projections.projection import ProcessorContext
from mnemolog.projections.search.terms import terms
from mnemolog.projections.semantic.graph import SAME_AS
from mnemolog.projections.semantic.rules.dates import dated
from mnemolog.projections.semantic.rules.gist import content
from mnemolog.projections.semantic.rules.knowledge import ATTRIBUTES
from mnemolog.projections.semantic.rules.secrets import secret_words, secrets_in
from mnemolog.projections.semantic.settings import Category, FactSettings
from mnemolog.projections.semantic.statements import (
    CANDIDATE,
    DECISION,
    PARKED,
    Claim,
    Dates,
    Source,
    Triple,
    derived,
    wording,
)
from mnemolog.projections.semantic.summaries import (
    as_data,
    reach,
    readable_messages,
    summary_record,
)
from mnemolog.streams.log import EPISODES, THREADS
from mnemolog.streams.records import Draft, Record

_RECENT_MESSAGES = 10
_MAX_FACTS = 30
_COMMON_TERMS = frozenset(
    terms("a an and are as at be by for from has have he her his in is it of on or s she that the "
          "their they to user was were with")
)  # fmt: skip
_INSTRUCTIONS = f"""\
Find whatever lasting the speaker of `message` states or confirms in it about themselves, their \
people and their things: who they are, how to reach them, home, work, tastes, habits, health, \
arrangements and standing instructions. That something has stopped being true is a fact too. Read \
a short answer, such as a number or "yes", with the question before it.
Small talk, questions, passing states, one-off requests, jokes, quotations and what only the \
assistant said are not facts. Nor are card numbers, passwords and API keys. \
`recent` and `summary` only help you to understand the message; take no fact from them alone.
Write each fact as one short sentence that stands by itself, in the message's language. Give \
`since` only if the message says when it began, reckoning from `date`. In `uses` list the numbers \
of the recent messages that it depends on. In `relations` call the speaker by `speaker`, and join \
two names of one thing with "{SAME_AS}". If there is nothing to keep, give no facts.
`key` is null, unless the fact gives the speaker's own present value for one of these:"""


class Relation(BaseModel):
    subject: str = Field(min_length=1)
    subject_type: str = Field(description="person, organisation, place, thing, ...")
    relation: str = Field(min_length=1)
    object: str = Field(min_length=1)
    object_type: str


class Candidate(BaseModel):
    text: str = Field(min_length=1)
    category: Category = "other"
    key: str | None = None
    since: date | None = None
    uses: list[int] = []
    relations: list[Relation] = []


class Candidates(BaseModel):
    facts: list[Candidate]


async def read(ctx: ProcessorContext, model: LanguageModel, source: Source) -> list[Draft]:
    """The candidates in a message, or the record that parks it."""
    event, reader = source.event, await ctx.snapshot()
    messages = readable_messages(await reader.stream(EPISODES, event.stream), event.owner)
    if all(message.identity != event.identity for message in messages):
        return []  # erased while it waited for its turn
    earlier = [message for message in messages if message.offset < event.offset]
    recent = earlier[-_RECENT_MESSAGES:] if event.origin.thread else []
    summary = summary_record(await reader.stream(THREADS, event.stream), event.owner)
    if summary and reach(summary, messages) >= event.offset:
        summary = None
    said_at = time_of(event, event.body)
    data: dict[str, object] = {
        "summary": summary and summary.body["text"],
        "recent": [{"number": at, **as_data(message)} for at, message in enumerate(recent, 1)],
        "speaker": source.speaker or source.user,
        "date": f"{said_at:%A} {said_at.date()}",
        "message": as_data(event)["text"],
    }
    settings = ctx.settings.facts
    try:
        answer = await _ask(model, _instructions(settings), data)
    except MalformedAnswer as error:
        return [source.draft(DECISION, None, parking(event.body["id"], source.user, error))]
    texts = [as_data(message)["text"] for message in (*recent, event)]
    secret = await asyncio.to_thread(secret_words, texts) if answer.facts else set()
    return [
        derived(
            source,
            _keyed(_claim(found, said_at), found.key, settings),
            place,
            CANDIDATE,
            _drawn_on(found, source, recent, summary),
        )
        for place, found in enumerate(answer.facts[:_MAX_FACTS])
        if found.category not in settings.skip and found.text.strip() and not _tells(found, secret)
    ]


def parking(event_id: str, user: str, reason: object) -> dict[str, str]:
    return {"action": PARKED, "event": event_id, "user": user, "reason": str(reason)}


async def _ask(model: LanguageModel, instructions: str, data: dict[str, object]) -> Candidates:
    try:
        return await model.ask(instructions, data, Candidates)
    except Refused:
        if not (data["recent"] or data["summary"]):
            raise
    # A message that the provider refuses must not take the ten after it along.
    return await model.ask(instructions, data | {"recent": [], "summary": None}, Candidates)


def _instructions(settings: FactSettings) -> str:
    keys = {name: kind.about for name, kind in ATTRIBUTES.items() if kind.about}
    for name, key in settings.profile.items():
        keys[name] = key.about + "".join(f'; as in "{example}"' for example in key.examples)
    listed = (f"- {name}: {about}" for name, about in keys.items())
    return "\n".join((_INSTRUCTIONS, *listed, settings.instructions)).strip()


def _tells(found: Candidate, secret: set[str]) -> bool:
    """Whether it holds a secret, whatever the model was told."""
    text = " ".join((found.text, *(f"{r.subject} {r.object}" for r in found.relations)))
    return any(secrets_in(text)) or not secret.isdisjoint(content(text))


def _keyed(claim: Claim, key: str | None, settings: FactSettings) -> Claim:
    if key is not None and key in settings.profile:
        adds_up = settings.profile[key].many
    elif key in ATTRIBUTES and ATTRIBUTES[key].about:
        # A town and its country hold together, as do two jobs. The model's next step decides.
        adds_up = key in ("home", "work")
    else:
        return claim
    return replace(claim, key=key, facet=f"only {wording(claim.text)}" if adds_up else "")


def _claim(found: Candidate, said_at: datetime) -> Claim:
    dates = Dates()
    if found.since and date(1900, 1, 1) <= found.since <= said_at.date():
        with suppress(OverflowError, ValueError):  # at the end of the calendar
            dates = dated(found.since, "day", said_at)
    return Claim(
        text=found.text.strip(),
        replaces=False,
        category=found.category,
        triples=tuple(Triple(**relation.model_dump()) for relation in found.relations),
        dates=dates,
    )


def _drawn_on(
    found: Candidate, source: Source, recent: Sequence[Record], summary: Record | None
) -> list[Record]:
    """What else the fact rests on, and must be erased with.

    The model's own list is not trusted to be whole: a word that the message lacks counts as
    coming from every recent message that has it, or else from the summary.
    """
    names = (f"{r.subject} {r.object}" for r in found.relations)
    own = f"{source.event.body['text']} {source.speaker or source.user}"
    foreign = set(terms(" ".join((found.text, *names)))) - set(terms(own)) - _COMMON_TERMS
    used, explained = [], set()
    for number, message in enumerate(recent, 1):
        shared = foreign.intersection(terms(" ".join(as_data(message).values())))
        if shared or number in found.uses:
            used.append(message)
            explained |= shared
    if summary and not (foreign - explained).isdisjoint(terms(summary.body["text"])):
        used.append(summary)
    return used
