"""The processors behind the two topics that other people's clients write to."""

import abc
import logging
from collections.abc import Sequence

from mnemolog.projections import dead_letters, episodic, inbox
from mnemolog.retention.gate import Gate
from mnemolog.retention.ledger import ERASURE, Request, end_of_tick
from mnemolog.retention.positions import door_key, door_position
from mnemolog.retention.requests import Asked, prepare
from mnemolog.retention.scopes import DeletionScope
from mnemolog.streams.errors import InvalidInput
from mnemolog.streams.log import HEARTBEAT, Batch, Entry, Partition
from mnemolog.streams.records import Draft

logger = logging.getLogger(__name__)


class Door(abc.ABC):
    """Its results are written before its position, and writing them twice changes nothing."""

    def __init__(self, gate: Gate, partition: Partition) -> None:
        self._gate = gate
        self._partition = partition

    async def position(self) -> int:
        return door_position(self._gate, self._partition)

    async def process(self, start: int, batch: Batch) -> None:
        entries = [entry for entry in batch.entries if entry.key != HEARTBEAT]
        suppressed = await self._admit(entries) if entries else 0
        key = door_key(self._partition)
        suppressed += self._gate.positions.get(key, {}).get("suppressed", 0)
        await self._gate.positions.post({key: {"position": batch.next, "suppressed": suppressed}})

    @abc.abstractmethod
    async def _admit(self, entries: Sequence[Entry]) -> int:
        """Returns how many entries an erasure suppressed."""


class InboxDoor(Door):
    async def _admit(self, entries: Sequence[Entry]) -> int:
        gate = self._gate
        await gate.look()
        drafts: list[Draft] = []
        suppressed = 0
        arrived = [inbox.read_entry(gate.hasher, self._partition, entry) for entry in entries]
        await gate.ledger.note_threads(draft.origins[0] for draft in arrived)
        for draft in arrived:
            if not gate.ledger.fences.cover(draft.origins) or gate.ledger.holds.cover(
                draft.origins
            ):
                drafts.append(draft)
                continue
            suppressed += 1
            if draft.kind == episodic.EVENT:
                drafts.append(episodic.erased(draft))
        await gate.write_unchecked(drafts)
        return suppressed


class DeletionsDoor(Door):
    async def _admit(self, entries: Sequence[Entry]) -> int:
        gate = self._gate
        await gate.look()
        asked: list[tuple[Entry, Asked]] = []
        refused: list[tuple[Entry, InvalidInput]] = []
        for entry in entries:
            id = gate.hasher("deletion", self._partition.number, entry.offset, entry.timestamp)
            reference = (dict(entry.headers).get("reference") or b"").decode(errors="replace")
            try:
                scope = DeletionScope.from_tombstone(entry.key, entry.value)
            except InvalidInput as refusal:
                refused.append((entry, refusal))
                continue
            if id not in gate.ledger.erasures:
                asked.append((entry, Asked(id, scope, reference, end_of_tick(entry.timestamp))))
        prepared = await prepare(gate, [one for _, one in asked]) if asked else []
        await gate.ledger.record(ERASURE, [p for p in prepared if isinstance(p, Request)])
        refused += [
            (entry, outcome)
            for (entry, _), outcome in zip(asked, prepared, strict=True)
            if isinstance(outcome, InvalidInput)
        ]
        await gate.write_unchecked(
            [dead_letters.to_draft(gate.hasher, self._partition, e, str(why)) for e, why in refused]
        )
        if refused:
            logger.error("refused %d deletion requests; see `mnemolog status`", len(refused))
        return 0
