"""Bringing data in."""

from itertools import islice
from typing import IO, TYPE_CHECKING

import click

from mnemolog.cli.common import with_memory
from mnemolog.streams.errors import InvalidInput

if TYPE_CHECKING:
    from mnemolog.memory import Memory


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=click.File("rb"))
@click.option("--user", help="The user of events that name none.")
@with_memory
def import_(memory: "Memory", files: tuple[IO[bytes], ...], user: str | None) -> None:
    """Import JSON Lines files of events, and return when they can be recalled."""
    from mnemolog.streams.events import Event
    from mnemolog.streams.values import parse_json

    for file in files:
        lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
        while batch := list(islice(lines, 1000)):
            events = []
            for number, line in batch:
                try:
                    event = Event.parse(parse_json(line))
                except InvalidInput as error:
                    raise InvalidInput(f"{file.name}, line {number}: {error}") from None
                events.append(event.model_copy(update={"user": event.user or user}))
            memory.append(events)
    memory.sync(timeout=None)


COMMANDS = [import_]
