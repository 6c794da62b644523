"""What the commands share. Nothing heavy is imported until a command runs."""

import dataclasses
import functools
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from rich.console import Console

T = TypeVar("T")
Command = Callable[..., None]

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

home_option = click.option(
    "--home",
    "home",
    metavar="DIR",
    envvar="MNEMOLOG_HOME",
    default=".mnemolog",
    help="The home's folder, or a server's URL. Default: $MNEMOLOG_HOME, then ./.mnemolog.",
)
port_type = click.IntRange(0, 65535)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
user_option = click.option("--user", help="Whose memory.")
agent_option = click.option("--agent", help="Only this agent's.")
thread_option = click.option("--thread", help="Only this thread's.")


def with_memory(command: Command) -> Command:
    """Add --home and --tenant, and pass the open Memory as the first argument."""

    @home_option
    @click.option("--tenant", help="The tenant. Default: the API key's, or default.")
    @functools.wraps(command)
    def opened(home: str, tenant: str | None, **options: Any) -> None:
        from mnemolog.memory import Memory

        if "://" not in home and not folder(home).exists():
            # A mistyped path would otherwise look like a home in which nothing is held.
            click.echo(f"note: starting a new, empty home at {printable(folder(home))}", err=True)
        with Memory(home) if tenant is None else Memory(home, tenant=tenant) as memory:
            command(memory, **options)

    return opened


def folder(home: str) -> Path:
    if "://" in home:
        raise click.UsageError("this command needs the home's folder, not a server's URL")
    return Path(home).expanduser().absolute()


def console(*, stderr: bool = False) -> "Console":
    """Stored text is shown as text: markup and emoji codes are off."""
    from rich.console import Console

    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr, markup=False, emoji=False, highlight=False, width=200 if piped else None
    )


def print_json(value: object) -> None:
    import orjson

    sys.stdout.buffer.write(orjson.dumps(value, _as_json, orjson.OPT_APPEND_NEWLINE))
    sys.stdout.buffer.flush()


def show(
    items: Iterable[T], as_json: bool, columns: Mapping[str, Callable[[T], object]], nothing: str
) -> None:
    if as_json:
        for item in items:
            print_json(item)
    elif rows := [[cell(item) for cell in columns.values()] for item in items]:
        print_table(list(columns), rows)
    else:
        click.echo(nothing, err=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.table import Column, Table

    columns = [Column(name, overflow="fold", no_wrap=name == "id") for name in headings]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    console().print(table)


def printable(value: object) -> str:
    """Control characters are spelled out, so that stored text cannot drive a terminal."""
    if isinstance(value, datetime):
        return value.strftime(
            "%Y-%m-%d %H:%M:%SZ" if not value.utcoffset() else "%Y-%m-%d %H:%M:%S%z"
        )
    text = "" if value is None else str(value)
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def _as_json(value: Any) -> object:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Mapping):
        return dict(value)
    return value.to_dict() if hasattr(value, "to_dict") else dataclasses.asdict(value)
