"""What a door could not read, kept with the reason so that it can be mended and sent again."""

import base64
import contextlib
import re
from dataclasses import dataclass
from datetime import datetime
from itertools import islice, starmap

from mnemolog.projections.projection import Projection
from mnemolog.streams.errors import InvalidInput
from mnemolog.streams.events import DEFAULT_TENANT
from mnemolog.streams.labels import Hasher, Labels
from mnemolog.streams.log import DEAD_LETTERS, Entry, Partition
from mnemolog.streams.records import Draft, Record
from mnemolog.streams.times import to_datetime
from mnemolog.streams.values import parse_json

LETTER = "dead-letter"

_QUOTED = re.compile(r'"(?:[^"\\]|\\.){1,1024}"')
_WORD = re.compile(r"[\w@+-]+(?:['.][\w@+-]+)*")
_TENANT = re.compile(r'"tenant"\s*:\s*(' + _QUOTED.pattern + ")")
_NAMED = re.compile(r'"(user|thread|agent|id)"\s*:\s*(\d+|' + _QUOTED.pattern + ")")
_MAX_NAMES = 1000
_MAX_TENANTS = 3
_PLAIN_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class DeadLetter:
    """An entry that a door refused. `key` and `value` are exactly what the client sent."""

    id: str
    door: str
    reason: str
    recorded_at: datetime
    key: bytes | None
    value: bytes | None
    reference: bytes | None


def to_draft(hasher: Hasher, door: Partition, entry: Entry, reason: str) -> Draft:
    """It cannot be parsed, so it is taken to be about everyone whom it might name."""
    raw = b" ".join(filter(None, (entry.key, entry.value)))
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        text = f"{raw.decode(errors='replace')} {raw.decode('cp1252', 'replace')}"
    if b"\0" in raw:  # UTF-16, in either byte order
        value = entry.value or entry.key or b""
        text += " ".join(("", *(value.decode(f"utf-16-{end}", "replace") for end in ("le", "be"))))
    identity = hasher("dead-letter", *door, entry.offset, entry.timestamp)
    names = {_unquoted(match[0]) for match in islice(_QUOTED.finditer(text), _MAX_NAMES)}
    names |= {match[0] for match in islice(_WORD.finditer(text), _MAX_NAMES)}
    fields = [(m[1], _unquoted(m[2])) for m in islice(_NAMED.finditer(text), _MAX_NAMES)]
    origins = []
    for tenant in _tenants(entry, text):
        labels = Labels(hasher, tenant)
        origin = labels.origin(identity, about=names)
        origins.append(origin._replace(others=(*origin.others, *starmap(labels, fields))))
    return Draft(
        kind=LETTER,
        group=identity,
        identity=identity,
        origins=tuple(origins),
        recorded_at=entry.timestamp,
        variant=door.topic,
        body={
            "door": door.topic,
            "reason": reason,
            "key": _stored(entry.key),
            "value": _stored(entry.value),
            "reference": _stored(dict(entry.headers).get("reference")),
        },
    )


def to_letter(record: Record) -> DeadLetter:
    body = record.body
    sent = (_restored(body[part]) for part in ("key", "value", "reference"))
    recorded_at = to_datetime(record.recorded_at)
    return DeadLetter(record.identity, body["door"], body["reason"], recorded_at, *sent)


def _tenants(entry: Entry, text: str) -> list[str]:
    with contextlib.suppress(InvalidInput):
        fields = parse_json(entry.value or entry.key or b"")
        if isinstance(fields, dict) and isinstance(fields.get("tenant", ""), str):
            return [fields.get("tenant") or DEFAULT_TENANT]
    named = [_unquoted(match[1]) for match in islice(_TENANT.finditer(text), _MAX_TENANTS)]
    return list(dict.fromkeys([*named, DEFAULT_TENANT]))


def _unquoted(token: str) -> str:
    try:
        return str(parse_json(token))
    except InvalidInput:
        return token.strip('"')


def _stored(raw: bytes | None) -> dict[str, str] | None:
    if raw is None:
        return None
    if len(raw) <= _PLAIN_BYTES and (text := raw.decode(errors="replace")).encode() == raw:
        return {"text": text}
    return {"base64": base64.b64encode(raw).decode()}


def _restored(stored: dict[str, str] | None) -> bytes | None:
    if stored is None:
        return None
    return stored["text"].encode() if "text" in stored else base64.b64decode(stored["base64"])


LETTERS = Projection(kinds=(LETTER,), topic=DEAD_LETTERS, tier="dead_letters", max_bytes=28 * 2**20)
