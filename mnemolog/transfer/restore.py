"""Reads a backup into a home: a new one, or one with the same key."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import orjson
from pydantic import TypeAdapter

from mnemolog.home import Home
from mnemolog.projections import episodic
from mnemolog.projections.items.items import ITEM
from mnemolog.projections.registry import projection_of
from mnemolog.projections.store.where import Where
from mnemolog.retention.audit import BY_FOLDER, ENTRY, RECEIPT, AuditEntry
from mnemolog.retention.hiding import without_mentions
from mnemolog.retention.ledger import ERASURE, HOLD, POLICY, Progress, Request
from mnemolog.retention.mentions import Mentions
from mnemolog.retention.policy import RetentionSettings
from mnemolog.retention.signing import digest
from mnemolog.streams.errors import InvalidInput
from mnemolog.streams.events import DEFAULT_TENANT
from mnemolog.streams.log import RECORD_TOPICS, THREADS, Message, Offsets, partition_of, partitions
from mnemolog.streams.pseudonyms import Hasher, Origin, Pseudonyms
from mnemolog.streams.records import Record, as_redacted, decode, new_key
from mnemolog.transfer.backup import AUDITED, LEDGER, PROGRESS, check_backup_format, key_of
from mnemolog.transfer.files import Located
from mnemolog.transfer.formats import located
from mnemolog.transfer.walks import FOLDED

_PSEUDONYM = re.compile(r"[0-9a-f]{24}")
_BATCH_RECORDS = 1000
_BATCH_BYTES = 8 * 2**20


def is_backup(first: object) -> bool:
    return isinstance(first, dict) and first.get("mnemolog") == "backup"


@dataclass
class Backup:
    """All but the records of a backup that has been read to its end."""

    key: bytes = field(repr=False)
    ledger: dict[str, Any]

    @classmethod
    def checked(cls, values: Iterable[Located]) -> "Backup":
        key, ledger, records, stated = b"", {}, 0, None
        for where, line in values:
            with located(where):
                if stated is not None:
                    raise InvalidInput("the backup has ended; import what follows by itself")
                if not key:
                    key = key_of(line)
                elif "ledger" in line:
                    ledger[line["ledger"]] = _checked_entry(line["ledger"], line["value"])
                elif "end" in line:
                    stated = line["records"]
                else:
                    projection_of(_record(line).kind)
                    records += 1
        if stated != records:
            raise InvalidInput("the backup is incomplete: it was cut short, or lines were removed")
        return cls(key, ledger)

    def obey(self, values: Iterable[Located]) -> None:
        """Take in a later ledger of the same home."""
        entries, home, stated = {}, None, None
        for where, line in values:
            with located(where):
                if home is None:
                    if not (isinstance(line, dict) and line.get("mnemolog") == "ledger"):
                        raise InvalidInput("not a ledger; `mnemolog export --ledger` writes one")
                    check_backup_format(line)
                    home = line["home"]
                elif "end" in line:
                    stated = line["entries"]
                else:
                    entries[line["ledger"]] = _checked_entry(line["ledger"], line["value"])
        if stated != len(entries):
            raise InvalidInput("the ledger is incomplete: it was cut short, or lines were removed")
        if home != Hasher(self.key).fingerprint:
            raise InvalidInput("the ledger is another home's than the backup")
        self.ledger |= entries


class Restore:
    """The ledger goes in first, so that nothing erased is readable even for a moment."""

    def __init__(self, home: Home, backup: Backup, outcomes: Counter[str]) -> None:
        self._home = home
        self._ledger = home.ledger
        self._backup = backup
        self._outcomes = outcomes
        self._before: Offsets = {}
        self._hidden: set[str] = set()

    async def begin(self) -> None:
        await self._ledger.all_erasures()
        await self._home.adopt_key(self._backup.key)
        self._before = (await self._home.snapshot()).ends
        control = self._ledger.control
        is_new = not any(
            self._before[p] for p in partitions(self._home.repository.log, *RECORD_TOPICS)
        )
        audit, given = self._home.audit, self._backup.ledger
        await audit.state_topic.send(
            {name: v for name, v in given.items() if name.startswith(AUDITED)}
        )
        await audit.note("restore", BY_FOLDER, "", ["backup"])
        entries = {
            n: v for n, v in given.items() if n.startswith(LEDGER) and control.get(n) is None
        }
        if is_new and POLICY in self._backup.ledger:
            entries[POLICY] = self._backup.ledger[POLICY]
        if not is_new:  # an erasure that finished elsewhere may have work to do here
            entries = {name: v for name, v in entries.items() if not name.startswith(PROGRESS)}
        await control.announce(entries)
        if POLICY in entries:  # or the next edit to the file would bring its old schedules back
            self._home.write_policy_to_file()

    async def note_threads(self, records: Sequence[Record]) -> None:
        await self._ledger.note_threads(origin for record in records for origin in record.origins)

    async def write(self, records: Sequence[Record]) -> None:
        """Takes a batch of one topic."""
        repository, topic = self._home.repository, projection_of(records[0].kind).topic
        await repository.snapshot()
        streams = {record.stream for record in records}
        where = Where.of("group", streams) if topic in FOLDED else _same_as(records)
        stored = await repository.streams.find(topic, where, self._before, bodies=False)
        taken, given = ({record.identity for record in own} for own in (stored, records))
        latest = {_rivals(topic, r): r.recorded_at for r in stored if r.identity not in given}
        messages = []
        for record in records:
            kept: Record | None = None
            if not self._ledger.holds.cover(record.origins):
                record = _without_mentions(record, self._ledger.mentions)
            elif words := {w.id for w in self._ledger.mentions if without_mentions(record, [w])}:
                self._hidden |= words
            if erasures := self._ledger.fences.covering(self._origins(record)):
                outcome = "suppressed"
                if self._ledger.holds.cover(record.origins):
                    outcome, kept = "held", record
                    self._hidden |= erasures
                elif record.kind == episodic.EVENT:
                    kept = as_redacted(record, episodic.erased(record))
            elif record.identity in taken:
                outcome = "present"
            elif record.recorded_at < latest.get(_rivals(topic, record), 0):
                outcome = "outdated"
            else:
                outcome, kept = projection_of(record.kind).tier, record
            self._outcomes[outcome] += 1
            if kept and record.identity not in taken:
                partition = partition_of(repository.log, topic, record.stream)
                messages.append(Message(partition, kept.entry.key, kept.entry.value))
        if messages:
            await repository.log.append(messages)
            self._home.repository.written.set()

    def _origins(self, record: Record) -> tuple[Origin, ...]:
        """An item of format 1 may be a user's without saying so. Its tenant's name is known only
        if it is the default or has a policy."""
        if record.kind != ITEM or record.owner:
            return record.origins
        user = self._home.settings.store.user_of((*record.body["namespace"], record.body["key"]))
        for name in (DEFAULT_TENANT, *self._ledger.policy.settings.tenants) if user else ():
            if (pseudonyms := Pseudonyms(self._home.hasher, name)).tenant == record.origin.tenant:
                return (record.origin.replace(user=pseudonyms.owner(user)),)
        return record.origins

    async def finish(self) -> None:
        """An erasure that ended before its held records arrived must look again."""
        await self._home.survey.widen(list(self._ledger.active_holds.values()))
        await self._ledger.report(
            {
                id: replace(self._ledger.progress(id), state="hidden", finished_at=None)
                for id in self._hidden
                if self._ledger.progress(id).state == "erased"
            }
        )


def batches_of(values: Iterable[Located]) -> Iterator[list[Record]]:
    """Each of one topic, and with whole streams where their order matters."""
    batch: list[Record] = []
    size, last_topic = 0, None
    for record in (_record(line) for _, line in values if "head" in line):
        topic = projection_of(record.kind).topic
        is_full = len(batch) >= _BATCH_RECORDS or size > _BATCH_BYTES
        may_end = is_full and (topic not in FOLDED or record.stream != batch[-1].stream)
        if batch and (may_end or topic != last_topic):
            yield batch
            batch, size = [], 0
        batch.append(record)
        size, last_topic = size + len(record.payload), topic
    if batch:
        yield batch


def _record(line: dict[str, Any]) -> Record:
    head, body = line["head"], line["body"]
    record = decode(new_key(line["group"]), 0, 0, orjson.dumps(head), orjson.dumps(body))
    if (
        not _PSEUDONYM.fullmatch(line["group"])
        or not isinstance(body, dict)
        or head.keys() & {"seen", "rewrites"}
    ):
        raise InvalidInput("not a record of a backup")
    _same_as([record]).clauses()
    return record


def _without_mentions(record: Record, mentions: Sequence[Mentions]) -> Record:
    cleaned = without_mentions(record, mentions)
    return decode(record.key, 0, 0, record.head, cleaned.payload) if cleaned else record


def _checked_entry(name: str, value: Any) -> Any:
    """Every process reads the ledger, and none could start after an entry that it cannot read."""
    if not name.startswith((*LEDGER, *AUDITED)):
        raise InvalidInput("not an entry of the ledger")
    if name == POLICY:
        RetentionSettings.model_validate(value)
    elif name.startswith(ENTRY):
        TypeAdapter(AuditEntry).validate_python(
            value | {"tenant": str(value["tenant"]), "at": int(value["at"]) / 1e6}
        )
    elif name.startswith(RECEIPT):
        if not isinstance(value, str) or name != RECEIPT + digest(value):
            raise InvalidInput("a receipt is damaged")
    elif name.startswith(PROGRESS):
        Progress(**value)
    elif name.startswith((ERASURE, HOLD)):
        _check_clauses(TypeAdapter(Request).validate_python(vars(Request(**value))).clauses)
    elif isinstance(value, list):
        _check_clauses(value)
    return value


def _check_clauses(clauses: Iterable[list[str]]) -> None:
    if not all(clause and all(isinstance(mark, str) for mark in clause) for clause in clauses):
        raise InvalidInput("a scope of the ledger is damaged")


def _same_as(records: Iterable[Record]) -> Where:
    return Where.of("identity", (record.identity for record in records))


def _rivals(topic: str, record: Record) -> tuple[str, str]:
    """Appended after a newer record with the same answer, an older one would take its place."""
    return record.stream, "" if topic == THREADS else record.slot or record.identity
