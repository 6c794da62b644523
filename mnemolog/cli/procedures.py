"""Procedures and standing rules."""

from typing import TYPE_CHECKING, Any

import click

from mnemolog.cli.common import json_option, show, user_option, with_memory

if TYPE_CHECKING:
    from mnemolog.memory import Memory


@click.command()
@click.argument("goal", required=False)
@user_option
@click.option("-k", "--k", type=int, default=3, show_default=True, help="How many procedures.")
@json_option
@with_memory
def procedures(memory: "Memory", goal: str | None, as_json: bool, **options: Any) -> None:
    """Show how the fleet has reached similar goals, or with no GOAL what works best."""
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


@click.group()
def rules() -> None:
    """List, write and retire the rules that every agent of the tenant is given."""


@rules.command("list")
@json_option
@with_memory
def list_rules(memory: "Memory", as_json: bool) -> None:
    """List the rules in force."""
    show(
        memory.rules(),
        as_json,
        {
            "id": lambda rule: rule.id,
            "name": lambda rule: rule.name,
            "version": lambda rule: rule.version,
            "rule": lambda rule: rule.text,
        },
        "No rules yet.",
    )


@rules.command()
@click.argument("name")
@click.argument("text")
@click.option("--expected-version", help="Fail unless the rule is at this version.")
@with_memory
def write(memory: "Memory", name: str, text: str, expected_version: str | None) -> None:
    """Set or revise a rule, and print its version."""
    click.echo(memory.write_rule(name, text, expected_version=expected_version).version)


@rules.command()
@click.argument("name")
@with_memory
def retire(memory: "Memory", name: str) -> None:
    """Take a rule out of force. `history` keeps its revisions."""
    memory.retire_rule(name)


COMMANDS = [procedures, rules]
