"""A page's name, and one revision of it as it is read."""

import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from mnemolog.projections.pages import markdown
from mnemolog.projections.search.corpus import Scores
from mnemolog.projections.search.document import Document
from mnemolog.projections.search.terms import fold
from mnemolog.streams.errors import InvalidInput
from mnemolog.streams.lazy import cached_property
from mnemolog.streams.pseudonyms import Pseudonyms
from mnemolog.streams.records import Record
from mnemolog.streams.values import MAX_NAME_LENGTH, check_json

PAGE = "page"
MAX_PAGE_BYTES = 2**20
LONG_PAGE_BYTES = 8192

_UNSAFE = re.compile(r"[\x00-\x1f\x7f\\]|%(2e|2f|5c)", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_][^\W_]{2,29}")
# A code span, an identifier with digits, or capitalised words that do not begin a sentence.
_ENTITY = re.compile(
    r"`([^`\n]{3,60})`|\b([A-Z]{1,12}-?\d{2,12})\b|(?<=[a-z,;] )([A-Z]\w{2,30}(?: [A-Z]\w{1,30}){0,3})"
)
_COMMON_WORDS = """
    about after again all also and any are because been before being but can could did does doesn
    don each for from had has have her here him his how into isn its just may more most must never
    not now off once one only other our out over own same she should some such than that the their
    them then there these they this those through too under use used very was were what when where
    which while who why will with without would you your
"""
_COMMON = frozenset(_COMMON_WORDS.split())


def check_name(name: str) -> None:
    """A name is a relative path, so that it can never leave the root of whatever shows it."""
    check_json(name, "the page name")
    if len(name) > MAX_NAME_LENGTH:
        raise InvalidInput(f"the page name is longer than {MAX_NAME_LENGTH:,} characters")
    if _UNSAFE.search(name) or any(part.strip() in ("", ".", "..") for part in name.split("/")):
        raise InvalidInput(
            f"the page name {name[:200]!r} is refused: it must be a relative path without an "
            "empty part, '.', '..', a backslash or a control character"
        )


def check_page(name: str, text: str) -> None:
    check_name(name)
    check_json(text, "text")
    if (size := len(text.encode())) > MAX_PAGE_BYTES:
        raise InvalidInput(f"the page is {size:,} bytes, and the limit is {MAX_PAGE_BYTES:,}")


def check_owner(user: str | None, shared: bool) -> None:
    if (user is None) != shared:
        raise InvalidInput("pages need either user= or shared=True")


def name_key(name: str) -> str:
    """`notes` and `notes.md` are one page."""
    return unicodedata.normalize("NFC", name).removesuffix(".md")


def page_id(pseudonyms: Pseudonyms, user: str | None, name: str) -> str:
    return pseudonyms("page", user, name_key(name))


def pages_stream(pseudonyms: Pseudonyms, owner: str) -> str:
    return pseudonyms("pages", owner)


class Revision:
    """What follows from one record alone."""

    def __init__(self, record: Record) -> None:
        self.id, self.version = record.slot, record.identity
        self.name: str = record.body["name"]
        self.user: str | None = record.body["user"]
        self.markdown = markdown.parse(record.body["text"])
        self._time, self._marks = record.recorded_at, record.marks
        self._vectors: Any = record.vectors

    @staticmethod
    def of(record: Record) -> "Revision":
        """Kept while the record is, so that a write makes no other page be parsed again."""
        revision: Revision | None = record.memo.get(Revision)
        if revision is None:
            revision = record.memo[Revision] = Revision(record)
        return revision

    @property
    def title(self) -> str:
        return self.markdown.title or name_key(self.name)

    @property
    def passages(self) -> list[str]:
        named = (
            self.markdown.prose if self.markdown.title else f"{self.title}\n{self.markdown.prose}"
        )
        return list(markdown.passages(named))

    @cached_property
    def words(self) -> Counter[str]:
        """How often each word occurs. Those of the title count three times."""
        text = unicodedata.normalize("NFC", f"{self.title} {self.title} {self.markdown.prose}")
        return Counter(word for word in _WORD.findall(text.lower()) if word not in _COMMON)

    @cached_property
    def entities(self) -> frozenset[str]:
        return frozenset(fold("".join(streams)) for streams in _ENTITY.findall(self.markdown.prose))

    @cached_property
    def centre(self) -> Scores | None:
        """The direction of its passages together, once they are embedded."""
        if self._vectors is None:
            return None
        total = self._vectors.reshape(len(self.passages), -1).sum(axis=0, dtype=np.float32)
        centre: Scores = total / max(float(np.linalg.norm(total)), 1e-9)
        return centre

    @cached_property
    def document(self) -> Document:
        return Document(
            id=self.id,
            tier="semantic",
            text=self.markdown.prose or self.name,
            time=self._time,
            user=self.user,
            marks=self._marks,
            vectors=self._vectors,
            keywords=" ".join((name_key(self.name), *self.markdown.tags)),
        )
