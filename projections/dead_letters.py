"""What could not be read, kept with the reason so that it can be mended and sent again."""

import base64
import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice, starmap
from typing import Any
from urllib.parse import unquote

from mnemolog.projections.projection import Projection
from mnemolog.streams.errors import InvalidInput
from mnemolog.streams.events import DEFAULT_TENANT
from mnemolog.streams.log import DEAD_LETTERS, Entry, Partition
from mnemolog.streams.pseudonyms import Hasher, Pseudonyms
from mnemolog.streams.records import Draft, Record, encode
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
_MAX_BYTES = 28 * 2**20
_SHORTENED_BYTES = 2**15
_ESCAPE = re.compile(r"(?<!\\)\\+(?:u([0-9a-fA-F]{4})|((?:x[0-9a-fA-F]{2}\\*)+)|[nrt]|(?=[\"'/]))")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\ufffd]")


@dataclass(frozen=True, slots=True)
class DeadLetter:
    """An entry that an ingress topic refused. `key` and `value` are exactly what the client sent,
    or their beginnings if it is `shortened`."""

    id: str
    door: str
    reason: str
    recorded_at: datetime
    key: bytes | None
    value: bytes | None
    reference: bytes | None
    shortened: bool = False


def to_draft(
    hasher: Hasher,
    ingress: Partition,
    entry: Entry,
    reason: str,
    max_bytes: Mapping[str, int],
    part: int | str | None = None,
) -> Draft:
    """It cannot be parsed, so it is taken to be about everyone whom it might name.

    Only so many names fit in its head. An erasure also searches its text. Letters that come
    of one entry each have their own `part`.
    """
    sent = {
        "key": entry.key,
        "value": entry.value,
        "reference": dict(entry.headers).get("reference"),
    }
    text = _as_text(entry.key, entry.value and entry.value[:_MAX_BYTES])
    place = (entry.offset, entry.timestamp, *(() if part is None else [part]))
    identity = hasher("dead-letter", *ingress, *place)
    names = {_unquoted(match[0]) for match in islice(_QUOTED.finditer(text), _MAX_NAMES)}
    names |= {match[0] for match in islice(_WORD.finditer(text), _MAX_NAMES)}
    fields = [(m[1], _unquoted(m[2])) for m in islice(_NAMED.finditer(text), _MAX_NAMES)]
    origins = []
    for tenant in _tenants(entry, text):
        pseudonyms = Pseudonyms(hasher, tenant)
        origin = pseudonyms.origin(identity, about=names)
        origins.append(origin.replace(others=(*origin.others, *starmap(pseudonyms, fields))))
    draft = Draft(
        kind=LETTER,
        stream=identity,
        identity=identity,
        origins=tuple(origins),
        recorded_at=entry.timestamp,
        variant=ingress.topic,
        body={"door": ingress.topic, "reason": reason},
    )
    limit = min(max_bytes[DEAD_LETTERS], _MAX_BYTES)
    if sum(len(part or b"") for part in sent.values()) < limit:
        with contextlib.suppress(InvalidInput):
            whole = replace(draft, body={**draft.body, **{n: _stored(v) for n, v in sent.items()}})
            if len(encode(whole, max_bytes=limit)) <= limit:
                return whole
    beginnings = {name: _stored(part and part[:_SHORTENED_BYTES]) for name, part in sent.items()}
    return replace(draft, body={**draft.body, **beginnings, "shortened": True})


def to_letter(record: Record) -> DeadLetter:
    body = record.body
    key, value, reference = (_restored(body[part]) for part in ("key", "value", "reference"))
    when, is_short = to_datetime(record.recorded_at), body.get("shortened", False)
    return DeadLetter(
        record.identity, body["door"], body["reason"], when, key, value, reference, is_short
    )


def searchable(body: Mapping[str, Any]) -> tuple[str, bool]:
    """A letter as text, also with any layers of escapes undone, and whether that is all of it."""
    key, value, reference = (_restored(body[part]) for part in ("key", "value", "reference"))
    text = f"{_as_text(key, value)} {_as_text(reference, None)}"
    plain = unquote(_ESCAPE.sub(_unescaped, text))
    plain = plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    is_binary = len(_CONTROL.findall(text[:_SHORTENED_BYTES])) * 10 > len(text[:_SHORTENED_BYTES])
    return f"{text} {plain}" if plain != text else text, not (is_binary or body.get("shortened"))


def names(text: str, name: str) -> bool:
    """Whether a name is in a text, and is not just a part of a longer one."""
    whole = rf"(?<![A-Za-z0-9_])(?<![A-Za-z0-9][-.@]){re.escape(name)}(?![-.@]?[A-Za-z0-9_])"
    return name in text and bool(re.search(whole, text))


def gives(text: str, field: str, name: str) -> bool:
    """Whether a name follows that of a field, in whatever notation."""
    given = rf"(?<![A-Za-z_]){field}(_?[iI]d)?\W{{1,12}}{re.escape(name)}(?![-.@]?[A-Za-z0-9_])"
    return name in text and bool(re.search(given, text))


def _as_text(key: bytes | None, value: bytes | None) -> str:
    raw = b" ".join(filter(None, (key, value)))
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        text = f"{raw.decode(errors='replace')} {raw.decode('cp1252', 'replace')}"
    if b"\0" in raw:  # UTF-16, in either byte order
        own = value or key or b""
        text += " ".join(("", *(own.decode(f"utf-16-{end}", "replace") for end in ("le", "be"))))
    return text


def _unescaped(match: re.Match[str]) -> str:
    if match[1]:
        return chr(int(match[1], 16))
    if match[2]:
        raw = bytes.fromhex(re.sub(r"[x\\]", "", match[2]))
        return raw.decode(errors="ignore") or raw.decode("latin-1")
    return "" if match[0].endswith("\\") else " "


def _tenants(entry: Entry, text: str) -> list[str]:
    with contextlib.suppress(InvalidInput):
        fields = parse_json((entry.value or entry.key or b"")[:_MAX_BYTES])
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


LETTERS = Projection(kinds=(LETTER,), topic=DEAD_LETTERS, tier="dead_letters", max_bytes=_MAX_BYTES)
