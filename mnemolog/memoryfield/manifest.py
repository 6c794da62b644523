"""The hidden file by which an import tells what was changed since the export."""

import hashlib
from itertools import takewhile
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ValidationError

from mnemolog.memoryfield.files import MANIFEST
from mnemolog.projections.pages.library import Page
from mnemolog.streams.errors import InvalidInput, explain


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class Exported(BaseModel):
    """A page, and the file that stood for it."""

    id: str
    name: str
    version: str
    written_at: AwareDatetime
    sha256: str
    head: str = ""
    replaces: int = 0
    """Where the format needed a repair: the page has `head` for this many of the file's characters."""

    @classmethod
    def of(cls, page: Page, file: str) -> "Exported":
        head, replaces = "", 0
        if file != page.text:
            pairs = zip(reversed(file), reversed(page.text), strict=False)
            same = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
            head, replaces = page.text[: len(page.text) - same], len(file) - same
        return cls(
            id=page.id,
            name=page.name,
            version=page.version,
            written_at=page.valid_from,
            sha256=digest(file),
            head=head,
            replaces=replaces,
        )

    def original(self, file: str) -> str | None:
        """The page's text, if the file is untouched."""
        return self.head + file[self.replaces :] if digest(file) == self.sha256 else None


class Manifest(BaseModel):
    format: Literal[1] = 1
    pages: dict[str, Exported] = {}
    """By file name."""
    generated: dict[str, str] = {}
    """The digests of the files that show facts, rules and procedures."""

    @classmethod
    def parse(cls, text: str | None) -> "Manifest":
        try:
            return cls() if text is None else cls.model_validate_json(text)
        except ValidationError as error:
            raise InvalidInput(f"{MANIFEST}: {explain(error)}") from None

    def text(self) -> str:
        return self.model_dump_json(indent=1) + "\n"
