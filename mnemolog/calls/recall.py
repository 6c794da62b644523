"""Searching every tier at once."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from mnemolog.calls.access import given
from mnemolog.calls.call import Calls, call
from mnemolog.projections.items.filters import fields_test
from mnemolog.projections.pages.library import with_linked_pages
from mnemolog.projections.projection import Projection, Scope
from mnemolog.projections.registry import PROJECTIONS
from mnemolog.projections.search.corpus import LARGE, Corpus, Scores
from mnemolog.projections.search.document import Document
from mnemolog.projections.search.fleet import FleetSearch
from mnemolog.projections.search.questions import Question
from mnemolog.projections.search.ranking import Hit, Wanted, rank
from mnemolog.projections.search.reranker import rerank
from mnemolog.projections.search.signals import FOR_MODELS, FOR_STATIC
from mnemolog.projections.semantic.statements import ASSERTION
from mnemolog.projections.vectors import ViewEmbedder
from mnemolog.streams.errors import InvalidInput
from mnemolog.streams.log import EPISODES, MEMORIES
from mnemolog.streams.times import NEVER, When, to_instant
from mnemolog.streams.values import Name, check_json, mended

# A query that was cut in the middle of an emoji is still a query.
Query = Annotated[str, Field(pattern=r"\S", max_length=100_000), BeforeValidator(mended)]
Count = Annotated[int, Field(ge=1, le=10_000)]
_TIERS = ("episodic", "semantic", "procedural")
_Tiers = Annotated[list[Literal["episodic", "semantic", "procedural"]], Field(min_length=1)]
_Types = Annotated[list[Name], Field(min_length=1, max_length=1000)]
_Share = Annotated[float, Field(ge=0, le=1)]


class RecallCalls(Calls):
    @call("read", key="user", also=[given("everyone", "admin")])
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
        since: When | None = None,
        until: When | None = None,
        types: _Types | None = None,
        where: dict[str, Any] | None = None,
        min_relevance: _Share | None = None,
        everyone: bool = False,
    ) -> list[Hit]:
        """The `k` memories that best fit a query, from the user's own and the tenant's shared ones.

        Filters combine with AND, before the best are taken. With no user, thread or agent, only
        shared memory is searched. A hit's time is at or after `since`, and before `until`. `types`
        and `where` choose events, by their type and by fields of their `data`. With `linked`, pages
        bring the pages that they link to. `everyone` searches all users' events and facts instead.
        """
        home, settings = self._home, self._home.settings.search
        shown = set(tiers or _TIERS)
        wanted = Wanted(
            -NEVER if since is None else to_instant(since),
            NEVER if until is None else to_instant(until),
            min_relevance or 0,
            _test(shown, types, where),
        )
        if wanted.since > wanted.until:
            raise InvalidInput("recall: since is later than until")
        if everyone and (user is not None or shown == {"procedural"}):
            raise InvalidInput("recall: everyone takes no user, and finds events and facts only")
        await home.caught_up()
        instant = None if as_of is None else to_instant(as_of)
        scope = Scope(self._pseudonyms, user, agent, thread, instant, query=query)
        # This runs while the log is asked. Only the semantic tier needs its result to search.
        reading = asyncio.ensure_future(_read(home.embedder, query))
        reading.add_done_callback(lambda done: done.cancelled() or done.exception())
        reader, corpora = await home.repository.snapshot(EPISODES, MEMORIES), list[Corpus]()
        weights = FOR_STATIC if home.embedder.model.instant else FOR_MODELS
        depth = max(k, settings.rerank_depth) if settings.reranker else k
        if everyone:
            scope = replace(scope, vector=(await reading)[1])
            fleet = FleetSearch(home.repository, home.hasher, reader, scope, wanted, weights, depth)
            corpora = await fleet.corpora(shown, types, where)
        for projection in () if everyone else _searched(shown):
            if projection.tier == "semantic" and scope.vector is None:
                scope = replace(scope, vector=(await reading)[1])
            corpora += await projection.search(reader, scope) if projection.search else ()
        question, vector = await reading
        ranking = partial(
            rank, corpora, question, vector, depth, now=instant, wanted=wanted, weights=weights
        )
        is_large = sum(len(corpus.documents) for corpus in corpora) > LARGE
        hits = await asyncio.to_thread(ranking) if is_large else ranking()
        hits = (await rerank(settings, query, hits))[:k]
        if not linked or types or where or everyone:
            return hits
        hits = await with_linked_pages(reader, scope, hits)
        return [hit for hit in hits if wanted.since <= to_instant(hit.time) < wanted.until]


async def _read(embedder: ViewEmbedder, query: str) -> tuple[Question, Scores]:
    return Question(query), await embedder.embed_query(query)


def _searched(tiers: set[str]) -> list[Projection]:
    """Facts lift their sources, so they are searched with events even if they are not shown."""
    projections = [
        projection
        for projection in PROJECTIONS
        if projection.tier in tiers or ("episodic" in tiers and ASSERTION in projection.kinds)
    ]
    return sorted(projections, key=lambda projection: projection.tier == "semantic")


def _test(
    tiers: set[str], types: Sequence[str] | None, where: dict[str, Any] | None
) -> Callable[[Document], bool]:
    check_json(where, "where")
    has_fields = fields_test(where or {})
    return lambda document: (
        document.tier in tiers
        and (not types or document.type in types)
        and (not where or (document.type is not None and has_fields(document.data or {})))
    )
