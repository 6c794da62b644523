"""Turns deletion scopes into the requests that the ledger keeps."""

from collections.abc import Sequence
from typing import NamedTuple

from mnemolog.retention.fences import Fence
from mnemolog.retention.gate import Gate
from mnemolog.retention.ledger import Request
from mnemolog.retention.scopes import DeletionScope
from mnemolog.retention.survey import survey
from mnemolog.streams.errors import InvalidInput
from mnemolog.streams.labels import Labels
from mnemolog.streams.times import NEVER

_TIERS = ("thread", "episodic", "semantic", "procedural")


class Asked(NamedTuple):
    id: str
    scope: DeletionScope
    reference: str | None = None
    at: int | None = None


def reference_label(labels: Labels, reference: str) -> str:
    """A reference may name a person, so the ledger keeps only its hash."""
    return labels("reference", reference)


async def prepare(gate: Gate, asked: Sequence[Asked]) -> list[Request | InvalidInput]:
    """For each scope, the request to record or the reason to refuse it. Changes nothing."""
    labels = {one.id: Labels(gate.hasher, one.scope.tenant) for one in asked}
    fences = [Fence(one.id, one.scope.clause(labels[one.id]), one.at or NEVER) for one in asked]
    users = {
        one.id: labels[one.id].owner(one.scope.user)
        for one in asked
        if one.scope.user is not None and one.scope.id is None
    }
    findings = await survey(gate, fences, users)
    prepared: list[Request | InvalidInput] = []
    for one, fence in zip(asked, fences, strict=True):
        found = findings[one.id]
        clauses = [fence.clause, *found.widening]
        if one.scope.id is not None and len(found.refs) > 1:
            prepared.append(InvalidInput("the id matches several records; add a user or a thread"))
            continue
        if one.scope.id is not None and (found.refs or one.scope.fields == ["id"]):
            # Others may use the same id, so the fence is on what was found, or else on nothing.
            clauses = [frozenset(found.refs or [one.id])]
        own = labels[one.id]
        prepared.append(
            Request(
                id=one.id,
                tenant=own.tenant,
                fields=one.scope.fields or ["tenant"],
                clauses=[sorted(clause) for clause in clauses],
                user=users.get(one.id, ""),
                reference=reference_label(own, one.reference) if one.reference else "",
                counts=dict.fromkeys(_TIERS, 0) | found.counts,
                at=one.at,
            )
        )
    return prepared
