"""What a caller may do. A call that nobody has thought about here is refused rather than allowed."""

from collections.abc import Mapping
from typing import Any

from mnemolog.calls import LocalCalls
from mnemolog.calls.keys import Grant, KeyRight
from mnemolog.projections.thread.closing import owners_open_to
from mnemolog.server.errors import Forbidden
from mnemolog.server.wire import Operation
from mnemolog.streams.errors import InvalidInput
from mnemolog.streams.events import DEFAULT_TENANT
from mnemolog.streams.values import MAX_NAME_LENGTH

WITHIN_A_TENANT = frozenset(
    {
        "create_key",
        "api_keys",
        "revoke_key",
        "hold",
        "release_hold",
        "write_rule",
        "retire_rule",
        "status",
    }
)
"""The admin calls that a tenant's key may make. `status` has only counts, as /metrics does."""

_SCOPES = ("user", "agent", "thread", "namespace")


def tenant_for(grant: Grant, asked: str | None) -> str:
    if asked is not None and not 0 < len(asked) <= MAX_NAME_LENGTH:
        raise InvalidInput(f"tenant: give 1 to {MAX_NAME_LENGTH} characters")
    if grant.tenant is not None and asked not in (None, grant.tenant):
        raise Forbidden("this key belongs to another tenant")
    return grant.tenant or asked or DEFAULT_TENANT


def require(grant: Grant, right: KeyRight) -> None:
    if right not in grant.rights:
        raise Forbidden(f"this key lacks the right to {right}")


async def confined(
    grant: Grant, calls: LocalCalls, operation: Operation, given: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments with which the call is made for this caller, who has the call's right."""
    arguments = dict(given)
    if operation.right == "admin" and grant.tenant is not None:
        if operation.name not in WITHIN_A_TENANT or arguments.get("all_tenants"):
            raise Forbidden(f"{operation.name} spans tenants, and this key belongs to one")
        if operation.name == "create_key":
            for right in arguments["rights"]:
                require(grant, right)
    if grant.user is not None:
        arguments |= _as_user(grant.user, calls, operation, arguments)
        if operation.right == "write":
            await _refuse_others_threads(grant.user, calls, arguments)
    if _changes_shared_memory(operation, arguments):
        require(grant, "share")
    return arguments


def _as_user(
    user: str, calls: LocalCalls, operation: Operation, arguments: Mapping[str, Any]
) -> dict[str, Any]:
    name = operation.name
    if name == "append":
        events = calls._parse(arguments["events"])
        if any(event.user not in (None, user) for event in events):
            raise Forbidden("this key belongs to another user")
        return {"events": [event.model_copy(update={"user": user}) for event in events]}
    if name == "sync":
        return {}
    if name in ("erasure", "hurry_erasure"):
        # An id is known only to whoever asked for the erasure. A reference can be guessed.
        if arguments["id_or_reference"] not in calls._home.gate.ledger.erasures:
            raise Forbidden("a user's key follows an erasure by its id only")
        return {}
    if "user" not in operation.parameters or name.startswith("_"):
        raise Forbidden(f"{name} spans users, and this key belongs to one")
    if arguments.get("user") not in (None, user):
        raise Forbidden("this key belongs to another user")
    if operation.right == "erase" and not arguments.keys() & {*_SCOPES, "id"}:
        # Or a field that the client left undefined would erase all that the user has.
        raise InvalidInput("the scope is empty; name the user to erase all of their memory")
    shared_only = arguments.get("shared") and arguments.get("thread") is None
    return {} if shared_only else {"user": user}


async def _refuse_others_threads(
    user: str, calls: LocalCalls, arguments: Mapping[str, Any]
) -> None:
    """Whoever writes in a thread may read, and erase, what was written there in no user's name."""
    threads = {event.thread for event in arguments.get("events", ())} | {arguments.get("thread")}
    reader, labels = await calls._home.look(), calls._labels
    for thread in threads - {None}:
        if "" not in await owners_open_to(reader, labels("thread", thread), labels.owner(user)):
            raise Forbidden("a user's key cannot join a thread of other users")


def _changes_shared_memory(operation: Operation, arguments: Mapping[str, Any]) -> bool:
    if operation.right not in ("write", "erase"):
        return False
    if "shared" in operation.parameters:
        return bool(arguments.get("shared"))
    unscoped = all(arguments.get(name) is None for name in _SCOPES)
    return unscoped and "user" in operation.parameters and not operation.name.startswith("_")
