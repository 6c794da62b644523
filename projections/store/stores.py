"""Everything that holds a copy of a record, in one place."""

from collections.abc import Sequence

from mnemolog.projections.search.embedder import Embedder, Vectors
from mnemolog.projections.store.groups import Groups
from mnemolog.projections.store.hot import HotGroups
from mnemolog.projections.store.views import Views
from mnemolog.projections.store.working_sets import WorkingSets
from mnemolog.streams.errors import Incompatible
from mnemolog.streams.log import Log


class Stores:
    def __init__(
        self, log: Log, views: Views, hot: HotGroups | None, embedder: Embedder, lifetime_s: float
    ) -> None:
        self.log = log
        self.views = views
        self.hot = hot
        self.embedder = embedder
        self.groups = Groups(log, views, hot, lifetime_s)
        self.working_sets = WorkingSets(log, views, lifetime_s)

    async def embed(self, texts: Sequence[str]) -> Vectors:
        self._check_embedder()
        return await self.embedder.embed(texts)

    async def embed_query(self, text: str) -> Vectors:
        self._check_embedder()
        return await self.embedder.embed_query(text)

    def clear_caches(self) -> None:
        self.groups.cache.clear()
        self.working_sets.clear()
        self.embedder.cache.clear()

    def expire_caches(self) -> None:
        self.groups.cache.expire()
        self.working_sets.cache.expire()

    def _check_embedder(self) -> None:
        if self.embedder.name != self.views.embedder:
            raise Incompatible(
                f"the views were embedded with {self.views.embedder}, and mnemolog.toml names "
                f"{self.embedder.name}; run `mnemolog rebuild` to switch, or name the other"
            )
