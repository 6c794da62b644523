"""Facts."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from mnemolog.cli.common import json_option, show, user_option, with_memory

if TYPE_CHECKING:
    from mnemolog.memory import Memory
    from mnemolog.projections.semantic.facts import Fact


@click.command()
@click.argument("text")
@user_option
@click.option("--shared", is_flag=True, help="For everyone in the tenant.")
@click.option("--key", help="A later fact with this key supersedes this one.")
@click.option("--valid-from", metavar="TIME", help="Since when it is true. Default: now.")
@json_option
@with_memory
def remember(memory: "Memory", text: str, as_json: bool, **options: Any) -> None:
    """State a fact."""
    _show([memory.remember(text, **options)], as_json)


@click.command()
@click.argument("id")
@user_option
@with_memory
def retract(memory: "Memory", id: str, user: str | None) -> None:
    """Say that a fact was never true."""
    memory.retract(id, user=user)


@click.command()
@user_option
@click.option("--as-of", metavar="TIME", help="What was true then.")
@click.option("--known-at", metavar="TIME", help="Going by what had been recorded by then.")
@json_option
@with_memory
def facts(memory: "Memory", as_json: bool, **options: Any) -> None:
    """List a user's facts and the shared ones."""
    _show(memory.facts(**options), as_json)


@click.command()
@click.argument("id")
@user_option
@json_option
@with_memory
def history(memory: "Memory", id: str, user: str | None, as_json: bool) -> None:
    """Show every value that a fact has had."""
    _show(memory.history(id, user=user), as_json)


def _show(found: Iterable["Fact"], as_json: bool) -> None:
    show(
        found,
        as_json,
        {
            "id": lambda fact: fact.id,
            "from": lambda fact: fact.valid_from,
            "to": lambda fact: fact.valid_to,
            "key": lambda fact: fact.key,
            "text": lambda fact: fact.text,
        },
        "No facts.",
    )


COMMANDS = [remember, retract, facts, history]
