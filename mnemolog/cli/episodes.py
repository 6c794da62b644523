"""Replaying."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mnemolog.cli.common import (
    agent_option,
    json_option,
    print_json,
    printable,
    thread_option,
    user_option,
    with_memory,
)

if TYPE_CHECKING:
    from mnemolog.memory import Memory
    from mnemolog.replay import Replay

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@user_option
@agent_option
@thread_option
@click.option("--types", multiple=True, help="Only these event types; commas or repeats.")
@click.option("--since", metavar="TIME", help="From this event time.")
@click.option("--until", metavar="TIME", help="Before this event time.")
@click.option("--after", metavar="CURSOR", help="Go on from an earlier replay.")
@click.option("--cursor-file", type=_FILE, help="Go on from the cursor kept here, and update it.")
@click.option("--follow", is_flag=True, help="Keep waiting for new events.")
@click.option("--redact", is_flag=True, help="Leave out content, and give pseudonyms for names.")
@click.option("--output", "-o", type=_FILE, help="Write a .jsonl, .parquet or .arrow file.")
@json_option
@with_memory
def replay(
    memory: "Memory",
    types: tuple[str, ...],
    after: str | None,
    cursor_file: Path | None,
    output: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Read events back, in the order recorded."""
    if after is None and cursor_file and cursor_file.exists():
        after = cursor_file.read_text().strip() or None
    wanted = [name for given in types for name in given.split(",")] or None
    events = memory.replay(types=wanted, after=after, **options)
    with contextlib.suppress(KeyboardInterrupt) if options["follow"] else contextlib.nullcontext():
        if output:
            _write(events, output)
        for event in () if output else events:
            if as_json:
                print_json(event)
            else:
                who = event.role or event.type
                cells = (event.time, event.user, event.thread, who, event.text or event.data)
                click.echo("  ".join(printable(cell)[:200].replace("\n", " ") for cell in cells))
    if cursor_file:
        cursor_file.write_text(f"{events.cursor or ''}\n")
    elif not as_json:
        click.echo(f"cursor {events.cursor}", err=True)


def _write(events: "Replay", path: Path) -> None:
    import orjson
    import pyarrow.ipc
    import pyarrow.parquet

    from mnemolog.replay import ARROW_SCHEMA

    writers = {".parquet": pyarrow.parquet.ParquetWriter, ".arrow": pyarrow.ipc.new_file}
    if writer := writers.get(path.suffix.lower()):
        with writer(path, ARROW_SCHEMA) as file:
            for batch in events.batches():
                file.write_batch(batch)
    else:
        with path.open("wb") as lines:
            for event in events:
                lines.write(orjson.dumps(event.to_dict(), option=orjson.OPT_APPEND_NEWLINE))


COMMANDS = [replay]
