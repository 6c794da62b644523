"""The record: the one envelope for everything in the log, whatever its tier.

Its key is `<stream>.<random>`. Its value is two lines of JSON: a head of pseudonyms and times, which
is all that retention needs, and a body, which alone holds content. A later entry with the same
key removes the record: a tombstone wholly, a *redacted* record by taking its place. A *rewrite*
has the same head and fewer words, and keeps the record's offset, and so its place in every order.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import orjson
from msgspec.structs import force_setattr

from mnemolog.streams import times
from mnemolog.streams.errors import Incompatible, InvalidInput
from mnemolog.streams.lazy import cached_property
from mnemolog.streams.log import Entry
from mnemolog.streams.pseudonyms import Origin, random_ids
from mnemolog.streams.values import MAX_BYTES

LOG_FORMAT = 1

_KEY = re.compile(rb"[0-9a-f]{24}\.[0-9a-f]{24}")
_REMOVING = re.compile(rb'"re(mains|writes)"')
_MAX_HEAD_BYTES = 4 * 2**20


class _Head(msgspec.Struct, omit_defaults=True, gc=False):
    """A record's first line. `Draft` and `Record` say what the fields mean."""

    v: int
    kind: str
    identity: str
    origins: tuple[Origin, ...]
    sent: int
    owner: str = ""
    task: str = ""
    variant: str = ""
    time: int | None = None
    recorded_at: int | None = None
    ttl: int | None = None
    slot: str = ""
    seen: int | None = None
    remains: bool = False
    rewrites: int | None = None
    derived: tuple[str, ...] = ()


_read_head, _write_head = msgspec.json.Decoder(_Head).decode, msgspec.json.Encoder().encode


class Seen(NamedTuple):
    """What a writer had read of a stream."""

    offset: int
    epoch: int
    records: Sequence["Record"]

    def includes(self, records: Iterable["Record"]) -> list["Record"]:
        """Those of the records that it had read, in whichever epoch they are now."""
        read = {(record.key, record.is_redacted) for record in self.records}
        return [record for record in records if (record.key, record.is_redacted) in read]


@dataclass(kw_only=True, slots=True)
class Draft:
    """A record that has not been appended yet. Treat it as frozen; freezing it is slow."""

    kind: str
    stream: str
    """What is read together, and so shares a partition: a thread, or an owner's memories."""
    identity: str
    """Of records with one identity, the first in the log wins. They must share a stream."""
    origins: tuple[Origin, ...]
    """Its own origin, then those of its sources."""
    body: Mapping[str, Any]
    owner: str = ""
    task: str = ""
    variant: str = ""
    """What a policy or a processor can single it out by, such as an event's type."""
    time: int | None = None
    """When it happened. None means when it was recorded."""
    recorded_at: int | None = None
    """When it first reached a log, if that was not this append."""
    ttl: int | None = None
    slot: str = ""
    seen: Seen | None = None
    """Makes the write conditional: it loses to any winner of its slot at this offset or later."""


class Record(msgspec.Struct, eq=False, dict=True):
    """A draft as it was read back. Treat it, and its body, as frozen: caches share them."""

    key: str
    offset: int
    timestamp: int
    head: bytes
    payload: bytes
    kind: str
    identity: str
    origins: tuple[Origin, ...]
    owner: str
    task: str
    variant: str
    time: int
    recorded_at: int
    ttl: int | None
    slot: str
    seen: int | None
    is_redacted: bool
    is_rewrite: bool = False
    derived: tuple[str, ...] = ()
    """The processors that had seen it before it was rewritten, or restored from a backup."""
    vectors: Any = None
    """Its passages' embeddings, end to end, when it was read from a view."""
    awaits_vectors: bool = False
    memo: dict[object, Any] = {}
    """What has been worked out from it, which thus goes when it does."""

    @property
    def stream(self) -> str:
        return stream_of(self.key)

    @property
    def origin(self) -> Origin:
        return self.origins[0]

    @cached_property
    def body(self) -> dict[str, Any]:
        body: dict[str, Any] = orjson.loads(self.payload)
        return body

    @cached_property
    def marks(self) -> frozenset[str]:
        return frozenset().union(*(origin.marks for origin in self.origins))

    @property
    def entry(self) -> Entry:
        value = self.head + b"\n" + self.payload
        return Entry(self.offset, self.timestamp, self.key.encode(), value)


class Change(NamedTuple):
    """What one entry does to one key."""

    key: str
    record: Record | None

    @property
    def removes(self) -> bool:
        return self.record is None or self.record.is_redacted or self.record.is_rewrite


def stream_of(key: str) -> str:
    return key.partition(".")[0]


