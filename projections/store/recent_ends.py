"""The log's ends as this process last saw them, which serve for as long as the log's lease.

Whatever hides records waits a lease before it is acknowledged. So recent ends may lack what
another process has added, but not a deletion that has returned.
"""

import math
import time
from collections.abc import Sequence

from mnemolog.streams.log import Offsets, Partition


class RecentEnds:
    def __init__(self, lease_s: float) -> None:
        self._lease_s = lease_s
        self._ends: dict[Partition, int] = {}
        self._until: dict[Partition, float] = {}

    def get(self, wanted: Sequence[Partition]) -> Offsets | None:
        now, ends = time.monotonic(), {}
        for partition in wanted:
            if self._until.get(partition, -math.inf) <= now:
                return None
            ends[partition] = self._ends[partition]
        return ends

    def renew(self, wanted: Sequence[Partition], ends: Offsets, asked_at: float) -> None:
        """A lease runs from before its request was sent, however late the answer came."""
        until = asked_at + self._lease_s
        for partition in wanted:
            self._ends[partition] = max(ends[partition], self._ends.get(partition, 0))
            self._until[partition] = max(until, self._until.get(partition, until))

    def advance(self, ends: Offsets) -> None:
        """To beyond this process's own writes."""
        for partition in ends.keys() & self._ends.keys():
            self._ends[partition] = max(ends[partition], self._ends[partition])
