"""Positions and cursors: offsets by partition, as opaque text that belongs to one home."""

from mnemolog.home import Home
from mnemolog.streams.errors import InvalidInput
from mnemolog.streams.log import Offsets, Partition


def to_token(home: Home, offsets: Offsets) -> str:
    parts = (f"{topic}.{number}.{offset}" for (topic, number), offset in offsets.items())
    return "_".join((home.id, *parts))


def to_offsets(home: Home, token: str, ends: Offsets) -> dict[Partition, int]:
    id, *parts = token.strip().split("_")
    try:
        fields = [part.split(".") for part in parts]
        offsets = {Partition(topic, int(number)): int(offset) for topic, number, offset in fields}
        if id == home.id and all(0 <= at <= ends[partition] for partition, at in offsets.items()):
            return offsets
    except (ValueError, KeyError):
        pass
    raise InvalidInput("this position or cursor does not come from this home")
