"""Compares each new statement with its owner's facts: by rules, or as the model's second step.

An owner's statements share a partition, so they are decided one at a time, whichever threads they
came from. The model picks an action and a number. It writes no text here, so nothing of an older
fact can pass into a newer one and outlive its erasure.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, model_validator

from mnemolog.projections.models.client import LanguageModel, MalformedAnswer, model_of
from mnemolog.projections.projection import Processor, ProcessorContext, Reader
from mnemolog.projections.semantic.candidates import parking
from mnemolog.projections.semantic.facts import to_fact
from mnemolog.projections.semantic.index import Index, kept_up
from mnemolog.projections.semantic.links import link_statements
from mnemolog.projections.semantic.rules.knowledge import ATTRIBUTES
from mnemolog.projections.semantic.statements import (
    ASSERTION,
    CANDIDATE,
    DECISION,
    ENDING,
    ending,
    fact_origin,
    link,
)
from mnemolog.projections.semantic.timeline import Interval, start_of
from mnemolog.projections.semantic.turns import in_turns
from mnemolog.projections.store.where import Where
from mnemolog.streams.log import MEMORIES
from mnemolog.streams.pseudonyms import Pseudonyms
from mnemolog.streams.records import Draft, Record
from mnemolog.streams.times import to_datetime

Action = Literal["ADD", "UPDATE", "DELETE", "NOOP"]

_NEAREST_FACTS = 10
_INSTRUCTIONS = """\
Compare a new statement about a person with the facts known about them, and choose one action.
ADD: it is new, and can be true together with each known fact. `fact` is null.
UPDATE: it and one known fact are rival values of one thing, such as two home towns or opposite \
feelings about one dish, whichever is the earlier; or it says all that the fact says and more.
DELETE: it says only that one known fact has stopped being true.
NOOP: one known fact already says it.
Except for ADD, `fact` is that fact's number. When unsure, choose ADD."""


async def _consolidate(records: Sequence[Record], ctx: ProcessorContext) -> None:
    await link_statements([record for record in records if record.kind != CANDIDATE], ctx)
    if not (candidates := [record for record in records if record.kind == CANDIDATE]):
        return
    model = await model_of(ctx)

    async def settle(candidate: Record) -> None:
        reader = await ctx.snapshot()
        index = kept_up(await reader.stream(MEMORIES, candidate.stream), Index)
        if not index.is_undecided(candidate):
            return
        try:
            action, target = await _decide(ctx, reader, model, candidate, index)
        except MalformedAnswer as error:
            event_id, user = candidate.body["sources"][0], candidate.body["user"]
            await ctx.write([_decision(ctx, candidate, parking(event_id, user, error))])
            return
        decision = _decision(ctx, candidate, {"action": action})
        await ctx.write([*_outcome(ctx, candidate, action, target), decision])

    await in_turns(candidates, settle)


async def _decide(
    ctx: ProcessorContext,
    reader: Reader,
    model: LanguageModel | None,
    candidate: Record,
    index: Index,
) -> tuple[Action, Interval | None]:
    for interval in index.spells(candidate.body["id"]):
        if interval.holds_at(candidate.time):
            return "NOOP", interval
    if not (shown := await _nearest(ctx, reader, candidate, index)):
        return "ADD", None
    if model is None:
        raise MalformedAnswer("the [model] section was removed before this was decided")

    class Decision(BaseModel):
        action: Action
        fact: int | None = None

        @model_validator(mode="after")
        def _names_a_shown_fact(self) -> Self:
            if self.action != "ADD" and not 1 <= (self.fact or 0) <= len(shown):
                raise ValueError("no such fact")
            return self

    data = {
        "known": [
            {"number": number, "text": fact.text, "from": fact.valid_from, "to": fact.valid_to}
            for number, fact in enumerate(map(to_fact, shown), 1)
        ],
        "new": {"text": candidate.body["text"], "from": to_datetime(start_of(candidate))},
    }
    answer = await model.ask(_INSTRUCTIONS, data, Decision)
    return answer.action, None if answer.action == "ADD" else shown[(answer.fact or 0) - 1]


async def _nearest(
    ctx: ProcessorContext, reader: Reader, candidate: Record, index: Index
) -> list[Interval]:
    """Closed facts are among them, so that a late statement can find its place in a line."""
    known = list(index.wordings[candidate.body.get("speaker")].values())
    if len(known) > _NEAREST_FACTS:
        indexed = await reader.indexed(MEMORIES, Where.of("group", candidate.stream))
        vectors = {r.identity: r.vectors for r in indexed if r.vectors is not None}
        missing = [candidate, *(record for record in known if record.identity not in vectors)]
        fresh = await ctx.embed([record.body["text"] for record in missing])
        vectors |= {record.identity: vector for record, vector in zip(missing, fresh, strict=True)}
        texts = np.array([vectors[r.identity][: len(fresh[0])] for r in known], np.float32)
        known = [known[at] for at in np.argsort(-(texts @ fresh[0]), stable=True)]
    spells = (spell for record in known for spell in reversed(index.spells(record.body["id"])))
    return list(islice(spells, _NEAREST_FACTS))


def _outcome(
    ctx: ProcessorContext, candidate: Record, action: Action, target: Interval | None
) -> list[Draft]:
    body = candidate.body | {"action": action}
    old = target.first.body if target else {}
    if action == "DELETE":
        return [_following(ctx, candidate, ENDING, ending(body, old) | {"action": action})]
    # A fact with a key stays in that key's line, where the key's next value will look for it.
    is_apart = "key" in body and body["line"] != old.get("line")
    if old and not is_apart:
        body.pop("facet", None)
        body |= {name: old[name] for name in ("line", "facet") if name in old}
        if old.get("key") in (*ATTRIBUTES, *ctx.settings.facts.profile):  # others may be words
            body["key"] = old["key"]
        if action == "NOOP":
            body["id"] = old["id"]
    draft = _following(ctx, candidate, ASSERTION, body)
    pseudonyms = Pseudonyms(ctx.hasher, body["tenant"])
    own = fact_origin(pseudonyms, body["id"], draft.identity, body["user"], candidate.origin.since)
    draft = replace(draft, origins=(own, *draft.origins))
    if target is None or not is_apart:
        return [draft]
    closings = [(draft.identity, old["id"]), (target.first.identity, body["id"])]
    return [draft, link(draft, {"closings": closings})]


def _decision(ctx: ProcessorContext, candidate: Record, body: Mapping[str, Any]) -> Draft:
    return _following(ctx, candidate, DECISION, {"candidate": candidate.identity, **body})


def _following(
    ctx: ProcessorContext, candidate: Record, kind: str, body: Mapping[str, Any]
) -> Draft:
    provenance = {name: candidate.body[name] for name in ("source", "run", "decider")}
    return Draft(
        kind=kind,
        stream=candidate.stream,
        owner=candidate.owner,
        # One identity for either outcome: asked twice, a model may answer differently.
        identity=ctx.hasher(DECISION if kind == DECISION else "outcome", candidate.identity),
        origins=candidate.origins[1:],
        time=candidate.time,
        recorded_at=candidate.recorded_at,
        body={**provenance, **body},
    )


CONSOLIDATION = Processor(
    name="consolidation",
    topic=MEMORIES,
    where=Where.of("kind", (CANDIDATE, ASSERTION, ENDING)),
    derive=_consolidate,
    max_records=256,
)
