"""Opens a home, and wires its parts together."""

import asyncio
import contextlib
import hashlib
import os
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from mnemolog.projections.search.embedder import Embedder, Vectors
from mnemolog.projections.store.hot import HotGroups
from mnemolog.projections.store.stores import Stores
from mnemolog.projections.store.views import SERVING, Views
from mnemolog.retention.gate import Gate, Written
from mnemolog.retention.ledger import POLICY, Ledger
from mnemolog.retention.policy import RetentionSettings
from mnemolog.retention.positions import Positions
from mnemolog.retention.reading import Reading
from mnemolog.settings import (
    KEY_FILE,
    KEY_VARIABLE,
    Settings,
    load_key,
    load_settings,
    update_settings,
)
from mnemolog.streams.boards import Board, Posted
from mnemolog.streams.errors import Incompatible, Unavailable
from mnemolog.streams.kafka_log import KafkaLog
from mnemolog.streams.labels import Hasher, random_label
from mnemolog.streams.log import (
    CONTROL,
    POSITIONS,
    RECORD_TOPICS,
    Log,
    Offsets,
    batches,
    partitions,
)
from mnemolog.streams.records import LOG_FORMAT, Draft, changes, check_format
from mnemolog.streams.sqlite_log import SqliteLog
from mnemolog.streams.times import SECOND

T = TypeVar("T")

EMBEDDED_LOG = "log.sqlite"

_FOUNDING = "founding/"
_ADOPTED_KEY = "adopted-key"
_NOT_EMPTY = "this home already has data under a key of its own; restore into a new home"
_SEEN_POLICY_FILE = ".policy"
_CACHE_LIFETIME_S = 600
_FOLLOW_EVERY_S = 1
_BACKLOG_WAIT_S = 10


@dataclass(eq=False)
class Home:
    """An open home. It is also the workbench that derivers are given."""

    id: str
    folder: Path
    settings: Settings
    gate: Gate
    positions: Positions
    _own_key: bytes = field(repr=False)
    _closing: contextlib.AsyncExitStack
    _parts: dict[object, asyncio.Future[Any]] = field(default_factory=dict)
    written: asyncio.Event = field(default_factory=asyncio.Event)
    """Set to tell a worker in this process that there is something to do."""
    backlog: Offsets | None = None
    """What an embedded home held when it was opened, until the first search has waited for it."""

    @property
    def hasher(self) -> Hasher:
        return self.gate.hasher

    async def part(
        self, opener: "Callable[[Home], contextlib.AbstractAsyncContextManager[T]]"
    ) -> T:
        known = self._parts.get(opener)
        if known is None or (known.done() and known.exception()):
            opening = self._closing.enter_async_context(opener(self))
            self._parts[opener] = asyncio.ensure_future(opening)
        part: T = await asyncio.shield(self._parts[opener])
        return part

    async def embed(self, texts: Sequence[str]) -> Vectors:
        return await self.gate.stores.embed(texts)

    async def look(self) -> Reading:
        return await self.gate.look()

    async def write(self, drafts: Sequence[Draft]) -> Written:
        written = await self.gate.write(drafts)
        self.written.set()
        return written

    async def write_if(self, draft: Draft) -> bool:
        won = await self.gate.write_if(draft)
        self.written.set()
        return won

    async def settle(self, topic: str) -> None:
        await self.positions.settle(topic)

    async def caught_up(self) -> None:
        """Nothing works on an embedded home while it is closed, so a first search gives it a moment."""
        if self.backlog is not None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_BACKLOG_WAIT_S):
                    await self.positions.sync(self.backlog)
            self.backlog = None

    async def adopt_key(self, key: bytes) -> None:
        """Make labels under another home's key from now on, in every process, to take its records.

        The key is posted wrapped in this home's own, so no folder's key file has to change.
        """
        if key == self.hasher.key:
            return
        ledger = self.gate.ledger
        for topic in RECORD_TOPICS:
            ends = (await self.look()).ends
            for partition in partitions(self.gate.log, topic):
                async for batch in batches(self.gate.log, partition, 0, ends[partition]):
                    if any(change.record for change in changes(batch.entries)):
                        raise Incompatible(_NOT_EMPTY)
        if ledger.erasures or ledger.active_holds:
            raise Incompatible(_NOT_EMPTY)
        nonce = random_label()
        wrapped = _masked(key, self._own_key, nonce).hex()
        await ledger.control.post({_ADOPTED_KEY: {"nonce": nonce, "wrapped": wrapped}})
        await ledger.set_policy(ledger.policy.settings)  # whose tenants have new labels now

    def write_policy_to_file(self) -> None:
        policy = self.gate.ledger.policy.settings
        with contextlib.suppress(OSError):  # `status` warns of a file that could not be changed
            update_settings(self.folder, {"retention": policy.model_dump(exclude_none=True)})
            _note_policy(self.folder / _SEEN_POLICY_FILE, policy)

    async def adopt_policy(self, *, force: bool = False) -> None:
        """Record this folder's policy in the log if it was edited since the folder last looked.

        So an edit takes effect, while a worker that merely restarts with an old file undoes nothing.
        """
        ledger, own = self.gate.ledger, self.settings.retention
        seen = self.folder / _SEEN_POLICY_FILE
        edited = seen.exists() and seen.read_text() != _digest(own)
        if (edited or force) and own != ledger.policy.settings:
            await ledger.set_policy(own)
        _note_policy(seen, own)


