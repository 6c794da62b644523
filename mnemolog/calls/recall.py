"""Searching every tier at once."""

import asyncio
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from mnemolog.calls.call import Calls, call
from mnemolog.projections.pages.library import with_linked_pages
from mnemolog.projections.projection import Scope
from mnemolog.projections.search.corpus import LARGE, Corpus
from mnemolog.projections.search.ranking import Hit, rank
from mnemolog.projections.search.reranker import rerank
from mnemolog.projections.table import PROJECTIONS
from mnemolog.streams.times import When, to_instant
from mnemolog.streams.values import Name

Query = Annotated[str, Field(pattern=r"\S", max_length=100_000)]
Count = Annotated[int, Field(ge=1, le=10_000)]
_Tiers = Annotated[list[Literal["episodic", "semantic", "procedural"]], Field(min_length=1)]


class RecallCalls(Calls):
    @call("read")
    async def recall(
        self,
        query: Query,
        *,
        user: Name | None = None,
        agent: Name | None = None,
        thread: Name | None = None,
        tiers: _Tiers | None = None,
        k: Count = 10,
        as_of: When | None = None,
        linked: bool = False,
    ) -> list[Hit]:
        """The `k` memories that best fit a query, from the user's own and the tenant's shared ones.

        Filters combine with AND. With no user, thread or agent, only shared memory is searched.
        With `linked`, pages bring the pages that they link to.
        """
        home, settings = self._home, self._home.settings.search
        await home.caught_up()
        instant = None if as_of is None else to_instant(as_of)
        scope = Scope(self._labels, user, agent, thread, instant, query=query)
        wanted = [p for p in PROJECTIONS if tiers is None or p.tier in tiers]
        # Only the semantic tier needs the query's vector to search, so the rest do not wait for it.
        embedding = asyncio.ensure_future(home.gate.stores.embed_query(query))
        embedding.add_done_callback(lambda done: done.cancelled() or done.exception())
        reader, corpora = await home.look(), list[Corpus]()
        for projection in sorted(wanted, key=lambda projection: projection.tier == "semantic"):
            if projection.tier == "semantic" and scope.vector is None:
                scope = replace(scope, vector=await embedding)
            corpora += await projection.search(reader, scope) if projection.search else ()
        vector = await embedding
        depth = max(k, settings.rerank_depth) if settings.reranker else k
        ranking = partial(rank, corpora, query, vector, depth, now=instant)
        is_large = sum(len(corpus.documents) for corpus in corpora) > LARGE
        hits = await asyncio.to_thread(ranking) if is_large else ranking()
        hits = (await rerank(settings, query, hits))[:k]
        return await with_linked_pages(reader, scope, hits) if linked else hits
