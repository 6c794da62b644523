"""The ListOffsets request, which precedes every read.

aiokafka's codec makes several Python calls for each field, which took a quarter of the round trip.
So a request is encoded once for all its uses, and an answer is read a topic at a time.
"""

import functools
import struct
from collections.abc import Iterable
from io import BytesIO
from typing import Any

from aiokafka import TopicPartition
from aiokafka.protocol.api import Request
from aiokafka.protocol.offset import OffsetRequest_v2, OffsetResponse_v2

_START, _LENGTH, _COUNT = struct.Struct(">4xi"), struct.Struct(">h"), struct.Struct(">i")
_PARTITION = struct.Struct(">ih8xq")


class _Answer(OffsetResponse_v2):  # type: ignore[misc]
    @classmethod
    def decode(cls, data: BytesIO) -> list[tuple[str, Iterable[tuple[int, int, int]]]]:
        """By topic: each partition's number, error code and offset."""
        topics: list[tuple[str, Iterable[Any]]] = []
        for _ in range(*_START.unpack(data.read(_START.size))):
            name = data.read(*_LENGTH.unpack(data.read(_LENGTH.size))).decode()
            (count,) = _COUNT.unpack(data.read(_COUNT.size))
            topics.append((name, _PARTITION.iter_unpack(data.read(count * _PARTITION.size))))
        return topics


class _Encoded(OffsetRequest_v2):  # type: ignore[misc]
    RESPONSE_TYPE = _Answer

    def __init__(self, *fields: object) -> None:
        super().__init__(*fields)
        self._bytes: bytes = super().encode()

    def encode(self) -> bytes:
        return self._bytes


class _ListOffsets(Request[_Encoded]):  # type: ignore[misc]
    API_KEY = _Encoded.API_KEY

    def __init__(self, encoded: _Encoded) -> None:
        self._encoded = encoded

    def build(self, request_struct_class: object) -> _Encoded:
        return self._encoded


@functools.lru_cache(1024)
def list_offsets(wanted: frozenset[TopicPartition], which: int, isolation: int, asker: int) -> Any:
    """A request for a client to send."""
    topics: dict[str, list[tuple[int, int]]] = {}
    for name, number in wanted:
        topics.setdefault(name, []).append((number, which))
    return _ListOffsets(_Encoded(asker, isolation, list(topics.items())))
