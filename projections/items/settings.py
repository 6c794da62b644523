"""The [store] section."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator

from mnemolog.streams.sections import Section

_USER = "{user}"


def _names_one_user(pattern: str) -> str:
    if pattern.split(".").count(_USER) != 1:
        raise ValueError(f'write segments joined by dots, one of them {_USER}: "users.{_USER}"')
    return pattern


class StoreSettings(Section):
    user_namespaces: tuple[Annotated[str, AfterValidator(_names_one_user)], ...] = ("users.{user}",)
    """How the namespaces that belong to a user begin. `*` stands for any segment."""

    def user_of(self, namespace: Sequence[str]) -> str | None:
        for pattern in (text.split(".") for text in self.user_namespaces):
            if len(pattern) <= len(namespace) and all(
                wanted in (_USER, "*", segment)
                for wanted, segment in zip(pattern, namespace, strict=False)
            ):
                return namespace[pattern.index(_USER)]
        return None
