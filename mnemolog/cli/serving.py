"""Serving a home over HTTP and MCP, and the keys that open it."""

import asyncio
from typing import TYPE_CHECKING, Any

import click

from mnemolog.cli.common import (
    folder,
    home_option,
    json_option,
    port_type,
    print_json,
    show,
    with_memory,
)
from mnemolog.cli.processes import run_until_signalled

if TYPE_CHECKING:
    from mnemolog.memory import Memory

_all_tenants = click.option("--all-tenants", is_flag=True, help="Across all tenants.")


@click.command()
@home_option
@click.option("--host", help="Any but a loopback address needs keys. Default: 127.0.0.1.")
@click.option("--port", type=port_type, help="0 takes a free one. Default: 8420.")
def serve(home: str, host: str | None, port: int | None) -> None:
    """Serve the HTTP API, the console and metrics."""
    from mnemolog.local import open_working_home
    from mnemolog.server.app import serving

    async def work() -> None:
        async with open_working_home(folder(home)) as opened:
            own = opened.settings.server
            async with serving(opened, host or own.host, own.port if port is None else port) as url:
                click.echo(f"ready  {url}")
                await asyncio.Event().wait()

    run_until_signalled(work())


@click.group()
def keys() -> None:
    """Create, list and revoke API keys."""


@keys.command()
@click.option(
    "--rights", default="read,write", show_default=True, help="Also: share, erase, admin."
)
@click.option("--user", help="Bind it to this user.")
@_all_tenants
@json_option
@with_memory
def create(
    memory: "Memory", rights: str, user: str | None, all_tenants: bool, as_json: bool
) -> None:
    """Print a new key. It cannot be shown again."""
    asked: list[Any] = rights.replace(",", " ").split()
    key = memory.create_key(asked, user=user, all_tenants=all_tenants)
    if as_json:
        print_json(key)
    else:
        click.echo(key.secret)
        click.echo(f"Its id is {key.id}. The key cannot be shown again.", err=True)


@keys.command("list")
@click.option("--user", help="Only this user's.")
@_all_tenants
@json_option
@with_memory
def list_keys(memory: "Memory", user: str | None, all_tenants: bool, as_json: bool) -> None:
    """List a tenant's keys."""
    show(
        memory.api_keys(user=user, all_tenants=all_tenants),
        as_json,
        {
            "id": lambda key: key.id,
            "bound to": lambda key: key.bound_to,
            "rights": lambda key: ",".join(key.rights),
            "created": lambda key: key.created_at,
            "revoked": lambda key: key.revoked_at,
        },
        "No keys.",
    )


@keys.command()
@click.argument("id")
@_all_tenants
@with_memory
def revoke(memory: "Memory", id: str, all_tenants: bool) -> None:
    """Revoke a key, on every server at once."""
    memory.revoke_key(id, all_tenants=all_tenants)
    click.echo("Revoked.")


COMMANDS: list[click.Command] = [serve, keys]
