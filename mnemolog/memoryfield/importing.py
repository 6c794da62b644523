"""Applies a memoryfield to one owner's pages."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mnemolog.memoryfield.files import MANIFEST, Field, File, explained, read_field
from mnemolog.memoryfield.manifest import Exported, Manifest
from mnemolog.projections.pages import markdown
from mnemolog.projections.pages.library import Page
from mnemolog.projections.pages.revision import check_owner, check_page, name_key
from mnemolog.streams.errors import Conflict, InvalidInput, NotFound
from mnemolog.streams.times import parse_time

if TYPE_CHECKING:
    from mnemolog.memory import Memory


@dataclass(frozen=True, slots=True)
class Imported:
    """What became of each file, by name."""

    written: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    suppressed: list[str] = field(default_factory=list)
    """They date from before an erasure that covers them."""
    skipped: list[str] = field(default_factory=list)
    """Attachments, and the files in which an export shows facts, rules and procedures."""
    warnings: list[str] = field(default_factory=list)


class _Write(NamedTuple):
    file: str
    name: str
    text: str
    written_at: datetime
    over: Page | None


def import_memoryfield(
    memory: "Memory", path: str | os.PathLike[str], *, user: str | None = None, shared: bool = False
) -> Imported:
    """Import a folder, a zip or one page, as a user's pages or as shared ones.

    If it was exported from these pages, only what was changed since is applied, deletions too.
    Should a page have changed on both sides, this raises Conflict and applies nothing.
    """
    check_owner(user, shared)
    source = Path(path)
    found = read_field(source)
    if not found.pages and found.manifest is None:
        raise InvalidInput(f"{str(source)!r} holds no Markdown pages")
    manifest, result = Manifest.parse(found.manifest), Imported(skipped=found.others)
    plan = _Plan(memory, user, found, manifest, result)
    before = manifest.text()
    try:
        for write in plan.writes:
            try:
                page = memory.write_page(
                    write.name,
                    write.text,
                    user=user,
                    shared=shared,
                    expected_version=write.over.version if write.over else 0,
                    written_at=write.written_at,
                )
            except NotFound:
                result.suppressed.append(write.file)
                continue
            result.written.append(write.file)
            result.warnings.extend([f"{write.file}: {page.warning}"] if page.warning else [])
            if plan.is_own_export:
                manifest.pages[write.file] = Exported.of(page, found.pages[write.file].text)
        for file, page in plan.deletions.items():
            memory.delete_page(page.name, user=user, shared=shared, expected_version=page.version)
            result.deleted.append(file)
            del manifest.pages[file]
    finally:
        if source.is_dir() and manifest.text() != before:
            with suppress(OSError):  # left stale, it reports a conflict rather than lose an edit
                (source / MANIFEST).write_bytes(manifest.text().encode())
    return result


class _Plan:
    """Compares three things for each page: the file, what was exported, and what stands now."""

    def __init__(
        self, memory: "Memory", user: str | None, found: Field, manifest: Manifest, result: Imported
    ) -> None:
        self._memory, self._user, self._result = memory, user, result
        pages = memory.pages(user=user, organised=False)
        self._pages = {name_key(p.name): p for p in pages if p.user == user}
        self._claimed: dict[str, str] = {}
        self._conflicts: list[str] = []
        self.writes: list[_Write] = []
        self.deletions: dict[str, Page] = {}
        # Ids are keyed by home, tenant and owner, so they match nowhere but where they came from.
        ids = {page.id for page in self._pages.values()}
        self.is_own_export = any(base.id in ids for base in manifest.pages.values())
        for file, content in found.pages.items():
            if (
                file in manifest.generated
            ):  # as a page, it would outlive the erasure of what it shows
                result.skipped.append(file)
            else:
                with explained(file):
                    self._compare(file, content, manifest.pages.get(file))
        for file, base in manifest.pages.items():
            if file not in found.pages and name_key(base.name) not in self._claimed:
                self._compare_missing(file, base)
        if self._conflicts:
            raise Conflict(
                f"changed both in the files and in memory: {', '.join(self._conflicts[:20])}; "
                f"export again and merge, or delete {MANIFEST} to let the files win"
            )

    def _compare(self, file: str, content: File, base: Exported | None) -> None:
        name = base.name if base else file[: -len(".md")]
        original = base.original(content.text) if base else None
        text = content.text if original is None else original
        check_page(name, text)
        if (rival := self._claimed.setdefault(name_key(name), file)) != file:
            raise InvalidInput(f"it is the same page as {rival!r}")
        page = self._pages.get(name_key(name))
        if page and page.text == text:
            self._result.unchanged.append(file)
        elif self._moved_on(page, base):
            (self._conflicts if original is None else self._result.unchanged).append(file)
        else:
            self.writes.append(_Write(file, name, text, _written_at(content, base), page))

    def _compare_missing(self, file: str, base: Exported) -> None:
        page = self._pages.get(name_key(base.name))
        if page and page.id == base.id:
            if page.version == base.version:
                self.deletions[file] = page
            else:
                self._conflicts.append(file)

    def _moved_on(self, page: Page | None, base: Exported | None) -> bool:
        """Whether the page was created, revised or deleted here since it was exported from here."""
        if base is None:
            return page is not None and self.is_own_export
        if page is not None:
            return page.id == base.id and page.version != base.version
        try:
            revisions = self._memory.history(base.id, user=self._user)
        except NotFound:
            return False
        return isinstance(revisions[0], Page) and revisions[0].user == self._user


def _written_at(content: File, base: Exported | None) -> datetime:
    """The earliest sign of the text's age, so that a copy of what was erased stays out."""
    dates = [content.modified, *([base.written_at] if base else [])]
    with suppress(ValueError):
        dates.append(parse_time(markdown.parse(content.text).line("updated")))
    return min(dates)
