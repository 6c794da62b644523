"""Searching."""

from typing import TYPE_CHECKING, Any

import click

from mnemolog.cli.common import (
    agent_option,
    json_option,
    show,
    thread_option,
    user_option,
    with_memory,
)

if TYPE_CHECKING:
    from mnemolog.memory import Memory
    from mnemolog.projections.search.ranking import Hit


@click.command()
@click.argument("query")
@user_option
@agent_option
@thread_option
@click.option("--tiers", multiple=True, help="episodic, semantic or procedural; commas or repeats.")
@click.option("-k", "--k", type=int, default=10, show_default=True, help="How many hits.")
@click.option("--as-of", metavar="TIME", help="What had happened, and was true, by then.")
@click.option("--linked", is_flag=True, help="Pages bring the pages that they link to.")
@click.option("--explain", is_flag=True, help="Show what each score is the sum of.")
@json_option
@with_memory
def recall(
    memory: "Memory",
    query: str,
    tiers: tuple[str, ...],
    explain: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Search a user's memory and the shared memory."""
    wanted: Any = [tier.strip() for given in tiers for tier in given.split(",")] or None
    why = {"signals": _signals} if explain else {}
    show(
        memory.recall(query, tiers=wanted, **options),
        as_json,
        {
            "score": lambda hit: f"{hit.score:.2f}",
            **why,
            "tier": lambda hit: hit.tier,
            "time": lambda hit: hit.time,
            "id": lambda hit: hit.id,
            "text": lambda hit: hit.text[:300],
        },
        "Nothing found."
        if options["user"]
        else "Nothing found. Without --user, a user's memory is not searched.",
    )


def _signals(hit: "Hit") -> str:
    return ", ".join(f"{name} {value:+.1f}" for name, value in hit.signals.items())


COMMANDS = [recall]
