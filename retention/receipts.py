"""An erasure as its requester sees it."""

from dataclasses import dataclass
from datetime import datetime

from mnemolog.retention.ledger import ERASING, Ledger, Request
from mnemolog.streams.times import now, to_datetime

NOT_CHECKED = (
    "the brokers' disks, and replicas other than each partition's leader",
    "backups, snapshots and old versions in an object store",
    "copies that consumers, analysts or a language model's provider have made",
    "blocks that a file system or a device has freed and not yet overwritten",
)


@dataclass(frozen=True, slots=True)
class Receipt:
    """What was asked and what was done. It holds no personal data."""

    scope: list[str]
    """The fields that the request named, without their values."""
    requested_at: datetime
    due_at: datetime
    erased_at: datetime | None
    removed: dict[str, int]
    """Records removed, by topic; each from the log and from its view."""
    checked: dict[str, int]
    """What the check read, and found nothing in."""
    not_checked: list[str]
    holds: list[str]


@dataclass(frozen=True, slots=True)
class Erasure:
    """`state` is `hidden`, then `erased`; `held` under a legal hold; `dry_run` if nothing was done."""

    id: str
    state: str
    counts: dict[str, int]
    """The records that it matched when it was made, by tier."""
    waiting_for: str | None
    overdue: bool
    receipt: Receipt | None


def describe(ledger: Ledger, request: Request) -> Erasure:
    if request.id not in ledger.erasures or request.at is None:
        return Erasure("", "dry_run", request.counts, None, False, None)
    progress = ledger.progress(request.id)
    due = request.at + ledger.policy.erase_within
    receipt = Receipt(
        scope=list(request.fields),
        requested_at=to_datetime(request.at),
        due_at=to_datetime(due),
        erased_at=None if progress.finished_at is None else to_datetime(progress.finished_at),
        removed=dict(progress.removed),
        checked=dict(progress.checked),
        not_checked=list(NOT_CHECKED),
        holds=list(progress.holds),
    )
    counts = dict(request.counts)
    if progress.state == "erased":
        return Erasure(request.id, "erased", counts, None, False, receipt)
    if ledger.is_held(request.id):
        holds = ", ".join(f"{id} ({ledger.active_holds[id].reason})" for id in progress.holds)
        return Erasure(request.id, "held", counts, f"the release of hold {holds}", False, receipt)
    begun = ledger.is_due(request)
    waiting_for = (ledger.control.get(ERASING) or "a worker") if begun else "the next purge"
    overdue = progress.state == "hidden" and now() > due
    return Erasure(request.id, "hidden", counts, waiting_for, overdue, receipt)
