"""Procedures."""

from typing import TYPE_CHECKING, Any

import click

from mnemolog.cli.common import json_option, show, user_option, with_memory

if TYPE_CHECKING:
    from mnemolog.memory import Memory


@click.command()
@click.argument("goal")
@user_option
@click.option("-k", "--k", type=int, default=3, show_default=True, help="How many procedures.")
@json_option
@with_memory
def procedures(memory: "Memory", goal: str, as_json: bool, **options: Any) -> None:
    """Show how the fleet has reached similar goals."""
    show(
        memory.procedures(goal, **options),
        as_json,
        {
            "id": lambda procedure: procedure.id,
            "worked": lambda procedure: procedure.successes,
            "failed": lambda procedure: procedure.failures,
            "procedure": lambda procedure: procedure.text,
        },
        "No procedures yet.",
    )


COMMANDS = [procedures]
