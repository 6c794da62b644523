"""Writes one owner's pages as a memoryfield."""

import os
import re
import zipfile
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from mnemolog.memoryfield.files import MANIFEST, explained, read_field
from mnemolog.memoryfield.manifest import Exported, Manifest, digest
from mnemolog.projections.pages import markdown
from mnemolog.projections.pages.revision import LONG_PAGE_BYTES, name_key
from mnemolog.projections.search.terms import fold
from mnemolog.streams.errors import InvalidInput

if TYPE_CHECKING:
    from mnemolog.memory import Memory

_BARE_DATE = re.compile(r"^((?:created|updated):[ \t]+)(\d[^\r\n#']*?)(?=[ \t]*(?:#|\r?$))", re.M)
_SLUG_CHARACTERS = 200


def export_memoryfield(
    memory: "Memory",
    path: str | os.PathLike[str],
    *,
    user: str | None = None,
    facts: bool = False,
    procedures: bool = False,
) -> list[str]:
    """Write a user's pages, or else the shared ones, to a folder or a `.zip`. Returns the file names.

    `facts` adds pages that show the owner's current facts; `procedures`, the rules and procedures.
    A folder must be new, empty, or an export with no changes that are still to be imported.
    """
    files: dict[str, str] = {}
    manifest = Manifest()
    pages = [page for page in memory.pages(user=user, organised=False) if page.user == user]
    # A name that fits the format as it is keeps its file, and so links to it keep working.
    for page in sorted(pages, key=lambda page: _slug(page.name) != name_key(page.name)):
        file = _free_name(page.name, files)
        files[file] = _conforming(page.text)
        manifest.pages[file] = Exported.of(page, files[file])
    shown = list(_generated(memory, user, facts, procedures))
    for title, body in shown or ([] if pages else [("Index", "This memoryfield is empty.")]):
        file = _free_name(title, files)
        files[file] = _with_front_matter({"title": title}, f"{body}\n")
        manifest.generated[file] = digest(files[file])
    target = Path(path)
    with explained(target):
        write = _write_zip if target.suffix.lower() == ".zip" else _write_folder
        write(target, files | {MANIFEST: manifest.text()})
    return list(files)


def _generated(
    memory: "Memory", user: str | None, facts: bool, procedures: bool
) -> Iterator[tuple[str, str]]:
    if facts:
        own = (fact for fact in memory.facts(user=user) if fact.user == user)
        yield from _listed("Facts", (f"{f.text} (since {f.valid_from.date()})" for f in own))
    if procedures:
        yield from _listed("Standing rules", (f"{r.name}: {r.text}" for r in memory.rules()))
        for procedure in memory.procedures(user=user, k=10_000):
            yield f"Procedure: {', '.join(procedure.tools)}", procedure.text


def _listed(title: str, items: Iterable[str]) -> Iterator[tuple[str, str]]:
    """A list, over as many pages as keep it under the format's soft limit."""
    body = ""
    for item in items:
        line = "- " + item.replace("\n", "\n  ") + "\n"
        if body and len((body + line).encode()) > LONG_PAGE_BYTES - 100:
            yield title, body.rstrip()
            body = ""
        body += line
    if body:
        yield title, body.rstrip()


def _slug(name: str) -> str:
    words = re.findall("[a-z0-9]+", fold(name_key(name)))
    return "-".join(words)[:_SLUG_CHARACTERS].rstrip("-") or "page"


def _free_name(name: str, taken: Container[str]) -> str:
    slug, number = _slug(name), 1
    while (file := f"{slug}.md" if number == 1 else f"{slug}-{number}.md") in taken:
        number += 1
    return file


def _conforming(text: str) -> str:
    """The text itself, unless its front matter is one that the format refuses."""
    if not text.removeprefix("\ufeff").startswith("---") or _is_strict(text):
        return text
    front, body = markdown.split(text)
    if front is not None:
        quoted = text.replace(front, _BARE_DATE.sub(r"\1'\2'", front), 1)
        if _is_strict(quoted):
            return quoted
        if fields := markdown.parse(text).fields:
            with suppress(RecursionError):
                return _with_front_matter(fields, body)
    return "\n" + text  # so that nothing takes the dashes for front matter


def _is_strict(text: str) -> bool:
    front, body = markdown.split(text)
    if front is None or not re.search(r"\n---\r?\n\Z", text[: len(text) - len(body)]):
        return False
    if "<<" in front:  # merge keys can make a few lines take for ever to load
        return False
    try:
        fields = yaml.safe_load(front)
    except Exception:  # PyYAML lets through whatever the types that it builds raise
        return False
    return isinstance(fields, dict) and all(
        isinstance(fields.get(name, ""), str) for name in ("created", "updated")
    )


def _with_front_matter(fields: Mapping[str, object], body: str) -> str:
    front = yaml.safe_dump(dict(fields), allow_unicode=True, sort_keys=False, width=10_000)
    return f"---\n{front}---\n{body}"


def _write_zip(target: Path, files: Mapping[str, str]) -> None:
    partial = target.with_name(f".{target.name}.partial")
    try:
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
            for file, text in files.items():
                archive.writestr(file, text)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _write_folder(target: Path, files: Mapping[str, str]) -> None:
    target.mkdir(parents=True, exist_ok=True)
    found = read_field(target)
    before = Manifest.parse(found.manifest)
    exported = before.generated | {file: page.sha256 for file, page in before.pages.items()}
    for file, content in found.pages.items():
        if digest(content.text) != exported.get(file) and content.text != files.get(file):
            raise InvalidInput(f"{file!r} would be lost; import it first, or use an empty folder")
    for file in found.pages.keys() - files.keys():
        (target / file).unlink()
    for file, text in files.items():
        if file not in found.pages or found.pages[file].text != text:
            (target / file).write_bytes(text.encode())
