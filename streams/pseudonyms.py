"""Keyed hashes that stand in for names wherever a name must not be stored."""

import functools
import hashlib
import secrets
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
import orjson

from mnemolog.streams.times import NEVER

_PSEUDONYM_BYTES = 12


def random_id() -> str:
    return secrets.token_hex(_PSEUDONYM_BYTES)


def random_ids(count: int) -> list[str]:
    """With one call to the system."""
    return secrets.token_bytes(count * _PSEUDONYM_BYTES).hex(" ", _PSEUDONYM_BYTES).split()


def without_user(thread: str) -> str:
    """The mark of whatever was written to this thread in no user's name."""
    return f"-{thread}"


class Origin(msgspec.Struct, array_like=True, frozen=True, order=True, gc=False):
    """Where a record came from, in pseudonyms. A record is erased when any of its origins is.

    A derived record copies the origins of its sources, so it can be erased after they expired.
    """

    ref: str
    """The one thing that `forget(id=...)` would mean here."""
    tenant: str
    user: str
    thread: str
    others: tuple[str, ...]
    """Its id, its agent, the people it is about, its namespaces."""
    since: int
    """The earlier of when it happened and when it was recorded."""

    def replace(self, **changes: Any) -> "Origin":
        return msgspec.structs.replace(self, **changes)

    @property
    def marks(self) -> frozenset[str]:
        """Every pseudonym by which a scope can select it."""
        whose = self.user or (self.thread and without_user(self.thread))
        return frozenset(filter(None, (self.ref, self.tenant, whose, self.thread, *self.others)))


class Hasher:
    """Holds the key under which a home's pseudonyms are made."""

    def __init__(self, key: bytes) -> None:
        self.adopt(key)

    def adopt(self, key: bytes) -> None:
        self.key = key
        self._keyed = hashlib.blake2b(key=key, digest_size=_PSEUDONYM_BYTES)

    def __call__(self, *parts: object) -> str:
        return self.of(parts)

    def of(self, parts: tuple[object, ...]) -> str:
        state = self._keyed.copy()
        state.update(orjson.dumps(parts))
        return state.hexdigest()

    @property
    def fingerprint(self) -> str:
        return self("fingerprint")


class Pseudonyms:
    """The pseudonyms of one tenant. The same name in another tenant has an unrelated pseudonym."""

    def __init__(self, hasher: Hasher, tenant_name: str) -> None:
        self._hasher = hasher
        self.tenant_name = tenant_name
        self._recurring: Callable[..., str] = self

    @property
    def tenant(self) -> str:
        return self._recurring("tenant")

    def __call__(self, field: str, *values: object) -> str:
        return self._hasher.of((self.tenant_name, field, *values))

    def for_batch(self) -> "Pseudonyms":
        """The same pseudonyms, with each user, thread and agent hashed once. It holds their names."""
        remembering = Pseudonyms(self._hasher, self.tenant_name)
        remembering._recurring = functools.cache(self.__call__)
        return remembering

    def task(self, name: str) -> str:
        return self._recurring("task", name)

    def owner(self, user: str | None) -> str:
        """Whose memory it is: a user's, or with no user the tenant's shared memory."""
        return self("shared") if user is None else self("user", user)

    def origin(
        self,
        ref: str,
        *,
        id: str | None = None,
        user: str | None = None,
        thread: str | None = None,
        agent: str | None = None,
        about: Iterable[str] = (),
        namespace: tuple[str, ...] = (),
        time: int | None = None,
    ) -> Origin:
        pseudonym = self._recurring
        others = [pseudonym("user", name) for name in about] if about else []
        for end in range(len(namespace)):
            others.append(pseudonym("namespace", *namespace[: end + 1]))
        if id is not None:
            others.append(self("id", id))
        if agent is not None:
            others.append(pseudonym("agent", agent))
        return Origin(
            ref,
            pseudonym("tenant"),
            "" if user is None else pseudonym("user", user),
            "" if thread is None else pseudonym("thread", thread),
            tuple(others),
            NEVER if time is None else time,
        )
