"""New checkpoint records, with the origins that they inherit.

A checkpoint holds what its ancestors held. So it keeps their origins and their dates, and an
erasure of any ancestor's user or thread covers it, however late it is written.
"""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.thread.checkpoints import CHECKPOINT, VALUE, WRITES, Checkpoints
from mnemolog.projections.thread.closing import DROPPING
from mnemolog.streams.pseudonyms import Origin, Pseudonyms, random_id
from mnemolog.streams.records import Draft, Record
from mnemolog.streams.values import Name

_SMALL_CHARACTERS = 256
_GREGORIAN_TO_UNIX_US = 12_219_292_800 * 10**6


class NewCheckpoint(BaseModel):
    id: Name
    parent: Name | None = None
    within: Name | None = None
    """For a subgraph's checkpoint, that of the outermost graph."""
    run: str | None = None
    checkpoint: str
    metadata: str
    versions: dict[str, str]
    values: dict[str, str | None]
    """Of the channels whose versions are new. None is an empty channel."""
    deltas: list[str] = []

    def needs_only(self, parent: Record) -> bool:
        """Whether its parent holds each value that it does not bring itself."""
        held = parent.body["versions"]
        return all(c in self.values or held.get(c) == v for c, v in self.versions.items())


@dataclass(frozen=True)
class CheckpointWriter:
    """Drafts one writer's records for a thread that it has just read."""

    pseudonyms: Pseudonyms
    thread: str
    records: RecordSet
    origins: tuple[Origin, ...]

    def checkpoint(self, namespace: str, new: NewCheckpoint) -> list[Draft]:
        known = self.records.folded(Checkpoints)
        parent_place = new.parent and place_of(self.pseudonyms, namespace, new.parent)
        parent = known.live.get(parent_place or "")
        small: dict[str, str] = {}
        large: dict[str, str] = {}
        drafts = []
        for channel, version in new.versions.items():
            if channel not in new.values:
                holder = known.holder(namespace, channel, version, parent)
                for size, own in (("small", small), ("large", large)):
                    if holder and channel in holder[size]:
                        own[channel] = holder[size][channel]
            elif (value := new.values[channel]) is None:
                continue
            elif len(value) <= _SMALL_CHARACTERS:
                small[channel] = value
            else:
                large[channel] = random_id()
                drafts.append(self._draft(VALUE, {"name": large[channel], "value": value}))
        body = new.model_dump(exclude={"values", "run"}) | {
            "thread": self.thread,
            "namespace": namespace,
            "place": place_of(self.pseudonyms, namespace, new.id),
            "parent_place": parent_place,
            "within": new.within and place_of(self.pseudonyms, "", new.within),
            "small": small,
            "large": large,
        }
        run = "" if new.run is None else self.pseudonyms("run", new.run)
        return [*drafts, self._draft(CHECKPOINT, body, run)]

    def writes(
        self, place: str, task: str, path: str, writes: Sequence[tuple[int, str, str]]
    ) -> Draft:
        return self._draft(WRITES, {"place": place, "task": task, "path": path, "writes": writes})

    def copy(self, record: Record) -> Draft:
        body = record.body | {"thread": self.thread} if record.kind == CHECKPOINT else record.body
        return self._draft(record.kind, body, record.task)

    def _draft(self, kind: str, body: Mapping[str, Any], run: str = "") -> Draft:
        return Draft(
            kind=kind,
            stream=self.origins[0].thread,
            identity=random_id(),
            origins=self.origins,
            owner=self.origins[0].user,
            task=run,
            body=body,
            seen=self.records.seen,
        )


def place_of(pseudonyms: Pseudonyms, namespace: str, id: str) -> str:
    return pseudonyms("checkpoint", namespace, id)


def descend(own: Origin, source: Record | None) -> tuple[Origin, ...]:
    """The origins of what continues a record. A writer that names no user continues its user."""
    if source is None:
        return (own,)
    own = own.replace(user=own.user or source.owner)
    same = [origin for origin in source.origins if origin == own.replace(since=origin.since)]
    first = same[0] if same else own
    return (first, *(origin for origin in source.origins if origin != first))


def dropping(
    pseudonyms: Pseudonyms, stream: str, *, dropped: Iterable[str] = (), refused: Iterable[str] = ()
) -> Draft:
    """Hides the earlier checkpoints in some places, or says that a place was refused.

    It is in no user's scope: erasing it would bring back what it dropped for somebody else.
    """
    identity = random_id()
    return Draft(
        kind=DROPPING,
        stream=stream,
        identity=identity,
        origins=(pseudonyms.origin(identity),),
        body={"dropped": sorted(dropped), "refused": sorted(refused)},
    )


def made_at(id: str) -> int | None:
    """The instant in a checkpoint id, which LangGraph makes as a version 6 UUID."""
    try:
        parsed = uuid.UUID(id)
    except ValueError:
        return None
    if parsed.version != 6:
        return None
    ticks = (parsed.int >> 80 << 12) | (parsed.int >> 64 & 0xFFF)
    return ticks // 10 - _GREGORIAN_TO_UNIX_US
