"""How pages organise themselves: keywords, tags, a line of context, and links.

Without a model all of it is a fold of the pages that stand, so it follows every write and every
erasure at once. A model's notes, where there are any, take precedence.
"""

import math
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
from msgspec import structs

from mnemolog.projections import revisions
from mnemolog.projections.pages.revision import (
    LONG_PAGE_BYTES,
    PAGE,
    Revision,
    name_key,
    pages_stream,
)
from mnemolog.projections.projection import Reader, Scope
from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.search.corpus import Corpus, Scores
from mnemolog.projections.search.document import Document
from mnemolog.projections.search.ranking import Hit
from mnemolog.projections.store.where import Where
from mnemolog.streams.lazy import cached_property
from mnemolog.streams.log import MEMORIES
from mnemolog.streams.pseudonyms import Pseudonyms
from mnemolog.streams.records import Record
from mnemolog.streams.times import NEVER, to_datetime

NOTE = "page-note"
MAX_LINKS = 5

_KEYWORDS = 8
_MAX_EVOLVED_TAGS = 12
_LINK_FROM = 0.45
_ENTITY_CREDIT = 0.25
"""For an entity that just two pages name. Commoner ones share it out."""
_SENTENCE = re.compile(r"^[^\W_].*?(?:[.!?。](?=\s)|\n\n|\Z)", re.MULTILINE | re.DOTALL)
_CONTEXT_CHARACTERS = 240


@dataclass(frozen=True, slots=True)
class Page:
    """One revision of a page. `text` is exactly what was written; `links` holds names."""

    id: str
    name: str
    text: str
    version: str
    user: str | None
    valid_from: datetime
    valid_to: datetime | None
    title: str
    context: str
    keywords: list[str]
    tags: list[str]
    links: list[str]
    warning: str | None


def as_written(record: Record, closer: Record | None = None) -> Page:
    """A revision with only what its author gave it."""
    revision, size = Revision.of(record), len(record.body["text"].encode())
    too_long = f"the page is {size:,} bytes; above {LONG_PAGE_BYTES:,}, consider splitting it"
    return Page(
        id=revision.id,
        name=revision.name,
        text=record.body["text"],
        version=revision.version,
        user=revision.user,
        valid_from=to_datetime(record.recorded_at),
        valid_to=to_datetime(closer.recorded_at) if closer else None,
        title=revision.title,
        context=revision.markdown.summary,
        keywords=[],
        tags=revision.markdown.tags,
        links=[],
        warning=too_long if size > LONG_PAGE_BYTES else None,
    )


async def page_history(
    reader: Reader, pseudonyms: Pseudonyms, user: str | None, id: str
) -> list[Page]:
    """With no user, the page may be anybody's."""
    streams = [pages_stream(pseudonyms, pseudonyms.owner(owner)) for owner in (user, None)]
    if user is None:
        marked = await reader.find(MEMORIES, Where.of("marks", pseudonyms("id", id)))
        streams = [record.stream for record in marked.of_kind(PAGE)]
    for stream in dict.fromkeys(streams):
        if found := revisions.history(await reader.stream(MEMORIES, stream), id):
            return [as_written(*pair) for pair in found]
    return []