def new_key(stream: str) -> str:
    """Every append takes a new key. With a shared key, compaction would keep the last copy of a
    retried record while the views keep the first."""
    return new_keys([stream])[0]


def new_keys(streams: Sequence[str]) -> list[str]:
    return [f"{stream}.{id}" for stream, id in zip(streams, random_ids(len(streams)), strict=True)]


def encode(draft: Draft, *, max_bytes: int = MAX_BYTES, as_redacted: bool = False) -> bytes:
    head = _Head(
        LOG_FORMAT,
        draft.kind,
        draft.identity,
        draft.origins,
        times.now(),
        draft.owner,
        draft.task,
        draft.variant,
        draft.time,
        draft.recorded_at,
        draft.ttl,
        draft.slot,
        None if draft.seen is None else draft.seen.offset,
        as_redacted,
    )
    try:
        first, second = _write_head(head), orjson.dumps(draft.body)
        _read_head(first)  # only reading checks types, and a head that fails would stop its readers
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"cannot be stored as JSON: {error}") from None
    if len(second) > max_bytes or len(first) > _MAX_HEAD_BYTES:
        size = len(first) + len(second)
        raise InvalidInput(f"too large: {size:,} bytes as JSON, and the limit is {max_bytes:,}")
    return first + b"\n" + second


def decode(key: str, offset: int, timestamp: int, head: bytes, payload: bytes) -> Record:
    try:
        own = _read_head(head)
    except msgspec.ValidationError:
        check_format(orjson.loads(head)["v"])  # a later format may have other fields
        raise
    if own.v != LOG_FORMAT:
        check_format(own.v)
    if (recorded_at := own.recorded_at) is None:
        # Kafka's clock counts milliseconds. The sender's clock only orders records within one.
        last = timestamp - timestamp % 1000 + 999
        recorded_at = timestamp if own.sent < timestamp else last if own.sent > last else own.sent
    for origin in own.origins:
        if origin.since > recorded_at:
            force_setattr(origin, "since", recorded_at)  # nothing else has seen it yet
    return Record(
        key,
        offset if own.rewrites is None else own.rewrites,
        timestamp,
        head,
        payload,
        own.kind,
        own.identity,
        own.origins,
        own.owner,
        own.task,
        own.variant,
        recorded_at if own.time is None else own.time,
        recorded_at,
        own.ttl,
        own.slot,
        own.seen,
        own.remains,
        own.rewrites is not None,
        own.derived,
    )


def as_redacted(record: Record, draft: Draft) -> Record:
    """The record as it will read once this redacted one has taken its place."""
    head, _, payload = encode(draft, as_redacted=True).partition(b"\n")
    return decode(record.key, record.offset, record.timestamp, head, payload)


def rewritten(record: Record, body: Mapping[str, Any]) -> Record:
    """The record as it will read once its `entry`, with this body, has been appended."""
    fixed = {"rewrites": record.offset, "recorded_at": record.recorded_at}
    head = orjson.dumps(orjson.loads(record.head) | fixed)
    return decode(record.key, record.offset, record.timestamp, head, orjson.dumps(body))


def seen_by(record: Record, processors: Iterable[str]) -> Record:
    """The record, marked so that these processors pass over it."""
    if not (derived := sorted({*record.derived, *processors})):
        return record
    head = orjson.dumps(orjson.loads(record.head) | {"derived": derived})
    return decode(record.key, record.offset, record.timestamp, head, record.payload)


def check_format(version: int) -> None:
    """The one place where older formats would be upgraded, step by step."""
    if version > LOG_FORMAT:
        raise Incompatible(
            f"the log holds format {version}, and this release reads up to {LOG_FORMAT}; "
            "upgrade mnemolog"
        )


def is_ours(entry: Entry) -> bool:
    """False for a heartbeat, and for what a client has sent to one of our topics by mistake."""
    is_record = entry.value is None or entry.value.startswith(b'{"v":')
    return is_record and bool(_KEY.fullmatch(entry.key or b""))


def may_remove(entry: Entry) -> bool:
    """Whether it may be a tombstone, a redacted record or a rewrite. It decodes nothing."""
    value = entry.value
    return value is None or bool(_REMOVING.search(value, 0, value.find(b"\n")))


def changes(entries: Iterable[Entry]) -> Iterator[Change]:
    for offset, timestamp, raw_key, value, _ in filter(is_ours, entries):
        key = (raw_key or b"").decode()
        if value is None:
            yield Change(key, None)
        else:
            head, _, payload = value.partition(b"\n")
            yield Change(key, decode(key, offset, timestamp, head, payload))
