"""Compares each new statement with its owner's earlier ones by rules, and appends what it finds.

An owner's statements share a partition, so each pair meets once, when the second of them arrives.
Which closes which goes by when they were said.
"""

import asyncio
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from mnemolog.projections.projection import ProcessorContext
from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.semantic.index import kept_up
from mnemolog.projections.semantic.rules.change import closes, cues, repeats, sought
from mnemolog.projections.semantic.rules.gist import Gist
from mnemolog.projections.semantic.rules.stated import gist_of
from mnemolog.projections.semantic.statements import (
    ASSERTION,
    ENDING,
    LINK,
    fact_origin,
    link,
    link_in,
)
from mnemolog.projections.semantic.timeline import contradicts, start_of, told
from mnemolog.streams.log import MEMORIES
from mnemolog.streams.pseudonyms import Hasher, Pseudonyms
from mnemolog.streams.records import Draft, Record

_FOR_EACH_CUE = 32
"""Of the statements that have a cue, the latest are compared with one that seeks it."""


class _Statements:
    """One owner's statements, by what could bring two of them together."""

    def __init__(self) -> None:
        self.restated: set[str] = set()
        self._by_cue: dict[tuple[str | None, str], list[Record]] = defaultdict(list)
        self._by_identity: dict[str, Record] = {}
        self._by_reading: dict[object, list[Record]] = defaultdict(list)

    def add(self, record: Record) -> None:
        if record.kind == LINK and (restated := link_in(record).get("restates")):
            self.restated.add(restated)
        elif record.kind in (ASSERTION, ENDING) and (gist := _gist(record)):
            self._by_identity[record.identity] = record
            if not gist.is_remark:
                self._by_reading[_reading(record)].append(record)
            for cue in cues(gist):
                self._by_cue[record.body.get("speaker"), cue].append(record)

    def own_copy(self, record: Record) -> Record | None:
        """None if it has gone, or says nothing that can be compared."""
        return self._by_identity.get(record.identity)

    def within(self, record: Record) -> Sequence[Record]:
        """If it is a remark, the statements of its message."""
        return self._by_reading.get(_reading(record), ()) if _own(record).is_remark else ()

    def before(self, record: Record) -> list[Record]:
        found: set[Record] = set()
        for cue in sought(_own(record)):
            sharing = self._by_cue[record.body.get("speaker"), cue]
            end = bisect_left(sharing, record.offset, key=lambda other: other.offset)
            found.update(sharing[max(end - _FOR_EACH_CUE, 0) : end])
        source = record.body.get("source", "")
        return sorted(
            (
                r
                for r in found
                if r.body.get("source") != source and r.identity not in self.restated
            ),
            key=lambda other: other.offset,
        )


async def link_statements(records: Sequence[Record], ctx: ProcessorContext) -> None:
    """A model has already compared its own, and shared facts are nobody's to change."""
    by_owner = defaultdict(list)
    for record in records if ctx.settings.facts.extract else ():
        body = record.body
        if body.get("user") and body.get("decider", "rules") == "rules" and "restates" not in body:
            by_owner[record.stream].append(record)
    if not by_owner:
        return
    reader, drafts = await ctx.snapshot(), []
    for owner, arrived in by_owner.items():
        known = await reader.stream(MEMORIES, owner)
        drafts += await asyncio.to_thread(links_for, arrived, known, ctx.hasher)
    await ctx.write(drafts)