class Shelf:
    """One owner's standing pages, with what the view has embedded of them."""

    def __init__(self, records: RecordSet, as_of: int | None = None) -> None:
        standing = revisions.current(records, as_of)
        self.pages = [Revision.of(record) for _, record in sorted(standing.items())]
        self.notes: dict[str, list[dict[str, Any]]] = defaultdict(list)
        """By version. A note counts while the revision that caused it stands."""
        offsets = {record.identity: record.offset for record in standing.values()}
        notes = [note.body for note in records.of_kind(NOTE) if note.body["cause"] in offsets]
        # By cause, since the model's answers reach the log in any order; the page's own note first.
        for note in sorted(notes, key=lambda n: (n["cause"] != n["version"], offsets[n["cause"]])):
            self.notes[note["version"]].append(note)

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus([self._document(page) for page in self.pages])

    @cached_property
    def by_name(self) -> dict[str, Revision]:
        return {name_key(page.name): page for page in self.pages}

    def target(self, link: str, source: Revision) -> Revision | None:
        """The page that a link names: by its path from here or from the root, or else by how its
        path ends or by an alias, in any letter case. Of several, the nearest."""
        folder = posixpath.dirname(source.name)
        paths = [
            posixpath.normpath(posixpath.join(base, link)).lstrip("/") for base in ("", folder)
        ]
        paths = paths[::-1] if link.startswith(".") or "/" not in link else paths
        if exact := next(filter(None, (self.by_name.get(name_key(path)) for path in paths)), None):
            return exact
        named = [self._by_ending[end] for end in map(_loosely, paths) if end in self._by_ending]
        pages = named[0] if named else self._by_alias.get(_loosely(link), [])
        return min(pages, key=lambda page: (page.name.count("/"), page.name), default=None)

    @cached_property
    def _by_ending(self) -> dict[str, list[Revision]]:
        found = defaultdict(list)
        for page in self.pages:
            steps = _loosely(page.name).split("/")
            for at in range(len(steps)):
                found["/".join(steps[at:])].append(page)
        return dict(found)

    @cached_property
    def _by_alias(self) -> dict[str, list[Revision]]:
        return {_loosely(alias): [page] for page in self.pages for alias in page.markdown.aliases}

    @cached_property
    def pages_with_word(self) -> Counter[str]:
        return Counter(word for page in self.pages for word in page.words)

    def closeness(self, page: Revision) -> Scores:
        """For each page here: its cosine with this one, plus credit for entities that they share."""
        scores = np.zeros(len(self.pages), np.float32)
        embedded, centres = self._centres
        if page.centre is not None and embedded:
            scores[embedded] = centres @ page.centre
        for entity in sorted(page.entities):
            if naming := self._naming.get(entity):
                others = len(naming) - (name_key(page.name) in self.by_name)
                scores[naming] += _ENTITY_CREDIT / max(others, 1)
        return scores

    @cached_property
    def _centres(self) -> tuple[list[int], Scores]:
        embedded = [at for at, page in enumerate(self.pages) if page.centre is not None]
        return embedded, np.array([self.pages[at].centre for at in embedded], np.float32)

    @cached_property
    def _naming(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for at, page in enumerate(self.pages):
            for entity in page.entities:
                found[entity].append(at)
        return dict(found)

    def _document(self, page: Revision) -> Document:
        notes = self.notes.get(page.version, ())
        said = [text for n in notes for text in (n["context"], *n["keywords"], *n["tags"])]
        if not said:
            return page.document
        keywords = " ".join((page.document.keywords, *said))
        return structs.replace(page.document, keywords=keywords, words=None)


class Library:
    """What one user can read: their own pages, then the shared ones."""

    def __init__(self, shelves: dict[str | None, Shelf], standing: dict[str, Record]) -> None:
        self._shelves = shelves
        self.standing = standing
        """By id, with every acknowledged write. The shelves may be behind."""
        self._by_name = {name_key(r.body["name"]): r for r in reversed(standing.values())}

    @classmethod
    async def open(cls, reader: Reader, pseudonyms: Pseudonyms, user: str | None) -> "Library":
        shelves = {}
        standing: dict[str, Record] = {}
        for owner in dict.fromkeys((user, None)):
            stream = pages_stream(pseudonyms, pseudonyms.owner(owner))
            standing |= (await reader.stream(MEMORIES, stream)).folded(revisions.current)
            indexed = await reader.indexed(MEMORIES, Where.of("group", stream))
            shelves[owner] = indexed.folded(Shelf)
        return cls(shelves, standing)

    def find(self, name_or_id: str) -> Record | None:
        return self.standing.get(name_or_id) or self._by_name.get(name_key(name_or_id))

    def page(self, record: Record) -> Page:
        page, written = self._embedded(record), as_written(record)
        notes = self._shelves[page.user].notes.get(page.version, [])
        linked = self.linked(record)
        keywords = [word for note in notes for word in note["keywords"]] or self._keywords(page)
        said = (note["context"] for note in reversed(notes))
        evolved = [tag for note in notes for tag in note["tags"]]
        evolved = _distinct(evolved or self._tags(page, linked))[:_MAX_EVOLVED_TAGS]
        return replace(
            written,
            context=next(filter(None, said), None) or _context(page, linked),
            keywords=_distinct(keywords),
            tags=_distinct([*written.tags, *evolved]),
            links=[other.name for other in linked],
        )

    def linked(self, record: Record) -> list[Revision]:
        """The author's links, then the model's, or else the nearest pages."""
        page = self._embedded(record)
        notes = self._shelves[page.user].notes.get(page.version, [])
        named = (s.target(link, page) for link in page.markdown.links for s in self._open_to(page))
        found = [other for other in named if other and self._stands(other)]
        chosen = (self.standing.get(id) for note in notes for id in note["links"])
        found += [Revision.of(other) for other in chosen if other]
        if not any(note["cause"] == page.version for note in notes):
            found += [other for score, other in self.nearest(record) if score >= _LINK_FROM]
        return list({other.id: other for other in found if other.id != page.id}.values())

    def nearest(self, record: Record) -> list[tuple[float, Revision]]:
        page = self._embedded(record)
        scored = []
        for shelf in self._open_to(page):
            scores = shelf.closeness(page)
            best = np.argsort(-scores, stable=True)[: MAX_LINKS + 1]
            scored += [(float(scores[at]), shelf.pages[at]) for at in best]
        others = [(s, other) for s, other in scored if other.id != page.id and self._stands(other)]
        return sorted(others, key=lambda pair: -pair[0])[:MAX_LINKS]

    def _open_to(self, page: Revision) -> list[Shelf]:
        """A shared page must read the same for everybody, so it draws on no user's pages."""
        return [self._shelves[owner] for owner in dict.fromkeys((page.user, None))]

    def _stands(self, page: Revision) -> bool:
        return page.id in self.standing and self.standing[page.id].identity == page.version

    def _embedded(self, record: Record) -> Revision:
        known = self._shelves[record.body["user"]].by_name.get(name_key(record.body["name"]))
        return known if known and known.version == record.identity else Revision.of(record)

    def _keywords(self, page: Revision) -> list[str]:
        shelf = self._shelves[page.user]

        def weight(word: str) -> float:
            rarity = math.log(1 + (len(shelf.pages) + 1) / max(shelf.pages_with_word[word], 1))
            return (1 + math.log(page.words[word])) * rarity

        return sorted(page.words, key=weight, reverse=True)[:_KEYWORDS]

    def _tags(self, page: Revision, linked: Sequence[Revision]) -> list[str]:
        """Neighbours' tags that it names or that two of them have, then topics that they share."""
        votes = Counter(tag for other in linked for tag in other.markdown.tags)
        adopted = [tag for tag, count in votes.most_common() if count > 1 or tag in page.words]
        theirs = {word for other in linked for word, _ in other.words.most_common(_KEYWORDS)}
        return adopted + [word for word, _ in page.words.most_common(_KEYWORDS) if word in theirs]


async def with_linked_pages(reader: Reader, scope: Scope, hits: Sequence[Hit]) -> list[Hit]:
    """The hits, and after them the pages that those among them link to, with no score."""
    library = await Library.open(reader, scope.pseudonyms, scope.user)
    pages = [library.standing[hit.id] for hit in hits if hit.id in library.standing]
    linked = {other.id: other.document for page in pages for other in library.linked(page)}
    shown = {hit.id for hit in hits}
    return [*hits] + [
        Hit(id, page.tier, page.text, 0.0, to_datetime(page.time), page.user, None, [])
        for id, page in linked.items()
        if id not in shown and scope.filters <= page.marks and page.time <= (scope.as_of or NEVER)
    ]


def _context(page: Revision, linked: Sequence[Revision]) -> str:
    sentence = _SENTENCE.search(page.markdown.body[: 8 * _CONTEXT_CHARACTERS])
    line = page.markdown.summary or (" ".join(sentence[0].split()) if sentence else page.title)
    if len(line) > _CONTEXT_CHARACTERS:
        line = line[: _CONTEXT_CHARACTERS - 1] + "…"
    return f"{line} (see also: {'; '.join(o.title for o in linked[:3])})" if linked else line


def _loosely(name: str) -> str:
    return name_key(name.casefold())


def _distinct(texts: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(texts))
