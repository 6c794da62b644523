"""The ledger: erasures, holds and the policy, as the control topic has them. It holds no names."""

import asyncio
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mnemolog.projections.store.views import Views
from mnemolog.retention.archive import Archive, write_archive
from mnemolog.retention.fences import Fence, Fences
from mnemolog.retention.mentions import Mentions
from mnemolog.retention.policy import Policy, RetentionSettings
from mnemolog.streams import times
from mnemolog.streams.pseudonyms import Hasher, Origin, random_id
from mnemolog.streams.state_topics import StateEntry, StateTopic
from mnemolog.streams.times import NEVER

POLICY = "policy"
PURGE = "purge"
ERASING = "erasing"
LAST_WAIT = "the log's old files to be deleted"
"""What `ERASING` says once a pass has found the views and the log clean."""
ERASURE = "erasure/"
HOLD = "hold/"

_WIDENING = "widening/"
_PROGRESS = "progress/"
_URGENT = "urgent/"
_RELEASE = "release/"
_OF_AN_ERASURE = (ERASURE, _WIDENING, _PROGRESS, _URGENT)
_ENTRIES_PER_ARCHIVE = 500


@dataclass(frozen=True, kw_only=True)
class Request:
    """An erasure or a hold, as it was asked for. It never changes."""

    id: str
    tenant: str
    fields: list[str]
    clauses: list[list[str]]
    user: str = ""
    """If set, the threads of this user are covered too, as far as they were written by no user."""
    reference: str = ""
    reason: str = ""
    counts: dict[str, int] = field(default_factory=dict)
    at: int | None = None
    """None until it is posted, when the log's clock decides."""
    asked: list[str] = field(default_factory=list)
    """For an id: the marks that were asked for. The clause is on the record that was found."""
    members: list[list[str]] = field(default_factory=list)
    """For a thread: each of its users with it, so that a later reply can be erased with them."""
    mentions: dict[str, int] = field(default_factory=dict)
    """Keyed hashes of the words to remove from other records, each with its length."""
    remaining: dict[str, int] = field(default_factory=dict)
    """How many things of each sort may be in the scope, and are left."""
    commitments: dict[str, str] = field(default_factory=dict)
    """For the receipt: a salted hash of each name in the scope."""


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far an erasure has come."""

    state: str = "hidden"
    removed: dict[str, int] = field(default_factory=dict)
    holds: list[str] = field(default_factory=list)
    checked: dict[str, int] = field(default_factory=dict)
    finished_at: int | None = None
    unconfirmed: list[str] = field(default_factory=list)
    signed: str = ""
    """The hash of its signed receipt."""


class Ledger:
    def __init__(
        self,
        control: StateTopic,
        hasher: Hasher,
        default: RetentionSettings,
        archive: Archive | None,
    ) -> None:
        self.control = control
        self.policy = Policy(default, hasher)
        self.fences = Fences()
        self.holds = Fences()
        self.erasures: dict[str, Request] = {}
        """Without the archived ones, until `all_erasures` has been awaited."""
        self.unfinished: set[str] = set()
        """The erasures that are hidden or held."""
        self.active_holds: dict[str, Request] = {}
        self.mentions: list[Mentions] = []
        self.revision = 0
        """The offset after the last entry by which something may have become hidden."""
        self.finished = 0
        """Grows whenever an erasure ends."""
        self.hasher = hasher
        self._hidden: list[tuple[int, str | None]] = []
        """Each such revision, with a mark of what it concerns. None concerns everything."""
        self._by_id: dict[str, list[Request]] = defaultdict(list)
        self._threads: dict[str, set[str]] = defaultdict(set)
        self._clauses: dict[str, set[frozenset[str]]] = {}
        self._archive = archive
        self._archived_to = archive.position if archive else 0
        if archive:
            self.fences.archived = archive.fences
        control.listen(self._apply)
        if archive:
            self._hidden = [(archive.revision, None)]
            self.revision = archive.revision

    async def all_erasures(self) -> dict[str, Request]:
        if self._archive:
            await self.control.fill_in()
            self._archive = self.fences.archived = None
        return self.erasures

    async def archive(self, views: Views, home: str) -> None:
        """Write a new snapshot, if it would spare those who open the home enough."""
        if self.control.position - self._archived_to < _ENTRIES_PER_ARCHIVE:
            return
        erasures = await self.all_erasures()
        done = {id for id, one in erasures.items() if not one.mentions} - self.unfinished
        entries = {
            key: entry
            for key, entry in self.control.under("")
            if not (key.startswith(_OF_AN_ERASURE) and key.split("/")[1] in done)
        }
        fences = [fence for id in done for fence in self.fences_of(erasures[id])]
        self._archived_to = position = self.control.position
        await asyncio.to_thread(
            write_archive, views, home, position, self.revision, entries, fences
        )

    def fences_of(self, request: Request) -> list[Fence]:
        at = NEVER if request.id in self.active_holds or request.at is None else request.at
        return [Fence(request.id, clause, at) for clause in self._clauses.get(request.id, ())]

    def marks_since(self, revision: int) -> frozenset[str] | None:
        later = self._hidden[bisect_right(self._hidden, revision, key=lambda one: one[0]) :]
        marks = {mark for _, mark in later}
        return None if None in marks else frozenset(filter(None, marks))

    def unfinished_marks(self) -> frozenset[str]:
        """Whatever a pass may yet remove or rewrite has one of these."""
        fenced = (min(clause) for id in self.unfinished for clause in self._clauses.get(id, ()))
        mentioned = (words.tenant for words in self.mentions if words.id in self.unfinished)
        return frozenset((*fenced, *mentioned))

    def erasures_by_id(self, pseudonym: str) -> list[Request]:
        return self._by_id.get(pseudonym, [])

    def former_threads(self, user: str) -> set[str]:
        """Those that erasures have found to be a user's."""
        return self._threads.get(user, set())

    def progress(self, id: str) -> Progress:
        return Progress(**self.control.get(_PROGRESS + id, {}))

    def is_held(self, id: str) -> bool:
        """Whether an erasure has done all that it can until one of its holds is released."""
        progress = self.progress(id)
        return progress.state == "held" and self.active_holds.keys() >= set(progress.holds)

    def is_due(self, request: Request) -> bool:
        """Whether an erasure has waited long enough for others to share its pass."""
        return (
            self.is_urgent(request.id)
            or times.now() >= (request.at or 0) + self.policy.batch_window
        )

    def is_urgent(self, id: str) -> bool:
        return bool(self.control.get(_URGENT + id))

    async def record(self, kind: str, requests: Iterable[Request]) -> None:
        await self.control.announce({kind + request.id: vars(request) for request in requests})

    async def widen(self, clauses: Mapping[str, Iterable[frozenset[str]]]) -> None:
        """Add to erasures or holds, by id, the clauses that they lack."""
        new = {id: set(own) - self._clauses[id] for id, own in clauses.items()}
        await self.control.announce(
            {
                f"{_WIDENING}{id}/{random_id()}": [sorted(clause) for clause in own]
                for id, own in new.items()
                if own
            }
        )

    async def note_threads(self, origins: Iterable[Origin]) -> None:
        """Widen erasures to threads that only these arriving records show to be their users'."""
        clauses, origins = defaultdict(set), list(origins) if self.fences else []
        if self._archive and self.fences.covering(origins) - self.erasures.keys():
            await self.all_erasures()
        for id, clause in self.fences.widenings(origins, self._user_of):
            clauses[id].add(clause)
        await self.widen(clauses)

    async def report(self, progress: Mapping[str, Progress]) -> None:
        await self.control.put(
            {_PROGRESS + id: vars(now) for id, now in progress.items() if now != self.progress(id)}
        )

    async def hurry(self, ids: Iterable[str]) -> None:
        await self.control.put({_URGENT + id: True for id in ids if not self.is_urgent(id)})

    async def release(self, id: str) -> None:
        await self.control.put({_RELEASE + id: True})

    async def set_policy(self, settings: RetentionSettings) -> None:
        await self.control.announce({POLICY: settings.model_dump(exclude_none=True)})

    def _user_of(self, id: str) -> str:
        return self.erasures[id].user if id in self.erasures else ""

    def _apply(self, key: str, entry: StateEntry) -> None:
        kind, _, rest = key.partition("/")
        kind, id, revision = f"{kind}/", rest.partition("/")[0], entry.offset + 1
        if key == POLICY:
            self.policy = Policy(RetentionSettings.model_validate(entry.value), self.hasher)
            self._hide(revision, None)
        elif kind == _PROGRESS:
            if entry.value["state"] == "erased":
                self.unfinished.discard(id)
                self.finished += 1
            elif id in self.erasures or (self._archive and self._archive.time_of(id)):
                self.unfinished.add(id)
        elif kind == ERASURE:
            if id not in self.erasures:
                self._add_erasure(_request(entry), revision)
            self._add_clauses(self.erasures[id], entry.value["clauses"], revision)
        elif kind == HOLD:
            self.active_holds[id] = _request(entry)
            self._add_clauses(self.active_holds[id], entry.value["clauses"], revision)
        elif kind == _WIDENING and (request := self.erasures.get(id) or self.active_holds.get(id)):
            self._add_clauses(request, entry.value, revision)
        elif kind == _WIDENING and self._archive and (at := self._archive.time_of(id)):
            known = Request(id=id, tenant="", fields=[], clauses=[], at=at)
            self._add_clauses(known, entry.value, revision)
        elif kind == _RELEASE:
            self.active_holds.pop(id, None)
            self.holds = Fences(f for h in self.active_holds.values() for f in self.fences_of(h))

    def _add_erasure(self, request: Request, revision: int) -> None:
        self.erasures[request.id] = request
        if self.progress(request.id).state != "erased":
            self.unfinished.add(request.id)
        for mark in request.asked:
            self._by_id[mark].append(request)
        for user, thread in request.members:
            self._threads[user].add(thread)
        if request.mentions:
            at = request.at or 0
            self.mentions.append(
                Mentions(request.id, request.tenant, at, request.mentions, self.hasher)
            )
            self._hide(revision, request.tenant)

    def _add_clauses(self, request: Request, clauses: Any, revision: int) -> None:
        known = self._clauses.setdefault(request.id, set())
        for clause in set(map(frozenset, clauses)) - known:
            known.add(clause)
            if request.id in self.active_holds:
                self.holds.add(Fence(request.id, clause, NEVER))
                continue
            self.fences.add(Fence(request.id, clause, request.at or 0))
            self._hide(revision, mark := min(clause))
            if request.user and mark.startswith("-"):
                self._threads[request.user].add(mark[1:])

    def _hide(self, revision: int, mark: str | None) -> None:
        self.revision = max(self.revision, revision)
        self._hidden.append((self.revision, mark))


def end_of_tick(timestamp: int) -> int:
    """Kafka's clock counts milliseconds. What shares one with a deletion counts as before it."""
    return timestamp - timestamp % 1000 + 999


def _request(entry: StateEntry) -> Request:
    request = Request(**entry.value)
    return request if request.at else replace(request, at=end_of_tick(entry.timestamp))
