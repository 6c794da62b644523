"""Procedures."""

from mnemolog.calls.call import Calls, call
from mnemolog.calls.recall import Count, Query
from mnemolog.projections.procedural.procedures import Procedure, visible_procedures
from mnemolog.projections.projection import Scope
from mnemolog.projections.search.corpus import Corpus
from mnemolog.projections.search.ranking import rank
from mnemolog.streams.values import Name


class ProcedureCalls(Calls):
    @call("read")
    async def procedures(
        self, goal: Query, *, user: Name | None = None, k: Count = 3
    ) -> list[Procedure]:
        """The ways in which the fleet has reached similar goals, best first."""
        await self._home.caught_up()
        vector = await self._home.gate.stores.embed_query(goal)
        found = await visible_procedures(await self._home.look(), Scope(self._labels, user))
        by_id = {procedure.id: procedure for procedure, _ in found}
        hits = rank([Corpus([document for _, document in found])], "", vector, k)
        return [by_id[hit.id] for hit in hits]
