"""Deleting."""

from typing import TYPE_CHECKING, Any

import click

from mnemolog.cli.common import json_option, print_json, with_memory

if TYPE_CHECKING:
    from mnemolog.memory import Memory


@click.command()
@click.option("--user")
@click.option("--agent")
@click.option("--thread")
@click.option("--id")
@json_option
@with_memory
def forget(memory: "Memory", as_json: bool, **scope: Any) -> None:
    """Erase a scope."""
    print_json(memory.forget(**{name: value for name, value in scope.items() if value is not None}))


COMMANDS = [forget]
