"""A back end for the Anthropic SDK's memory tool. Each file in `/memories` is a page."""

import asyncio
from collections import Counter
from collections.abc import Callable
from typing import Any

from anthropic.lib.tools import BetaAsyncBuiltinFunctionTool, BetaFunctionToolResultType, ToolError
from anthropic.tools.memory import BetaAbstractMemoryTool
from anthropic.types.beta import (
    BetaCacheControlEphemeralParam,
    BetaMemoryTool20250818Command,
    BetaMemoryTool20250818CreateCommand,
    BetaMemoryTool20250818DeleteCommand,
    BetaMemoryTool20250818InsertCommand,
    BetaMemoryTool20250818Param,
    BetaMemoryTool20250818RenameCommand,
    BetaMemoryTool20250818StrReplaceCommand,
    BetaMemoryTool20250818ViewCommand,
)
from pydantic import TypeAdapter, ValidationError

from mnemolog.memory import Memory
from mnemolog.projections.pages.library import Page
from mnemolog.projections.pages.revision import check_name, check_owner, name_key
from mnemolog.streams.errors import Conflict, InvalidInput, MnemologError, NotFound, explain

__all__ = ["AsyncMemoryTool", "MemoryTool"]

_ROOT = "/memories"
_DEPTH = 2
_ATTEMPTS = 20
_COMMAND: TypeAdapter[BetaMemoryTool20250818Command] = TypeAdapter(BetaMemoryTool20250818Command)


class MemoryTool(BetaAbstractMemoryTool):
    """Give it to `client.beta.messages.tool_runner(tools=[...])`.

    It sees the pages of one user, or else the shared ones, and no others.
    """

    def __init__(
        self,
        memory: Memory,
        *,
        user: str | None = None,
        shared: bool = False,
        cache_control: BetaCacheControlEphemeralParam | None = None,
    ) -> None:
        check_owner(user, shared)
        if not isinstance(memory, Memory):
            raise InvalidInput("the memory tool needs a Memory, for an asynchronous client too")
        super().__init__(cache_control=cache_control)
        self._memory, self._user = memory, user
        self._owner: dict[str, Any] = {"user": user, "shared": shared}
        self._seen: dict[str, str] = {}
        """By page id, the version whose whole text the model knows."""

    def call(self, input: object) -> BetaFunctionToolResultType:
        try:
            return self.execute(_COMMAND.validate_python(input))
        except ValidationError as error:
            raise ToolError(f"The command is not valid: {explain(error)}") from None
        except MnemologError as error:
            raise ToolError(str(error)) from None

    def view(self, command: BetaMemoryTool20250818ViewCommand) -> str:
        name = _name(command.path)
        if (inside := self._inside(name)) or not name:
            return _listing(name, inside)
        page = self._file(name)
        self._seen[page.id] = page.version
        lines = page.text.split("\n")
        span = command.view_range or [1, -1]
        if len(span) != 2 or not 1 <= span[0] <= len(lines) or -1 != span[1] < span[0]:
            raise InvalidInput(f"view_range must be [first, last], from 1 to {len(lines)}")
        shown = _numbered(lines, span[0], len(lines) if span[1] == -1 else span[1])
        return f"Here's the content of {command.path} with line numbers:\n{shown}"

    def create(self, command: BetaMemoryTool20250818CreateCommand) -> str:
        name = _name(command.path)
        self._check_room(name, self._pages())
        old = self._find(name)
        if old and old.text != command.file_text:
            self._check_seen(old)
        return f"File created successfully at: {command.path}" + self._write(
            name, command.file_text, old
        )

    def str_replace(self, command: BetaMemoryTool20250818StrReplaceCommand) -> str:
        def replace(page: Page) -> str:
            count = page.text.count(command.old_str) if command.old_str else 0
            if count != 1:
                raise InvalidInput(
                    f"No replacement was performed: old_str appears {count} times in "
                    f"{command.path}, and it must appear verbatim exactly once."
                )
            return page.text.replace(command.old_str, command.new_str)

        return self._edit(command.path, replace)

    def insert(self, command: BetaMemoryTool20250818InsertCommand) -> str:
        def insert(page: Page) -> str:
            if page.id in self._seen:  # line numbers mean the lines that the model saw
                self._check_seen(page)
            lines = page.text.removesuffix("\n").split("\n") if page.text else []
            if not 0 <= command.insert_line <= len(lines):
                raise InvalidInput(f"insert_line must be within the range [0, {len(lines)}].")
            lines.insert(command.insert_line, command.insert_text.removesuffix("\n"))
            return "\n".join(lines) + "\n"

        return self._edit(command.path, insert)

    def delete(self, command: BetaMemoryTool20250818DeleteCommand) -> str:
        for page in self._selected(_name(command.path)):
            self._memory.delete_page(page.name, expected_version=page.version, **self._owner)
            self._seen.pop(page.id, None)
        return f"Successfully deleted {command.path}"

    def rename(self, command: BetaMemoryTool20250818RenameCommand) -> str:
        old, new = _name(command.old_path), _name(command.new_path)
        moved = self._selected(old)
        if new.startswith(f"{old}/"):
            raise InvalidInput(f"{command.old_path} cannot be moved into itself.")
        self._check_room(new, self._pages())
        is_directory = moved[0].name.startswith(f"{old}/")
        taken = self._find(new)
        if taken and (taken.name == new or (not is_directory and taken.id != moved[0].id)):
            raise Conflict(f"The destination {command.new_path} already exists.")
        for page in moved:
            name = new + page.name.removeprefix(old) if is_directory else new
            renamed = self._memory.rename_page(page.name, name, **self._owner)
            self._seen.pop(renamed.id, None)
            if self._seen.pop(page.id, None) == page.version:
                self._seen[renamed.id] = renamed.version
        return f"Successfully renamed {command.old_path} to {command.new_path}"

    def _edit(self, path: str, change: Callable[[Page], str]) -> str:
        """If another writer comes first, the change is made again to their text."""
        for _ in range(_ATTEMPTS):
            page = self._file(_name(path))
            text = change(page)
            try:
                return f"The file {path} has been edited." + self._write(page.name, text, page)
            except Conflict:
                continue
        raise Conflict(f"Too many others are editing {path}.")

    def _write(self, name: str, text: str, old: Page | None) -> str:
        """Returns a warning to add to the answer, if there is one."""
        version = old.version if old else None
        page = self._memory.write_page(name, text, expected_version=version, **self._owner)
        if old is None or old.text == text or self._seen.get(page.id) == old.version:
            self._seen[page.id] = page.version
        return f"\nWarning: {page.warning}." if page.warning else ""

    def _check_seen(self, page: Page) -> None:
        if self._seen.get(page.id) != page.version:
            raise Conflict(f"{_ROOT}/{page.name} has text that you have not seen. View it first.")

    def _check_room(self, name: str, pages: list[Page]) -> None:
        if not name or any(page.name.startswith(f"{name}/") for page in pages):
            raise InvalidInput(f"{_ROOT}/{name} is a directory.")
        if parent := next((page for page in pages if name.startswith(f"{page.name}/")), None):
            raise InvalidInput(f"{_ROOT}/{parent.name} is a file, not a directory.")

    def _pages(self) -> list[Page]:
        pages = self._memory.pages(user=self._user, organised=False)
        return [page for page in pages if page.user == self._user]

    def _inside(self, name: str) -> list[Page]:
        return [page for page in self._pages() if not name or page.name.startswith(f"{name}/")]

    def _find(self, name: str) -> Page | None:
        found = self._memory.read_pages([name], user=self._user) if name else []
        own = (page for page in found if page.user == self._user)
        return next((page for page in own if name_key(page.name) == name_key(name)), None)

    def _file(self, name: str) -> Page:
        if (page := self._find(name)) is None:
            raise NotFound(f"The file {_ROOT}/{name} does not exist. Please provide a valid path.")
        return page

    def _selected(self, name: str) -> list[Page]:
        if not name:
            raise InvalidInput(f"{_ROOT} itself cannot be deleted or renamed.")
        return self._inside(name) or [self._file(name)]


