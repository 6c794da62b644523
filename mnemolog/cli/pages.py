"""Pages."""

import sys
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from mnemolog.cli.common import json_option, print_json, printable, show, user_option, with_memory

if TYPE_CHECKING:
    from mnemolog.memory import Memory

_shared_option = click.option("--shared", is_flag=True, help="A page of the whole tenant's.")
_version_option = click.option(
    "--expected-version", help="Fail unless the page is at this version."
)


@click.group()
def pages() -> None:
    """List, read, write and delete Markdown pages."""


@pages.command("list")
@user_option
@json_option
@with_memory
def list_pages(memory: "Memory", user: str | None, as_json: bool) -> None:
    """List a user's pages and the shared ones."""
    show(
        memory.pages(user=user),
        as_json,
        {
            "name": lambda page: page.name,
            "owner": lambda page: page.user or "(shared)",
            "version": lambda page: page.version,
            "tags": lambda page: ", ".join(page.tags),
            "links": lambda page: ", ".join(page.links),
        },
        "No pages yet.",
    )


@pages.command()
@click.argument("names", nargs=-1, required=True)
@user_option
@click.option("--linked", is_flag=True, help="Also the pages that they link to.")
@json_option
@with_memory
def read(memory: "Memory", names: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Print pages, by name or id."""
    for name in names:
        if not memory.read_pages([name], user=options["user"]):
            raise click.ClickException(f"no page is named {name!r}")
    found = memory.read_pages(list(names), **options)
    for page in found:
        if as_json:
            print_json(page)
            continue
        text = f"==> {page.name} <==\n{page.text}\n" if len(found) > 1 else page.text
        sys.stdout.buffer.write((printable(text) if sys.stdout.isatty() else text).encode())


@pages.command()
@click.argument("name")
@click.argument("file", type=click.File("rb"), default="-")
@user_option
@_shared_option
@_version_option
@click.option("--overwrite", is_flag=True, help="Replace the page, whatever its version.")
@with_memory
def write(memory: "Memory", name: str, file: BinaryIO, **options: Any) -> None:
    """Write a page from FILE or standard input, and print its version."""
    try:
        text = file.read().decode()
    except UnicodeDecodeError as error:
        raise click.ClickException(f"the page is not UTF-8, from byte {error.start}") from None
    page = memory.write_page(name, text, **options)
    if page.warning:
        click.echo(f"warning: {page.warning}", err=True)
    click.echo(page.version)


@pages.command()
@click.argument("name")
@user_option
@_shared_option
@_version_option
@with_memory
def delete(memory: "Memory", name: str, **options: Any) -> None:
    """Take a page out of use. `forget --id` erases its revisions too."""
    memory.delete_page(name, **options)


COMMANDS = [pages]