@contextlib.asynccontextmanager
async def open_home(folder: Path) -> AsyncIterator[Home]:
    """`folder` must be absolute."""
    settings = load_settings(folder)
    async with contextlib.AsyncExitStack() as stack:
        log = await _open_log(folder, settings)
        stack.push_async_callback(log.close)
        control = Board(log, CONTROL)
        await control.refresh()
        id, hasher = await _identify(folder, log, control)
        own_key = hasher.key
        control.listen(partial(_follow_adoption, hasher, own_key))
        ledger = Ledger(control, hasher, settings.retention)
        if control.get(POLICY) is None:
            await ledger.set_policy(settings.retention)
        if not (folder / _SEEN_POLICY_FILE).exists():
            _note_policy(folder / _SEEN_POLICY_FILE, settings.retention)
        stores = await _open_stores(folder, settings, id, log, ledger)
        if stores.hot:
            stack.push_async_callback(stores.hot.close)
        gate = Gate(stores, ledger, Board(log, POSITIONS), hasher)
        follower = asyncio.create_task(_follow_ledger(gate))
        stack.callback(follower.cancel)
        yield Home(id, folder, settings, gate, Positions(gate), own_key, stack)


async def _open_log(folder: Path, settings: Settings) -> Log:
    if settings.kafka is None:
        return await SqliteLog.open(folder / EMBEDDED_LOG, settings.retention.pace)
    return await KafkaLog.open(settings.kafka, settings.retention.pace)


async def _identify(folder: Path, log: Log, control: Board) -> tuple[str, Hasher]:
    """Found the home if the log is new, and check that we fit it. The first founding counts."""
    founded = any(control.under(_FOUNDING))
    key = load_key(folder, create=not founded)
    counts = {topic: log.partition_counts[topic] for topic in RECORD_TOPICS}
    if key and not founded:
        ours = {"format": LOG_FORMAT, "key": Hasher(key).fingerprint, "partitions": counts}
        await control.post({_FOUNDING + random_label(): ours})
    id, (founding, _, _) = min(control.under(_FOUNDING), key=lambda item: item[1].offset)
    check_format(founding["format"])
    if key is None or Hasher(key).fingerprint != founding["key"]:
        raise Incompatible(
            f"the log of {folder} was written with another secret key; copy {KEY_FILE} from the "
            f"home that created it, or set {KEY_VARIABLE}"
        )
    if counts != founding["partitions"]:
        raise Incompatible(
            f"the topics were created with the partition counts {founding['partitions']} and now "
            f"have {counts}, which would split threads; export, and import under a new prefix"
        )
    return id, Hasher(key)


async def _open_stores(
    folder: Path, settings: Settings, id: str, log: Log, ledger: Ledger
) -> Stores:
    embedder = Embedder(settings.embedder)
    root = settings.views.path
    if "://" in root or not Path(os.path.normpath(folder / root)).is_relative_to(folder):
        root = (
            f"{root.rstrip('/')}/{id}"  # homes that share a place must not drop each other's tables
        )
    if "://" not in root:
        (folder / root).mkdir(parents=True, exist_ok=True)
        root = str(folder / root)
    options = {name: v.get_secret_value() for name, v in settings.views.storage_options.items()}
    views = Views(root, options, ledger.control)
    if ledger.control.get(SERVING) is None:
        await views.serve(id, embedder.name)
    # A copy is brought up to date from the log, so it must not outlast the log's tombstones.
    lifetime_s = min(_CACHE_LIFETIME_S, ledger.policy.tombstones_kept / SECOND / 2)
    hot = None
    if settings.kafka:
        url = settings.redis.url.get_secret_value()
        hot = HotGroups(url, f"{settings.kafka.prefix}:{id}", lifetime_s)
    return Stores(log, views, hot, embedder, lifetime_s)


def _follow_adoption(hasher: Hasher, own_key: bytes, key: str, posted: Posted) -> None:
    if key == _ADOPTED_KEY:
        hasher.adopt(
            _masked(bytes.fromhex(posted.value["wrapped"]), own_key, posted.value["nonce"])
        )


def _masked(key: bytes, own_key: bytes, nonce: str) -> bytes:
    """Wraps a key of up to 64 bytes, and unwraps it again."""
    pad = hashlib.blake2b(nonce.encode(), key=own_key, person=b"adopted key").digest()
    return bytes(a ^ b for a, b in zip(key, pad, strict=False))


async def _follow_ledger(gate: Gate) -> None:
    """An idle process must hear of a purge too, and drop what it has cached."""
    while True:
        await asyncio.sleep(_FOLLOW_EVERY_S)
        gate.stores.expire_caches()
        with contextlib.suppress(Unavailable):
            await gate.ledger.control.refresh()


def _digest(policy: RetentionSettings) -> str:
    return hashlib.sha256(policy.model_dump_json(exclude_defaults=True).encode()).hexdigest()


def _note_policy(path: Path, policy: RetentionSettings) -> None:
    with contextlib.suppress(OSError):  # a read-only folder cannot be edited either
        path.write_text(_digest(policy))
