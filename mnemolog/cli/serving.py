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


def _not_empty(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    if value == "":
        raise click.BadParameter("it is empty")
    return value


@click.command()
@home_option
@click.option("--tenant", callback=_not_empty, help="Default: the API key's, or default.")
@click.option("--user", callback=_not_empty, help="Whose memory. Without it, shared memory only.")
@click.option("--shared", is_flag=True, help="Let the model change shared memory.")
@click.option("--read-only", is_flag=True, help="Offer only search and read.")
@click.option("--agent", callback=_not_empty, help="The agent that logged events name.")
@click.option("--thread", callback=_not_empty, help="Where they go. Default: a new thread.")
@click.option("--port", type=port_type, help="Speak streamable HTTP here, instead of stdio.")
@click.option("--host", default="127.0.0.1", help="Any but a loopback address needs keys.")
def mcp(home: str, tenant: str | None, port: int | None, host: str, **chosen: Any) -> None:
    """Offer one user's memory, or the shared one, to a model as MCP tools."""
    from mnemolog.local import open_working_home
    from mnemolog.memory import opener_of
    from mnemolog.server.tools import ToolScope, tool_server
    from mnemolog.server.tools_http import serving_tools
    from mnemolog.streams.events import DEFAULT_TENANT

    scope = ToolScope(**{name: value for name, value in chosen.items() if value is not None})
    if scope.shared and scope.user is not None:
        raise click.UsageError("give --user or --shared, not both")

    async def over_stdio() -> None:
        async with opener_of(home, tenant)() as calls:
            await tool_server(calls, scope).run_stdio_async()

    async def over_http(port: int) -> None:
        async with (
            open_working_home(folder(home)) as opened,
            serving_tools(opened, tenant or DEFAULT_TENANT, scope, host, port) as url,
        ):
            click.echo(f"ready  {url}")
            await asyncio.Event().wait()

    if port is None:
        # Signals keep their defaults: a cancellation would wait for ever on the thread reading stdin.
        asyncio.run(over_stdio())
    else:
        run_until_signalled(over_http(port))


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


COMMANDS: list[click.Command] = [serve, mcp, keys]