def links_for(arrived: Sequence[Record], known: RecordSet, hasher: Hasher) -> list[Draft]:
    """`known` is their owner's stream, with them in it."""
    statements, drafts = kept_up(known, _Statements), []
    adopted: dict[Record, Draft] = {}
    is_closing = cache(lambda new, old: _may_close(new, old) and closes(_own(new), _own(old)))

    def is_settled(new: Record, old: Record) -> bool:
        """By a statement in a remark's message. If that is retracted, the fact must reopen."""
        met = (one for one in statements.within(new) if sought(_own(one)) & cues(_own(old)))
        return any(_rivals_in_line(one, old) or is_closing(one, old) for one in met)

    for record in filter(None, map(statements.own_copy, arrived)):
        earlier = statements.before(record)
        if original := _repeated(record, [other for other in earlier if other not in adopted]):
            drafts.append(adopted.setdefault(record, _as_evidence(record, original, hasher)))
        closings = {
            (adopted.get(new, new).identity, adopted.get(old, old).body["id"])
            for old, new in (sorted((other, record), key=_said) for other in earlier)
            if not is_settled(new, old) and is_closing(new, old)
        }
        if original:
            drafts.append(link(record, {"closings": [], "restates": record.identity}))
        if closings:
            drafts.append(link(adopted.get(record, record), {"closings": sorted(closings)}))
    return drafts


def _gist(record: Record) -> Gist | None:
    """The cache may clear the memo at any moment, from another thread."""
    with suppress(KeyError):
        known: Gist | None = record.memo[Gist]
        return known
    body, gist = record.body, None
    if "gist" in body:
        gist = Gist.of(body["gist"])
    elif "text" in body and ("source" in body or "triples" not in body):
        gist = gist_of(body["text"], body.get("speaker") or body.get("user") or "")
    record.memo[Gist] = gist
    return gist


def _own(statement: Record) -> Gist:
    """Of one that `_Statements` has taken."""
    gist = _gist(statement)
    assert gist is not None
    return gist


def _reading(record: Record) -> object:
    return record.body.get("source"), record.body.get("run")


def _rivals_in_line(new: Record, old: Record) -> bool:
    """Whether it contradicts the other, or says it again."""
    is_again = new.kind == old.kind == ASSERTION and new.body["id"] == old.body["id"]
    return is_again or (new.body["line"] == old.body["line"] and contradicts(new, old))


def _said(record: Record) -> tuple[int, ...]:
    """An import counts from the date that it gives."""
    return told(record) if "source" in record.body else (start_of(record), *told(record)[1:])


def _may_close(new: Record, old: Record) -> bool:
    """Within a line, values and facets have decided. A caller who gave a key has too."""
    if old.kind != ASSERTION or old.body["id"] == new.body.get("id", new.body.get("ends")):
        return False
    if "source" not in new.body:
        return "key" not in new.body and ("source" in old.body or "key" not in old.body)
    gist = _own(new)
    is_faceted = gist.kind.holds == "one" and gist.kind.nouns  # by topic, which may go unsaid
    says_more = bool(gist.given_up or (gist.changes and is_faceted))
    return new.body["line"] != old.body["line"] or says_more or gist.attribute == "job"


def _repeated(record: Record, earlier: Sequence[Record]) -> Record | None:
    """A fact with a key of its own keeps it, and a caller's keeps the id that it was given."""
    body, gist = record.body, _own(record)
    if "gist" not in body or record.kind != ASSERTION or "valid_to" in body:
        return None
    if ":" not in body.get("key", ":") or any(r.body.get("id") == body["id"] for r in earlier):
        return None
    assertions = (other for other in earlier if other.kind == ASSERTION)
    return next((other for other in assertions if repeats(gist, _own(other))), None)


def _as_evidence(record: Record, original: Record, hasher: Hasher) -> Draft:
    """The same statement under the older fact's id, so that forgetting that id takes it too."""
    body = {name: value for name, value in record.body.items() if name != "facet"}
    body |= {name: original.body[name] for name in ("id", "line", "facet") if name in original.body}
    identity, pseudonyms = hasher("restated", record.identity), Pseudonyms(hasher, body["tenant"])
    own = fact_origin(pseudonyms, body["id"], identity, body["user"], record.origin.since)
    return replace(
        link(record, {"closings": []}),
        kind=ASSERTION,
        identity=identity,
        origins=(own, *record.origins[1:]),
        body=body | {"restates": record.identity},
    )
