"""Answers the store's questions about what is hidden, from the ledger and its policy."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from mnemolog.retention import expiry
from mnemolog.retention.ledger import Ledger
from mnemolog.retention.mentions import Mentions
from mnemolog.streams.pseudonyms import Origin
from mnemolog.streams.records import Draft, Record, rewritten


class Hiding:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    @property
    def revision(self) -> int:
        return self._ledger.revision

    @property
    def tombstones_kept(self) -> int:
        return self._ledger.policy.tombstones_kept

    def marks_since(self, revision: int) -> frozenset[str] | None:
        return self._ledger.marks_since(revision)

    def covers(self, origins: Sequence[Origin]) -> bool:
        return self._ledger.fences.cover(origins)

    def must_go(self, origins: Sequence[Origin]) -> bool:
        return self.covers(origins) and not self._ledger.holds.cover(origins)

    def is_in_scope(self, origins: Sequence[Origin]) -> bool:
        fences = self._ledger.fences
        return bool(fences) and any(fences.matches(origins))

    def shown(self, records: Iterable[Record]) -> list[Record]:
        fences = self._ledger.fences
        kept = [r for r in records if not fences.cover(r.origins)] if fences else list(records)
        return list(map(self._redacted, kept)) if self._ledger.mentions else kept

    def admitted(self, draft: Draft) -> Draft:
        for words in self._ledger.mentions:
            if words.apply_to(draft.origins) and not self._ledger.holds.cover(draft.origins):
                draft = replace(draft, body=words.without(draft.kind, draft.body))
        return draft

    async def note_threads(self, origins: Iterable[Origin]) -> None:
        await self._ledger.note_threads(origins)

    def deadline(self, record: Record) -> int:
        return expiry.deadline(record, self._ledger.policy)

    def deadlines(self, records: Sequence[Record], now: int) -> dict[str, int]:
        return expiry.deadlines(records, self._ledger.policy, now)

    def idle_deadlines(self, records: Sequence[Record], events: Iterable[Record]) -> dict[str, int]:
        return expiry.idle_deadlines(records, events, self._ledger.policy)

    def _redacted(self, record: Record) -> Record:
        for words in self._ledger.mentions:
            # A finished pass has rewritten all that was in the log, but not what came in late.
            is_open = words.id in self._ledger.unfinished or record.timestamp > words.at
            if is_open and words.apply_to(record.origins):
                if (known := record.memo.get(key := (Mentions, words.id), False)) is False:
                    known = record.memo[key] = without_mentions(record, [words])
                record = known or record
        return record


def without_mentions(record: Record, mentions: Iterable[Mentions]) -> Record | None:
    """The rewrite of a record less these words, or None if it has none of them."""
    body = None
    for words in mentions:
        if words.apply_to(record.origins):
            body = words.without(record.kind, body or record.body)
    return None if body is None or body is record.body else rewritten(record, body)
