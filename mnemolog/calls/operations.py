"""Operating a home. These calls span its tenants."""

from collections import Counter
from dataclasses import dataclass

from mnemolog.calls.call import Calls, call
from mnemolog.projections import dead_letters
from mnemolog.projections.dead_letters import DeadLetter
from mnemolog.projections.store.where import Where
from mnemolog.retention.positions import door_key
from mnemolog.retention.rebuild import rebuild
from mnemolog.retention.receipts import describe
from mnemolog.retention.removal import remove
from mnemolog.streams.errors import Conflict, NotFound, Unavailable
from mnemolog.streams.log import (
    DEAD_LETTERS,
    DELETIONS,
    DOORS,
    INBOX,
    RECORD_TOPICS,
    Message,
    Partition,
    partition_of,
    partitions,
)
from mnemolog.streams.records import Record
from mnemolog.streams.values import Name


@dataclass(frozen=True, slots=True)
class Status:
    kind: str
    """`embedded` or `cluster`."""
    lag: dict[str, int]
    """Entries not yet processed, for each door, view and deriver."""
    dead_letters: int
    refused_deletions: int
    """Deletion requests that could not be read or were unsafe. Nothing was deleted for them."""
    suppressed: int
    """Events that an erasure has kept out at the inbox."""
    erasures: dict[str, int]
    """By state."""
    overdue_erasures: int
    troubles: dict[str, str]
    warnings: list[str]


class OperationCalls(Calls):
    @call("admin")
    async def status(self) -> Status:
        """How far behind each processor is, and whatever needs an operator."""
        home, gate = self._home, self._home.gate
        reading = await gate.look_at_workers()
        troubles = home.positions.troubles()
        lag: Counter[str] = Counter()
        for topic in (*DOORS, *RECORD_TOPICS):
            for follower in home.positions.followers(topic):
                end = reading.ends[follower.partition]
                try:
                    lag[follower.name] += max(end - await follower.position(end), 0)
                except Unavailable as error:
                    troubles[str(follower.partition)] = str(error)
        letters = await gate.stores.groups.find(DEAD_LETTERS, Where(), reading.ends, bodies=False)
        doors = [letter.variant for letter in reading.visible(letters)]
        erasures = [describe(gate.ledger, request) for request in gate.ledger.erasures.values()]
        return Status(
            kind="cluster" if home.settings.kafka else "embedded",
            lag=dict(lag),
            dead_letters=len(doors),
            refused_deletions=doors.count(DELETIONS),
            suppressed=sum(
                gate.positions.get(door_key(door), {}).get("suppressed", 0)
                for door in partitions(gate.log, INBOX)
            ),
            erasures=dict(Counter(erasure.state for erasure in erasures)),
            overdue_erasures=sum(erasure.overdue for erasure in erasures),
            troubles=troubles,
            warnings=await self._warnings(),
        )

    @call("admin")
    async def rebuild(self) -> None:
        """Fold the log into new tables, with this home's embedder, and then switch to them."""
        await rebuild(self._home.gate)

    @call("admin")
    async def dead_letters(self) -> list[DeadLetter]:
        """What the inbox and the deletions topic refused, oldest first."""
        letters = await (await self._home.look()).find(DEAD_LETTERS, Where())
        return [dead_letters.to_letter(record) for record in letters]

    @call("admin")
    async def resend_dead_letter(self, id: Name, *, mended: str | None = None) -> None:
        """Send a dead letter to its door again: as it was, or with a `mended` event or scope."""
        record = await self._letter(id)
        letter = dead_letters.to_letter(record)
        key, value = letter.key, letter.value
        if mended is not None:
            key, value = (
                (mended.encode(), None) if letter.door == DELETIONS else (key, mended.encode())
            )
        headers = [("reference", letter.reference)] if letter.reference else []
        await self._home.gate.log.append([Message(Partition(letter.door, 0), key, value, headers)])
        await self._drop(record)

    @call("admin")
    async def drop_dead_letter(self, id: Name) -> None:
        """Delete a dead letter that has been dealt with."""
        await self._drop(await self._letter(id))

    async def _letter(self, id: str) -> Record:
        if id.isascii() and len(id) > 8 and set(id) <= set("0123456789abcdef"):
            for record in await (await self._home.look()).group(DEAD_LETTERS, id):
                if record.identity == id:
                    return record
        raise NotFound("no dead letter has that id")

    async def _drop(self, record: Record) -> None:
        gate = self._home.gate
        partition = partition_of(gate.log, DEAD_LETTERS, record.group)
        if not await remove(gate, partition, [(record, None)]):
            raise Conflict("the dead letter is under a legal hold, and stays")

    async def _warnings(self) -> list[str]:
        stores, settings = self._home.gate.stores, self._home.settings
        warnings = await stores.hot.warnings() if stores.hot else []
        if stores.embedder.name != stores.views.embedder:
            warnings.append(f"the views use {stores.views.embedder}; run `mnemolog rebuild`")
        if settings.retention != self._home.gate.ledger.policy.settings:
            warnings.append(
                "the policy in mnemolog.toml is not the one in force; see `mnemolog retention plan`"
            )
        return warnings