class AsyncMemoryTool(BetaAsyncBuiltinFunctionTool):
    """A MemoryTool for the tool runner of `AsyncAnthropic`."""

    def __init__(self, tool: MemoryTool) -> None:
        super().__init__()
        self._tool = tool

    def to_dict(self) -> BetaMemoryTool20250818Param:
        return self._tool.to_dict()

    async def call(self, input: object) -> BetaFunctionToolResultType:
        return await asyncio.to_thread(self._tool.call, input)


def _name(path: str) -> str:
    """The page that a path means, or "" for the root. The SDK itself confines nothing."""
    if path.removesuffix("/") == _ROOT:
        return ""
    if not path.startswith(f"{_ROOT}/"):
        raise InvalidInput(f"The path {path[:200]!r} is refused: it must start with {_ROOT}/.")
    name = path.removeprefix(f"{_ROOT}/").removesuffix("/")
    check_name(name)
    return name


def _listing(folder: str, pages: list[Page]) -> str:
    path = f"{_ROOT}/{folder}".removesuffix("/")
    sizes = Counter({path: 0})
    for page in pages:
        parts = page.name.removeprefix(f"{folder}/").split("/")
        sizes[path] += (size := len(page.text.encode()))
        for depth in range(1, min(len(parts), _DEPTH) + 1):
            sizes["/".join((path, *parts[:depth])) + "/" * (depth < len(parts))] += size
    lines = (f"{size / 1024:.1f}K\t{entry}" for entry, size in sorted(sizes.items()))
    return "\n".join((f"Files and directories up to {_DEPTH} levels deep in {path}:", *lines))


def _numbered(lines: list[str], first: int, last: int) -> str:
    return "\n".join(f"{at:6}\t{line}" for at, line in enumerate(lines[first - 1 : last], first))
