"""Facts."""

from typing import Annotated

from pydantic import Field

from mnemolog.calls.call import Calls, call
from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.semantic import facts
from mnemolog.projections.semantic.facts import Fact
from mnemolog.streams.errors import InvalidInput, NotFound
from mnemolog.streams.log import MEMORIES
from mnemolog.streams.times import When, to_instant
from mnemolog.streams.values import Name


class FactCalls(Calls):
    @call("write")
    async def remember(
        self,
        text: Annotated[str, Field(pattern=r"\S", max_length=100_000)],
        *,
        user: Name | None = None,
        shared: bool = False,
        key: Name | None = None,
        valid_from: When | None = None,
    ) -> Fact:
        """State a fact of a user's, or a shared one. A later fact with its key supersedes it."""
        if (user is None) != shared:
            raise InvalidInput("remember needs either user= or shared=True")
        since = None if valid_from is None else to_instant(valid_from)
        draft = facts.assertion(self._labels, text, user, key, since)
        await self._home.write([draft])
        records = await (await self._home.look()).group(MEMORIES, draft.group)
        for interval in records.folded(facts.intervals):
            if any(record.identity == draft.identity for record in interval.assertions):
                return interval.fact()
        raise NotFound("the fact was erased as soon as it was stored")

    @call("write")
    async def retract(self, id: Name, *, user: Name | None = None) -> None:
        """Say that a fact was never true. What it had closed reopens."""
        fact = next(fact for fact in await self.history(id, user=user) if fact.id == id)
        if fact.user != user:
            raise NotFound("that fact is shared; retract it without a user")
        await self._home.write([facts.retraction(self._labels, fact)])

    @call("read")
    async def facts(
        self, *, user: Name | None = None, as_of: When | None = None, known_at: When | None = None
    ) -> list[Fact]:
        """A user's facts and the shared ones: as they were `as_of`, by what was `known_at`."""
        reader = await self._home.look()
        instant = to_instant(moment) if (moment := as_of or known_at) else reader.now
        found = []
        for owner in dict.fromkeys((user, None)):
            records = await reader.group(MEMORIES, self._labels.owner(owner))
            if known_at is not None:
                records = RecordSet([r for r in records if r.recorded_at <= to_instant(known_at)])
            found += [i.fact() for i in records.folded(facts.intervals) if i.holds_at(instant)]
        return found

    @call("read")
    async def history(self, id: Name, *, user: Name | None = None) -> list[Fact]:
        """Every value that a fact's key has had, oldest first."""
        reader = await self._home.look()
        for owner in dict.fromkeys((user, None)):
            records = await reader.group(MEMORIES, self._labels.owner(owner))
            known = [interval.fact() for interval in records.folded(facts.intervals)]
            if asked := next((fact for fact in known if fact.id == id), None):
                return [f for f in known if f.id == id or (asked.key and f.key == asked.key)]
        raise NotFound("no fact has that id")
