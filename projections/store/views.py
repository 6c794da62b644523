"""Which tables serve now, as the control topic says, and the files that lie behind them."""

import asyncio
import functools
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from lance.file import LanceFileSession

from mnemolog.projections.store.shard import Shard, TableVersion, new_caches
from mnemolog.streams import times
from mnemolog.streams.errors import Unavailable
from mnemolog.streams.log import Partition
from mnemolog.streams.pseudonyms import random_id
from mnemolog.streams.state_topics import StateTopic

T = TypeVar("T")

SERVING = "views"
"""The key, on the control topic, of the generation that serves and of its embedder."""
SUSPECT = "suspect/"
"""By partition, when a reader last failed on its table, which its worker may never touch."""

_SUSPECT_AGAIN_AFTER = 10 * times.SECOND


class Views:
    """A table's name is never used twice, so nothing cached can be mistaken for a newer table."""

    def __init__(self, root: str, storage_options: Mapping[str, str], control: StateTopic) -> None:
        self.root = root.rstrip("/")
        self.options = storage_options
        self._control = control
        self._shards: dict[Partition, Shard] = {}
        self._caches = new_caches()
        """One budget for all shards, however many partitions there are."""

    @property
    def generation(self) -> str:
        return str(self._control.get(SERVING)["generation"])

    @property
    def embedder(self) -> str:
        return str(self._control.get(SERVING)["embedder"])

    def shard(self, partition: Partition) -> Shard:
        generation = self.generation
        suffix = self._control.get(_replacement_key(generation, partition)) or generation
        shard = self._shards.get(partition)
        if shard is None or not shard.name.endswith(suffix):
            shard = self._shards[partition] = self.shard_of(suffix, partition, self._caches)
        return shard

    async def read(
        self, partition: Partition, query: Callable[[TableVersion], T], fresh_to: int
    ) -> T:
        """Query a partition's shard, and its successor if a rebuild takes it away meanwhile."""
        while True:
            shard = self.shard(partition)
            try:
                answer = await asyncio.to_thread(shard.read, query, fresh_to)
            except Unavailable:
                if not await self._has_successor(partition, shard):
                    await self._suspect(partition)
                    raise
            else:
                found = shard.known.dataset is not None or fresh_to == 0
                if found or not await self._has_successor(partition, shard):
                    return answer

    def shard_of(self, generation: str, partition: Partition, caches: object = None) -> Shard:
        """By default with caches of its own, so that it sees the files as they are now."""
        return Shard(self.root, f"{partition}-{generation}", self.options, caches)

    async def serve(self, generation: str, embedder: str) -> None:
        await self._control.put({SERVING: {"generation": generation, "embedder": embedder}})

    async def replace(self, partition: Partition) -> None:
        """Give up one shard for an empty one, which its worker then fills from the log."""
        await self._control.put({_replacement_key(self.generation, partition): random_id()})

    def session(self) -> LanceFileSession:
        return LanceFileSession(self.root, dict(self.options) or None)

    def files(self) -> list[str]:
        """Every file under the root, whether or not a table still refers to it. Blocks."""
        try:
            files: list[str] = self.session().list()
        except OSError as error:
            raise Unavailable(f"the views at {self.root} cannot be listed: {error}") from error
        return files

    def tables(self) -> set[str]:
        folders = {path.partition("/")[0] for path in self.files()}
        return {name.removesuffix(".lance") for name in folders if name.endswith(".lance")}

    def drop(self, table: str) -> None:
        """Delete a table's files one by one, which works on a damaged table too. Blocks."""
        if "://" not in self.root:
            shutil.rmtree(Path(self.root, f"{table}.lance"), ignore_errors=True)
            return
        session = self.session()
        for path in session.list(f"{table}.lance"):
            session.delete_file(path)

    async def _has_successor(self, partition: Partition, shard: Shard) -> bool:
        await self._control.refresh()
        return self.shard(partition) is not shard

    async def _suspect(self, partition: Partition) -> None:
        key, now = f"{SUSPECT}{partition}", times.now()
        if now - self._control.get(key, 0) > _SUSPECT_AGAIN_AFTER:
            await self._control.put({key: now})


@functools.lru_cache(4096)
def _replacement_key(generation: str, partition: Partition) -> str:
    return f"{SERVING}/{generation}/{partition}"
